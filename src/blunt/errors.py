"""Failures that callers may want to tell apart from bad input, which is a `ValueError`."""

from blunt._public import public


@public
class ConvergenceError(RuntimeError):
    """A solver stopped before it could prove its answer to the tolerance asked for.

    The message says what to change, such as a larger `tol` or `time_limit`.

    Example:
        >>> import blunt
        >>> issubclass(blunt.ConvergenceError, ValueError)  # the input was not at fault
        False
    """


@public
class ProofError(ValueError):
    """A proof does not establish its claim about the data it was checked against.

    Example:
        >>> import blunt
        >>> blunt.floor([[0.0], [1.0]], [0, 1], blunt.Budget(0.5)).save("proof.npz")
        >>> blunt.verify("proof.npz", [[0.0], [2.0]], [0, 1])
        Traceback (most recent call last):
        blunt.ProofError: proof.npz is rejected: it is about other rows or labels
    """


class InputWarning(UserWarning):
    """The rows or the budget are probably not what was meant."""
