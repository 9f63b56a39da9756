"""What ties the columns of a row together: derived columns, rules and actions."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.budgets.actions import Action
from blunt.data.dataset import Dataset
from blunt.expressions import Rule


class Condition(NamedTuple):
    """Something that a moved row must keep: a rule, or that a derived column stays defined."""

    inputs: Flags  # (columns,) the columns of a point on which the condition depends
    # Exactly one of these two is set.
    rule: int | None = None  # a position in `Ties.rules`
    derived_column: int | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Ties:
    """Checks points against a budget's rules and derived columns, and holds its actions.

    In every method, `rows[p]` is the row that point p came from. Points are in the budget's form:
    each one-hot group is folded into one text column, and derived columns hold zeros.
    """

    data: Dataset
    rules: list[Rule]
    actions: tuple[Action, ...]
    changing: Flags  # (columns,) which ones a row's own moves or an affordable action can change

    @cached_property
    def binds(self) -> Flags:
        """Whether each row must keep each rule, as (rows, rules).

        A row that breaks a rule before it moves is exempt from that rule.
        """
        binds = np.empty((len(self.data.codes), len(self.rules)), dtype=bool)
        if self.rules:
            cells = self.cells(np.arange(len(binds)), self.data.points)
        for place, rule in enumerate(self.rules):
            binds[:, place] = rule.holds(cells)
        return binds

    def cells(self, rows: Indices, points: Floats) -> Floats:
        """The points as rules read them: derived cells filled in, and one-hot members 0 or 1."""
        points = self.data.unhidden(rows, points)
        structure = self.data.structure
        if structure is None:
            return points
        derivation = structure.try_derive(rows, structure.spread_groups(points))
        return structure.as_numbers(derivation.points)

    def broken(self, rows: Indices, points: Floats) -> Flags:
        """Whether each point breaks each rule that binds its row, as (points, rules)."""
        broken = self.binds[rows]
        if self.rules:
            cells = self.cells(rows, points)
        for place, rule in enumerate(self.rules):
            broken[:, place] &= ~rule.holds(cells)
        return broken

    @cached_property
    def conditions(self) -> list[Condition]:
        """The conditions that a move could break: derived columns first, and then rules."""
        derived = self.data.structure.derived if self.data.structure else {}
        conditions = [
            Condition(inputs=self.inputs_of([column]), derived_column=column) for column in derived
        ]
        for place, rule in enumerate(self.rules):
            conditions.append(Condition(inputs=self.inputs_of(rule.columns), rule=place))
        return [each for each in conditions if (each.inputs & self.changing).any()]

    def strings_for(self, column: int) -> list[str]:
        """The string literals of the formulas and rules that read this column.

        They are values that matter to the budget, although no row may hold them.
        """
        derived = self.data.structure.derived.values() if self.data.structure else ()
        readers = [each for each in (*derived, *self.rules) if column in each.columns]
        return list(dict.fromkeys(string for each in readers for string in each.strings))

    def inputs_of(self, columns: list[int]) -> Flags:
        """Which columns of a point determine these columns of the user's table, as (columns,).

        A derived column leads to the inputs of its formula, and a one-hot member to its group.
        """
        inputs = np.isin(np.arange(len(self.changing)), columns)
        structure = self.data.structure
        if structure is None:
            return inputs
        for column, formula in reversed(structure.derived.items()):
            inputs[formula.columns] |= inputs[column]
        for first, group in structure.groups.items():
            inputs[first] = inputs[group.members].any()
        return inputs & ~structure.implied

    def failures(self, rows: Indices, points: Floats, conditions: list[Condition]) -> Flags:
        """Whether each point fails each of these conditions, as (points, conditions)."""
        cells = self.data.unhidden(rows, points)
        structure = self.data.structure
        undefined_column = np.full(len(rows), -1)
        if structure and any(self._needs_structure(condition) for condition in conditions):
            derivation = structure.try_derive(rows, structure.spread_groups(cells))
            undefined_column = derivation.undefined_column
            cells = structure.as_numbers(derivation.points)
        failures = np.empty((len(rows), len(conditions)), dtype=bool)
        for place, condition in enumerate(conditions):
            if condition.rule is None:
                failures[:, place] = undefined_column == condition.derived_column
            else:
                holds = self.rules[condition.rule].holds(cells)
                failures[:, place] = self.binds[rows, condition.rule] & ~holds
        return failures

    def _needs_structure(self, condition: Condition) -> bool:
        """Whether the condition reads a derived or one-hot column, which is slow to fill in."""
        if condition.rule is None:
            return True
        return bool(self._is_filled_in[self.rules[condition.rule].columns].any())

    @cached_property
    def _is_filled_in(self) -> Flags:
        """Which columns are derived or belong to a one-hot group."""
        filled_in = self.data.implied.copy()
        if self.data.structure:
            filled_in[list(self.data.structure.groups)] = True
        return filled_in

    def keeps_all(self, rows: Indices, points: Floats) -> Flags:
        """Whether each point keeps its rules, and has every derived column defined."""
        if not self.conditions:
            return np.ones(len(rows), dtype=bool)
        return np.asarray(~self.failures(rows, points, self.conditions).any(axis=1))
