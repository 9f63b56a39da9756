"""A budget as data, from which the command line, the report and the figures take their words."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from blunt._names import column_listing, listing
from blunt.budgets.budget import COLUMN_LISTS, Budget, largest_radius

# A slack below this share of the radius changes no figure that anyone would type.
_NEGLIGIBLE_SLACK = 1e-9


class _Unit(NamedTuple):
    """How to word one kind of scale, in each place where it appears."""

    after_budget: str  # follows "0.1 in l2, in units of"
    on_axis: str  # goes in the label of an axis
    of_row: str  # follows "every row can move by 0.1"
    of_column: str  # follows "every column can shift by 0.1"


_UNITS = {
    "none": _Unit(after_budget="", on_axis="data units", of_row="", of_column=""),
    "range": _Unit(
        after_budget="each column's range",
        on_axis="share of each column's range",
        of_row=" of the columns' ranges",
        of_column=" of its range",
    ),
    "std": _Unit(
        after_budget="each column's standard deviation",
        on_axis="standard deviations",
        of_row=" standard deviations",
        of_column=" standard deviations",
    ),
    "given": _Unit(
        after_budget="the given scale",
        on_axis="scaled units",
        of_row=" scaled units",
        of_column=" of its units",
    ),
}
_LIMITS = {
    "increase_only": "Can only rise",
    "decrease_only": "Can only fall",
    "integer": "Stay whole",
    "relative": "Move by a share of their own size",
    "one_hot": "Stay one-hot",
    "derived": "Are worked out again after every move",
}
_LISTED = ("movers", *COLUMN_LISTS, "relative", "one_hot", "derived", "rules", "actions")


@dataclass(frozen=True, kw_only=True)
class Description:
    """The parts of a `Budget` that people read. `str` gives them as one phrase."""

    radius: float  # the largest, if there are several
    by_column: bool  # whether each column has its own radius
    norm: str
    scale: str  # a key of _UNITS
    lists: dict[str, Any]  # the options that name columns, classes, rules or actions, if set
    has_bounds: bool
    prices: tuple[str, ...]  # a sentence each for `price`, `fee` and `choices`, and each action

    @classmethod
    def of(cls, budget: Budget) -> Self:
        if isinstance(budget.scale, str):
            scale = budget.scale
        else:
            scale = "given" if budget.scale else "none"
        given = {name: getattr(budget, name) for name in _LISTED if getattr(budget, name)}
        return cls(
            radius=largest_radius(budget),
            by_column=not isinstance(budget.radius, float),
            norm=budget.norm,
            scale=scale,
            lists={name: value if value is True else list(value) for name, value in given.items()},
            has_bounds=bool(budget.bounds),
            prices=(*_prices(budget), *_actions(budget)),
        )

    @property
    def _is_priced(self) -> bool:
        return self.norm in ("l0", "cost")

    def _spending(self) -> str:
        """What a row may do under l0 or cost, such as "up to 3 cells"."""
        if self.norm == "l0":
            return "up to 1 cell" if self.radius == 1 else f"up to {self.radius:g} cells"
        return f"changes that cost up to {self.radius:g}"

    def __str__(self) -> str:
        if self._is_priced:
            return self._spending() + self._listed(self.lists)
        words = f"{self.radius:g} in {self.norm}"
        if self.by_column:
            words = f"a radius for each column, up to {words}"
        if unit := _UNITS[self.scale].after_budget:
            words += f", in units of {unit}"
        return words + self._listed(self.lists)

    @property
    def in_percent(self) -> bool:
        """Whether radii are shown as percentages of a column's range."""
        return self.scale == "range" and not self._is_priced

    @property
    def axis_label(self) -> str:
        if self._is_priced:
            return "Cells changed (l0)" if self.norm == "l0" else "Sum spent on a row"
        return f"Radius ({self.norm}, {_UNITS[self.scale].on_axis})"

    def size(self, radius: float, digits: int = 3) -> str:
        """A radius as text with so many significant digits, as a percentage if that suits."""
        return f"{100 * radius:.{digits}g}%" if self.in_percent else f"{radius:.{digits}g}"

    def slack(self, slack: float) -> str:
        """A remark on a floor's slack, to follow its radius. It is empty if that is negligible."""
        if slack <= _NEGLIGIBLE_SLACK * self.radius:
            return ""
        return f" (and {slack:.2g} more, for the rounding of its values)"

    def condition(self, columns: str, has_text: bool) -> str:
        """The attacker as a clause to follow "If", such as "every column can shift by 5%".

        `columns` is the singular noun for a column that moves. `has_text` says whether the rows
        have text columns.
        """
        words = self._move(columns, has_text)
        words += self._listed(("frozen", *_LIMITS, "rules", "actions"))
        if "free" in self.lists:
            words += f", and {column_listing(self.lists['free'])} can become anything"
        return words

    def _move(self, columns: str, has_text: bool) -> str:
        """The part of `condition` that says who moves, and how far."""
        size = self.size(self.radius, 6)
        unit = _UNITS[self.scale]
        of_class = f" of class {listing(self.lists['movers'])}" if "movers" in self.lists else ""
        if self._is_priced:
            verb = "change" if self.norm == "l0" else "make"
            return f"each row{of_class} can {verb} {self._spending()}"
        if self.by_column:
            return (
                f"each row{of_class} can shift its columns by their own radii, the largest {size}"
            )
        if self.norm == "linf":
            in_rows = f" in rows{of_class}" if of_class else ""
            return f"every {columns}{in_rows} can shift by {size}{unit.of_column}"
        over = " over its numeric columns" if has_text else ""
        return f"every row{of_class} can move by {size}{unit.of_row} in {self.norm} distance{over}"

    def _listed(self, names: Iterable[str]) -> str:
        """The options among these that are set, in brackets, such as " (frozen: 'age')"."""
        limits = [
            f"{name.replace('_', ' ')}: {self._entries(name, everything='all')}"
            for name in names
            if name in self.lists
        ]
        return f" ({'; '.join(limits)})" if limits else ""

    def _entries(self, name: str, everything: str) -> str:
        """What one option lists, in words. `everything` is the wording for `integer=True`."""
        entries = self.lists[name]
        if name == "rules":  # rules are too long for a sentence, so they are only counted
            return f"{len(entries):,}"
        return everything if entries is True else listing(entries)

    def limits(self) -> list[str]:
        """A sentence for each limit that the roles of the columns do not show."""
        sentences = list(self.prices)
        for name, title in _LIMITS.items():
            if name in self.lists:
                sentences.append(f"{title}: {self._entries(name, everything='all that move')}.")
        sentences += [
            f"Every move keeps the rule {text!r}." for text in self.lists.get("rules", [])
        ]
        if self.has_bounds:
            sentences.append("No row leaves the budget's bounds.")
        return sentences


