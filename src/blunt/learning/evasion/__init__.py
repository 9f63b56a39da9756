"""Attacks on a fitted model: each row looks for the place in its budget with the least margin."""
