import numpy as np
import oracles
import pandas as pd
import polars as pl
import pytest
from problems import KINDS, NORMS, awkward, digits, radius_closing
from scipy.optimize import minimize

import blunt
from blunt.adversaries.base import Adversary
from blunt.pairwise import gaps, scan

SMALL, LARGE = (17, 29), (131, 340)  # the larger one goes through coarse levels and pricing


@pytest.mark.parametrize(
    ("norm", "radius", "expected"),
    [
        ("l2", 0, 7.992109375),
        ("l1", 1.5864375, 3.921990804),
        ("l1", 3.172875, 1.694926501),
        ("l1", 4.7593125, 0.502979806),
        ("l1", 6.34575, 0.038021672),
        ("l2", 0.5, 3.355359932),
        ("linf", 0.1, 3.8267375),
    ],
)
def test_digits_match_the_reference(norm, radius, expected):
    moved = blunt.attack(*digits(), blunt.Budget(radius, norm=norm))
    assert moved.cost_bound == pytest.approx(expected, rel=1e-6)
    assert moved.cost == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("sizes", [SMALL, LARGE])
@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("kind", KINDS)
def test_promises_hold_against_dense_transport(kind, norm, sizes):
    for seed, share in enumerate([0, 0.03, 0.15, 0.4, 1.001]):
        X, y, weight = awkward(kind, seed, sizes)
        radius, untouched = radius_closing(share, X, y, norm), X.copy()
        optimum = oracles.transport_cost(X, y, weight, norm=norm, radius=radius)
        # What float64 cannot tell from 0, in rows of this size and in the oracle's own simplex.
        dust = 1e-15 * np.ptp(X.astype(float)) ** 2
        for split in (False, True):
            budget, adversary = blunt.Budget(radius, norm=norm), blunt.Monge(split=split)
            moved = blunt.attack(X, y, budget, adversary=adversary, sample_weight=weight)
            lengths = oracles.move_lengths(X, moved, norm)
            assert lengths.max() <= radius * (1 + 1e-12)
            assert moved.largest_move == pytest.approx(lengths.max(), rel=1e-12, abs=0)
            reached = oracles.transport_cost(moved.X, moved.y, moved.weight)
            assert moved.cost == pytest.approx(reached, rel=1e-6, abs=dust)
            assert optimum * (1 - 1e-6) - dust <= moved.cost_bound <= optimum * (1 + 1e-10) + dust
            if split or kind == "equal sizes":
                assert moved.cost == pytest.approx(optimum, rel=2e-6, abs=dust)
            assert (moved.X.min(axis=0) >= X.min(axis=0)).all()
            assert (moved.X.max(axis=0) <= X.max(axis=0)).all()
            assert (moved.y == y[moved.source]).all()
            carried = np.bincount(moved.source, moved.weight)
            np.testing.assert_allclose(carried, np.ones(len(y)) if weight is None else weight)
            assert len(moved.source) < 2 * len(y) if split else len(moved.source) == len(y)
        assert (untouched == X).all()


@pytest.mark.parametrize("norm", NORMS)
def test_the_oracle_agrees_with_a_general_optimiser(norm):
    rng = np.random.default_rng(0)
    a, b, radius = rng.normal(size=4), rng.normal(size=4) + 2, 0.7

    def spare(moves):  # each move is a positive part less a negative part, which keeps l1 smooth
        sizes = moves.reshape(2, 2, 4).sum(axis=1)
        used = {"l1": sizes.sum(axis=1), "l2": (sizes**2).sum(axis=1) / radius, "linf": sizes}
        return (radius - used[norm]).ravel()

    def squared_distance(moves):
        up, down, other_up, other_down = moves.reshape(4, 4)
        return ((a + up - down - b - other_up + other_down) ** 2).sum()

    limits = {"bounds": [(0, None)] * 16, "constraints": {"type": "ineq", "fun": spare}}
    found = minimize(squared_distance, np.zeros(16), tol=1e-12, **limits)
    assert oracles.gaps(a[None], b[None], norm, radius)[0, 0] ** 2 == pytest.approx(found.fun)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("apart", [1e3, 1e6, 1e12])
def test_far_clusters_do_not_drown_the_costs_within_them(norm, apart):
    X, y, _ = awkward("equal sizes", 3, (0, 150))
    both = np.concatenate([X, X + apart])
    moved = blunt.attack(both, np.tile(y, 2), blunt.Budget(0.1, norm=norm))
    halves = [oracles.transport_cost(half, y, norm=norm, radius=0.1) for half in np.split(both, 2)]
    assert moved.cost_bound == pytest.approx(np.mean(halves), rel=1e-6)


def test_weights_of_very_different_sizes():
    X, y, _ = awkward("plain", 1, LARGE)
    weight = 10.0 ** np.random.default_rng(0).uniform(-30, 0, len(y))
    for factor in (1e-250, 1, 1e300):
        moved = blunt.attack(X, y, blunt.Budget(0.1), sample_weight=weight * factor)
        optimum = oracles.transport_cost(X, y, weight, radius=0.1)
        assert moved.cost_bound == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize("norm", NORMS)
def test_rows_exactly_two_radii_apart_meet_bit_for_bit(norm):
    low = np.arange(0, 240, 40) / 255
    X = np.concatenate([low, (np.arange(0, 240, 40) + 16) / 255])
    moved = blunt.attack(X, np.repeat([0, 1], 6), blunt.Budget(8 / 255, norm=norm))
    assert (moved.X[:6] == moved.X[6:]).all()
    assert moved.cost == 0


