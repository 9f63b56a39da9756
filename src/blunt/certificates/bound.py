"""Bounds the loss of a class of models on rows that an adversary has already moved.

The bound is the main theorem of Cranko et al. (2019), "Monge blunts Bayes": no model of the class
has a loss below ℓ° - β/2. ℓ° is the blunt loss, and β is the most that a model's canonical score
can tell the classes apart.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from blunt._checks import fraction
from blunt._display import Readable
from blunt._public import public
from blunt._runtime.execution import Execution
from blunt._types import Floats
from blunt.budgets.budget import Budget, Names, Scale, spelt_out
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.fitting import fit_budget, fitted_within
from blunt.certificates.models import Lipschitz, RKHSBall, canonical_scores
from blunt.data.dataset import Dataset
from blunt.losses import Link, ProperLoss, proper_loss
from blunt.pairwise.mmd import gamma_or_default, kernel_features, mmd
from blunt.solvers.costs import Cost
from blunt.solvers.transport.solve import transport

Models = Lipschitz | RKHSBall | Sequence[Any]
Losses = str | ProperLoss | Sequence[str | ProperLoss]


@public
@dataclass(frozen=True, kw_only=True)
class Bound(Readable):
    """A lower bound on the loss of a class of models, from `bound` or `best_bound`.

    If several losses were given, the figures are those of the loss with the largest `epsilon`.

    Attributes:
        beta: The most that a model's canonical score can tell the classes apart, on average.
        lower: No model in the class has a lower loss: max(0, blunt_loss - beta / 2).
        epsilon: The least ε at which the class is shown to be ε-defeated, for every loss given:
            no model has a loss below (1 - ε)·blunt_loss. At 1, nothing is shown.
        loss: The name of the loss.
        blunt_loss: The loss of a model that always says 1/2.
        baseline: The loss of the best constant model at the data's own share of positives (or at
            `prior`, for given models).
        prior: The weight of the positive class in the loss that `lower` bounds.
        balanced: Whether that is 1/2, as it always is for `Lipschitz` and `RKHSBall`.
        distance: W1 for `Lipschitz`, the MMD for `RKHSBall`, None for given models.
        best: From `best_bound`, the position of the attack that gave this bound.
        converged: False if the time limit was reached. The bound then still holds, but `distance`
            may be too long, and `lower` too low.

    Example:
        >>> import blunt
        >>> result = blunt.bound([[0.0], [1.0]], [0, 1], blunt.Lipschitz(1))
        >>> round(result.distance, 3), round(result.beta, 3), round(result.lower, 3)
        (1.0, 0.5, 0.443)
    """

    beta: float
    lower: float
    epsilon: float
    loss: str
    blunt_loss: float
    baseline: float
    prior: float
    balanced: bool
    distance: float | None
    best: int | None = None
    converged: bool = True


class Attacked(Protocol):
    """The part of `blunt.Attack` that a bound needs."""

    @property
    def X(self) -> Any: ...
    @property
    def y(self) -> Any: ...
    @property
    def weight(self) -> Floats: ...
    @property
    def budget(self) -> Budget: ...


def bound(
    X: Any,
    y: Any,
    models: Models,
    *,
    loss: Losses = "log",
    sample_weight: ArrayLike | None = None,
    scale: Scale = None,
    ignore: Names = (),
    prior: float | None = None,
    link: str | Link | None = None,
) -> Bound:
    """A lower bound on the loss of a class of models on these rows, of two classes.

    For rows from `attack`, it bounds the adversarial loss on the clean rows. Pass their `weight`
    and their budget's `scale` and `ignore` too, or use `best_bound`, which does that for you.
    This is the main theorem of Cranko et al. (2019), "Monge blunts Bayes".

    Args:
        X: The rows.
        y: Their labels. The one that sorts last is positive.
        models: `Lipschitz(K)`, `RKHSBall(kernel, R)`, or a list of fitted models or functions.
        loss: A loss, or a list of symmetric losses to defeat at once.
        sample_weight: Each row's weight.
        scale: The units in which K and the kernel measure distance, as in `Budget`.
        ignore: Columns that play no part in that distance.
        prior: For given models, the weight of the positive class. By default it is the data's.
        link: For given models, the link between a probability and what their `decision_function`
            or their call returns. By default `predict_proba` is used, and a function must return
            probabilities.

    Returns:
        The bound, with the distance between the classes that it follows from.

    Example:
        >>> import blunt
        >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]
        >>> round(blunt.bound(X, y, blunt.Lipschitz(1)).lower, 3)
        0.193
    """
    at_rest = fit_budget(Budget(0, scale=scale, ignore=ignore), X, y, sample_weight)
    return _bound(at_rest, models, _losses(loss), prior, link)


def best_bound(
    attacks: Iterable[Attacked],
    models: Models,
    *,
    loss: Losses = "log",
    prior: float | None = None,
    link: str | Link | None = None,
    time_limit: float | None = None,
    n_jobs: int | None = None,
    max_memory: float | str | None = None,
    client: Any = None,
    device: Any = None,
) -> Bound:
    """The strongest `bound` among several results of `attack` on the same data and budget.

    Args:
        attacks: Results of `attack`, such as one for each adversary.
        models: As in `bound`.
        loss: As in `bound`.
        prior: As in `bound`.
        link: As in `bound`.
        time_limit: Seconds after which to stop. A Lipschitz bound is then still true, but not
            `converged`. A kernel bound raises `ConvergenceError`.
        n_jobs: As in `attack`.
        max_memory: As in `attack`.
        client: As in `attack`. Only a Lipschitz bound can use it.
        device: As in `attack`. Only a Lipschitz bound can use it.

    Returns:
        A bound on the adversarial loss on the clean rows. Its `best` says which attack gave it.

    Example:
        >>> import blunt
        >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]
        >>> adversaries = [blunt.Mixup(strength=0.1), blunt.Monge()]
        >>> attacks = [blunt.attack(X, y, blunt.Budget(0.5), adversary=a) for a in adversaries]
        >>> result = blunt.best_bound(attacks, blunt.Lipschitz(1))
        >>> result.best, round(result.lower, 3)
        (1, 0.443)
    """
    execution = Execution.of(time_limit, n_jobs, max_memory, client, device)
    if not isinstance(models, Lipschitz) and (client is not None or device is not None):
        raise ValueError("only a Lipschitz bound runs on a cluster or a device; leave that out")
    if not isinstance(attacks, Iterable):
        raise ValueError("attacks must be a list of results of blunt.attack, such as [moved]")
    scales = []
    bounds: list[Bound] = []
    for position, moved in enumerate(attacks):
        budget = moved.budget
        _check_free_columns(budget, models)
        scales.append(budget.scale)
        if budget.scale != scales[0]:
            raise ValueError("the attacks use different units; make them with one budget")
        at_rest = Budget(0, scale=budget.scale, ignore=spelt_out(budget, "ignore", "free"))
        with fitted_within(execution, at_rest, moved.X, moved.y, moved.weight) as fitted:
            result = _bound(fitted, models, _losses(loss), prior, link)
        bounds.append(replace(result, best=position))
    if not bounds:
        raise ValueError("attacks is empty; give at least one result of blunt.attack")
    return min(bounds, key=_unclipped_epsilon)


def _check_free_columns(budget: Budget, models: Models) -> None:
    """A bound leaves free columns out. Refuse the budgets for which that is not sound."""
    if not budget.free:
        return
    if budget.movers and isinstance(models, RKHSBall):
        raise ValueError(
            "a kernel bound is not sound with free columns when a class stays still; bound "
            "Lipschitz models, or use blunt.floor"
        )
    if budget.derived:
        raise ValueError(
            "a bound leaves free columns out, which a derived one may read; use blunt.floor"
        )
    if budget.rules:
        raise ValueError(
            "a bound leaves free columns out, though a rule may limit them; use blunt.floor"
        )


def _losses(loss: Losses) -> list[ProperLoss]:
    """One loss or several, as a list."""
    is_several = isinstance(loss, Iterable) and not isinstance(loss, str)
    given: Any = loss if is_several else [loss]
    losses = [proper_loss(each) for each in given]
    if not losses:
        raise ValueError("loss is empty; give at least one")
    asymmetric = [each.name for each in losses if not each.symmetric]
    if len(losses) > 1 and asymmetric:
        raise ValueError(
            f"the loss {asymmetric[0]!r} is not symmetric; bound it in a call of its own"
        )
    return losses


def _bound(
    at_rest: FittedBudget,
    models: Models,
    losses: list[ProperLoss],
    prior: float | None,
    link: str | Link | None,
) -> Bound:
    """The weakest of the bounds for these losses. `at_rest` holds the rows, at radius 0."""
    at_rest.data.require_two_classes()
    if isinstance(models, Lipschitz | RKHSBall):
        if prior not in (None, 0.5) or link is not None:
            raise ValueError(
                f"{type(models).__name__} bounds the class-balanced loss of canonical scores, so "
                "prior and link do not apply; for other weights use blunt.floor"
            )
        bounds = _bounds_for_class(at_rest, models, losses)
    else:
        bounds = _bounds_for_given_models(at_rest.data, models, losses, prior, link)
    return max(bounds, key=_unclipped_epsilon)


def _unclipped_epsilon(result: Bound) -> float:
    """`epsilon` before it is clipped to [0, 1], so that even weak bounds can be ranked."""
    return result.beta / (2 * result.blunt_loss)


def _bounds_for_class(
    at_rest: FittedBudget, models: Lipschitz | RKHSBall, losses: list[ProperLoss]
) -> list[Bound]:
    """A bound for each loss. The classes' mean scores differ by at most K·W1, or R·MMD."""
    if isinstance(models, Lipschitz):
        # A plan's cost is never below W1, so the solver's tolerance cannot overstate the bound.
        plan = transport(at_rest, cost=Cost(1), tol=1e-6)
        distance = plan.cost
        converged = plan.converged
        separation = models.K * distance / 2
    else:
        distance = _mmd_between_classes(at_rest, models)
        converged = True
        separation = models.R * distance / 2
    return [
        _bound_from_separation(
            loss,
            separation,
            prior=0.5,
            baseline_prior=_positive_share(at_rest.data),
            distance=distance,
            converged=converged,
        )
        for loss in losses
    ]


