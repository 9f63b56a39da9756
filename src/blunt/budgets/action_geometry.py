"""The geometry of a cost with actions, in which a row may buy several cells for one fee."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.budgets.actions import best_disjoint, columns_of
from blunt.budgets.geometry import PricedGeometry
from blunt.budgets.limits import MoveLimits
from blunt.budgets.norms import ROUNDING
from blunt.budgets.norms.cost import spending
from blunt.data.dataset import same_cells


class ActionGeometry(PricedGeometry):
    """`PricedGeometry` for a budget that has actions.

    In every method, `taken` says which actions each point takes, as (points, actions).
    """

    def __init__(self, limits: MoveLimits) -> None:
        super().__init__(limits)
        self._actions = limits.ties.actions
        self._fees = np.array([action.fee for action in self._actions])
        self._action_columns = columns_of(self._actions, len(limits.units))  # (actions, columns)

    def lengths(self, rows: Indices, moved: Floats) -> Floats:
        """The least that each point can cost, as the fees of its actions plus its own moves."""
        taken = self.actions_taken(rows, moved)
        own_moves = self._without_actions(rows, moved, taken)
        return np.asarray(super().lengths(rows, own_moves) + taken @ self._fees)

    def actions_taken(self, rows: Indices, moved: Floats) -> Flags:
        """Which actions explain each point most cheaply, as (points, actions).

        A point can take an action only if its cells hold that action's results.
        """
        limits = self.limits
        origin = limits.points[rows]
        without_any_action = moved.copy()
        self._keep_to_domain(rows, without_any_action)
        needs_action = ~same_cells(without_any_action, moved)
        own_move = np.where(needs_action, 0.0, moved - origin)
        # A cell that only an action can explain earns a bonus that outweighs any sum of money.
        all_money = spending(own_move, limits.costs) + self._fees.sum()
        bonus = np.where(all_money > 0, 2 * all_money, 1.0)
        savings = np.zeros((len(rows), len(self._actions)))
        for place, action in enumerate(self._actions):
            values, available = action.result(origin)
            matches = available & same_cells(moved[:, action.columns], values).all(axis=1)
            matches &= limits.mobile[rows] & (action.fee <= limits.costs.total)
            own_price = spending(own_move[matches] * self._action_columns[place], limits.costs)
            cells_explained = needs_action[matches][:, action.columns].sum(axis=1)
            savings[matches, place] = own_price + cells_explained * bonus[matches] - action.fee
        return best_disjoint(savings, self._action_columns)

    def _fit_to_radius(self, rows: Indices, moved: Floats) -> Floats:
        """Keep each point's actions while their fees fit, and give its own moves what is left."""
        most_spent = self.limits.costs.total * ROUNDING
        taken = self.actions_taken(rows, moved)
        taken &= np.cumsum(taken * self._fees, axis=1) <= most_spent
        own_moves = super()._fit_to_radius(rows, self._without_actions(rows, moved, taken))
        spent = super().lengths(rows, own_moves) + taken @ self._fees
        overspent = np.flatnonzero(spent > most_spent)
        for among, geometry in self.after_paying(taken[overspent]):
            which = overspent[among]
            own_moves[which] = geometry._fit_to_radius(rows[which], own_moves[which])
        moved[:] = self.with_actions(rows, own_moves, taken)
        return moved

    def maximise(self, rows: Indices, direction: Floats) -> Floats:
        origin = self.limits.points[rows]

        def best_own_moves(which: Indices, taken: Flags) -> Floats:
            wanted = np.where(taken @ self._action_columns, 0.0, direction[which])
            points = np.empty(wanted.shape)
            for among, geometry in self.after_paying(taken):
                points[among], _ = geometry.maximise_in_reals(
                    rows[which[among]], wanted[among], ranges=1.0, max_nodes=1
                )
            return points

        def gain(which: Indices, points: Floats) -> Floats:
            return np.asarray(np.nansum((points - origin[which]) * direction[which], axis=1))

        return self._best_with_actions(rows, best_own_moves, gain)

    def approach(self, rows: Indices, targets: Floats) -> Floats:
        limits = self.limits

        def nearness(which: Indices, points: Floats) -> Floats:
            sizes = np.abs(points - targets[which]) * limits.inverse_scale
            # Text that differs is 1 apart, and so is a missing cell from a number.
            sizes = np.where(limits.text | np.isnan(sizes), 1.0, sizes)
            differs = ~same_cells(points, targets[which])
            return np.asarray(-np.square(sizes).sum(axis=1, where=differs))

        return self._best_with_actions(rows, lambda which, _: targets[which], nearness)

    def _best_with_actions(
        self,
        rows: Indices,
        propose: Callable[[Indices, Flags], Floats],
        merit: Callable[[Indices, Floats], Floats],
    ) -> Floats:
        """An allowed point for each row, found by adding actions greedily while its merit rises.

        Args:
            rows: The rows that move. Both callbacks first get positions among these.
            propose: Given the actions that those rows take, returns the points to try.
            merit: Given points for those rows, returns how good each is.
        """
        all_points = np.arange(len(rows))
        taken = np.zeros((len(rows), len(self._actions)), dtype=bool)
        best = self.project(rows, propose(all_points, taken))
        for place in range(len(self._actions)):
            which = np.flatnonzero(self.can_also_take(rows, taken, place))
            tried = taken[which]
            tried[:, place] = True
            points = self.with_actions(rows[which], propose(which, tried), tried)
            points = self.project(rows[which], points)
            is_better = merit(which, points) > merit(which, best[which])
            best[which[is_better]] = points[is_better]
            taken[which[is_better], place] = True
        return best

    def can_also_take(self, rows: Indices, taken: Flags, place: int) -> Flags:
        """Whether each row can add the action at this position to those that it has taken."""
        action = self._actions[place]
        _, available = action.result(self.limits.points[rows])
        clashes = taken @ self._action_columns[:, action.columns].any(axis=1)
        is_affordable = taken @ self._fees + action.fee <= self.limits.costs.total
        return np.asarray(available & self.limits.mobile[rows] & is_affordable & ~clashes)

    def with_actions(self, rows: Indices, points: Floats, taken: Flags) -> Floats:
        """`points`, with the results of these actions written over their cells."""
        for place in np.flatnonzero(taken.any(axis=0)):
            action = self._actions[place]
            which = np.flatnonzero(taken[:, place])
            values, _ = action.result(self.limits.points[rows[which]])
            points[np.ix_(which, action.columns)] = values
        return points

    def after_paying(self, taken: Flags) -> Iterator[tuple[Indices, PricedGeometry]]:
        """Group the points by the sum that they have left once their actions are paid for.

        Yields the positions of each group, and the geometry of own moves with that sum as radius.
        """
        left = np.maximum(self.limits.radius - taken @ self._fees, 0)
        for radius in np.unique(left).tolist():
            own_limits = replace(self.limits, radius=radius, actions=(), rules=())
            yield np.flatnonzero(left == radius), PricedGeometry(own_limits)

    def _without_actions(self, rows: Indices, moved: Floats, taken: Flags) -> Floats:
        """A copy of `moved` in which the cells of the taken actions have their original values."""
        return np.where(taken @ self._action_columns, self.limits.points[rows], moved)
