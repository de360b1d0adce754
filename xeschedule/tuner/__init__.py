"""Evaluators, worker processes, the Optuna search and its reports."""
