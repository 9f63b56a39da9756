"""What our scikit-learn estimators share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.utils import get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from blunt._runtime.execution import Execution
from blunt.data import frames

# These parameters are frozen dataclasses, so scikit-learn cannot get or set their fields itself.
_FROZEN = ("budget", "adversary")


class Adversarial(BaseEstimator):  # type: ignore[misc]
    """A base class that lets a search vary the budget and the adversary, as in `budget__radius`."""

    time_limit: float | None = None  # for pickles that were made without one

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """List the estimator's parameters, as in scikit-learn.

        Args:
            deep: Also list the options of the budget, the adversary and the learner, under names
                such as `budget__radius`.

        Returns:
            Each parameter's value, by its name.

        Example:
            >>> import blunt
            >>> sampler = blunt.AdversarialSampler(blunt.Budget(0.5))
            >>> sampler.get_params()["budget__radius"]
            0.5
        """
        params: dict[str, Any] = super().get_params(deep)
        if not deep:
            return params
        for name in _FROZEN:
            value = params.get(name)
            if is_dataclass(value):
                options = [each.name for each in fields(value) if each.repr]
                params |= {f"{name}__{option}": getattr(value, option) for option in options}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as in scikit-learn. A budget or adversary is replaced by a changed copy.

        Args:
            params: New values, under the names that `get_params` lists.

        Returns:
            This estimator.

        Example:
            >>> import blunt
            >>> sampler = blunt.AdversarialSampler(blunt.Budget(0.5))
            >>> sampler.set_params(budget__radius=0.25).budget.radius
            0.25
        """
        nested = {key for key in params if "__" in key and key.split("__")[0] in _FROZEN}
        super().set_params(**{key: params[key] for key in params.keys() - nested})
        for key in sorted(nested):
            if key not in self.get_params():
                raise ValueError(f"{type(self).__name__} has no parameter {key!r}; see get_params")
            name, option = key.split("__")
            setattr(self, name, replace(getattr(self, name), **{option: params[key]}))
        return self

    @contextmanager
    def _timed(self, limits: Execution) -> Iterator[None]:
        """Fit within `time_limit`, and record whether that was long enough."""
        limits = limits.limited(self.time_limit)
        with limits.applied():
            yield
        self.finished_ = limits.finished

    def _checked(self, X: Any, y: Any) -> tuple[Any, Any]:
        """The training rows and labels, after scikit-learn's checks."""
        labels = validate_data(self, y=y)
        rows = self._rows(X, reset=True)
        check_classification_targets(labels)
        return rows, labels

    def _rows(self, X: Any, *, reset: bool) -> Any:
        """`X` after scikit-learn's checks. `reset` records its columns, instead of checking them.

        A frame stays a frame, so that a learner can pick its columns by name.
        """
        return validate_data(
            self,
            X,
            reset=reset,
            skip_check_array=frames.is_frame(X),
            accept_sparse="csr",
            allow_nd=True,
            ensure_all_finite="allow-nan",
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        learner = getattr(self, "estimator", None)
        tags.input_tags.sparse = learner is None or get_tags(learner).input_tags.sparse
        tags.input_tags.allow_nan = learner is None or get_tags(learner).input_tags.allow_nan
        return tags
