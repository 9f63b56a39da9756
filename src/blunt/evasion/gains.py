"""What freezing each column would gain a model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from blunt._messages import message, option, warn
from blunt._names import listing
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
        model: As in `robust_score`, and so are `X`, `y` and `budget`.
        **options: Those of `robust_score`.

    Returns:
        A score for each column's name, the highest first. Each is the `score` of `robust_score`.

    Example:
        >>> import blunt
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> X, y = [[0, 5], [1, 5]], [0, 1]
        >>> model = DecisionTreeClassifier().fit(X, y)
        >>> blunt.column_gains(model, X, y, blunt.Budget(1))
        {0: 1.0, 1: 0.0}
    """
    with evaluated(model, X, y, budget, replace(Options(**options), ceiling=False)) as found:
        return gains_of(found).scores


@dataclass(frozen=True)
class ColumnGains:
    scores: dict[Any, float]  # with each column frozen, the highest first
    unfinished: list[Any]  # the columns whose attack a time limit cut short
    unproved: list[Any]  # those whose score is only an upper estimate, for whatever reason


def gains_of(found: Evaluation) -> ColumnGains:
    """Freeze each column that moves, in turn."""
    budget = found.target.budget
    freezer = ColumnFreezer(found)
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
            f"Time ran out, so the score with column {listing(gains.unfinished)} frozen may be far "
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
    """Scores a model with one column frozen. Every attack that it has found is tried first."""

    def __init__(self, found: Evaluation) -> None:
        self._found = found
        bracket = found.bracket
        if bracket.labels_only:
            # A smaller budget changes nothing for a row that held out.
            self._rows = fooled_rows(found)
            first = without_needless_changes(found.target, self._rows, bracket.points[self._rows])
        else:
            self._rows = np.flatnonzero(found.target.can_move)
            first = bracket.points[self._rows]
        self._first = first
        self._later: list[tuple[Indices, Floats]] = []  # rows, and points that fool the model

    def score_without(self, column: int) -> FrozenScore:
        found = self._found
        points = found.bracket.points.copy()
        points[self._rows] = self._first
        allows = found.target.budget.with_frozen(np.array([column])).geometry.allows
        rows = self._rows[~allows(self._rows, self._first)]
        for known_rows, known_points in self._later:
            is_useful = np.isin(known_rows, rows)
            is_useful[is_useful] = allows(known_rows[is_useful], known_points[is_useful])
            points[known_rows[is_useful]] = known_points[is_useful]
            rows = np.setdiff1d(rows, known_rows[is_useful])
        exact = found.result.exact
        finished = found.bracket.finished
        if len(rows):
            bracket = found.solve(rows, frozen=np.array([column]), hints=points[rows])
            points[rows] = bracket.points[rows]
            exact = found.result.exact and not bracket.open.any()
            finished = finished and bracket.finished
            lost = rows[bracket.lost[rows]]
            self._later.append((lost, points[lost]))
        return FrozenScore(found.metric.at(found.target, points), exact, finished)


def fooled_rows(found: Evaluation) -> Indices:
    """The rows that are right until they are attacked."""
    return np.flatnonzero(found.status == "fooled")


def fooling_rows(found: Evaluation, simplest: bool) -> tuple[Indices, Floats]:
    """Those rows, and where they go. If `simplest`, each needless change is undone."""
    rows = fooled_rows(found)
    points = found.bracket.points[rows]
    if simplest:
        points = without_needless_changes(found.target, rows, points)
    return rows, points
