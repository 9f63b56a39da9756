"""Checks of single options, shared by every layer.

Each takes the option's name for its message, and returns the value or raises `ValueError`.
"""

import math
from numbers import Integral, Real


def is_number(value: object) -> bool:
    """Whether the value is a real number. True and False do not count."""
    return isinstance(value, Real) and not isinstance(value, bool)


def non_negative(name: str, value: float) -> float:
    """Accept a finite number that is 0 or more."""
    if not is_number(value) or not math.isfinite(value) or value < 0:
        raise ValueError(f"{name} must be a finite number, 0 or more; got {value!r}")
    return float(value)


def fraction(name: str, value: float) -> float:
    """Accept a number strictly between 0 and 1."""
    if not is_number(value) or not 0 < value < 1:
        raise ValueError(f"{name} must be a number above 0 and below 1; got {value!r}")
    return float(value)


def count(name: str, value: object, least: int = 1) -> int:
    """Accept a whole number that is `least` or more."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}")
    return int(value)
