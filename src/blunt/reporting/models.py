"""The models that a report trains: an ordinary one, and one for the attacker at hand."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline

from blunt._types import Floats
from blunt.adversaries.monge import Monge
from blunt.budgets.budget import resized
from blunt.budgets.fitted import FittedBudget
from blunt.data import frames
from blunt.evasion.descriptions.features import as_numbers
from blunt.evasion.matching import ModelColumns
from blunt.evasion.operating_point import threshold_for
from blunt.reporting.study import Study, is_wide_array
from blunt.reporting.trial import Figure, Trial
from blunt.training.boosting.classifier import CertifiedBoostingClassifier
from blunt.training.boosting.encoding import categories_of
from blunt.training.boosting.scores import margins_of
from blunt.training.compare import Comparison, compare
from blunt.training.estimators import RobustClassifier
from blunt.training.folds import some_of_each
from blunt.training.learners import named_learner
from blunt.training.two_stage import Rows, fit

# They keep the page within the time of benchmarks/report.py.
_TRAINING_ROWS, _HARDENED_ROWS, _COMPARED_ROWS = 8000, 2500, 2000
_TREES, _CERTIFIED_TREES, _FEWEST_ROUNDS, _ATTACK_ROUNDS = 60, 400, 15, 4
_HELD_OUT = 0.3


@dataclass(frozen=True)
class Hardened:
    is_certified: bool
    clean: float
    figure: Figure
    roc: tuple[Floats, Floats] | None


class Workshop:
    """Its models get the classes as codes, and an array's rows flat."""

    def __init__(self, study: Study, seen: FittedBudget, rng: np.random.Generator) -> None:
        data, self._seen, self._rng = seen.data, seen, rng
        X = data.container if data.names else as_numbers(data.container) * ~seen.ignore
        budget = seen.on(replace(data, classes=[*range(len(data.classes))])).restated()
        weight = data.shares(balanced=study.balanced) * len(data.codes)
        rows = np.flatnonzero(weight > 0)
        codes = data.codes[rows]
        is_held = some_of_each(codes, _HELD_OUT, rng)
        training, self.held_out = (
            Trial(study, X, data.codes, budget, rows[part], weight[rows[part]], True)
            for part in (~is_held, is_held | (np.bincount(codes)[codes] == 1))
        )
        self._training = training
        # An exact attack on trees is out of reach when hundreds of columns share a budget.
        self.learner = (
            "logistic" if is_wide_array(data) and seen.norm_name != "linf" else "boosting"
        )

    def _rows(self, size: int) -> Rows:
        """A sample in proportion, so that the weights stay as the user gave them."""
        all_rows = self._training
        kept = ~some_of_each(all_rows.codes, max(1 - size / len(all_rows.rows), 0), self._rng)
        some = replace(all_rows, rows=all_rows.rows[kept])
        return Rows(*some.given, all_rows.weight[kept] if np.ptp(all_rows.weight) else None)

    def _rounds(self, trees: int) -> int:
        classes = len(self._seen.data.classes)
        return trees if classes == 2 else max(2 * trees // classes, _FEWEST_ROUNDS)

    def _untrained(self, learner: str) -> Any:
        data, rows = self._seen.data, len(self._training.rows)
        options = {
            "max_iter": self._rounds(_TREES),
            "max_leaf_nodes": int(np.clip(rows // 100, 4, 31)),
            "min_samples_leaf": int(np.clip(rows // 20, 1, 20)),
        }
        model = HistGradientBoostingClassifier(**options, l2_regularization=1, early_stopping=False)
        model = model if learner == "boosting" else named_learner(learner, 0)
        if not frames.is_frame(self._training.X):
            return model
        kept, known = np.flatnonzero(~self._seen.ignore).tolist(), categories_of(data)
        categories = {place: known[k] for place, k in enumerate(kept) if k in known}
        return make_pipeline(ModelColumns(kept, [], categories, "matrix"), model)

    def ordinary(self) -> Any:
        with warnings.catch_warnings(action="ignore"):
            return fit(self._untrained(self.learner), self._rows(_TRAINING_ROWS))

    def hardened(self, radius: float, sample: Trial) -> Hardened:
        """A certificate costs so little that it is given for all the held-out rows."""
        budget, trial = resized(self.held_out.budget, radius), self.held_out
        has_roc = trial.study.positive is not None
        with warnings.catch_warnings(action="ignore"):
            if budget.norm == "linf":
                model = CertifiedBoostingClassifier(
                    budget, n_estimators=self._rounds(_CERTIFIED_TREES)
                )
                return _certified(fit(model, self._rows(_TRAINING_ROWS)), trial)
            robust = RobustClassifier(self._untrained(self.learner), budget, rounds=_ATTACK_ROUNDS)
            rows = self._rows(_HARDENED_ROWS)
            robust.fit(rows.X, rows.y, rows.weight)
        options, clean = trial.operating_point(robust)
        roc = sample.attacked_roc(robust, radius) if has_roc else None
        return Hardened(False, clean, sample.score(robust, radius, **options), roc)

    def comparison(self, radii: list[float]) -> Comparison:
        rows, budgets = (
            self._rows(_COMPARED_ROWS),
            [resized(self.held_out.budget, r) for r in radii],
        )
        options: dict[str, Any] = {"scoring": "accuracy", "cv": 3, "sample_weight": rows.weight}
        with warnings.catch_warnings(action="ignore"):
            learner = self._untrained(self.learner)
            return compare(learner, rows.X, rows.y, budgets, adversary=Monge(tol=1e-3), **options)


def _certified(model: CertifiedBoostingClassifier, trial: Trial) -> Hardened:
    (X, y), weight, positive = trial.given, trial.weight, trial.study.positive
    worst = model.certify(X, y)
    if positive is None:
        clean, kept = (
            float(np.average(right, weights=weight)) for right in (model.predict(X) == y, worst > 0)
        )
        return Hardened(True, clean, trial.figure(kept, "certified", None), None)
    margins, is_positive = margins_of(model.decision_function(X)[:, None], y), y == positive
    threshold = threshold_for(trial.study.max_fpr, -margins[~is_positive], weight[~is_positive])
    clean, kept, fpr = (
        float(np.average(scores[among] >= threshold, weights=weight[among]))
        for scores, among in ((margins, is_positive), (worst, is_positive), (-worst, ~is_positive))
    )
    return Hardened(True, clean, trial.figure(kept, "certified", fpr), trial.roc(worst))
