"""What no transform op or pass of LLVM 22 can do for attention. Each module names its gap."""
