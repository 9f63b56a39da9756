"""The best move along a direction, when cells have fees as well as prices.

That is a fixed-charge knapsack problem. Branch and bound spreads each fee that is not yet paid over
the longest move of its cell, and then takes Dantzig's (1957) greedy bound.
"""

from typing import NamedTuple

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Flags, Floats
from blunt.budgets.knapsack import NO_BRANCH, copy_into, may_beat, shortfall_of

# A node is a (3, columns) array. Its rows hold the least and the greatest length of each cell's
# move, and 1 where the cell's fee is already paid.
_LOW, _HIGH, _PAID = range(3)


class _Relaxed(NamedTuple):
    """The solution of a node's relaxation."""

    is_feasible: bool  # whether the row can afford the node's paid fees and least moves
    moves: Floats  # lengths that the row can afford
    bound: float  # no moves in the node gain more than this
    branch: int  # the cell at which the money ran out, or NO_BRANCH if the moves meet the bound
    cut: float  # the length of the move that the `branch` cell got


@jit
def best_purchases(
    gains: Floats,
    limit: Floats,
    price: Floats,
    fee: Floats,
    whole: Flags,
    total: float,
    max_nodes: int,
) -> tuple[Floats, Floats]:
    """For each row, choose the lengths of the cells' moves that gain most for at most `total`.

    Args:
        gains: The gain for each unit that a cell moves, as (rows, columns).
        limit: The longest move of each cell, as (rows, columns).
        price: The cost of each unit that a cell moves, as (rows, columns).
        fee: The cost of changing each column at all.
        whole: Which columns move in whole steps.
        total: What each row may spend.
        max_nodes: The most nodes of branch and bound for each row.

    Returns:
        The length of each cell's move, and each row's shortfall, as in `knapsack.best_moves`.
    """
    moves = np.zeros(gains.shape)
    shortfall = np.zeros(len(gains))
    for p in range(len(gains)):
        root = np.zeros((3, gains.shape[1]))
        for k in range(gains.shape[1]):
            if gains[p, k] > 0:
                root[_HIGH, k] = limit[p, k]
        nodes = [root]
        bounds = [np.inf]  # on the gain within each node
        best_gain = 0.0
        for _ in range(max_nodes):
            if len(nodes) == 0:
                break
            node = nodes.pop()
            if not may_beat(bounds.pop(), best_gain):
                continue
            relaxed = _greedy(gains[p], price[p], fee, whole, total, node)
            if not relaxed.is_feasible:
                continue
            gain = (gains[p] * relaxed.moves).sum()
            if gain > best_gain:
                best_gain = gain
                copy_into(moves[p], relaxed.moves)
            if relaxed.branch != NO_BRANCH and may_beat(relaxed.bound, best_gain):
                below, above = _split(node, relaxed.branch, relaxed.cut, fee)
                nodes += [below, above]
                bounds += [relaxed.bound, relaxed.bound]
        shortfall[p] = shortfall_of(best_gain, bounds)
    return moves, shortfall


@jit
def _split(node: Floats, cell: int, cut: float, fee: Floats) -> tuple[Floats, Floats]:
    """Split the node on whether the cell's fee is paid, or if none is due, on its move's length."""
    below = node.copy()
    above = node.copy()
    if fee[cell] > 0 and node[_PAID, cell] == 0:
        below[_HIGH, cell] = 0.0
        above[_PAID, cell] = 1.0
    else:
        below[_HIGH, cell] = cut
        above[_LOW, cell] = cut + 1
    return below, above


@jit
def _greedy(
    gains: Floats, price: Floats, fee: Floats, whole: Flags, total: float, node: Floats
) -> _Relaxed:
    """Solve a node's relaxation, by buying the cells in order of gain for each unit of cost."""
    moves = node[_LOW].copy()
    fee_due = fee.copy()
    committed = 0.0
    for k in range(len(gains)):
        fee_paid = fee[k] if node[_PAID, k] else 0.0
        fee_due[k] -= fee_paid
        committed += fee_paid + price[k] * moves[k]
    unspent = total - committed
    if unspent < 0:
        return _Relaxed(is_feasible=False, moves=moves, bound=0.0, branch=NO_BRANCH, cut=0.0)

    extra = np.zeros(len(gains))  # how much further each cell could go if no other did
    gain_per_cost = np.zeros(len(gains))
    for k in range(len(gains)):
        extra[k] = _affordable(unspent - fee_due[k], price[k], node[_HIGH, k] - moves[k], whole[k])
        if extra[k] > 0:
            cost = fee_due[k] + price[k] * extra[k]
            gain_per_cost[k] = gains[k] * extra[k] / cost if cost > 0 else np.inf

    bound = (gains * moves).sum()
    branch = NO_BRANCH
    cut = 0.0
    for k in np.argsort(-gain_per_cost):
        if not extra[k] > 0:
            continue
        fits = fee_due[k] + price[k] * extra[k] <= unspent
        taken = extra[k]
        if not fits:
            taken = _affordable(unspent - fee_due[k], price[k], extra[k], whole[k])
        # The bound takes a fraction of the first cell that does not fit, and nothing after it.
        if branch == NO_BRANCH and fits:
            bound += gains[k] * extra[k]
        elif branch == NO_BRANCH:
            bound += gain_per_cost[k] * unspent
            branch = k
            cut = moves[k] + taken
        if taken > 0:
            moves[k] += taken
            unspent = max(unspent - (fee_due[k] + price[k] * taken), 0.0)
    if branch != NO_BRANCH and fee_due[branch] == 0 and not whole[branch]:
        branch = NO_BRANCH  # that cell really took its fraction, so the bound is met
    return _Relaxed(is_feasible=True, moves=moves, bound=bound, branch=branch, cut=cut)


@jit
def _affordable(money: float, price: float, limit: float, whole: bool) -> float:
    """The longest move that the money buys, up to the limit."""
    if money < 0:
        return 0.0
    longest = min(money / price, limit) if price > 0 else limit
    return float(np.floor(longest)) if whole else longest
