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
from blunt.training.boosting.boxes import columns_for_trees, readable_columns
from blunt.training.boosting.ensemble import CertifiedModel, unbinned
from blunt.training.boosting.grid import first_of_each_class, grid_of
from blunt.training.boosting.operating_point import OperatingPoint
from blunt.training.boosting.options import rows_on_grid
from blunt.training.boosting.rounds import Booster, Settings
from blunt.training.boosting.scores import scored_classes
from blunt.training.boosting.step_fitting import MAX_BATCHES, fit_table
from blunt.training.boosting.step_functions import StepFunctions, worst_scores_within
from blunt.training.boosting.tied_options import tied_layout
from blunt.training.boosting.tree import BinTree

# Chosen on splits of the training rows of benchmarks/certified.py.
_PATIENCE = 100  # rounds without a lower validation loss, after which training stops
_ROUNDS_TO_CHOOSE = 50  # after these, only the better form goes on
_BATCHES_PER_ROUND = 4
_RECALL_TOLERANCE = 0.005  # held-out recall is noisy, so a later round this near the best is kept
_MOST_TIED_MOVERS = 10_000  # each has long lists of options, and step functions need no more rows


class Fit(NamedTuple):
    """A trained model, whose trees still split between bins."""

    table: Floats | None  # of the step functions, if the form has them
    rounds: list[list[BinTree]]


class _FoldModel(NamedTuple):
    """A model of one form that is being trained, on the rows that one fold leaves for training."""

    table: Floats | None
    booster: Booster


class FormTrainer:
    """Trains models on some `rows` of `source`, which are in a random order.

    `weight`, and the flags of every fold, have an entry for each of those rows.
    """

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
        self._codes = source.codes[rows]
        self._operating_point = operating_point
        self._weight = operating_point.weights(self._codes, weight) if operating_point else weight
        self._settings = settings
        self._rng = rng
        self._n_scores = len(scored_classes(int(self._codes.max()) + 1))

        self._columns = np.flatnonzero(columns_for_trees(source.budget, source.boxes))
        self._is_text = source.encoding.has_categories(self._columns)
        self._bins, self._edges = binned(source.boxes, rows, self._columns, self._is_text)

        step_columns = np.flatnonzero(readable_columns(source.budget))
        self._may_have_steps = source.budget.norm_name != "linf" and len(step_columns) > 0
        if self._may_have_steps:
            is_text = source.encoding.has_categories(step_columns)
            self._grid = grid_of(source.numbers[rows], self._codes, step_columns, is_text)
            self._is_step_row = _rows_for_steps(source, rows)
            self._on_grid = rows_on_grid(source, rows[self._is_step_row], self._grid, roughly=True)

    def best_form(self, folds: list[Flags]) -> list[Fit]:
        """Train each form on every fold, and return the better form's best fit for each fold.

        Each fold flags the rows that it holds out. The rounds are divided among the folds.
        """
        trials = [_Trial(self._start_folds(folds, has_steps=False), folds)]
        if self._may_have_steps:
            trials.append(_Trial(self._start_folds(folds, has_steps=True), folds))
        for trial in trials:
            self._validate(trial)
        n_rounds = self._settings.rounds // len(folds) if len(self._columns) else 0
        for done in range(1, n_rounds + 1):
            progress.report(f"round {done:,}", done / n_rounds)
            for trial in trials:
                for model in trial.models:
                    model.booster.try_round()
                self._validate(trial)
            if done >= min(_ROUNDS_TO_CHOOSE, n_rounds / 4):
                trials = [min(trials, key=lambda trial: trial.least_loss)]
            if all(trial.rounds_without_gain >= _PATIENCE for trial in trials):
                break
            if not execution.current().seconds_left():
                break
        return min(trials, key=lambda trial: trial.least_loss).best_fits

    def _start_folds(self, folds: list[Flags], has_steps: bool) -> list[_FoldModel]:
        """Start a model of one form on each fold.

        Under a time limit, each fold's step functions get as long as is left for the trees.
        """
        models = []
        for done, held_out in enumerate(folds):
            folds_left = len(folds) - done
            with execution.current().hurried(1 / (folds_left + 1)).applied():
                models.append(self._start(~held_out, has_steps))
        return models

    def on_all_rows(self, chosen: Fit) -> Fit:
        """Train the same form on all rows, for as many rounds. If time runs out, keep `chosen`."""
        everyone = np.ones(len(self._codes), dtype=bool)
        model = self._start(everyone, has_steps=chosen.table is not None)
        for done in range(len(chosen.rounds)):
            progress.report(f"round {done + 1:,} on all rows", done / len(chosen.rounds))
            if not execution.current().seconds_left():
                break
            model.booster.try_round()
        if not execution.current().seconds_left():
            return chosen
        return Fit(table=model.table, rounds=model.booster.rounds)

    def mean_of(self, fits: list[Fit]) -> CertifiedModel:
        """The model whose scores are the mean of these fits' scores.

        A mean of sums is a sum, so the result has the same form as the fits.
        """
        trees = [
            tree._replace(value=tree.value / len(fits))
            for fit in fits
            for each_round in fit.rounds
            for tree in each_round
        ]
        tables = [fit.table for fit in fits if fit.table is not None]
        steps = StepFunctions(self._grid, np.mean(tables, axis=0)) if tables else None
        box_trees = unbinned(trees, self._columns, self._edges, self._is_text)
        return CertifiedModel.of(box_trees, self._n_scores, steps)

    def _start(self, is_training: Flags, has_steps: bool) -> _FoldModel:
        """Fit the step functions, if the form has them, and start boosting from their bounds."""
        table = None
        scores = np.zeros((len(self._codes), self._n_scores))
        if has_steps:
            n_batches = min(_BATCHES_PER_ROUND * self._settings.rounds, MAX_BATCHES)
            is_step_row = self._is_step_row
            weight = self._weight[is_step_row]
            table = fit_table(
                self._grid, self._on_grid, weight, is_training[is_step_row], n_batches
            )
            scores[is_step_row] = worst_scores_within(table, self._on_grid)
            if not is_step_row.all():
                steps = StepFunctions(self._grid, table)
                scores[~is_step_row] = steps.worst_scores(self._source, self._rows[~is_step_row])
        booster = Booster(
            data=self._bins,
            codes=self._codes,
            weight=self._weight,
            is_training=is_training,
            start=scores,
            settings=self._settings,
            rng=self._rng,
        )
        return _FoldModel(table=table, booster=booster)

    def _validate(self, trial: "_Trial") -> None:
        """Record the trial's loss on its validation rows, or its recall at an operating point."""
        by_fold = list(zip(trial.models, trial.validation_rows, strict=True))
        if self._operating_point is None or not trial.holds_out:
            loss = sum(model.booster.losses.values[rows].sum() for model, rows in by_fold)
            trial.record(loss, tolerance=0.0)
            return
        log_odds = np.concatenate([model.booster.scores[0, rows] for model, rows in by_fold])
        pooled = np.concatenate(trial.validation_rows)
        recall = self._operating_point.recall(log_odds, self._codes[pooled], self._weight[pooled])
        trial.record(1 - recall, tolerance=_RECALL_TOLERANCE)


