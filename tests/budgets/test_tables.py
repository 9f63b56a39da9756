"""Budgets on real tables, against answers found by listing every move."""

from itertools import product

import numpy as np
import oracles
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from problems import LOSSES, NORMS, blobs
from sklearn.linear_model import LogisticRegression

import blunt

# Random budgets on small tables often earn this advice, which other tests check.
pytestmark = pytest.mark.filterwarnings(
    "ignore:What cannot move",
    "ignore:Nothing moves",
    "ignore:Columns? .* stays? whole",
    "ignore:Columns? .* which overrides (its radius|their radii)",
)

NUMBERS, WORDS = list("abc"), ["red", "green", None]


def random_table(rng, rows, classes, whole):
    cells = rng.integers(0, 5, (rows, 3)) if whole else rng.normal(2, 1, (rows, 3)).clip(0, 4)
    table = pd.DataFrame(cells.astype(float), columns=NUMBERS)
    if rng.random() < 0.5:
        table = table.mask(rng.random((rows, 3)) < 0.12)
    if rng.random() < 0.6:
        table["colour"] = pd.Series(rng.choice(WORDS, rows, p=[0.7, 0.2, 0.1]), dtype=object)
    table["id"] = np.arange(rows)
    return table, rng.permutation(np.arange(rows) % classes)


def random_options(rng, table, classes, norm):
    roles = ["frozen", "free", None, None, None]
    roles += ["increase_only", "decrease_only"] * (norm == "linf")
    options = {"ignore": ["id"], "norm": norm}
    for column in NUMBERS:
        if role := rng.choice(roles):
            options.setdefault(role, []).append(column)
    if "colour" in table and rng.random() < 0.3:
        options.setdefault("free", []).append("colour")
    if rng.random() < 0.5:
        options["movers"] = list(
            range(1 if "free" in options else rng.integers(1, classes), classes)
        )
    if rng.random() < 0.5:
        options["bounds"] = (0, 4)
    if rng.random() < 0.5:
        options["scale"] = {"a": 2.0, "c": 0.5}
    return options


def reachable(row, moves, radii, options):
    """Every value that each column of a row can take, on the integer grid."""
    choices = []
    for column, value in row.items():
        if moves and column in options.get("free", []):
            choices.append(WORDS if column == "colour" else [*range(5), None])
        elif pd.isna(value):
            choices.append([None])
        elif not moves or column not in NUMBERS or column in options.get("frozen", []):
            choices.append([value])
        else:
            low, high = options.get("bounds", (-9, 13))
            step = radii[column] * options.get("scale", {}).get(column, 1)
            low = value if column in options.get("increase_only", []) else low
            high = value if column in options.get("decrease_only", []) else high
            choices.append([v for v in range(int(low), int(high) + 1) if abs(v - value) <= step])
    return choices


def cell_distance(a, b, column, options):
    if a is None or b is None or column == "colour":
        return float(a != b)
    return abs(a - b) / options.get("scale", {}).get(column, 1)


def listed_gaps(table, y, radii, options):
    table, movers = table.drop(columns="id"), options.get("movers", y)
    sets = [reachable(row, y[i] in movers, radii, options) for i, row in table.iterrows()]
    gaps = np.zeros((len(y), len(y)))
    for i, j in product(range(len(y)), repeat=2):
        parts = [
            min(cell_distance(a, b, column, options) for a, b in product(mine, theirs))
            for column, mine, theirs in zip(table, sets[i], sets[j], strict=True)
        ]
        gaps[i, j] = np.linalg.norm(parts)
    return gaps


