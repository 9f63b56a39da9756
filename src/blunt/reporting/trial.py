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

# Limits that keep the page within the time of benchmarks/report.py.
_QUERIES = 300
_UNATTACKED_ROWS = 5000

# The true score is no lower than a "certified" one, and no higher than an "estimate".
Kind = Literal["exact", "certified", "estimate"]


@dataclass(frozen=True, kw_only=True)
class Figure:
    """A model's score under attack."""

    value: float
    kind: Kind
    rows: int  # how many rows the score is a share of
    interval: tuple[float, float] | None  # the 95% interval, if those rows are a sample
    fpr: float | None  # the false-positive rate under attack, for recall when negatives move


@dataclass(frozen=True, kw_only=True)
class CleanRun:
    """A model at the report's operating point, with no attack."""

    model: Any
    options: dict[str, Any]  # options of `robust_score`, with the threshold that this run set
    score: float
    is_right: Flags


@dataclass(frozen=True, kw_only=True)
class Trial:
    """Some of a study's rows and its budget, with columns and labels as one model knows them."""

    study: Study
    X: Any  # all of the study's rows
    y: Any  # all of the study's labels
    budget: Budget
    rows: Indices  # the positions in X of the trial's own rows
    weight: Floats  # (rows,)
    is_sample: bool  # whether a score on these rows needs a confidence interval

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
        """Which rows the report's score is a share of: all of them, or for recall the positives."""
        if self.study.positive is None:
            return np.ones(len(self.rows), dtype=bool)
        return np.asarray(self.codes == self.study.positive)

    def by_class(self, size: int, rng: np.random.Generator) -> Self:
        """A sample of about `size` rows, shared as evenly among the classes as their sizes allow.

        The weights are scaled so that each class keeps its share of the total.
        """
        return self._thinned(self.codes, _rows_per_group(size, np.bincount(self.codes)), rng)

    def for_attack(self, size: int, runs: list[CleanRun], rng: np.random.Generator) -> Self:
        """A sample with about `size` rows to attack, and more rows that need no attack.

        A row is attacked if it can move and some model has it right. Rows are sampled within groups
        that share a class and the models that have them right. Each model's clean score is
        therefore the same on the sample as on all the rows.
        """
        is_right = np.array([run.is_right for run in runs])
        # `firsts` has the first row of each group, and `groups` has the group of each row.
        _, firsts, groups = np.unique(
            np.vstack([self.codes, is_right]), axis=1, return_index=True, return_inverse=True
        )
        sizes = np.bincount(groups)
        can_move = self.study.budget.movers[self.codes[firsts]]
        is_attacked = can_move & is_right[:, firsts].any(axis=0)
        wanted = np.minimum(sizes, _UNATTACKED_ROWS)
        wanted[is_attacked] = _rows_per_group(size, sizes[is_attacked])
        is_thinned = (wanted < sizes) & is_attacked & self.counted[firsts]
        sample = self._thinned(groups, wanted, rng)
        return replace(sample, is_sample=self.is_sample or bool(is_thinned.any()))

    def _thinned(self, groups: Indices, wanted: Indices, rng: np.random.Generator) -> Self:
        """Draw `wanted[g]` rows from each group g, weighted so that the group keeps its share."""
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
        """Score a model with no attack. If the score is recall, this also sets its threshold."""
        study = self.study
        options: dict[str, Any] = {}
        if study.positive is not None:
            first_positive = np.argmax(study.data.codes == study.positive)
            label = self.y[first_positive]  # the class as the model knows it
            options = {"scoring": "recall", "pos_label": label, "max_fpr": study.max_fpr}
        # Nothing moves in this run, so "search" avoids the work of reading the model for a solver.
        at_rest = Budget(0, ignore=self.budget.ignore)
        settings = self._options(options | {"method": "search"})
        with (
            _without_input_warnings(),
            evaluated(model, self.features, self.labels, at_rest, settings) as found,
        ):
            if study.positive is not None:
                options |= {"max_fpr": None, "threshold": found.threshold}
            is_right = found.status != "missed"
        return CleanRun(model=model, options=options, score=found.clean_score, is_right=is_right)

    @contextmanager
    def attacked(self, run: CleanRun, radius: float) -> Iterator[Evaluation]:
        """Attack the run's model on these rows. It can be attacked further inside the block."""
        budget = resized(self.budget, radius)
        settings = self._options(run.options)
        with (
            _without_input_warnings(),
            evaluated(run.model, self.features, self.labels, budget, settings) as found,
        ):
            yield found

    @contextmanager
    def costed(self, run: CleanRun, cap: float) -> Iterator[Costs]:
        """Find the evasion costs of these rows up to `cap`, for the run's model."""
        budget = resized(self.budget, cap)
        settings = self._options(run.options)
        with (
            _without_input_warnings(),
            costed(run.model, self.features, self.labels, budget, settings) as costs,
        ):
            yield costs

    def _options(self, options: dict[str, Any]) -> Options:
        return Options(sample_weight=self.weight, ceiling=False, queries=_QUERIES, **options)

    def score(self, is_right: Flags) -> float:
        """The report's score, accuracy or recall, of a model that has these rows right."""
        return float(np.average(is_right[self.counted], weights=self.weight[self.counted]))

    def fpr(self, is_right: Flags) -> float | None:
        """The weighted share of negatives that are wrong, or None if the score is accuracy."""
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
        """The figure of a model that was attacked on these rows."""
        is_right = found.predictions == found.target.truth
        return self.figure(is_right, "exact" if found.result.exact else "estimate")


def _rows_per_group(total: int, sizes: Indices) -> Indices:
    """Share `total` rows evenly among groups of these sizes, with at least one for each.

    A group that is smaller than its share is taken whole, and the rest goes to the larger groups.
    """
    taken = np.zeros_like(sizes)
    for done, group in enumerate(np.argsort(sizes, kind="stable")):
        fair_share = (total - taken.sum()) // (len(sizes) - done)
        taken[group] = min(max(fair_share, 1), sizes[group])
    return taken


def _without_input_warnings() -> AbstractContextManager[None]:
    """Silence the warnings about the input, which the page itself gives once."""
    return warnings.catch_warnings(action="ignore", category=InputWarning)
