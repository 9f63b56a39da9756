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
from blunt.certificates.roc import BoundsThresholds, PairedRows
from blunt.certificates.wording import ACTIONS_LEFT_OUT
from blunt.data.sparse import DenseSlices, SparseDataset
from blunt.losses import ProperLoss

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class DataIdentity:
    """What a proof has to say about the rows, and the labels that a ceiling on recall needs."""

    fingerprint: str
    positive_row: int  # the first row of the positive class
    units: Floats  # (columns,)
    table: dict[str, Any] | None  # the budget's limits, as `checker.py` reads them
    # The defaults serve pickles from before these two fields existed.
    classes: Sequence[Any] = ()
    codes: Any = None  # (rows,) positions in `classes`


@public
@dataclass(frozen=True, eq=False, kw_only=True)
class Floor(Readable, BoundsThresholds):
    """The result of `floor`: a bracket on the best adversarial loss, with its proof.

    Attributes:
        lower: No model in the class has a lower loss on these rows under attack.
        upper: If `tight`, some model has a loss this low. Otherwise it only says that no proof
            made of pairs of rows can raise `lower` above it.
        converged: Whether `lower` and `upper` are within `tol` of each other. If the time limit
            was reached first, both still hold.
        tight: Whether the best model's loss is known to lie between `lower` and `upper`. It is
            False with more than two classes, or with actions, which the floor leaves out. With
            `lipschitz`, missing cells can also make it False.
        baseline: The loss of the best constant model.
        blunt_loss: The loss of a model that always says 1/2.
        loss: The name of the loss.
        lipschitz: The bound K on the models' canonical scores, or None for every model.
        budget: The budget that was asked for.
        slack: An allowance for the rounding of the input. The bounds hold for radius + slack.
        balanced: Whether each class was given the same total weight.
        weight: Each row's weight. They sum to 1.
        margins: Each row's worst-case margin in the solution behind `upper`. Low margins mark
            conflict; a row of weight 0 has NaN.
        pairs: The rows that conflict, as (pairs, 2) positions.
        mass: For each pair, how much weight it takes from each of its two rows.
        notes: Which columns and classes move, and any warnings about the input.

    Example:
        >>> import blunt
        >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]
        >>> result = blunt.floor(X, y, blunt.Budget(0.5), loss="zero-one")
        >>> round(result.lower, 3), round(result.upper, 3), result.pairs.tolist()
        (0.25, 0.25, [[1, 2]])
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
        """The rows that the proof pairs with this one.

        Args:
            row: The position of a row.

        Returns:
            Their positions, in falling order of the pairs' mass.

        Example:
            >>> import blunt
            >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]
            >>> blunt.floor(X, y, blunt.Budget(0.5)).partners(1).tolist()
            [2]
        """
        if not 0 <= row < len(self.weight):
            raise ValueError(f"row must be from 0 to {len(self.weight) - 1}; got {row}")
        own_pairs, own_ends = np.nonzero(self.pairs == row)
        partners = self.pairs[own_pairs, 1 - own_ends]
        heaviest_first = np.argsort(-self.mass[own_pairs], kind="stable")
        return np.asarray(partners[heaviest_first])

    def population_bound(self, confidence: float = 0.95) -> float:
        """A floor for the population that the rows were drawn from, by Hoeffding's inequality.

        The loss must be "zero-one". The rows must be independent, and the budget, scale and
        weights must not have been tuned on them.

        Args:
            confidence: The probability, over the draw of the rows, that the bound holds.

        Returns:
            `lower`, less an allowance for sampling that shrinks as the rows grow in number.

        Example:
            >>> import blunt
            >>> X, y = [[0.0], [1.0]] * 100, [0, 1] * 100
            >>> result = blunt.floor(X, y, blunt.Budget(0.5), loss="zero-one")
            >>> round(result.lower, 3), round(result.population_bound(), 3)
            (0.5, 0.413)
        """
        if self.loss != "zero-one":
            raise ValueError(f"the population bound needs loss='zero-one', not {self.loss!r}")
        failure_probability = 1 - fraction("confidence", confidence)
        allowance = math.sqrt(-math.log(failure_probability) * (self.weight @ self.weight) / 2)
        return max(0.0, self.lower - allowance)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the proof of `lower`, for `blunt.verify`.

        Args:
            path: The file to write, which is a NumPy .npz archive.

        Example:
            >>> import blunt
            >>> blunt.floor([[0.0], [1.0]], [0, 1], blunt.Budget(0.5)).save("proof.npz")
        """
        self._save(Path(path), reading={})

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw a histogram of the rows' margins.

        Args:
            ax: The Matplotlib axes to draw on. By default they are new.

        Returns:
            The axes.

        Example:
            >>> import blunt
            >>> ax = blunt.floor([[0.0], [1.0]], [0, 1], blunt.Budget(0.5)).plot()
            >>> ax.get_ylabel()
            'Rows'
        """
        from blunt.figures.curves import draw_margins

        return draw_margins(ax, self.margins, self.loss)

    def plot_roc(self, ax: "Axes | None" = None, *, pos_label: Any = None) -> "Axes":
        """Draw the ROC curve that no model can rise above under attack.

        Args:
            ax: The Matplotlib axes to draw on. By default they are new.
            pos_label: As in `recall_ceiling`.

        Returns:
            The axes.

        Example:
            >>> import blunt
            >>> ax = blunt.floor([[0.0], [1.0]], [0, 1], blunt.Budget(0.5)).plot_roc()
            >>> ax.get_ylabel()
            'Recall'
        """
        from blunt.figures.curves import draw_roc

        ceiling = self._roc_ceiling(pos_label)
        return draw_roc(ax, [("Ceiling for any model", ceiling.fpr, ceiling.recall, "proof")])

    def _paired_rows(self) -> PairedRows:
        return PairedRows(
            classes=self._identity.classes,
            codes=self._identity.codes,
            pairs=self.pairs,
            mass=self.mass,
        )

    def _save(self, path: Path, reading: dict[str, Any]) -> None:
        with replacing(path) as file:
            self._write(file, reading)

    def _write(self, file: BinaryIO, reading: dict[str, Any]) -> None:
        """Write the proof to an open file.

        `reading` has the flags with which the command line read the data, for `blunt verify`.
        """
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
        arrays = {
            "pairs": self.pairs,
            "mass": self.mass,
            "weight": self.weight,
            "units": self._identity.units,
        }
        write_proof(file, claim, arrays)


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

    Without `lipschitz`, this is the programme of Bhagoji, Cullina, Sehwag and Mittal (2021).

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

    Returns:
        A lower and an upper bound on that loss, and the pairs of rows that prove the lower one.

    Raises:
        ValueError: The input is unusable. The message names the cause and the place.
        ConvergenceError: The solver could not close the bracket to `tol`.

    Example:
        The two middle rows can meet, so every model gets one of them wrong.

        >>> import blunt
        >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]
        >>> round(blunt.floor(X, y, blunt.Budget(0.5), loss="zero-one").lower, 3)
        0.25
    """
    execution = Execution.of(time_limit, n_jobs, max_memory, client, device)
    with fitted_within(execution, budget, X, y, sample_weight, sparsely=True) as fitted:
        problem = FloorProblem(fitted, loss, lipschitz, balanced, tol)
        return floors(problem, [budget], advise(fitted, about_floor=True))[0]


