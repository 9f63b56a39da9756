"""`CertifiedBoostingClassifier`, the scikit-learn estimator for certified training."""

import math
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.special import logit, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted

from blunt._checks import count, fraction, is_number
from blunt._messages import message, option, warn
from blunt._names import find_classes, listing, positions_among
from blunt._public import public
from blunt._runtime.atomic import replacing
from blunt._runtime.execution import Execution
from blunt._types import Floats
from blunt.budgets.advice import advise
from blunt.budgets.budget import Budget, names_in
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.fitting import fit_budget
from blunt.budgets.positive import positive_class
from blunt.data.dataset import Dataset, same_cells
from blunt.evasion.target import by_class
from blunt.training.base import Adversarial
from blunt.training.boosting.attackable import AttackableRows, attackable_rows
from blunt.training.boosting.encoding import Encoding, categories_of, encoding_of
from blunt.training.boosting.ensemble import CertifiedModel
from blunt.training.boosting.fitting import fit_certified
from blunt.training.boosting.lightgbm_text import lightgbm_text, require_writable
from blunt.training.boosting.node_statistics import leaf_counts
from blunt.training.boosting.operating_point import OperatingPoint
from blunt.training.boosting.rounds import Settings
from blunt.training.boosting.scores import margins_of, scored_classes
from blunt.trees.forest import Forest

_VERSION = 2  # of what a pickle holds
_MAX_DEPTH = 16
_PROBABILITY_ROUNDING = 1e-15


