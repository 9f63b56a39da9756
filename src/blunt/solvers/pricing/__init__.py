"""Finds the pairs that a restricted problem lacks, on threads, a cluster or a device."""