@pytest.mark.parametrize("seed", range(30))
def test_the_floor_on_integer_grids_equals_brute_force(seed, tmp_path):
    rng = np.random.default_rng(seed)
    classes, K, loss = rng.integers(2, 4), rng.choice([None, 0.8]), LOSSES[seed % 4]
    table, y = random_table(rng, 14, classes, whole=True)
    options = random_options(rng, table, classes, "linf") | {"integer": NUMBERS}
    radii = dict(
        zip(NUMBERS, rng.choice([0.5, 1, 1.5, 2], 3 if seed % 2 else 1).tolist() * 3, strict=False)
    )
    budget = blunt.Budget(radii if seed % 2 else radii["a"], **options)
    gaps = listed_gaps(table, y, radii, options)
    expected = oracles.floor_of_gaps(gaps, y, None, oracles.RISKS[loss], K)
    terms = {"loss": loss, "lipschitz": K, "tol": 1e-6}
    best = blunt.floor(table, y, budget, **terms)
    assert expected - 1e-6 <= best.lower <= expected + 2e-5

    best.save(tmp_path / "proof.npz")
    claim = blunt.verify(tmp_path / "proof.npz", pl.from_pandas(table), y)
    assert claim.lower == pytest.approx(best.lower, abs=1e-10)
    assert blunt.floor(table, y, claim.budget, **terms).lower == pytest.approx(expected, abs=2e-5)

    worst = blunt.attack(table, y, budget, adversary=blunt.Worst(**terms))
    at_rest = blunt.Budget(0, scale=worst.units, ignore="id")
    again = blunt.floor(worst.X, worst.y, at_rest, sample_weight=worst.weight, **terms)
    assert again.lower == pytest.approx(best.lower, abs=2e-6)

    if classes == 2:
        optimum = oracles.ot.emd2([], [], gaps[y == 0][:, y == 1] ** 2)
        moved = blunt.attack(table, y, budget, adversary=blunt.Monge(split=True))
        assert (moved.cost, moved.cost_bound) == pytest.approx((optimum, optimum), abs=1e-9)
        seen = blunt.wasserstein(
            moved.X, moved.y, scale=moved.units, ignore="id", sample_weight=moved.weight
        )
        assert seen**2 == pytest.approx(optimum, abs=1e-9)

    touch = blunt.floor_curve(table, y, [budget]).touch_radius / max(radii.values())
    for factor, meets in ((1.001, np.isfinite(touch)), (0.999, touch == 0)):
        scaled = {column: radius * min(touch, 99) * factor for column, radius in radii.items()}
        assert (listed_gaps(table, y, scaled, options)[y[:, None] != y].min() == 0) == meets


def formula_gaps(table, y, budget, options):
    """Gaps under l1 and l2, pair by pair."""
    skipped = ["id", *options.get("free", [])]
    columns = [column for column in table if column not in skipped]
    moving = np.array([c in NUMBERS and c not in options.get("frozen", []) for c in columns], bool)
    rows = [[None if pd.isna(v) else v for v in row] for row in table[columns].to_numpy(object)]
    mobile, gaps = np.isin(y, options.get("movers", y)) * 1, np.zeros((len(y), len(y)))
    for i, j in zip(*np.nonzero(y[:, None] < y), strict=True):
        cells = list(zip(rows[i], rows[j], columns, strict=True))
        sizes = np.array([cell_distance(*cell, options) for cell in cells])
        open_ = moving & np.array([None not in cell for cell in cells], bool)
        radius, apart = (
            budget.radius * (mobile[i] + mobile[j]) / 2,
            np.append(sizes * open_, 0)[None],
        )
        closed = oracles.gaps(apart, 0 * apart, budget.norm, radius)[0, 0]
        gaps[i, j] = np.hypot(closed, np.linalg.norm(sizes * ~open_))
    return gaps


@pytest.mark.parametrize("seed", range(16))
def test_l1_and_l2_with_frozen_columns_text_gaps_and_movers(seed, tmp_path):
    rng = np.random.default_rng(seed)
    classes, K = (2, 1.0) if seed % 4 < 2 else (3, None)
    table, y = random_table(rng, 230 if classes == 2 else 45, classes, whole=False)
    options = random_options(rng, table, classes, NORMS[seed % 2])
    budget = blunt.Budget(0.7, **options)
    gaps = formula_gaps(table, y, budget, options)
    best = blunt.floor(table, y, budget, lipschitz=K, tol=1e-6)
    best.save(tmp_path / "proof.npz")
    assert blunt.verify(tmp_path / "proof.npz", table, y).lower == pytest.approx(best.lower)
    i, j = np.nonzero((y[:, None] < y) & (K is not None or gaps == 0))
    assert (best.margins[i] + best.margins[j] <= (K or 0) * gaps[i, j] + 1e-9).all()
    if classes == 2:
        moved = blunt.attack(table, y, budget, adversary=blunt.Monge(split=True))
        optimum = oracles.ot.emd2([], [], gaps[y == 0][:, y == 1] ** 2)
        assert (moved.cost, moved.cost_bound) == pytest.approx((optimum, optimum), rel=2e-6)
        paper = blunt.best_bound([moved], blunt.Lipschitz(1))
        assert 0 < paper.lower <= best.upper


