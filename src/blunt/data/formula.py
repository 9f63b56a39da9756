"""A derived column's SQL expression: its value, and its range by interval arithmetic."""

import ast
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from blunt._names import find_column
from blunt._types import Floats

Interval = tuple[Any, Any]

# It spreads through every operation, since a part that is not known may also be missing.
_UNKNOWN: list[Any] = [np.float64(np.nan)]
_MONOTONE: dict[str, Callable[[Any], Any]] = {
    **{"ln": np.log, "log2": np.log2, "log10": np.log10, "log1p": np.log1p, "exp": np.exp},
    **{"sqrt": np.sqrt, "cbrt": np.cbrt, "floor": np.floor, "ceil": np.ceil},
}
_OPERATIONS = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply}
# Where SQL's arithmetic and Python's read the same text differently: comments, strings and escapes.
_UNLIKE_PYTHON = ("--", "#", "'", "\\", '""')


class Formula:
    def __init__(self, text: str, title: str, names: list[Any] | None, width: int) -> None:
        self.text, self._title = text, title
        try:
            self._expression = pl.sql_expr(text)
        except pl.exceptions.PolarsError as error:
            raise self._refusal("does not parse", error) from None
        wanted = self._expression.meta.root_names()
        option = f"the formula of {title}"
        self.inputs = {name: find_column(name, option, names, width) for name in wanted}
        if not self.inputs:
            raise ValueError(f'{option} reads no column; quote a name that is a number, as "3"')

    def __call__(self, points: Floats) -> Floats:
        frame = pl.DataFrame(
            {name: points[:, k] for name, k in self.inputs.items()}, nan_to_null=True
        )
        try:
            found = frame.select(self._expression.cast(pl.Float64)).to_series()
        except pl.exceptions.PolarsError as error:
            raise self._refusal("gives no numbers", error) from None
        return np.asarray(np.broadcast_to(found.fill_null(np.nan).to_numpy(), len(points)))

    def _refusal(self, problem: str, error: Exception) -> ValueError:
        reason = str(error).strip().splitlines()[0]
        return ValueError(
            f"the formula of {self._title}, {self.text!r}, {problem} ({reason}); write it in SQL, "
            "with double quotes round a name that has spaces"
        )

    def range_over(self, low: Floats, high: Floats) -> Interval:
        """Ends that hold every value in each row's box. They are infinite if nothing is known."""
        columns = {name: (low[:, k], high[:, k]) for name, k in self.inputs.items()}
        # Polars has no stable form of its own tree. The text is only parsed here, never run.
        tree = None
        if not any(mark in self.text for mark in _UNLIKE_PYTHON):
            with suppress(SyntaxError):
                tree = ast.parse(self.text.strip(), mode="eval").body
        with np.errstate(all="ignore"):
            least, greatest = _interval(tree, columns)
        least, greatest = np.fmax(least, -np.inf), np.fmin(greatest, np.inf)
        return np.broadcast_to(least, len(low)), np.broadcast_to(greatest, len(low))


def _interval(node: Any, columns: dict[str, Interval]) -> Interval:
    ends = _UNKNOWN
    match node:
        case ast.Name(name) | ast.Constant(str(name)):
            ends = list(columns.get(name, _UNKNOWN))
        case ast.Constant(int(number) | float(number)):
            ends = [np.float64(number)]
        case ast.UnaryOp(ast.USub(), operand):
            ends = [-end for end in _interval(operand, columns)]
        case ast.BinOp(left, ast.Div(), right):
            a, b = _interval(left, columns), _interval(right, columns)
            if np.ndim(a[0]) or np.ndim(b[0]):  # SQL may divide two constants as integers
                ends = [np.where((b[0] <= 0) & (b[1] >= 0), np.nan, x / y) for x in a for y in b]
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATIONS:
            a, b = _interval(left, columns), _interval(right, columns)
            ends = [_OPERATIONS[type(operator)](x, y) for x in a for y in b]
        case ast.Call(ast.Name(name), [_, *_] as inputs, []):
            ends = _function(name.lower(), [_interval(each, columns) for each in inputs])
    corners = np.array(np.broadcast_arrays(*ends))
    return corners.min(0), corners.max(0)


def _function(name: str, inputs: list[Interval]) -> list[Any]:
    (low, high), nearest_zero = inputs[0], np.clip(0, *inputs[0])
    match name, inputs[1:]:
        case _, [] if name in _MONOTONE:
            return [_MONOTONE[name](low), _MONOTONE[name](high)]
        case "abs", []:
            return [np.abs(low), np.abs(high), np.abs(nearest_zero)]
        case "nullif", [(least, greatest)]:
            return [np.where((high < least) | (low > greatest), low, np.nan), high]
        case ("pow" | "power", [(power, same)]) if np.all(power == same) and np.all(power > 0):
            return [low**power, high**power, nearest_zero**power]
        case "round", ([] | [_]) as decimals:
            half = 10.0 ** -(decimals[0][0] if decimals else 0) / 2
            return [low - half, high + half]
    return _UNKNOWN
