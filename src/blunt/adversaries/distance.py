"""The distance that the adversaries shrink."""

from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from blunt._checks import fraction, is_number
from blunt._runtime.execution import Execution, OutOfTime
from blunt.adversaries.attack import Attack
from blunt.budgets.budget import Budget, Names, Scale
from blunt.budgets.fitting import fitted_within
from blunt.data.dataset import Dataset
from blunt.solvers.costs import Cost
from blunt.solvers.transport.plan import Plan
from blunt.solvers.transport.solve import transport_between_classes


def wasserstein(
    X: Any,
    y: Any,
    *,
    order: int = 2,
    sample_weight: ArrayLike | None = None,
    scale: Scale = None,
    ignore: Names = (),
    one_hot: Mapping[str, Iterable[Any]] | None = None,
    tol: float = 1e-6,
    start: Attack | None = None,
    time_limit: float | None = None,
    n_jobs: int | None = None,
    max_memory: float | str | None = None,
    client: Any = None,
    device: Any = None,
) -> float:
    """The Wasserstein distance between two classes, each of total mass 1.

    That is (min over plans of the mean of ‖x - x'‖₂ ** order) ** (1 / order). For `order=2` its
    square is what `attack` calls `cost`. With more than two classes, the mean over their pairs is
    taken before the root.

    Args:
        X: The rows, as in `attack`.
        y: Their labels.
        order: 1 for W1, or 2 for W2.
        sample_weight: Each row's share of its class.
        scale: As in `Budget`.
        ignore: As in `Budget`.
        one_hot: As in `Budget`.
        tol: The relative duality gap at which the transport problem counts as solved.
        start: A result of `attack` on the same rows and weights. Its pairing saves time.
        time_limit: Seconds after which to give up.
        n_jobs: As in `attack`.
        max_memory: As in `attack`.
        client: As in `attack`.
        device: As in `attack`.

    Returns:
        The distance, in the units of `scale`.

    Raises:
        ConvergenceError: Time ran out.

    Example:
        >>> import blunt
        >>> round(blunt.wasserstein([[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]), 3)
        2.0
    """
    if not is_number(order) or order not in (1, 2):
        raise ValueError(f"order must be 1 or 2; got {order!r}")
    fraction("tol", tol)
    execution = Execution.of(time_limit, n_jobs, max_memory, client, device)
    no_move = Budget(0, scale=scale, ignore=ignore, one_hot=one_hot)
    with fitted_within(execution, no_move, X, y, sample_weight) as at_rest:
        starts = None if start is None else _plans_of(start, at_rest.data, order)
        plans = transport_between_classes(at_rest, cost=Cost(int(order)), tol=tol, starts=starts)
    if not all(plan.converged for plan in plans):
        raise OutOfTime
    return float(fmean(plan.cost for plan in plans) ** (1 / order))


def _plans_of(start: Attack, data: Dataset, order: int) -> list[Plan] | None:
    """The attack's transport plans, as a start for W2. For W1 they are no help, so it is None."""
    is_on_these_rows = (
        isinstance(start, Attack)
        and start.source[-1] == len(data.codes) - 1
        and np.array_equal(np.ravel(start.y), data.labels[start.source])
        and np.allclose(np.bincount(start.source, start.weight), data.weight, rtol=1e-9, atol=0)
    )
    if not is_on_these_rows:
        raise ValueError("start must be an Attack on these rows, labels and weights; leave it out")
    return start._plans if order == 2 else None
