"""The reduction kind: elementwise ops and reductions along rows, such as softmax and the norms."""
