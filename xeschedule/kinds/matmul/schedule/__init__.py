"""The transform ops of a matmul, stage by stage. The design is that of llvm/lighthouse."""
