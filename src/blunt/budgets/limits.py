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

# A move is multiplied by this before it is rounded down to whole steps. Then 5% of a range of 100
# is five steps, even if the product comes out just below 5.
WHOLE = 1 + 2.0**-41
# A row may overspend by this factor, to allow for rounding. The factor is below `norms.ROUNDING`,
# so that projection never shortens a move that counts as affordable.
AFFORDABLE = 1 + 2.0**-42
_LONGEST_MOVE = 1e300


@dataclass(frozen=True, eq=False, kw_only=True)
class MoveLimits:
    """What the attacker may do to each column of `data`, under `l1`, `l2` and `linf`.

    `PricedLimits` extends this class to `l0` and `cost`. Rows stay in the user's units: only the
    length of a move is measured in `units`. A row's "own moves" are those that the norm or a free
    column allows, as opposed to actions.
    """

    data: Dataset
    norm_name: NormName
    radius: float
    units: Floats  # (columns,) the scale of each column
    # The options of `Budget` that list columns, each as a mask of shape (columns,).
    frozen: Flags
    free: Flags
    ignore: Flags
    increase_only: Flags
    decrease_only: Flags
    integer: Flags
    relative: Flags

    radius_shares: Floats  # (2, columns) each column's radius down and up, divided by `radius`
    bounds: Floats  # (2, columns) the least and the greatest value
    movers: Flags  # (classes,) the classes whose rows move
    is_plain: bool  # whether every cell of every row moves alike, which allows quicker code
    domain_type: type[Domain] = Domain
    rules: tuple[Rule, ...] = ()
    # To apply an action, use `ties.actions`. Only those copies know the columns' bounds and types.
    actions: tuple[Action, ...] = ()
    # `Domain` describes these two fields.
    choices: dict[int, Indices] = field(default_factory=dict)
    action_levels: dict[int, Indices] = field(default_factory=dict)

    @cached_property
    def domain(self) -> Domain:
        """The values that each cell can hold, whatever they would cost to reach."""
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
        """What makes cells depend on each other: the derived columns, rules and actions."""
        # A one-hot group is held as a text column, in the place of its first member. Rules read
        # the members as numbers, so they are not given that column's levels.
        groups = self.data.structure.groups if self.data.structure else {}
        levels = {k: values for k, values in self.data.levels.items() if k not in groups}
        return Ties(
            data=self.data,
            rules=[rule.with_levels(levels) for rule in self.rules],
            actions=tuple(map(self._within_domain, self.actions)),
            changing=self.changing | self.set_by_actions,
        )

    def _within_domain(self, action: Action) -> Action:
        """The action, with the bounds and the precision of its columns filled in."""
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
        """The clean rows as (rows, columns), in the data's own units, with text as codes."""
        return self.data.points

    @property
    def text(self) -> Flags:
        """Which columns are text."""
        return self.data.text

    @cached_property
    def mobile(self) -> Flags:
        """Which rows belong to a class that moves, as (rows,)."""
        return self.movers[self.data.codes]

    # Which columns change.

    @cached_property
    def moving(self) -> Flags:
        """Which columns hold numbers that have a share of the radius, as (columns,)."""
        return np.asarray(self.radius_shares.any(axis=0))

    @cached_property
    def changeable_text(self) -> Flags:
        """The text columns that can change at a cost."""
        return np.asarray(self.changeable_text_at(np.array([self.radius]))[0])

    def changeable_text_at(self, radii: Floats) -> Flags:
        """Which text columns can change at each radius, as (radii, columns). Here none can."""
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
        """The positions of the columns that can change directly, by own moves or by actions."""
        return np.flatnonzero(self.changing | self.set_by_actions)

    @property
    def unbounded(self) -> Flags:
        """Which numeric columns can move arbitrarily far, unless `bounds` stops them."""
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
        """The unit of each column's moves. It is 1 for a relative column, whose move is a share."""
        return np.where(self.relative, 1.0, self.units)

    def units_of(self, rows: Indices) -> Floats:
        """How far a radius of 1 lets each cell of these rows move, in the data's own units."""
        return np.where(self.relative, np.nan_to_num(np.abs(self.points[rows])), self.units)

    @cached_property
    def open_shares(self) -> Floats:
        """`radius_shares`, with 0 for the direction in which a one-way column cannot go."""
        return np.where([self.increase_only, self.decrease_only], 0.0, self.radius_shares)

    @cached_property
    def max_move(self) -> Floats:
        """The most that each column may fall and rise if it moves alone, as (2, columns).

        For a relative column, this is the move of its largest cell.
        """
        units = self.units
        if self.relative.any():
            largest_cells = np.nan_to_num(np.abs(self.data.extent)).max(axis=0)
            units = np.where(self.relative, largest_cells, units)
        return self._max_move(np.array([self.radius]), units)[:, 0]

    def max_move_of(self, rows: Indices, radii: Floats | None = None) -> Floats:
        """The most that each cell of these rows may fall and rise, as (2, rows, columns).

        The shape is (2, 1, columns) if all rows have the same limits. `radii` gives each row a
        radius of its own, in place of the budget's.
        """
        if radii is None and not self.relative.any():
            return self.max_move[:, None]
        if radii is None:
            radii = np.array([self.radius])
        units = self.units_of(rows) if self.relative.any() else self.units
        return self._max_move(radii, units)

    def _max_move(self, radii: Floats, units: Floats) -> Floats:
        """The longest fall and rise at each radius, as (2, radii or rows, columns)."""
        with np.errstate(over="ignore"):
            return self._in_whole_steps(radii[:, None] * self.open_shares[:, None] * units)

    def _in_whole_steps(self, moves: Floats) -> Floats:
        """The lengths of these moves, made finite, and rounded down in the integer columns."""
        moves = np.minimum(moves, _LONGEST_MOVE)
        return np.where(self.integer, np.floor(moves * WHOLE), moves)

    @cached_property
    def large_move(self) -> Floats:
        """A typical size for a large move in each column, by which searches scale their steps."""
        low, high = self.domain.open_ends(ranges=1.0)
        return np.asarray(np.where(self.open_ended, (high - low) / 2, self.max_move.max(axis=0)))

    # How moves add up.

    @cached_property
    def costs(self) -> MoveCosts:
        """The norm's limit as a sum over cells. Moving by the whole radius costs 1.

        In a box all rates are 0, since only `max_move` limits a cell.
        """
        no_cost = np.zeros(len(self.units))
        rate = no_cost
        if not self.is_box:
            rate = np.where(self.moving, self.inverse_scale / (self.radius or 1), 0.0)
        power = self.norm.POWER
        return MoveCosts(rise=rate, fall=rate, fee=no_cost, power=power, total=AFFORDABLE**power)

    @property
    def is_box(self) -> bool:
        """Whether each cell moves without regard to the others."""
        return self.norm.IS_BOX or not (self.max_move.any() or self.changeable_text.any())

    @property
    def is_priced(self) -> bool:
        """Whether the norm is `l0` or `cost`, under which a row pays for each change."""
        return False

    @property
    def is_discrete(self) -> bool:
        """Whether steps are whole or have fees, so that a move cannot be made in small parts."""
        return self.rounds_moves or self.is_priced

    @cached_property
    def rounds_moves(self) -> bool:
        """Whether integer columns move under `l1` or `l2`, so that rows may not meet half way."""
        if self.norm.IS_BOX or self.is_priced:
            return False
        return bool((self.integer & self.moving).any())

    def nearest_radius(self, radius: float) -> float:
        """The radius, rounded to a whole number of cells under `l0`."""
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
        """`fee`, made infinite for columns that cannot change, such as those frozen later."""
        can_change = self.moving | (self.text & ~self.frozen & ~self.free)
        return np.where(can_change, self.fee, np.inf)

    @cached_property
    def prices(self) -> Floats:
        """`price`, made infinite for each direction in which a number cannot move.

        Text has the price 0, since a change of text costs only its fee.
        """
        price_if_closed = np.where(self.text, 0.0, np.inf)
        return np.where(self.open_shares > 0, self.price, price_if_closed)

    def changeable_text_at(self, radii: Floats) -> Flags:
        return self.text & self._can_pay_fees(radii)

    @property
    def unbounded(self) -> Flags:
        return np.asarray(super().unbounded | (self.max_move > FAR).any(axis=0))

    @cached_property
    def costs(self) -> MoveCosts:
        """The prices and fees, with 0 in place of infinity. `max_move` forbids those moves."""
        fall, rise = np.where(np.isinf(self.prices), 0.0, self.prices)
        return MoveCosts(
            rise=rise,
            fall=fall,
            fee=np.where(np.isinf(self.fees), 0.0, self.fees),
            power=1,
            total=float(self._totals(np.array(self.radius))),
        )

    def _max_move(self, radii: Floats, units: Floats) -> Floats:
        left_after_fee = np.maximum(radii[:, None] - self.fees, 0)
        prices = self.prices[:, None]
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            moves = np.where(prices > 0, left_after_fee / prices, np.inf)
        can_move = self._can_pay_fees(radii) & ~self.text
        return self._in_whole_steps(np.where(can_move, moves, 0.0))

    def _can_pay_fees(self, radii: Floats) -> Flags:
        """Whether each radius covers each column's fee, as (radii, columns)."""
        return self.fees <= self._totals(radii)[:, None]

    def _totals(self, radii: Floats) -> Floats:
        """What a row may spend at each radius."""
        return np.floor(radii) if self.norm_name == "l0" else radii * AFFORDABLE
