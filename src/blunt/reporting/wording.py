"""Certificates in plain words. Figures are rounded to the side on which they stay true."""

import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from blunt import Budget, Claim, Floor

# Far below any digit shown, but enough that an exact 0.135 is not printed as 0.134999.
_DUST = 1e-11


def down(value: float, digits: int = 6) -> str:
    return f"{math.floor((value + _DUST) * 10**digits) / 10**digits:.{digits}f}"


def up(value: float, digits: int = 6) -> str:
    return f"{max(0, math.ceil((value - _DUST) * 10**digits)) / 10**digits:.{digits}f}"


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


def floor_in_words(result: "Floor | Claim", weighting: str) -> list[str]:
    """`weighting` is "equal", "balanced" or "custom"."""
    kind = {"equal": "", "balanced": "class-balanced ", "custom": "weighted "}[weighting]
    lines = [
        f"If each row can move by {budget_in_words(result.budget)}, "
        f"{models_in_words(result.lipschitz)} has a {kind}{result.loss} loss below "
        f"{down(result.lower)} on these rows."
    ]
    if result.loss == "zero-one" and result.lipschitz is None:
        lines.append(f"So its {kind}accuracy is at most {up(100 - 100 * result.lower, 2)}%.")
    elif result.loss == "zero-one":
        lines.append(
            "That is the error of predictions drawn from the model's probabilities. For a ceiling "
            "on accuracy, leave out --lipschitz."
        )
    return lines
