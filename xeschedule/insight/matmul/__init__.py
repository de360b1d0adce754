"""What `explain` says of matmuls only: their tiles, advice on them, and their picture."""
