"""A budget as data, from which the command line, the report and the figures take their words."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from blunt._names import listing
from blunt.budgets.budget import COLUMN_LISTS, Budget, largest_radius


class _Unit(NamedTuple):
    after_budget: str
    on_axis: str
    of_row: str
    of_column: str


_UNITS = {
    "none": _Unit("", "data units", "", ""),
    "range": _Unit(
        "each column's range",
        "share of each column's range",
        " of the columns' ranges",
        " of its range",
    ),
    "std": _Unit(
        "each column's standard deviation", "standard deviations", *[" standard deviations"] * 2
    ),
    "given": _Unit("the given scale", "scaled units", " scaled units", " of its units"),
}
_LIMITS = {
    "increase_only": "Can only rise",
    "decrease_only": "Can only fall",
    "integer": "Stay whole",
    "relative": "Move by a share of their own size",
    "one_hot": "Stay one-hot",
    "derived": "Are worked out again after every move",
}


@dataclass(frozen=True)
class Description:
    radius: float  # the largest
    by_column: bool
    norm: str
    scale: str  # a key of _UNITS
    lists: dict[str, Any]  # the options that name columns or classes, if they are set
    has_bounds: bool
    prices: tuple[str, ...]  # a sentence for each option that sets some

    @classmethod
    def of(cls, budget: Budget) -> Self:
        scale = (
            budget.scale if isinstance(budget.scale, str) else "given" if budget.scale else "none"
        )
        named = ("movers", *COLUMN_LISTS, "relative", "one_hot", "derived")
        lists = {name: value for name in named if (value := getattr(budget, name))}
        lists = {name: list(v) if isinstance(v, dict) else v for name, v in lists.items()}
        by_column = not isinstance(budget.radius, float)
        terms = by_column, budget.norm, scale, lists, bool(budget.bounds), _prices(budget)
        return cls(largest_radius(budget), *terms)

    @property
    def _is_priced(self) -> bool:
        return self.norm in ("l0", "cost")

    def _spending(self) -> str:
        if self.norm == "l0":
            return f"up to {self.radius:g} cell{'s' * (self.radius != 1)}"
        return f"changes that cost up to {self.radius:g}"

    def __str__(self) -> str:
        if self._is_priced:
            return self._spending() + self._listed(self.lists)
        words = (
            f"{'a radius for each column, up to ' * self.by_column}{self.radius:g} in {self.norm}"
        )
        if unit := _UNITS[self.scale].after_budget:
            words += f", in units of {unit}"
        return words + self._listed(self.lists)

    @property
    def in_percent(self) -> bool:
        return self.scale == "range" and not self._is_priced

    @property
    def axis_label(self) -> str:
        if self._is_priced:
            return "Cells changed (l0)" if self.norm == "l0" else "Sum spent on a row"
        return f"Radius ({self.norm}, {_UNITS[self.scale].on_axis})"

    def size(self, radius: float, digits: int = 3) -> str:
        return f"{100 * radius:.{digits}g}%" if self.in_percent else f"{radius:.{digits}g}"

    def slack(self, slack: float) -> str:
        """Nothing if it is too small to change a figure that anyone would type."""
        return f" (and {slack:.2g} more, for the rounding of its values)" * (
            slack > 1e-9 * self.radius
        )

    def condition(self, columns: str, has_text: bool) -> str:
        """What follows "If", where `columns` is what to call a column that moves."""
        size, unit, lists = self.size(self.radius, 6), _UNITS[self.scale], self.lists
        whose = f" of class {listing(lists['movers'])}" if "movers" in lists else ""
        if self._is_priced:
            verb = "change" if self.norm == "l0" else "make"
            words = f"each row{whose} can {verb} {self._spending()}"
        elif self.by_column:
            words = f"each row{whose} can shift its columns by their own radii, the largest {size}"
        elif self.norm == "linf":
            words = (
                f"every {columns}{whose and ' in rows' + whose} can shift by {size}{unit.of_column}"
            )
        else:
            words = f"every row{whose} can move by {size}{unit.of_row} in {self.norm} distance"
            words += " over its numeric columns" * has_text
        words += self._listed(("frozen", *_LIMITS))
        if "free" in lists:
            words += f", and column {listing(lists['free'])} can become anything"
        return words

    def _listed(self, names: Iterable[str]) -> str:
        limits = [
            f"{name.replace('_', ' ')}: {'all' if value is True else listing(value)}"
            for name in names
            if (value := self.lists.get(name))
        ]
        return f" ({'; '.join(limits)})" if limits else ""

    def limits(self) -> list[str]:
        """A sentence for each limit that the roles of the columns do not show."""
        named = {words: self.lists[name] for name, words in _LIMITS.items() if name in self.lists}
        said = [
            f"{words}: {'all that move' if v is True else listing(v)}."
            for words, v in named.items()
        ]
        return [*self.prices, *said] + ["No row leaves the budget's bounds."] * self.has_bounds


def _prices(budget: Budget) -> tuple[str, ...]:
    def amount(value: Any) -> str:
        if not isinstance(value, tuple):
            return f"{value:g}"
        ways = zip(value, ("down", "up"), strict=True)
        return " and ".join(f"never {way}" if v is None else f"{v:g} {way}" for v, way in ways)

    titles = {"price": "Price of a move by 1", "fee": "Fee for a change", "choices": "Choices"}
    said = []
    for name, title in titles.items():
        given, words = getattr(budget, name), listing if name == "choices" else amount
        if isinstance(given, dict):
            said.append(f"{title}: {'; '.join(f'{k!r}: {words(v)}' for k, v in given.items())}.")
        elif given is not None:
            said.append(f"{title}: {amount(given)} in every column.")
    return tuple(said)
