"""scikit-learn estimators that train from adversarial data."""

from dataclasses import fields, is_dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from blunt._checks import count
from blunt._public import public
from blunt.adversaries.attack import or_default
from blunt.adversaries.base import AdversaryLike
from blunt.budgets.advice import advise
from blunt.budgets.budget import Budget, require_budget
from blunt.budgets.fitting import fit_budget
from blunt.data import frames
from blunt.data.restore import copy_of
from blunt.training.batches import fit_by_batch, learns_by_batch
from blunt.training.rounds import fit_in_rounds
from blunt.training.two_stage import Rows, adversarial_rows, fit

_FROZEN = ("budget", "adversary")


class _Adversarial(BaseEstimator):  # type: ignore[misc]
    """Lets a search reach into the budget and the adversary, as in `budget__radius`."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params: dict[str, Any] = super().get_params(deep)
        for name in _FROZEN if deep else ():
            if is_dataclass(value := params.get(name)):
                params |= {f"{name}__{f.name}": getattr(value, f.name) for f in fields(value)}
        return params

    def set_params(self, **params: Any) -> Self:
        nested = {key for key in params if "__" in key and key.split("__")[0] in _FROZEN}
        super().set_params(**{key: params[key] for key in params.keys() - nested})
        for key in sorted(nested):
            if key not in self.get_params():
                raise ValueError(f"{type(self).__name__} has no parameter {key!r}; see get_params")
            name, option = key.split("__")
            setattr(self, name, replace(getattr(self, name), **{option: params[key]}))
        return self

    def _checked(self, X: Any, y: Any) -> tuple[Any, Any]:
        """A frame stays one, so that a learner can pick its columns by name."""
        labels = validate_data(self, y=y)
        rows = self._rows(X, reset=True)
        check_classification_targets(labels)
        return rows, labels

    def _rows(self, X: Any, *, reset: bool) -> Any:
        options = {"skip_check_array": frames.is_frame(X), "accept_sparse": "csr", "allow_nd": True}
        return validate_data(self, X, reset=reset, **options)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        learner = getattr(self, "estimator", None)
        tags.input_tags.sparse = learner is None or get_tags(learner).input_tags.sparse
        return tags


def _learner_has(method: str) -> Any:
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), method))


class _Trained(ClassifierMixin, MetaEstimatorMixin, _Adversarial):  # type: ignore[misc]
    """Predicts with the learner that `fit` leaves in `estimator_`."""

    def predict(self, X: Any) -> Any:
        return self._ask("predict", X)

    @_learner_has("predict_proba")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        return self._ask("predict_proba", X)

    @_learner_has("predict_log_proba")  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Any:
        return self._ask("predict_log_proba", X)

    @_learner_has("decision_function")  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Any:
        return self._ask("decision_function", X)

    def _ask(self, method: str, X: Any) -> Any:
        check_is_fitted(self, "estimator_")
        return getattr(self.estimator_, method)(self._rows(X, reset=False))


@public
class TwoStageClassifier(_Trained):
    """The paper's recipe: attack the training rows once, then fit any classifier on the result.

    Rows are moved only by `fit`. Predictions are made on rows as they are.

    Args:
        estimator: The learner. A clone of it is fitted.
        budget: How far a training row may move. Its scale is taken from the training rows.
        adversary: `Monge()` unless given. One that splits rows needs a learner that takes weights.
        keep_clean: Train on the clean rows as well.

    Attributes:
        estimator_: The fitted learner.
        budget_: The budget, with the units that it had on the training rows.
    """

    def __init__(
        self,
        estimator: Any,
        budget: Budget,
        *,
        adversary: AdversaryLike | None = None,
        keep_clean: bool = False,
    ) -> None:
        self.estimator = estimator
        self.budget = budget
        self.adversary = adversary
        self.keep_clean = keep_clean

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        X, y = self._checked(X, y)
        rows, budget = adversarial_rows(
            X,
            y,
            sample_weight,
            self.budget,
            self.adversary,
            keep_clean=self.keep_clean,
            advising=True,
        )
        self.estimator_ = fit(clone(self.estimator), rows, **fit_params)
        self.budget_, self.classes_ = budget, np.unique(y)
        return self


@public
class RobustClassifier(_Trained):
    """Trains any classifier to keep its accuracy under attack, with no use of its gradients.

    A learner with `partial_fit` gets batches that are attacked afresh as it learns. Any other is
    fitted in rounds, each on all the attacks so far. Predictions are made on rows as they are.

    Args:
        estimator: The learner, or a pipeline that ends in one. Clones of it are fitted.
        budget: How far a row may move. Its scale is taken from the training rows.
        rounds: How many times every row is attacked. By default 10, or with `partial_fit` at
            least 30.
        transport: Start from the Monge plan, and in rounds leave out what the floor shows to be
            lost. Without it, the start is random.
        random_state: Seeds the attacks. The learner has its own seed.

    Attributes:
        estimator_: The fitted learner. It is all that predictions need.
        budget_: The budget, with the units that it had on the training rows.
    """

    def __init__(
        self,
        estimator: Any,
        budget: Budget,
        *,
        rounds: int | None = None,
        transport: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.budget = budget
        self.rounds = rounds
        self.transport = transport
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = self._checked(X, y)
        rounds = None if self.rounds is None else count("rounds", self.rounds)
        fitted = fit_budget(self.budget, X, y, sample_weight, for_model=True)
        advise(fitted)
        weight = None if sample_weight is None else fitted.data.weight
        rng = np.random.default_rng(self.random_state)
        if not len(fitted.columns):
            model = fit(clone(self.estimator), Rows(copy_of(X), y, weight))
        else:
            train = fit_by_batch if learns_by_batch(self.estimator) else fit_in_rounds
            model = train(self.estimator, fitted, weight, rounds, self.transport, rng)
        self.estimator_, self.budget_, self.classes_ = model, fitted.to_budget(), np.unique(y)
        return self


@public
class AdversarialSampler(_Adversarial):
    """A step for imbalanced-learn's pipeline: it moves the rows while fitting, and only then.

    Its arguments are those of `TwoStageClassifier`. The adversary must not split rows.
    """

    def __init__(
        self, budget: Budget, *, adversary: AdversaryLike | None = None, keep_clean: bool = False
    ) -> None:
        self.budget = budget
        self.adversary = adversary
        self.keep_clean = keep_clean

    def fit(self, X: Any, y: Any) -> Self:
        """Check the input. There is nothing to learn."""
        self._checked(X, y)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """The moved rows and their labels, in the containers that came in."""
        rows, labels = self._checked(X, y)
        labels = y if frames.is_column_or_frame(y) else labels
        moved, _ = adversarial_rows(
            rows,
            labels,
            None,
            self.budget,
            self.adversary,
            keep_clean=self.keep_clean,
            advising=True,
        )
        return moved.X, moved.y

    def _checked(self, X: Any, y: Any) -> tuple[Any, Any]:
        require_budget(self.budget)
        if or_default(self.adversary)._splits:
            raise ValueError(
                f"{self.adversary!r} splits rows into weighted copies, and a sampler cannot pass "
                "weights on; use TwoStageClassifier"
            )
        return super()._checked(X, y)
