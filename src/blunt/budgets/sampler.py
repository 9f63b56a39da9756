"""Random points within each row's budget."""

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.budgets.action_geometry import ActionGeometry
from blunt.budgets.geometry import Geometry

_CHANCE_OF_AN_ACTION = 0.5


class Sampler:
    """Draws allowed points. The draws ignore the labels, so that they give no label away."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self._limits = geometry.limits

    def sample(self, rows: Indices, rng: np.random.Generator) -> Floats:
        """A random point on the edge of each row's budget: under linf, a corner."""
        return self.with_free_cells_drawn(rows, self._on_edge(rows, rng), self._limits.free, rng)

    def with_free_cells_drawn(
        self, rows: Indices, moved: Floats, columns: Flags, rng: np.random.Generator
    ) -> Floats:
        """`moved`, with each cell of these free columns taken from a random row."""
        if not columns.any():
            return moved
        points = self._limits.points
        donors = rng.integers(len(points), size=(len(rows), int(columns.sum())))
        moved[:, columns] = points[donors, np.flatnonzero(columns)]
        return self._geometry.project(rows, moved)

    def _on_edge(self, rows: Indices, rng: np.random.Generator) -> Floats:
        """The furthest point of each row's budget along a random direction."""
        units = self._limits.units
        direction = rng.standard_normal((len(rows), len(units))) / units
        return self._geometry.maximise(rows, direction)


class PricedSampler(Sampler):
    """Each row buys moves at random, until it has spent what it can."""

    def _on_edge(self, rows: Indices, rng: np.random.Generator) -> Floats:
        limits = self._limits
        # Each random gain is scaled by the cost of a large move in its column. Otherwise the
        # cheap columns would nearly always be bought first.
        worth = limits.costs.fee + np.where(limits.costs.is_metered, limits.radius, 0.0)
        direction = rng.standard_normal((len(rows), len(worth))) * np.where(worth > 0, worth, 1)
        level_gains = {}
        for column in np.flatnonzero(limits.changeable_text).tolist():
            allowed = limits.domain.allowed_levels(column)
            drawn = rng.choice(np.flatnonzero(allowed), (len(rows), 1))
            is_drawn = drawn == np.arange(len(allowed))
            level_gains[column] = np.where(is_drawn, np.abs(direction[:, [column]]), 0.0)
        direction /= np.where(limits.large_move > 0, limits.large_move, 1)
        bought, _ = self._geometry.maximise_in_reals(
            rows, direction, ranges=0.0, max_nodes=1, level_gains=level_gains
        )
        return self._geometry.project(rows, bought)


class ActionSampler(Sampler):
    """Each row takes actions at random, and spends what is left on its own moves."""

    _geometry: ActionGeometry

    def _on_edge(self, rows: Indices, rng: np.random.Generator) -> Floats:
        geometry = self._geometry
        taken = np.zeros((len(rows), len(self._limits.actions)), dtype=bool)
        # Each row has its own order, since an early action can rule a later one out.
        order = rng.random(taken.shape).argsort(axis=1)
        is_wanted = rng.random(taken.shape) < _CHANCE_OF_AN_ACTION
        for next_action in order.T:
            for place in np.unique(next_action).tolist():
                which = np.flatnonzero((next_action == place) & is_wanted[:, place])
                taken[which, place] = geometry.can_also_take(rows[which], taken[which], place)
        points = self._limits.points[rows]
        for which, own_geometry in geometry.after_paying(taken):
            points[which] = PricedSampler(own_geometry)._on_edge(rows[which], rng)
        return geometry.project(rows, geometry.with_actions(rows, points, taken))
