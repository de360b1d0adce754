"""OpenCL devices, software builtins for the CPU, checking and timing."""
