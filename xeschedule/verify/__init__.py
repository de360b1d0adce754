"""The reference, the test data, and the check of kernels against them."""
