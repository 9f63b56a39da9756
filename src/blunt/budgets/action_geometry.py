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
    """`taken` always has the actions that each point takes, as (points, actions)."""

    def __init__(self, limits: MoveLimits) -> None:
        super().__init__(limits)
        self._actions = limits.ties.actions
        self._fees = np.array([action.fee for action in self._actions])
        self._changes = columns_of(self._actions, len(limits.units))

    def lengths(self, rows: Indices, moved: Floats) -> Floats:
        """The least that each point can cost."""
        taken = self.actions_taken(rows, moved)
        own_moves = self._without_actions(rows, moved, taken)
        return np.asarray(super().lengths(rows, own_moves) + taken @ self._fees)

    def actions_taken(self, rows: Indices, moved: Floats) -> Flags:
        """Among the actions whose results a point shows, those that make it cheapest."""
        origin = self.limits.points[rows]
        own = moved.copy()
        self._keep_to_domain(rows, own)
        needs_action = ~same_cells(own, moved)
        own_move = np.where(needs_action, 0.0, moved - origin)
        # Explaining a cell that the row cannot change itself outweighs any sum of money.
        all_money = spending(own_move, self.limits.costs) + self._fees.sum()
        outweighs = np.where(all_money > 0, 2 * all_money, 1.0)
        savings = np.zeros((len(rows), len(self._actions)))
        for place, action in enumerate(self._actions):
            values, available = action.result(origin)
            shows = available & same_cells(moved[:, action.columns], values).all(axis=1)
            shows &= self.limits.mobile[rows] & (action.fee <= self.limits.costs.total)
            own_price = spending(own_move[shows] * self._changes[place], self.limits.costs)
            explained = needs_action[shows][:, action.columns].sum(axis=1)
            savings[shows, place] = own_price + explained * outweighs[shows] - action.fee
        return best_disjoint(savings, self._changes)

    def _fit_to_radius(self, rows: Indices, moved: Floats) -> Floats:
        """Actions are kept first, and the row's own moves get what is left."""
        most = self.limits.costs.total * ROUNDING
        taken = self.actions_taken(rows, moved)
        taken &= np.cumsum(taken * self._fees, axis=1) <= most
        own_moves = super()._fit_to_radius(rows, self._without_actions(rows, moved, taken))
        too_dear = np.flatnonzero(super().lengths(rows, own_moves) + taken @ self._fees > most)
        for among, geometry in self.after_paying(taken[too_dear]):
            which = too_dear[among]
            own_moves[which] = geometry._fit_to_radius(rows[which], own_moves[which])
        moved[:] = self.with_actions(rows, own_moves, taken)
        return moved

    def maximise(self, rows: Indices, direction: Floats) -> Floats:
        origin = self.limits.points[rows]

        def bought_with(which: Indices, taken: Flags) -> Floats:
            wanted = np.where(taken @ self._changes, 0.0, direction[which])
            points = np.empty(wanted.shape)
            for among, geometry in self.after_paying(taken):
                points[among], _ = geometry.maximise_in_reals(
                    rows[which[among]], wanted[among], ranges=1.0, max_nodes=1
                )
            return points

        def gain(which: Indices, points: Floats) -> Floats:
            return np.asarray(np.nansum((points - origin[which]) * direction[which], axis=1))

        return self._best_with_actions(rows, bought_with, gain)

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
        """Try each action in turn, and keep it for the points whose merit it raises."""
        everyone = np.arange(len(rows))
        taken = np.zeros((len(rows), len(self._actions)), dtype=bool)
        best = self.project(rows, propose(everyone, taken))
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
        clashes = taken @ self._changes[:, action.columns].any(axis=1)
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
        """For each sum that the fees leave: the points with that sum, and their own geometry."""
        left = np.maximum(self.limits.radius - taken @ self._fees, 0)
        for radius in np.unique(left).tolist():
            own_limits = replace(self.limits, radius=radius, actions=(), rules=())
            yield np.flatnonzero(left == radius), PricedGeometry(own_limits)

    def _without_actions(self, rows: Indices, moved: Floats, taken: Flags) -> Floats:
        return np.where(taken @ self._changes, self.limits.points[rows], moved)
