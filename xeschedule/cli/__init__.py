"""Parsing and printing, nothing else."""
