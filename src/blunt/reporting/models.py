"""The models that a report trains: an ordinary one, and one for the attacker at hand."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_curve
from sklearn.pipeline import make_pipeline

from blunt._types import Floats
from blunt.adversaries.monge import Monge
from blunt.budgets.budget import resized
from blunt.budgets.fitted import FittedBudget
from blunt.data import frames
from blunt.evasion.descriptions.features import as_numbers
from blunt.evasion.matching import ModelColumns
from blunt.reporting.study import Study, is_wide_array
from blunt.reporting.trial import Figure, Trial
from blunt.training.boosting.classifier import CertifiedBoostingClassifier
from blunt.training.boosting.encoding import categories_of
from blunt.training.compare import Comparison, compare
from blunt.training.estimators import RobustClassifier
from blunt.training.folds import held_out_rows
from blunt.training.learners import named_learner
from blunt.training.two_stage import Rows, fit

# Sizes that keep the page within the time of benchmarks/report.py.
_TRAINING_ROWS = 10_000
_ROBUST_ROWS = 2500
_COMPARED_ROWS = 2000
_ATTACKED_ROWS = 500
_ORDINARY_TREES = 60
_CERTIFIED_TREES = 400
_FEWEST_ROUNDS = 15
_ATTACK_ROUNDS = 4
_NO_FALSE_POSITIVE = 1e-9  # stands for max_fpr=0, which certified boosting refuses


@dataclass(frozen=True, kw_only=True)
class Hardened:
    """A model that was trained for the attacker, and its figures on held-out rows."""

    is_certified: bool
    rounds: int  # rounds of boosting if it is certified, and otherwise rounds of attacks
    max_fpr: float | None  # the false-positive rate that it was trained for
    training_rows: int
    is_from_sample: bool  # whether it was trained on only some of the rows that were not held out
    clean: float  # the score without attack
    clean_fpr: float | None  # the false-positive rate without attack, at its own threshold
    figure: Figure  # the score under attack
    roc: tuple[Floats, Floats] | None  # false-positive rates and recalls


class ModelTrainer:
    """Trains a report's own models, on class codes and with the rows of an array flattened.

    Attributes:
        held_out: The rows that no model is trained on. `blunt train` holds out the same ones.
        learner: The ordinary model, by its name on the command line.
    """

    def __init__(self, study: Study, seen: FittedBudget, random_state: int | None) -> None:
        data = seen.data
        self._seen = seen
        self._random_state = random_state
        self._rng = np.random.default_rng(random_state)
        with_codes = replace(data, classes=list(range(len(data.classes))))
        budget = seen.on(with_codes).restated()
        if not isinstance(seen.given.radius, float):
            # Costs count in the largest radius, even if it is that of a frozen column.
            budget = replace(budget, radius=seen.given.radius)
        X = data.container
        if not data.names:
            X = as_numbers(X) * ~seen.ignore  # an array's ignored columns are set to 0
        weight = study.weight
        rows = np.flatnonzero(weight > 0)
        codes = data.codes[rows]
        is_held_out = held_out_rows(codes, random_state)
        self._training = Trial(
            study=study,
            X=X,
            y=data.codes,
            budget=budget,
            rows=rows[~is_held_out],
            weight=weight[rows[~is_held_out]],
            is_sample=True,
        )
        # The row of a class that has only one is used both for training and for testing.
        is_alone = np.bincount(codes)[codes] == 1
        tested = rows[is_held_out | is_alone]
        self.held_out = replace(self._training, rows=tested, weight=weight[tested])
        # An exact attack on trees is out of reach when hundreds of columns share a budget.
        shares_widely = is_wide_array(data) and seen.norm_name != "linf"
        self.learner = "logistic" if shares_widely else "boosting"

    def ordinary(self) -> Any:
        """A model that is fitted on clean rows, with no attacker in mind."""
        with warnings.catch_warnings(action="ignore"):
            return fit(self._untrained(), self._training_sample(_TRAINING_ROWS))

    def hardened(self, radius: float) -> Hardened:
        """Train a model for the attacker at this radius, and measure it on the held-out rows.

        If the score is recall, the model is always a certified one, since only that stores a
        threshold.
        """
        with warnings.catch_warnings(action="ignore"):
            if self.learner == "logistic" and self.held_out.study.positive is None:
                return self._robust(radius)
            return self._certified(radius)

    def comparison(self, radii: list[float]) -> Comparison:
        """The table of training and testing on clean and on moved rows, at each radius."""
        rows = self._training_sample(_COMPARED_ROWS)
        budgets = [resized(self.held_out.budget, radius) for radius in radii]
        with warnings.catch_warnings(action="ignore"):
            return compare(
                self._untrained(),
                rows.X,
                rows.y,
                budgets,
                adversary=Monge(tol=1e-3),
                scoring="accuracy",
                cv=3,
                sample_weight=rows.weight,
            )

    def _certified(self, radius: float) -> Hardened:
        """Train certified boosted trees, and measure them at the threshold that they store."""
        trial = self.held_out
        positive = trial.study.positive
        max_fpr = None
        if positive is not None:
            max_fpr = trial.study.max_fpr or _NO_FALSE_POSITIVE
        model = CertifiedBoostingClassifier(
            resized(trial.budget, radius),
            max_fpr=max_fpr,
            pos_label=positive,
            n_estimators=self._rounds(_CERTIFIED_TREES),
            random_state=self._random_state,
        )
        rows = self._training_sample(_TRAINING_ROWS)
        model.fit(rows.X, rows.y, rows.weight)
        is_right = model.predict(trial.features) == trial.labels
        margins = model.certify(trial.features, trial.labels)
        return Hardened(
            is_certified=True,
            rounds=model.n_estimators,
            max_fpr=model.max_fpr,
            training_rows=len(rows.y),
            is_from_sample=len(rows.y) < len(self._training.rows),
            clean=trial.score(is_right),
            clean_fpr=trial.fpr(is_right),
            figure=trial.figure(margins > 0, "certified"),
            roc=None if positive is None else _certified_roc(trial, margins),
        )

    def _robust(self, radius: float) -> Hardened:
        """Train the ordinary learner under `RobustClassifier`, and attack it on a sample."""
        budget = resized(self.held_out.budget, radius)
        model = RobustClassifier(self._untrained(), budget, rounds=_ATTACK_ROUNDS)
        rows = self._training_sample(_ROBUST_ROWS)
        model.fit(rows.X, rows.y, rows.weight)
        run = self.held_out.clean_run(model)
        sample = self.held_out.for_attack(_ATTACKED_ROWS, [run], self._rng)
        with sample.attacked(run, radius) as found:
            figure = sample.figure_of(found)
        return Hardened(
            is_certified=False,
            rounds=_ATTACK_ROUNDS,
            max_fpr=None,
            training_rows=len(rows.y),
            is_from_sample=len(rows.y) < len(self._training.rows),
            clean=run.score,
            clean_fpr=None,
            figure=figure,
            roc=None,
        )

    def _training_sample(self, size: int) -> Rows:
        """About `size` training rows, or all of them. Equal weights are given as None."""
        sample = self._training.by_class(size, self._rng)
        weight = sample.weight if np.ptp(sample.weight) else None
        return Rows(X=sample.features, y=sample.labels, weight=weight)

    def _rounds(self, trees: int) -> int:
        """The rounds of boosting to use, given the number for two classes.

        With more classes, each round adds a tree for every class, so fewer rounds are run.
        """
        classes = len(self._seen.data.classes)
        return trees if classes == 2 else max(2 * trees // classes, _FEWEST_ROUNDS)

    def _untrained(self) -> Any:
        """The ordinary learner, sized for the training rows and not yet fitted."""
        if self.learner != "boosting":
            return named_learner(self.learner, 0)
        rows = len(self._training.rows)
        model = HistGradientBoostingClassifier(
            max_iter=self._rounds(_ORDINARY_TREES),
            max_leaf_nodes=int(np.clip(rows // 100, 4, 31)),
            min_samples_leaf=int(np.clip(rows // 20, 1, 20)),
            l2_regularization=1,
            early_stopping=False,
        )
        if not frames.is_frame(self._training.X):
            return model
        kept = np.flatnonzero(~self._seen.ignore).tolist()
        known = categories_of(self._seen.data)
        categories = {place: known[k] for place, k in enumerate(kept) if k in known}
        return make_pipeline(ModelColumns(kept, [], categories, "matrix"), model)


def _certified_roc(trial: Trial, margins: Floats) -> tuple[Floats, Floats]:
    """The false-positive rates and recalls that the certified margins give at every threshold."""
    is_positive = trial.counted
    scores = np.clip(np.where(is_positive, margins, -margins), -1e300, 1e300)
    fpr, recall, _ = roc_curve(is_positive, scores, sample_weight=trial.weight)
    return fpr, recall
