import tracemalloc

import numpy as np
import oracles
import ot
import pytest
from problems import awkward
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import blunt
from blunt.budgets.fitting import fit_budget
from blunt.pairwise import gaps as gaps_module
from blunt.pairwise import scan
from blunt.pairwise.gaps import Gaps
from blunt.solvers.costs import Cost
from blunt.solvers.graphs import cancel_cycles
from blunt.solvers.masses import northwest_corner, whole_masses
from blunt.solvers.transport import auction, column_generation, simplex
from blunt.solvers.transport.arcs import Arcs
from blunt.solvers.transport.auction import rough_plan
from blunt.solvers.transport.network_simplex import Simplex


def random_problem(seed):
    """Small whole numbers, so that both costs and masses tie all the time."""
    rng = np.random.default_rng(seed)
    n, m = rng.integers(1, 25, 2)
    table = rng.integers(0, 3, (n, m)) * (rng.random((n, m)) < 0.6)
    table[np.arange(max(n, m)) % n, np.arange(max(n, m)) % m] += 1
    table = np.eye(n, dtype=int) if seed % 4 == 0 else table
    cost = rng.integers(0, 4, table.shape) / 4 if seed % 2 else rng.random(table.shape)
    return table, cost, *np.indices(table.shape).reshape(2, -1), rng


def test_the_simplex_equals_pot_from_any_start():
    for seed in range(200):
        table, cost, i, j, rng = random_problem(seed)
        a, b = table.sum(axis=1), table.sum(axis=0)
        rows, partners, flow = northwest_corner(a, b)
        solver = Simplex(
            i,
            j,
            cost.ravel(),
            rows * len(b) + partners,
            flow,
            rng.random(len(a)),
            rng.random(len(b)),
        )
        assert solver.advance(1e-12)
        used, flow, u, v = solver.result()
        np.testing.assert_array_equal(np.bincount(i[used], flow), a)
        np.testing.assert_array_equal(np.bincount(j[used], flow), b)
        assert flow @ cost.ravel()[used] == pytest.approx(ot.emd2(a * 1.0, b * 1.0, cost))
        assert a @ u + b @ v == pytest.approx(flow @ cost.ravel()[used])
        assert (cost - u[:, None] - v).min() > -1e-11


def test_cancelling_cycles_leaves_a_forest_that_costs_no_more():
    for seed in range(200):
        table, cost, i, j, _ = random_problem(seed)
        flow, nodes = table.ravel().copy(), sum(table.shape)
        cancel_cycles(nodes, i, j + len(table), cost.ravel(), flow)
        for axis in (0, 1):
            np.testing.assert_array_equal(flow.reshape(table.shape).sum(axis), table.sum(axis))
        assert flow.min() >= 0
        assert flow @ cost.ravel() <= (table * cost).sum() + 1e-9
        graph = coo_array((flow[flow > 0], (i[flow > 0], j[flow > 0] + len(table))), (nodes, nodes))
        assert graph.nnz == nodes - connected_components(graph, directed=False)[0]


@pytest.mark.parametrize(
    ("module", "limit"), [(simplex, "_PASSES"), (column_generation, "_ROUNDS")]
)
def test_an_unconverged_solve_raises(module, limit, monkeypatch):
    monkeypatch.setattr(module, limit, 0 if module is simplex else 1)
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


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("tol", [0.05, 1e-3])
def test_the_auction_gives_a_feasible_plan_near_the_optimum(seed, tol, monkeypatch):
    monkeypatch.setattr(auction, "_READS_PER_ARC", 10**6)  # so that it runs through its long tail
    X, y, _ = awkward("plain", seed, [(40, 70), (70, 40), (50, 50)][seed % 3])
    left, right = np.flatnonzero(y == 0), np.flatnonzero(y == 1)
    gaps, rng = Gaps(fit_budget(blunt.Budget(0), X, y), left, right), np.random.default_rng(seed)
    masses = whole_masses(*(rng.integers(1, 4, len(rows)) * 1.0 for rows in (left, right)))
    arcs = Arcs(gaps, Cost(2), len(right))
    arcs.add(np.arange(len(left) * len(right)))
    cost = arcs.cost.reshape(len(left), -1)
    optimum = ot.emd2(*(side / side.sum() for side in masses), cost)
    plan = rough_plan(masses, arcs, np.zeros(len(right)), optimum, np.inf, tol)
    for ends, side in zip(np.divmod(plan.arcs, len(right)), masses, strict=True):
        np.testing.assert_array_equal(np.bincount(ends, plan.flow), side)
    assert (cost - plan.u[:, None] - plan.v).min() > -1e-12
    assert plan.flow @ arcs.cost[plan.arcs] / plan.flow.sum() <= optimum * (1 + 3 * tol)
