"""The paths for rare classes, many classes, few columns and sparse rows, against slow oracles."""

import itertools
import tracemalloc

import numpy as np
import ot
import pandas as pd
import pytest
import scipy.sparse
from scipy.sparse.csgraph import maximum_bipartite_matching

import blunt
from blunt._runtime import execution
from blunt.pairwise import bitsets
from blunt.solvers.pricing import by_tree, on_threads
from blunt.solvers.transport import column_generation, solve

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def forbid(monkeypatch, module, name):
    monkeypatch.setattr(module, name, lambda *_, **__: pytest.fail(f"{name} was needed"))


def zero_one_floor(meets):
    return (maximum_bipartite_matching(scipy.sparse.csr_array(meets)) >= 0).sum() / sum(meets.shape)


def optimum(a, b, gap, weights=(None, None)):
    masses = [np.ones(len(x)) if w is None else w for x, w in zip((a, b), weights, strict=True)]
    return ot.emd2(*(m / m.sum() for m in masses), gap(b - a[:, None]) ** 2, numItermax=10**7)


GAPS = {
    "l2": lambda d, r: np.maximum(np.linalg.norm(d, axis=2) - r, 0),
    "linf": lambda d, r: np.linalg.norm(np.maximum(np.abs(d) - r, 0), axis=2),
}
# Each with which pairs meet, from the differences b - a and the cells of a and b.
MEETINGS = [
    ({"radius": 1, "norm": "linf"}, lambda d, a, b: (np.abs(d) <= 2).all(2)),
    ({"radius": 2, "norm": "linf", "movers": [1]}, lambda d, a, b: (np.abs(d) <= 2).all(2)),
    ({"radius": 1.5, "norm": "l1"}, lambda d, a, b: np.abs(d).sum(2) <= 3),
    ({"radius": 1, "frozen": ["p"]}, lambda d, a, b: ((d**2).sum(2) <= 4) & (d[..., 0] == 0)),
    (
        {"radius": 1, "norm": "l0", "frozen": ["p", "q"], "movers": [0]},
        lambda d, a, b: (d[..., :2] == 0).all(2),
    ),
    (
        {"radius": 3, "norm": "linf", "movers": [0], "increase_only": ["p", "q", "r"]},
        lambda d, a, b: ((d >= 0) & (d <= 3)).all(2),
    ),
    (
        {"radius": 0.125, "norm": "linf", "relative": ["p", "q", "r"]},
        lambda d, a, b: (np.abs(d) <= (a[:, None] + b) / 8).all(2),
    ),
    (
        {
            "radius": 5,
            "norm": "cost",
            "price": {"p": 1, "q": 2},
            "fee": {"p": 1, "r": 4},
            "movers": [0],
        },
        lambda d, a, b: np.abs(d) @ [1, 2, 0] + (d != 0) @ [1, 0, 4] <= 5,
    ),
]


@pytest.mark.parametrize(("options", "meet"), MEETINGS, ids=range(len(MEETINGS)))
@pytest.mark.parametrize("rare", [0, 1])
def test_bitsets_find_every_conflict(monkeypatch, options, meet, rare):
    monkeypatch.setattr(bitsets, "FEWEST_PAIRS", 0)
    monkeypatch.setattr(bitsets, "_MAX_CANDIDATES", 1)
    forbid(monkeypatch, on_threads, "price_here")
    rng = np.random.default_rng(rare)
    y = (np.arange(3400) < 1100) * 1 ^ rare ^ 1
    X, words = rng.integers(30, size=(len(y), 3)) * 1.0, rng.choice(list("uvw"), len(y))
    gone = rng.random(len(y)) < 0.1
    frame = pd.DataFrame(X, columns=list("pqr")).assign(word=words, s=np.where(gone, np.nan, 1))
    if options.get("norm") == "l0":
        options = options | {"frozen": [*options["frozen"], "word"]}
    a, b, kind = X[y == 0], X[y == 1], np.char.add(words, gone.astype(str))
    meets = meet(b - a[:, None], a, b) & (kind[y == 0, None] == kind[y == 1])
    found = blunt.floor(frame, y, blunt.Budget(**options), loss="zero-one", tol=1e-5)
    assert 0 < found.lower <= zero_one_floor(meets) <= found.upper + 1e-12 < found.lower + 2e-5


def test_bitsets_serve_many_classes_and_a_curve(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(900, 4)), rng.integers(4, size=900)
    budgets = [blunt.Budget(radius, norm="linf") for radius in (0.1, 0.25, 3)]
    scanned = blunt.floor_curve(X, y, budgets)
    monkeypatch.setattr(bitsets, "FEWEST_PAIRS", 0)
    monkeypatch.setattr(bitsets, "_MAX_CANDIDATES", 1)
    listed = blunt.floor_curve(X, y, budgets)
    np.testing.assert_allclose(listed.lower, scanned.lower, atol=1e-4)
    assert listed.touch_radius == scanned.touch_radius


@pytest.mark.parametrize(("norm", "radius"), [("l2", 0), ("l2", 0.2), ("linf", 0.3), ("l2", 0.7)])
@pytest.mark.parametrize(("columns", "movers"), [(2, None), (3, [1])])
def test_the_tree_prices_as_a_scan_does(monkeypatch, norm, radius, columns, movers):
    monkeypatch.setattr(by_tree, "FEWEST_PAIRS", 0)
    forbid(monkeypatch, on_threads, "price_here")
    rng = np.random.default_rng(columns)
    y = (np.arange(900) < 400) * 1
    X = (rng.normal(size=(900, columns)) + y[:, None]).round(columns)
    budget = blunt.Budget(radius, norm=norm, movers=movers)
    moved = blunt.attack(X, y, budget, adversary=blunt.Monge(split=True))
    best = optimum(X[y == 0], X[y == 1], lambda d: GAPS[norm](d, radius * (1 if movers else 2)))
    assert moved.cost_bound <= best * (1 + 1e-12)
    assert moved.cost == pytest.approx(best, rel=2e-6)


