"""The best move along a direction, when each cell's move has a cost and their sum is limited.

With whole steps that is a separable knapsack problem. It is solved by branch and bound on its
Lagrangian relaxation (Bretthauer and Shetty 1995, "The nonlinear resource allocation problem").
"""

from typing import NamedTuple

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Flags, Floats

NO_BRANCH = -1  # in place of a cell, when a node's relaxation needs no splitting

_BISECTIONS = 64  # of the multiplier's logarithm, which takes it to float64's precision
_CLOSED = 1e-12  # the relative duality gap that rounding alone can leave
_LOW, _HIGH = 0, 1  # the rows of a node, which gives each cell's move a range of lengths


class MoveCosts(NamedTuple):
    """Raising cell k by d costs fee[k] + (rate[k]·d) ** power. A row may spend `total`."""

    rate: Floats  # (columns,) and so are the next two; all 0 where only the bounding box limits
    fall: Floats  # the rate for lowering it
    fee: Floats
    power: int
    total: float

    @property
    def is_metered(self) -> Flags:
        """The cells whose cost grows with the length of their move."""
        return (self.rate > 0) | (self.fall > 0)


@jit
def move_cost(costs: MoveCosts, column: int, move: float) -> float:
    """What one cell's move costs. The move of a missing cell is NaN, and costs nothing."""
    if not abs(move) > 0:
        return 0.0
    size = costs.rate[column] * move if move > 0 else -costs.fall[column] * move
    return float(costs.fee[column] + (size * size if costs.power == 2 else size))


@jit
def best_moves(
    direction: Floats, limits: Floats, whole: Flags, costs: MoveCosts, max_nodes: int
) -> tuple[Floats, Floats]:
    """For each row, the length of each cell's move, and how much more a better move might gain."""
    moves = np.zeros(direction.shape)
    shortfall = np.zeros(len(direction))
    for p in range(len(direction)):
        gains = np.abs(direction[p])
        root = np.zeros((2, len(gains)))
        for k in range(len(gains)):
            if gains[k] > 0:
                root[_HIGH, k] = limits[p, k]
        shortfall[p] = _branch_and_bound(gains, root, whole, costs, max_nodes, moves[p])
    return moves, shortfall


@jit
def _branch_and_bound(
    gains: Floats, root: Floats, whole: Flags, costs: MoveCosts, max_nodes: int, best: Floats
) -> float:
    """Write the best moves that are found to `best`, and return their shortfall."""
    nodes = [root]
    bounds = [np.inf]  # on the gain within each node
    best_gain = 0.0
    for _ in range(max_nodes):
        if len(nodes) == 0:
            break
        node = nodes.pop()
        bounds.pop()
        if _spent(costs, node[_LOW]) > costs.total:
            continue
        moves, too_far, bound = _relaxation(gains, node, whole, costs)
        _fill(moves, too_far, whole, costs)
        branch = _first_unfilled(moves, too_far, whole)
        cut = moves[branch] if branch != NO_BRANCH else 0.0
        _fill(moves, node[_HIGH], whole, costs)
        gain = (gains * moves).sum()
        if gain > best_gain:
            best_gain = gain
            copy_into(best, moves)
        if branch != NO_BRANCH and may_beat(bound, best_gain):
            below, above = node.copy(), node.copy()
            below[_HIGH, branch] = cut
            above[_LOW, branch] = cut + 1
            nodes += [below, above]
            bounds += [bound, bound]
    return shortfall_of(best_gain, bounds)


@jit
def _first_unfilled(moves: Floats, targets: Floats, whole: Flags) -> int:
    """The first whole cell that fell short of its target. There the relaxation takes a fraction."""
    for k in range(len(moves)):
        if whole[k] and moves[k] < targets[k]:
            return k
    return NO_BRANCH


@jit
def _relaxation(
    gains: Floats, node: Floats, whole: Flags, costs: MoveCosts
) -> tuple[Floats, Floats, float]:
    """The moves just either side of the multiplier that spends the total, and the dual bound."""
    within = node[_LOW].copy()
    too_far = node[_HIGH].copy()
    if _spent(costs, too_far) <= costs.total:
        return too_far.copy(), too_far, (gains * too_far).sum()
    trial = np.empty(len(gains))
    low, high = 1e-150, 1e150
    for _ in range(_BISECTIONS):
        multiplier = np.sqrt(low * high)
        for k in range(len(gains)):
            rate = costs.rate[k]
            if rate == 0 or costs.power == 1:
                ideal = np.inf if gains[k] > multiplier * rate else 0.0
            else:
                ideal = gains[k] / (2 * multiplier * rate * rate)
            if whole[k]:
                ideal = np.rint(ideal)
            trial[k] = min(max(ideal, node[_LOW, k]), node[_HIGH, k])
        if _spent(costs, trial) <= costs.total:
            high = multiplier
            copy_into(within, trial)
        else:
            low = multiplier
            copy_into(too_far, trial)
    unspent = costs.total - _spent(costs, within)
    return within, too_far, (gains * within).sum() + high * unspent


@jit
def _fill(moves: Floats, targets: Floats, whole: Flags, costs: MoveCosts) -> None:
    """Take each move in turn as near to its target as what is left of the total allows."""
    unspent = costs.total - _spent(costs, moves)
    for k in range(len(moves)):
        if moves[k] >= targets[k]:
            continue
        allowance = max(unspent, 0.0) + move_cost(costs, k, moves[k])
        longest = allowance ** (1 / costs.power) / costs.rate[k] if costs.rate[k] else np.inf
        if whole[k]:
            longest = np.floor(longest)
        moves[k] = max(moves[k], min(longest, targets[k]))
        unspent = allowance - move_cost(costs, k, moves[k])


@jit
def _spent(costs: MoveCosts, moves: Floats) -> float:
    total = 0.0
    for k in range(len(moves)):
        total += move_cost(costs, k, moves[k])
    return total


# These three also serve the branch and bound in purchases.py.


@jit
def may_beat(bound: float, gain: float) -> bool:
    """Whether the bound is above the gain by more than rounding."""
    return bound > gain * (1 + _CLOSED)


@jit
def shortfall_of(best_gain: float, open_bounds: list[float]) -> float:
    """How much more the nodes that were left open might gain."""
    highest = max(open_bounds) if len(open_bounds) else best_gain
    return highest - best_gain if may_beat(highest, best_gain) else 0.0


@jit
def copy_into(target: Floats, source: Floats) -> None:
    """A slice assignment would do the same, but takes Numba far longer to compile."""
    for k in range(len(source)):
        target[k] = source[k]
