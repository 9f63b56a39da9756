"""The budget's factor: a multiple-choice knapsack, by dynamic programming over steps of the total.

Costs are rounded down to whole steps, so what it finds is an upper bound. A table has, for each
number of steps, the most that some blocks can gain with that many.
"""

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Flags, Floats, Indices
from blunt.evasion.solvers.dual.factors import Choices

STEPS = 256
_BISECTIONS = 24  # of a price's logarithm
_SHORT = 1 - 2.0**-40  # so that rounding never counts a step too many


@jit
def count_steps(choices: Choices, is_alive: Flags, least: Floats, steps: Indices) -> float:
    """Find each block's least cost, and the steps that each option needs beyond that.

    Options that cannot be afforded die. Returns what is left to spend beyond the least costs, or
    infinity if every choice is affordable.
    """
    left = choices.total
    most = 0.0
    for block in range(len(least)):
        least[block] = np.inf
        dearest = 0.0
        for option in range(choices.option_start[block], choices.option_start[block + 1]):
            if is_alive[option]:
                least[block] = min(least[block], choices.cost[option])
                dearest = max(dearest, choices.cost[option])
        left -= least[block]
        most += dearest
    if not left >= 0:
        return -np.inf
    for block in range(len(least)):
        for option in range(choices.option_start[block], choices.option_start[block + 1]):
            extra = choices.cost[option] - least[block]
            is_alive[option] &= extra <= left
            is_paid = is_alive[option] and extra > 0 and most > choices.total
            steps[option] = int(extra / left * STEPS * _SHORT) if is_paid else 0
    return left if most > choices.total else np.inf


@jit
def best_price(
    choices: Choices, is_alive: Flags, least: Floats, gain: Floats, left: float, size: float
) -> tuple[float, float]:
    """A price for each unit spent, and its Lagrangian bound, which rounds no cost down.

    `size` is about the most that can be gained.
    """
    low, high = 1e-6 * size / left, 1e3 * size / left
    best = (0.0, np.inf)
    for _ in range(_BISECTIONS):
        price = np.sqrt(low * high)
        bound = price * left
        spent = 0.0
        for block in range(len(least)):
            profit = -np.inf
            paid = 0.0
            for option in range(choices.option_start[block], choices.option_start[block + 1]):
                extra = choices.cost[option] - least[block]
                if is_alive[option] and gain[option] - price * extra > profit:
                    profit = gain[option] - price * extra
                    paid = extra
            bound += profit
            spent += paid
        if bound < best[1]:
            best = (price, bound)
        low, high = (price, high) if spent > left else (low, price)
    return best


@jit
def block_table(
    first: int, end: int, is_alive: Flags, steps: Indices, gain: Floats, table: Floats
) -> None:
    """The best gain among these options for exactly so many steps."""
    for step in range(STEPS + 1):
        table[step] = -np.inf
    for option in range(first, end):
        if is_alive[option]:
            table[steps[option]] = max(table[steps[option]], gain[option])


@jit
def combine(some: Floats, others: Floats, both: Floats) -> None:
    """The table of two sets of blocks together. That of the `others` must never fall."""
    for step in range(STEPS + 1):
        both[step] = -np.inf
    best = -np.inf
    for spent in range(STEPS + 1):
        if some[spent] > best:
            best = some[spent]
            rest = both[spent:]
            for step in range(len(rest)):
                gain = best + others[step]
                rest[step] = gain if gain > rest[step] else rest[step]
