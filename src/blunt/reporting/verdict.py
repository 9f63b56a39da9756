"""A report's verdict and its assumptions, in plain sentences."""

from collections.abc import Sequence

import numpy as np

from blunt._messages import with_flags
from blunt._names import listing
from blunt.budgets.advice import cautions, column_roles, exemptions, sentences
from blunt.budgets.budget import names_in
from blunt.budgets.description import Description
from blunt.certificates.wording import ACTIONS_LEFT_OUT, blind_to, down, up
from blunt.reporting import advice
from blunt.reporting.ceilings import HIGH, Ceilings
from blunt.reporting.findings import AgainstBaseline, Findings
from blunt.reporting.study import Study
from blunt.reporting.trial import Figure

_LOPSIDED = 0.9  # the share of one class at which accuracy gets a warning
_STATES = {"weak": "is hardly better than guessing", "holds": "holds", "fragile": "is fragile"}
_QUALIFIERS = {"exact": "", "certified": "at least ", "estimate": "at most "}


def percent_up(share: float) -> str:
    """A ceiling as a percentage, rounded up so that it stays true."""
    digits = 1 if share < 0.99 else 2
    return up(100 * share, digits).rstrip("0").rstrip(".") + "%"


def percent(figure: Figure) -> str:
    """A score as a percentage. A certified one is rounded down, so that it stays true."""
    if figure.kind == "certified":
        return down(100 * figure.value, 1) + "%"
    return f"{figure.value:.1%}"


def model_name(found: Findings) -> str:
    if found.is_given:
        return "Your model"
    return "An ordinary boosted model" if found.learner == "boosting" else "A logistic regression"


def score_name(found: Findings) -> str:
    study = found.study
    if study.positive is None:
        return "balanced accuracy" if study.balanced else "accuracy"
    return f"recall of {study.pos_label!r} at {100 * study.max_fpr:g}% false positives"


def verdict(found: Findings, dropped: Sequence[str] = (), flags: bool = False) -> list[str]:
    """The verdict's parts: the judgement, the ceiling, the two `methods`, and any baseline.

    `dropped` has the columns that a file's reader left out. With `flags`, options are named as on
    the command line.
    """
    first = f"{judgement(found)} {recommendation(found)}"
    said = [first, ceiling_sentence(found, dropped, flags), *methods(found)]
    if found.baseline is not None:
        said.append(baseline_sentence(found, found.baseline))
    return said


def judgement(found: Findings) -> str:
    """The verdict's first sentence: how the model stands, and its scores."""
    model = found.model
    state = _STATES[advice.standing(found)]
    if state == "holds" and model.figure.kind != "exact":
        state = "holds, as far as a search can tell"
    said = (
        f"{model_name(found)} {state}: under this attack its {score_name(found)} goes from "
        f"{model.clean:.1%} to {_figure_in_words(model.figure)}."
    )
    if not found.cut_short:
        return said
    return (
        f"Time ran out for {listing(found.cut_short)}, so this verdict is provisional; allow more "
        f"time. {said}"
    )


def recommendation(found: Findings) -> str:
    """What to do about the model, with the figures that support the advice."""
    standing = advice.standing(found)
    guessing = f"Guessing gets {found.study.guess:.1%}."
    if standing == "holds":
        return f"{guessing} Check that the budget is realistic."
    hardened = found.hardened
    trained = (
        f"keeps {_figure_in_words(hardened.figure)}, and has {hardened.clean:.1%} with no attack"
    )
    if advice.training_helps(found):
        return f"Train for the attacker: such a model {trained}. {guessing}"
    said = f"Training for the attacker does not help on these rows: such a model {trained}."
    said += f" {guessing}"
    if standing == "weak":
        return f"{said} So there is little here to defend."
    if freeze := advice.useful_freeze(found):
        name = found.study.column_name(freeze.column)
        return f"{said} If {name} cannot change, the first model keeps {freeze.score:.1%}."
    return f"{said} So the attacker must be weakened, or given fewer columns."


def _figure_in_words(figure: Figure) -> str:
    """A score under attack, with "at least" or "at most" if it is not exact."""
    words = _QUALIFIERS[figure.kind] + percent(figure)
    if figure.fpr is not None:
        words += f" (with false positives at {figure.fpr:.1%})"
    return words


def ceiling_sentence(found: Findings, dropped: Sequence[str], flags: bool) -> str:
    """The sentence that describes the attack and gives the ceiling, or why there is none."""
    study = found.study
    has_text = bool(study.data.levels)
    attack = Description.of(found.budget).condition(_word_for_moving_column(study), has_text)
    best = found.ceilings
    if best is None:
        assert found.obstacle is not None
        reason = with_flags(found.obstacle) if flags else found.obstacle
        return f"In this attack, {attack}. There is no ceiling: {reason}."
    return f"If {attack}, {_ceiling_claim(found, best, dropped)}."


def _ceiling_claim(found: Findings, best: Ceilings, dropped: Sequence[str]) -> str:
    """The second half of the ceiling's sentence, which says what was proved."""
    study = found.study
    rows = f"these {len(study.rows):,} rows"
    if study.balanced:
        rows += ", with the classes weighted equally"
    elif np.ptp(study.data.weight) > 0:
        rows += ", by weight"
    if found.cut_short and not (best.is_informative or best.proof.converged):
        return f"there may be a ceiling on {rows}, but none was proved in time"
    if best.floor.upper <= 1e-12:
        return f"no two classes meet, so some model could still be right on all of {rows}"
    if not best.is_informative:
        return (
            f"the classes hardly meet, so the ceiling for any model ({percent_up(best.value)}) "
            "rules almost nothing out"
        )
    nobody = f"no model{blind_to([*dropped, *names_in(found.budget, 'ignore')])}"
    if study.positive is None:
        return f"{nobody} can be right on more than {percent_up(best.value)} of {rows}"
    rate = f"{100 * best.fpr:.3g}% false positives"
    return f"{nobody} can have a recall above {percent_up(best.value)} at {rate} on {rows}"


