"""How much a model's score under attack would rise if the attacker could not change a column."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from blunt._messages import message, option, warn
from blunt._names import column_listing
from blunt._runtime import progress
from blunt._types import Floats, Indices
from blunt.budgets.budget import Budget
from blunt.evasion.evaluation import Evaluation, evaluated
from blunt.evasion.options import Options
from blunt.evasion.shrinking import without_needless_changes


def column_gains(
    model: Any, X: Any, y: Any = None, budget: Budget | None = None, **options: Any
) -> dict[Any, float]:
    """For each column that moves, the model's score under attack with that column frozen.

    The model is read once, and a row is solved again only if its attack needs the column. The
    threshold stays the same. If a time limit cuts an attack short, a warning names the columns
    whose scores may be too high.

    Args:
        model: A fitted model of any kind that `robust_score` takes.
        X: The rows, as the model takes them, or a torch `DataLoader` of rows and labels.
        y: The rows' labels, unless a loader has them.
        budget: How far a row may move while no column is frozen.
        **options: Any keyword argument of `robust_score`.

    Returns:
        A dictionary from each column's name to the score under attack with that column frozen,
        the highest score first.

    Example:
        >>> import blunt
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> X = [[0, 5], [1, 5]]
        >>> y = [0, 1]
        >>> model = DecisionTreeClassifier().fit(X, y)
        >>> blunt.column_gains(model, X, y, blunt.Budget(1))
        {0: 1.0, 1: 0.0}
    """
    without_ceiling = replace(Options(**options), ceiling=False)
    with evaluated(model, X, y, budget, without_ceiling) as evaluation:
        return gains_of(evaluation).scores


@dataclass(frozen=True)
class ColumnGains:
    scores: dict[Any, float]  # with each column frozen, the highest first
    unfinished: list[Any]  # the columns whose attack a time limit cut short
    unproved: list[Any]  # the columns whose score is only an upper estimate, for whatever reason


def gains_of(evaluation: Evaluation) -> ColumnGains:
    """Score the model with each moving column frozen in turn, and warn if time runs out."""
    budget = evaluation.target.budget
    freezer = ColumnFreezer(evaluation)
    frozen = {}
    for done, column in enumerate(budget.columns.tolist()):
        name = budget.data.name(column)
        with progress.part(f"freezing {name}", done, len(budget.columns)):
            frozen[name] = freezer.score_without(column)
    names = sorted(frozen, key=lambda name: -frozen[name].score)
    gains = ColumnGains(
        scores={name: frozen[name].score for name in names},
        unfinished=[name for name in names if not frozen[name].finished],
        unproved=[name for name in names if not frozen[name].exact],
    )
    if gains.unfinished:
        said = (
            f"Time ran out, so the score with {column_listing(gains.unfinished)} frozen may be far "
            "too high; raise "
        )
        warn(message(said, option("time_limit"), "."))
    return gains


@dataclass(frozen=True)
class FrozenScore:
    score: float
    exact: bool
    finished: bool


class ColumnFreezer:
    """Scores a model with one column frozen, reusing earlier attacks that do not change it."""

    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation = evaluation
        bracket = evaluation.bracket
        if bracket.labels_only:
            # A row that the full budget did not fool is not attacked again under a smaller one.
            self._rows = fooled_rows(evaluation)
            first = without_needless_changes(
                evaluation.target, self._rows, bracket.points[self._rows]
            )
        else:
            self._rows = np.flatnonzero(evaluation.target.can_move)
            first = bracket.points[self._rows]
        self._first_attacks = first
        # For each column frozen so far, the rows that were fooled again, and their attacks.
        self._later_attacks: list[tuple[Indices, Floats]] = []

    def score_without(self, column: int) -> FrozenScore:
        """The score with this column frozen. Only rows with no usable attack are solved again."""
        evaluation = self._evaluation
        points = evaluation.bracket.points.copy()
        points[self._rows] = self._first_attacks
        allows = evaluation.target.budget.with_frozen(np.array([column])).geometry.allows
        rows = self._rows[~allows(self._rows, self._first_attacks)]
        for known_rows, known_points in self._later_attacks:
            is_useful = np.isin(known_rows, rows)
            is_useful[is_useful] = allows(known_rows[is_useful], known_points[is_useful])
            points[known_rows[is_useful]] = known_points[is_useful]
            rows = np.setdiff1d(rows, known_rows[is_useful])
        exact = evaluation.result.exact
        finished = evaluation.bracket.finished
        if len(rows):
            bracket = evaluation.solve(rows, frozen=np.array([column]), hints=points[rows])
            points[rows] = bracket.points[rows]
            exact = evaluation.result.exact and not bracket.open.any()
            finished = finished and bracket.finished
            lost = rows[bracket.lost[rows]]
            self._later_attacks.append((lost, points[lost]))
        score = evaluation.metric.at(evaluation.target, points)
        return FrozenScore(score=score, exact=exact, finished=finished)


def fooled_rows(evaluation: Evaluation) -> Indices:
    """The rows that the model gets right without attack, and wrong under attack."""
    return np.flatnonzero(evaluation.status == "fooled")


def fooling_rows(evaluation: Evaluation, simplest: bool) -> tuple[Indices, Floats]:
    """The fooled rows and their attacks. If `simplest`, each needless change is undone."""
    rows = fooled_rows(evaluation)
    points = evaluation.bracket.points[rows]
    if simplest:
        points = without_needless_changes(evaluation.target, rows, points)
    return rows, points
