"""What the user allows the adversary."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from blunt._messages import message, option
from blunt._public import public
from blunt.budgets import arguments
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
# For each option that only one norm takes: that norm, and a hint for the error message.
_NORM_NEEDED = {
    "price": ("cost", "the radius is then the sum to spend"),
    "fee": ("cost", "the radius is then the sum to spend"),
    "actions": ("cost", "the radius is then the sum to spend"),
    "choices": ("cost", "with a fee of 1 for each column, that counts cells as l0 does"),
    "relative": ("linf", "under other norms a move cannot depend on its cell's size"),
}


@public
@dataclass(frozen=True)
class Budget:
    """How far each row may move: ``‖(moved - row) / scale‖ <= radius`` in the given norm.

    A column is given by its name or its position. A missing number never moves, and text changes
    only under "l0" and "cost", unless the column is free. The "cost" norm is the cost-bounded
    adversary of Kireev, Kulynych and Troncoso (2023).

    Args:
        radius: The longest move allowed. Under "linf" it may be a list with one for each column,
            or a mapping from columns to a radius or to ``(down, up)``. A column that the mapping
            leaves out does not move. Under "l0" the radius is a number of cells, and under "cost"
            it is a sum to spend.
        norm: ``"l0"``, ``"l1"``, ``"l2"``, ``"linf"`` or ``"cost"``. It measures moves only: the
            distance between two rows is always Euclidean.
        scale: The unit of each column, for moves and distances alike. ``None`` is the data's own
            units; ``"range"`` and ``"std"`` are taken from the rows given, without their weights;
            a list or a mapping has a positive number for each column.
        frozen: Columns that never move. They still tell rows apart.
        free: Columns that may become anything, so they tell nothing apart.
        ignore: Columns that are not features, such as ids. Results hold them unchanged.
        movers: The classes whose rows move. With None, every class moves.
        bounds: ``(low, high)`` in the data's own units, each a number, a list or None; or a mapping
            from columns to such pairs.
        increase_only: Columns that can only rise. For "linf" and "cost".
        decrease_only: Columns that can only fall. For "linf" and "cost".
        integer: Columns that stay whole numbers, or True for every numeric column that moves.
        relative: Columns whose radius is a share of the cell's own size. For "linf".
        price: For "cost": what a move of 1 in the data's own units costs. Give one number for all
            columns, or a mapping from columns to a number or to ``(down, up)``, where None forbids
            that direction.
        fee: For "cost": what it costs to change a cell at all, as one number or a mapping from
            columns. A column with no price and no fee changes only through an action.
        choices: For "cost": the values to which each of these text columns may be changed.
        one_hot: A mapping from a name to a group of 0/1 columns. The group counts as one text
            column, which the other options call by that name. Exactly one of its columns stays
            set, or at most one if some row has none set.
        derived: A mapping from columns to SQL expressions, by which they are worked out again
            after every move.
        rules: SQL conditions that a moved row must keep. A condition that is NULL passes. A row
            that breaks a rule before it moves is exempt from that rule.
        actions: For "cost": a mapping from names to actions. An action changes several cells for
            one ``fee``. Its ``set`` maps columns to new values, its ``add`` maps columns to
            amounts, and its ``blank`` lists the columns that become missing.

    Example:
        >>> import blunt
        >>> budget = blunt.Budget(
        ...     10,
        ...     norm="cost",
        ...     price={"n_1h": (1, None), "n_24h": (2, None)},
        ...     rules=["n_1h <= n_24h"],
        ...     actions={"proxy": {"fee": 3, "set": {"ip_risk": 5}}},
        ... )
        >>> budget.rules
        ('n_1h <= n_24h',)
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
    # A budget that was pickled before it had these fields finds their defaults on the class.
    rules: Iterable[str] = ()
    actions: Mapping[str, Mapping[str, Any]] | None = None
    # A stored `TableSchema`, once the budget has been fitted. As a field, `replace` keeps it.
    _schema: dict[str, Any] | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.norm, str) or self.norm not in NORMS:
            raise ValueError(f"norm must be one of {list(NORMS)}; got {self.norm!r}")
        for name, value in self._tidied().items():
            object.__setattr__(self, name, value)
        if self.movers == ():
            raise ValueError("movers is empty; name a class, or leave it out to move them all")
        if ignored := set(self.one_hot or ()) & set(names_in(self, "ignore")):
            raise ValueError(
                f"the group {min(ignored)!r} is ignored; ignore its columns, and leave it out of "
                "one_hot"
            )
        self._require_suitable_norm()

    def _tidied(self) -> dict[str, Any]:
        """The checked value of each option, in the one form that a `Budget` keeps."""
        column_lists = (*COLUMN_LISTS, "relative")
        return {
            **{name: arguments.names(name, getattr(self, name)) for name in column_lists},
            "movers": None if self.movers is None else arguments.names("movers", self.movers),
            "radius": arguments.radius(self.radius),
            "scale": arguments.scale(self.scale),
            "bounds": arguments.bounds(self.bounds),
            "price": arguments.price(self.price),
            "fee": arguments.fee(self.fee),
            "choices": arguments.named_lists("choices", self.choices),
            "one_hot": arguments.named_lists("one_hot", self.one_hot),
            "derived": arguments.derived(self.derived),
            "rules": arguments.rules(self.rules),
            "actions": arguments.actions(self.actions),
        }

    def _require_suitable_norm(self) -> None:
        for name, (norm, hint) in _NORM_NEEDED.items():
            if getattr(self, name) not in (None, ()) and self.norm != norm:
                # Only a budget file has actions, so no flag names them.
                subject = "an action" if name == "actions" else option(name)
                raise ValueError(message(subject, " needs ", option("norm", norm), f": {hint}"))
        if self.norm != "linf" and not isinstance(self.radius, float):
            raise ValueError(
                "a radius for each column needs norm='linf'; under l1 and l2, give each column "
                "its own scale, and under cost its own price"
            )
        if self.norm not in ("linf", "cost") and (self.increase_only or self.decrease_only):
            raise ValueError("one-way columns need norm='linf' or 'cost'; use one, or freeze them")
        if self.norm == "l0" and not largest_radius(self).is_integer():
            raise ValueError(
                f"under l0 the radius counts cells, so it is whole; got {self.radius!r}"
            )
        if self.norm == "cost" and self.price is None and self.fee is None and not self.actions:
            raise ValueError(
                message(
                    option("norm", "cost"),
                    " moves nothing without ",
                    option("price"),
                    " or ",
                    option("fee"),
                    "; give one",
                )
            )

    def __repr__(self) -> str:
        shown = [repr(self.radius), f"norm={self.norm!r}"]
        for name in OPTIONS:
            value = getattr(self, name)
            if name not in ("radius", "norm") and value != getattr(Budget, name):
                shown.append(f"{name}={value!r}")
        return f"Budget({', '.join(shown)})"

    @classmethod
    def from_toml(cls, path: str | PathLike[str]) -> Self:
        r"""Read a budget file.

        Args:
            path: A TOML file whose keys are the arguments of `Budget`.

        Returns:
            The budget that the file describes.

        Example:
            >>> from pathlib import Path
            >>> import blunt
            >>> _ = Path("budget.toml").write_text('radius = 0.05\nnorm = "linf"\n')
            >>> blunt.Budget.from_toml("budget.toml")
            Budget(0.05, norm='linf')
        """
        options = read_budget_file(Path(path), OPTIONS)
        if "radius" not in options:
            raise ValueError(f"{path} has no radius; add a line such as radius = 0.05")
        return cls(**options)


