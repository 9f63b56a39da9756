"""The checker's own evaluation of rules agrees with the solver's, with which it shares no line."""

import numpy as np
import pytest

from blunt.certificates import rule_checker
from blunt.expressions import Rule, functions

NAMES = ["a", "b", "c", "word", "digits"]
LEVELS = {3: ["red", "green", None], 4: ["1", "2.0", "True"]}
rng = np.random.default_rng(0)
NUMBERS = rng.choice([np.nan, -200, -2.5, -1, -0.0, 0, 0.25, 0.5, 1, 1.5, 2, 3, 300], (2000, 3))
POINTS = np.hstack([NUMBERS, rng.integers(3, size=(2000, 2))])
CONDITIONS = [
    "a <= b",
    "a < b OR b >= c",
    "a > b AND NOT c = 1",
    "NOT (a <> b OR c > 0)",
    "a + 2 * b - c > -a / b",
    "a % b = 0 OR a // b = 1",
    "a IN (1, 2, NULL) AND b NOT IN (0, 3)",
    "a BETWEEN b AND c",
    "a = ANY([1, 2])",
    "a IS NULL OR b IS NOT NULL AND c > 1",
    "(a > b) IS TRUE OR (b > c) IS FALSE",
    "a IS DISTINCT FROM b",
    "a IS NOT DISTINCT FROM b",
    "CASE WHEN a > 0 THEN b WHEN a < 0 THEN c END > 1",
    "CASE word WHEN 'red' THEN a ELSE b END > 1",
    "word = 'red' OR a > 0",
    "word NOT IN ('red', 'blue')",
    "word IS NULL",
    "COALESCE(word, 'red') = 'red'",
    "COALESCE(NULLIF(word, 'red'), NULL) IS NULL",
    "IF(a > 0, 'red', 'green') = word",
    "digits = 1",
    "digits = '1'",
    "digits + 1 > a",
    "(a > 0) + (b > 0) + (c > 0) <= 1",
    "(a > 0) & (b > 0) | (c > 0) XOR TRUE",
    "BIT_NOT(a > 0)",
    "a & 3 | b = 1",
    "BIT_COUNT(CAST(a AS TINYINT)) > 2",
    "ROUND(a / 3, 1) = 0.3 OR TRUNC(b, -2) = 300",
    *(
        f"{cast}(a / 3 * c AS {kind}) = a / 3 * c"
        for cast in ("CAST", "TRY_CAST")
        for kind in ("INT", "TINYINT", "UTINYINT", "REAL", "DOUBLE", "BOOLEAN", "DECIMAL(9, 1)")
    ),
    " + ".join(["a"] * 1500) + " > 1500",
]


def column(name):
    k = NAMES.index(name)
    if k not in LEVELS:
        return POINTS[:, k]
    values = np.array([np.nan if each is None else each for each in LEVELS[k]], dtype=object)
    return values[POINTS[:, k].astype(int)]


def assert_agreement(text):
    expected = Rule(text, NAMES, len(NAMES), LEVELS).holds(POINTS)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(rule_checker.obeys(text, column), expected, text)
    return expected


@pytest.mark.parametrize("text", CONDITIONS, ids=lambda text: text[:50])
def test_conditions(text):
    holds = assert_agreement(text)
    assert not (holds & assert_agreement(f"NOT ({text})")).all()


def test_every_function():
    for name in functions.FUNCTIONS:
        calls = []
        for arguments in ("", "a", "a, b", "a, b, c"):
            try:
                Rule(f"{name}({arguments}) > c", NAMES, len(NAMES), LEVELS)
            except ValueError:
                continue
            calls.append(f"{name}({arguments})")
        assert calls, name
        for call in calls:
            assert_agreement(f"{call} > c + 0.01")
            assert_agreement(f"{call} + c IS NULL")


@pytest.mark.parametrize("text", ["a <", "SUM(a) > 1", "SQRT() > a", "CAST(a AS DATE) > 1"])
def test_a_rule_without_a_meaning_is_rejected(text):
    with pytest.raises(ValueError, match=r"cannot be evaluated|no function of one row"):
        rule_checker.obeys(text, column)
