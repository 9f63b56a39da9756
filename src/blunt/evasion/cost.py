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

    Wherever `robust_score` is exact, each cost has a proved lower end. It equals the upper end if
    everything moves in whole steps, and is otherwise within 1%. For other models the attacks of a
    search are shrunk, and the lower end is 0. This is the minimal evasion of Kantchelian, Tygar
    and Joseph (2016), in the budget's own norm or money.

    Args:
        model: As in `robust_score`, and so are `X` and `y`.
        budget: How a row may move. Its radius is the cap on what a row may spend.
        **options: Those of `robust_score`. The score must be one of labels, such as accuracy or
            recall. The ceiling is worked out only with `ceiling=True`.

    Returns:
        The two ends of each row's cost, the cheapest attacks, and the score at every radius.

    Example:
        >>> import blunt
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> X, y = [[0], [1], [4], [9]], [0, 0, 1, 1]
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
    at_cap: Evaluation
    points: Floats  # the cheapest attack on each row
    result: EvasionCost


@contextmanager
def costed(model: Any, X: Any, y: Any, budget: Any, options: Options) -> Iterator[Costs]:
    """As `evaluated`: whatever is done with it inside keeps to the same limits."""
    if options.scoring is not None and options.scoring not in SCORES_OF_LABELS:
        raise ValueError(
            f"a cost is that of changing a row's label, which {scoring_name(options.scoring)} does "
            f"not count; use one of {', '.join(SCORES_OF_LABELS)}"
        )
    with evaluated(model, X, y, budget, options, sparsely=True) as found:
        found.metric.require_classes(found.target)
        cheapest = CheapestAttacks(found)
        cheapest.narrow()
        yield Costs(found, cheapest.points, _result(found, cheapest))


def with_ample_cap(budget: Budget, X: Any, y: Any, sample_weight: Any) -> Budget:
    """The budget, with a round radius that buys every action and the values of any other row."""
    fitted = fit_budget(resized(budget, 1.0), X, y, sample_weight, for_model=True, min_classes=1)
    enough = fitted.hiding_free().meetings.closing_radius()
    enough += sum(action["fee"] for action in (budget.actions or {}).values())
    if enough == 0:
        return budget
    unit = 10.0 ** math.floor(math.log10(enough))
    # The closing radius has a little to spare, which is no reason to round up.
    return resized(budget, float(f"{math.ceil(enough / unit - 0.01) * unit:g}"))


def _result(found: Evaluation, cheapest: CheapestAttacks) -> EvasionCost:
    budget = found.target.budget
    at_cap = found.result
    unsettled = int(cheapest.unsettled.sum())
    allowed = execution.current()
    had_time = at_cap.finished and allowed.finished and allowed.seconds_left() > 0
    finished = not unsettled or had_time
    reason = None
    if not finished:
        reason = OUT_OF_TIME.replace("{rows}", f"{unsettled:,}")
    elif unsettled and found.prepared.method == by_members.METHOD:
        reason = by_members.APART.replace("{rows}", f"{unsettled:,}")
    elif unsettled and found.prepared.proves:
        reason = _NODE_LIMIT.replace("{rows}", f"{unsettled:,}")
    elif unsettled:
        reason = found.result.reason or found.prepared.obstacle or "a search proves no lower end"
    is_fooled = np.isfinite(cheapest.upper) & (found.status != "missed")
    counted = at_stake(found)
    return EvasionCost(
        cap=budget.radius,
        median=median_cost(cheapest.upper[counted], budget.data.weight[counted]),
        scoring=at_cap.scoring,
        clean_score=at_cap.clean_score,
        ceiling=at_cap.ceiling,
        threshold=at_cap.threshold,
        method=at_cap.method,
        unsettled=unsettled,
        reason=reason,
        finished=finished,
        notes=at_cap.notes,
        budget=at_cap.budget,
        lower=np.clip(cheapest.safe_up_to, 0, cheapest.upper),
        upper=cheapest.upper,
        status=np.where(is_fooled, "fooled", found.status),
        X=budget.as_input(np.arange(len(budget.points)), cheapest.points),
        _metric=vars(found.metric.of_labels(found.target)),
        _safe_up_to=cheapest.safe_up_to,
        _has_proofs=found.prepared.proves,
    )
