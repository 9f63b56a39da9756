"""Failures that callers may want to tell apart from plain bad input, a `ValueError`."""

from blunt._public import public


@public
class ConvergenceError(RuntimeError):
    """A solver stopped before it could prove its answer to the tolerance asked for."""


@public
class ProofError(ValueError):
    """A proof does not establish its claim about the data it was checked against."""


class InputWarning(UserWarning):
    """The rows or the budget are probably not what was meant."""
