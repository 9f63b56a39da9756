"""Parses the text of an expression with sqlglot, in a dialect that reads what Polars reads."""

from typing import Any, ClassVar

from sqlglot import exp, parser, tokens
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import SqlglotError
from sqlglot.tokens import Token, TokenType  # type: ignore[attr-defined]

from blunt._limits import MAX_EXPRESSION_DEPTH, MAX_EXPRESSION_LENGTH
from blunt.expressions.tree import Unreadable

# The keywords that we keep from sqlglot. Any other word can be a column's name without quotes.
_WORDS = (
    "ALL AND ANY AS BETWEEN CASE DISTINCT ELSE END FALSE FROM IN IS NOT NULL OR THEN TRUE WHEN "
    "BIGINT BOOL BOOLEAN DEC DECIMAL DOUBLE FLOAT4 FLOAT8 HUGEINT INT INT2 INT4 INTEGER MEDIUMINT "
    "NUMERIC REAL SMALLINT TINYINT"
)
# Further keywords and operators, with the meanings that they have in this dialect.
_OWN_MEANINGS = {
    "//": TokenType.DIV,
    "<=>": TokenType.NULLSAFE_EQ,
    "XOR": TokenType.CARET,
    "DOUBLE PRECISION": TokenType.DOUBLE,
    "FLOAT": TokenType.DOUBLE,
    "INT8": TokenType.BIGINT,
    "UTINYINT": TokenType.UTINYINT,
    "USMALLINT": TokenType.USMALLINT,
    "UINTEGER": TokenType.UINT,
    "UBIGINT": TokenType.UBIGINT,
    "UHUGEINT": TokenType.UINT128,
}
_OPENING = (TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE, TokenType.CASE)
_PREFIXES = (TokenType.NOT, TokenType.DASH, TokenType.PLUS)
_CLOSING = (TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE)
_BITWISE_PRECEDENCE: dict[type, int] = {exp.BitwiseOr: 1, exp.BitwiseAnd: 2, exp.BitwiseXor: 3}
_QUOTING = "write it in SQL, with double quotes round a name that has spaces"


class _BluntRow(Dialect):
    NUMBERS_CAN_BE_UNDERSCORE_SEPARATED = True

    class Tokenizer(tokens.Tokenizer):
        IDENTIFIERS: ClassVar = ['"', "`"]
        KEYWORDS: ClassVar = {
            word: token
            for word, token in tokens.Tokenizer.KEYWORDS.items()
            if word in _WORDS.split() or not word[0].isalpha()
        } | _OWN_MEANINGS

    class Parser(parser.Parser):
        # A call stays a name and its arguments, which `functions` gives a meaning.
        FUNCTIONS: ClassVar = {}
        FUNCTION_PARSERS: ClassVar = {
            name: parser.Parser.FUNCTION_PARSERS[name] for name in ("CAST", "TRY_CAST")
        }
        NO_PAREN_FUNCTION_PARSERS: ClassVar = {
            name: parser.Parser.NO_PAREN_FUNCTION_PARSERS[name] for name in ("ANY", "CASE")
        }
        EQUALITY: ClassVar = {**parser.Parser.EQUALITY, TokenType.NULLSAFE_EQ: exp.NullSafeEQ}
        IS_PREDICATE_PRECEDENCE = parser.IsPredicatePrecedence.LOW


def parse(text: str) -> exp.Paren:
    """sqlglot's tree of the text, inside a pair of brackets."""
    if len(text) > MAX_EXPRESSION_LENGTH:
        raise Unreadable(
            f"has {len(text):,} characters, past the limit of {MAX_EXPRESSION_LENGTH:,}; shorten it"
        )
    dialect = _BluntRow()
    try:
        words = dialect.tokenize(text)
        _check_tokens(words)
        _refuse_types_as_functions(words)
        statements = dialect.parser().parse(words, text)
    except SqlglotError as error:
        places = [each["highlight"] for each in getattr(error, "errors", []) if each["highlight"]]
        near = f" near {places[0][:40]!r}" if places else ""
        raise Unreadable(f"does not parse{near}; {_QUOTING}") from None
    except RecursionError:
        raise too_deep() from None
    if len(statements) != 1 or statements[0] is None:
        raise Unreadable("does not parse as one expression; give one, with no semicolon")
    root = exp.Paren(this=statements[0])
    for node in reversed(list(root.dfs())):
        _regroup_bitwise(node)
    return root


def _check_tokens(words: list[Token]) -> None:
    """Refuse `^`, and nesting so deep that it could overflow the parser's stack."""
    opened: list[TokenType] = []  # the brackets and CASEs that are not closed yet
    prefixes = 0  # how many prefix operators there have been in a row
    for word in words:
        prefixes = prefixes + 1 if word.token_type in _PREFIXES else 0
        if word.token_type == TokenType.CARET and word.text == "^":
            raise Unreadable("has ^, which SQL dialects read differently; write POWER(a, b)")
        ends_case = word.token_type == TokenType.END and opened[-1:] == [TokenType.CASE]
        if word.token_type in _OPENING:
            opened.append(word.token_type)
        elif opened and (ends_case or word.token_type in _CLOSING):
            opened.pop()
        if max(len(opened), prefixes) > MAX_EXPRESSION_DEPTH:
            raise too_deep()


def _refuse_types_as_functions(words: list[Token]) -> None:
    """Refuse a call such as `INT(a)`.

    sqlglot tries that both as a type and as a call, which doubles its time at each level of
    nesting. After AS or `::`, the brackets hold a type's sizes, which is allowed.
    """
    kinds = [None, *(word.token_type for word in words), None]
    for place, word in enumerate(words, start=1):
        before, after = kinds[place - 1], kinds[place + 1]
        is_call = after == TokenType.L_PAREN and before not in (TokenType.ALIAS, TokenType.DCOLON)
        if is_call and word.token_type in parser.Parser.TYPE_TOKENS:
            raise Unreadable(f"calls the type {word.text}; write CAST(a AS {word.text})")


def too_deep() -> Unreadable:
    """The error for an expression that is nested too deeply."""
    return Unreadable(f"is nested past the limit of {MAX_EXPRESSION_DEPTH} levels; simplify it")


def _regroup_bitwise(node: Any) -> None:
    """Rotate the tree in place, so that XOR binds more tightly than &, and & more than |.

    sqlglot reads them from left to right, so `a | b & c` arrives as `(a | b) & c`.
    """
    precedence = _BITWISE_PRECEDENCE.get(type(node), 0)
    while precedence and _BITWISE_PRECEDENCE.get(type(node.this), precedence) < precedence:
        looser = node.this
        node.replace(looser)
        node.set("this", looser.expression)
        looser.set("expression", node)


def is_plain_name(name: str) -> bool:
    """Whether a column of this name can be written without quotes."""
    return name.isidentifier() and name.upper() not in _BluntRow.Tokenizer.KEYWORDS
