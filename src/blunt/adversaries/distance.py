"""The distance that the adversaries shrink."""

from statistics import fmean
from typing import Any

from numpy.typing import ArrayLike

from blunt._checks import fraction, is_number
from blunt.geometry.budget import Budget, Names, Scale
from blunt.geometry.fitting import fit_ball
from blunt.solvers.costs import Cost
from blunt.solvers.transport import transport_between_classes
from blunt.tables.arrays import labelled


def wasserstein(
    X: Any,
    y: Any,
    *,
    order: int = 2,
    sample_weight: ArrayLike | None = None,
    scale: Scale = None,
    ignore: Names = (),
    tol: float = 1e-6,
) -> float:
    """The Wasserstein distance between two classes, each of total mass 1.

    That is (min over plans of the mean of ‖x - x'‖₂ ** order) ** (1 / order). For `order=2` its
    square is what `attack` calls `cost`. `scale` and `ignore` are as in `Budget`, and `tol`
    as in `Monge`. With more than two classes, the mean over their pairs is taken before
    the root.
    """
    if not is_number(order) or order not in (1, 2):
        raise ValueError(f"order must be 1 or 2; got {order!r}")
    fraction("tol", tol)
    at_rest = Budget(0, scale=scale, ignore=ignore)
    data = labelled(X, y, sample_weight, at_rest)
    ball = fit_ball(at_rest, data)
    plans = transport_between_classes(
        data.points, data.weight, data.codes, ball, cost=Cost(int(order)), tol=tol
    )
    return float(fmean(plan.cost for plan in plans) ** (1 / order))
