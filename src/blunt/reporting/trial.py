"""Measures a model on a report's rows: on all of them clean, and on a sample under attack."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.metrics import roc_curve

from blunt._types import Floats, Indices
from blunt.budgets.budget import Budget, resized
from blunt.data.restore import take_rows
from blunt.errors import InputWarning
from blunt.evasion.evaluation import Evaluation, evaluated
from blunt.evasion.options import Options
from blunt.reporting.study import Study

# They keep the page within the time of benchmarks/report.py.
_QUERIES, _STILL_ROWS = 300, 5000
_Z = 1.96


@dataclass(frozen=True)
class Figure:
    value: float
    rows: int  # that it counts
    interval: tuple[float, float] | None  # at 95%, if those are a sample
    kind: str  # "exact", "certified" (it is no lower) or "estimate" (it is no higher)
    fpr: float | None = None  # under attack


@dataclass(frozen=True)
class Trial:
    """Some rows, and a budget in their own names and labels."""

    study: Study
    X: Any
    y: Any
    budget: Budget
    rows: Indices
    weight: Floats  # (rows,)
    is_sample: bool

    @property
    def codes(self) -> Indices:
        return self.study.data.codes[self.rows]

    @property
    def given(self) -> tuple[Any, Any]:
        return take_rows(self.X, self.rows), self.y[self.rows]

    def sample(self, size: int, rng: np.random.Generator) -> Self:
        """The smallest classes are taken whole while they fit. Each keeps its total weight."""
        codes, movers, chosen = self.codes, self.study.budget.movers, []
        sizes, waiting = np.bincount(codes, minlength=len(movers)), int(movers.sum())
        for code in np.argsort(sizes, kind="stable"):
            count = min(max(size // waiting, 1) if movers[code] else _STILL_ROWS, sizes[code])
            size, waiting = size - count * movers[code], max(waiting - movers[code], 1)
            chosen.append(rng.permutation(np.flatnonzero(codes == code))[:count])
        if len(kept := np.sort(np.concatenate(chosen))) == len(codes):
            return self
        totals = np.bincount(codes, self.weight) / np.bincount(codes[kept], self.weight[kept]).clip(
            1e-300
        )
        weight = (self.weight * totals[codes])[kept]
        return replace(self, rows=self.rows[kept], weight=weight / weight.mean(), is_sample=True)

    @contextmanager
    def attacked(self, model: Any, radius: float | None, **options: Any) -> Iterator[Evaluation]:
        """With no radius, not even free columns move."""
        at_rest = Budget(0, ignore=self.budget.ignore)
        budget = at_rest if radius is None else resized(self.budget, radius)
        terms = Options(sample_weight=self.weight, ceiling=False, queries=_QUERIES, **options)
        with (
            warnings.catch_warnings(action="ignore", category=InputWarning),  # the page has them
            evaluated(model, *self.given, budget, terms) as found,
        ):
            yield found

    def operating_point(self, model: Any) -> tuple[dict[str, Any], float]:
        """The options of the report's score, and that score on the clean rows."""
        options, positive = self.labelling(), self.study.positive
        if positive is not None:
            options |= {"scoring": "recall", "max_fpr": self.study.max_fpr}
        with self.attacked(model, None, **options) as found:
            if positive is not None:
                options |= {"max_fpr": None, "threshold": found.result.threshold}
            return options, found.result.score

    def labelling(self) -> dict[str, Any]:
        positive = self.study.positive
        return (
            {}
            if positive is None
            else {"pos_label": self.y[np.argmax(self.study.data.codes == positive)]}
        )

    def score(self, model: Any, radius: float, **options: Any) -> Figure:
        with self.attacked(model, radius, **options) as found:
            return self.figure_of(found)

    def loss(self, model: Any, radius: float, **options: Any) -> float:
        with self.attacked(model, radius, **options) as found:
            return found.result.clean_score - found.result.score

    def figure_of(self, found: Evaluation) -> Figure:
        return self.figure(
            found.result.score, "exact" if found.result.exact else "estimate", found.result.fpr
        )

    def figure(self, value: float, kind: str, fpr: float | None) -> Figure:
        """With Wilson's interval, for as many equal rows as these weights are worth."""
        positive = self.study.positive
        weight = self.weight if positive is None else self.weight[self.codes == positive]
        spread = _Z**2 * (weight @ weight) / weight.sum() ** 2
        half = math.sqrt(spread * max(value * (1 - value), 0) + spread**2 / 4)
        low, high = ((value + spread / 2 + sign * half) / (1 + spread) for sign in (-1, 1))
        negatives_move = positive is not None and self.study.budget.movers[1 - positive]
        return Figure(
            value,
            len(weight),
            (low, high) if self.is_sample else None,
            kind,
            fpr if negatives_move else None,
        )

    def roc(self, margins: Floats) -> tuple[Floats, Floats]:
        is_positive = self.codes == self.study.positive
        scores = np.clip(np.where(is_positive, margins, -margins), -1e300, 1e300)
        fpr, recall, _ = roc_curve(is_positive, scores, sample_weight=self.weight)
        return fpr, recall

    def attacked_roc(self, model: Any, radius: float) -> tuple[Floats, Floats]:
        with self.attacked(model, radius, scoring="roc_auc", **self.labelling()) as found:
            return self.roc(found.bracket.margins)
