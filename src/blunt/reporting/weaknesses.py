"""What the cheapest attacks do to a model, and what freezing a column would win back."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.data.dataset import same_cells
from blunt.evasion.changes import changes_in_words
from blunt.evasion.cost import Costs
from blunt.evasion.cost_result import curve_of
from blunt.evasion.shrinking import without_needless_changes
from blunt.evasion.spending import at_stake
from blunt.reporting.study import is_wide_array
from blunt.reporting.trial import Trial

# Each column that is tried takes an attack. These limits keep to the time of benchmarks/report.py.
_FREEZES_SHOWN = 5
_FREEZES_TRIED = 15
_EXAMPLE_RANKS = np.array([0.1, 0.5, 0.9])  # the examples lie at these quantiles of the costs
_CHANGES_SHOWN = 5


class Freeze(NamedTuple):
    column: int
    score: float  # the score under attack with that column frozen


class Example(NamedTuple):
    row: int  # a position among the study's rows
    cost: float
    changes: str


@dataclass(frozen=True, kw_only=True)
class Weaknesses:
    freezes: list[Freeze]  # the largest gain comes first
    untried_gain: float  # the most that freezing any column which was not tried could gain
    examples: list[Example]  # the cheapest comes first
    movement: Floats  # (columns,) each column's share of the distance that the attacks move


def weaknesses(sample: Trial, costs: Costs, radius: float) -> Weaknesses:
    """Describe the attacks within the radius. Images and embeddings get only `movement`."""
    target = costs.at_cap.target
    is_fooled = curve_of(costs.result).fooled(radius)
    rows = np.flatnonzero(at_stake(costs.at_cap) & is_fooled)
    points = costs.points[rows]
    distances = np.nan_to_num(np.abs(points - target.budget.points[rows])).sum(axis=0)
    movement = distances / (distances.sum() or 1)
    if is_wide_array(sample.study.data):
        return Weaknesses(freezes=[], untried_gain=0.0, examples=[], movement=movement)
    freezes, untried_gain = _best_freezes(sample, costs, radius, rows, ~is_fooled)
    return Weaknesses(
        freezes=freezes,
        untried_gain=untried_gain,
        examples=_examples(sample, costs, rows),
        movement=movement,
    )


def _examples(sample: Trial, costs: Costs, rows: Indices) -> list[Example]:
    """A cheap, a middling and a dear attack among those on the fooled `rows`."""
    if not len(rows):
        return []
    upper = costs.result.upper
    by_cost = rows[np.argsort(upper[rows], kind="stable")]
    ranks = (_EXAMPLE_RANKS * len(rows)).astype(np.int64)
    shown = by_cost[np.unique(ranks)]
    target = costs.at_cap.target
    points = without_needless_changes(target, shown, costs.points[shown])
    changes = changes_in_words(target.budget, shown, points, most=_CHANGES_SHOWN)
    return [
        Example(row=int(sample.rows[row]), cost=float(upper[row]), changes=words)
        for row, words in zip(shown, changes, strict=True)
    ]


def _best_freezes(
    sample: Trial, costs: Costs, radius: float, rows: Indices, is_right: Flags
) -> tuple[list[Freeze], float]:
    """The columns that gain most when frozen, and the most that an untried column could gain.

    `rows` are the fooled rows. Columns are tried in the order of the most that each could gain,
    until none that is left could enter the list.
    """
    found = costs.at_cap
    budget = found.target.budget.with_radius(radius)
    points = costs.points[rows]
    # Freezing a column can win back only the rows whose attack changes it.
    is_changed = ~same_cells(budget.points[rows], points)
    most_gain = sample.weight[rows] @ is_changed / sample.weight[sample.counted].sum()
    score = sample.score(is_right)
    freezes: list[Freeze] = []
    for column in np.argsort(-most_gain, kind="stable")[:_FREEZES_TRIED].tolist():
        to_beat = freezes[-1].score - score if len(freezes) == _FREEZES_SHOWN else 0.0
        if most_gain[column] <= to_beat:
            break
        most_gain[column] = 0  # so that only the gains of untried columns are left at the end
        frozen = np.array([column])
        # Only the rows whose attack is no longer allowed need to be attacked again.
        is_barred = ~budget.with_frozen(frozen).geometry.allows(rows, points)
        barred = rows[is_barred]
        bracket = found.solve(barred, radius=radius, frozen=frozen, hints=points[is_barred])
        won_back = barred[~bracket.lost[barred]]
        if len(won_back):
            is_right_then = is_right.copy()
            is_right_then[won_back] = True
            freezes.append(Freeze(column=column, score=sample.score(is_right_then)))
            freezes = sorted(freezes, key=lambda freeze: -freeze.score)[:_FREEZES_SHOWN]
    return freezes, float(most_gain.max())