def floors(
    problem: FloorProblem, budgets: list[Budget], notes: tuple[str, ...] = ()
) -> list[Floor]:
    """The floor at each budget. The budgets must differ from the problem's only in radius."""
    identity = _identity_of(problem.budget)
    if problem.budget.actions:
        notes += (ACTIONS_LEFT_OUT,)
    constant_loss = baseline(problem.loss, problem.priors)
    # Each solution is the start for the next larger radius.
    radii = sorted({largest_radius(budget) for budget in budgets})
    solved_at = {radius: problem.solve(radius) for radius in radii}
    if problem.budget.derives:
        for radius, solved in solved_at.items():
            problem.budget.with_radius(radius).meetings.require_defined_meetings(solved.pairs)
    results = []
    for budget in budgets:
        solved = solved_at[largest_radius(budget)]
        result = Floor(
            lower=solved.lower,
            upper=solved.upper,
            converged=solved.converged,
            tight=problem.tight,
            baseline=constant_loss,
            blunt_loss=problem.loss.blunt_loss,
            loss=problem.loss.name,
            lipschitz=problem.lipschitz,
            budget=budget,
            slack=solved.slack,
            balanced=bool(problem.balanced),
            weight=problem.weight,
            margins=solved.margins,
            pairs=solved.pairs,
            mass=solved.mass,
            notes=notes,
            _identity=identity,
        )
        results.append(result)
    return results


def _identity_of(budget: FittedBudget) -> DataIdentity:
    data = budget.data
    points: Any = DenseSlices(data.points) if isinstance(data, SparseDataset) else data.points
    return DataIdentity(
        fingerprint=fingerprint(points, data.codes),
        positive_row=int(np.argmax(data.codes == 1)),
        units=budget.units,
        table=_table_of_limits(budget),
        classes=data.classes,
        codes=data.codes,
    )


def _table_of_limits(budget: FittedBudget) -> dict[str, Any] | None:
    """The budget's limits as a proof states them, which is without actions."""
    table = terms_of(replace(budget, actions=()))
    if table is None or "choices" not in table:
        return table
    # A proof names a text value by its code, and a verifier knows only the codes in the rows.
    choices = []
    for column, codes in table["choices"]:
        codes_in_rows = [code for code in codes if code in budget.points[:, column]]
        choices.append([column, codes_in_rows])
    return table | {"choices": choices}
