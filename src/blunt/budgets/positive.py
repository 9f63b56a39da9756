"""The one rule for which of two classes is positive."""

from typing import Any

from blunt._messages import message, option
from blunt._names import find_classes, listing
from blunt.budgets.budget import Budget, names_in


def positive_class(
    classes: list[Any], budget: Budget, pos_label: Any = None, default: int | None = None
) -> int:
    """The position of the positive class among `classes`.

    The first of these that exists is chosen: the class that `pos_label` names, the only class that
    moves, the class at position `default`, and the last class.
    """
    if pos_label is not None:
        return _named(classes, pos_label)
    mover = only_mover(classes, budget)
    if mover is not None:
        return mover
    return len(classes) - 1 if default is None else default


def _named(classes: list[Any], pos_label: Any) -> int:
    """The position of the class that `pos_label` names."""
    try:
        return find_classes(pos_label, "pos_label", classes)[0]
    except ValueError:
        said = f" is {pos_label!r}, but no row has that class; the classes are {listing(classes)}"
        raise ValueError(message(option("pos_label"), said)) from None


def only_mover(classes: list[Any], budget: Budget) -> int | None:
    """The position of the class that moves, if the budget names just one."""
    try:
        movers = {find_classes(name, "movers", classes)[0] for name in names_in(budget, "movers")}
    except ValueError:  # the rows are a sample that lacks a class which moves
        return None
    return movers.pop() if len(movers) == 1 else None
