"""Trains a model in each form that suits the budget, and keeps the best on held-out rows.

One form is boosted trees alone, each bounded by its worst leaf in the box around the budget. That
is tight in a box, but under a shared budget it lets every column spend the whole of it. The other
starts with a step function for each column, whose sum shares the budget, and boosts trees on top.
"""

from typing import NamedTuple

import numpy as np

from blunt._runtime import progress
from blunt._types import Flags, Floats, Indices
from blunt.training.boosting.attackable import AttackableRows
from blunt.training.boosting.bins import binned
from blunt.training.boosting.boxes import readable_by_steps, readable_by_trees
from blunt.training.boosting.ensemble import CertifiedModel, in_own_values
from blunt.training.boosting.grid import grid_of
from blunt.training.boosting.knapsack import worst_attacks
from blunt.training.boosting.operating_point import OperatingPoint
from blunt.training.boosting.options import reach_of
from blunt.training.boosting.rounds import Booster, Settings
from blunt.training.boosting.scores import scored_classes, scores_from_leads
from blunt.training.boosting.step_fitting import MAX_BATCHES, fit_table
from blunt.training.boosting.step_functions import StepFunctions

# Chosen on splits of the training rows of benchmarks/certified.py.
_PATIENCE = 100
_SHARE_TO_CHOOSE = 0.1  # of the rounds, after which only the better form goes on
_BATCHES_PER_ROUND = 4
_RECALL_TOLERANCE = 0.005  # held-out recall is noisy, so a later round this near the best is kept
_ROWS_AT_ONCE = 4096


class Fit(NamedTuple):
    """One form, on the rows that one fold leaves for training."""

    steps: StepFunctions | None
    booster: Booster


class Choice(NamedTuple):
    fits: list[Fit]  # for each fold
    n_rounds: list[int]  # that each should keep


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
        self.codes = source.codes[rows]
        self.operating_point = operating_point
        self._weight = operating_point.weights(self.codes, weight) if operating_point else weight
        self._settings = settings
        self._rng = rng
        self._n_scores = len(scored_classes(int(self.codes.max()) + 1))

        self._columns = np.flatnonzero(readable_by_trees(source.budget))
        self._is_text = source.encoding.has_categories(self._columns)
        self._bins, self._edges = binned(source.boxes, rows, self._columns, self._is_text)

        columns = np.flatnonzero(readable_by_steps(source.budget))
        self._may_have_steps = source.budget.norm_name != "linf" and len(columns) > 0
        if self._may_have_steps:
            is_text = source.encoding.has_categories(columns)
            self._grid = grid_of(source.numbers[rows], self.codes, columns, is_text)
            self._reach = reach_of(source, rows, self._grid, roughly=True)

    def choose(self, folds: list[Flags]) -> Choice:
        """Each fold has the rows that it holds out. A fold with none is judged on all rows."""
        forms = [False, True] if self._may_have_steps else [False]
        trials = [
            _Trial([self._start(~held_out, has_steps) for held_out in folds], folds)
            for has_steps in forms
        ]
        for trial in trials:
            self._judge(trial)
        n_rounds = self._settings.rounds if len(self._columns) else 0
        for done in range(1, n_rounds + 1):
            progress.report(f"round {done:,}", done / n_rounds)
            for trial in trials:
                for fit in trial.fits:
                    fit.booster.try_round()
                self._judge(trial)
            if done >= _SHARE_TO_CHOOSE * n_rounds:
                trials = [min(trials, key=lambda trial: trial.least_loss)]
            if all(trial.stalled >= _PATIENCE for trial in trials):
                break
        best = min(trials, key=lambda trial: trial.least_loss)
        return Choice(fits=best.fits, n_rounds=best.n_rounds)

    def on_all_rows(self, choice: Choice) -> CertifiedModel:
        """The chosen form, trained again with as many rounds."""
        everyone = np.ones(len(self.codes), dtype=bool)
        fit = self._start(everyone, has_steps=choice.fits[0].steps is not None)
        n_rounds = max(choice.n_rounds)
        for done in range(n_rounds):
            progress.report(f"round {done + 1:,} on all rows", done / n_rounds)
            fit.booster.try_round()
        return self.model(fit, n_rounds)

    def model(self, fit: Fit, n_rounds: int) -> CertifiedModel:
        trees = [tree for each in fit.booster.rounds[:n_rounds] for tree in each]
        box_trees = in_own_values(trees, self._columns, self._edges, self._is_text)
        return CertifiedModel.of(box_trees, self._n_scores, fit.steps)

    def _start(self, is_training: Flags, has_steps: bool) -> Fit:
        steps = None
        scores = np.zeros((len(self.codes), self._n_scores))
        if has_steps:
            n_batches = min(_BATCHES_PER_ROUND * self._settings.rounds, MAX_BATCHES)
            table = fit_table(self._grid, self._reach, self._weight, is_training, n_batches)
            steps = StepFunctions(self._grid, table)
            parts = np.array_split(np.arange(len(scores)), len(scores) // _ROWS_AT_ONCE + 1)
            leads = [worst_attacks(table, self._reach, rows).lead for rows in parts]
            scores = scores_from_leads(np.hstack(leads))
        booster = Booster(
            data=self._bins,
            codes=self.codes,
            weight=self._weight,
            is_training=is_training,
            start=scores,
            settings=self._settings,
            rng=self._rng,
        )
        return Fit(steps=steps, booster=booster)

    def _judge(self, trial: "_Trial") -> None:
        judged = list(zip(trial.fits, trial.judged_rows, strict=True))
        if self.operating_point is None or not trial.holds_out:
            loss = sum(fit.booster.losses.values[rows].sum() for fit, rows in judged)
            trial.record(loss, tolerance=0.0)
            return
        log_odds = np.concatenate([fit.booster.scores[0, rows] for fit, rows in judged])
        pooled = np.concatenate(trial.judged_rows)
        recall = self.operating_point.recall(log_odds, self.codes[pooled], self._weight[pooled])
        trial.record(1 - recall, tolerance=_RECALL_TOLERANCE)


def judged_rows(held_out: Flags) -> Indices:
    """The rows that a fold holds out, or all rows if it holds none out."""
    return np.flatnonzero(held_out) if held_out.any() else np.arange(len(held_out))


class _Trial:
    """One form on every fold, and the best that it has done."""

    def __init__(self, fits: list[Fit], folds: list[Flags]) -> None:
        self.fits = fits
        self.judged_rows = [judged_rows(held_out) for held_out in folds]
        self.holds_out = bool(folds[0].any())
        self.least_loss = np.inf
        self.n_rounds = [0] * len(fits)
        self.stalled = 0

    def record(self, loss: float, tolerance: float) -> None:
        if loss <= self.least_loss + tolerance:
            self.n_rounds = [len(fit.booster.rounds) for fit in self.fits]
        self.stalled = 0 if loss < self.least_loss else self.stalled + 1
        self.least_loss = min(loss, self.least_loss)
