"""The rows on which a report measures a model: all of them clean, and a sample under attack."""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.budgets.budget import Budget, resized
from blunt.data.restore import take_rows
from blunt.errors import InputWarning
from blunt.evasion.cost import Costs, costed
from blunt.evasion.evaluation import Evaluation, evaluated
from blunt.evasion.options import Options
from blunt.reporting.intervals import share_interval
from blunt.reporting.study import Study

# They keep the page within the time of benchmarks/report.py.
_QUERIES = 300
_UNATTACKED_ROWS = 5000

# The true score is no lower than a "certified" one, and no higher than an "estimate".
Kind = Literal["exact", "certified", "estimate"]


@dataclass(frozen=True, kw_only=True)
class Figure:
    """A model's score under attack."""

    value: float
    kind: Kind
    rows: int  # that it counts
    interval: tuple[float, float] | None  # at 95%, if those rows are a sample
    fpr: float | None  # under attack, if the score is recall and negatives move


@dataclass(frozen=True, kw_only=True)
class CleanRun:
    """A model at the report's operating point, with no attack."""

    model: Any
    options: dict[str, Any]  # of `robust_score`, with the threshold that all the rows gave
    score: float
    is_right: Flags


@dataclass(frozen=True, kw_only=True)
class Trial:
    """Some of a study's rows, and a budget in the names and labels that a model knows."""

    study: Study
    X: Any  # all the study's rows, as is `y`
    y: Any
    budget: Budget
    rows: Indices
    weight: Floats  # (rows,)
    is_sample: bool

    @property
    def codes(self) -> Indices:
        return self.study.data.codes[self.rows]

    @property
    def features(self) -> Any:
        return take_rows(self.X, self.rows)

    @property
    def labels(self) -> Any:
        return self.y[self.rows]

    @property
    def counted(self) -> Flags:
        """The rows that the report's score is a share of."""
        if self.study.positive is None:
            return np.ones(len(self.rows), dtype=bool)
        return np.asarray(self.codes == self.study.positive)

    def by_class(self, size: int, rng: np.random.Generator) -> Self:
        """So many rows. The smallest classes are taken whole, and each keeps its total weight."""
        return self._thinned(self.codes, _shared_out(size, np.bincount(self.codes)), rng)

    def for_attack(self, size: int, runs: list[CleanRun], rng: np.random.Generator) -> Self:
        """A sample with so many rows to attack, on which each model has its clean score exactly.

        For that, rows are grouped by their class and by which models have them right.
        """
        is_right = np.array([run.is_right for run in runs])
        _, firsts, groups = np.unique(
            np.vstack([self.codes, is_right]), axis=1, return_index=True, return_inverse=True
        )
        sizes = np.bincount(groups)
        is_attacked = self.study.budget.movers[self.codes[firsts]] & is_right[:, firsts].any(axis=0)
        wanted = np.minimum(sizes, _UNATTACKED_ROWS)
        wanted[is_attacked] = _shared_out(size, sizes[is_attacked])
        is_thinned = (wanted < sizes) & is_attacked & self.counted[firsts]
        sample = self._thinned(groups, wanted, rng)
        return replace(sample, is_sample=self.is_sample or bool(is_thinned.any()))

    def _thinned(self, groups: Indices, wanted: Indices, rng: np.random.Generator) -> Self:
        """So many rows of each group, which keeps its total weight."""
        if wanted.sum() == len(groups):
            return self
        weight = np.zeros(len(groups))
        for group in np.flatnonzero(wanted):
            members = np.flatnonzero(groups == group)
            chosen = rng.permutation(members)[: wanted[group]]
            factor = self.weight[members].sum() / self.weight[chosen].sum()
            weight[chosen] = factor * self.weight[chosen]
        kept = np.flatnonzero(weight)
        return replace(self, rows=self.rows[kept], weight=weight[kept] / weight[kept].mean())

    def clean_run(self, model: Any) -> CleanRun:
        study = self.study
        options: dict[str, Any] = {}
        if study.positive is not None:
            label = self.y[np.argmax(study.data.codes == study.positive)]
            options = {"scoring": "recall", "pos_label": label, "max_fpr": study.max_fpr}
        # Not even free columns move, so there is no need to read the model for a solver.
        at_rest = Budget(0, ignore=self.budget.ignore)
        terms = self._options(options | {"method": "search"})
        with _quiet(), evaluated(model, self.features, self.labels, at_rest, terms) as found:
            if study.positive is not None:
                options |= {"max_fpr": None, "threshold": found.threshold}
            is_right = found.status != "missed"
        return CleanRun(model=model, options=options, score=found.clean_score, is_right=is_right)

    @contextmanager
    def attacked(self, run: CleanRun, radius: float) -> Iterator[Evaluation]:
        budget = resized(self.budget, radius)
        terms = self._options(run.options)
        with _quiet(), evaluated(run.model, self.features, self.labels, budget, terms) as found:
            yield found

    @contextmanager
    def costed(self, run: CleanRun, cap: float) -> Iterator[Costs]:
        budget = resized(self.budget, cap)
        terms = self._options(run.options)
        with _quiet(), costed(run.model, self.features, self.labels, budget, terms) as costs:
            yield costs

    def _options(self, options: dict[str, Any]) -> Options:
        return Options(sample_weight=self.weight, ceiling=False, queries=_QUERIES, **options)

    def score(self, is_right: Flags) -> float:
        return float(np.average(is_right[self.counted], weights=self.weight[self.counted]))

    def fpr(self, is_right: Flags) -> float | None:
        """None if the report judges by accuracy."""
        is_negative = ~self.counted
        if not is_negative.any():
            return None
        return float(np.average(~is_right[is_negative], weights=self.weight[is_negative]))

    def figure(self, is_right: Flags, kind: Kind) -> Figure:
        """The figure of a model that has these rows right under attack."""
        counted = self.counted
        interval = None
        if self.is_sample:
            interval = share_interval(is_right[counted], self.weight[counted])
        negatives_move = self.study.budget.movers[self.codes[~counted]].any()
        return Figure(
            value=self.score(is_right),
            kind=kind,
            rows=int(counted.sum()),
            interval=interval,
            fpr=self.fpr(is_right) if negatives_move else None,
        )

    def figure_of(self, found: Evaluation) -> Figure:
        is_right = found.predictions == found.target.truth
        return self.figure(is_right, "exact" if found.result.exact else "estimate")


def _shared_out(total: int, sizes: Indices) -> Indices:
    """How many rows to take of groups of these sizes. What a small one leaves goes to the rest."""
    taken = np.zeros_like(sizes)
    for done, group in enumerate(np.argsort(sizes, kind="stable")):
        fair_share = (total - taken.sum()) // (len(sizes) - done)
        taken[group] = min(max(fair_share, 1), sizes[group])
    return taken


def _quiet() -> AbstractContextManager[None]:
    """The page gives the warnings about the input, once."""
    return warnings.catch_warnings(action="ignore", category=InputWarning)
