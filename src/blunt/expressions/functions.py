"""SQL's operators and functions, each as a function that builds nodes from nodes."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from blunt._names import spelt_number
from blunt.expressions import arithmetic, logic
from blunt.expressions.tree import (
    NULL,
    Cell,
    Constant,
    Kind,
    Node,
    Operation,
    String,
    Unreadable,
    constant,
)

_MOST_DECIMALS = 300


def as_number(node: Node) -> Node:
    """The node as a number or a condition. Text is allowed only if it spells numbers."""
    if node.kind is not Kind.TEXT:
        return node
    if isinstance(node.content, String):
        value = spelt_number(node.content.value)
        if value is None:
            raise Unreadable(
                f"has the string {node.content.value[:40]!r} where it needs a number; "
                "if that is a column's name, put it in double quotes"
            )
        return constant(value)
    if isinstance(node.content, Cell):
        # `translate` checks that the column's levels spell numbers, once the tree is complete.
        return Node(Cell(node.content.column, as_text=False), (), Kind.NUMBER)
    raise Unreadable("has text where it needs a number; compare text with =, <> or IN")


def as_condition(node: Node) -> Node:
    """The node as a condition. A number counts as true unless it is 0."""
    return node if node.kind is Kind.CONDITION else not_equal(node, constant(0))


def calculate(operation: Operation, *operands: Node) -> Node:
    """The node of an operation from numbers to a number."""
    return Node(operation, tuple(map(as_number, operands)), Kind.NUMBER)


def connect(operation: Operation, *operands: Node) -> Node:
    """The node of a logical operation, from conditions to a condition."""
    return Node(operation, tuple(map(as_condition, operands)), Kind.CONDITION)


def _of_one_kind(nodes: Sequence[Node]) -> tuple[tuple[Node, ...], Kind]:
    """The nodes converted to one kind, and that kind. Mixed kinds all become numbers."""
    kinds = {node.kind for node in nodes} - {Kind.NULL}
    if len(kinds) == 1:
        return tuple(nodes), kinds.pop()
    return tuple(map(as_number, nodes)), Kind.NUMBER


def negation(node: Node) -> Node:
    return connect(logic.NOT, node)


def equal(a: Node, b: Node) -> Node:
    operands, _ = _of_one_kind([a, b])
    return Node(logic.EQUAL, operands, Kind.CONDITION)


def not_equal(a: Node, b: Node) -> Node:
    return negation(equal(a, b))


def less(a: Node, b: Node) -> Node:
    return Node(logic.LESS, (as_number(a), as_number(b)), Kind.CONDITION)


def at_most(a: Node, b: Node) -> Node:
    return negation(less(b, a))


def between(node: Node, low: Node, high: Node) -> Node:
    return connect(logic.AND, at_most(low, node), at_most(node, high))


def is_null(node: Node) -> Node:
    return Node(logic.IS_NULL, (node,), Kind.CONDITION)


def not_distinct(a: Node, b: Node) -> Node:
    """SQL's IS NOT DISTINCT FROM: equality in which NULL equals NULL and nothing else."""
    return _coalesce(equal(a, b), connect(logic.AND, is_null(a), is_null(b)))


def any_of(conditions: Sequence[Node]) -> Node:
    return reduce(partial(connect, logic.OR), conditions)


def all_of(conditions: Sequence[Node]) -> Node:
    return reduce(partial(connect, logic.AND), conditions)


def choose(condition: Node, chosen: Node, other: Node) -> Node:
    """SQL's IF: `chosen` where the condition is true, and `other` where it is false or NULL."""
    branches, kind = _of_one_kind([chosen, other])
    return Node(logic.CHOOSE, (as_condition(condition), *branches), kind)


def _coalesce(first: Node, *others: Node) -> Node:
    operands, kind = _of_one_kind([first, *others])
    return reduce(lambda a, b: Node(logic.COALESCE, (a, b), kind), operands)


def _nullif(a: Node, b: Node) -> Node:
    operands, kind = _of_one_kind([a, b])
    return Node(logic.NULLIF, operands, kind)


def _extreme(operation: Operation, first: Node, *others: Node) -> Node:
    """GREATEST or LEAST of any number of operands."""
    return reduce(partial(calculate, operation), others, first)


def negative(node: Node) -> Node:
    """Minus the node. A constant stays a constant, so that `ROUND(a, -2)` can read it."""
    if node is not NULL and isinstance(node.content, Constant):
        return constant(-node.content.value)
    return calculate(arithmetic.NEGATE, node)


def whole_quotient(a: Node, b: Node) -> Node:
    return calculate(arithmetic.TRUNC, calculate(arithmetic.DIVIDE, a, b))


def to_decimals(rounding: Operation, node: Node, decimals: Node | None = None) -> Node:
    """Round to a constant number of decimals: scale, round and scale back, as Polars does."""
    if decimals is None:
        return calculate(rounding, node)
    places = decimals.content.value if isinstance(decimals.content, Constant) else np.nan
    if places not in range(-_MOST_DECIMALS, _MOST_DECIMALS + 1):
        raise Unreadable("needs a whole number of decimals to round to, as in ROUND(a, 2)")
    scale = constant(10.0 ** abs(places))
    if places < 0:
        rounded = calculate(rounding, calculate(arithmetic.DIVIDE, node, scale))
        return calculate(arithmetic.MULTIPLY, rounded, scale)
    rounded = calculate(rounding, calculate(arithmetic.MULTIPLY, node, scale))
    return calculate(arithmetic.DIVIDE, rounded, scale)


