"""scikit-learn estimators that train from adversarial data."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from blunt._checks import count
from blunt._public import public
from blunt._runtime import execution
from blunt._types import Floats
from blunt.adversaries.attack import or_default
from blunt.adversaries.base import AdversaryLike
from blunt.budgets.advice import advise
from blunt.budgets.budget import Budget, require_budget
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.fitting import fit_budget
from blunt.data import frames
from blunt.data.restore import copy_of
from blunt.training.audit import audited
from blunt.training.base import Adversarial
from blunt.training.batches import fit_by_batch, learns_by_batch
from blunt.training.copies import CopyFitter
from blunt.training.rounds import fit_in_rounds
from blunt.training.two_stage import ATTACK_SHARE, Rows, adversarial_rows, fit


def _learner_has(method: str) -> Any:
    """A decorator that offers a method only if the wrapped learner has it."""
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), method))


def _by_step(estimator: Any, params: dict[str, Any]) -> dict[str, Any]:
    """Routed parameters, named `step__parameter` as a pipeline takes them without routing."""
    if not (params and isinstance(estimator, Pipeline)):
        return dict(params)
    routed = process_routing(estimator, "fit", **params)
    found: dict[str, Any] = {}
    for name, step in estimator.steps:
        if name in routed:
            own = routed[name].get("fit") or routed[name].get("fit_transform", {})
            found |= {f"{name}__{key}": value for key, value in _by_step(step, own).items()}
    return found


class _Trained(ClassifierMixin, MetaEstimatorMixin, Adversarial):  # type: ignore[misc]
    """A base class that predicts with the learner that `fit` leaves in `estimator_`."""

    # Weights shape the attack as well as the fit, so they are always wanted.
    __metadata_request__fit: ClassVar = {"sample_weight": True}

    def get_metadata_routing(self) -> MetadataRouter:
        """Tell scikit-learn that `fit` passes its metadata on to the learner's `fit`.

        Returns:
            The router, which scikit-learn uses when metadata routing is on.

        Example:
            >>> import blunt
            >>> from sklearn.linear_model import LogisticRegression
            >>> X = [[0.0], [1.0], [4.0], [5.0]]
            >>> model = blunt.TwoStageClassifier(LogisticRegression(), blunt.Budget(0.5))
            >>> type(model.get_metadata_routing()).__name__
            'MetadataRouter'
        """
        mapping = MethodMapping().add(caller="fit", callee="fit")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def _routed(self, params: dict[str, Any]) -> dict[str, Any]:
        """The `fit` parameters, named as the learner takes them when metadata routing is off.

        The learner is always fitted with routing off, so that our own weights reach it.
        """
        if not (params and get_config()["enable_metadata_routing"]):
            return params
        return _by_step(self.estimator, process_routing(self, "fit", **params).estimator.fit)

    def predict(self, X: Any) -> Any:
        """Predict each row's class with the fitted learner.

        Args:
            X: The rows, which are not moved.

        Returns:
            The labels.

        Example:
            >>> import blunt
            >>> from sklearn.linear_model import LogisticRegression
            >>> X = [[0.0], [1.0], [4.0], [5.0]]
            >>> model = blunt.TwoStageClassifier(LogisticRegression(), blunt.Budget(0.5))
            >>> model.fit(X, [0, 0, 1, 1]).predict([[0.5], [4.5]]).tolist()
            [0, 1]
        """
        return self._ask("predict", X)

    @_learner_has("predict_proba")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        """Estimate the classes' probabilities, if the learner can.

        Args:
            X: The rows, which are not moved.

        Returns:
            The probabilities, as (rows, classes).

        Example:
            >>> import blunt
            >>> from sklearn.linear_model import LogisticRegression
            >>> X = [[0.0], [1.0], [4.0], [5.0]]
            >>> model = blunt.TwoStageClassifier(LogisticRegression(), blunt.Budget(0.5))
            >>> model.fit(X, [0, 0, 1, 1]).predict_proba([[2.5]]).round(2).tolist()
            [[0.5, 0.5]]
        """
        return self._ask("predict_proba", X)

    @_learner_has("predict_log_proba")  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Any:
        """Estimate the logarithms of the classes' probabilities, if the learner can.

        Args:
            X: The rows, which are not moved.

        Returns:
            The log-probabilities, as (rows, classes).

        Example:
            >>> import blunt
            >>> from sklearn.linear_model import LogisticRegression
            >>> X = [[0.0], [1.0], [4.0], [5.0]]
            >>> model = blunt.TwoStageClassifier(LogisticRegression(), blunt.Budget(0.5))
            >>> model.fit(X, [0, 0, 1, 1]).predict_log_proba([[2.5]]).round(1).tolist()
            [[-0.7, -0.7]]
        """
        return self._ask("predict_log_proba", X)

    @_learner_has("decision_function")  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Any:
        """Score each row, if the learner can.

        Args:
            X: The rows, which are not moved.

        Returns:
            The learner's scores: usually (rows,) with two classes, and otherwise (rows, classes).

        Example:
            >>> import blunt
            >>> from sklearn.linear_model import LogisticRegression
            >>> X = [[0.0], [1.0], [4.0], [5.0]]
            >>> model = blunt.TwoStageClassifier(LogisticRegression(), blunt.Budget(0.5))
            >>> model.fit(X, [0, 0, 1, 1]).decision_function(X).shape
            (4,)
        """
        return self._ask("decision_function", X)

    def _ask(self, method: str, X: Any) -> Any:
        check_is_fitted(self, "estimator_")
        return getattr(self.estimator_, method)(self._rows(X, reset=False))


@public
class TwoStageClassifier(_Trained):
    """Attacks the training rows once, and then fits any classifier on the result.

    This is the recipe of the paper on Monge adversaries (Cranko et al. 2019).

    Rows are moved only by `fit`. Predictions are made on rows as they are.

    Args:
        estimator: The learner. A clone of it is fitted.
        budget: How far a training row may move. Its scale is taken from the training rows.
        adversary: `Monge()` unless given. One that splits rows needs a learner that takes weights.
        keep_clean: Train on the clean rows as well.
        time_limit: Seconds. The attack gets half of them. The learner's `fit` is never interrupted.

    Attributes:
        estimator_: The fitted learner.
        budget_: The budget, with the units that it had on the training rows.
        finished_: False if `time_limit` may have cut the training short.

    Example:
        >>> import blunt
        >>> from sklearn.linear_model import LogisticRegression
        >>> X = [[0.0], [1.0], [4.0], [5.0]]
        >>> y = [0, 0, 1, 1]
        >>> model = blunt.TwoStageClassifier(LogisticRegression(), blunt.Budget(0.5)).fit(X, y)
        >>> model.predict([[0.5], [4.5]]).tolist()
        [0, 1]
    """

    def __init__(
        self,
        estimator: Any,
        budget: Budget,
        *,
        adversary: AdversaryLike | None = None,
        keep_clean: bool = False,
        time_limit: float | None = None,
    ) -> None:
        self.estimator = estimator
        self.budget = budget
        self.adversary = adversary
        self.keep_clean = keep_clean
        self.time_limit = time_limit

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Move the rows, and fit a clone of the learner on them.

        Args:
            X: The rows, as an array or a data frame.
            y: Their labels.
            sample_weight: Each row's weight, in the attack and in the fit.
            fit_params: For the learner's `fit`.

        Returns:
            This estimator, fitted.

        Example:
            >>> import blunt
            >>> from sklearn.linear_model import LogisticRegression
            >>> X = [[0.0], [1.0], [4.0], [5.0]]
            >>> model = blunt.TwoStageClassifier(LogisticRegression(), blunt.Budget(0.5))
            >>> model.fit(X, [0, 0, 1, 1]).estimator_
            LogisticRegression()
        """
        X, y = self._checked(X, y)
        with self._timed(execution.current()), execution.current().hurried(ATTACK_SHARE).applied():
            rows, budget = adversarial_rows(
                X,
                y,
                sample_weight,
                self.budget,
                self.adversary,
                keep_clean=self.keep_clean,
                advising=True,
            )
        params = self._routed(fit_params)
        with config_context(enable_metadata_routing=False):
            self.estimator_ = fit(clone(self.estimator), rows, **params)
        self.budget_ = budget
        self.classes_ = np.unique(y)
        return self


