"""What is computed, with no MLIR: expressions, kernel specs, buffers and programs."""
