"""The stages, their transform ops, and the rewrites that LLVM 22 needs between them."""
