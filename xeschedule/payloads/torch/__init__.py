"""Read PyTorch's FX graphs of ATen ops. Everything in this package needs torch."""
