"""The paper's main theorem: loss >= ℓ° - β/2, on data that an adversary has already moved."""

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
from blunt.losses import Link, ProperLoss, proper_loss
from blunt.pairwise.mmd import gamma_or_default, kernel_features, mmd
from blunt.solvers.costs import Cost
from blunt.solvers.transport.solve import transport

Models = Lipschitz | RKHSBall | Sequence[Any]
Losses = str | ProperLoss | Sequence[str | ProperLoss]


@public
@dataclass(frozen=True, kw_only=True)
class Bound(Readable):
    """What the theorem gives. With several losses, the figures are those of the hardest to defeat.

    Attributes:
        beta: The most that a model's canonical score can tell the classes apart, on average.
        lower: No model in the class has a lower loss: max(0, blunt_loss - beta / 2).
        epsilon: The least ε at which the class is shown to be ε-defeated, for every loss given.
            At 1, nothing is shown.
        loss: The name of the loss.
        blunt_loss: The loss of a model that always says 1/2.
        baseline: The loss of the best constant model at the data's own share of positives (or at
            `prior`, for given models).
        prior: The weight of the positive class in the loss that `lower` bounds.
        balanced: Whether that is 1/2, as it always is for `Lipschitz` and `RKHSBall`.
        distance: W1 for `Lipschitz`, the MMD for `RKHSBall`, None for given models.
        best: From `best_bound`, the position of the attack that gave this bound.
        converged: False if `time_limit` cut in. Then `distance` is too long, and `lower` too low.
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
    and their budget's `scale` and `ignore` too, or use `best_bound`, which does.

    Args:
        X: The rows.
        y: Their labels. The one that sorts last is positive.
        models: `Lipschitz(K)`, `RKHSBall(kernel, R)`, or a list of fitted models or functions.
        loss: A loss, or a list of symmetric losses to defeat at once.
        sample_weight: Each row's weight.
        scale: The units in which K and the kernel measure distance, as in `Budget`.
        ignore: Columns that play no part in that distance.
        prior: For given models, the weight of the positive class. By default it is the data's.
        link: For given models, the link that their `decision_function` or call is on. By default
            `predict_proba` is used, and a function must return probabilities.
    """
    at_rest = fit_budget(Budget(0, scale=scale, ignore=ignore), X, y, sample_weight)
    return _bound(at_rest, models, _losses(loss), prior, link)


def _bound(
    at_rest: FittedBudget,
    models: Models,
    losses: list[ProperLoss],
    prior: float | None,
    link: str | Link | None,
) -> Bound:
    data, converged = at_rest.data, True
    data.require_two_classes()
    within = 2 * data.shares(balanced=True)
    share = float(data.shares() @ (data.codes == 1))
    if isinstance(models, Lipschitz | RKHSBall):
        if prior not in (None, 0.5) or link is not None:
            raise ValueError(
                f"{type(models).__name__} bounds the class-balanced loss of canonical scores, so "
                "prior and link do not apply; for other weights use blunt.floor"
            )
        size, distance, converged = _size_and_distance(models, at_rest, within)
        prior, gains = 0.5, [size * distance / 2] * len(losses)
    else:
        share = prior = share if prior is None else fraction("prior", prior)
        signed, distance = within * np.where(data.codes == 1, prior, prior - 1), None
        fitted = list(models) if isinstance(models, list | tuple) else [models]
        if not fitted:
            raise ValueError("models is empty; give at least one fitted model")
        gains = [
            max(
                float(signed @ canonical_scores(model, data.container, data, each, link))
                for model in fitted
            )
            for each in losses
        ]
    bounds = (
        _theorem(each, gain, prior, share, distance)
        for each, gain in zip(losses, gains, strict=True)
    )
    return replace(max(bounds, key=_shortfall), converged=converged)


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

    The limits are those of `attack`. If time runs out, a Lipschitz bound is true but not
    `converged`, and a kernel's raises `ConvergenceError`.
    """
    execution, scales = Execution.of(time_limit, n_jobs, max_memory, client, device), []
    if not isinstance(models, Lipschitz) and (client is not None or device is not None):
        raise ValueError("only a Lipschitz bound runs on a cluster or a device; leave that out")
    if not isinstance(attacks, Iterable):
        raise ValueError("attacks must be a list of results of blunt.attack, such as [moved]")
    bounds: list[Bound] = []
    for k, moved in enumerate(attacks):
        budget = moved.budget
        if budget.free and budget.movers and isinstance(models, RKHSBall):
            raise ValueError(
                "a kernel bound is not sound with free columns when a class stays still; bound "
                "Lipschitz models, or use blunt.floor"
            )
        if budget.free and budget.derived:
            raise ValueError(
                "a bound leaves free columns out, which a derived one may read; use blunt.floor"
            )
        if budget.free and budget.rules:
            raise ValueError(
                "a bound leaves free columns out, though a rule may limit them; use blunt.floor"
            )
        scales.append(budget.scale)
        if scales[0] != budget.scale:
            raise ValueError("the attacks use different units; make them with one budget")
        at_rest = Budget(0, scale=budget.scale, ignore=spelt_out(budget, "ignore", "free"))
        with fitted_within(execution, at_rest, moved.X, moved.y, moved.weight) as fitted:
            found = _bound(fitted, models, _losses(loss), prior, link)
        bounds.append(replace(found, best=k))
    if not bounds:
        raise ValueError("attacks is empty; give at least one result of blunt.attack")
    return min(bounds, key=_shortfall)


def _shortfall(result: Bound) -> float:
    """Epsilon before it is cut to [0, 1]."""
    return result.beta / (2 * result.blunt_loss)


def _losses(loss: Losses) -> list[ProperLoss]:
    several = isinstance(loss, Iterable) and not isinstance(loss, str)
    losses = [proper_loss(each) for each in (loss if several else [loss])]  # type: ignore
    if not losses:
        raise ValueError("loss is empty; give at least one")
    if len(losses) > 1 and (odd := [each.name for each in losses if not each.symmetric]):
        raise ValueError(f"the loss {odd[0]!r} is not symmetric; bound it in a call of its own")
    return losses


def _size_and_distance(
    models: Lipschitz | RKHSBall, at_rest: FittedBudget, within: Floats
) -> tuple[float, float, bool]:
    data = at_rest.data
    if isinstance(models, Lipschitz):
        # A plan's cost is never below W1, so the solver's tolerance cannot overstate the bound.
        plan = transport(at_rest, cost=Cost(1), tol=1e-6)
        return models.K, plan.cost, plan.converged
    gamma = gamma_or_default(models.gamma, data.points)
    if data.has_missing.any():
        raise ValueError(
            "a kernel has no value for a missing cell; fill the cells, or bound Lipschitz models"
        )
    signed = np.where(data.codes == 1, within, -within)
    return models.R, mmd(kernel_features(at_rest, data.points), signed, models.kernel, gamma), True


def _theorem(
    loss: ProperLoss, gain: float, prior: float, share: float, distance: float | None
) -> Bound:
    at_zero, at_one, constant = loss.bayes_risk([0, 1, share]).tolist()
    beta = gain + 2 * prior * at_one + 2 * (1 - prior) * at_zero
    return Bound(
        beta=beta,
        lower=max(0.0, loss.blunt_loss - beta / 2),
        epsilon=min(max(beta / (2 * loss.blunt_loss), 0.0), 1.0),
        loss=loss.name,
        blunt_loss=loss.blunt_loss,
        baseline=constant,
        prior=prior,
        balanced=abs(prior - 0.5) < 1e-12,
        distance=distance,
    )
