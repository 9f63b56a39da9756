"""The model under attack, seen through its predictions."""

import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self, TypeVar

import numpy as np
from scipy.special import expit, logsumexp

from blunt._names import listing, positions_among
from blunt._runtime import execution
from blunt._types import Flags, Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.data.dataset import same_cells
from blunt.evasion.operating_point import class_order

CELLS_PER_CALL = 2**21  # about 16 MB of rows
_LEAST_SHARED_ROWS = 500  # fewer take less time to predict than to send to a worker

# What a score is worked out from: `predict`, `predict_proba`, or whichever ranks the rows.
Response = Literal["label", "probability", "rank"]
Answer = TypeVar("Answer")


class ProbeRefused(ValueError):
    """The model is not defined at a point outside the budget."""


class Target:
    """A classifier, with the budget and the true classes of the rows on which it is attacked.

    Methods that take `rows` and `points` ask the model about each point, where `rows[p]` is the row
    that point p came from. Classes are given as positions in the model's `classes_`.

    Attributes:
        response: Which of the model's outputs the score uses. The margins follow that output.
        n_classes: The number of the model's classes.
        truth: The true class of each row.
    """

    def __init__(
        self,
        model: Any,
        budget: FittedBudget,
        response: Response = "label",
        order: list[int] | None = None,
        clean_predictions: Indices | None = None,
    ) -> None:
        """`order` has the position of each of the rows' classes among the model's."""
        self.model = model
        self.budget = budget
        self.response = response
        self._labels = np.asarray(model.classes_).tolist()
        self.n_classes = len(self._labels)
        self._predictor = _Predictor(model, response, self.n_classes)
        if order is None:
            order = class_order(self._labels, budget.data.classes)
        self.truth: Indices = np.array(order)[budget.data.codes]
        if clean_predictions is not None:
            self.clean_predictions = clean_predictions

    def within(self, budget: FittedBudget) -> Self:
        """The same model and rows under another budget. Cached answers on clean rows are kept."""
        other = copy.copy(self)
        other.budget = budget
        return other

    @property
    def can_move(self) -> Flags:
        return self.budget.mobile & (len(self.budget.columns) > 0)

    @cached_property
    def clean_predictions(self) -> Indices:
        return self.predictions(np.arange(len(self.truth)), self.budget.points)

    @cached_property
    def clean_margins(self) -> Floats:
        return self.margins(np.arange(len(self.truth)), self.budget.points)

    def predictions_at(self, points: Floats) -> Indices:
        """The predicted classes, given one point for every row. Only moved rows cost a call."""
        moved = moved_rows(self.budget.points, points)
        predictions = self.clean_predictions.copy()
        predictions[moved] = self.predictions(moved, points[moved])
        return predictions

    def scores(self, rows: Indices, points: Floats) -> Floats:
        """The model's score for each class at each point, as (points, classes)."""
        if not len(rows):
            return np.zeros((0, self.n_classes))
        return np.concatenate(self._ask(_Predictor.scores, rows, points))

    def margins(self, rows: Indices, points: Floats) -> Floats:
        """How far the score of each point's true class leads the others. Attacks lower this."""
        return self.margins_of(rows, self.scores(rows, points))

    def margins_of(self, rows: Indices, scores: Floats) -> Floats:
        """The margins for known `scores`. For probabilities, a margin is the class's log-odds."""
        truth = self.truth[rows]
        if self.n_classes == 2:
            lead = scores[:, 1] - scores[:, 0]
            return np.where(truth == 1, lead, -lead)
        own = np.arange(len(rows)), truth
        others = scores.copy()
        others[own] = -np.inf
        rivals = logsumexp(others, axis=1) if self.response == "probability" else others.max(axis=1)
        return np.asarray(scores[own] - rivals)

    def predictions(self, rows: Indices, points: Floats) -> Indices:
        """The class that `predict` gives each point. It need not have the highest score."""
        if not len(rows):
            return np.zeros(0, dtype=np.int64)
        batches = self._ask(_Predictor.labels, rows, points)
        labels, places = np.unique(np.concatenate(batches), return_inverse=True)
        positions = positions_among(labels.tolist(), self._labels)
        if None in positions:
            unknown = labels.tolist()[positions.index(None)]
            raise ValueError(
                f"the model predicts {unknown!r}, which is none of its classes "
                f"({listing(self._labels)}); wrap it in a function that returns its scores"
            )
        return np.array(positions)[places]

    def fooled(self, rows: Indices, points: Floats) -> Flags:
        """Whether the model's prediction at each point is wrong."""
        return np.asarray(self.predictions(rows, points) != self.truth[rows])

    def probe(
        self, ask: Callable[[Indices, Floats], Answer], rows: Indices, points: Floats
    ) -> Answer:
        """Call `ask` on points that may be outside the budget, where a model can be undefined.

        If the call fails, it is tried again with each cell clipped to the values that its column
        can take. If that fails too, this raises `ProbeRefused`.
        """
        with np.errstate(all="ignore"):
            with suppress(Exception):
                return ask(rows, points)
            try:
                low, high = self._column_ends
                return ask(rows, np.clip(points, low, high).astype(points.dtype))
            except Exception as error:
                raise ProbeRefused(
                    f"the model fails on a row just outside the budget ({error}); give the budget "
                    "bounds that keep the rows where the model is defined"
                ) from error

    @cached_property
    def _column_ends(self) -> Floats:
        return column_ends(self.budget, 1.0)

    def inputs(self, rows: Indices, points: Floats) -> Iterator[Any]:
        """The points in batches, each in the container that the model takes."""
        step = CELLS_PER_CALL // points.shape[1] + 1
        for start in range(0, len(rows), step):
            yield self.budget.as_input(rows[start : start + step], points[start : start + step])

    def _ask(
        self, question: Callable[["_Predictor", Any], Answer], rows: Indices, points: Floats
    ) -> list[Answer]:
        """The answer for each batch, from the workers of the call's cluster if it has one."""
        cluster = execution.current().cluster
        shares = [] if cluster is None else cluster.shares(len(rows), _LEAST_SHARED_ROWS)
        if len(shares) < 2:
            return [question(self._predictor, X) for X in self.inputs(rows, points)]
        batches = [X for share in shares for X in self.inputs(rows[share], points[share])]
        return list(cluster.map(question, self._predictor, batches))


