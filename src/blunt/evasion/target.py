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
    """A row's margin falls as the model does worse on it, by the response that the score uses."""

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
        self._known = np.asarray(model.classes_).tolist()
        self.classes = len(self._known)
        self._questions = _Questions(model, response, self.classes)
        if order is None:
            order = class_order(self._known, budget.data.classes)
        self.truth: Indices = np.array(order)[budget.data.codes]
        if clean_predictions is not None:
            self.clean_predictions = clean_predictions

    def within(self, budget: FittedBudget) -> Self:
        """The same model and rows under another budget. What it said of the clean rows is kept."""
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
        """For a point for every row. The model is asked only about the rows that moved."""
        moved = moved_rows(self.budget.points, points)
        predictions = self.clean_predictions.copy()
        predictions[moved] = self.predictions(moved, points[moved])
        return predictions

    def scores(self, rows: Indices, points: Floats) -> Floats:
        """A column for each class."""
        if not len(rows):
            return np.zeros((0, self.classes))
        return np.concatenate(self._ask(_Questions.scores, rows, points))

    def margins(self, rows: Indices, points: Floats) -> Floats:
        return self.margins_of(rows, self.scores(rows, points))

    def margins_of(self, rows: Indices, scores: Floats) -> Floats:
        truth = self.truth[rows]
        if self.classes == 2:
            lead = scores[:, 1] - scores[:, 0]
            return np.where(truth == 1, lead, -lead)
        own = np.arange(len(rows)), truth
        others = scores.copy()
        others[own] = -np.inf
        rivals = logsumexp(others, axis=1) if self.response == "probability" else others.max(axis=1)
        return np.asarray(scores[own] - rivals)

    def predictions(self, rows: Indices, points: Floats) -> Indices:
        """Positions among the model's classes, by `predict`, whose threshold may be anywhere."""
        if not len(rows):
            return np.zeros(0, dtype=np.int64)
        said = self._ask(_Questions.labels, rows, points)
        labels, places = np.unique(np.concatenate(said), return_inverse=True)
        found = positions_among(labels.tolist(), self._known)
        if None in found:
            raise ValueError(
                f"the model predicts {labels.tolist()[found.index(None)]!r}, which is none of its "
                f"classes ({listing(self._known)}); wrap it in a function that returns its scores"
            )
        return np.array(found)[places]

    def fooled(self, rows: Indices, points: Floats) -> Flags:
        return np.asarray(self.predictions(rows, points) != self.truth[rows])

    def probe(
        self, ask: Callable[[Indices, Floats], Answer], rows: Indices, points: Floats
    ) -> Answer:
        """Ask about points that may be outside the budget, where a root or a logarithm can fail.

        If the model refuses them, each cell is kept to the values that its column can take.
        """
        with np.errstate(all="ignore"):
            with suppress(Exception):
                return ask(rows, points)
            try:
                return ask(rows, np.clip(points, *self._column_ends).astype(points.dtype))
            except Exception as error:
                raise ProbeRefused(
                    f"the model fails on a row just outside the budget ({error}); give the budget "
                    "bounds that keep the rows where the model is defined"
                ) from error

    @cached_property
    def _column_ends(self) -> Floats:
        return column_ends(self.budget, 1.0)

    def inputs(self, rows: Indices, points: Floats) -> Iterator[Any]:
        step = CELLS_PER_CALL // points.shape[1] + 1
        for start in range(0, len(rows), step):
            yield self.budget.as_input(rows[start : start + step], points[start : start + step])

    def _ask(
        self, question: Callable[["_Questions", Any], Answer], rows: Indices, points: Floats
    ) -> list[Answer]:
        """The answer for each batch, from the workers of the call's cluster if it has one."""
        cluster = execution.current().cluster
        shares = [] if cluster is None else cluster.shares(len(rows), _LEAST_SHARED_ROWS)
        if len(shares) < 2:
            return [question(self._questions, X) for X in self.inputs(rows, points)]
        batches = [X for share in shares for X in self.inputs(rows[share], points[share])]
        return list(cluster.map(question, self._questions, batches))


@dataclass(frozen=True, eq=False)
class _Questions:
    """All that it takes to ask the model, which is all that a worker is sent for that."""

    model: Any
    response: Response
    classes: int

    def labels(self, X: Any) -> Any:
        return np.ravel(self.model.predict(X))

    def scores(self, X: Any) -> Floats:
        model = self.model
        # One score for each pair of classes is no use here.
        pairwise = self.classes > 2 and getattr(model, "decision_function_shape", "") == "ovo"
        has_probabilities = hasattr(model, "predict_proba")
        unwanted = pairwise or (self.response == "probability" and has_probabilities)
        if hasattr(model, "decision_function") and not unwanted:
            scores = by_class(model.decision_function(X))
        elif has_probabilities:
            scores = np.asarray(model.predict_proba(X), dtype=np.float64)
            if self.response == "rank" and self.classes == 2:  # a logarithm could merge two ranks
                scores = by_class(scores[:, 1])
            else:  # under a regression objective, "probabilities" can be negative
                scores = np.log(np.maximum(scores, 1e-300)) + np.minimum(scores, 0)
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
    """Two rows, with the least and the greatest value of each column over all rows' budgets."""
    count, width = budget.points.shape
    ends = np.full((2, width), np.nan)
    size = CELLS_PER_CALL // width + 1
    for start in range(0, count, size):
        low, high = budget.geometry.bounding_box(np.arange(start, min(start + size, count)), ranges)
        ends[0] = np.fmin(ends[0], np.fmin.reduce(low))
        ends[1] = np.fmax(ends[1], np.fmax.reduce(high))
    return ends


def by_class(scores: Any) -> Floats:
    """A single score speaks for the second of two classes."""
    table = np.array(scores, dtype=np.float64).reshape(len(scores), -1)
    return np.hstack([np.zeros_like(table), table]) if table.shape[1] == 1 else table


def comparable(margins: Floats, response: Response) -> Floats:
    """In a form whose rounding is even. Near 0 and 1, log-odds magnify that of a probability."""
    return np.asarray(expit(margins)) if response == "probability" else margins


def moved_rows(before: Floats, after: Floats) -> Indices:
    return np.flatnonzero(~same_cells(before, after).all(axis=1))