def _mmd_between_classes(at_rest: FittedBudget, models: RKHSBall) -> float:
    data = at_rest.data
    gamma = gamma_or_default(models.gamma, data.points)
    if data.has_missing.any():
        raise ValueError(
            "a kernel has no value for a missing cell; fill the cells, or bound Lipschitz models"
        )
    signed_weights = _shares_within_class(data) * np.where(data.codes == 1, 1, -1)
    return mmd(kernel_features(at_rest, data.points), signed_weights, models.kernel, gamma)


def _bounds_for_given_models(
    data: Dataset,
    models: Any,
    losses: list[ProperLoss],
    prior: float | None,
    link: str | Link | None,
) -> list[Bound]:
    """A bound for each loss, from the model whose scores best separate the classes."""
    prior = _positive_share(data) if prior is None else fraction("prior", prior)
    signed_weights = _shares_within_class(data) * np.where(data.codes == 1, prior, prior - 1)
    given = list(models) if isinstance(models, list | tuple) else [models]
    if not given:
        raise ValueError("models is empty; give at least one fitted model")
    bounds = []
    for loss in losses:
        scores = (canonical_scores(model, data, loss, link) for model in given)
        separation = max(float(signed_weights @ each) for each in scores)
        bounds.append(_bound_from_separation(loss, separation, prior=prior, baseline_prior=prior))
    return bounds


