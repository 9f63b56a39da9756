"""Each row's cheapest evasion of a fitted model."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from blunt._runtime import execution
from blunt._types import Floats
from blunt.budgets.budget import Budget, resized
from blunt.budgets.fitting import fit_budget
from blunt.evasion import by_members
from blunt.evasion.bracket import OUT_OF_TIME
from blunt.evasion.cheapest import CheapestAttacks
from blunt.evasion.cost_result import EvasionCost
from blunt.evasion.evaluation import Evaluation, evaluated
from blunt.evasion.metrics import SCORES_OF_LABELS, scoring_name
from blunt.evasion.options import Options
from blunt.evasion.spending import at_stake, median_cost

_NODE_LIMIT = "the costs of {rows} rows were not settled within the limit; raise queries"


def evasion_cost(
    model: Any, X: Any, y: Any = None, budget: Budget | None = None, **options: Any
) -> EvasionCost:
    """For each row, the least that an attacker must spend to fool the model on it.

    Wherever `robust_score` is exact, each cost has a proved lower end. That equals the upper end if
    everything moves in whole steps, and is otherwise within 1% of it. For other models, the upper
    end comes from shrinking the attacks of a search, and the lower end is 0. This is the minimal
    evasion of Kantchelian, Tygar and Joseph (2016), in the budget's own norm or money.

    Args:
        model: A fitted model of any kind that `robust_score` takes.
        X: The rows, as the model takes them, or a torch `DataLoader` of rows and labels.
        y: The rows' labels, unless a loader has them.
        budget: How a row may move. Its radius is the cap on what a row may spend.
        **options: Any keyword argument of `robust_score`. The score must depend only on labels,
            as accuracy and recall do. The ceiling is worked out only with `ceiling=True`.

    Returns:
        An `EvasionCost`, with the two ends of each row's cost, the cheapest attacks, and the score
        at every radius.

    Example:
        >>> import blunt
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> X = [[0], [1], [4], [9]]
        >>> y = [0, 0, 1, 1]
        >>> model = DecisionTreeClassifier().fit(X, y)
        >>> cost = blunt.evasion_cost(model, X, y, blunt.Budget(5, norm="l1", integer=True))
        >>> cost.upper.tolist()
        [3.0, 2.0, 2.0, inf]
        >>> cost.score_at(2)
        (0.5, 0.5)
    """
    with costed(model, X, y, budget, Options(**{"ceiling": False, **options})) as costs:
        return costs.result


@dataclass(frozen=True)
class Costs:
    """The result of `evasion_cost`, with the work behind it that reports need."""

    at_cap: Evaluation  # the attack at the budget's full radius
    points: Floats  # the cheapest attack on each row
    result: EvasionCost


@contextmanager
def costed(model: Any, X: Any, y: Any, budget: Any, options: Options) -> Iterator[Costs]:
    """Find each row's cheapest attack, and yield the `Costs`.

    As with `evaluated`, further work inside the `with` block keeps to the same limits.
    """
    if options.scoring is not None and options.scoring not in SCORES_OF_LABELS:
        raise ValueError(
            f"a cost is that of changing a row's label, which {scoring_name(options.scoring)} does "
            f"not count; use one of {', '.join(SCORES_OF_LABELS)}"
        )
    with evaluated(model, X, y, budget, options, sparsely=True) as evaluation:
        evaluation.metric.require_classes(evaluation.target)
        cheapest = CheapestAttacks(evaluation)
        cheapest.narrow()
        yield Costs(at_cap=evaluation, points=cheapest.points, result=_result(evaluation, cheapest))


def with_ample_cap(budget: Budget, X: Any, y: Any, sample_weight: Any) -> Budget:
    """The budget, with a round radius that buys every action and the values of any other row."""
    fitted = fit_budget(resized(budget, 1.0), X, y, sample_weight, for_model=True, min_classes=1)
    enough = fitted.hiding_free().meetings.closing_radius()
    enough += sum(action["fee"] for action in (budget.actions or {}).values())
    if enough == 0:
        return budget
    unit = 10.0 ** math.floor(math.log10(enough))
    # The closing radius has a little to spare, which is no reason to round up.
    cap = math.ceil(enough / unit - 0.01) * unit
    return resized(budget, float(f"{cap:g}"))  # formatting turns 0.30000000000000004 into 0.3


def _why_unsettled(evaluation: Evaluation, unsettled: int, finished: bool) -> str | None:
    """Why the costs of this many rows are not settled. None if there are no such rows."""
    if not unsettled:
        return None
    prepared = evaluation.prepared
    if not finished:
        template = OUT_OF_TIME
    elif prepared.method == by_members.METHOD:
        template = by_members.APART
    elif prepared.proves:
        template = _NODE_LIMIT
    else:
        return evaluation.result.reason or prepared.obstacle or "a search proves no lower end"
    return template.replace("{rows}", f"{unsettled:,}")


def _result(evaluation: Evaluation, cheapest: CheapestAttacks) -> EvasionCost:
    budget = evaluation.target.budget
    at_cap = evaluation.result
    unsettled = int(cheapest.unsettled.sum())
    limits = execution.current()
    had_time = at_cap.finished and limits.finished and limits.seconds_left() > 0
    finished = not unsettled or had_time
    is_fooled = np.isfinite(cheapest.upper) & (evaluation.status != "missed")
    counted = at_stake(evaluation)
    return EvasionCost(
        cap=budget.radius,
        median=median_cost(cheapest.upper[counted], budget.data.weight[counted]),
        scoring=at_cap.scoring,
        clean_score=at_cap.clean_score,
        ceiling=at_cap.ceiling,
        threshold=at_cap.threshold,
        method=at_cap.method,
        unsettled=unsettled,
        reason=_why_unsettled(evaluation, unsettled, finished),
        finished=finished,
        notes=at_cap.notes,
        budget=at_cap.budget,
        lower=np.clip(cheapest.safe_up_to, 0, cheapest.upper),
        upper=cheapest.upper,
        status=np.where(is_fooled, "fooled", evaluation.status),
        X=budget.as_input(np.arange(len(budget.points)), cheapest.points),
        _metric=vars(evaluation.metric.of_labels(evaluation.target)),
        _safe_up_to=cheapest.safe_up_to,
        _has_proofs=evaluation.prepared.proves,
    )
