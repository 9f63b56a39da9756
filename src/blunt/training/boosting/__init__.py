"""Boosted trees that are certified as they train (Andriushchenko and Hein 2019)."""
