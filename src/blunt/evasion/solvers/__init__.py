"""Exact solvers for the worst case of one row."""
