"""The least loss that any model can have under a budget."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from blunt._checks import fraction
from blunt._display import Readable
from blunt._public import public
from blunt._runtime.atomic import replacing
from blunt._runtime.execution import Execution
from blunt._types import Floats, Indices
from blunt.budgets.advice import advise
from blunt.budgets.budget import Budget, largest_radius
from blunt.budgets.description import Description
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.fitting import fitted_within
from blunt.budgets.terms import terms_of
from blunt.certificates.baseline import baseline
from blunt.certificates.checker import fingerprint
from blunt.certificates.problem import FloorProblem
from blunt.certificates.proof import write_proof
from blunt.certificates.roc import BoundsThresholds
from blunt.certificates.wording import ACTIONS_LEFT_OUT
from blunt.data.sparse import DenseSlices, SparseDataset
from blunt.losses import ProperLoss

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class DataIdentity:
    """What a proof has to say about the rows."""

    fingerprint: str
    positive_row: int
    units: Floats
    table: dict[str, Any] | None
    classes: Sequence[Any] = ()
    codes: Indices | None = None


@public
@dataclass(frozen=True, eq=False, kw_only=True)
class Floor(Readable, BoundsThresholds):
    """A bracket on the best adversarial loss, with its proof.

    Attributes:
        lower: No model in the class has a lower loss on these rows under attack.
        upper: If `tight`, some model reaches this. Otherwise it only says that no proof
            made of pairs can show more.
        converged: Whether the two are within `tol`. If `time_limit` cut in, both still hold.
        tight: Whether the best model's loss is known to lie between the two. It is not with more
            than two classes, or with actions, which the floor leaves out.
        baseline: The loss of the best constant model.
        blunt_loss: The loss of a model that always says 1/2.
        loss: The name of the loss.
        lipschitz: The bound K on the models' canonical scores, or None for every model.
        budget: The budget that was asked for.
        slack: The bounds speak for radius + slack, which covers the rounding of the input.
        balanced: Whether each class was given the same total weight.
        weight: Each row's weight. They sum to 1.
        margins: Each row's worst-case margin in the solution behind `upper`. Low margins mark
            conflict; a row of weight 0 has NaN.
        pairs: The rows that conflict, as (pairs, 2) positions.
        mass: The weight that each pair ties up.
        notes: Which columns and classes move, and any warnings about the input.
    """

    lower: float
    upper: float
    converged: bool = True
    tight: bool
    baseline: float
    blunt_loss: float
    loss: str
    lipschitz: float | None
    budget: Budget
    slack: float
    balanced: bool
    weight: Floats = field(repr=False)
    margins: Floats = field(repr=False)
    pairs: Indices = field(repr=False)
    mass: Floats = field(repr=False)
    notes: tuple[str, ...] = field(default=(), repr=False)
    _identity: DataIdentity = field(repr=False)

    def partners(self, row: int) -> Indices:
        """The rows that this row conflicts with, the heaviest conflict first."""
        if not 0 <= row < len(self.weight):
            raise ValueError(f"row must be from 0 to {len(self.weight) - 1}; got {row}")
        pair, end = np.nonzero(self.pairs == row)
        return np.asarray(self.pairs[pair, 1 - end][np.argsort(-self.mass[pair], kind="stable")])

    def population_bound(self, confidence: float = 0.95) -> float:
        """`lower`, carried by Hoeffding's inequality to the population behind the rows.

        The rows must be independent, and the budget, scale and weights not tuned on them.
        """
        if self.loss != "zero-one":
            raise ValueError(f"the population bound needs loss='zero-one', not {self.loss!r}")
        doubt = 1 - fraction("confidence", confidence)
        return max(0.0, self.lower - math.sqrt(-math.log(doubt) * (self.weight @ self.weight) / 2))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the proof of `lower`, for `blunt.verify`."""
        self._save(Path(path), {})

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw how the rows' margins are spread."""
        from blunt.figures.curves import draw_margins

        return draw_margins(ax, self.margins, self.loss)

    def plot_roc(self, ax: "Axes | None" = None, *, pos_label: Any = None) -> "Axes":
        """Draw the ROC curve that no model passes under attack."""
        from blunt.figures.curves import draw_roc

        ceiling = self._roc_ceiling(pos_label)
        return draw_roc(ax, [("Ceiling for any model", ceiling.fpr, ceiling.recall, "proof")])

    def _paired_rows(self) -> tuple[Any, ...]:
        return self._identity.classes, self._identity.codes, self.pairs, self.mass

    def _save(self, path: Path, reading: dict[str, Any]) -> None:
        with replacing(path) as file:
            self._write(file, reading)

    def _write(self, file: BinaryIO, reading: dict[str, Any]) -> None:
        budget = Description.of(self.budget)
        claim = {
            "lower": self.lower,
            "loss": self.loss,
            "lipschitz": self.lipschitz,
            "radius": budget.radius,
            "slack": self.slack,
            "norm": budget.norm,
            "scale": None if budget.scale == "none" else budget.scale,
            "data": self._identity.fingerprint,
            "positive_row": self._identity.positive_row,
            "table": self._identity.table,
            "reading": reading,
        }
        arrays = {"pairs": self.pairs, "mass": self.mass, "weight": self.weight}
        write_proof(file, claim, {**arrays, "units": self._identity.units})


