"""The scikit-learn estimator."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted

from blunt._checks import count, fraction, is_number
from blunt._messages import message, on_command_line, warn
from blunt._names import find_classes, listing, positions_among
from blunt._public import public
from blunt._runtime.atomic import replacing
from blunt._runtime.execution import Execution
from blunt._types import Flags, Floats, Indices
from blunt.budgets.advice import advise
from blunt.budgets.budget import Budget, names_in, require_budget
from blunt.budgets.fitting import fit_budget
from blunt.data.dataset import Dataset
from blunt.data.duplicates import equal_rows
from blunt.evasion.target import by_class
from blunt.training.base import Adversarial
from blunt.training.boosting.boxes import Boxes, binned, boxes_of, readable
from blunt.training.boosting.calibration import Sample, calibration
from blunt.training.boosting.encoding import Encoding, categories_of, encoding_of
from blunt.training.boosting.ensemble import forest_of, margins_of, scores_of, worst_scores
from blunt.training.boosting.lightgbm_text import lightgbm_text, require_writable
from blunt.training.boosting.node_statistics import leaf_counts
from blunt.training.boosting.rounds import Settings, boost
from blunt.training.folds import some_of_each
from blunt.trees.forest import Forest

_MAX_DEPTH = 16
# With fewer rows than the first, none is held out. With fewer than the second, every row counts,
# so the trees are grown again on all of them.
_ROWS_TO_HOLD_OUT, _ROWS_TO_SPARE = 100, 5000
_ROWS_FOR_OFFSETS = 5000  # of each class


@public
class CertifiedBoostingClassifier(ClassifierMixin, Adversarial):  # type: ignore[misc]
    """Boosted trees that are trained on a proved bound of each row's margin under attack.

    Args:
        budget: An "linf" budget, with any of its options. Its scale is taken from the training
            rows. Free columns are not read.
        n_estimators: The most rounds. With more than two classes, each has a tree for each.
        max_depth: Of each tree.
        learning_rate: The share of each Newton step that is taken.
        subsample: The share of the rows on which each tree is grown.
        max_features: The share of the columns that each tree may split on.
        validation_fraction: The share of the rows that is held out, to stop early and to calibrate.
            With None, it trains on all rows for every round, and calibrates on those.
        class_weight: "balanced", or a mapping from classes to weights.
        random_state: Seeds the samples.
        n_jobs: How many threads to use. By default, one for each core. The model is the same.

    Attributes:
        budget_: The budget, with the units that it had on the training rows.
        n_estimators_: The rounds that were kept.
    """

    def __init__(
        self,
        budget: Budget,
        *,
        n_estimators: int = 1000,
        max_depth: int = 6,
        learning_rate: float = 0.2,
        subsample: float = 0.8,
        max_features: float = 0.5,
        validation_fraction: float | None = 0.1,
        class_weight: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.budget = budget
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.subsample = subsample
        self.max_features = max_features
        self.validation_fraction = validation_fraction
        self.class_weight = class_weight
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        settings, (X, y) = self._settings(), self._checked(X, y)
        with Execution.of(n_jobs=self.n_jobs).applied():
            fitted = fit_budget(self.budget, X, y, sample_weight, for_model=True)
            advise(fitted)
            data = fitted.data
            classes, weight = np.unique(y), self._weight(data, y)
            encoding = encoding_of(fitted)
            _warn_if_unwritable(encoding)
            numbers = encoding.numbers(X)
            boxes = boxes_of(fitted, numbers, fitted.mobile)
            rows, weight = _distinct(numbers, data.codes, weight)
            columns = np.flatnonzero(readable(fitted))
            text = encoding.has_categories(columns)
            forest = self._train(
                numbers, boxes, rows, columns, text, data.codes[rows], weight, settings
            )
            counts = leaf_counts(forest, numbers)
        # Plain containers, so that a pickle names nothing of ours but this class.
        self._model: dict[str, Any] = {
            "version": 1,
            "forest": forest._asdict(),
            "counts": counts,
            "is_text": _is_text(data),
            **encoding._asdict(),
        }
        self.budget_, self.classes_ = fitted.to_budget(), classes
        self.n_estimators_ = len(forest.roots) // self._scores - 1
        return self

    def _settings(self) -> Settings:
        if require_budget(self.budget).norm != "linf":
            raise ValueError(
                message(
                    f"certified boosting needs a box, which a budget in {self.budget.norm} is not; "
                    "use norm linf, or train any learner with RobustClassifier",
                    on_command_line(" (--robust)"),
                )
            )
        for name in ("learning_rate", "subsample", "max_features"):
            if not (is_number(value := getattr(self, name)) and 0 < value <= 1):
                raise ValueError(f"{name} must be above 0 and at most 1; got {value!r}")
        if count("max_depth", self.max_depth) > _MAX_DEPTH:
            raise ValueError(f"max_depth must be at most {_MAX_DEPTH}; got {self.max_depth}")
        if self.validation_fraction is not None:
            fraction("validation_fraction", self.validation_fraction)
        shape = count("n_estimators", self.n_estimators), int(self.max_depth)
        return Settings(*shape, self.learning_rate, self.subsample, self.max_features)

    def _weight(self, data: Dataset, y: Any) -> Floats:
        options = {"classes": np.unique(y), "y": y, "sample_weight": data.weight}
        by_class = compute_class_weight(self.class_weight, **options)
        if not (np.isfinite(by_class) & (by_class > 0)).all():
            raise ValueError(f"class_weight must be positive; got {self.class_weight!r}")
        return np.asarray(data.weight * by_class[data.codes])

    def _train(
        self,
        numbers: Floats,
        boxes: Boxes,
        rows: Indices,
        columns: Indices,
        text: Flags,
        codes: Indices,
        weight: Floats,
        settings: Settings,
    ) -> Forest:
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        bins, edges = binned(boxes, rows, columns, text)
        is_enough = len(rows) >= _ROWS_TO_HOLD_OUT
        held_out = some_of_each(codes, (self.validation_fraction or 0) * is_enough, rng)
        wants_high = _wants_high(codes, int(codes.max()) + 1)
        scores, judged = wants_high.shape[1], held_out | ~held_out.any()
        rounds = boost(bins, codes, weight, held_out, settings, rng)
        forest = forest_of(rounds, scores, columns, edges, text)
        unseen = Sample(
            scores_of(forest, scores, numbers[rows[judged]]), codes[judged], weight[judged]
        )
        if held_out.any() and len(rows) < _ROWS_TO_SPARE:
            as_many = replace(settings, rounds=len(rounds))
            rounds = boost(bins, codes, weight, np.zeros_like(held_out), as_many, rng)
            forest = forest_of(rounds, scores, columns, edges, text)
        sample = _sample(codes)
        some, shares = (
            rows[sample],
            np.bincount(codes, weight) / np.bincount(codes[sample], weight[sample]),
        )
        worst = worst_scores(forest, Boxes(boxes.low[some], boxes.high[some]), wants_high[sample])
        clean, weight = scores_of(forest, scores, numbers[some]), (weight * shares[codes])[sample]
        slope, offsets = calibration(unseen, Sample(clean, codes[sample], weight), worst)
        forest.value[:] *= slope
        forest.value[:scores, 0] = offsets
        return forest

    @property
    def _scores(self) -> int:
        return 1 if len(self.classes_) == 2 else len(self.classes_)

    @property
    def _forest(self) -> Forest:
        check_is_fitted(self, "classes_")
        return Forest(**self._model["forest"])

    @property
    def _encoding(self) -> Encoding:
        return Encoding(**{name: self._model[name] for name in Encoding._fields})

    def _encode(self, X: Any) -> Floats:
        return self._encoding.numbers(self._rows(X, reset=False))

    def decision_function(self, X: Any) -> Floats:
        """The log-odds of the second class, or with more classes a logit for each."""
        forest = self._forest
        with Execution.of(n_jobs=self.n_jobs).applied():
            scores = scores_of(forest, self._scores, self._encode(X))
        return scores[:, 0] if self._scores == 1 else scores

    def predict_proba(self, X: Any) -> Floats:
        return np.asarray(softmax(by_class(self.decision_function(X)), axis=1))

    def predict(self, X: Any) -> Any:
        places = by_class(self.decision_function(X)).argmax(axis=1)
        return self.classes_[places]

    def certify(self, X: Any, y: Any) -> Floats:
        """For each row, a margin that no move within `budget_` goes below.

        A margin is the logit of the row's own class less the highest of the others. Where the bound
        is above 0, the row is surely classified right.
        """
        forest, known, numbers = self._forest, self.classes_.tolist(), self._encode(X)
        with Execution.of(n_jobs=self.n_jobs).applied():
            everyone = replace(self.budget_, movers=None)  # these rows may lack a class that moves
            fitted = fit_budget(
                everyone, self._rows(X, reset=False), y, for_model=True, min_classes=1
            )
            self._require_same_kinds(fitted.data)
            if None in (places := positions_among(fitted.data.classes, known)):
                label = fitted.data.classes[places.index(None)]
                raise ValueError(
                    f"y has the label {label!r}, but the model's classes are {listing(known)}"
                )
            codes, movers = np.array(places)[fitted.data.codes], names_in(self.budget_, "movers")
            moving = [k for label in movers or known for k in find_classes(label, "movers", known)]
            boxes = boxes_of(fitted, numbers, np.isin(codes, moving))
            return margins_of(worst_scores(forest, boxes, _wants_high(codes, len(known))), codes)

    def _require_same_kinds(self, data: Dataset) -> None:
        """Text and numbers move in different ways, so a new type would mean another attacker."""
        encoding = self._encoding
        if "is_text" in self._model:
            was_text, is_text = self._model["is_text"], _is_text(data)
        else:  # the first pickles do not say which columns were booleans
            columns = np.arange(len(data.text))
            was_text = encoding.has_categories(columns)
            is_text = np.isin(columns, list(categories_of(data)))
        changed = np.flatnonzero(was_text != is_text)
        if len(changed):
            kind = "text, categories or booleans" if was_text[changed[0]] else "numbers"
            raise ValueError(
                f"column {encoding.title(changed[0])} held {kind} in training, but does not here; "
                "give it the type that it had then"
            )

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as LightGBM's text, which needs no `blunt` to be used.

        It has the columns that are not ignored, or all those of an array. Text goes in as pandas
        categories, and the classes are numbered in the order of `classes_`.
        """
        forest = self._forest
        # The first pickles have no counts, so their leaves count alike.
        counts = self._model.get("counts", np.ones_like(forest.left))
        text = lightgbm_text(forest, counts, self.classes_.tolist(), self._encoding)
        with replacing(Path(path)) as file:
            file.write(text.encode())