@pytest.mark.filterwarnings("ignore:Boosting")
@pytest.mark.parametrize("seed", range(36))
def test_every_adversary_obeys_every_constraint(seed):
    rng, norm, whole = np.random.default_rng(seed), NORMS[seed % 3], seed % 2 == 0
    classes = 2 + (seed % 4 == 3)
    table, y = random_table(rng, 31, classes, whole)
    options = random_options(rng, table, classes, norm) | ({"integer": NUMBERS} if whole else {})
    radii = np.array([1.2, 0.4, 2.2]) if norm == "linf" else np.full(3, 1.2)
    budget = blunt.Budget(
        dict(zip(NUMBERS, radii, strict=True)) if norm == "linf" else 1.2, **options
    )
    adversaries = [None, blunt.MMD(steps=5), lambda X, *_: X + rng.normal(0, 9, X.shape)]
    adversaries += [blunt.Mixup(to) for to in ("centroid", "other", "cluster", "random")]
    adversaries += [blunt.Worst(lipschitz=1)] * (norm == "linf" or not whole)
    if classes == 2:
        adversaries += [
            blunt.Monge(split=True),
            blunt.Boosted(blunt.Mixup(), delta=0.1, max_steps=2),
        ]
    least = blunt.attack(table, y, budget).cost_bound
    free = options.get("free", [])
    bound = [k for k, column in enumerate(NUMBERS) if column not in free]
    for adversary in adversaries:
        moved = blunt.attack(table, y, budget, adversary=adversary)
        before, after = table.iloc[moved.source], moved.X
        assert moved.cost >= least * (1 - 1e-9)
        still = [c for c in table if c not in [*NUMBERS, *free] or c in options.get("frozen", [])]
        pd.testing.assert_frame_equal(after[still], before[still])
        stays = ~np.isin(moved.y, options.get("movers", y))
        pd.testing.assert_frame_equal(after[stays], before[stays])
        old, new = (rows[NUMBERS].to_numpy()[:, bound] for rows in (before, after))
        assert (np.isnan(old) == np.isnan(new)).all()
        units = np.array([options.get("scale", {}).get(column, 1) for column in NUMBERS])
        moves = np.nan_to_num(new - old) / (units * radii)[bound]
        lengths = np.linalg.norm(np.c_[moves, 0 * moved.weight], oracles.NORM_ORDERS[norm], axis=1)
        assert lengths.max() <= 1 + 1e-12
        low, high = options.get("bounds", (-np.inf, np.inf))
        assert not ((new < low) | (new > high)).any()
        assert not (whole and (new % 1 > 0).any())
        for name, sign in (("increase_only", 1), ("decrease_only", -1)):
            columns = options.get(name, [])
            assert not (sign * (after[columns].to_numpy() - before[columns].to_numpy()) < 0).any()


MIXED = pd.DataFrame(
    {
        "id": np.array([2**60 + 1, 5, 6, 7]),
        "count": pd.array([1, None, 9, 7], dtype="Int16"),
        "rate": np.array([0.1, 0.2, 0.9, np.nan], dtype=np.float32),
        "age": np.array([30, 40, 50, 60], dtype=np.uint8),
        "steps": [0, 1, 6, 7],
        "kind": pd.Categorical(["x", "y", "x", None]),
        "flag": [True, False, True, True],
        "day": pd.to_datetime(["2020-01-01"] * 4),
    },
    index=pd.Index(list("pqrr"), name="key"),
)


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas, pa.Table.from_pandas])
def test_frames_keep_their_kind_order_and_types(convert):
    table = convert(MIXED if convert.__name__ == "<lambda>" else MIXED.reset_index(drop=True))
    budget = blunt.Budget(1.5, norm="linf", ignore="id", frozen=[" AGE"], integer=["count"])
    moved = blunt.attack(table, [0, 0, 1, 1], budget).X
    assert type(moved) is type(table)
    if isinstance(table, pd.DataFrame):
        assert moved.index.equals(MIXED.index)
    before, after = (pa.table(rows) for rows in (table, moved))
    assert after.column_names == before.column_names
    for column in ("id", "age", "kind", "flag", "day"):
        assert after[column].equals(before[column])
    assert after["count"].type == pa.int16()
    assert after["count"].to_pylist() == [2, None, 8, 7]
    assert after["rate"].null_count == 1
    assert after["steps"].to_pylist() == [1.5, 2.5, 4.5, 5.5]


