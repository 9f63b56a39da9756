"""Failures that are not plain bad input, which raises `ValueError`."""


class ConvergenceError(RuntimeError):
    """A solver stopped before it could prove its answer to the tolerance asked for."""