@pytest.mark.parametrize("norm", ["l2", "linf"])
@pytest.mark.parametrize("weighted", [False, True])
def test_one_column_needs_only_a_sort(monkeypatch, norm, weighted):
    forbid(monkeypatch, column_generation.ColumnGeneration, "solve")
    rng = np.random.default_rng(0)
    y, w = (np.arange(300) < 120) * 1, rng.random(300) if weighted else np.ones(300)
    X = np.column_stack([rng.normal(size=300).round(1) * (1 + y), np.ones(300)])
    moved = blunt.attack(
        X, y, blunt.Budget(0.1, norm=norm), adversary=blunt.Monge(split=True), sample_weight=w
    )
    best = optimum(X[y == 0], X[y == 1], lambda d: GAPS[norm](d, 0.2), (w[y == 0], w[y == 1]))
    assert (moved.cost, moved.cost_bound) == pytest.approx((best, best), rel=1e-9)


@pytest.mark.parametrize("norm", ["l2", "linf"])
@pytest.mark.parametrize("large", [False, True])
def test_many_classes(monkeypatch, norm, large):
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(6), [1, 2, 30, 45, *[450 if large else 40] * 2])
    X, w = (
        rng.normal(size=(len(y), 4)) + rng.normal(size=(6, 4))[y],
        rng.random(len(y)) if large else y + 1.0,
    )
    if not large:
        forbid(monkeypatch, solve, "transport")
    moved = blunt.attack(X, y, blunt.Budget(0.2, norm=norm), sample_weight=w)

    def mean(X, radius):
        pairs = [(y == a, y == b) for a, b in itertools.combinations(range(6), 2)]
        return np.mean(
            [optimum(X[a], X[b], lambda d: GAPS[norm](d, radius), (w[a], w[b])) for a, b in pairs]
        )

    assert mean(X, 0.4) * (1 - 2e-6) <= moved.cost_bound <= mean(X, 0.4) * (1 + 1e-12)
    assert moved.cost == pytest.approx(mean(moved.X, 0), rel=2e-6)
    warm = blunt.wasserstein(X, y, sample_weight=w, start=moved)
    assert warm**2 == pytest.approx(mean(X, 0), rel=2e-6)
    with pytest.raises(ValueError, match="start must be"):
        blunt.wasserstein(X, y, start=moved)


def test_no_pair_of_classes_is_solved_once_time_is_up(monkeypatch):
    forbid(monkeypatch, solve, "transport")
    monkeypatch.setattr(execution.Execution, "seconds_left", lambda _: 0.0)
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 3)), np.arange(600) % 40
    moved = blunt.attack(X, y, blunt.Budget(0.2), time_limit=1)
    monkeypatch.undo()
    assert (moved.converged, moved.cost_bound) == (False, 0)
    assert blunt.wasserstein(moved.X, y) ** 2 <= moved.cost
    assert np.linalg.norm(moved.X - X, axis=1).max() <= 0.2 + 1e-9


@pytest.mark.parametrize(("norm", "radius"), [("l2", 1.5), ("l0", 2)])
@pytest.mark.parametrize("movers", [None, [1]])
def test_sparse_rows_give_the_floor_of_dense_ones(norm, radius, movers, tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.integers(-1, 3, size=(300, 40)) * (rng.random((300, 40)) < 0.12), np.arange(300) % 2
    rows, budget = scipy.sparse.coo_matrix(X), blunt.Budget(radius, norm=norm, movers=movers)
    d = X[y == 1] - X[y == 0, None]
    apart = np.linalg.norm(d, axis=2) if norm == "l2" else (d != 0).sum(axis=2)
    (found := blunt.floor(rows, y, budget, loss="zero-one")).save(tmp_path / "proof.npz")
    assert (
        0
        < found.lower
        == pytest.approx(zero_one_floor(apart <= radius * (1 if movers else 2)), abs=1e-4)
    )
    assert blunt.verify(tmp_path / "proof.npz", X, y).lower == pytest.approx(found.lower)
    smooth = [
        blunt.floor(each, np.arange(300) % 3, budget, lipschitz=2).lower for each in (rows, X)
    ]
    assert smooth[0] == pytest.approx(smooth[1], abs=1e-4)


@pytest.mark.parametrize("budget", [blunt.Budget(1), blunt.Budget(9, norm="l0")], ids=["l2", "l0"])
def test_sparse_rows_are_not_made_dense(budget):
    X, y = scipy.sparse.random_array((400, 50_000), density=2e-4, rng=0).tocsr(), np.arange(400) % 2
    blunt.floor(X[:20], y[:20], budget)
    tracemalloc.start()
    found, peak = blunt.floor(X, y, budget), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.lower > 0
    assert peak < 400 * 50_000 * 8 / 5


@pytest.mark.parametrize("budget", [blunt.Budget(0), blunt.Budget(1, norm="l0")], ids=["l2", "l0"])
@pytest.mark.parametrize("stored", [0.0, 2.0])
def test_nearly_empty_sparse_rows(budget, stored):
    X, y = scipy.sparse.csr_array(([stored], ([0], [1])), (4, 3)), [0, 1, 0, 1]
    assert blunt.floor(X, y, budget).lower == pytest.approx(
        blunt.floor(X.toarray(), y, budget).lower, abs=1e-4
    )