def _warn_if_unwritable(encoding: Encoding) -> None:
    """A model that is never saved may have any names, so `fit` does not refuse them."""
    try:
        require_writable(encoding)
    except ValueError as error:
        warn(f"`save` will refuse this model: {error}.")


def _is_text(data: Dataset) -> Flags:
    return (data.structure.spread if data.structure else data).text


def _wants_high(codes: Indices, classes: int) -> Flags:
    return np.asarray(codes[:, None] == np.arange(classes == 2, classes))


def _distinct(numbers: Floats, codes: Indices, weight: Floats) -> tuple[Indices, Floats]:
    """One of each set of equal rows, and its weight, in an order that depends on the values alone.

    So no row is held out while its copy is trained on, and a weight of 2 is the row twice.
    """
    cells = np.column_stack([np.nan_to_num(numbers, nan=np.pi) + 0.0, codes])
    first, group = equal_rows(cells, counted := np.flatnonzero(weight > 0))
    total = np.bincount(group, weight[counted])
    return first, total / total.mean()


def _sample(codes: Indices) -> Indices:
    """The first rows of each class, which are in the order of their hashes."""
    firsts = (np.flatnonzero(codes == code)[:_ROWS_FOR_OFFSETS] for code in range(codes.max() + 1))
    return np.concatenate(list(firsts))
