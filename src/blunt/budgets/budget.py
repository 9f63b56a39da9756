"""What the user allows the adversary."""

import math
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from blunt._checks import non_negative
from blunt._names import listing
from blunt._public import public
from blunt.budgets.norms import NORMS, NormName

PerColumn = ArrayLike | Mapping[Any, float]
Scale = Literal["none", "range", "std"] | PerColumn | None
Names = Iterable[Any] | str | int
Ends = tuple[ArrayLike | None, ArrayLike | None]
Bounds = Ends | Mapping[Any, Ends]

COLUMN_LISTS = ("frozen", "free", "ignore", "increase_only", "decrease_only", "integer")
_FILE_VERSION = 1


@public
@dataclass(frozen=True)
class Budget:
    """How far each row may move: ``‖(moved - row) / scale‖ <= radius`` in the given norm.

    A column is given by its name or its position. Text columns and missing cells never move.

    Args:
        radius: The longest move allowed. Under "linf" it may be a list with one for each column,
            or a mapping in which the columns left out do not move.
        norm: ``"l1"``, ``"l2"`` or ``"linf"``. It measures moves only: the distance between two
            rows is always Euclidean.
        scale: The unit of each column, for moves and distances alike. ``None`` is the data's own
            units; ``"range"`` and ``"std"`` are taken from the rows given, without their weights;
            a list or a mapping has a positive number for each column.
        frozen: Columns that never move. They still tell rows apart.
        free: Columns that may become anything, so they tell nothing apart.
        ignore: Columns that are no features, such as ids. They are copied through.
        movers: The only classes whose rows move. None is all of them.
        bounds: ``(low, high)`` in the data's own units, each a number, a list or None; or a mapping
            from columns to such pairs.
        increase_only: Columns that can only rise. For "linf".
        decrease_only: Columns that can only fall. For "linf".
        integer: Columns that stay whole, or True for all that move.
    """

    radius: float | PerColumn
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

    def __post_init__(self) -> None:
        if not isinstance(self.norm, str) or self.norm not in NORMS:
            raise ValueError(f"norm must be 'l1', 'l2' or 'linf'; got {self.norm!r}")
        tidy = {name: _names(name, getattr(self, name)) for name in COLUMN_LISTS}
        tidy["movers"] = None if self.movers is None else _names("movers", self.movers)
        tidy["radius"] = _each(self.radius, lambda r: non_negative("the budget's radius", r))
        tidy["scale"], tidy["bounds"] = _scale(self.scale), _bounds(self.bounds)
        for name, value in tidy.items():
            object.__setattr__(self, name, value)
        if self.movers == ():
            raise ValueError("movers is empty; name a class, or leave it out to move them all")
        if self.norm != "linf" and not isinstance(self.radius, float):
            raise ValueError(
                "a radius for each column needs norm='linf'; under l1 and l2, give each column "
                "its own scale"
            )
        if self.norm != "linf" and (self.increase_only or self.decrease_only):
            raise ValueError("one-way columns need norm='linf'; use that, or freeze them")

    def __repr__(self) -> str:
        shown = (
            f for f in fields(self)[1:] if getattr(self, f.name) != f.default or f.name == "norm"
        )
        options = "".join(f", {f.name}={getattr(self, f.name)!r}" for f in shown)
        return f"Budget({self.radius!r}{options})"

    @classmethod
    def from_toml(cls, path: str | PathLike[str]) -> Self:
        """Read a budget whose keys are the arguments above."""
        options = read_budget_file(Path(path))
        if "radius" not in options:
            raise ValueError(f"{path} has no radius; add a line such as radius = 0.05")
        return cls(**options)


def names_in(budget: Budget, *options: str) -> tuple[Any, ...]:
    """The columns or classes that these options list. A `Budget` keeps each as a tuple."""
    lists = (getattr(budget, option) for option in options)
    return tuple(name for names in lists if isinstance(names, tuple) for name in names)


def budget_from_terms(
    radius: float,
    norm: Any,
    scale: Any,
    terms: dict[str, Any] | None,
    names: list[Any] | None,
    labels: Any,
) -> Budget:
    """From limits by position, for rows with these labels and columns with these names."""
    if terms is None:
        return Budget(radius, norm=norm, scale=scale)
    lists = {name: set(terms[name]) for name in COLUMN_LISTS}
    others = lists["free"] | lists["ignore"] | set(terms["text"])
    still = lists["frozen"] | {k for k, share in enumerate(terms["share"]) if share == 0} - others
    lists = {name: listed - still for name, listed in lists.items()} | {"frozen": still}
    options: dict[str, Any] = {
        name: [names[k] if names else k for k in sorted(listed)] for name, listed in lists.items()
    }
    if terms["staying"]:
        options["movers"] = sorted(set(labels) - {labels[row] for row in terms["staying"]})
    if any(end is not None for end in terms["low"] + terms["high"]):
        options["bounds"] = terms["low"], terms["high"]
    shares = np.array([share * (k not in others) for k, share in enumerate(terms["share"])])
    return Budget(
        radius * shares if (shares % 1).any() else radius, norm=norm, scale=scale, **options
    )


def read_budget_file(path: Path) -> dict[str, Any]:
    try:
        options = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path} is not TOML in UTF-8 ({error}); mend it") from None
    if (version := options.pop("version", _FILE_VERSION)) != _FILE_VERSION:
        raise ValueError(f"{path} has version {version!r}; upgrade blunt")
    known = [field.name for field in fields(Budget)]
    if unknown := [key for key in options if key not in known]:
        raise ValueError(f"{path} has the key {unknown[0]!r}; the keys are {listing(known)}")
    return options


def largest_radius(budget: Budget) -> float:
    radii: Any = budget.radius
    return float(max(radii.values() if isinstance(radii, dict) else np.ravel(radii), default=0))


def differ_only_in_size(budget: Budget, widest: Budget) -> bool:
    own: Any = budget.radius
    expected: Any = resized(widest, largest_radius(budget)).radius
    if type(own) is not type(expected) or replace(budget, radius=widest.radius) != widest:
        return False
    if isinstance(own, dict) and own.keys() == expected.keys():
        own, expected = list(own.values()), [expected[column] for column in own]
    comparable = not isinstance(own, dict) and np.shape(own) == np.shape(expected)
    return comparable and np.allclose(own, expected, rtol=1e-14, atol=0)


def has_limits(budget: Budget) -> bool:
    """Whether it says more than one radius, a norm and a scale."""
    return budget != Budget(largest_radius(budget), norm=budget.norm, scale=budget.scale)


def resized(budget: Budget, radius: float) -> Budget:
    """The budget with this largest radius, and any others in proportion."""
    if isinstance(budget.radius, float):
        return replace(budget, radius=radius)
    largest = largest_radius(budget) or 1.0
    return replace(budget, radius=_each(budget.radius, lambda each: each / largest * radius))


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


def _nested(entries: Any, check: Any) -> Any:
    return tuple(_nested(part, check) if entries.ndim > 1 else check(part) for part in entries)


def _names(option: str, names: Any) -> Any:
    if names is True and option == "integer":
        return True
    if names is None or names is False:
        return ()
    listed = [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
    plain = tuple(name.item() if isinstance(name, np.generic) else name for name in listed)
    if option != "movers" and any(isinstance(name, bool) for name in plain):
        raise ValueError(f"{option} takes names or positions, not a mask; use numpy.flatnonzero")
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
