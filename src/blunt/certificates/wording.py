"""Certificates in plain words. Figures are rounded to the side on which they stay true."""

import math
from collections.abc import Sequence
from typing import Any

from blunt._names import column_listing
from blunt.budgets.budget import names_in
from blunt.budgets.description import Description

# Far below any digit shown, but enough that an exact 0.135 is not printed as 0.134999.
_ROUNDING = 1e-11

ACTIONS_LEFT_OUT = (
    "The floor and the ceilings leave the attacker's actions out. They still hold, but even the "
    "best model may do worse."
)


def down(value: float, digits: int = 6) -> str:
    """A lower bound as text, rounded down."""
    rounded = math.floor((value + _ROUNDING) * 10**digits) / 10**digits
    return f"{rounded:.{digits}f}"


def up(value: float, digits: int = 6) -> str:
    """An upper bound as text, rounded up."""
    rounded = math.ceil((value - _ROUNDING) * 10**digits) / 10**digits
    return f"{rounded:.{digits}f}"


def models_in_words(lipschitz: float | None) -> str:
    """The words "no model", with the Lipschitz constant if there is one."""
    return "no model" if lipschitz is None else f"no model with a {lipschitz:g}-Lipschitz score"


def blind_to(ignored: Sequence[Any]) -> str:
    """The clause " that ignores column ..." to follow "no model", or "" if none is ignored.

    The clause is needed because a model that reads an ignored column may beat the bound.
    """
    return f" that ignores {column_listing(ignored)}" if ignored else ""


def floor_in_words(result: Any, weighting: str, dropped: list[str]) -> list[str]:
    """What a `Floor` or a `Claim` proves, as sentences.

    `weighting` is "equal", "balanced" or "custom". `dropped` has the file's columns that were
    left out before the floor was computed.
    """
    kind = {"equal": "", "balanced": "class-balanced ", "custom": "weighted "}[weighting]
    budget = Description.of(result.budget)
    ignored = [*dropped, *names_in(result.budget, "ignore")]
    lines = [
        f"If each row can move by {budget}{budget.slack(result.slack)}, "
        f"{models_in_words(result.lipschitz)}{blind_to(ignored)} has a {kind}{result.loss} loss "
        f"below {down(result.lower)} on these rows."
    ]
    if result.loss == "zero-one" and result.lipschitz is None:
        lines.append(f"So its {kind}accuracy is at most {up(100 - 100 * result.lower, 2)}%.")
    elif result.loss == "zero-one":
        lines.append(
            "That is the error of predictions drawn from the model's probabilities. For a ceiling "
            "on accuracy, leave out --lipschitz."
        )
    return lines
