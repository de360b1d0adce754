"""The generic kind: any kernel at all, with each lane computing a small tile of the result."""
