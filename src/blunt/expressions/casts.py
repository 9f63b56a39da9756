"""SQL's casts between numbers and conditions."""

from typing import NamedTuple

from sqlglot import exp

from blunt.expressions import arithmetic, functions
from blunt.expressions.tree import NULL, Node, Unreadable, constant

_DEFAULT_DECIMALS = 9
_FLOAT32_BITS = 24


class _Integer(NamedTuple):
    bits: int
    is_signed: bool

    @property
    def least(self) -> float:
        return -(2.0 ** (self.bits - 1)) if self.is_signed else 0.0

    @property
    def greatest(self) -> float:
        return self.least + 2.0**self.bits - 1


_INTEGERS = {
    "TINYINT": _Integer(8, is_signed=True),
    "SMALLINT": _Integer(16, is_signed=True),
    "MEDIUMINT": _Integer(32, is_signed=True),
    "INT": _Integer(32, is_signed=True),
    "BIGINT": _Integer(64, is_signed=True),
    "INT128": _Integer(128, is_signed=True),
    "UTINYINT": _Integer(8, is_signed=False),
    "USMALLINT": _Integer(16, is_signed=False),
    "UMEDIUMINT": _Integer(32, is_signed=False),
    "UINT": _Integer(32, is_signed=False),
    "UBIGINT": _Integer(64, is_signed=False),
    "UINT128": _Integer(128, is_signed=False),
}


def _type_name(syntax: exp.Cast) -> str:
    return str(getattr(syntax.to.this, "name", ""))


def cast(syntax: exp.Cast, operand: Node) -> Node:
    """The node of a CAST or TRY_CAST of `operand`. TRY_CAST gives NULL if an integer overflows."""
    name = _type_name(syntax)
    sizes = [int(size.name) for size in syntax.to.expressions if size.name.isdecimal()]
    if name == "BOOLEAN":
        return functions.as_condition(operand)
    if name in _INTEGERS:
        whole = functions.calculate(arithmetic.TRUNC, operand)
        if not isinstance(syntax, exp.TryCast):
            return whole
        integer = _INTEGERS[name]
        fits = functions.between(whole, constant(integer.least), constant(integer.greatest))
        return functions.choose(fits, whole, NULL)
    if name == "DECIMAL":
        return functions.to_decimals(arithmetic.ROUND, operand, constant(_decimals_of(sizes)))
    # SQL's REAL arrives as "FLOAT", and its FLOAT and FLOAT(bits) arrive as "DOUBLE".
    if name == "FLOAT" or (name == "DOUBLE" and sizes and sizes[0] <= _FLOAT32_BITS):
        return functions.calculate(arithmetic.FLOAT32, operand)
    if name == "DOUBLE":
        # Adding 0 changes no value, but makes the node a number even if it was a condition.
        return functions.calculate(arithmetic.ADD, operand, constant(0))
    raise Unreadable(
        f"casts to {syntax.to.sql()[:40]!r}; cast to INT, BIGINT, REAL, DOUBLE, DECIMAL or BOOLEAN"
    )


def _decimals_of(sizes: list[int]) -> int:
    """The decimals of DECIMAL with these sizes: DECIMAL(10) has none, and DECIMAL(10, 2) two."""
    if not sizes:
        return _DEFAULT_DECIMALS
    return sizes[1] if len(sizes) > 1 else 0


def bits_of(syntax: exp.Expression) -> int:
    """The bits of the integer type of the outermost cast in an expression, or else 64."""
    outermost = syntax.find(exp.Cast)
    name = _type_name(outermost) if outermost else ""
    return _INTEGERS.get(name, _INTEGERS["BIGINT"]).bits
