"""Estimated time, and the default parameters that follow from it."""
