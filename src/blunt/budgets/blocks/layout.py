"""Which columns are tied together."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from blunt._types import Flags, Indices
from blunt.budgets.fitted import FittedBudget


@dataclass(frozen=True)
class Block:
    """Columns that formulas or rules tie together, or a single column that nothing ties."""

    inputs: Indices  # the columns that the attacker changes
    derived: list[int]  # the columns that follow from them, each after those that it reads
    rules: list[int]  # positions among the budget's rules

    @property
    def is_tied(self) -> bool:
        return bool(self.derived or self.rules)


@dataclass(frozen=True)
class Layout:
    """A budget's blocks, and the changing columns on which each derived column and rule depends."""

    blocks: list[Block]
    inputs_of_derived: dict[int, Flags]  # a mask of columns, for each derived one that can change
    inputs_of_rule: list[Flags]  # a mask of columns, for each rule


def layout_of(budget: FittedBudget) -> Layout:
    """Group the columns that can change into blocks. The tied blocks come first."""
    width = len(budget.free)
    structure = budget.data.structure
    changing = budget.ties.changing
    inputs_of_derived = {}
    for column in structure.derived if structure else ():
        if (mask := budget.ties.inputs_of([column]) & changing).any():
            inputs_of_derived[column] = mask
    inputs_of_rule = [budget.ties.inputs_of(rule.columns) & changing for rule in budget.ties.rules]

    # Two columns are linked if one derived column or one rule depends on both.
    ties = np.array([*inputs_of_derived.values(), *inputs_of_rule], dtype=bool).reshape(-1, width)
    tied = np.flatnonzero(ties.any(axis=0))
    are_linked = ties[:, tied].T @ ties[:, tied]
    count, component = connected_components(are_linked)
    blocks = []
    for number in range(count):
        inputs = tied[component == number]
        derived = [column for column, mask in inputs_of_derived.items() if mask[inputs].any()]
        rules = [place for place, mask in enumerate(inputs_of_rule) if mask[inputs].any()]
        blocks.append(Block(inputs=inputs, derived=derived, rules=rules))
    for column in np.setdiff1d(budget.columns, tied):
        blocks.append(Block(inputs=np.array([column]), derived=[], rules=[]))
    return Layout(blocks=blocks, inputs_of_derived=inputs_of_derived, inputs_of_rule=inputs_of_rule)
