"""A report's verdict and its assumptions, in plain sentences."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from blunt._messages import with_flags
from blunt._names import listing
from blunt.budgets.advice import cautions, column_roles, exemptions, sentences
from blunt.budgets.budget import names_in
from blunt.budgets.description import Description
from blunt.certificates.wording import ACTIONS_LEFT_OUT, blind_to, down, up
from blunt.reporting.findings import Findings
from blunt.reporting.study import Study
from blunt.reporting.trial import Figure

# Rules of thumb: the share of one class at which accuracy gets a warning, a change in a score that
# is worth acting on, and a ceiling that says little.
_LOPSIDED, _MATERIAL, _HIGH = 0.9, 0.03, 0.95

Remedy = Literal["train", "freeze", "budget"]


def percent_up(share: float) -> str:
    """A ceiling, rounded so that it stays true."""
    return up(100 * share, 1 if share < 0.99 else 2).rstrip("0").rstrip(".") + "%"


def model_name(found: Findings) -> str:
    ordinary = (
        "An ordinary boosted model" if found.learner == "boosting" else "A logistic regression"
    )
    return "Your model" if found.model.is_given else ordinary


def score_name(found: Findings) -> str:
    study = found.study
    if study.positive is None:
        return "balanced accuracy" if study.balanced else "accuracy"
    label = study.data.classes[study.positive]
    return f"recall of {label!r} at {100 * study.max_fpr:g}% false positives"


def remedy(found: Findings) -> Remedy:
    freezes = found.model.weaknesses.freezes
    own, hardened = (_net(found, each.figure) for each in (found.model, found.hardened))
    if _holds(found):
        return "budget"
    if hardened - (max(own, found.guess) if freezes else own) >= _MATERIAL:
        return "train"
    return "freeze" if freezes else "budget"


def _net(found: Findings, figure: Figure) -> float:
    """Recall less the false positives that the attack adds, so that two models compare fairly."""
    return figure.value - max((figure.fpr or 0) - found.study.max_fpr, 0)


def _holds(found: Findings) -> bool:
    model = found.model
    return model.at_rest - _net(found, model.figure) < _MATERIAL


def judgement(found: Findings) -> str:
    model, who, kept = found.model, model_name(found), _amount(found.hardened.figure)
    fall = f"its {score_name(found)} goes from {model.clean:.1%} to {_amount(model.figure)}"
    if _holds(found):
        holds = "holds" if model.figure.kind == "exact" else "holds, as far as a search can tell"
        return f"{who} {holds}: under this attack {fall}. Check that the budget is realistic."
    said = f"{who} is fragile: under this attack {fall}."
    if remedy(found) == "train":
        return f"{said} Train for the attacker: such a model keeps {kept}."
    return (
        f"{said} Training for the attacker gives {kept}, and guessing {found.guess:.1%}. So take "
        "columns away from the attacker."
    )


def _amount(figure: Figure) -> str:
    shown = (
        down(100 * figure.value, 1) + "%" if figure.kind == "certified" else f"{figure.value:.1%}"
    )
    rate = "" if figure.fpr is None else f", with false positives at {figure.fpr:.1%}"
    return {"certified": "at least ", "estimate": "at most "}.get(figure.kind, "") + shown + rate


def ceiling_sentence(found: Findings, dropped: Sequence[str] = ()) -> str:
    study, best = found.study, found.ceilings
    floor, rows = best.floor, f"these {len(study.rows):,} rows"
    if floor.balanced or np.ptp(study.data.weight) > 0:
        rows += ", with the classes weighted equally" if floor.balanced else ", by weight"
    nobody = f"no model{blind_to([*dropped, *names_in(floor.budget, 'ignore')])}"
    if floor.lower > 0 and study.positive is not None:
        rate = f"{100 * best.fpr:.3g}% false positives"
        claim = f"{nobody} has a recall above {percent_up(best.value)} at {rate} on {rows}"
    elif floor.lower > 0:
        claim = f"{nobody} can be right on more than {percent_up(best.value)} of {rows}"
    elif found.cut_short and not floor.converged:
        claim = f"there may be a ceiling on {rows}, but none was proved in time"
    elif floor.upper > 1e-12:
        claim = f"the classes hardly meet, so some model could be right on nearly all of {rows}"
    else:
        claim = f"no two classes meet, so some model could still be right on all of {rows}"
    condition = Description.of(floor.budget).condition(
        _moving_column(study), bool(study.data.levels)
    )
    return f"If {condition}, {claim}."


def verdict(found: Findings, dropped: Sequence[str] = ()) -> list[str]:
    first = judgement(found)
    if found.cut_short:
        first = (
            f"Time ran out for {listing(found.cut_short)}, so this verdict is provisional; allow "
            f"more time. {first}"
        )
    return [first, ceiling_sentence(found, dropped), *methods(found)]


def methods(found: Findings) -> list[str]:
    """Which rows each measured figure is from."""
    model, hardened = found.model, found.hardened
    rows = "rows" if found.study.positive is None else "positive rows"
    own = rows if model.is_given else f"held-out {rows}"

    def attacked(figure: Figure, clean_rows: int | None) -> str:
        words = _amount(figure) + " under this one"
        if clean_rows is None:
            words += f", on {figure.rows:,} held-out {rows}"
        elif figure.rows < clean_rows:
            words += f", on a sample of {figure.rows:,} {rows}"
        if figure.interval is not None:
            words += f" (95% interval {figure.interval[0]:.0%} to {figure.interval[1]:.0%})"
        return words

    how = (
        "A certified boosted model"
        if hardened.is_certified
        else "A model hardened by RobustClassifier"
    )
    study = found.study
    weighted = " (by weight)" * bool(np.ptp(study.data.weight) > 0)
    if study.balanced and study.positive is None:
        weighted = " (with the classes weighted equally)"
    return [
        f"{model_name(found)} gets {model.clean:.1%} of {model.clean_rows:,} {own}{weighted} "
        f"right with no attack, and {attacked(model.figure, model.clean_rows)}.",
        f"{how}, trained for this page, gets {hardened.clean:.1%} with no attack, and "
        f"{attacked(hardened.figure, None)}.",
    ]


def is_far_apart(found: Findings) -> bool:
    """Whether the ceiling is high only because a model may learn the rows by heart."""
    reached = max(found.hardened.figure.value, found.model.figure.value)
    return found.ceilings.value >= _HIGH and found.ceilings.value - reached > _MATERIAL


def _moving_column(study: Study) -> str:
    column, moving = (
        "pixel" if study.image_shape else "column",
        study.budget.moving | study.data.implied,
    )
    if moving.all():
        return column
    return f"numeric {column}" if (moving | study.data.text).all() else f"{column} that may move"


def assumptions(found: Findings) -> list[str]:
    study, budget = found.study, Description.of(found.ceilings.floor.budget)
    said = ["The adversary knows the model and each row's class, and changes each row separately."]
    if found.radius_chosen:
        said.append(
            "The radius was chosen from the data, by searching for the least at which the model "
            "fails. Only you know what a real attacker can change."
        )
    said += sentences({"Classes that move": column_roles(study.budget, [])["Classes that move"]})
    if slack := budget.slack(found.ceilings.floor.slack):
        said.append(f"A row moves by the radius{slack}.")
    said += budget.limits() + exemptions(study.budget)
    said.append(
        "The ceiling holds even for a model that has learnt these rows by heart, so a real model "
        "will do worse on new rows."
    )
    if study.budget.actions:
        said.append(ACTIONS_LEFT_OUT)
    elif not found.ceilings.floor.tight:
        said.append("With more than two classes, even the best model may stay below the ceiling.")
    return said


def warnings_about(found: Findings, flags: bool) -> list[str]:
    study = found.study
    said = [
        with_flags(each) if flags else each for each in cautions(study.budget, about_floor=True)
    ]
    if study.positive is None and 1 - found.ceilings.floor.baseline > _LOPSIDED:
        said.append(
            f"One class has {1 - found.ceilings.floor.baseline:.0%} of the weight, so accuracy "
            "says little of the others. Weigh the classes equally with the option 'balanced'."
        )
    return said