def _shares_within_class(data: Dataset) -> Floats:
    """The rows' weights, scaled to sum to 1 in each of the two classes."""
    return 2 * data.shares(balanced=True)


def _positive_share(data: Dataset) -> float:
    """The positive class's share of the total weight."""
    return float(data.shares() @ (data.codes == 1))


def _bound_from_separation(
    loss: ProperLoss,
    separation: float,
    *,
    prior: float,
    baseline_prior: float,
    distance: float | None = None,
    converged: bool = True,
) -> Bound:
    """The paper's bound, given a `separation` that no model of the class exceeds.

    A model's separation is prior·(its mean score on the positives) - (1 - prior)·(its mean score on
    the negatives).
    """
    risk_at_0, risk_at_1, baseline = loss.bayes_risk([0, 1, baseline_prior]).tolist()
    beta = separation + 2 * prior * risk_at_1 + 2 * (1 - prior) * risk_at_0
    epsilon = beta / (2 * loss.blunt_loss)
    return Bound(
        beta=beta,
        lower=max(0.0, loss.blunt_loss - beta / 2),
        epsilon=min(max(epsilon, 0.0), 1.0),
        loss=loss.name,
        blunt_loss=loss.blunt_loss,
        baseline=baseline,
        prior=prior,
        balanced=abs(prior - 0.5) < 1e-12,
        distance=distance,
        converged=converged,
    )