def test_equal_rows_are_paired_one_to_one_when_the_classes_are_equal():
    X, y = [[0.0]] * 4 + [[-3.0], [-3.0], [2.0], [5.0]], [0] * 4 + [1] * 4
    moved = blunt.attack(X, y, blunt.Budget(1))
    assert sorted(moved.X[:4, 0]) == [-1, -1, 1, 1]
    assert moved.cost == pytest.approx((1 + 1 + 0 + 9) / 4)


def test_one_row_for_each_row_comes_near_the_optimum():
    X, y = digits(100, 61)
    moved = blunt.attack(X, y, blunt.Budget(0.5))
    assert moved.cost_bound < moved.cost < 1.05 * moved.cost_bound


def test_rows_of_weight_zero_stay():
    X, y, weight = awkward("weights", 0)
    moved = blunt.attack(X, y, blunt.Budget(1), sample_weight=weight)
    assert (moved.X[weight == 0] == X[weight == 0]).all()
    assert (moved.X[weight > 0] != X[weight > 0]).any()


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("scale", ["range", "std", "given"])
def test_scale_is_a_change_of_units(norm, scale):
    X, y, _ = awkward("mixed units", 2)
    units = {"range": np.ptp(X, axis=0), "std": X.std(axis=0), "given": np.abs(X[0])}[scale]
    X, units = np.column_stack([X, np.full(len(X), 0.1)]), np.append(units, 1)
    budget = blunt.Budget(0.1, norm=norm, scale=units if scale == "given" else scale)
    moved = blunt.attack(X, y, budget)
    optimum = oracles.transport_cost(X / units, y, norm=norm, radius=0.1)
    assert moved.cost_bound == pytest.approx(optimum, rel=1e-6)
    assert moved.cost == pytest.approx(oracles.transport_cost(moved.X / units, y), rel=1e-6)
    moves = np.linalg.norm((moved.X - X) / units, ord=oracles.NORM_ORDERS[norm], axis=1)
    assert moves.max() == pytest.approx(0.1, rel=1e-9)
    assert (moved.X[:, -1] == 0.1).all()


@pytest.mark.parametrize("norm", NORMS)
def test_the_budget_holds_whatever_the_adversary_proposes(norm):
    class Cheat(Adversary):
        def _move(self, budget):
            moves = blunt.Monge()._move(budget)
            moves.points[:] += np.random.default_rng(0).normal(size=moves.points.shape) * 1e6
            return moves

    X, y, _ = awkward("far", 0)
    moved = blunt.attack(X, y, blunt.Budget(0.3, norm=norm), adversary=Cheat())
    assert oracles.move_lengths(X, moved, norm).min() > 0.299
    assert oracles.move_lengths(X, moved, norm).max() <= 0.3 * (1 + 1e-12)
    assert moved.cost == pytest.approx(oracles.transport_cost(moved.X, y), rel=1e-6)


@pytest.mark.parametrize("norm", NORMS)
def test_small_tiles_that_are_not_kept_give_the_same_optimum(norm, monkeypatch):
    X, y, _ = awkward("plain", 5, LARGE)
    monkeypatch.setattr(scan, "_TILE_SIDE", 40)
    monkeypatch.setattr(gaps, "KEPT_BYTES", 20_000)
    adversary, budget = blunt.Monge(split=True), blunt.Budget(0.2, norm=norm)
    first, second = (blunt.attack(X, y, budget, adversary=adversary) for _ in range(2))
    optimum = oracles.transport_cost(X, y, norm=norm, radius=0.2)
    assert first.cost_bound == pytest.approx(optimum, rel=1e-6)
    assert np.array_equal(first.X, second.X)


def test_a_loose_tolerance_still_brackets_the_optimum():
    X, y, _ = awkward("plain", 4, (400, 700))
    moved = blunt.attack(X, y, blunt.Budget(0.5), adversary=blunt.Monge(split=True, tol=0.2))
    assert moved.cost_bound <= oracles.transport_cost(X, y, radius=0.5) <= moved.cost * (1 + 1e-12)
    assert moved.cost_bound >= 0.8 * moved.cost


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_wasserstein(kind, order):
    X, y, weight = awkward(kind, 0, LARGE)
    expected = oracles.transport_cost(X, y, weight, power=order) ** (1 / order)
    found = blunt.wasserstein(X, y, order=order, sample_weight=weight)
    assert found == pytest.approx(expected, rel=1e-6, abs=0)


def test_images_keep_their_shape():
    X, y = digits(20, 30)
    moved = blunt.attack(X.reshape(-1, 8, 8), y, blunt.Budget(0.5))
    assert np.array_equal(moved.X, blunt.attack(X, y, blunt.Budget(0.5)).X.reshape(-1, 8, 8))


@pytest.mark.parametrize("split", [False, True])
def test_frames_come_back_as_frames(split):
    X, y = np.array([[0, 1], [1, 5], [4, 4]]), ["a", "a", "b"]
    options = {"budget": blunt.Budget(0.5), "adversary": blunt.Monge(split=split)}
    plain = blunt.attack(X, y, **options)
    index = pd.Index([7, 3, 9], name="id")
    moved = blunt.attack(pd.DataFrame(X, index, ["p", 0]), pd.Series(y, index), **options)
    pd.testing.assert_frame_equal(moved.X, pd.DataFrame(plain.X, index[plain.source], ["p", 0]))
    pd.testing.assert_series_equal(moved.y, pd.Series(y, index).iloc[plain.source])
    moved = blunt.attack(pl.DataFrame(X, ["p", "q"], orient="row"), pl.Series(y), **options)
    assert moved.X.equals(pl.DataFrame(plain.X, ["p", "q"], orient="row"))
    assert moved.y.to_list() == plain.y.tolist()
