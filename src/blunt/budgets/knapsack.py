"""The best move along a direction, when each cell's move has a cost and their sum is limited.

With whole steps that is a separable knapsack problem. It is solved by branch and bound on its
Lagrangian relaxation (Bretthauer and Shetty 1995, "The nonlinear resource allocation problem").
"""

from typing import NamedTuple

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Flags, Floats

_BISECTIONS = 64  # of the multiplier's logarithm, which takes it to float64's precision
_CLOSED = 1e-12  # the relative duality gap that rounding alone can leave
_LOW, _HIGH = 0, 1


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
    if not abs(move) > 0:
        return 0.0
    size = costs.rate[column] * move if move > 0 else -costs.fall[column] * move
    return float(costs.fee[column] + (size * size if costs.power == 2 else size))


@jit
def best_moves(
    direction: Floats, limits: Floats, whole: Flags, costs: MoveCosts, max_nodes: int
) -> tuple[Floats, Floats]:
    """For each row, the length of each cell's move, and how much more a better move might gain."""
    moves, shortfall = np.zeros(direction.shape), np.zeros(len(direction))
    for p in range(len(direction)):
        pull = np.abs(direction[p])
        limit = np.where(pull > 0, limits[p], 0.0)
        shortfall[p] = _branch_and_bound(pull, limit, whole, costs, max_nodes, moves[p])
    return moves, shortfall


@jit
def _branch_and_bound(
    pull: Floats, limit: Floats, whole: Flags, costs: MoveCosts, max_nodes: int, best: Floats
) -> float:
    root = np.zeros((2, len(pull)))
    root[_HIGH] = limit
    stack, bounds, best_gain = [root], [np.inf], 0.0
    for _ in range(max_nodes):
        if len(stack) == 0:
            break
        ranges = stack.pop()
        bounds.pop()
        if _spent(costs, ranges[_LOW]) > costs.total:
            continue
        moves, too_far, bound = _relaxation(pull, ranges, whole, costs)
        _fill(moves, too_far, whole, costs)
        unfilled = np.flatnonzero(whole & (moves < too_far))
        cut = moves[unfilled[0]] if len(unfilled) else 0.0
        _fill(moves, ranges[_HIGH], whole, costs)
        gain = (pull * moves).sum()
        if gain > best_gain:
            best_gain = gain
            best[:] = moves
        if len(unfilled) and bound > best_gain * (1 + _CLOSED):
            below, above = ranges.copy(), ranges.copy()
            below[_HIGH, unfilled[0]], above[_LOW, unfilled[0]] = cut, cut + 1
            stack += [below, above]
            bounds += [bound, bound]
    highest = max(bounds) if len(bounds) else best_gain
    return highest - best_gain if highest > best_gain * (1 + _CLOSED) else 0.0


@jit
def _relaxation(
    pull: Floats, ranges: Floats, whole: Flags, costs: MoveCosts
) -> tuple[Floats, Floats, float]:
    """The moves just either side of the multiplier that spends the total, and the dual bound."""
    within, too_far, trial = ranges[_LOW].copy(), ranges[_HIGH].copy(), np.empty(len(pull))
    if _spent(costs, too_far) <= costs.total:
        return too_far.copy(), too_far, (pull * too_far).sum()
    cheap, dear = 1e-150, 1e150
    for _ in range(_BISECTIONS):
        multiplier = np.sqrt(cheap * dear)
        for k in range(len(pull)):
            rate = costs.rate[k]
            if rate == 0 or costs.power == 1:
                ideal = np.inf if pull[k] > multiplier * rate else 0.0
            else:
                ideal = pull[k] / (2 * multiplier * rate * rate)
            trial[k] = min(
                max(np.rint(ideal) if whole[k] else ideal, ranges[_LOW, k]), ranges[_HIGH, k]
            )
        if _spent(costs, trial) <= costs.total:
            dear, within[:] = multiplier, trial
        else:
            cheap, too_far[:] = multiplier, trial
    return within, too_far, (pull * within).sum() + dear * (costs.total - _spent(costs, within))


@jit
def _fill(moves: Floats, targets: Floats, whole: Flags, costs: MoveCosts) -> None:
    """Take each move in turn as near to its target as what is left of the total allows."""
    left = costs.total - _spent(costs, moves)
    for k in range(len(moves)):
        if moves[k] >= targets[k]:
            continue
        allowed = max(left, 0.0) + move_cost(costs, k, moves[k])
        longest = allowed ** (1 / costs.power) / costs.rate[k] if costs.rate[k] else np.inf
        moves[k] = max(moves[k], min(np.floor(longest) if whole[k] else longest, targets[k]))
        left = allowed - move_cost(costs, k, moves[k])


@jit
def _spent(costs: MoveCosts, moves: Floats) -> float:
    total = 0.0
    for k in range(len(moves)):
        total += move_cost(costs, k, moves[k])
    return total
