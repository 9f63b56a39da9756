"""The attacker, bound to a data set. Each of its jobs is done by a small object of its own."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from blunt._types import Floats, Indices
from blunt.budgets.budget import COLUMN_LISTS, Budget, resized
from blunt.budgets.domain import RealDomain
from blunt.budgets.geometry import Geometry
from blunt.budgets.limits import MoveLimits
from blunt.budgets.meetings import Meetings
from blunt.budgets.sampler import Sampler
from blunt.budgets.terms import budget_from_terms, terms_of
from blunt.data.container import Container
from blunt.data.dataset import Dataset
from blunt.data.schema import TableSchema
from blunt.data.slots import Slots


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedBudget(MoveLimits):
    """A `Budget`, with its names and scale resolved on `data`.

    `geometry`, `sampler` and `meetings` are made anew on each use. Caching them would make a cycle
    of references, which would keep the rows in memory after their last use.
    """

    given: Budget  # the same attacker in the user's terms
    schema: TableSchema  # what each column can hold
    # These two are set only if `data` holds just a few cells of each sparse row.
    slots: Slots | None = None  # where those cells are in the whole rows
    wide: "FittedBudget | None" = None  # the attacker on all the columns of a few rows

    @property
    def geometry(self) -> Geometry:
        return Geometry(self)

    @property
    def sampler(self) -> Sampler:
        return Sampler(self.geometry)

    @property
    def meetings(self) -> Meetings:
        return Meetings(self, self.geometry)

    @property
    def derives(self) -> bool:
        """Whether a derived column changes when rows move."""
        structure = self.data.structure
        if structure is None:
            return False
        is_affected = structure.affected(self.ties.changing)
        return bool(is_affected[list(structure.derived)].any())

    @cached_property
    def as_input(self) -> Callable[[Indices, Floats], Any]:
        """A function of `(rows, points)` that gives the points in the form of the user's `X`."""
        ends = self._ends_of_whole_columns()
        structure = self.data.structure
        if (slots := self.slots) is not None:
            cells = Container(self.data, self.columns, ends, self.ignore)
            return lambda rows, points: slots.filled(rows, cells(rows, points))
        if structure is None:
            return Container(self.data, self.columns, ends, self.ignore)
        changing = structure.affected(self.ties.changing)
        for group in structure.groups.values():
            ends[:, group.members] = [[0], [1]]
        spread = structure.as_they_came(self.data)
        container = Container(spread, np.flatnonzero(changing), ends, self.ignore)
        return lambda rows, points: container(rows, structure.expand(rows, points))

    def _ends_of_whole_columns(self) -> Floats:
        """The least and greatest value that each integer column can reach, as (2, columns).

        Both are infinite for the other columns. `Container` uses them to choose each column's type.
        """
        low, high = self.data.extent
        max_fall, max_rise = self.max_move
        ends = np.clip([low - max_fall, high + max_rise], self.bounds[0], self.bounds[1])
        ends = np.where(self.open_ended, self.domain.open_ends(np.inf), ends)
        for action in self.ties.actions:
            values, _ = action.result(np.array([low, high]))
            reached = np.vstack([ends[:, action.columns], values])
            # A blank makes both ends NaN, which no type of whole numbers holds.
            ends[:, action.columns] = [reached.min(axis=0), reached.max(axis=0)]
        return np.where(self.integer, ends, np.inf)

    # Other attackers that follow from this one.

    def with_radius(self, radius: float) -> Self:
        """The same attacker with this largest radius, and any other radii in proportion."""
        return replace(self, radius=radius, given=resized(self.given, radius))

    def with_frozen(self, columns: Indices) -> Self:
        """The attacker with these columns frozen too, and without the actions that change them."""
        newly_frozen = np.isin(np.arange(len(self.units)), columns)
        lists = {name: getattr(self, name) & ~newly_frozen for name in (*COLUMN_LISTS, "relative")}
        lists["frozen"] |= newly_frozen
        # The radius is always that of the column that moves furthest, so the shares are rescaled.
        largest_share = float(self.radius_shares[:, ~newly_frozen].max(initial=0)) or 1.0
        actions = tuple(action for action in self.actions if not newly_frozen[action.columns].any())
        return self.with_limits(
            radius=self.radius * largest_share,
            radius_shares=np.where(newly_frozen, 0.0, self.radius_shares / largest_share),
            actions=actions,
            **lists,
        )

    def with_limits(self, **limits: Any) -> Self:
        """The attacker with these fields replaced, and with `given` rewritten to match."""
        changed = replace(self, is_plain=False, **limits)
        # These rows may lack a class that moves, so the movers are not restated from them.
        all_moving = replace(changed, movers=np.ones_like(self.movers))
        given = replace(all_moving.restated(), movers=self.given.movers)
        return replace(changed, given=given)

    def on(self, data: Dataset) -> Self:
        """The same moves in the same units, for other rows of the same columns and classes."""
        return replace(self, data=data)

    def at_rest(self) -> "FittedBudget":
        """The budget of radius 0, whose gaps are plain distances."""
        kept = {field.name: getattr(self, field.name) for field in fields(FittedBudget)}
        return replace(FittedBudget(**kept), radius=0.0, norm_name="l2", rules=(), actions=())

    def untied(self) -> Self:
        """The attacker without its rules, actions and formulas, so that only own moves remain."""
        return replace(self, data=replace(self.data, structure=None), rules=(), actions=())

    def relaxed(self) -> Self:
        """The budget without whole steps, in which small moves can add up."""
        return replace(self, integer=np.zeros_like(self.integer))

    def hiding_free(self) -> Self:
        """The budget for transport and the floor, in which free columns hold only zeros.

        A free column can become anything, so it must not tell rows apart.
        """
        return replace(
            self,
            data=self.data.without(self.free),
            domain_type=RealDomain,
            integer=self.integer & ~self.free,
            bounds=np.where(self.free, [[-np.inf], [np.inf]], self.bounds),
        )

    # Back to the user's terms.

    def to_budget(self) -> Budget:
        """A `Budget` that means the same on other rows, because it holds the units and schema."""
        if self.wide is not None:
            return self.wide.with_radius(self.radius).to_budget()
        budget = resized(self.given, self.radius)
        return replace(budget, scale=self.units, _schema=self.schema.stored())

    def restated(self) -> Budget:
        """A `Budget` written afresh from the fitted limits, in the names of `data`."""
        terms = terms_of(self)
        budget = budget_from_terms(self.radius, self.norm_name, self.units, terms, self.data)
        schema = replace(self.schema, classes=self.data.classes)
        return replace(budget, _schema=schema.stored())