@public
class CertifiedBoostingClassifier(ClassifierMixin, Adversarial):  # type: ignore[misc]
    """Boosted trees that are trained on a proved bound of each row's margin under attack.

    Each tree is bounded by its worst leaf in the box around the budget (Andriushchenko and Hein
    2019). If the columns share the budget, the model may also have a step function for each
    column, whose sum is bounded by a knapsack (Wang et al. 2020). Both forms are then trained, and
    the one that does better on held-out rows is kept.

    Args:
        budget: Any budget. Its scale is taken from the training rows. Free columns are not read.
        max_fpr: With two classes, train for recall at this rate of false positives, and predict
            with the threshold that gives it on held-out rows.
        pos_label: The positive class. By default it is the only class that moves, or else the last.
        n_estimators: The most rounds of boosting. With more than two classes, a round has a tree
            for each. Below 150, the step functions get fewer training steps too.
        max_depth: The greatest depth of each boosted tree.
        learning_rate: The share of each Newton step that is taken.
        subsample: The share of the rows on which each tree is grown.
        max_features: The share of the columns that each tree may split on.
        validation_fraction: The share of the rows that is held out, to choose the form, to stop
            early, to calibrate and to set the threshold. With None, all of that is done on the
            training rows.
        class_weight: "balanced", or a mapping from classes to weights. With `max_fpr`, the rate
            sets the classes' weights in training, and these shift only the probabilities.
        time_limit: Seconds, after which boosting stops and the model so far is calibrated. Its
            certificates hold all the same.
        random_state: Seeds the choice of held-out rows, and of each tree's rows and columns.
        n_jobs: How many threads to use. By default, one for each core. The model does not
            depend on it.

    Attributes:
        budget_: The budget, with the units that it had on the training rows.
        n_estimators_: The rounds that were kept, and one more for each step function.
        threshold_: With `max_fpr`, the probability of the positive class from which it is
            predicted. Otherwise None.
        pos_label_: The positive class, if `max_fpr` or `pos_label` was given. Otherwise None.
        finished_: False if `time_limit` may have cut the training short.

    Example:
        >>> import blunt
        >>> X = [[0, 0, 0], [1, 1, 1]] * 10
        >>> y = [0, 1] * 10
        >>> model = blunt.CertifiedBoostingClassifier(blunt.Budget(1, norm="l0")).fit(X, y)
        >>> bool((model.certify(X, y) > 0).all())
        True
    """

    def __init__(
        self,
        budget: Budget,
        *,
        max_fpr: float | None = None,
        pos_label: Any = None,
        n_estimators: int = 1000,
        max_depth: int = 6,
        learning_rate: float = 0.2,
        subsample: float = 0.8,
        max_features: float = 0.5,
        validation_fraction: float | None = 0.1,
        class_weight: Any = None,
        time_limit: float | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.budget = budget
        self.max_fpr = max_fpr
        self.pos_label = pos_label
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.subsample = subsample
        self.max_features = max_features
        self.validation_fraction = validation_fraction
        self.class_weight = class_weight
        self.time_limit = time_limit
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Load a pickle. One of version 1 has no operating point, so it gets the defaults."""
        defaults = {"max_fpr": None, "pos_label": None}
        if "classes_" in state:
            defaults |= {"threshold_": None, "pos_label_": None}
        super().__setstate__(defaults | state)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on the bound of each row's margin, and calibrate on held-out rows.

        Args:
            X: The rows, as an array or a data frame.
            y: Their labels.
            sample_weight: Each row's weight, which counts as so many copies of the row.

        Returns:
            This estimator, fitted.

        Example:
            >>> import blunt
            >>> X = [[0.0], [4.0]] * 10
            >>> y = ["good", "bad"] * 10
            >>> budget = blunt.Budget(1, norm="linf")
            >>> model = blunt.CertifiedBoostingClassifier(budget, n_estimators=5).fit(X, y)
            >>> model.classes_.tolist()
            ['bad', 'good']
        """
        settings = self._settings()
        X, y = self._checked(X, y)
        classes = np.unique(y)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        with self._timed(Execution.of(n_jobs=self.n_jobs)):
            budget = fit_budget(self.budget, X, y, sample_weight, for_model=True)
            positive = self._positive_class(budget)
            operating_point = None
            if self.max_fpr is not None and positive is not None:
                operating_point = OperatingPoint(max_fpr=self.max_fpr, positive=positive)
            weight = self._weight(budget.data, y)
            advise(budget)
            encoding = encoding_of(budget)
            _warn_if_unwritable(encoding)
            source = attackable_rows(budget, encoding, budget.data.codes, budget.mobile)
            fitted = fit_certified(
                source, weight, settings, self.validation_fraction, operating_point, rng
            )
            counts = leaf_counts(fitted.model.forest, source.numbers)

        self._model: dict[str, Any] = {
            "version": _VERSION,
            "counts": counts,
            **fitted.model.stored(),
            **encoding._asdict(),
        }
        self.budget_ = budget.to_budget()
        self.classes_ = classes
        trees_per_score = len(fitted.model.forest.roots) // self._n_scores
        self.n_estimators_ = trees_per_score - 1  # the first tree is a constant
        self.threshold_ = fitted.threshold
        self.pos_label_ = None if positive is None else classes.tolist()[positive]
        if self.n_estimators_ == 0:
            warn(
                "No model was found that beats a constant under this attack, so every row gets "
                "the same prediction. Check the budget, or freeze the columns that cannot change."
            )
        return self

    def _settings(self) -> Settings:
        """Check the hyperparameters, and return those that boosting uses."""
        for name in ("learning_rate", "subsample", "max_features"):
            value = getattr(self, name)
            if not (is_number(value) and 0 < value <= 1):
                raise ValueError(f"{name} must be above 0 and at most 1; got {value!r}")
        if count("max_depth", self.max_depth) > _MAX_DEPTH:
            raise ValueError(f"max_depth must be at most {_MAX_DEPTH}; got {self.max_depth}")
        for name in ("validation_fraction", "max_fpr"):
            if getattr(self, name) is not None:
                fraction(name, getattr(self, name))
        return Settings(
            rounds=count("n_estimators", self.n_estimators),
            depth=int(self.max_depth),
            learning_rate=self.learning_rate,
            row_share=self.subsample,
            column_share=self.max_features,
        )

    def _positive_class(self, budget: FittedBudget) -> int | None:
        """The code of the positive class, or None if neither `max_fpr` nor `pos_label` is set."""
        if self.max_fpr is None and self.pos_label is None:
            return None
        classes = budget.data.classes
        if len(classes) != 2:
            name = "pos_label" if self.max_fpr is None else "max_fpr"
            problem = f" needs two classes, but the labels are {listing(classes)}; leave it out"
            raise ValueError(message(option(name), problem, ", or merge classes"))
        return positive_class(classes, self.budget, self.pos_label)

    def _weight(self, data: Dataset, y: Any) -> Floats:
        """Each row's weight times its class's weight."""
        of_class = compute_class_weight(
            self.class_weight, classes=np.unique(y), y=y, sample_weight=data.weight
        )
        if not (np.isfinite(of_class) & (of_class > 0)).all():
            raise ValueError(f"class_weight must be positive; got {self.class_weight!r}")
        return np.asarray(data.weight * of_class[data.codes])

    @property
    def _n_scores(self) -> int:
        """The number of scores: one with two classes, and otherwise one for each class."""
        return len(scored_classes(len(self.classes_)))

    @property
    def _certified_model(self) -> CertifiedModel:
        check_is_fitted(self, "classes_")
        if self._model["version"] > _VERSION:
            raise ValueError("the model was trained by a newer version; upgrade blunt")
        return CertifiedModel.from_stored(self._model, self._n_scores)

    @property
    def _forest(self) -> Forest:
        return self._certified_model.forest

    @property
    def _encoding(self) -> Encoding:
        return Encoding(**{name: self._model[name] for name in Encoding._fields})

    @property
    def _positive(self) -> int:
        """The position of `pos_label_` in `classes_`."""
        return 0 if self.classes_.tolist()[0] == self.pos_label_ else 1

    @property
    def _boundary(self) -> float:
        """The log-odds of the second class at the threshold."""
        if self.threshold_ is None:
            return 0.0
        log_odds = float(logit(min(self.threshold_, np.nextafter(1, 0))))
        return log_odds if self._positive == 1 else -log_odds

    def _encode(self, X: Any) -> Floats:
        return self._encoding.numbers(self._rows(X, reset=False))

    def _logits(self, X: Any) -> Floats:
        """The scores as (rows, scores), without the shift to the threshold."""
        model = self._certified_model
        with Execution.of(n_jobs=self.n_jobs).applied():
            return model.scores(self._encode(X))

    def decision_function(self, X: Any) -> Floats:
        """Score each row.

        Args:
            X: The rows, with the columns of the training rows.

        Returns:
            A logit for each class, as (rows, classes). With two classes, the log-odds of the
            second, as (rows,). With `max_fpr`, the log-odds are counted from the threshold, so that
            0 is still where the prediction changes.

        Example:
            >>> import blunt
            >>> X = [[0.0], [4.0]] * 10
            >>> y = ["good", "bad"] * 10
            >>> budget = blunt.Budget(1, norm="linf")
            >>> model = blunt.CertifiedBoostingClassifier(budget, n_estimators=5).fit(X, y)
            >>> (model.decision_function([[0.0], [4.0]]) > 0).tolist()
            [True, False]
        """
        logits = self._logits(X)
        return logits[:, 0] - self._boundary if self._n_scores == 1 else logits

    def predict_proba(self, X: Any) -> Floats:
        """Estimate each class's probability for each row.

        Args:
            X: The rows, with the columns of the training rows.

        Returns:
            The probabilities, as (rows, classes). They do not depend on `threshold_`.

        Example:
            >>> import blunt
            >>> X = [[0.0], [4.0]] * 10
            >>> y = ["good", "bad"] * 10
            >>> budget = blunt.Budget(1, norm="linf")
            >>> model = blunt.CertifiedBoostingClassifier(budget, n_estimators=5).fit(X, y)
            >>> model.predict_proba([[0.0]]).round().tolist()
            [[0.0, 1.0]]
        """
        return np.asarray(softmax(by_class(self._logits(X)), axis=1))

    def predict(self, X: Any) -> Any:
        """Predict each row's class.

        Args:
            X: The rows, with the columns of the training rows.

        Returns:
            Each row's likeliest class. With `max_fpr`, the positive class wherever its probability
            is at least `threshold_`, and the other class elsewhere.

        Example:
            >>> import blunt
            >>> X = [[0.0], [4.0]] * 10
            >>> y = ["good", "bad"] * 10
            >>> budget = blunt.Budget(1, norm="linf")
            >>> model = blunt.CertifiedBoostingClassifier(budget, n_estimators=5).fit(X, y)
            >>> model.predict([[0.5], [3.5]]).tolist()
            ['good', 'bad']
        """
        check_is_fitted(self, "classes_")
        if self.threshold_ is None:
            return self.classes_[by_class(self._logits(X)).argmax(axis=1)]
        is_flagged = self.predict_proba(X)[:, self._positive] >= self.threshold_
        return self.classes_[np.where(is_flagged, self._positive, 1 - self._positive)]

    def certify(self, X: Any, y: Any) -> Floats:
        """For each row, a margin that no move within `budget_` goes below.

        A margin is the `decision_function` of the row's own class less the highest of the others.
        `robust_score` gives the exact figure, which may be higher, and takes longer.

        Args:
            X: The rows, with the columns of the training rows.
            y: Their labels.

        Returns:
            The bounds. Where one is above 0, no allowed move makes `predict` wrong.

        Example:
            >>> import blunt
            >>> X = [[0.0], [4.0]] * 10
            >>> y = ["good", "bad"] * 10
            >>> budget = blunt.Budget(1, norm="linf")
            >>> model = blunt.CertifiedBoostingClassifier(budget, n_estimators=5).fit(X, y)
            >>> (model.certify([[0.0], [1.5]], ["good", "good"]) > 0).tolist()
            [True, False]
        """
        model = self._certified_model
        with Execution.of(n_jobs=self.n_jobs).applied():
            source = self._attackable(X, y)
            worst = model.worst_scores(source, np.arange(len(source.codes)))
        margins = margins_of(worst - self._boundary, source.codes)
        if self.threshold_ is None:
            return margins
        # `predict` compares probabilities, so the margins allow for the rounding of those.
        return margins - _PROBABILITY_ROUNDING * (2 + math.exp(abs(self._boundary)))

    def _attackable(self, X: Any, y: Any) -> AttackableRows:
        """New rows, under the budget that the model was trained for."""
        classes = self.classes_.tolist()
        any_mover = replace(self.budget_, movers=None)  # these rows may lack a class that moves
        X = self._rows(X, reset=False)
        budget = fit_budget(any_mover, X, y, for_model=True, min_classes=1)
        _require_same_order(budget.data.names or [], self._encoding.names or [])
        if self._model["version"] == 1:
            self._require_same_kinds(budget.data)
        places = positions_among(budget.data.classes, classes)
        if None in places:
            label = budget.data.classes[places.index(None)]
            raise ValueError(
                f"y has the label {label!r}, but the model's classes are {listing(classes)}"
            )
        codes = np.array(places)[budget.data.codes]
        movers = names_in(self.budget_, "movers") or classes
        moving_codes = [code for label in movers for code in find_classes(label, "movers", classes)]
        source = attackable_rows(budget, self._encoding, codes, np.isin(codes, moving_codes))
        if budget.data.container is not X:
            _require_read_alike(source, X)
        return source

    def _require_same_kinds(self, data: Dataset) -> None:
        """Refuse a column that has changed between text and numbers since training.

        A budget from a pickle of version 1 has no schema, so it cannot convert such rows.
        """
        encoding = self._encoding
        changed = encoding.categories.keys() ^ categories_of(data).keys()
        if changed:
            column = min(changed)
            kind = "text or categories" if column in encoding.categories else "numbers"
            raise ValueError(
                f"column {encoding.title(column)} held {kind} in training, but does not here; "
                "give it the type that it had then"
            )

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as LightGBM's text, which needs no `blunt` to be used.

        It has the columns that are not ignored, or all those of an array. Text goes in as pandas
        categories, and the classes are numbered in the order of `classes_`. The labels and
        `threshold_` are on lines of their own, which `load_model` reads and LightGBM passes over.

        Args:
            path: The file to write. One that exists is replaced.

        Raises:
            ValueError: The format cannot hold a column's name, categories or tiny values.

        Example:
            >>> import blunt
            >>> X = [[0.0], [4.0]] * 10
            >>> y = ["good", "bad"] * 10
            >>> budget = blunt.Budget(1, norm="linf")
            >>> model = blunt.CertifiedBoostingClassifier(budget, n_estimators=5).fit(X, y)
            >>> model.save("model.txt")
            >>> blunt.robust_score(blunt.load_model("model.txt"), X, y, budget).score
            1.0
        """
        forest = self._forest
        # The first pickles have no counts, so their leaves count alike.
        counts = self._model.get("counts", np.ones_like(forest.left))
        threshold = None
        if self.threshold_ is not None:
            threshold = {"class": self._positive, "threshold": float(self.threshold_)}
        text = lightgbm_text(forest, counts, self.classes_.tolist(), threshold, self._encoding)
        with replacing(Path(path)) as file:
            file.write(text.encode())


def _require_same_order(names: list[Any], trained_names: list[Any]) -> None:
    """Refuse columns that have changed places since training.

    The budget finds columns by name, and the trees by position. scikit-learn checks the order only
    if the names are strings.
    """
    for name, trained_name in zip(names, trained_names, strict=False):
        if name != trained_name and name in trained_names:
            raise ValueError(
                f"column {name!r} is in another place than in training; give the columns in the "
                "order that they had then"
            )


def _require_read_alike(source: AttackableRows, X: Any) -> None:
    """Refuse `X` if the budget's conversion of it changed the numbers that the trees read.

    `predict` does not convert `X`, so the certificate would be for other rows.
    """
    differs = ~same_cells(source.numbers, source.encoding.numbers(X)).all(axis=0)
    if differs.any():
        title = source.encoding.title(int(differs.argmax()))
        raise ValueError(
            f"column {title} has another type than in training; give it the type that it had then"
        )


def _warn_if_unwritable(encoding: Encoding) -> None:
    """Warn if `save` will fail. It is no error, since the model may never be saved."""
    try:
        require_writable(encoding)
    except ValueError as error:
        warn(f"`save` will refuse this model: {error}.")
