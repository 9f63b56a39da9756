"""Turns sqlglot's tree into ours, and refuses what is not a function of one row."""

import difflib
import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from sqlglot import exp

from blunt._names import find_column, is_missing, spelt_number
from blunt.expressions import arithmetic, casts, functions, logic, sql
from blunt.expressions.leaves import Levels
from blunt.expressions.tree import NULL, Cell, Kind, Node, String, Unreadable, Walk, constant

Syntax = exp.Expression

_OPERATORS: dict[type, Callable[[Node, Node], Node]] = {
    exp.Add: partial(functions.calculate, arithmetic.ADD),
    exp.Sub: partial(functions.calculate, arithmetic.SUBTRACT),
    exp.Mul: partial(functions.calculate, arithmetic.MULTIPLY),
    exp.Div: partial(functions.calculate, arithmetic.DIVIDE),
    exp.Mod: partial(functions.calculate, arithmetic.REMAINDER),
    exp.IntDiv: functions.whole_quotient,
    exp.And: partial(functions.connect, logic.AND),
    exp.Or: partial(functions.connect, logic.OR),
    exp.BitwiseAnd: functions.bit_and,
    exp.BitwiseOr: functions.bit_or,
    exp.BitwiseXor: functions.bit_xor,
    exp.EQ: functions.equal,
    exp.NEQ: functions.not_equal,
    exp.LT: functions.less,
    exp.LTE: functions.at_most,
    exp.GT: lambda a, b: functions.less(b, a),
    exp.GTE: lambda a, b: functions.at_most(b, a),
    exp.NullSafeEQ: functions.not_distinct,
    exp.NullSafeNEQ: lambda a, b: functions.negation(functions.not_distinct(a, b)),
}
_ORDERINGS = (exp.LT, exp.LTE, exp.GT, exp.GTE)
_AGGREGATES = (
    "AVG CORR COUNT COVAR FIRST LAG LAST LEAD MAX MEAN MEDIAN MIN QUANTILE_CONT QUANTILE_DISC RANK "
    "STDDEV STDDEV_SAMP STDEV SUM VAR VARIANCE"
)


def translate(
    text: str, kind: Kind, names: Sequence[Any] | None, width: int, levels: Levels, title: str
) -> Node:
    """The tree of a formula, whose `kind` is a number, or of a rule, which is a condition."""
    syntax = sql.parse(text)
    if kind is Kind.CONDITION:
        _refuse_slips(syntax)
    root = _Translator(names, width, levels, title).root(syntax)
    if kind is Kind.NUMBER:
        root = functions.as_number(root)
    elif root.kind is not Kind.CONDITION:
        # A column on its own is a rule only if it has levels, as a boolean column does.
        if not isinstance(root.content, Cell) or root.content.column not in levels:
            raise Unreadable("is not a condition; compare it with something, as in a <= b")
        root = functions.as_condition(root)
    _require_numbers(root, names, levels)
    return root


def _refuse_slips(syntax: Syntax) -> None:
    """Refuse valid SQL that a rule's author cannot have meant, such as `a <= b <= c`.

    A formula needs no such check, since it is compared with the values of its column.
    """
    if isinstance(syntax.this, exp.Alias):
        raise Unreadable(f"does not parse near {syntax.this.alias[:40]!r}; an operator is missing")
    if any(isinstance(ordering.this, _ORDERINGS) for ordering in syntax.find_all(*_ORDERINGS)):
        raise Unreadable("chains comparisons, which SQL cannot; write a <= b AND b <= c")


def _require_numbers(root: Node, names: Sequence[Any] | None, levels: Levels) -> None:
    """Refuse arithmetic on a text column, unless its levels spell numbers or booleans."""
    for node in Walk(root).nodes:
        cell = node.content
        if not isinstance(cell, Cell) or cell.as_text or cell.column not in levels:
            continue
        values = [level for level in levels[cell.column] if not is_missing(level)]
        if any(spelt_number(value) is None for value in values):
            name = names[cell.column] if names else cell.column
            raise Unreadable(
                f"needs numbers, but column {name!r} is text; compare it with a string in single "
                "quotes, by =, <> or IN"
            )


