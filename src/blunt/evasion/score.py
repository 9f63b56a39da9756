"""A fitted model's score when every row is attacked within the budget."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from blunt._checks import count
from blunt._display import Readable
from blunt._messages import warn
from blunt._public import public
from blunt.budgets.advice import advise
from blunt.budgets.budget import Budget, names_in
from blunt.budgets.fitting import fit_budget
from blunt.certificates.wording import blind_to, down, up
from blunt.evasion.adapter import Adapted, adapt, is_random
from blunt.evasion.attacks import search, strongest_attack
from blunt.evasion.attacks.base import Effort
from blunt.evasion.ceiling import ceiling_of
from blunt.evasion.metrics import metric_for
from blunt.evasion.modules import restoring_buffers
from blunt.evasion.outputs import Output, OutputMismatch
from blunt.evasion.target import Target
from blunt.evasion.worst import WorstSoFar

_RANDOM = "the model's output for a row changes from call to call"
_ROUNDING = 1e-6  # of a mean of float32 losses


@public
@dataclass(frozen=True, eq=False, kw_only=True)
class RobustScore(Readable):
    """What is left of a model's score under attack. Higher is better.

    The true worst case lies between `certified` and `score`.

    Attributes:
        score: The model's own score on the rows in `X`, which are within the budget.
        certified: No attack within the budget gives less. None if nothing is proved.
        exact: Whether the two meet.
        reason: Why they do not, and what would make them. None if they do.
        clean_score: The score on the rows as they came.
        ceiling: No model scores more on these rows under its worst attack, unless it reads the
            budget's ignored columns. None if the floor says nothing of this score.
        scoring: The name of the score.
        method: "linear", "trees", "gradient" or "search".
        unsettled: How many rows an exact method left open. `certified` counts them at their worst.
        output: What a function's or a module's outputs were taken to be. None for a classifier.
        notes: Which columns and classes move, what was assumed, and any warnings about the input.
        budget: The budget, with the units that it had on these rows.
        X: The attacking rows, one for each row, in the container and the types that came in.
    """

    score: float
    certified: float | None = None
    exact: bool
    reason: str | None = None
    clean_score: float
    ceiling: float | None
    scoring: str
    method: str
    unsettled: int
    output: str | None = None
    notes: tuple[str, ...] = field(default=(), repr=False)
    budget: Budget = field(repr=False)
    X: Any = field(repr=False)

    def __str__(self) -> str:
        kind = "exact" if self.exact else "an upper estimate"
        if not self.exact and self.certified is not None:
            kind += f", and at least {down(self.certified, 4)}"
        text = (
            f"{self.scoring} {self.clean_score:.4f} clean, {self.score:.4f} under attack ({kind})"
        )
        if self.ceiling is not None:
            ignored = blind_to(names_in(self.budget, "ignore"))
            text += f"; no model{ignored} passes {up(self.ceiling, 4)}"
        if self.output is not None:
            text += f". Outputs are read as {self.output}"
        return text if self.reason is None else f"{text}. Not exact: {self.reason}"


def robust_score(
    model: Any,
    X: Any,
    y: Any,
    budget: Budget,
    *,
    scoring: Any = "accuracy",
    sample_weight: ArrayLike | None = None,
    output: Output | None = None,
    method: Literal["auto", "search"] = "auto",
    queries: int = 4000,
    ceiling: bool = True,
    random_state: int | None = 0,
) -> RobustScore:
    """Attack a fitted model on each row, with the strongest method that suits it, and score it.

    Neither the model nor the rows are changed.

    Args:
        model: A fitted scikit-learn-style classifier, a torch module, or a function from rows to
            scores. The last two take the labels 0, 1, ...
        X: The rows, as the model takes them.
        y: Their labels. One class is enough.
        budget: How far a row may move. A scale of "range" or "std" is taken from these rows.
        scoring: As in scikit-learn.
        sample_weight: Each row's weight in the score.
        output: What a module or a function returns: "logits", "probabilities" or
            "log-probabilities". By default it is judged from the values, and the result says how.
        method: "search" asks the model for nothing but predictions, whatever it is.
        queries: About how many predictions the search may spend on a row. The limit of an exact
            method grows in proportion.
        ceiling: Whether to work out the ceiling.
        random_state: Seeds the search and the random starts.
    """
    if method not in ("auto", "search"):
        raise ValueError(f"method must be 'auto' or 'search'; got {method!r}")
    effort = Effort(count("queries", queries), np.random.default_rng(random_state))
    fitted = fit_budget(budget, X, y, sample_weight, for_model=True, min_classes=1)
    notes = advise(fitted)
    options = scoring, sample_weight is not None, method == "search", ceiling, effort
    with restoring_buffers(model):
        try:
            result = _score(adapt(model, X, fitted, output), *options)
        except OutputMismatch:  # only the clean rows' outputs looked like probabilities
            if output is not None:
                raise
            result = _score(adapt(model, X, fitted, "logits"), *options)
    return replace(result, notes=notes + result.notes)


def _score(
    model: Adapted,
    scoring: Any,
    weighted: bool,
    search_only: bool,
    with_ceiling: bool,
    effort: Effort,
) -> RobustScore:
    fitted, notes = model.budget, list(model.notes)
    metric = metric_for(
        scoring, model.classifier.classes_, fitted.data.weight if weighted else None
    )
    target, everyone = (
        Target(model.classifier, fitted, metric.response),
        np.arange(len(fitted.points)),
    )

    def score_at(points: Any) -> float:
        return metric(target.model, fitted.as_input(everyone, points), target)

    clean_score = score_at(fitted.points)
    if random := is_random(target):
        notes.append(f"T{_RANDOM[1:]}, so an attack that worked once may not work again.")
        warn(notes[-1])
    worst = WorstSoFar(target, labels_only=metric.labels_only)
    ceiling = ceiling_of(metric.name, worst) if with_ceiling and isinstance(scoring, str) else None
    outcome = (
        search.run(None, worst, effort)
        if search_only or random
        else strongest_attack(worst, effort)
    )
    score = score_at(worst.points)

    certified, reason = None, _RANDOM if random else outcome.reason
    described = outcome.least_margins is not None
    if not metric.is_monotone and not random:
        reason = f"each row's own worst case is not known to be the worst case of {metric.name}"
    elif not random and (described or metric.labels_only or not worst.open.any()):
        certified = metric.lower_bound(worst, score, outcome.least_margins)
        if certified >= score - (_ROUNDING if metric.response == "probability" else 1e-12):
            certified = score
        elif not described:
            certified = None
        reason = (
            reason or "the mean is also over the classes that no row has but that are predicted"
        )
    if ceiling is not None and score > ceiling + _ROUNDING:
        notes.append(
            "No ceiling is given, since the model tells rows apart by more than their features."
        )
        ceiling = None
    return RobustScore(
        score=score,
        certified=certified,
        exact=certified == score,
        reason=None if certified == score else reason,
        clean_score=clean_score,
        ceiling=None if ceiling is None else max(ceiling, score),
        scoring=metric.name,
        method=outcome.method,
        unsettled=int(worst.open.sum()) if described and certified != score else 0,
        output=model.output,
        notes=tuple(notes),
        budget=fitted.to_budget(),
        X=fitted.as_input(everyone, worst.points),
    )
