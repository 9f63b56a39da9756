"""Formulas and rules against Polars, against SQLite, and their bounds against their own values."""

import itertools
import pickle
import sqlite3

import numpy as np
import polars as pl
import pytest

from blunt.expressions import Formula, Ranges, Rule

NAMES = ["a", "b", "c"]
UNARY = """abs ceil ceiling floor round trunc truncate sign exp ln log2 log10 log1p sqrt cbrt erf
erfc sin cos tan cot sind cosd tand cotd asin acos atan asind acosd atand degrees radians"""
BINARY = "div mod pow power log atan2 atan2d coalesce ifnull nullif greatest least"
OPERATORS = "+ - * / // % = == <> != < <= > >= <=>"
TYPES = """int,integer,bigint,smallint,tinyint,int2,int4,int8,hugeint,float,float4,float8,float(10),
float(40),real,double,double precision,decimal,decimal(10),boolean,bool"""
AS_IN_POLARS = [
    *(f"{name}(a)" for name in UNARY.split()),
    *(f"{name}(a, b)" for name in BINARY.split()),
    *(f"a {operator} b" for operator in OPERATORS.split()),
    *(f"cast(a * 1.1 as {name})" for name in TYPES.split(",")),
    *"""round(a, 1); round(a * b, 2); trunc(a * b, 1); a::numeric(10, 1); try_cast(a as utinyint)
    try_cast(a * 99 as tinyint); try_cast(a as int unsigned); a::int / 2; a::int % 2; pow(a, 2)
    pow(a, 3); pow(a, -1); pow(2, a); pow(a, 0.5); pow(a, 0); pi() * a; a + 7 / 2; a + -7 // 2
    a + -7 % 2; 1 / 2 * a; a + b % 2 * c; a - b - c; a / b / 2; -a * -b; +a; - -a; a + 1e3 + .5
    a + true; a + null; a + '1'::int; `a` + "b"; a AS d; a d; a--b; a /* b */ + 1
    (a > b) + (a > 0); (a > 0) * b; not a; not a > 0; a > 0 and b > 0 or c > 0; a is null
    (a > 0) xor (b > 0); (a > 0) & (b > 0); (a > 0) | (b > 0) & (c > 0)
    a + 1 is not null; a > b is null; a > 0 is true; a > 0 is not false; a is distinct from b
    a is not distinct from b; a in (2.5, 0); a not in (2.5, null); a in (b, 0); a = any([1, 2.5])
    a between 0 and b; a not between c and b; if(a > 0, b, c); case when a > 0 then b end
    case a when 0 then 1 when b then 2 else 3 end; coalesce(a, b, c); greatest(a, b, 0)
    least(a, b, c); a / nullif(b, 0); a::int & 3; a::int | b::int & 6; a::int xor 3
    bit_and(a::int, 3); bitor(a::int, 3); bit_xor(a::int, b::int); bit_not(a::int)
    bit_count(a::int); bit_count(a::bigint)""".replace("\n", ";").split(";"),
]
VALUES = [np.nan, -7, -2.5, -1, -0.25, 0, 0.35, 0.5, 1, 1.5, 2, 2.5, 3.125]
POINTS = np.array(list(itertools.product(VALUES, VALUES, [np.nan, -1, 2])))


def test_formulas_give_what_polars_gives():
    for text in AS_IN_POLARS:
        # Polars raises on a whole quotient by zero.
        points = POINTS[POINTS[:, 1] != 0] if text in ("div(a, b)", "a // b") else POINTS
        frame = pl.DataFrame(points, schema=NAMES, nan_to_null=True)
        expected = frame.select(pl.sql_expr(text).cast(pl.Float64)).to_series().to_numpy()
        found = Formula(text, NAMES, 3)(points)
        np.testing.assert_allclose(found, expected, rtol=1e-13, atol=1e-15, err_msg=text)