def methods(found: Findings) -> list[str]:
    """Two sentences that say on which rows the model and the hardened model were measured."""
    study = found.study
    model = found.model
    rows = "rows" if study.positive is None else "positive rows"
    weighted = ""
    if study.balanced and study.positive is None:
        weighted = " (with the classes weighted equally)"
    elif np.ptp(study.data.weight) > 0:
        weighted = " (by weight)"
    own_rows = rows if found.is_given else f"held-out {rows}"
    sample = ""
    if model.figure.interval is not None and model.figure.rows < found.clean_rows:
        sample = f", on a sample of {model.figure.rows:,} {rows}"
    return [
        f"{model_name(found)} gets {model.clean:.1%} of {found.clean_rows:,} {own_rows}{weighted} "
        f"right with no attack, and {_figure_in_words(model.figure)} under this one{sample}"
        f"{_interval_in_words(model.figure)}.",
        _hardened_method(found, rows),
    ]


def _hardened_method(found: Findings, rows: str) -> str:
    """How the hardened model was trained and measured. `rows` is the word for the counted rows."""
    hardened = found.hardened
    figure = hardened.figure
    name = "A certified boosted model"
    if not hardened.is_certified:
        name = "A logistic regression under RobustClassifier"
    sample = "a sample of " if hardened.is_from_sample else ""
    said = (
        f"{name}, trained for this page on {sample}{hardened.training_rows:,} rows, gets "
        f"{hardened.clean:.1%} with no attack, and {_figure_in_words(figure)} under this one, on "
        f"{figure.rows:,} held-out {rows}{_interval_in_words(figure)}."
    )
    if hardened.clean_fpr is not None:
        said += (
            f" It sets its own threshold, at which it flags {hardened.clean_fpr:.1%} of the clean "
            "held-out negatives."
        )
    return said


def _interval_in_words(figure: Figure) -> str:
    if figure.interval is None:
        return ""
    low, high = figure.interval
    return f" (95% interval {down(100 * low, 0)}% to {up(100 * high, 0)}%)"


def baseline_sentence(found: Findings, baseline: AgainstBaseline) -> str:
    """The baseline's scores, and which of the two models is safer."""
    low, high = baseline.interval
    outcome = "These rows do not show which of the two is safer"
    if low > 0:
        outcome = "Your model is the safer"
    elif high < 0:
        outcome = "The baseline is the safer"
    attacked = _figure_in_words(baseline.figure)
    return (
        f"The baseline goes from {baseline.clean:.1%} to {attacked}. {outcome}: "
        f"the 95% interval for your model's lead is {100 * low:+.1f} to {100 * high:+.1f} points."
    )


def is_far_apart(found: Findings) -> bool:
    """Whether the ceiling is worth showing, but high only because rows may be learnt by heart."""
    best = found.ceilings
    if best is None or not best.is_informative:
        return False
    reached = max(found.hardened.figure.value, found.model.figure.value)
    return best.value >= HIGH and best.value - reached > advice.MATERIAL


def _word_for_moving_column(study: Study) -> str:
    """What the page calls a column that can move, such as "pixel" or "numeric column"."""
    column = "pixel" if study.image_shape else "column"
    moving = study.budget.moving | study.data.implied
    if moving.all():
        return column
    if (moving | study.data.text).all():
        return f"numeric {column}"
    return f"{column} that may move"


def assumptions(found: Findings) -> list[str]:
    """The items of the page's list of what the attacker may do."""
    study = found.study
    budget = Description.of(found.budget)
    said = ["The adversary knows the model and each row's class, and changes each row separately."]
    if found.radius_chosen:
        said.append(
            "The radius was chosen from the data: it is the least round one at which the model "
            "fails. Only you know what a real attacker can change."
        )
    movers = column_roles(study.budget, [])["Classes that move"]
    said += sentences({"Classes that move": movers})
    said += budget.limits() + exemptions(study.budget)
    best = found.ceilings
    if best is None or not best.is_informative:
        return said
    if slack := budget.slack(best.floor.slack):
        said.append(f"A row moves by the radius{slack}.")
    said.append(
        "The ceiling holds even for a model that has learnt these rows by heart, so a real model "
        "will do worse on new rows."
    )
    if study.budget.actions:
        said.append(ACTIONS_LEFT_OUT)
    elif not best.floor.tight:
        said.append("With more than two classes, even the best model may stay below the ceiling.")
    return said


def warnings_about(found: Findings, flags: bool) -> list[str]:
    """The warnings about the input. With `flags`, options are named as on the command line."""
    study = found.study
    said = cautions(study.budget, about_floor=True)
    if flags:
        said = [with_flags(caution) for caution in said]
    if study.positive is None and study.guess > _LOPSIDED:
        said.append(
            f"One class has {study.guess:.0%} of the weight, so accuracy says little of the "
            "others. Weigh the classes equally with the option 'balanced'."
        )
    return said
