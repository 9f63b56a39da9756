"""Attacks on fitted models."""
