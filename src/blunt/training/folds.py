"""Splits rows into folds, or into a training part and a held-out part."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold, check_cv

from blunt._checks import count
from blunt._types import Flags, Indices
from blunt.data.dataset import Dataset

_HELD_OUT = 0.2


def default_scoring(estimator: Any) -> str:
    return "neg_log_loss" if hasattr(estimator, "predict_proba") else "accuracy"


def folds(
    data: Dataset, cv: Any, groups: Any, random_state: int | None
) -> list[tuple[Indices, Indices]]:
    """The training rows and the test rows of each fold. `cv` is a number of folds or a splitter."""
    if isinstance(cv, Integral):
        wanted = count("the number of folds", cv, 2)
        sizes = np.bincount(data.codes)
        if sizes.min() < wanted:
            raise ValueError(
                f"class {data.classes[sizes.argmin()]!r} has {sizes.min()} rows, too few for "
                f"{wanted} folds; use fewer folds or leave the class out"
            )
        cv = StratifiedKFold(wanted, shuffle=True, random_state=random_state)
    splits = list(check_cv(cv).split(data.points, data.codes, groups))
    if any(len(set(data.codes[rows])) < 2 for split in splits for rows in split):
        raise ValueError("a fold of cv holds one class only, so it cannot be attacked; stratify it")
    if len(splits) < 2:
        raise ValueError("cv gives one split, which has no standard error; give at least two")
    return splits


def held_out_rows(codes: Indices, random_state: int | None) -> Flags:
    """The rows on which `blunt train` and a report both measure a certified model."""
    return stratified_holdout(codes, _HELD_OUT, np.random.default_rng(random_state))


def stratified_holdout(codes: Indices, share: float, rng: np.random.Generator) -> Flags:
    """Flags for a random share of each class. At least one row of each class is not flagged."""
    return stratified_holdouts(codes, share, count=1, rng=rng)[0]


def stratified_holdouts(
    codes: Indices, share: float, count: int, rng: np.random.Generator
) -> list[Flags]:
    """Flags for `count` disjoint parts, each with a random share of every class.

    No part has all the rows of a class. Once the rows run out, a part is smaller or empty.
    """
    parts = np.zeros((count, len(codes)), dtype=bool)
    for code in range(codes.max() + 1):
        rows = rng.permutation(np.flatnonzero(codes == code))
        size = min(int(np.ceil(len(rows) * share)), len(rows) - 1)
        for place, part in enumerate(parts):
            part[rows[place * size : (place + 1) * size]] = True
    return list(parts)
