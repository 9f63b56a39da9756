"""One module for each norm; l0 is the cost of a fee of 1 for each cell.

They are imported on first use, since they need Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Literal, Protocol, cast, get_args

from blunt._types import Flags, Floats, Indices

if TYPE_CHECKING:
    from blunt.budgets.knapsack import MoveCosts

NormName = Literal["l0", "l1", "l2", "linf", "cost"]
NORMS: tuple[NormName, ...] = get_args(NormName)
# Rows that are exactly two radii apart must be able to meet, whichever way their values round.
ROUNDING = 1 + 2.0**-40


class Limits(Protocol):
    """What a norm reads of a `FittedBudget`."""

    @property
    def points(self) -> Floats: ...
    @property
    def radius(self) -> float: ...
    @property
    def units(self) -> Floats: ...
    @property
    def moving(self) -> Flags: ...
    @property
    def integer(self) -> Flags: ...
    @property
    def bounds(self) -> Floats: ...
    @property
    def costs(self) -> "MoveCosts": ...
    @property
    def text(self) -> Flags: ...
    def max_move_of(self, rows: Indices) -> Floats: ...


class Norm(Protocol):
    IS_BOX: bool  # whether each cell moves without regard to the others
    POWER: int  # a move is within the budget if the sum of its sizes to this power is

    def lengths(self, sizes: Floats) -> Floats:
        """The length of each move, from the sizes of its cells as (moves, columns)."""

    def project(self, budget: Limits, rows: Indices, moved: Floats) -> None:
        """Take each row of `moved` to the nearest point within reach of `points[rows]`."""

    def maximise(self, budget: Limits, rows: Indices, direction: Floats) -> Floats:
        """The furthest point along each direction. A box does not need it."""


def norm_named(name: str) -> Norm:
    if not isinstance(name, str) or name not in NORMS:
        raise ValueError(f"norm must be one of {list(NORMS)}; got {name!r}")
    module = "cost" if name == "l0" else name
    return cast(Norm, import_module(f"{__name__}.{module}"))
