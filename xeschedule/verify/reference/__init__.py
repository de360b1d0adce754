"""What a payload should compute, worked out with NumPy and without the compiler's reading of it.

Every value is an interval that holds whatever a correct kernel may give. It is a single point
until an inexact function, or a sum whose order matters, widens it.
"""
