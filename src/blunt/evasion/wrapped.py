"""A classifier behind our own matching of columns, or at a threshold of the user's."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if

from blunt._types import Floats


class Wrapped(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier with a step that prepares its columns, with a threshold, or with both.

    With a `threshold`, it predicts the class at the position `positive` wherever `positive_score`
    is at least that threshold.
    """

    def __init__(
        self, model: Any, columns: Any = None, threshold: float | None = None, positive: int = 1
    ) -> None:
        self.model = model
        self.columns = columns
        self.threshold = threshold
        self.positive = positive

    @property
    def classes_(self) -> Any:
        return np.asarray(self.model.classes_)

    def predict(self, X: Any) -> Any:
        if self.threshold is None:
            return self._ask("predict", X)
        is_flagged = self.positive_score(X) >= self.threshold
        return self.classes_[np.where(is_flagged, self.positive, 1 - self.positive)]

    @available_if(lambda self: hasattr(self.model, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        return self._ask("predict_proba", X)

    @available_if(lambda self: hasattr(self.model, "decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Any:
        return self._ask("decision_function", X)

    def positive_score(self, X: Any) -> Floats:
        """The probability of the positive class, or without probabilities its margin."""
        if hasattr(self, "predict_proba"):
            return np.asarray(self.predict_proba(X), dtype=np.float64)[:, self.positive]
        margins = np.ravel(self.decision_function(X)).astype(np.float64)
        return margins if self.positive == 1 else -margins

    def _ask(self, method: str, X: Any) -> Any:
        return getattr(self.model, method)(X if self.columns is None else self.columns.transform(X))
