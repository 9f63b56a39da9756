"""The tree that an expression is parsed into. One operation gives both its values and its range."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import reduce
from typing import TypeVar

import numpy as np

from blunt.expressions.intervals import Interval, Values

Result = TypeVar("Result")


class Unreadable(Exception):
    """An expression cannot be used. The message says why, and what to change.

    It is worded to follow the expression's name, as in "the rule, 'a <', does not parse".
    """


class Kind(Enum):
    NUMBER = "a number"
    CONDITION = "a condition"  # held as 0 or 1
    TEXT = "text"  # held as a number that stands for the string
    NULL = "NULL"


def _any_operand_is_null(values: Sequence[Values], nulls: Sequence[Values]) -> Values:
    return reduce(np.logical_or, nulls)


@dataclass(frozen=True)
class Operation:
    """A function of some operands, which can be evaluated and bounded."""

    at: Callable[..., Values]  # from the operands' values to the result's
    over: Callable[..., Interval]  # from the operands' intervals to one that holds every result
    # Takes the operands' values and their masks of NULL, and says where a NaN result is SQL's NULL.
    # Elsewhere NaN means that a function has left its domain.
    is_null: Callable[[Sequence[Values], Sequence[Values]], Values] = _any_operand_is_null


@dataclass(frozen=True)
class Constant:
    value: float


@dataclass(frozen=True)
class String:
    value: str


@dataclass(frozen=True)
class Cell:
    """A reference to one column of the row."""

    column: int
    as_text: bool = False  # whether a text column is read as strings, or as the numbers they spell


Leaf = Constant | String | Cell


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """An operation with its operands, or a leaf with none. Several nodes may share an operand."""

    content: Operation | Leaf
    operands: tuple["Node", ...]
    kind: Kind


def constant(value: float, kind: Kind = Kind.NUMBER) -> Node:
    return Node(Constant(value), (), kind)


NULL = constant(np.nan, Kind.NULL)


class Walk:
    """Evaluates a tree, visiting each node once and after its operands.

    It uses no recursion, so a sum of a thousand terms cannot overflow the stack.
    """

    def __init__(self, root: Node) -> None:
        visited: dict[Node, None] = {}
        pending = [root]
        while pending:
            waiting = [operand for operand in pending[-1].operands if operand not in visited]
            if waiting:
                pending.append(waiting[0])
            else:
                visited[pending.pop()] = None
        self.nodes = list(visited)
        self._last_reader = {operand: node for node in self.nodes for operand in node.operands}

    def __call__(
        self,
        read: Callable[[Leaf], Result],
        apply: Callable[[Operation, list[Result]], Result],
    ) -> Result:
        """The root's result, where `read` gives a leaf's result and `apply` an operation's."""
        results: dict[Node, Result] = {}
        with np.errstate(all="ignore"):
            for node in self.nodes:
                if isinstance(node.content, Operation):
                    results[node] = apply(node.content, [results[each] for each in node.operands])
                else:
                    results[node] = read(node.content)
                # Free each result once no later node needs it.
                for operand in node.operands:
                    if self._last_reader[operand] is node:
                        results.pop(operand, None)
        return results[self.nodes[-1]]
