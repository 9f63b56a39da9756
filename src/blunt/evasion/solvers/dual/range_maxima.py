"""A sparse table: the maximum of any run of values in two look-ups.

The method is from Bender and Farach-Colton (2000).
"""

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Floats


@jit
def empty_table(size: int) -> Floats:
    """A table for `size` values. The caller puts them in row 0, and then calls `fill_table`."""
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
    """From `first` up to `end`, give row k the maximum of the 2 ** k values from each place on."""
    for level in range(1, level_of(end - first) + 1):
        half = 1 << (level - 1)
        for place in range(first, end - 2 * half + 1):
            table[level, place] = max(table[level - 1, place], table[level - 1, place + half])


@jit
def greatest_between(table: Floats, first: int, end: int) -> float:
    """The maximum of the values from `first` up to, but not including, `end`."""
    level = level_of(end - first)
    return float(max(table[level, first], table[level, end - (1 << level)]))
