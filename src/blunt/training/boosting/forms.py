"""Trains a model in each form that suits the budget, and keeps the best on held-out rows.

One form is boosted trees alone, each bounded by its worst leaf in the box around the budget. That
is tight in a box, but under a shared budget it lets every column spend the whole of it. The other
starts with a step function for each column, whose sum shares the budget, and boosts trees on top.
"""

from typing import NamedTuple

import numpy as np

from blunt._runtime import execution, progress
from blunt._types import Flags, Floats, Indices
from blunt.training.boosting.attackable import AttackableRows
from blunt.training.boosting.bins import binned
from blunt.training.boosting.boxes import readable, readable_by_trees
from blunt.training.boosting.ensemble import CertifiedModel, in_own_values
from blunt.training.boosting.grid import first_of_each, grid_of
from blunt.training.boosting.operating_point import OperatingPoint
from blunt.training.boosting.options import reach_of
from blunt.training.boosting.rounds import Booster, Settings
from blunt.training.boosting.scores import scored_classes
from blunt.training.boosting.step_fitting import MAX_BATCHES, fit_table
from blunt.training.boosting.step_functions import StepFunctions, worst_scores_within
from blunt.training.boosting.tied_options import tied_layout
from blunt.training.boosting.tree import BinTree

# Chosen on splits of the training rows of benchmarks/certified.py.
_PATIENCE = 100
_ROUNDS_TO_CHOOSE = 50  # after these, only the better form goes on
_BATCHES_PER_ROUND = 4
_RECALL_TOLERANCE = 0.005  # held-out recall is noisy, so a later round this near the best is kept
_MOST_TIED_MOVERS = 10_000  # each has long lists of its own, and step functions need no more rows


class Fit(NamedTuple):
    table: Floats | None  # of the step functions, if the form has them
    rounds: list[list[BinTree]]


class _Learner(NamedTuple):
    """One form, on the rows that one fold leaves for training."""

    table: Floats | None
    booster: Booster