def _prices(budget: Budget) -> list[str]:
    """A sentence for each of `price`, `fee` and `choices` that the budget sets."""
    options: list[tuple[str, Any, Callable[[Any], str]]] = [
        ("Price of a move by 1", budget.price, _amount),
        ("Fee for a change", budget.fee, _amount),
        ("Choices", budget.choices, listing),
    ]
    sentences = []
    for title, given, in_words in options:
        if isinstance(given, dict):
            entries = [f"{column!r}: {in_words(value)}" for column, value in given.items()]
            sentences.append(f"{title}: {'; '.join(entries)}.")
        elif given is not None:
            sentences.append(f"{title}: {_amount(given)} in every column.")
    return sentences


def _amount(value: Any) -> str:
    """A price or a fee in words, such as "2" or "1 down and never up"."""
    if not isinstance(value, tuple):
        return f"{value:g}"
    phrases = [
        f"never {direction}" if price is None else f"{price:g} {direction}"
        for direction, price in zip(("down", "up"), value, strict=True)
    ]
    return " and ".join(phrases)


def _actions(budget: Budget) -> list[str]:
    return [
        f"The action {name!r} costs {action['fee']:g}: it {', '.join(_changes(action))}."
        for name, action in (budget.actions or {}).items()
    ]


def _changes(action: Mapping[str, Any]) -> list[str]:
    """A phrase for each cell that the action changes."""
    return [
        *(f"sets {column!r} to {value!r}" for column, value in action.get("set", {}).items()),
        *(f"adds {amount:g} to {column!r}" for column, amount in action.get("add", {}).items()),
        *(f"blanks {column!r}" for column in action.get("blank", ())),
    ]
