"""What LLVM 22's transform ops and passes cannot do. Each module says which gap it fills."""
