"""Optimisation on arrays: no labels, files or frames."""