@public
class RobustClassifier(_Trained):
    """Trains any classifier to keep its accuracy under attack, with no use of its gradients.

    A learner with `partial_fit` gets batches that are attacked afresh as it learns (Madry et al.
    2018). Any other is fitted in rounds, each on all the attacks so far (Kantchelian et al. 2016).
    Predictions are made on rows as they are.

    The result is then compared with a plain fit, under a stronger attack. If it has gained little,
    the learner is tried with the moving columns held constant. A warning says if that was kept, or
    if the result is no more robust than the plain fit.

    Args:
        estimator: The learner, or a pipeline that ends in one. Clones of it are fitted.
        budget: How far a row may move. Its scale is taken from the training rows.
        rounds: How many times every row is attacked. By default 10, or with `partial_fit` at
            least 30.
        transport: Start the attacks from the Monge plan. In rounds, also leave out rows that the
            floor shows to be lost even for the best model. If False, the start is random.
        time_limit: Seconds, after which the best model so far is kept. One `fit` of the learner,
            or one epoch, is always made, and no `fit` is interrupted.
        random_state: Seeds the attacks. The learner has its own seed.

    Attributes:
        estimator_: The fitted learner. It is all that predictions need.
        budget_: The budget, with the units that it had on the training rows.
        finished_: False if `time_limit` may have cut the training short.

    Example:
        >>> import blunt
        >>> from sklearn.linear_model import LogisticRegression
        >>> X = [[0.0], [1.0], [4.0], [5.0]]
        >>> y = [0, 0, 1, 1]
        >>> budget = blunt.Budget(0.5)
        >>> model = blunt.RobustClassifier(LogisticRegression(), budget, rounds=2).fit(X, y)
        >>> blunt.robust_score(model, X, y, budget).score
        1.0
    """

    def __init__(
        self,
        estimator: Any,
        budget: Budget,
        *,
        rounds: int | None = None,
        transport: bool = True,
        time_limit: float | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.budget = budget
        self.rounds = rounds
        self.transport = transport
        self.time_limit = time_limit
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit clones of the learner on attacked rows, and keep the most robust.

        Args:
            X: The rows, as an array or a data frame.
            y: Their labels.
            sample_weight: Each row's weight, in the attacks and in the fits.
            fit_params: For each `fit` of the learner, such as `eval_set`. With any, training is
                in rounds.

        Returns:
            This estimator, fitted.

        Example:
            >>> import blunt
            >>> from sklearn.linear_model import LogisticRegression
            >>> X = [[0.0], [1.0], [4.0], [5.0]]
            >>> model = blunt.RobustClassifier(LogisticRegression(), blunt.Budget(0.5), rounds=2)
            >>> model.fit(X, [0, 0, 1, 1]).estimator_
            LogisticRegression()
        """
        X, y = self._checked(X, y)
        rounds = None if self.rounds is None else count("rounds", self.rounds)
        params = self._routed(fit_params)
        budget = fit_budget(self.budget, X, y, sample_weight, for_model=True)
        advise(budget)
        weight = None if sample_weight is None else budget.data.weight
        with self._timed(execution.current()), config_context(enable_metadata_routing=False):
            if len(budget.columns):
                self.estimator_ = self._hardened(budget, weight, rounds, params)
            else:  # nothing can move
                rows = Rows(X=copy_of(X), y=y, weight=weight)
                self.estimator_ = fit(clone(self.estimator), rows, **params)
        self.budget_ = budget.to_budget()
        self.classes_ = np.unique(y)
        return self

    def _hardened(
        self,
        budget: FittedBudget,
        weight: Floats | None,
        rounds: int | None,
        params: dict[str, Any],
    ) -> Any:
        """A clone of the learner, trained by batch or in rounds, and then audited."""
        rng = np.random.default_rng(self.random_state)
        if learns_by_batch(self.estimator) and not params:
            model = fit_by_batch(self.estimator, budget, weight, rounds, self.transport, rng)
        else:
            fitter = CopyFitter(self.estimator, budget, weight, params, rng)
            model = fit_in_rounds(fitter, budget, rounds, self.transport, rng)

        def fit_on(given: Any) -> Any:
            rows = Rows(X=given, y=budget.data.labels, weight=weight)
            # The learner's warnings would be about a fit that the user did not ask for.
            with warnings.catch_warnings(action="ignore"):
                return fit(clone(self.estimator), rows, **params)

        return audited(model, fit_on, budget, rng)


@public
class AdversarialSampler(Adversarial):
    """A step for imbalanced-learn's pipeline: it moves the rows while fitting, and only then.

    Args:
        budget: How far a training row may move. Its scale is taken from the training rows.
        adversary: `Monge()` unless given. It must not split rows.
        keep_clean: Return the clean rows as well, before the moved ones.

    Example:
        >>> import blunt
        >>> sampler = blunt.AdversarialSampler(blunt.Budget(0.5))
        >>> moved, labels = sampler.fit_resample([[0.0], [4.0]], [0, 1])
        >>> moved.ravel().round(2).tolist()
        [0.5, 3.5]
    """

    def __init__(
        self, budget: Budget, *, adversary: AdversaryLike | None = None, keep_clean: bool = False
    ) -> None:
        self.budget = budget
        self.adversary = adversary
        self.keep_clean = keep_clean

    def fit(self, X: Any, y: Any) -> Self:
        """Check the input. There is nothing to learn.

        Args:
            X: The rows, as an array or a data frame.
            y: Their labels.

        Returns:
            This sampler.

        Example:
            >>> import blunt
            >>> sampler = blunt.AdversarialSampler(blunt.Budget(0.5))
            >>> sampler.fit([[0.0], [4.0]], [0, 1]).n_features_in_
            1
        """
        self._checked(X, y)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Move the rows.

        Args:
            X: The rows, as an array or a data frame.
            y: Their labels.

        Returns:
            The moved rows and their labels, in the containers that came in.

        Example:
            >>> import blunt
            >>> sampler = blunt.AdversarialSampler(blunt.Budget(0.5))
            >>> moved, labels = sampler.fit_resample([[0.0], [4.0]], [0, 1])
            >>> moved.ravel().round(2).tolist()
            [0.5, 3.5]
        """
        rows, labels = self._checked(X, y)
        labels = y if frames.is_column_or_frame(y) else labels
        moved, _ = adversarial_rows(
            rows,
            labels,
            sample_weight=None,
            budget=self.budget,
            adversary=self.adversary,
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
