"""Attacks that find rows and prove nothing."""
