"""Choosing the next candidate."""
