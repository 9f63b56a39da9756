"""A budget's options as arrays over the columns, and how far they let each cell move."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.budgets.actions import Action, columns_of
from blunt.budgets.domain import FAR, Domain
from blunt.budgets.knapsack import MoveCosts
from blunt.budgets.norms import Norm, NormName, norm_named
from blunt.budgets.ties import Ties
from blunt.data.dataset import Dataset
from blunt.expressions import Rule

# 5% of a range of 100 is five whole steps, whichever way the product rounds.
WHOLE = 1 + 2.0**-41
# Below the norms' own allowance, so that a move that is affordable is never cut back.
AFFORDABLE = 1 + 2.0**-42
_LONGEST_MOVE = 1e300


@dataclass(frozen=True, eq=False, kw_only=True)
class MoveLimits:
    """The limits under `l1`, `l2` and `linf`. Rows stay in the user's units."""

    data: Dataset
    norm_name: NormName
    radius: float
    units: Floats  # (columns,) and so are the next seven
    frozen: Flags
    free: Flags
    ignore: Flags
    increase_only: Flags
    decrease_only: Flags
    integer: Flags
    relative: Flags
    radius_shares: Floats  # (2, columns) each column's radius down and up, over the largest
    bounds: Floats  # (2, columns)
    movers: Flags  # (classes,)
    is_plain: bool  # every cell of every row moves alike, which has quicker paths
    domain_type: type[Domain] = Domain
    rules: tuple[Rule, ...] = ()
    actions: tuple[Action, ...] = ()  # read them from `ties`, where they know the bounds and types
    choices: dict[int, Indices] = field(default_factory=dict)  # see Domain for these two
    action_levels: dict[int, Indices] = field(default_factory=dict)

    @cached_property
    def domain(self) -> Domain:
        return self.domain_type(
            data=self.data,
            free=self.free,
            integer=self.integer,
            changeable_text=self.changeable_text,
            bounds=self.bounds,
            choices=self.choices,
            set_by_actions=self.set_by_actions,
            action_levels=self.action_levels,
        )

    @cached_property
    def ties(self) -> Ties:
        # Rules read the members of a one-hot group as numbers.
        groups = self.data.structure.groups if self.data.structure else {}
        levels = {k: values for k, values in self.data.levels.items() if k not in groups}
        return Ties(
            data=self.data,
            rules=[rule.with_levels(levels) for rule in self.rules],
            actions=tuple(map(self._within_domain, self.actions)),
            changing=self.changing | self.set_by_actions,
        )

    def _within_domain(self, action: Action) -> Action:
        bounds = self.bounds[:, action.columns]
        return replace(action, bounds=bounds, precision=self.domain.precision[action.columns])

    @property
    def is_tied(self) -> bool:
        """Whether a derived column can change, a rule can be broken or an action can be taken."""
        return bool(self.ties.conditions or self.set_by_actions.any())

    @property
    def norm(self) -> Norm:
        return norm_named(self.norm_name)

    @property
    def points(self) -> Floats:
        return self.data.points

    @property
    def text(self) -> Flags:
        return self.data.text

    @cached_property
    def mobile(self) -> Flags:
        """Which rows move."""
        return self.movers[self.data.codes]

    # Which columns change.

    @cached_property
    def moving(self) -> Flags:
        """The numbers that the norm moves."""
        return np.asarray(self.radius_shares.any(axis=0))

    @cached_property
    def changeable_text(self) -> Flags:
        """The text columns that can change at a cost."""
        return np.asarray(self.changeable_text_at(np.array([self.radius]))[0])

    def changeable_text_at(self, radii: Floats) -> Flags:
        """`changeable_text` for each radius, as (radii, columns)."""
        return np.zeros((len(radii), len(self.free)), dtype=bool)

    @cached_property
    def changing(self) -> Flags:
        """The columns that a row can change by its own moves."""
        return np.asarray(self.max_move.any(axis=0) | self.free | self.changeable_text)

    @cached_property
    def set_by_actions(self) -> Flags:
        """The columns that an affordable action changes."""
        affordable = tuple(action for action in self.actions if action.fee <= self.costs.total)
        return np.asarray(columns_of(affordable, len(self.free)).any(axis=0))

    @cached_property
    def columns(self) -> Indices:
        """The columns that can change in any way, except by being derived."""
        return np.flatnonzero(self.changing | self.set_by_actions)

    @property
    def unbounded(self) -> Flags:
        """The numbers that no radius holds back."""
        return self.free & ~self.text

    @property
    def open_ended(self) -> Flags:
        """The columns that can take any value of their domain."""
        return self.free | self.unbounded | self.changeable_text

    # How far they move.

    @cached_property
    def inverse_scale(self) -> Floats:
        return 1 / self.units

    @cached_property
    def move_units(self) -> Floats:
        """What a radius of 1 is in each column: its unit, or one times the cell's own size."""
        return np.where(self.relative, 1.0, self.units)

    def units_of(self, rows: Indices) -> Floats:
        """What a radius of 1 is for each cell of these rows, in the data's own units."""
        return np.where(self.relative, np.nan_to_num(np.abs(self.points[rows])), self.units)

    @cached_property
    def open_shares(self) -> Floats:
        """`radius_shares`, with 0 for the direction in which a one-way column cannot go."""
        return np.where([self.increase_only, self.decrease_only], 0.0, self.radius_shares)

    @cached_property
    def max_move(self) -> Floats:
        """The most that each column may fall and rise if it moves alone, as (2, columns)."""
        units = self.units
        if self.relative.any():
            largest_cells = np.nan_to_num(np.abs(self.data.extent)).max(axis=0)
            units = np.where(self.relative, largest_cells, units)
        return self._max_move(np.array([self.radius]), units)[:, 0]

    def max_move_of(self, rows: Indices, radii: Floats | None = None) -> Floats:
        """`max_move` as (2, rows, columns), or as (2, 1, columns) if all rows have the same."""
        if radii is None and not self.relative.any():
            return self.max_move[:, None]
        if radii is None:
            radii = np.array([self.radius])
        return self._max_move(radii, self.units_of(rows) if self.relative.any() else self.units)

    def _max_move(self, radii: Floats, units: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return self._in_whole_steps(radii[:, None] * self.open_shares[:, None] * units)

    def _in_whole_steps(self, moves: Floats) -> Floats:
        moves = np.minimum(moves, _LONGEST_MOVE)
        return np.where(self.integer, np.floor(moves * WHOLE), moves)

    @cached_property
    def large_move(self) -> Floats:
        """The size of a large move in each column."""
        low, high = self.domain.open_ends(1.0)
        return np.asarray(np.where(self.open_ended, (high - low) / 2, self.max_move.max(axis=0)))

    # How moves add up.

    @cached_property
    def costs(self) -> MoveCosts:
        no_cost = np.zeros(len(self.units))
        rate = no_cost
        if not self.is_box:
            rate = np.where(self.moving, self.inverse_scale / (self.radius or 1), 0.0)
        power = self.norm.POWER
        return MoveCosts(rate=rate, fall=rate, fee=no_cost, power=power, total=AFFORDABLE**power)

    @property
    def is_box(self) -> bool:
        """Whether each cell moves without regard to the others."""
        return self.norm.IS_BOX or not (self.max_move.any() or self.changeable_text.any())

    @property
    def is_priced(self) -> bool:
        return False

    @property
    def is_discrete(self) -> bool:
        """Whether small moves do not add up, since steps are whole or have fees."""
        return self.rounds_moves or self.is_priced

    @cached_property
    def rounds_moves(self) -> bool:
        """Whether whole steps share a radius, so that rows cannot always meet half way."""
        if self.norm.IS_BOX or self.is_priced:
            return False
        return bool((self.integer & self.moving).any())

    def nearest_radius(self, radius: float) -> float:
        """The nearest radius that the norm takes."""
        return float(round(radius)) if self.norm_name == "l0" else radius


@dataclass(frozen=True, eq=False, kw_only=True)
class PricedLimits(MoveLimits):
    """The limits when a row pays for each cell that it changes: cost, and l0 with fees of 1."""

    price: Floats  # (2, columns) for each unit down and up; infinite where that is forbidden
    fee: Floats  # (columns,) infinite for a column that has no way to change

    @property
    def is_priced(self) -> bool:
        return True

    @cached_property
    def fees(self) -> Floats:
        """`fee`, made infinite for the columns that were frozen since."""
        can_change = self.moving | (self.text & ~self.frozen & ~self.free)
        return np.where(can_change, self.fee, np.inf)

    @cached_property
    def prices(self) -> Floats:
        """`price`, made infinite for the direction in which a one-way column cannot go."""
        return np.where(self.open_shares > 0, self.price, np.where(self.text, 0.0, np.inf))

    def changeable_text_at(self, radii: Floats) -> Flags:
        return self.text & self._can_pay_fees(radii)

    @property
    def unbounded(self) -> Flags:
        return np.asarray(super().unbounded | (self.max_move > FAR).any(axis=0))

    @cached_property
    def costs(self) -> MoveCosts:
        fall, rise = np.where(np.isinf(self.prices), 0.0, self.prices)
        return MoveCosts(
            rate=rise,
            fall=fall,
            fee=np.where(np.isinf(self.fees), 0.0, self.fees),
            power=1,
            total=float(self._totals(np.array(self.radius))),
        )

    def _max_move(self, radii: Floats, units: Floats) -> Floats:
        left = np.maximum(radii[:, None] - self.fees, 0)
        prices = self.prices[:, None]
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            moves = np.where(prices > 0, left / prices, np.inf)
        return self._in_whole_steps(np.where(self._can_pay_fees(radii) & ~self.text, moves, 0.0))

    def _can_pay_fees(self, radii: Floats) -> Flags:
        return self.fees <= self._totals(radii)[:, None]

    def _totals(self, radii: Floats) -> Floats:
        """What a row may spend at each radius."""
        return np.floor(radii) if self.norm_name == "l0" else radii * AFFORDABLE
