"""Turns a function from rows to scores into a classifier, and guesses what its scores are."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, get_args

import numpy as np
from scipy.special import logsumexp, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if

from blunt._messages import Message
from blunt._names import listing
from blunt._types import Floats, Indices
from blunt.evasion.target import by_class

Output = Literal["logits", "probabilities", "log-probabilities", "scores"]
OUTPUTS: tuple[Output, ...] = get_args(Output)
OUTPUT_OPTION = Message("output=")
OUTPUT_OPTION.with_flags = "--model-output"
_ROUNDING = 2e-2  # a sum of bfloat16 probabilities can be this far from 1
_MIDDLE = 0.5  # `predict` cuts a single score here, if the metric needs no real threshold


class OutputMismatch(ValueError):
    """The model returned a value that its kind of output cannot have."""


class FunctionClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A function with scikit-learn's methods, where `output` says what the function returns.

    A single column of outputs is that of class 1. If the function has labels of its own, they are
    the predictions. If `output` is None, it has only those labels.
    """

    def __init__(
        self, function: Callable[[Any], Any], output: Output | None, classes_: Indices
    ) -> None:
        self.function = function
        self.output = output
        self.classes_ = classes_

    @available_if(lambda self: self.output in ("logits", "scores"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Floats:
        scores = by_class(self._outputs(X))
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    @available_if(lambda self: self.output not in (None, "scores"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        outputs = self._outputs(X)
        if self.output == "logits":
            return np.asarray(softmax(np.clip(by_class(outputs), -1e300, 1e300), axis=1))
        if self.output == "log-probabilities":
            outputs = np.exp(outputs)
        probabilities = np.clip(outputs, 0, 1)
        if probabilities.shape[1] == 1:
            return np.hstack([1 - probabilities, probabilities])
        return np.asarray(
            probabilities / np.maximum(probabilities.sum(axis=1, keepdims=True), 1e-300)
        )

    def predict(self, X: Any) -> Indices:
        function: Any = self.function
        if getattr(function, "has_labels", False):
            return np.asarray(function.labels(X))
        if self.output == "logits":
            scores = by_class(self._outputs(X))
        elif self.output == "scores":
            scores = self._outputs(X)
            scores = by_class(scores - _MIDDLE) if scores.shape[1] == 1 else scores
        else:
            scores = self.predict_proba(X)
        return np.asarray(self.classes_[scores.argmax(axis=1)])

    def _outputs(self, X: Any) -> Floats:
        """The function's outputs. Raises `OutputMismatch` if they cannot be of their kind."""
        outputs = as_table(self.function(X), X.shape[0])
        # A regression on the labels 0 and 1 estimates a probability, but can overshoot.
        if getattr(self.function, "is_regression", False) or _may_be(self.output, outputs):
            return outputs
        raise OutputMismatch(
            f"the model returned values from {np.nanmin(outputs):g} to {np.nanmax(outputs):g}, "
            f"which are not {self.output}; set output to one of {list(OUTPUTS)}"
        )


def scores_in(returned: Any) -> Any:
    """The scores, out of the tuple, dictionary or object that a network may wrap them in."""
    if isinstance(returned, Mapping):
        if "logits" not in returned and len(returned) != 1:
            raise ValueError(
                f"the model returned a dictionary of {listing(list(returned))}; wrap it in a "
                "function or module that returns the scores, or call them 'logits'"
            )
        return returned["logits"] if "logits" in returned else next(iter(returned.values()))
    if hasattr(returned, "logits") and not hasattr(returned, "shape"):
        return returned.logits
    # A list of tables is several outputs, like a tuple. Any other list holds the scores' rows.
    if isinstance(returned, list) and returned and getattr(returned[0], "ndim", 0) > 1:
        return scores_in(returned[0])
    return scores_in(returned[0]) if isinstance(returned, tuple) else returned


def as_table(returned: Any, rows: int) -> Floats:
    """What a model returned for this many rows, as a float64 array of (rows, scores)."""
    scores = scores_in(returned)
    scores = scores.detach().cpu().double() if hasattr(scores, "detach") else scores
    try:
        table = np.asarray(scores, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(
            f"the model returned a {type(scores).__name__} that is not numbers; return a score "
            "for each class"
        ) from None
    # A single row may have lost its axis, if the model squeezes its output.
    if table.size == 0 or (rows > 1 and table.shape[:1] != (rows,)):
        raise ValueError(
            f"the model returned shape {table.shape} for {rows} rows; return one score, or one "
            "for each class, for each row"
        )
    return table.reshape(rows, -1)


def guess_output(outputs: Floats, has_positives: bool) -> Output:
    """Whether these outputs look like probabilities, log-probabilities or logits.

    `has_positives` says whether some of the rows behind the outputs are of class 1.
    """
    if outputs.shape[1] == 1:
        if _may_be("probabilities", outputs):
            return "probabilities"
        # As logits, these would give class 1 to no row, though it has some.
        is_log = has_positives and np.log(0.5) < outputs.max() <= 0
        return "log-probabilities" if is_log else "logits"
    if _may_be("probabilities", outputs) and np.abs(outputs.sum(axis=1) - 1).max() <= _ROUNDING:
        return "probabilities"
    is_log = outputs.max() <= 0 and np.abs(logsumexp(outputs, axis=1)).max() <= _ROUNDING
    return "log-probabilities" if is_log else "logits"


def _may_be(output: Output | None, outputs: Floats) -> bool:
    """Whether the values lie in the range that this kind of output allows."""
    if output == "probabilities":
        return not ((outputs < -1e-6) | (outputs > 1 + 1e-6)).any()
    return output != "log-probabilities" or not (outputs > 1e-6).any()
