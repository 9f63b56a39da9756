"""A report's verdict and its assumptions, in plain sentences."""

from collections.abc import Sequence

import numpy as np

from blunt._names import listing, with_flags
from blunt.geometry.budget import Budget, largest_radius
from blunt.geometry.table_ball import TableBall
from blunt.reporting.findings import Findings
from blunt.reporting.wording import blind_to, slack_in_words, up
from blunt.tables.advice import MOVING, cautions, column_roles, sentences

_LOPSIDED = 0.9


def percent_up(share: float) -> str:
    """A ceiling, rounded so that it stays true."""
    return up(100 * share, 1 if share < 0.99 else 2).rstrip("0").rstrip(".") + "%"


def radius_in_words(radius: float, budget: Budget) -> str:
    return f"{100 * radius:.3g}%" if budget.scale == "range" else f"{radius:.3g}"


def verdict(found: Findings, dropped: Sequence[str] = ()) -> list[str]:
    study, floor, model = found.study, found.floor, found.model
    rows = f"these {len(study.rows):,} rows"
    if floor.balanced or np.ptp(study.data.weight) > 0:
        rows += ", with the classes weighted equally" if floor.balanced else ", by weight"
    ignored = [*dropped, *floor.budget.ignore]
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
    return [
        f"If {_moves(found)}{_free(found)}, {first}.",
        f"{who} gets {clean} right with no attack, and {kept} under this one.",
        f"Always guessing the same class gets {1 - floor.baseline:.1%}.",
    ]


def _free(found: Findings) -> str:
    ball, names = found.study.ball, found.study.data.names
    free = np.flatnonzero(ball.lists["free"]).tolist() if isinstance(ball, TableBall) else []
    titles = [names[k] for k in free] if names else free
    return f", and column {listing(titles)} can become anything" if free else ""


def _moves(found: Findings) -> str:
    ball, budget = found.study.ball, found.floor.budget
    radius, limited = largest_radius(budget), isinstance(ball, TableBall)
    size = f"{100 * radius:g}%" if budget.scale == "range" else f"{radius:g}"
    whose = ""
    if isinstance(ball, TableBall) and not ball.movers.all():
        movers = [found.study.data.classes[k] for k in np.flatnonzero(ball.movers)]
        whose = f" of class {listing(movers)}"
    if not isinstance(budget.radius, float):
        return f"each row{whose} can shift its columns by their own radii, the largest {size}"
    if budget.norm != "linf":
        units = {"range": " of the columns' ranges", "std": " standard deviations", "None": ""}
        unit = units.get(str(budget.scale), " scaled units")
        return f"every row{whose} can move by {size}{unit} in {budget.norm} distance"
    columns = "pixel" if found.study.image_shape else "column"
    if limited and not ball.moving.all():
        only_text = (ball.moving | found.study.data.text).all()
        columns = f"numeric {columns}" if only_text else f"{columns} that may move"
    units = {"range": " of its range", "std": " standard deviations", "None": ""}
    unit = units.get(str(budget.scale), " of its units")
    return f"every {columns}{whose and ' in rows' + whose} can shift by {size}{unit}"


def assumptions(found: Findings) -> list[str]:
    study, budget = found.study, found.floor.budget
    said = ["The adversary knows the model and each row's class, and changes each row separately."]
    if found.radius_chosen:
        said.append(
            "The radius was chosen from the data, to show where the classes start to meet. Only "
            "you know what a real attacker can change: say so with a budget."
        )
    groups = column_roles(study.data, study.ball, [])
    if len(groups[MOVING]) == len(study.ball.moving):
        del groups[MOVING]
    said += sentences(groups)
    if slack := slack_in_words(found.floor.slack, largest_radius(budget)):
        said.append(f"A row moves by the radius{slack}.")
    said += [
        f"{words}: {'all that move' if value is True else listing(value)}."
        for words, value in (
            ("Can only rise", budget.increase_only),
            ("Can only fall", budget.decrease_only),
            ("Stay whole", budget.integer),
        )
        if value
    ]
    if budget.bounds is not None:
        said.append("No row leaves the budget's bounds.")
    said.append(
        "The ceiling holds even for a model that has learnt these rows by heart, so a real model "
        "will do worse on new rows."
    )
    if not found.floor.tight:
        said.append("With more than two classes, even the best model may stay below the ceiling.")
    return said


def warnings_about(found: Findings, flags: bool) -> list[str]:
    study = found.study
    said = [with_flags(each) if flags else each for each in cautions(study.data, study.ball)]
    if 1 - found.floor.baseline > _LOPSIDED:
        said.append(
            f"One class has {1 - found.floor.baseline:.0%} of the weight, so accuracy says little "
            "of the others. Weigh the classes equally with the option 'balanced'."
        )
    return said
