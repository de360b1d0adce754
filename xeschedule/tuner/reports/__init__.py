"""Showing a search and its result."""
