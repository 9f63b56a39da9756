"""The best move along a direction, when cells have fees as well as prices.

That is a fixed-charge knapsack problem. Branch and bound spreads each fee that is not yet paid over
the longest move of its cell, and then takes Dantzig's (1957) greedy bound.
"""

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Flags, Floats

_CLOSED = 1e-12  # the relative gap that rounding alone can leave
_LOW, _HIGH, _PAID = range(3)


@jit
def best_purchases(
    pull: Floats,
    limit: Floats,
    price: Floats,
    fee: Floats,
    whole: Flags,
    total: float,
    max_nodes: int,
) -> tuple[Floats, Floats]:
    """For each row, the length of each cell's move, and how much more a better move might gain."""
    moves, shortfall = np.zeros(pull.shape), np.zeros(len(pull))
    for p in range(len(pull)):
        root = np.zeros((3, pull.shape[1]))
        root[_HIGH] = np.where(pull[p] > 0, limit[p], 0.0)
        stack, bounds, best = [root], [np.inf], 0.0
        for _ in range(max_nodes):
            if len(stack) == 0:
                break
            node = stack.pop()
            if bounds.pop() <= best * (1 + _CLOSED):
                continue
            found, bound, k, cut = _greedy(pull[p], price[p], fee, whole, total, node)
            gain = (pull[p] * found).sum()
            if bound >= 0 and gain > best:
                best, moves[p] = gain, found
            if k >= 0 and bound > best * (1 + _CLOSED):
                below, above = node.copy(), node.copy()
                if node[_PAID, k] == 0 and fee[k] > 0:
                    below[_HIGH, k], above[_PAID, k] = 0.0, 1.0
                else:
                    below[_HIGH, k], above[_LOW, k] = cut, cut + 1
                stack += [below, above]
                bounds += [bound, bound]
        highest = max(bounds) if len(bounds) else best
        shortfall[p] = highest - best if highest > best * (1 + _CLOSED) else 0.0
    return moves, shortfall


@jit
def _greedy(
    pull: Floats, price: Floats, fee: Floats, whole: Flags, total: float, node: Floats
) -> tuple[Floats, float, int, float]:
    """Affordable moves, a bound (below 0 if there are none), and a cell and a cut to branch on."""
    moves, due = node[_LOW].copy(), fee * (1 - node[_PAID])
    left = total - (fee * node[_PAID] + price * moves).sum()
    if left < 0:
        return moves, -1.0, -1, 0.0
    more, worth = np.zeros(len(pull)), np.zeros(len(pull))
    for k in range(len(pull)):
        more[k] = _affordable(left - due[k], price[k], node[_HIGH, k] - moves[k], whole[k])
        if more[k] > 0:
            cost = due[k] + price[k] * more[k]
            worth[k] = pull[k] * more[k] / cost if cost > 0 else np.inf
    bound, branch, cut = (pull * moves).sum(), -1, 0.0
    is_filling = True
    for k in np.argsort(-worth):
        if not more[k] > 0:
            continue
        cost = due[k] + price[k] * more[k]
        taken = more[k] if cost <= left else _affordable(left - due[k], price[k], more[k], whole[k])
        if is_filling:
            bound += pull[k] * more[k] if cost <= left else worth[k] * left
            if cost > left:
                is_filling, branch, cut = False, k, moves[k] + taken
        moves[k] += taken
        left = max(left - (due[k] + price[k] * taken if taken > 0 else 0.0), 0.0)
    if branch >= 0 and due[branch] == 0 and not whole[branch]:
        branch = -1  # it took the rest, so the bound is met
    return moves, bound, branch, cut


@jit
def _affordable(money: float, price: float, limit: float, whole: bool) -> float:
    if money < 0:
        return 0.0
    longest = min(money / price, limit) if price > 0 else limit
    return float(np.floor(longest)) if whole else longest