def test_division_by_a_constant_is_exact():
    a = np.arange(1.0, 600)
    for text, expected in {
        "round(a / 1000, 2)": (a / 1000).round(2),
        "floor(a / 49)": a // 49,
        "ceil(a / 91)": -(-a // 91),
        "a * (2.0 / 3)": a * (2 / 3),
    }.items():
        np.testing.assert_array_equal(Formula(text, ["a"], 1)(a[:, None]), expected)


def random_formula(rng, depth):
    if depth == 0 or rng.random() < 0.15:
        return str(rng.choice([*NAMES, *NAMES, "0", "1", "2", "-1", "0.5", "3", "null", "1e308"]))
    a, b, c = (random_formula(rng, depth - 1) for _ in range(3))
    return rng.choice(
        [
            f"{rng.choice(UNARY.split())}({a})",
            f"{rng.choice(BINARY.split())}({a}, {b})",
            f"({a} {rng.choice(OPERATORS.split())} {b})",
            f"({a} {rng.choice(['+', '-', '*', '/', '%', 'and', 'or', '&'])} {b})",
            f"if({a}, {b}, {c})",
        ]
    )


def random_boxes(rng, count):
    ends = rng.choice([*VALUES[1:], -1e200, 800], (2, count, 3))
    ends = np.where(rng.random(ends.shape) < 0.3, rng.normal(size=ends.shape), ends)
    low, high = np.sort(ends, axis=0)
    high = np.where(rng.random(low.shape) < 0.3, low, high)
    is_empty = rng.random(low.shape) < 0.05
    may_be_missing = is_empty | (rng.random(low.shape) < 0.1)
    return Ranges(np.where(is_empty, 1, low), np.where(is_empty, 0, high), may_be_missing)


def random_points(rng, box):
    inside = box.low + rng.random(box.low.shape) * (box.high - box.low)
    choices = [box.low, box.high, inside, np.rint(inside), rng.choice(VALUES[1:], inside.shape)]
    points = np.choose(rng.integers(0, len(choices), inside.shape), choices).clip(box.low, box.high)
    is_missing = (box.low > box.high) | (box.may_be_missing & (rng.random(inside.shape) < 0.4))
    return np.where(is_missing, np.nan, points)


def check_bounds(text, rng):
    formula = Formula(text, NAMES, 3)
    box = Ranges(*(np.tile(each, (12, 1)) for each in random_boxes(rng, 150)))
    points = random_points(rng, box)
    values = formula(points)
    ranges = formula.over(box)
    is_inside = (ranges.low <= values) & (values <= ranges.high)
    assert np.where(np.isnan(values), ranges.may_be_missing, is_inside).all(), text

    exact = formula.over(Ranges(points, points, np.isnan(points)))
    np.testing.assert_array_equal(exact.may_be_missing, np.isnan(values), text)
    np.testing.assert_array_equal(exact.low, np.where(np.isnan(values), np.inf, values), text)
    np.testing.assert_array_equal(exact.high, np.where(np.isnan(values), -np.inf, values), text)


def test_ranges_hold_every_value_and_are_exact_at_a_point():
    rng = np.random.default_rng(0)
    for text in AS_IN_POLARS:
        check_bounds(text, rng)
    for _ in range(150):
        check_bounds(f"coalesce({random_formula(rng, 3)}, nullif(a, a))", rng)


def test_ranges_close_in_as_boxes_shrink():
    centres = np.random.default_rng(0).uniform(-3, 3, (200, 3))
    box = Ranges(centres - 1e-10, centres + 1e-10, np.zeros(centres.shape, dtype=bool))
    for text in AS_IN_POLARS:
        formula = Formula(text, NAMES, 3)
        values = formula(centres)
        ranges = formula.over(box)
        is_number = ~np.isnan(values)
        np.testing.assert_array_equal(ranges.may_be_missing, ~is_number, text)
        np.testing.assert_allclose(ranges.low[is_number], values[is_number], 1e-4, 1e-4, True, text)
        np.testing.assert_allclose(
            ranges.high[is_number], values[is_number], 1e-4, 1e-4, True, text
        )


TEXT_NAMES = ["n", "home", "away", "flag"]
LEVELS = {1: ["US", None, "GB", "DE"], 2: ["DE", "FR", "US"], 3: [True, False, None]}


@pytest.mark.parametrize(
    "text",
    [
        "home = 'GB' OR n > 0",
        "home <> 'ES' AND NOT away IN ('FR', 'US')",
        "home NOT IN ('US', NULL)",
        "home = away OR home IS NULL",
        "COALESCE(home, away) = 'DE'",
        "CASE home WHEN 'US' THEN n WHEN away THEN 1 END BETWEEN 1 AND 2",
        "NULLIF(away, 'FR') <> home",
        "flag",
        "NOT flag OR n + flag > 1",
        "flag IS NOT TRUE AND n IS NOT NULL",
    ],
)
def test_rules_on_text_pass_what_sqlite_passes(text):
    points = np.array(list(itertools.product([np.nan, 0, 1, 2], range(4), range(3), range(3))))
    query = f"SELECT ({text}) IS NOT 0 FROM (SELECT ? AS n, ? AS home, ? AS away, ? AS flag)"
    database = sqlite3.connect(":memory:")
    rows = [(point[0], *(LEVELS[k][int(point[k])] for k in LEVELS)) for point in points]
    expected = np.array([database.execute(query, row).fetchone()[0] for row in rows], dtype=bool)
    database.close()
    rule = Rule(text, TEXT_NAMES, 4, LEVELS)
    np.testing.assert_array_equal(rule.holds(points), expected)

    pairs = points[np.random.default_rng(0).integers(0, len(points), (2, 300))]
    box = Ranges(np.fmin(*pairs), np.fmax(*pairs), np.isnan(pairs).any(axis=0))
    is_between = (box.low[:, None] <= points) & (points <= box.high[:, None])
    inside = np.where(np.isnan(points), box.may_be_missing[:, None], is_between).all(axis=2)
    may_hold, may_fail = rule.over(box)
    assert may_hold[(inside & expected).any(axis=1)].all()
    assert may_fail[(inside & ~expected).any(axis=1)].all()
    may_hold, may_fail = rule.over(Ranges(points, points, np.isnan(points)))
    np.testing.assert_array_equal(may_hold, expected)
    np.testing.assert_array_equal(may_fail, ~expected)


def test_a_string_finds_a_level_that_is_added_later():
    points = np.array([[0.0], [1], [2]])
    rule = Rule("device <> 'emulator'", ["device"], 1, {0: ["ios"]})
    assert rule.holds(points).all()
    later = rule.with_levels({0: ["ios", "android", "emulator"]})
    for each in (later, pickle.loads(pickle.dumps(later))):
        assert each.holds(points).tolist() == [True, True, False]


def test_a_keyword_can_name_a_column():
    names = [
        "end",
        "start",
        "order",
        "group",
        "limit",
        "date",
        "time",
        "values",
        "index",
        "left",
        "text",
        "user",
        "if",
        "real",
    ]
    formula = Formula(" - ".join(names), names, len(names))
    assert formula.columns == list(range(len(names)))
    assert formula(np.ones((1, len(names)))) == 2 - len(names)


def test_null_is_told_from_a_value_outside_a_domain():
    points = np.array([[-1, 0, 0], [np.nan, 1, 0], [0, 0, 0], [4, 2, 0]])
    for text, expected in {
        "sqrt(a) + 1": [True, False, False, False],
        "a / b": [False, False, True, False],
        "a / nullif(b, 0)": [False, False, False, False],
        "case when a > 0 then ln(a) end": [False, False, False, False],
    }.items():
        assert Formula(text, NAMES, 3).leaves_domain(points).tolist() == expected, text


def test_long_sums_and_lists_are_read():
    point = np.array([[1.0, 2, 3]])
    assert Formula("+".join("a" * 4000), NAMES, 3)(point) == 4000
    assert Rule(f"c IN ({','.join(map(str, range(2000)))})", NAMES, 3).holds(point)
    assert Formula("abs(" * 20 + "a" + ")" * 20, NAMES, 3)(point) == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("n <=", "does not parse"),
        ("", "does not parse"),
        ("n > 'x", "does not parse"),
        ("n > 0; n > 1", "does not parse"),
        ("n > 0 flag", "does not parse near 'flag'"),
        ("n + 1", "not a condition"),
        ("1 < 2", "reads no column"),
        ("hom = 'US'", "did you mean 'home'"),
        ("home > 1", "column 'home' is text"),
        ("n = 'many'", "'many' where it needs a number"),
        ("0 < n < 3", "chains comparisons"),
        ("n ^ 2 > 1", "POWER"),
        ("log(n) > 1", "LOG with no base"),
        ("sqr(n) > 1", "did you mean SQRT"),
        ("pow(n) > 1", "wrong number of arguments"),
        ("round(n, n) > 1", "whole number of decimals"),
        ("n > avg(n)", "reads other rows"),
        ("n::varchar = '1'", "cast to INT"),
        ("int(" * 19 + "n" + ")" * 19, "write CAST"),
        ("t.n > 1", "not a function of one row"),
        ("n > 0\n" + " OR n > 0" * 2000, "past the limit of 10,000"),
        ("(" * 21 + "n" + ")" * 21 + " > 0", "limit of 20 levels"),
        ("NOT " * 2000 + "n > 0", "limit of 20 levels"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_rule_gets_one_line_with_its_text(text, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        Rule(text, TEXT_NAMES, 4, LEVELS)
    said = str(refusal.value)
    assert repr(text[:5])[1:-1] in said
    assert "\n" not in said
    assert len(said) < 300
