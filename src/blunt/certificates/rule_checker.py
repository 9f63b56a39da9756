"""Evaluates the rules of a proof. It shares the SQL parser with the solver, and no arithmetic.

A value is an array with an entry for each row, and its type tells its kind: float64 for a number,
object for text, and float16 for a condition, which is 1 if true and 0 if false. NULL is NaN in all.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlglot import exp

from blunt.expressions.sql import parse
from blunt.expressions.tree import Unreadable

Array = NDArray[Any]
ReadColumn = Callable[[str], Array]

CONDITION = np.float16
NULL = np.array([np.nan], dtype=CONDITION)
# Parts of the tree that have no value of their own.
_SYNTAX_ONLY = (exp.Identifier, exp.DataType, exp.DataTypeParam, exp.If)
_INTEGER_BITS = {
    "TINYINT": 8,
    "SMALLINT": 16,
    "MEDIUMINT": 32,
    "INT": 32,
    "BIGINT": 64,
    "INT128": 128,
}


def obeys(rule: str, column: ReadColumn) -> Array:
    """Which rows obey the rule. As with a SQL CHECK, NULL passes."""
    try:
        value = value_of_tree(parse(rule), column)
        return np.asarray(as_number(value) != 0)
    except (Unreadable, AttributeError, LookupError, TypeError) as error:
        raise ValueError(f"its rule {rule[:120]!r} cannot be evaluated ({error})") from None


def value_of_tree(root: Any, column: ReadColumn) -> Any:
    """The value of a parsed expression. `column` gives the values of a column by its name."""
    values: dict[int, Any] = {}

    def value_of(node: Any) -> Any:
        return values.pop(id(node))

    # Children come before their parents. A long sum would be too deep for recursion.
    for node in reversed(list(root.dfs())):
        if not isinstance(node, _SYNTAX_ONLY):
            values[id(node)] = evaluate(node, value_of, column)
    return value_of(root)


def evaluate(node: Any, value_of: Callable[[Any], Any], column: ReadColumn) -> Any:
    """The value of one node. `value_of` gives the value of each of its children, once."""
    if type(node) in OPERATORS:
        left = value_of(node.this)
        right = value_of(node.expression)
        if isinstance(right, list):  # as in `a = ANY([1, 2])`
            return any_of([OPERATORS[type(node)](left, each) for each in right])
        return OPERATORS[type(node)](left, right)
    match node:
        case exp.Paren() | exp.Alias() | exp.Any():
            return value_of(node.this)
        case exp.Array():
            return [value_of(each) for each in node.expressions]
        case exp.Column() if not node.table:
            return column(node.name)
        case exp.Literal():
            text = np.array([node.name], dtype=object)
            return text if node.is_string else as_number(text)
        case exp.Boolean():
            return np.array([node.this], dtype=CONDITION)
        case exp.Null():
            return NULL
        case exp.Neg():
            return -as_number(value_of(node.this))
        case exp.Not():
            return 1 - as_condition(value_of(node.this))
        case exp.Is():
            subject = value_of(node.this)
            if isinstance(node.expression, exp.Boolean):
                subject = as_condition(subject)
            result = not_distinct(subject, value_of(node.expression))
            return 1 - result if node.args.get("negate") else result
        case exp.In() if node.expressions:
            subject = value_of(node.this)
            return any_of([equal(subject, value_of(each)) for each in node.expressions])
        case exp.Between() if not node.args.get("symmetric"):
            subject = value_of(node.this)
            low = value_of(node.args["low"])
            high = value_of(node.args["high"])
            is_high_enough = compare(np.less_equal, low, subject)
            is_low_enough = compare(np.less_equal, subject, high)
            return sql_and(is_high_enough, is_low_enough)
        case exp.Case():
            return case(node, value_of)
        case exp.Cast():
            return cast(node, as_number(value_of(node.this)))
        case exp.Anonymous() if node.name.upper() == "BIT_COUNT":
            return bit_count(node, as_number(value_of(node.expressions[0])))
        case exp.Anonymous() if node.name.upper() in FUNCTIONS:
            return FUNCTIONS[node.name.upper()](*map(value_of, node.expressions))
    raise ValueError(f"{node.sql()[:40]!r} is no function of one row")


# Kinds of value.


def is_null(value: Array) -> Array:
    return np.asarray(value != value)


def as_number(value: Array) -> Array:
    """The value as float64. Text is read as the number that it spells, or else as NULL."""
    if value.dtype != object:
        return value.astype(np.float64)
    return np.array([parse_number(str(text)) for text in value])


def parse_number(text: str) -> float:
    """The number that the text spells, 1 or 0 for "true" or "false", and otherwise NaN."""
    word = text.strip().casefold()
    if word in ("true", "false"):
        return float(word == "true")
    try:
        return float(word)
    except ValueError:
        return math.nan


def as_condition(value: Array) -> Array:
    """The value as a condition: 0 is false, NULL stays NULL, and any other number is true."""
    return np.abs(np.sign(as_number(value))).astype(CONDITION)


def of_one_kind(*values: Array) -> list[Array]:
    """The values unchanged if all but a literal NULL have one kind, and otherwise as numbers."""
    if len({value.dtype for value in values if value is not NULL}) <= 1:
        return list(values)
    return [as_number(value) for value in values]


# Comparisons, three-valued logic and choices.


def compare(order: np.ufunc, a: Array, b: Array) -> Array:
    """The comparison `order` of two values as numbers. It is NULL if either is NULL."""
    a = as_number(a)
    b = as_number(b)
    return np.where(is_null(a) | is_null(b), NULL, order(a, b))


def equal(a: Array, b: Array) -> Array:
    a, b = of_one_kind(a, b)
    return np.where(is_null(a) | is_null(b), NULL, a == b)


def unequal(a: Array, b: Array) -> Array:
    return 1 - equal(a, b)


def not_distinct(a: Array, b: Array) -> Array:
    """IS NOT DISTINCT FROM, which is never NULL."""
    return np.asarray((equal(a, b) == 1) | (is_null(a) & is_null(b)), dtype=CONDITION)


def sql_and(a: Array, b: Array) -> Array:
    """False if either is false, otherwise NULL if either is NULL, and otherwise true."""
    a = as_condition(a)
    b = as_condition(b)
    return np.where((a == 0) | (b == 0), 0.0, np.minimum(a, b))


def sql_or(a: Array, b: Array) -> Array:
    return 1 - sql_and(1 - as_condition(a), 1 - as_condition(b))


def any_of(conditions: list[Array]) -> Array:
    return reduce(sql_or, conditions, np.zeros(1, dtype=CONDITION))


def choose(condition: Array, chosen: Array, other: Array) -> Array:
    """IF(condition, chosen, other). A condition that is NULL counts as false."""
    chosen, other = of_one_kind(chosen, other)
    return np.where(as_condition(condition) == 1, chosen, other)


def case(node: exp.Case, value_of: Callable[[Any], Array]) -> Array:
    """The value of a CASE expression, with or without a subject after the word CASE."""
    subject = value_of(node.this) if node.this else None
    result = value_of(node.args["default"]) if node.args.get("default") else NULL
    for branch in reversed(node.args["ifs"]):
        condition = value_of(branch.this)
        if subject is not None:
            condition = equal(subject, condition)
        result = choose(condition, value_of(branch.args["true"]), result)
    return result


def coalesce(*values: Array) -> Array:
    return reduce(lambda a, b: np.where(is_null(a), b, a), of_one_kind(*values))


def nullif(a: Array, b: Array) -> Array:
    a, b = of_one_kind(a, b)
    return np.where(a == b, np.nan, a)


# Arithmetic.


def on_numbers(function: Callable[..., Any]) -> Callable[..., Array]:
    """The function, made to convert each of its arguments to numbers first."""
    # Adding 0 turns -0 into 0, so that 1 / -0 is not minus infinity.
    return lambda *values: np.asarray(function(*(as_number(value) + 0.0 for value in values)))


def power(base: Array, exponent: Array) -> Array:
    return np.where(is_null(base) | is_null(exponent), np.nan, np.float_power(base, exponent))


def to_decimals(rounding: np.ufunc, value: Array, decimals: Any = (0,)) -> Array:
    """The value rounded to decimals[0] places. A negative count rounds to tens, hundreds, etc."""
    scale = 10.0 ** abs(float(decimals[0]))
    if decimals[0] < 0:
        return np.asarray(rounding(value / scale) * scale)
    return np.asarray(rounding(value * scale) / scale)


def cast(node: exp.Cast, value: Array) -> Array:
    """CAST or TRY_CAST of numbers. TRY_CAST gives NULL where an integer type would overflow."""
    name = type_name(node)
    sizes = [int(size.name) for size in node.to.expressions]
    if name == "BOOLEAN":
        return as_condition(value)
    if name == "DECIMAL":  # DECIMAL has nine decimals, DECIMAL(10) none, and DECIMAL(10, 2) two
        if not sizes:
            return to_decimals(np.rint, value, [9])
        return to_decimals(np.rint, value, sizes[1:] or [0])
    if name == "FLOAT" or (name == "DOUBLE" and sizes and sizes[0] <= 24):
        return value.astype(np.float32).astype(np.float64)
    if name == "DOUBLE":
        return value
    bits = _INTEGER_BITS[name.removeprefix("U")]
    whole = np.trunc(value)
    if not isinstance(node, exp.TryCast):
        return np.asarray(whole)
    lowest = 0.0 if name.startswith("U") else -(2.0 ** (bits - 1))
    highest = lowest + 2.0**bits - 1
    return np.where((whole >= lowest) & (whole <= highest), whole, np.nan)


def type_name(node: exp.Cast) -> str:
    return str(node.to.this.name)


def is_condition(value: Array) -> bool:
    return value.dtype == CONDITION and value is not NULL


def bitwise(function: np.ufunc, logical: Callable[..., Array], a: Array, b: Array) -> Array:
    """`logical` of two conditions, or else `function` of the two values as 64-bit integers."""
    if is_condition(a) and is_condition(b):
        return logical(a, b)
    a = as_number(a)
    b = as_number(b)
    fits = (np.abs(a) < 2.0**63) & (np.abs(b) < 2.0**63)
    return np.where(fits, function(a.astype(np.int64), b.astype(np.int64)), np.nan)


def bit_not(value: Array) -> Array:
    return 1 - value if is_condition(value) else -1 - as_number(value)


def bit_count(node: exp.Anonymous, value: Array) -> Array:
    """How many bits are set. A negative number has the width of the type to which it was cast."""
    outermost = node.find(exp.Cast)
    bits = _INTEGER_BITS.get(type_name(outermost).removeprefix("U"), 64) if outermost else 64
    whole = value.astype(np.int64)
    count = np.where(whole >= 0, np.bitwise_count(whole), bits - np.bitwise_count(~whole))
    return np.where(np.abs(value) < 2.0**63, count, np.nan)


def whole_quotient(a: Array, b: Array) -> Array:
    return np.asarray(np.trunc(a / b))


_NUMERIC_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "ABS": np.abs,
    "SIGN": np.sign,
    "FLOOR": np.floor,
    "CEIL": np.ceil,
    "CEILING": np.ceil,
    "ROUND": partial(to_decimals, np.rint),
    "TRUNC": partial(to_decimals, np.trunc),
    "TRUNCATE": partial(to_decimals, np.trunc),
    "DIV": whole_quotient,
    "MOD": np.fmod,
    "POW": power,
    "POWER": power,
    "SQRT": np.sqrt,
    "CBRT": np.cbrt,
    "EXP": np.exp,
    "LN": np.log,
    "LOG": lambda x, base: np.log(x) / np.log(base),
    "LOG2": np.log2,
    "LOG10": np.log10,
    "LOG1P": np.log1p,
    "ERF": np.vectorize(math.erf),
    "ERFC": np.vectorize(math.erfc),
    "GREATEST": lambda *values: reduce(np.fmax, values),
    "LEAST": lambda *values: reduce(np.fmin, values),
    "PI": lambda: [np.pi],
    "DEGREES": np.degrees,
    "RADIANS": np.radians,
    "SIN": np.sin,
    "COS": np.cos,
    "TAN": np.tan,
    "COT": lambda x: 1 / np.tan(x),
    "SIND": lambda x: np.sin(np.radians(x)),
    "COSD": lambda x: np.cos(np.radians(x)),
    "TAND": lambda x: np.tan(np.radians(x)),
    "COTD": lambda x: 1 / np.tan(np.radians(x)),
    "ASIN": np.arcsin,
    "ACOS": np.arccos,
    "ATAN": np.arctan,
    "ATAN2": np.arctan2,
    "ASIND": lambda x: np.degrees(np.arcsin(x)),
    "ACOSD": lambda x: np.degrees(np.arccos(x)),
    "ATAND": lambda x: np.degrees(np.arctan(x)),
    "ATAN2D": lambda y, x: np.degrees(np.arctan2(y, x)),
}
FUNCTIONS: dict[str, Callable[..., Array]] = {
    **{name: on_numbers(function) for name, function in _NUMERIC_FUNCTIONS.items()},
    **dict.fromkeys(("BIT_AND", "BITAND"), partial(bitwise, np.bitwise_and, sql_and)),
    **dict.fromkeys(("BIT_OR", "BITOR"), partial(bitwise, np.bitwise_or, sql_or)),
    **dict.fromkeys(("BIT_XOR", "BITXOR"), partial(bitwise, np.bitwise_xor, unequal)),
    **dict.fromkeys(("BIT_NOT", "BITNOT"), bit_not),
    "IF": choose,
    "IFNULL": coalesce,
    "COALESCE": coalesce,
    "NULLIF": nullif,
}
OPERATORS: dict[type, Callable[[Array, Array], Array]] = {
    exp.Add: on_numbers(np.add),
    exp.Sub: on_numbers(np.subtract),
    exp.Mul: on_numbers(np.multiply),
    exp.Div: on_numbers(np.divide),
    exp.Mod: FUNCTIONS["MOD"],
    exp.IntDiv: FUNCTIONS["DIV"],
    exp.BitwiseAnd: FUNCTIONS["BIT_AND"],
    exp.BitwiseOr: FUNCTIONS["BIT_OR"],
    exp.BitwiseXor: FUNCTIONS["BIT_XOR"],
    exp.And: sql_and,
    exp.Or: sql_or,
    exp.EQ: equal,
    exp.NEQ: unequal,
    exp.NullSafeEQ: not_distinct,
    exp.NullSafeNEQ: lambda a, b: 1 - not_distinct(a, b),
    exp.LT: partial(compare, np.less),
    exp.LTE: partial(compare, np.less_equal),
    exp.GT: partial(compare, np.greater),
    exp.GTE: partial(compare, np.greater_equal),
}
