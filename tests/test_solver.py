import tracemalloc

import numpy as np
import oracles
import pytest
from ot.lp import emd_wrap
from problems import KINDS, NORMS, awkward, radius_closing

import blunt
from blunt.geometry import gaps as gaps_module
from blunt.geometry import scan
from blunt.geometry.fitting import fit_ball
from blunt.geometry.gaps import Gaps
from blunt.solvers import columns, simplex
from blunt.tables.arrays import labelled


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("kind", KINDS)
def test_tiles_are_close_lower_bounds(kind, norm):
    for seed, share in enumerate([1e-9, 0.05, 0.3, 0.9]):
        X, y, _ = awkward(kind, seed, (40, 300))
        X = np.tile(X.astype(float), 1 + 20 * (seed % 2))
        radius = radius_closing(share, X, y, norm)
        gaps = Gaps(
            X[y == 0], X[y == 1], (y, y), fit_ball(blunt.Budget(radius, norm=norm), labelled(X, y))
        )
        true = oracles.gaps(X[y == 0], X[y == 1], norm, radius) / gaps.unit
        bounds = np.maximum(gaps.tile(0, 0).astype(float) - gaps.tile_excess, 0)
        assert (bounds <= true).all()
        assert np.mean(true - bounds) < 2e-3
        i, j = np.indices(true.shape).reshape(2, -1)
        np.testing.assert_allclose(gaps.exact(i, j), true.ravel(), atol=1e-13)


def test_pot_keeps_zero_cost_arcs_and_starts_from_given_potentials():
    rng, n = np.random.default_rng(0), 30
    cost = rng.random(n * n)
    cost[0] = 0
    i, j = np.indices((n, n)).reshape(2, -1).astype(np.uint64)
    a, b = (rng.multinomial(10**6, np.ones(n) / n).astype(float) for _ in range(2))
    sources, targets, flow, value, u, v, status = emd_wrap.emd_c_sparse(a, b, i, j, cost, 10**6)
    assert status == simplex._OPTIMAL
    assert ((sources == 0) & (targets == 0)).any()
    assert (flow == np.rint(flow)).all()
    assert (cost - u[i] - v[j]).min() > -1e-12
    assert a @ u + b @ v == pytest.approx(value)
    assert emd_wrap.emd_c_sparse(a, b, i, j, cost, 3)[-1] != simplex._OPTIMAL
    assert emd_wrap.emd_c_sparse(a, b, i, j, cost, 3, u, v)[-1] == simplex._OPTIMAL


@pytest.mark.parametrize(
    ("module", "limit"),
    [(simplex, "_COLD_PIVOTS_A_ROW"), (columns, "_ROUNDS")],
)
def test_an_unconverged_solve_raises(module, limit, monkeypatch):
    monkeypatch.setattr(module, limit, 1)
    X, y, _ = awkward("plain", 4, (400, 700))
    with pytest.raises(blunt.ConvergenceError):
        blunt.attack(X, y, blunt.Budget(0.5))


def test_a_tolerance_below_rounding_raises():
    X, y, _ = awkward("plain", 0)
    with pytest.raises(blunt.ConvergenceError, match="larger tol"):
        blunt.attack(X, y, blunt.Budget(0.1), adversary=blunt.Monge(tol=1e-18))


def test_no_array_of_all_pairs_is_made(monkeypatch):
    monkeypatch.setattr(gaps_module, "KEPT_BYTES", 2**20)
    monkeypatch.setattr(scan, "_TILE_SIDE", 256)
    X, y, _ = awkward("equal sizes", 0, (0, 3000))
    blunt.attack(X[:400], y[:400], blunt.Budget(0.1))
    tracemalloc.start()
    blunt.attack(X, y, blunt.Budget(0.1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 3000 * 2


def test_equal_rows_are_merged():
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 3, (200_000, 2)), rng.integers(0, 2, 200_000)
    X[y == 1] += 1
    distinct, counts = np.unique(np.column_stack([X, y]), axis=0, return_counts=True)
    optimum = oracles.transport_cost(distinct[:, :2], distinct[:, 2], counts, radius=0.2)
    moved = blunt.attack(X, y, blunt.Budget(0.2), adversary=blunt.Monge(split=True))
    assert moved.cost == pytest.approx(optimum, rel=1e-6)
