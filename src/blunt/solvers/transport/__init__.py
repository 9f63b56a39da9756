"""Optimal transport between two classes."""
