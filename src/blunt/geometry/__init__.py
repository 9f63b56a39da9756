"""Budgets, gaps and moves, and the tile scan over all pairs."""