# On conditions, the bitwise operators are the logical ones.


def bit_and(a: Node, b: Node) -> Node:
    if a.kind is b.kind is Kind.CONDITION:
        return connect(logic.AND, a, b)
    return calculate(arithmetic.BIT_AND, a, b)


def bit_or(a: Node, b: Node) -> Node:
    if a.kind is b.kind is Kind.CONDITION:
        return connect(logic.OR, a, b)
    return calculate(arithmetic.BIT_OR, a, b)


def bit_xor(a: Node, b: Node) -> Node:
    if a.kind is b.kind is Kind.CONDITION:
        return not_equal(a, b)
    return calculate(arithmetic.BIT_XOR, a, b)


def _bit_not(node: Node) -> Node:
    if node.kind is Kind.CONDITION:
        return negation(node)
    return calculate(arithmetic.SUBTRACT, constant(-1), node)  # ~x is -1 - x


def _logarithm(node: Node, base: Node | None = None) -> Node:
    if base is None:
        raise Unreadable("has LOG with no base; write LN(a), LOG10(a) or LOG(a, base)")
    natural = calculate(arithmetic.LN, node)
    return calculate(arithmetic.DIVIDE, natural, calculate(arithmetic.LN, base))


def _degrees(node: Node) -> Node:
    return calculate(arithmetic.MULTIPLY, node, constant(180 / np.pi))


def _radians(node: Node) -> Node:
    return calculate(arithmetic.MULTIPLY, node, constant(np.pi / 180))


def _cotangent(node: Node) -> Node:
    return calculate(arithmetic.DIVIDE, constant(1), calculate(arithmetic.TAN, node))


def _unary(operation: Operation) -> Callable[[Node], Node]:
    return lambda node: calculate(operation, node)


def _binary(operation: Operation) -> Callable[[Node, Node], Node]:
    return lambda a, b: calculate(operation, a, b)


# A function's signature says how many arguments it takes in SQL.
FUNCTIONS: dict[str, Callable[..., Node]] = {
    "ABS": _unary(arithmetic.ABS),
    "SIGN": _unary(arithmetic.SIGN),
    "FLOOR": _unary(arithmetic.FLOOR),
    "CEIL": _unary(arithmetic.CEIL),
    "CEILING": _unary(arithmetic.CEIL),
    "ROUND": partial(to_decimals, arithmetic.ROUND),
    "TRUNC": partial(to_decimals, arithmetic.TRUNC),
    "TRUNCATE": partial(to_decimals, arithmetic.TRUNC),
    "DIV": whole_quotient,
    "MOD": _binary(arithmetic.REMAINDER),
    "POW": _binary(arithmetic.POWER),
    "POWER": _binary(arithmetic.POWER),
    "SQRT": _unary(arithmetic.SQRT),
    "CBRT": _unary(arithmetic.CBRT),
    "EXP": _unary(arithmetic.EXP),
    "LN": _unary(arithmetic.LN),
    "LOG": _logarithm,
    "LOG2": _unary(arithmetic.LOG2),
    "LOG10": _unary(arithmetic.LOG10),
    "LOG1P": _unary(arithmetic.LOG1P),
    "ERF": _unary(arithmetic.ERF),
    "ERFC": _unary(arithmetic.ERFC),
    "PI": lambda: constant(np.pi),
    "DEGREES": _degrees,
    "RADIANS": _radians,
    "SIN": _unary(arithmetic.SIN),
    "COS": _unary(arithmetic.COS),
    "TAN": _unary(arithmetic.TAN),
    "COT": _cotangent,
    "SIND": lambda node: calculate(arithmetic.SIN, _radians(node)),
    "COSD": lambda node: calculate(arithmetic.COS, _radians(node)),
    "TAND": lambda node: calculate(arithmetic.TAN, _radians(node)),
    "COTD": lambda node: _cotangent(_radians(node)),
    "ASIN": _unary(arithmetic.ASIN),
    "ACOS": _unary(arithmetic.ACOS),
    "ATAN": _unary(arithmetic.ATAN),
    "ATAN2": _binary(arithmetic.ATAN2),
    "ASIND": lambda node: _degrees(calculate(arithmetic.ASIN, node)),
    "ACOSD": lambda node: _degrees(calculate(arithmetic.ACOS, node)),
    "ATAND": lambda node: _degrees(calculate(arithmetic.ATAN, node)),
    "ATAN2D": lambda y, x: _degrees(calculate(arithmetic.ATAN2, y, x)),
    "IF": choose,
    "IFNULL": lambda node, other: _coalesce(node, other),
    "COALESCE": _coalesce,
    "NULLIF": _nullif,
    "GREATEST": partial(_extreme, logic.GREATEST),
    "LEAST": partial(_extreme, logic.LEAST),
    "BIT_AND": bit_and,
    "BITAND": bit_and,
    "BIT_OR": bit_or,
    "BITOR": bit_or,
    "BIT_XOR": bit_xor,
    "BITXOR": bit_xor,
    "BIT_NOT": _bit_not,
    "BITNOT": _bit_not,
}
