"""What is inside a kernel: explanations, pictures and layout conversions."""
