"""What the user allows the adversary."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from blunt._checks import non_negative
from blunt._types import Floats

Norm = Literal["l1", "l2", "linf"]
NORMS: tuple[Norm, ...] = ("l1", "l2", "linf")
Scale = Literal["none", "range", "std"] | ArrayLike | None

# Squared distances have to fit in a float64.
_WIDEST, _NARROWEST = 1e150, 1e-150


@dataclass(frozen=True)
class Budget:
    """How far each row may move: ``‖(moved - row) / scale‖ <= radius`` in the given norm.

    Args:
        radius: The longest move allowed.
        norm: ``"l1"``, ``"l2"`` or ``"linf"``. It measures moves only: the distance between two
            rows is always Euclidean.
        scale: The unit of each column, for moves and distances alike. ``None`` is the data's own
            units; ``"range"`` and ``"std"`` are taken from the rows given, without their weights;
            an array has one positive number for each column.
    """

    radius: float
    _: KW_ONLY
    norm: Norm = "l2"
    scale: Scale = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "radius", non_negative("the budget's radius", self.radius))
        if not isinstance(self.norm, str) or self.norm not in NORMS:
            raise ValueError(f"norm must be 'l1', 'l2' or 'linf'; got {self.norm!r}")
        object.__setattr__(self, "scale", _checked_scale(self.scale))


def require_budget(budget: object) -> Budget:
    if not isinstance(budget, Budget):
        raise ValueError(
            f"budget must be a blunt.Budget, such as Budget(0.5, norm='l2'); got {budget!r}"
        )
    return budget


def require_budgets(budgets: object) -> list[Budget]:
    given = [require_budget(each) for each in budgets] if isinstance(budgets, Iterable) else []
    if not given:
        raise ValueError(
            "budgets must be a list of one or more, such as [Budget(0.1), Budget(0.2)]"
        )
    return given


def _checked_scale(scale: Scale) -> str | tuple[float, ...] | None:
    if scale is None:
        return None
    advice = "scale must be None, 'range', 'std' or one positive, finite number for each column"
    if isinstance(scale, str):
        if scale not in ("none", "range", "std"):
            raise ValueError(f"{advice}; got {scale!r}")
        return None if scale == "none" else scale
    try:
        units = np.asarray(scale, dtype=np.float64).ravel()
    except (TypeError, ValueError):
        raise ValueError(f"{advice}; got {scale!r}") from None
    if (bad := np.flatnonzero(~(np.isfinite(units) & (units > 0)))).size:
        raise ValueError(f"{advice}; entry {bad[0]} is {units[bad[0]]}")
    return tuple(units.tolist())


def column_units(budget: Budget, points: Floats) -> Floats:
    """The unit of each column of these rows under the budget's `scale`."""
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        low = points.min(axis=0)
        spans: Floats = points.max(axis=0) - low
        ranges = np.where(spans > 0, spans, 1.0)
        if budget.scale is None:
            units = np.ones_like(spans)
        elif budget.scale == "range":
            units = ranges
        elif budget.scale == "std":
            units = np.where(spans > 0, ((points - low) / ranges).std(axis=0) * ranges, 1.0)
        else:
            units = np.array(budget.scale, dtype=np.float64)
            if units.shape != spans.shape:
                raise ValueError(
                    f"scale has {units.size} entries but the rows have {spans.size} columns; "
                    "give one for each column"
                )
        widths = spans * (1 / units)
    widest = int(np.argmax(widths))
    if widths[widest] != 0 and not _NARROWEST <= widths[widest] <= _WIDEST:
        raise ValueError(
            f"the widest column, {widest}, spans {widths[widest]:.3g} units, outside the limits "
            f"{_NARROWEST:g} to {_WIDEST:g}; change its units, or scale by range"
        )
    return units
