"""The best move along a direction, when each cell's move has a cost and their sum is limited.

With whole steps that is a separable knapsack problem. It is solved by branch and bound on its
Lagrangian relaxation (Bretthauer and Shetty 1995, "The nonlinear resource allocation problem").
"""

from typing import NamedTuple

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Flags, Floats

NO_BRANCH = -1  # stands for the cell to branch on, when a node needs no splitting

_BISECTIONS = 64  # enough halvings of the multiplier's logarithm to reach float64's precision
_ROUNDING_GAP = 1e-12  # the relative duality gap that rounding alone can leave
# A node is a (2, columns) array. These rows hold the least and greatest length of each cell's move.
_LOW, _HIGH = 0, 1


class MoveCosts(NamedTuple):
    """Raising cell k by d costs fee[k] + (rise[k]·d) ** power. A row may spend `total`."""

    # The three arrays are all 0 if nothing but the bounding box limits a move.
    rise: Floats  # (columns,) the rate for raising a cell
    fall: Floats  # (columns,) the rate for lowering a cell
    fee: Floats  # (columns,)
    power: int
    total: float

    @property
    def is_metered(self) -> Flags:
        """Which columns cost more the further they move."""
        return (self.rise > 0) | (self.fall > 0)


@jit
def move_cost(costs: MoveCosts, column: int, move: float) -> float:
    """What one cell's move costs. The move of a missing cell is NaN, and costs nothing."""
    if not abs(move) > 0:
        return 0.0
    size = costs.rise[column] * move if move > 0 else -costs.fall[column] * move
    return float(costs.fee[column] + (size * size if costs.power == 2 else size))


@jit
def best_moves(
    direction: Floats, limits: Floats, whole: Flags, costs: MoveCosts, max_nodes: int
) -> tuple[Floats, Floats]:
    """For each row, maximise the sum of `|direction|` times the length of each cell's move.

    Args:
        direction: The gain for each unit that a cell rises, as (rows, columns).
        limits: The longest move of each cell, as (rows, columns).
        whole: Which columns move in whole steps.
        costs: What moves cost. They must have no fees, and the same rate both ways.
        max_nodes: The most nodes of branch and bound for each row.

    Returns:
        The length of each cell's move, and each row's shortfall: an upper bound on how much more
        the best move gains. The shortfall is 0 if the search finished.
    """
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
    """Search one row depth first. Write its best moves to `best`, and return their shortfall."""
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
        # Going on towards `too_far` shows which whole cell the relaxation takes in part.
        _fill(moves, too_far, whole, costs)
        branch = _first_unfilled(moves, too_far, whole)
        cut = moves[branch] if branch != NO_BRANCH else 0.0
        _fill(moves, node[_HIGH], whole, costs)  # spend whatever is still left
        gain = (gains * moves).sum()
        if gain > best_gain:
            best_gain = gain
            copy_into(best, moves)
        if branch != NO_BRANCH and may_beat(bound, best_gain):
            below = node.copy()
            below[_HIGH, branch] = cut
            above = node.copy()
            above[_LOW, branch] = cut + 1
            nodes += [below, above]
            bounds += [bound, bound]
    return shortfall_of(best_gain, bounds)


@jit
def _first_unfilled(moves: Floats, targets: Floats, whole: Flags) -> int:
    """The first whole cell whose move is short of its target, or NO_BRANCH if there is none."""
    for k in range(len(moves)):
        if whole[k] and moves[k] < targets[k]:
            return k
    return NO_BRANCH


@jit
def _relaxation(
    gains: Floats, node: Floats, whole: Flags, costs: MoveCosts
) -> tuple[Floats, Floats, float]:
    """Solve a node's Lagrangian relaxation, by bisecting on the multiplier of the spending limit.

    Returns:
        The moves at the multiplier just above the critical one, which are affordable; the moves
        just below it, which are not; and an upper bound on the node's gain. If the node's longest
        moves are affordable, both sets of moves are those.
    """
    within = node[_LOW].copy()
    too_far = node[_HIGH].copy()
    if _spent(costs, too_far) <= costs.total:
        return too_far.copy(), too_far, (gains * too_far).sum()
    trial = np.empty(len(gains))
    low, high = 1e-150, 1e150
    for _ in range(_BISECTIONS):
        multiplier = np.sqrt(low * high)
        for k in range(len(gains)):
            rate = costs.rise[k]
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
    """Lengthen each move in place towards its target, in turn, until the total is spent."""
    unspent = costs.total - _spent(costs, moves)
    for k in range(len(moves)):
        if moves[k] >= targets[k]:
            continue
        allowance = max(unspent, 0.0) + move_cost(costs, k, moves[k])
        longest = allowance ** (1 / costs.power) / costs.rise[k] if costs.rise[k] else np.inf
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
    return bound > gain * (1 + _ROUNDING_GAP)


@jit
def shortfall_of(best_gain: float, open_bounds: list[float]) -> float:
    """How much more than `best_gain` the unexplored nodes, with these bounds, might gain."""
    highest = max(open_bounds) if len(open_bounds) else best_gain
    return highest - best_gain if may_beat(highest, best_gain) else 0.0


@jit
def copy_into(target: Floats, source: Floats) -> None:
    """Do `target[:] = source`, in a form that Numba compiles far more quickly."""
    for k in range(len(source)):
        target[k] = source[k]