class _Translator:
    """Builds our nodes from sqlglot's. `title` is what an error calls the expression."""

    def __init__(self, names: Sequence[Any] | None, width: int, levels: Levels, title: str) -> None:
        self._names = names
        self._width = width
        self._levels = levels
        self._title = title
        self._cells: dict[str, Node] = {}

    def root(self, syntax: Syntax) -> Node:
        try:
            return self._node(syntax)
        except RecursionError:
            raise sql.too_deep() from None

    def _node(self, syntax: Syntax) -> Node:
        if type(syntax) in _OPERATORS:
            return self._chain(syntax)
        match syntax:
            case exp.Paren() | exp.Alias():
                return self._node(syntax.this)
            case exp.Column() if not syntax.table and isinstance(syntax.this, exp.Identifier):
                return self._cell(syntax.name)
            case exp.Literal() if syntax.is_string:
                return Node(String(syntax.name), (), Kind.TEXT)
            case exp.Literal() if (value := spelt_number(syntax.name)) is not None:
                return constant(value)
            case exp.Boolean():
                return constant(float(syntax.this), Kind.CONDITION)
            case exp.Null():
                return NULL
            case exp.Neg():
                return functions.negative(self._node(syntax.this))
            case exp.Not():
                return functions.negation(self._node(syntax.this))
            case exp.Is():
                return self._is(syntax)
            case exp.In() if syntax.expressions:
                subject = self._node(syntax.this)
                listed = [self._node(each) for each in syntax.expressions]
                return functions.any_of([functions.equal(subject, each) for each in listed])
            case exp.Between() if not syntax.args.get("symmetric"):
                low = self._node(syntax.args["low"])
                high = self._node(syntax.args["high"])
                return functions.between(self._node(syntax.this), low, high)
            case exp.Case():
                return self._case(syntax)
            case exp.Cast():
                return casts.cast(syntax, self._node(syntax.this))
            case exp.Anonymous():
                return self._call(syntax)
        raise Unreadable(
            f"has {syntax.sql()[:40]!r}, which is not a function of one row's cells; use "
            "arithmetic, comparisons and CASE, with double quotes round an unusual name"
        )

    def _chain(self, syntax: Syntax) -> Node:
        """The node of a run of binary operators, such as a long sum.

        Such a run nests to the left. A loop follows it, since recursion could overflow the stack.
        """
        links = []
        while type(syntax) in _OPERATORS:
            links.append(syntax)
            syntax = syntax.this
        result = self._node(syntax)
        for link in reversed(links):
            result = self._apply(_OPERATORS[type(link)], result, link.expression)
        return result

    def _apply(self, operator: Callable[[Node, Node], Node], left: Node, right: Syntax) -> Node:
        """The node of `left operator right`, where `right` may be `ANY([...])`."""
        if isinstance(right, exp.Any) and isinstance(array := right.this.unnest(), exp.Array):
            outcomes = [operator(left, self._node(each)) for each in array.expressions]
            return functions.any_of([constant(0, Kind.CONDITION), *outcomes])
        return operator(left, self._node(right))

    def _cell(self, name: str) -> Node:
        """The node that reads the named column. All mentions of a name share one node."""
        if name not in self._cells:
            column = find_column(name, self._title, self._names, self._width)
            levels = [level for level in self._levels.get(column, ()) if not is_missing(level)]
            # Categories that are numbers or booleans are read as what they are.
            is_text = any(isinstance(each, str) or spelt_number(each) is None for each in levels)
            is_blank = column in self._levels and not levels
            if is_text or is_blank:
                self._cells[name] = Node(Cell(column, as_text=True), (), Kind.TEXT)
            else:
                self._cells[name] = Node(Cell(column), (), Kind.NUMBER)
        return self._cells[name]

    def _is(self, syntax: exp.Is) -> Node:
        subject = self._node(syntax.this)
        wanted = self._node(syntax.expression)
        if wanted is NULL:
            result = functions.is_null(subject)
        elif isinstance(syntax.expression, exp.Boolean):
            result = functions.not_distinct(functions.as_condition(subject), wanted)
        else:
            raise Unreadable("has IS before a value; write =, or IS NULL, IS TRUE or IS FALSE")
        return functions.negation(result) if syntax.args.get("negate") else result

    def _case(self, syntax: exp.Case) -> Node:
        subject = self._node(syntax.this) if syntax.this else None
        default = syntax.args.get("default")
        result = self._node(default) if default else NULL
        for branch in reversed(syntax.args["ifs"]):
            condition = self._node(branch.this)
            if subject is not None:
                condition = functions.equal(subject, condition)
            result = functions.choose(condition, self._node(branch.args["true"]), result)
        return result

    def _call(self, syntax: exp.Anonymous) -> Node:
        name = syntax.name.upper()
        if name in _AGGREGATES.split():
            raise Unreadable(
                f"reads other rows with {name}; write its totals as numbers, and use GREATEST or "
                "LEAST for the extremes of a row"
            )
        arguments = [self._node(each) for each in syntax.expressions]
        if name == "BIT_COUNT" and len(arguments) == 1:
            bits = constant(casts.bits_of(syntax))
            return functions.calculate(arithmetic.BIT_COUNT, arguments[0], bits)
        if name not in functions.FUNCTIONS:
            near = difflib.get_close_matches(name, functions.FUNCTIONS, n=1)
            advice = f"did you mean {near[0]}?" if near else "the manual lists those that are"
            raise Unreadable(f"has the function {name[:40]!r}, which is not known; {advice}")
        function = functions.FUNCTIONS[name]
        try:
            inspect.signature(function).bind(*arguments)
        except TypeError:
            raise Unreadable(
                f"gives {name} the wrong number of arguments ({len(arguments)}); mend the call"
            ) from None
        return function(*arguments)
