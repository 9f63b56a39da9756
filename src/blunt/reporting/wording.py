"""Certificates in plain words. Figures are rounded to the side on which they stay true."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from blunt import Budget, Claim, Floor

# Far below any digit shown, but enough that an exact 0.135 is not printed as 0.134999.
_DUST = 1e-11


def down(value: float, digits: int = 6) -> str:
    return f"{math.floor((value + _DUST) * 10**digits) / 10**digits:.{digits}f}"


def up(value: float, digits: int = 6) -> str:
    return f"{math.ceil((value - _DUST) * 10**digits) / 10**digits:.{digits}f}"


def budget_in_words(budget: "Budget") -> str:
    from blunt._names import listing
    from blunt.geometry.budget import COLUMN_LISTS, largest_radius

    by_column = "" if isinstance(budget.radius, float) else "a radius for each column, up to "
    words = f"{by_column}{largest_radius(budget):g} in {budget.norm}"
    units = {"range": "each column's range", "std": "each column's standard deviation"}
    if budget.scale:
        unit = units[budget.scale] if isinstance(budget.scale, str) else "the given scale"
        words += f", in units of {unit}"
    limits = [
        f"{name.replace('_', ' ')}: {'all' if value is True else listing(value)}"
        for name in ("movers", *COLUMN_LISTS)
        if (value := getattr(budget, name))
    ]
    return words + (f" ({'; '.join(limits)})" if limits else "")


def models_in_words(lipschitz: float | None) -> str:
    return "no model" if lipschitz is None else f"no model with a {lipschitz:g}-Lipschitz score"


def slack_in_words(slack: float, radius: float) -> str:
    """Nothing if it is too small to change a figure that anyone would type."""
    return f" (and {slack:.2g} more, for the rounding of its values)" * (slack > 1e-9 * radius)


def blind_to(ignored: Sequence[Any]) -> str:
    """What a bound asks of a model, since one that reads an ignored column may beat it."""
    from blunt._names import listing

    return f" that ignores column {listing(ignored)}" if ignored else ""


def floor_in_words(result: "Floor | Claim", weighting: str, dropped: list[str]) -> list[str]:
    """`weighting` is "equal", "balanced" or "custom". `dropped` are columns that it never saw."""
    from blunt.geometry.budget import largest_radius

    kind = {"equal": "", "balanced": "class-balanced ", "custom": "weighted "}[weighting]
    budget = result.budget
    lines = [
        f"If each row can move by {budget_in_words(budget)}"
        f"{slack_in_words(result.slack, largest_radius(budget))}, "
        f"{models_in_words(result.lipschitz)}{blind_to([*dropped, *budget.ignore])} has a "
        f"{kind}{result.loss} loss below {down(result.lower)} on these rows."
    ]
    if result.loss == "zero-one" and result.lipschitz is None:
        lines.append(f"So its {kind}accuracy is at most {up(100 - 100 * result.lower, 2)}%.")
    elif result.loss == "zero-one":
        lines.append(
            "That is the error of predictions drawn from the model's probabilities. For a ceiling "
            "on accuracy, leave out --lipschitz."
        )
    return lines
