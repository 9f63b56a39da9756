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
from blunt.training.boosting.forms import Trainer, judged_rows
from blunt.training.boosting.grid import first_of_each
from blunt.training.boosting.operating_point import OperatingPoint
from blunt.training.boosting.rounds import Settings
from blunt.training.folds import parts_of_each

_ROWS_TO_HOLD_OUT = 100  # with fewer, none is held out
_ROWS_TO_SPARE = 5000  # with fewer, every row counts, so the model is trained again on all
_ROWS_FOR_OFFSETS = 5000  # of each class
# A threshold should rest on this many held-out false positives, which may take several folds.
_FALSE_POSITIVES = 25
_MAX_FOLDS = 5
_ROUNDS_FOR_A_FOLD = 100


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
    # Without the ignored columns, so that ignoring one gives the same model as dropping it.
    rows, weight = _distinct(source.numbers[:, source.encoding.columns], source.codes, weight)
    codes = source.codes[rows]
    most_folds = min(max(settings.rounds // _ROUNDS_FOR_A_FOLD, 1), _MAX_FOLDS)
    folds = _folds(codes, held_out_share, operating_point, most_folds, rng)
    trainer = Trainer(source, rows, weight, settings, operating_point, rng)
    fits = trainer.best_form(folds)

    judged = [judged_rows(held_out) for held_out in folds]
    scores = [
        trainer.mean_of([fit]).scores(source.numbers[rows[some]])
        for fit, some in zip(fits, judged, strict=True)
    ]
    pooled = np.concatenate(judged)
    unseen = Sample(scores=np.concatenate(scores), codes=codes[pooled], weight=weight[pooled])

    if len(folds) == 1 and folds[0].any() and len(rows) < _ROWS_TO_SPARE:
        fits = [trainer.on_all_rows(fits[0])]
    model = trainer.mean_of(fits)
    if operating_point is None:
        return Fitted(_calibrated(model, unseen, source, rows, weight), threshold=None)

    slope, offsets = plain_calibration(unseen)
    model = model.scaled(slope, offsets)
    unseen = unseen._replace(scores=slope * unseen.scores + offsets)
    # Many rows may share a score, which the final model may shift. So its own rows count too.
    seen = Sample(scores=model.scores(source.numbers[rows]), codes=codes, weight=weight)
    return Fitted(model, threshold=max(_threshold(operating_point, s) for s in (unseen, seen)))


def _distinct(numbers: Floats, codes: Indices, weight: Floats) -> tuple[Indices, Floats]:
    """One of each set of equal rows, and its weight, in an order that depends on the values alone.

    So no row is held out while its copy is trained on, and a weight of 2 is the row twice.
    """
    cells = np.column_stack([np.nan_to_num(numbers, nan=np.pi) + 0.0, codes])  # -0.0 becomes 0.0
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
    """The rows that each fold holds out."""
    if share is None or len(codes) < _ROWS_TO_HOLD_OUT:
        return parts_of_each(codes, 0.0, 1, rng)
    if operating_point is None:
        return parts_of_each(codes, share, 1, rng)
    if np.bincount(codes).min() == 1:  # recall and the rate each need a held-out row
        return parts_of_each(codes, 0.0, 1, rng)
    n_negatives = np.count_nonzero(codes != operating_point.positive)
    needed = math.ceil(_FALSE_POSITIVES / (operating_point.max_fpr * share * n_negatives))
    folds = parts_of_each(codes, share, min(needed, most_folds), rng)
    return [held_out for held_out in folds if held_out.any()]


def _calibrated(
    model: CertifiedModel, unseen: Sample, source: AttackableRows, rows: Indices, weight: Floats
) -> CertifiedModel:
    codes = source.codes[rows]
    sample = first_of_each(codes, _ROWS_FOR_OFFSETS)
    stands_for = np.bincount(codes, weight) / np.bincount(codes[sample], weight[sample])
    everyone = Sample(
        scores=model.scores(source.numbers[rows[sample]]),
        codes=codes[sample],
        weight=weight[sample] * stands_for[codes[sample]],
    )
    slope, offsets = calibration(unseen, everyone, model.worst_scores(source, rows[sample]))
    return model.scaled(slope, offsets)


def _threshold(operating_point: OperatingPoint, sample: Sample) -> float:
    log_odds = sample.scores[:, 0] if operating_point.positive == 1 else -sample.scores[:, 0]
    return operating_point.threshold(expit(log_odds), sample.codes, sample.weight)
