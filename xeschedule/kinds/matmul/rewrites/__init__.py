"""What LLVM 22 cannot do for a matmul. Each module says which gap it fills."""
