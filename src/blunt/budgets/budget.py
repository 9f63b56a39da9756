"""What the user allows the adversary."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from blunt._checks import non_negative
from blunt._messages import message, option
from blunt._public import public
from blunt.budgets.file import read_budget_file
from blunt.budgets.norms import NORMS, NormName

PerColumn = ArrayLike | Mapping[Any, float]
Scale = Literal["none", "range", "std"] | PerColumn | None
Names = Iterable[Any] | str | int
Ends = tuple[ArrayLike | None, ArrayLike | None]
Bounds = Ends | Mapping[Any, Ends]

DownAndUp = float | tuple[float | None, float | None]

COLUMN_LISTS = ("frozen", "free", "ignore", "increase_only", "decrease_only", "integer")
COLUMN_MAPS = ("radius", "scale", "bounds", "price", "fee", "choices", "derived")
# The norms that an option needs, and what comes nearest under the others.
_NEEDS = {
    "price": (("cost",), "the radius is then the sum to spend"),
    "fee": (("cost",), "the radius is then the sum to spend"),
    "choices": (("cost",), "with a fee of 1 for each column, that counts cells as l0 does"),
    "relative": (("linf",), "under other norms a move cannot depend on its cell's size"),
}


@public
@dataclass(frozen=True)
class Budget:
    """How far each row may move: ``‖(moved - row) / scale‖ <= radius`` in the given norm.

    A column is given by its name or its position. A missing number never moves, and text changes
    only under "l0" and "cost", unless the column is free.

    Args:
        radius: The longest move allowed. Under "linf" it may be a list with one for each column,
            or a mapping in which the columns left out do not move, and whose entries may be
            ``(down, up)``. Under "l0" it is a number of cells, and under "cost" a sum to spend.
        norm: ``"l0"``, ``"l1"``, ``"l2"``, ``"linf"`` or ``"cost"``. It measures moves only: the
            distance between two rows is always Euclidean.
        scale: The unit of each column, for moves and distances alike. ``None`` is the data's own
            units; ``"range"`` and ``"std"`` are taken from the rows given, without their weights;
            a list or a mapping has a positive number for each column.
        frozen: Columns that never move. They still tell rows apart.
        free: Columns that may become anything, so they tell nothing apart.
        ignore: Columns that are no features, such as ids. They are copied through.
        movers: The only classes whose rows move. None is all of them.
        bounds: ``(low, high)`` in the data's own units, each a number, a list or None; or a mapping
            from columns to such pairs.
        increase_only: Columns that can only rise. For "linf" and "cost".
        decrease_only: Columns that can only fall. For "linf" and "cost".
        integer: Columns that stay whole, or True for all that move.
        relative: Columns whose radius is a share of the cell's own size. For "linf".
        price: For "cost": by column, what a move of 1 in the data's own units costs, or
            ``(down, up)`` with None for a way that is forbidden.
        fee: For "cost": by column, what it costs to change the cell at all. A column with no price
            and no fee does not move.
        choices: For "cost": the values to which each of these text columns may be changed.
        one_hot: Groups of 0/1 columns, by a name that the other options use. Each counts as one
            text column: exactly one stays set, or at most one if some row has none.
        derived: Columns that are worked out again after every move, each by an SQL expression.
    """

    radius: float | PerColumn | Mapping[Any, DownAndUp]
    _: KW_ONLY
    norm: NormName = "l2"
    scale: Scale = None
    frozen: Names = ()
    free: Names = ()
    ignore: Names = ()
    movers: Names | None = None
    bounds: Bounds | None = None
    increase_only: Names = ()
    decrease_only: Names = ()
    integer: Names | bool = ()
    relative: Names = ()
    price: float | Mapping[Any, DownAndUp] | None = None
    fee: float | Mapping[Any, float] | None = None
    choices: Mapping[Any, Iterable[Any]] | None = None
    one_hot: Mapping[str, Iterable[Any]] | None = None
    derived: Mapping[Any, str] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.norm, str) or self.norm not in NORMS:
            raise ValueError(f"norm must be one of {list(NORMS)}; got {self.norm!r}")
        tidy = {name: _names(name, getattr(self, name)) for name in (*COLUMN_LISTS, "relative")}
        tidy["movers"] = None if self.movers is None else _names("movers", self.movers)
        tidy["radius"], tidy["derived"] = _radius(self.radius), _derived(self.derived)
        tidy["scale"], tidy["bounds"] = _scale(self.scale), _bounds(self.bounds)
        tidy |= {name: _amounts(name, getattr(self, name)) for name in ("price", "fee")}
        tidy |= {name: _lists(name, getattr(self, name)) for name in ("choices", "one_hot")}
        for name, value in tidy.items():
            object.__setattr__(self, name, value)
        if self.movers == ():
            raise ValueError("movers is empty; name a class, or leave it out to move them all")
        if ignored := set(self.one_hot or ()) & set(names_in(self, "ignore")):
            raise ValueError(
                f"the group {min(ignored)!r} is ignored; ignore its columns, and leave it out of "
                "one_hot"
            )
        self._require_suitable_norm()

    def _require_suitable_norm(self) -> None:
        for name, (norms, nearest) in _NEEDS.items():
            if getattr(self, name) not in (None, ()) and self.norm not in norms:
                needed = option("norm", norms[0])
                raise ValueError(message(option(name), " needs ", needed, f": {nearest}"))
        if self.norm != "linf" and not isinstance(self.radius, float):
            raise ValueError(
                "a radius for each column needs norm='linf'; under l1 and l2, give each column "
                "its own scale, and under cost its own price"
            )
        if self.norm not in ("linf", "cost") and (self.increase_only or self.decrease_only):
            raise ValueError("one-way columns need norm='linf' or 'cost'; use one, or freeze them")
        if self.norm == "l0" and largest_radius(self) % 1:
            raise ValueError(
                f"under l0 the radius counts cells, so it is whole; got {self.radius!r}"
            )
        if self.norm == "cost" and self.price is None and self.fee is None:
            said = " moves nothing without ", option("price"), " or ", option("fee"), "; give one"
            raise ValueError(message(option("norm", "cost"), *said))

    def __repr__(self) -> str:
        shown = (
            f for f in fields(self)[1:] if getattr(self, f.name) != f.default or f.name == "norm"
        )
        options = "".join(f", {f.name}={getattr(self, f.name)!r}" for f in shown)
        return f"Budget({self.radius!r}{options})"

    @classmethod
    def from_toml(cls, path: str | PathLike[str]) -> Self:
        """Read a budget whose keys are the arguments above."""
        options = read_budget_file(Path(path), [field.name for field in fields(cls)])
        if "radius" not in options:
            raise ValueError(f"{path} has no radius; add a line such as radius = 0.05")
        return cls(**options)


def names_in(budget: Budget, *options: str) -> tuple[Any, ...]:
    """The columns or classes that these options list. A `Budget` keeps each as a tuple."""
    lists = (getattr(budget, option) for option in options)
    return tuple(name for names in lists if isinstance(names, tuple) for name in names)


def spelt_out(budget: Budget, *options: str) -> list[Any]:
    """The columns that these options list, with each one-hot group as its own columns."""
    groups = budget.one_hot or {}
    return [column for name in names_in(budget, *options) for column in groups.get(name, [name])]


def largest_radius(budget: Budget) -> float:
    return float(_all_radii(budget.radius).max(initial=0))


def _all_radii(radius: Any, columns: Any = None) -> Any:
    if isinstance(radius, dict):
        return np.array([np.broadcast_to(radius[column], 2) for column in columns or radius])
    return np.array(radius)


def differ_only_in_size(budget: Budget, widest: Budget) -> bool:
    own: Any = budget.radius
    expected: Any = resized(widest, largest_radius(budget)).radius
    if type(own) is not type(expected) or replace(budget, radius=widest.radius) != widest:
        return False
    if isinstance(own, dict) and own.keys() != expected.keys():
        return False
    own, expected = _all_radii(own), _all_radii(expected, own)
    return own.shape == expected.shape and np.allclose(own, expected, rtol=1e-14, atol=0)


def has_limits(budget: Budget) -> bool:
    """Whether it says more than one radius, a norm and a scale."""
    if budget.norm in ("l0", "cost"):
        return True
    return budget != Budget(largest_radius(budget), norm=budget.norm, scale=budget.scale)


def resized(budget: Budget, radius: float) -> Budget:
    """The budget with this largest radius, and any others in proportion."""
    if isinstance(budget.radius, float):
        return replace(budget, radius=radius)
    largest = largest_radius(budget) or 1.0
    return replace(budget, radius=_each(budget.radius, lambda r: np.divide(r, largest) * radius))


def require_budget(budget: object) -> Budget:
    if not isinstance(budget, Budget):
        raise ValueError(
            f"budget must be a blunt.Budget, such as Budget(0.5, norm='l2'); got {budget!r}"
        )
    return budget


def require_budgets(budgets: object) -> list[Budget]:
    given = [require_budget(each) for each in budgets] if isinstance(budgets, Iterable) else []
    if not given:
        raise ValueError("budgets must be a list of one or more, such as [Budget(0.1)]")
    return given


def _each(values: Any, check: Any) -> Any:
    """One checked value, or a tuple or a dictionary of them."""
    if hasattr(values, "items"):  # a pandas Series too, whose order must not matter
        return {column: check(value) for column, value in values.items()}
    entries = np.asarray(values, dtype=object)
    if 1 in entries.shape[1:]:  # its shape says how it spreads over a row, as over channels
        return _nested(entries, check)
    return tuple(map(check, entries.ravel().tolist())) if entries.ndim else check(entries.item())


def _radius(radius: Any) -> Any:
    if not hasattr(radius, "items"):
        return _each(radius, lambda each: non_negative("the budget's radius", each))
    return {
        column: _down_and_up(f"the radius of column {column!r}", each, 0.0)
        for column, each in radius.items()
    }


def _down_and_up(what: str, value: Any, forbidden: float | None) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if not isinstance(value, list | tuple):
        return non_negative(what, value)
    if len(value) != 2:
        raise ValueError(f"{what} must be a number or (down, up); got {value!r}")
    # TOML has no None, so a file forbids a way with an infinite price.
    closed = (None, math.inf) if forbidden is None else (None,)
    return tuple(forbidden if way in closed else non_negative(what, way) for way in value)


def _amounts(name: str, amounts: Any) -> Any:
    def checked(what: str, value: Any) -> Any:
        return _down_and_up(what, value, None) if name == "price" else non_negative(what, value)

    if hasattr(amounts, "items"):
        found = {k: checked(f"the {name} of column {k!r}", value) for k, value in amounts.items()}
        return found or None
    if amounts is not None and np.ndim(np.asarray(amounts, dtype=object)):
        raise ValueError(f"{name} must be one number, or a mapping from columns; got {amounts!r}")
    return None if amounts is None else checked(f"the {name}", amounts)


def _lists(name: str, lists: Any) -> Any:
    if lists is not None and not isinstance(lists, Mapping):
        raise ValueError(f"{name} must be a mapping from names to lists; got {lists!r}")
    tidy = {key: _names(name, listed) for key, listed in (lists or {}).items()}
    for key, listed in tidy.items():
        if not listed:
            raise ValueError(f"{name} lists nothing for {key!r}; fill it or leave it out")
        if not all(isinstance(value, Hashable) for value in listed):
            raise ValueError(f"{name} must list plain values for {key!r}; got {listed!r}")
    return tidy or None


def _derived(derived: Any) -> Any:
    if derived is not None and not (
        isinstance(derived, Mapping) and all(isinstance(text, str) for text in derived.values())
    ):
        raise ValueError(
            f"derived must map columns to SQL, as in {{'ratio': 'a / b'}}; got {derived!r}"
        )
    return dict(derived or {}) or None


def _nested(entries: Any, check: Any) -> Any:
    return tuple(_nested(part, check) if entries.ndim > 1 else check(part) for part in entries)


def _names(kind: str, names: Any) -> Any:
    if names is True and kind == "integer":
        return True
    if names is None or names is False:
        return ()
    listed = [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
    plain = tuple(name.item() if isinstance(name, np.generic) else name for name in listed)
    if kind not in ("movers", "choices") and any(isinstance(name, bool) for name in plain):
        raise ValueError(f"{kind} takes names or positions, not a mask; use numpy.flatnonzero")
    return plain


def _scale(scale: Scale) -> Any:
    advice = "scale must be None, 'range', 'std' or one positive, finite number for each column"
    if scale is None or (isinstance(scale, str) and scale in ("none", "range", "std")):
        return None if scale == "none" else scale
    try:
        units = _each(scale if hasattr(scale, "items") else np.atleast_1d(scale), float)
    except (TypeError, ValueError):
        raise ValueError(f"{advice}; got {scale!r}") from None
    for column, unit in units.items() if isinstance(units, dict) else enumerate(np.ravel(units)):
        if not 0 < unit < math.inf:
            raise ValueError(f"{advice}; entry {column!r} is {unit}")
    return units


def _bounds(bounds: Any) -> Any:
    def pair(ends: Any) -> tuple[Any, Any]:
        low, high = ends
        low = _each(low, lambda end: -math.inf if end is None else float(end))
        high = _each(high, lambda end: math.inf if end is None else float(end))
        if not np.less_equal(low, high).all():
            raise ValueError
        return low, high

    try:
        if isinstance(bounds, Mapping):
            return {column: tuple(map(float, pair(ends))) for column, ends in bounds.items()}
        return None if bounds is None else pair(bounds)
    except (TypeError, ValueError):
        raise ValueError(
            f"bounds must be (low, high) with low <= high, or such a pair by column; got {bounds!r}"
        ) from None