class Trainer:
    """`rows` are those of `source` to train on, in a random order. Other arrays go with them."""

    def __init__(
        self,
        source: AttackableRows,
        rows: Indices,
        weight: Floats,
        settings: Settings,
        operating_point: OperatingPoint | None,
        rng: np.random.Generator,
    ) -> None:
        self._source = source
        self._rows = rows
        self.codes = source.codes[rows]
        self.operating_point = operating_point
        self._weight = operating_point.weights(self.codes, weight) if operating_point else weight
        self._settings = settings
        self._rng = rng
        self._n_scores = len(scored_classes(int(self.codes.max()) + 1))

        self._columns = np.flatnonzero(readable_by_trees(source.budget, source.boxes))
        self._is_text = source.encoding.has_categories(self._columns)
        self._bins, self._edges = binned(source.boxes, rows, self._columns, self._is_text)

        columns = np.flatnonzero(readable(source.budget))
        self._may_have_steps = source.budget.norm_name != "linf" and len(columns) > 0
        if self._may_have_steps:
            is_text = source.encoding.has_categories(columns)
            self._grid = grid_of(source.numbers[rows], self.codes, columns, is_text)
            self._is_listed = _rows_to_list(source, rows)
            self._reach = reach_of(source, rows[self._is_listed], self._grid, roughly=True)

    def best_form(self, folds: list[Flags]) -> list[Fit]:
        """A fit for each fold, which flags the rows that it holds out. Folds share the rounds."""
        forms = [False, True] if self._may_have_steps else [False]
        trials = [_Trial(self._learners_for(folds, has_steps), folds) for has_steps in forms]
        for trial in trials:
            self._judge(trial)
        n_rounds = self._settings.rounds // len(folds) if len(self._columns) else 0
        for done in range(1, n_rounds + 1):
            progress.report(f"round {done:,}", done / n_rounds)
            for trial in trials:
                for learner in trial.learners:
                    learner.booster.try_round()
                self._judge(trial)
            if done >= min(_ROUNDS_TO_CHOOSE, n_rounds / 4):
                trials = [min(trials, key=lambda trial: trial.least_loss)]
            if all(trial.stalled >= _PATIENCE for trial in trials):
                break
            if not execution.current().seconds_left():
                break
        return min(trials, key=lambda trial: trial.least_loss).best_fits

    def _learners_for(self, folds: list[Flags], has_steps: bool) -> list[_Learner]:
        """Under a time limit, each fold's step functions get as long as is left for the trees."""
        learners = []
        for done, held_out in enumerate(folds):
            with execution.current().hurried(1 / (len(folds) - done + 1)).applied():
                learners.append(self._start(~held_out, has_steps))
        return learners

    def on_all_rows(self, chosen: Fit) -> Fit:
        """The same form, trained again with as many rounds, unless time runs out first."""
        everyone = np.ones(len(self.codes), dtype=bool)
        learner = self._start(everyone, has_steps=chosen.table is not None)
        for done in range(len(chosen.rounds)):
            progress.report(f"round {done + 1:,} on all rows", done / len(chosen.rounds))
            if not execution.current().seconds_left():
                break
            learner.booster.try_round()
        if not execution.current().seconds_left():
            return chosen
        return Fit(table=learner.table, rounds=learner.booster.rounds)

    def mean_of(self, fits: list[Fit]) -> CertifiedModel:
        """A mean of sums is a sum, so the mean of some models is one more of the same form."""
        trees = [
            tree._replace(value=tree.value / len(fits))
            for fit in fits
            for each_round in fit.rounds
            for tree in each_round
        ]
        tables = [fit.table for fit in fits if fit.table is not None]
        steps = StepFunctions(self._grid, np.mean(tables, axis=0)) if tables else None
        box_trees = in_own_values(trees, self._columns, self._edges, self._is_text)
        return CertifiedModel.of(box_trees, self._n_scores, steps)

    def _start(self, is_training: Flags, has_steps: bool) -> _Learner:
        table = None
        scores = np.zeros((len(self.codes), self._n_scores))
        if has_steps:
            n_batches = min(_BATCHES_PER_ROUND * self._settings.rounds, MAX_BATCHES)
            listed = self._is_listed
            weight = self._weight[listed]
            table = fit_table(self._grid, self._reach, weight, is_training[listed], n_batches)
            scores[listed] = worst_scores_within(table, self._reach)
            if not listed.all():
                steps = StepFunctions(self._grid, table)
                scores[~listed] = steps.worst_scores(self._source, self._rows[~listed])
        booster = Booster(
            data=self._bins,
            codes=self.codes,
            weight=self._weight,
            is_training=is_training,
            start=scores,
            settings=self._settings,
            rng=self._rng,
        )
        return _Learner(table=table, booster=booster)

    def _judge(self, trial: "_Trial") -> None:
        judged = list(zip(trial.learners, trial.judged_rows, strict=True))
        if self.operating_point is None or not trial.holds_out:
            loss = sum(each.booster.losses.values[rows].sum() for each, rows in judged)
            trial.record(loss, tolerance=0.0)
            return
        log_odds = np.concatenate([each.booster.scores[0, rows] for each, rows in judged])
        pooled = np.concatenate(trial.judged_rows)
        recall = self.operating_point.recall(log_odds, self.codes[pooled], self._weight[pooled])
        trial.record(1 - recall, tolerance=_RECALL_TOLERANCE)


def _rows_to_list(source: AttackableRows, rows: Indices) -> Flags:
    """Those that the step functions are fitted on."""
    if not tied_layout(source.budget).blocks:
        return np.ones(len(rows), dtype=bool)
    is_listed = ~source.mobile[rows]
    size = _MOST_TIED_MOVERS // int(source.budget.movers.sum())
    is_listed[first_of_each(source.codes[rows], size)] = True
    return is_listed


def judged_rows(held_out: Flags) -> Indices:
    """The rows that a fold holds out, or all rows if it holds none out."""
    return np.flatnonzero(held_out) if held_out.any() else np.arange(len(held_out))


class _Trial:
    """One form on every fold, and the best that it has done."""

    def __init__(self, learners: list[_Learner], folds: list[Flags]) -> None:
        self.learners = learners
        self.judged_rows = [judged_rows(held_out) for held_out in folds]
        self.holds_out = bool(folds[0].any())
        self.least_loss = np.inf
        self.best_fits: list[Fit] = []
        self.stalled = 0

    def record(self, loss: float, tolerance: float) -> None:
        if loss <= self.least_loss + tolerance:
            self.best_fits = [Fit(each.table, each.booster.rounds.copy()) for each in self.learners]
        self.stalled = 0 if loss < self.least_loss else self.stalled + 1
        self.least_loss = min(loss, self.least_loss)
