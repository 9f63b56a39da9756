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
    square is what `attack` calls `cost`. `scale`, `ignore` and `one_hot` are as in `Budget`, and
    `tol` as in `Monge`. With more than two classes, the mean over their pairs is taken before
    the root. The limits are those of `attack`. `start` is an attack on the same rows and weights,
    whose pairing then saves time.

    Raises:
        ConvergenceError: Time ran out.
    """
    if not is_number(order) or order not in (1, 2):
        raise ValueError(f"order must be 1 or 2; got {order!r}")
    fraction("tol", tol)
    execution = Execution.of(time_limit, n_jobs, max_memory, client, device)
    with fitted_within(
        execution, Budget(0, scale=scale, ignore=ignore, one_hot=one_hot), X, y, sample_weight
    ) as at_rest:
        starts = None if start is None else _plans_of(start, at_rest.data, order)
        plans = transport_between_classes(at_rest, cost=Cost(int(order)), tol=tol, starts=starts)
    if not all(plan.converged for plan in plans):
        raise OutOfTime
    return float(fmean(plan.cost for plan in plans) ** (1 / order))


def _plans_of(start: Attack, data: Dataset, order: int) -> Any:
    is_same = isinstance(start, Attack) and start.source[-1] == len(data.codes) - 1
    if not (
        is_same
        and np.array_equal(np.ravel(start.y), data.labels[start.source])
        and np.allclose(np.bincount(start.source, start.weight), data.weight, 1e-9, 0)
    ):
        raise ValueError("start must be an Attack on these rows, labels and weights; leave it out")
    return start._plans if order == 2 else None