def floor(
    X: Any,
    y: Any,
    budget: Budget,
    *,
    loss: str | ProperLoss = "log",
    lipschitz: float | None = None,
    sample_weight: ArrayLike | None = None,
    balanced: bool = False,
    tol: float = 1e-4,
    time_limit: float | None = None,
    n_jobs: int | None = None,
    max_memory: float | str | None = None,
    client: Any = None,
    device: Any = None,
) -> Floor:
    """The least mean loss that a model can have when every row is attacked within the budget.

    Args:
        X: An array with one row for each entry of its first axis, a sparse matrix or a data frame.
        y: One label for each row, of any number of classes.
        budget: How far a row may move.
        loss: "log", "square", "matsushita", "zero-one" or a `ProperLoss`.
        lipschitz: Consider only models whose canonical score changes by at most this much for
            each unit of Euclidean distance. None means every model.
        sample_weight: Each row's weight in the mean.
        balanced: Give every class the same total weight.
        tol: The most by which `upper` may exceed `lower`.
        time_limit: Seconds after which to stop, and return what is proved so far.
        n_jobs: How many threads to use. By default, one for each core.
        max_memory: The most to allocate, in bytes or as "2GB".
        client: A `dask.distributed.Client`, whose workers then scan the pairs.
        device: A torch device, such as "cuda", which then scans the pairs.

    Raises:
        ValueError: The input is unusable. The message names the cause and the place.
        ConvergenceError: The solver could not close the bracket to `tol`.
    """
    execution = Execution.of(time_limit, n_jobs, max_memory, client, device)
    with fitted_within(execution, budget, X, y, sample_weight, sparsely=True) as fitted:
        problem = FloorProblem(fitted, loss, lipschitz, balanced, tol)
        return floors(problem, [budget], advise(fitted, about_floor=True))[0]


def floors(
    problem: FloorProblem, budgets: list[Budget], notes: tuple[str, ...] = ()
) -> list[Floor]:
    """The floor at each budget. They share the problem's norm and scale."""
    data, loss = problem.data, problem.loss
    positive_row = int(np.argmax(data.codes == 1))
    points: Any = DenseSlices(data.points) if isinstance(data, SparseDataset) else data.points
    identity = DataIdentity(
        fingerprint(points, data.codes),
        positive_row,
        problem.budget.units,
        _terms_on_rows(problem.budget),
        data.classes,
        data.codes,
    )
    if problem.budget.actions:
        notes += (ACTIONS_LEFT_OUT,)
    constant = baseline(loss, problem.priors)
    solved = {radius: problem.solve(radius) for radius in sorted(set(map(largest_radius, budgets)))}
    if problem.budget.derives:
        for radius, each in solved.items():
            problem.budget.with_radius(radius).meetings.require_defined_meetings(each.pairs)
    return [
        Floor(
            **vars(solved[largest_radius(budget)]),
            tight=problem.tight,
            baseline=constant,
            blunt_loss=loss.blunt_loss,
            loss=loss.name,
            lipschitz=problem.lipschitz,
            budget=budget,
            balanced=bool(problem.balanced),
            weight=problem.weight,
            notes=notes,
            _identity=identity,
        )
        for budget in budgets
    ]


def _terms_on_rows(budget: FittedBudget) -> dict[str, Any] | None:
    """A proof has no actions. It names a choice by its code, so it has only those of some row."""
    if (terms := terms_of(replace(budget, actions=()))) is None or "choices" not in terms:
        return terms
    held = [[k, [c for c in codes if c in budget.points[:, k]]] for k, codes in terms["choices"]]
    return terms | {"choices": held}
