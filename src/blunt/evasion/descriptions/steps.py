"""The steps of a pipeline before its learner, and what they do to the columns that move."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.data import frames, levels
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.envelope import envelope_of, with_derived
from blunt.evasion.descriptions.features import CONSTANT, IDENTITY, MONOTONE, STEPWISE, Features
from blunt.evasion.descriptions.transformers import follow
from blunt.evasion.target import CELLS_PER_CALL, column_ends


class Preprocessing:
    """The steps before a learner, and what is known of each feature that they give it.

    Attributes:
        attacker: The budget that rows keep to.
        edges: For a number that is looked up or binned, the values at which its features change.
        levels: For a text column, the values that the model looks up.
    """

    def __init__(self, steps: list[Any], attacker: FittedBudget) -> None:
        self.steps = steps
        self.attacker = attacker
        self.edges: dict[int, list[float]] = {}
        self.levels: dict[int, list[Any]] = {}

    @cached_property
    def budget(self) -> FittedBudget:
        """The attacker's envelope, in which every column moves on its own."""
        return envelope_of(self.attacker)

    @cached_property
    def ends(self) -> Floats:
        """Two rows, with the least and the greatest value of each number in the envelope."""
        return extremes(self.budget, np.inf)

    def with_derived(self, rows: Indices, points: Floats) -> Floats:
        """The attacker's points as points of the envelope."""
        return with_derived(self.attacker, rows, points) if self.attacker.is_tied else points

    def inputs(self, rows: Indices, points: Floats) -> Iterator[Any]:
        """What the learner is given for the attacker's points, in batches."""
        return self._inputs(self.attacker, rows, points)

    def envelope_inputs(self, rows: Indices, points: Floats) -> Iterator[Any]:
        """What the learner is given for points of the envelope, in batches."""
        try:
            yield from self._inputs(self.budget, rows, points)
        except ValueError as error:
            if not self.attacker.is_tied:
                raise
            raise Unrecognised(
                "the pipeline refuses a value that a derived column or an action might give "
                f"({str(error).splitlines()[0]}); give the budget bounds"
            ) from None

    def _inputs(self, budget: FittedBudget, rows: Indices, points: Floats) -> Iterator[Any]:
        size = CELLS_PER_CALL // points.shape[1] + 1
        for start in range(0, len(rows), size):
            X = budget.as_input(rows[start : start + size], points[start : start + size])
            for step in self.steps:
                X = step.transform(X)
            yield X

    def trace(self) -> tuple[Features, Any]:
        """How the learner's features depend on the columns, and its input for the two `ends`."""
        budget = self.budget
        column = np.full(len(budget.free), CONSTANT)
        column[budget.columns] = budget.columns
        kind = np.full(len(column), IDENTITY)
        structure = budget.data.structure
        groups = structure.groups if structure else {}
        for first, group in groups.items():  # one-hot columns all follow the first of their group
            column[group.members] = column[first]
            kind[group.members] = STEPWISE
        X = budget.as_input(np.zeros(2, dtype=np.int64), self.ends)
        if budget.slots is not None:
            in_slots = column
            column = np.full(X.shape[1], CONSTANT)
            column[budget.slots.columns] = in_slots
            kind = np.full(len(column), IDENTITY)
        return follow(self, self.steps, Features(column=column, kind=kind), X)

    def look_up(self, features: Features, categories: list[Any], name: str) -> Features:
        """Record that a step or a learner looks each of these features up in its categories.

        The categories are added to `levels` or `edges`, and the features are returned as stepwise.
        `name` names the step in an error.
        """
        columns = features.column.tolist()
        for column, kind, values in zip(columns, features.kind, categories, strict=True):
            if column == CONSTANT or kind == STEPWISE:
                continue
            if kind != IDENTITY:
                raise Unrecognised(f"{name} takes a transformed column that moves as categories")
            known = np.asarray(values, dtype=object).tolist()
            if self.budget.text[column]:
                self.levels.setdefault(column, []).extend(known)
                continue
            numbers = np.array([v for v in known if not frames.is_missing(v)], dtype=np.float64)
            # Each listed number is a step of its own, which ends at the next float.
            self.edges.setdefault(column, []).extend([*numbers, *np.nextafter(numbers, np.inf)])
        return features.at_least(STEPWISE)

    def with_categories(
        self, features: Features, categories: dict[int, list[Any]], name: str
    ) -> Features:
        """Apply `look_up` to the features at the keys of `categories`, and keep the others."""
        places = list(categories)
        kind = features.kind.copy()
        kind[places] = self.look_up(features[places], list(categories.values()), name).kind
        return Features(column=features.column, kind=kind)

    def require_listed_levels(self, features: Features) -> None:
        """Refuse a changing text column if values that the budget does not list could matter."""
        domain = self.budget.domain
        data = self.budget.data
        for column in set(domain.changing_levels) & set(features.column.tolist()):
            is_encoded = (features.kind[features.column == column] == STEPWISE).all()
            # An encoder treats every unknown string alike, so one new string stands for them all.
            has_new_string = is_encoded and levels.are_strings(domain.changing_levels[column])
            if domain.has_listed_levels(column) or has_new_string:
                continue
            if levels.declared(data.container, column) is None:
                raise Unrecognised(
                    f"the values of column {data.title(column)} cannot be listed; "
                    "give it a categorical type"
                )

    def is_curved(self, features: Features) -> Flags:
        """Which features depend on a number that moves, and not as an affine function does."""
        is_number = np.isin(features.column, moving_numbers(self.budget))
        has_steps = (features.kind == STEPWISE) & np.isin(features.column, list(self.edges))
        return np.asarray(is_number & ((features.kind == MONOTONE) | has_steps))


def moving_numbers(budget: FittedBudget) -> Indices:
    """The positions of the numeric columns that move."""
    return np.asarray(budget.columns[~budget.text[budget.columns]])


def extremes(budget: FittedBudget, ranges: float) -> Floats:
    """Two copies of the first row, with the least and the greatest that each number can become."""
    ends = budget.points[[0, 0]]
    low, high = column_ends(budget, ranges)
    numbers = moving_numbers(budget)
    widest = np.nan_to_num([np.fmin(ends[0], low), np.fmax(ends[1], high)])
    ends[:, numbers] = widest[:, numbers]
    return ends
