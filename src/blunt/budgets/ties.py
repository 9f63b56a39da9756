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

    inputs: Flags  # (columns,) those of a budget's points on which it depends
    rule: int | None  # a position in `Ties.rules`
    derived_column: int | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Ties:
    """In every method, `rows[p]` is the row that point p came from.

    Points are a budget's own, with one-hot groups folded and zeros in the derived columns.
    """

    data: Dataset
    rules: list[Rule]
    actions: tuple[Action, ...]
    changing: Flags  # (columns,) those that a row's own moves or an affordable action can change

    @cached_property
    def binds(self) -> Flags:
        """(rows, rules): False where a row broke the rule as it came, and so is exempt from it."""
        binds = np.empty((len(self.data.codes), len(self.rules)), dtype=bool)
        if self.rules:
            cells = self.cells(np.arange(len(binds)), self.data.points)
        for place, rule in enumerate(self.rules):
            binds[:, place] = rule.holds(cells)
        return binds

    def cells(self, rows: Indices, points: Floats) -> Floats:
        """The points as rules read them, with derived columns, and one-hot members as 0 and 1."""
        points = self.data.unhidden(rows, points)
        structure = self.data.structure
        if structure is None:
            return points
        derivation = structure.try_derive(rows, structure.spread_groups(points))
        return structure.as_numbers(derivation.points)

    def broken(self, rows: Indices, points: Floats) -> Flags:
        """(points, rules): whether each point breaks each rule that binds its row."""
        broken = self.binds[rows]
        if self.rules:
            cells = self.cells(rows, points)
        for place, rule in enumerate(self.rules):
            broken[:, place] &= ~rule.holds(cells)
        return broken

    @cached_property
    def conditions(self) -> list[Condition]:
        """Those that a move could break."""
        derived = self.data.structure.derived if self.data.structure else {}
        conditions = [Condition(self.inputs_of([column]), None, column) for column in derived]
        for place, rule in enumerate(self.rules):
            conditions.append(Condition(self.inputs_of(rule.columns), place, None))
        return [each for each in conditions if (each.inputs & self.changing).any()]

    def strings_for(self, column: int) -> list[str]:
        """The strings in the formulas and rules that read a column. Its rows may lack them."""
        derived = self.data.structure.derived.values() if self.data.structure else ()
        readers = [each for each in (*derived, *self.rules) if column in each.columns]
        return list(dict.fromkeys(string for each in readers for string in each.strings))

    def inputs_of(self, columns: list[int]) -> Flags:
        """The columns of a budget's points that determine these columns of the user's."""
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
        """(points, conditions): whether each point fails each of these conditions."""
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
        """Whether it reads a derived column or a one-hot member, which take time to fill in."""
        if condition.rule is None:
            return True
        return bool(self._is_filled_in[self.rules[condition.rule].columns].any())

    @cached_property
    def _is_filled_in(self) -> Flags:
        filled_in = self.data.implied.copy()
        if self.data.structure:
            filled_in[list(self.data.structure.groups)] = True
        return filled_in

    def keeps_all(self, rows: Indices, points: Floats) -> Flags:
        """Whether each point keeps its rules, and has every derived column defined."""
        if not self.conditions:
            return np.ones(len(rows), dtype=bool)
        return np.asarray(~self.failures(rows, points, self.conditions).any(axis=1))
