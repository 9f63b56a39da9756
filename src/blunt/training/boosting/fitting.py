"""From weighted rows to a calibrated model and its threshold."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from blunt._types import Flags, Floats, Indices
from blunt.data.duplicates import equal_rows
from blunt.training.boosting.attackable import AttackableRows
from blunt.training.boosting.calibration import Sample, calibration, plain_calibration
from blunt.training.boosting.ensemble import CertifiedModel
from blunt.training.boosting.forms import FormTrainer, validation_rows
from blunt.training.boosting.grid import first_of_each_class
from blunt.training.boosting.operating_point import OperatingPoint
from blunt.training.boosting.rounds import Settings
from blunt.training.folds import stratified_holdouts

_ROWS_TO_HOLD_OUT = 100  # with fewer rows, none is held out
_ROWS_TO_SPARE = 5000  # with fewer rows, the chosen form is trained again on all of them
_ROWS_FOR_OFFSETS = 5000  # of each class
# A threshold should rest on this many held-out false positives, which may take several folds.
_FALSE_POSITIVES = 25
_MAX_FOLDS = 5
_ROUNDS_FOR_A_FOLD = 100  # the folds share the rounds, and each should get this many


class Fitted(NamedTuple):
    model: CertifiedModel
    threshold: float | None  # a probability of the positive class


def fit_certified(
    source: AttackableRows,
    weight: Floats,
    settings: Settings,
    held_out_share: float | None,
    operating_point: OperatingPoint | None,
    rng: np.random.Generator,
) -> Fitted:
    """Train a model and calibrate it. With an operating point, set its threshold too."""
    # Rows are compared without the ignored columns, so that ignoring a column gives the same model
    # as dropping it.
    rows, weight = _distinct(source.numbers[:, source.encoding.columns], source.codes, weight)
    codes = source.codes[rows]
    most_folds = min(max(settings.rounds // _ROUNDS_FOR_A_FOLD, 1), _MAX_FOLDS)
    folds = _folds(codes, held_out_share, operating_point, most_folds, rng)
    trainer = FormTrainer(source, rows, weight, settings, operating_point, rng)
    fits = trainer.best_form(folds)

    validation = [validation_rows(held_out) for held_out in folds]
    scores = [
        trainer.mean_of([fit]).scores(source.numbers[rows[fold_rows]])
        for fit, fold_rows in zip(fits, validation, strict=True)
    ]
    pooled = np.concatenate(validation)
    held_out_sample = Sample(
        scores=np.concatenate(scores), codes=codes[pooled], weight=weight[pooled]
    )

    if len(folds) == 1 and folds[0].any() and len(rows) < _ROWS_TO_SPARE:
        fits = [trainer.on_all_rows(fits[0])]
    model = trainer.mean_of(fits)
    if operating_point is None:
        model = _calibrated(model, held_out_sample, source, rows, weight)
        return Fitted(model=model, threshold=None)
    return _with_threshold(model, operating_point, held_out_sample, source, rows, weight)


def _distinct(numbers: Floats, codes: Indices, weight: Floats) -> tuple[Indices, Floats]:
    """One row of each set of equal rows, and each set's weight, scaled to a mean of 1.

    Merging means that no row is held out while its copy is trained on, and that a weight of 2 is
    the same as the row twice. The rows come in the order of their hashes, which looks random but
    depends on their values alone.
    """
    # Rows are compared bit by bit. So every NaN is replaced by one unlikely number, and 0 is added
    # to turn -0.0 into 0.0.
    cells = np.column_stack([np.nan_to_num(numbers, nan=np.pi) + 0.0, codes])
    counted = np.flatnonzero(weight > 0)
    first, group = equal_rows(cells, counted)
    total = np.bincount(group, weight[counted])
    return first, total / total.mean()


def _folds(
    codes: Indices,
    share: float | None,
    operating_point: OperatingPoint | None,
    most_folds: int,
    rng: np.random.Generator,
) -> list[Flags]:
    """For each fold, flags for the rows that it holds out.

    There are several folds only if one would hold out too few negatives to set a threshold.
    """
    if share is None or len(codes) < _ROWS_TO_HOLD_OUT:
        return stratified_holdouts(codes, share=0.0, count=1, rng=rng)
    if operating_point is None:
        return stratified_holdouts(codes, share, count=1, rng=rng)
    if np.bincount(codes).min() == 1:  # recall and the rate each need a held-out row
        return stratified_holdouts(codes, share=0.0, count=1, rng=rng)
    n_negatives = np.count_nonzero(codes != operating_point.positive)
    false_positives_per_fold = operating_point.max_fpr * share * n_negatives
    needed = math.ceil(_FALSE_POSITIVES / false_positives_per_fold)
    folds = stratified_holdouts(codes, share, min(needed, most_folds), rng)
    return [held_out for held_out in folds if held_out.any()]


def _calibrated(
    model: CertifiedModel, held_out: Sample, source: AttackableRows, rows: Indices, weight: Floats
) -> CertifiedModel:
    """The calibrated model. Its offsets are fitted on a weighted sample of the training rows."""
    codes = source.codes[rows]
    sample = first_of_each_class(codes, _ROWS_FOR_OFFSETS)
    class_factors = np.bincount(codes, weight) / np.bincount(codes[sample], weight[sample])
    everyone = Sample(
        scores=model.scores(source.numbers[rows[sample]]),
        codes=codes[sample],
        weight=weight[sample] * class_factors[codes[sample]],
    )
    slope, offsets = calibration(held_out, everyone, model.worst_scores(source, rows[sample]))
    return model.scaled(slope, offsets)


def _with_threshold(
    model: CertifiedModel,
    operating_point: OperatingPoint,
    held_out: Sample,
    source: AttackableRows,
    rows: Indices,
    weight: Floats,
) -> Fitted:
    """The model, calibrated on the held-out rows, and the threshold for its operating point."""
    slope, offsets = plain_calibration(held_out)
    model = model.scaled(slope, offsets)
    held_out = held_out._replace(scores=slope * held_out.scores + offsets)
    # Many rows may share one score, and the final model may shift that score past the threshold.
    # So the rate must hold on the training rows too.
    scores = model.scores(source.numbers[rows])
    training = Sample(scores=scores, codes=source.codes[rows], weight=weight)
    threshold = max(_threshold(operating_point, held_out), _threshold(operating_point, training))
    return Fitted(model=model, threshold=threshold)


def _threshold(operating_point: OperatingPoint, sample: Sample) -> float:
    """The probability of the positive class that keeps the sample within the rate."""
    log_odds = sample.scores[:, 0] if operating_point.positive == 1 else -sample.scores[:, 0]
    return operating_point.threshold(expit(log_odds), sample.codes, sample.weight)
