"""MLIR schedules, verified kernels and tile tuning for matmuls on Intel Xe2 GPUs."""
