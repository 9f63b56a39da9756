"""A report's verdict and its assumptions, in plain sentences."""

from collections.abc import Sequence

import numpy as np

from blunt._messages import with_flags
from blunt.budgets.advice import MOVING, cautions, column_roles, sentences
from blunt.budgets.budget import names_in
from blunt.budgets.description import Description
from blunt.certificates.wording import blind_to, up
from blunt.reporting.findings import Findings
from blunt.reporting.study import Study

# The share of one class at which accuracy gets a warning; a rule of thumb.
_LOPSIDED = 0.9


def percent_up(share: float) -> str:
    """A ceiling, rounded so that it stays true."""
    return up(100 * share, 1 if share < 0.99 else 2).rstrip("0").rstrip(".") + "%"


def verdict(found: Findings, dropped: Sequence[str] = ()) -> list[str]:
    study, floor, model = found.study, found.floor, found.model
    rows = f"these {len(study.rows):,} rows"
    if floor.balanced or np.ptp(study.data.weight) > 0:
        rows += ", with the classes weighted equally" if floor.balanced else ", by weight"
    ignored = [*dropped, *names_in(floor.budget, "ignore")]
    if floor.lower > 0:
        most = percent_up(1 - floor.lower)
        first = f"no model{blind_to(ignored)} can be right on more than {most} of {rows}"
    elif floor.upper > 1e-12:
        first = f"the classes hardly meet, so some model could be right on nearly all of {rows}"
    else:
        first = f"no two classes meet, so some model could still be right on all of {rows}"
    who = "A reference model (logistic regression)" if model.is_reference else "Your model"
    kept = f"{'' if model.exact else 'at most '}{model.accuracy[found.place]:.1%}"
    clean = f"{model.clean:.1%}"
    if model.is_reference:
        clean += f" of {model.rows:,} held-out rows"
    elif model.rows < model.clean_rows:
        kept += f" of a sample of {model.rows:,} rows"
    condition = Description.of(floor.budget).condition(
        _moving_column(study), bool(study.data.levels)
    )
    return [
        f"If {condition}, {first}.",
        f"{who} gets {clean} right with no attack, and {kept} under this one.",
        f"Always guessing the same class gets {1 - floor.baseline:.1%}.",
    ]


def _moving_column(study: Study) -> str:
    column, moving = (
        "pixel" if study.image_shape else "column",
        study.budget.moving | study.data.implied,
    )
    if moving.all():
        return column
    return f"numeric {column}" if (moving | study.data.text).all() else f"{column} that may move"


def assumptions(found: Findings) -> list[str]:
    study, budget = found.study, Description.of(found.floor.budget)
    said = ["The adversary knows the model and each row's class, and changes each row separately."]
    if found.radius_chosen:
        said.append(
            "The radius was chosen from the data, to show where the classes start to meet. Only "
            "you know what a real attacker can change: say so with a budget."
        )
    groups = column_roles(study.budget, [])
    if len(groups[MOVING]) == len(study.budget.moving):
        del groups[MOVING]
    said += sentences(groups)
    if slack := budget.slack(found.floor.slack):
        said.append(f"A row moves by the radius{slack}.")
    said += budget.limits()
    said.append(
        "The ceiling holds even for a model that has learnt these rows by heart, so a real model "
        "will do worse on new rows."
    )
    if not found.floor.tight:
        said.append("With more than two classes, even the best model may stay below the ceiling.")
    return said


def warnings_about(found: Findings, flags: bool) -> list[str]:
    study = found.study
    said = [with_flags(each) if flags else each for each in cautions(study.budget)]
    if 1 - found.floor.baseline > _LOPSIDED:
        said.append(
            f"One class has {1 - found.floor.baseline:.0%} of the weight, so accuracy says little "
            "of the others. Weigh the classes equally with the option 'balanced'."
        )
    return said
