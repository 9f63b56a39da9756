"""Judges a model against guessing, and decides which remedies would help it."""

from typing import Literal

from blunt.reporting.findings import Findings
from blunt.reporting.trial import Figure
from blunt.reporting.weaknesses import Freeze

# Rules of thumb, which docs/report.md states.
MATERIAL = 0.03  # the least change in a score that is worth acting on
_LEAST_GAIN = 0.01  # the least gain in score for which a column is worth freezing

# A model is "fragile" if the attack takes a material share of its score, and otherwise it "holds".
# It is "weak" if it is hardly better than guessing, and the attack is not the reason.
Standing = Literal["weak", "holds", "fragile"]


def standing(found: Findings) -> Standing:
    """Whether the model is weak, holds, or is fragile under the report's attack."""
    clean = found.model.clean
    kept = _net_score(found, found.model.figure)
    guess = found.study.guess
    if clean - guess < MATERIAL:
        return "weak"
    if clean - kept >= MATERIAL:
        return "fragile"
    return "holds" if kept - guess >= MATERIAL else "weak"


def training_helps(found: Findings) -> bool:
    """Whether the model does not hold, and the hardened one clearly beats both it and guessing."""
    hardened = found.hardened
    kept = _net_score(found, hardened.figure, hardened.clean_fpr)
    to_beat = max(_net_score(found, found.model.figure), found.study.guess)
    return standing(found) != "holds" and kept - to_beat >= MATERIAL


def useful_freeze(found: Findings) -> Freeze | None:
    """The best column to freeze, if freezing it helps and leaves the model above guessing."""
    freezes = found.model.weaknesses.freezes
    if not freezes:
        return None
    best = freezes[0]
    gains_enough = best.score - found.model.figure.value >= _LEAST_GAIN
    beats_guessing = best.score - found.study.guess >= MATERIAL
    return best if gains_enough and beats_guessing else None


def accuracy_misleads(found: Findings) -> bool:
    """Whether guessing scores well only because one class is larger than the others."""
    study = found.study
    return study.positive is None and study.guess - 1 / len(study.data.classes) >= MATERIAL


def stronger_radius(found: Findings) -> float | None:
    """The radius to suggest for a stronger attacker, or None if no larger one could do more.

    It is the smallest larger radius of the curve at which the score drops materially. If there is
    no such radius, it is the curve's largest.
    """
    model = found.model
    is_larger = model.radii > model.radius
    if not is_larger.any() or model.radius >= found.study.budget.meetings.closing_radius():
        return None
    hurting = model.radii[is_larger & (model.clean - model.curve >= MATERIAL)]
    return float(hurting[0] if len(hurting) else model.radii[-1])


def _net_score(found: Findings, figure: Figure, clean_fpr: float | None = None) -> float:
    """The score, less any false-positive rate above the allowed one.

    Without that penalty, a model could seem to have a better recall just by flagging more rows.
    """
    fpr = figure.fpr or clean_fpr or 0
    return figure.value - max(fpr - found.study.max_fpr, 0)
