"""The norms, each in a module that follows the `Norm` protocol.

`l0` uses the module of `cost`, with a fee of 1 for each cell. The modules are imported on first
use, since they need Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Literal, Protocol, cast, get_args

from blunt._types import Flags, Floats, Indices

if TYPE_CHECKING:
    from blunt.budgets.knapsack import MoveCosts

NormName = Literal["l0", "l1", "l2", "linf", "cost"]
NORMS: tuple[NormName, ...] = get_args(NormName)
# Projection leaves a move alone unless it is too long by more than this factor. So rows that are
# exactly two radii apart can meet, whichever way their values round.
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
    """What the module of a norm defines. A cell's "size" is how far it moves, in its unit.

    `cost` defines neither `lengths` nor `maximise`, since `PricedGeometry` does that work.
    """

    IS_BOX: bool  # whether each cell moves without regard to the others
    POWER: int  # unless it is a box, a move is allowed if sum(size**POWER) <= radius**POWER

    def lengths(self, sizes: Floats) -> Floats:
        """The length of each move, from the sizes of its cells as (moves, columns)."""

    def project(self, budget: Limits, rows: Indices, moved: Floats) -> None:
        """Change `moved` in place to the nearest points within the radius of their rows."""

    def maximise(self, budget: Limits, rows: Indices, direction: Floats) -> Floats:
        """The point within each row's radius that is furthest along its direction.

        `linf` does not define this, since the answer is a corner of its box.
        """


def norm_named(name: str) -> Norm:
    if not isinstance(name, str) or name not in NORMS:
        raise ValueError(f"norm must be one of {list(NORMS)}; got {name!r}")
    module = "cost" if name == "l0" else name
    return cast(Norm, import_module(f"{__name__}.{module}"))
