"""Keeping trials, and sharing the work among processes."""