@pytest.mark.parametrize("kind", [scipy.sparse.csr_matrix, scipy.sparse.coo_array])
def test_sparse_matrices_come_back_sparse(kind):
    X, y = blobs(0, [20, 25])
    X, budget = np.maximum(X, 0), blunt.Budget(0.2, ignore=[0], frozen=[1])
    moved = blunt.attack(kind(X), y, budget).X
    assert type(moved) is kind
    assert np.array_equal(moved.toarray(), blunt.attack(X, y, budget).X)
    assert np.array_equal(moved.toarray()[:, :2], X[:, :2])
    table = blunt.compare(LogisticRegression(), kind(X), y, [budget], cv=2)
    dense = blunt.compare(LogisticRegression(), X, y, [budget], cv=2)
    assert table.mean["a/a"] == pytest.approx(dense.mean["a/a"], abs=1e-3)


def test_a_learner_cannot_lean_on_a_free_column():
    X, y = blobs(0, [60, 60])
    X[:, 0] = y
    for movers in (None, [1]):
        model = blunt.TwoStageClassifier(
            LogisticRegression(), blunt.Budget(0, free=0, movers=movers)
        )
        assert abs(model.fit(X, y).estimator_.coef_[0, 0]) < 0.01


def test_numbers_stored_as_text_are_noticed():
    table = pd.DataFrame({"x": [0, 1.0, 2], "price": ["1.5", "2", "n.a."]})
    with pytest.warns(UserWarning, match="'price' looks like numbers"):
        blunt.floor(table, [0, 1, 1], blunt.Budget(1))


def test_missing_cells_in_a_wide_column_make_a_finite_k_floor_loose():
    table, y = pd.DataFrame({"x": [0, np.nan, 9]}), [0, 1, 1]
    assert not blunt.floor(table, y, blunt.Budget(0), lipschitz=1).tight
    assert blunt.floor(table, y, blunt.Budget(0, scale="range"), lipschitz=1).tight
    with pytest.raises(ValueError, match="missing cell"):
        blunt.bound(table, y, blunt.RKHSBall("rbf", 1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"radius": [1, 2, 3]}, "needs norm='linf'"),
        ({"radius": [1, 2], "norm": "linf"}, "2 entries"),
        ({"increase_only": "size"}, "need norm='linf'"),
        ({"integer": "size"}, "name one class in movers=, use linf, or freeze"),
        ({"integer": "rate", "norm": "linf"}, "row 1 holds 0.5"),
        ({"integer": "kind"}, "is text"),
        ({"frozen": "sise"}, "did you mean 'size'"),
        ({"frozen": [True, False, True]}, "not a mask"),
        ({"frozen": "size", "free": 0}, "both frozen and free"),
        ({"movers": ["z"]}, "class 'z'"),
        ({"movers": []}, "empty"),
        ({"movers": "a", "free": "kind"}, "merge those classes"),
        ({"bounds": (0, 2)}, "row 2 has 3 in column 'size'"),
        ({"bounds": (2, 0)}, "low <= high"),
    ],
)
def test_what_has_no_sound_answer_is_refused(options, message):
    table = pd.DataFrame({"size": [1, 2, 3], "rate": [0, 0.5, 1], "kind": list("uvu")})
    with pytest.raises(ValueError, match=message):
        blunt.floor(table, list("abc"), blunt.Budget(**{"radius": 1, **options}))


def test_a_series_of_units_goes_by_name():
    table, y = pd.DataFrame({"a": [0, 1.0], "b": [0, 30.0]}), [0, 1]
    assert blunt.wasserstein(table, y, scale=pd.Series({"b": 10, "a": 0.25})) == pytest.approx(5)
