"""Matrix multiplications on the matrix engines, with a fused epilogue."""
