"""OpenCL devices, memory on them, launching, timing, and software builtins for the CPU."""