def _rows_for_steps(source: AttackableRows, rows: Indices) -> Flags:
    """Which of the rows the step functions are fitted on.

    That is all rows, unless columns are tied. Then only a sample of the moving rows is used.
    """
    if not tied_layout(source.budget).blocks:
        return np.ones(len(rows), dtype=bool)
    is_listed = ~source.mobile[rows]
    size = _MOST_TIED_MOVERS // int(source.budget.movers.sum())
    is_listed[first_of_each_class(source.codes[rows], size)] = True
    return is_listed


def validation_rows(held_out: Flags) -> Indices:
    """The rows that a fold holds out, or all rows if it holds none out."""
    return np.flatnonzero(held_out) if held_out.any() else np.arange(len(held_out))


class _Trial:
    """The models of one form on every fold, and their best fits so far."""

    def __init__(self, models: list[_FoldModel], folds: list[Flags]) -> None:
        self.models = models
        self.validation_rows = [validation_rows(held_out) for held_out in folds]
        self.holds_out = bool(folds[0].any())
        self.least_loss = np.inf
        self.best_fits: list[Fit] = []
        self.rounds_without_gain = 0

    def record(self, loss: float, tolerance: float) -> None:
        """Keep the current fits if this validation loss is within `tolerance` of the least."""
        if loss <= self.least_loss + tolerance:
            self.best_fits = [
                Fit(table=model.table, rounds=model.booster.rounds.copy()) for model in self.models
            ]
        self.rounds_without_gain = 0 if loss < self.least_loss else self.rounds_without_gain + 1
        self.least_loss = min(loss, self.least_loss)
