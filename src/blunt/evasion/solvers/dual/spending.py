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
    """Fill in each block's `least` cost, and the `steps` that each option needs beyond that.

    Options that cannot be afforded are deleted. Returns what is left to spend beyond the least
    costs. That is infinity if every choice is affordable, and minus infinity if none is.
    """
    left = choices.total
    most = 0.0  # the cost of the most expensive choice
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
    """The price for each unit spent whose Lagrangian bound is least, and that bound.

    Unlike the knapsack's steps, the bound rounds no cost down. `size` is roughly the most that can
    be gained, and sets the range of prices that are tried.
    """
    low, high = 1e-6 * size / left, 1e3 * size / left
    chosen_price = 0.0
    least_bound = np.inf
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
        if bound < least_bound:
            chosen_price = price
            least_bound = bound
        if spent > left:
            low = price
        else:
            high = price
    return chosen_price, least_bound


@jit
def block_table(
    first: int, end: int, is_alive: Flags, steps: Indices, gain: Floats, table: Floats
) -> None:
    """Fill `table` with the best gain among these options for each exact number of steps."""
    for step in range(STEPS + 1):
        table[step] = -np.inf
    for option in range(first, end):
        if is_alive[option]:
            table[steps[option]] = max(table[steps[option]], gain[option])


@jit
def combine(some: Floats, others: Floats, both: Floats) -> None:
    """Fill `both` with the table of two sets of blocks together.

    The table `others` must not fall as the number of steps grows.
    """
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