@dataclass(frozen=True, eq=False)
class _Predictor:
    """The part of a `Target` that calls the model. A worker is sent this, and not the budget."""

    model: Any
    response: Response
    n_classes: int

    def labels(self, X: Any) -> Any:
        return np.ravel(self.model.predict(X))

    def scores(self, X: Any) -> Floats:
        """A score for each class, from `decision_function`, `predict_proba` or else `predict`."""
        model = self.model
        # One score for each pair of classes is no use here.
        shape = getattr(model, "decision_function_shape", "")
        is_one_vs_one = self.n_classes > 2 and shape == "ovo"
        has_probabilities = hasattr(model, "predict_proba")
        prefers_probabilities = self.response == "probability" and has_probabilities
        if hasattr(model, "decision_function") and not (is_one_vs_one or prefers_probabilities):
            scores = by_class(model.decision_function(X))
        elif has_probabilities:
            probabilities = np.asarray(model.predict_proba(X), dtype=np.float64)
            if self.response == "rank" and self.n_classes == 2:  # a logarithm could merge two ranks
                scores = by_class(probabilities[:, 1])
            else:  # under a regression objective, "probabilities" can be negative
                scores = np.log(np.maximum(probabilities, 1e-300)) + np.minimum(probabilities, 0)
        else:
            is_predicted = np.ravel(model.predict(X))[:, None] == np.asarray(model.classes_)
            scores = is_predicted.astype(np.float64)
        if np.isnan(scores).any():
            raise ValueError(
                "the model returned NaN for a row within the budget; give the budget bounds that "
                "keep the rows where the model is defined"
            )
        return np.clip(scores, -1e300, 1e300)


def column_ends(budget: FittedBudget, ranges: float) -> Floats:
    """The least and the greatest value of each column over all rows' budgets, as (2, columns).

    A number that no radius limits goes `ranges` times its column's range beyond the column's
    values.
    """
    count, width = budget.points.shape
    ends = np.full((2, width), np.nan)
    size = CELLS_PER_CALL // width + 1
    for start in range(0, count, size):
        rows = np.arange(start, min(start + size, count))
        low, high = budget.geometry.bounding_box(rows, ranges)
        ends[0] = np.fmin(ends[0], np.fmin.reduce(low))
        ends[1] = np.fmax(ends[1], np.fmax.reduce(high))
    return ends


def by_class(scores: Any) -> Floats:
    """The scores as (rows, classes). A single score is that of class 1, and class 0 gets 0."""
    table = np.array(scores, dtype=np.float64).reshape(len(scores), -1)
    return np.hstack([np.zeros_like(table), table]) if table.shape[1] == 1 else table


def comparable(margins: Floats, response: Response) -> Floats:
    """The margins on a scale where one tolerance suits all of them.

    Log-odds become probabilities, because near 0 and 1 they magnify a probability's rounding error.
    """
    return np.asarray(expit(margins)) if response == "probability" else margins


def moved_rows(before: Floats, after: Floats) -> Indices:
    """The positions of the rows in which any cell differs."""
    return np.flatnonzero(~same_cells(before, after).all(axis=1))
