"""The greatest of any run of values in two look-ups (Bender and Farach-Colton 2000)."""

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Floats


@jit
def empty_table(size: int) -> Floats:
    """Its first row is for the values."""
    return np.empty((level_of(max(size, 1)) + 1, size))


@jit
def level_of(length: int) -> int:
    """The greatest k for which 2 ** k is at most the length."""
    level = 0
    while length >> (level + 1):
        level += 1
    return level


@jit
def fill_table(table: Floats, first: int, end: int) -> None:
    """Between these places, row k gets the greatest of the 2 ** k values from each place on."""
    for level in range(1, level_of(end - first) + 1):
        half = 1 << (level - 1)
        for place in range(first, end - 2 * half + 1):
            table[level, place] = max(table[level - 1, place], table[level - 1, place + half])


@jit
def greatest_between(table: Floats, first: int, end: int) -> float:
    level = level_of(end - first)
    return float(max(table[level, first], table[level, end - (1 << level)]))