OPTIONS = [each.name for each in fields(Budget) if each.repr]


def names_in(budget: Budget, *options: str) -> tuple[Any, ...]:
    """The columns or classes that these options list. `integer=True` and None list nothing."""
    lists = (getattr(budget, option) for option in options)
    return tuple(name for names in lists if isinstance(names, tuple) for name in names)


def spelt_out(budget: Budget, *options: str) -> list[Any]:
    """The columns that these options list, with each one-hot group as its own columns."""
    groups = budget.one_hot or {}
    return [column for name in names_in(budget, *options) for column in groups.get(name, [name])]


def renamed_actions(budget: Budget, rename: Callable[[Any], Any]) -> dict[str, Any]:
    """The budget's actions, with `rename` applied to each column that they change."""
    return {
        name: {
            "fee": action["fee"],
            "set": {rename(column): value for column, value in action.get("set", {}).items()},
            "add": {rename(column): amount for column, amount in action.get("add", {}).items()},
            "blank": [rename(column) for column in action.get("blank", ())],
        }
        for name, action in (budget.actions or {}).items()
    }


def largest_radius(budget: Budget) -> float:
    """The budget's radius, or the largest one if columns have radii of their own."""
    return float(_all_radii(budget.radius).max(initial=0))


def _all_radii(radius: Any, columns: Any = None) -> Any:
    """The radii as an array. A mapping gives (columns, 2), in the order of `columns` if given."""
    if isinstance(radius, dict):
        return np.array([np.broadcast_to(radius[column], 2) for column in columns or radius])
    return np.array(radius)


def differ_only_in_size(budget: Budget, widest: Budget) -> bool:
    """Whether `budget` is `widest` with all its radii scaled by one factor, up to rounding."""
    own: Any = budget.radius
    expected: Any = resized(widest, largest_radius(budget)).radius
    if type(own) is not type(expected) or replace(budget, radius=widest.radius) != widest:
        return False
    if isinstance(own, dict) and own.keys() != expected.keys():
        return False
    own_radii = _all_radii(own)
    expected_radii = _all_radii(expected, columns=own)
    if own_radii.shape != expected_radii.shape:
        return False
    return np.allclose(own_radii, expected_radii, rtol=1e-14, atol=0)


def has_limits(budget: Budget) -> bool:
    """Whether the budget says more than one radius, a scale, and `l1`, `l2` or `linf`."""
    if budget.norm in ("l0", "cost"):
        return True
    return budget != Budget(largest_radius(budget), norm=budget.norm, scale=budget.scale)


def resized(budget: Budget, radius: float) -> Budget:
    """The budget with this largest radius, and any others in proportion."""
    if isinstance(budget.radius, float):
        return replace(budget, radius=radius)
    largest = largest_radius(budget) or 1.0
    radii = arguments.each(budget.radius, lambda own: np.divide(own, largest) * radius)
    return replace(budget, radius=radii)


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
