"""What the CPU device needs to run a GPU's kernel: the builtins, and a record of their calls."""
