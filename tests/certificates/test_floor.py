import numpy as np
import oracles
import pandas as pd
import pytest
from problems import KINDS, LOSSES, NORMS, awkward, blobs, digits, radius_closing
from scipy.optimize import minimize
from sklearn.datasets import load_digits

import blunt
from blunt.pairwise import scan
from blunt.solvers.floor import programme

TERMS = [("l2", 1.25, None), ("l2", 0.5, 1), ("linf", 0.2, 1), ("l1", 4, 1)]
REFERENCE = {
    "log": [0.26022591, 0.34288746, 0.43642029, 0.48929913],
    "square": [0.08839929, 0.00891309, 0.04318567, 0.0796834],
    "matsushita": [0.19854667, 0.22539273, 0.28411255, 0.3244966],
    "zero-one": [0.135, 0.06277755, 0.19478963, 0.26309714],
}
OWN_RISKS = [
    lambda q: q**0.6 * (1 - q),
    lambda q: np.minimum(3 * q, 1 - q),
    lambda q: 0.1 + 0.2 * q + q * (1 - q),
]


@pytest.mark.parametrize("loss", LOSSES)
def test_digits_match_the_reference(loss):
    for (norm, radius, K), expected in zip(TERMS, REFERENCE[loss], strict=True):
        budget = blunt.Budget(radius, norm=norm)
        best = blunt.floor(*digits(), budget, loss=loss, lipschitz=K, tol=1e-6)
        assert (best.lower, best.upper) == pytest.approx((expected, expected), abs=2e-6)
        assert best.tight


def test_unequal_and_many_classes_match_the_reference():
    best = blunt.floor(*digits(100, 30), blunt.Budget(0.5), lipschitz=1, tol=1e-6)
    assert best.lower == pytest.approx(0.26937368, abs=2e-6)
    X, y = load_digits(return_X_y=True)
    cases = [(1.2, "log", None, 0.57938338), (1.2, "zero-one", None, 0.36)]
    for radius, loss, K, expected in [*cases, (0.5, "log", 2, 0.24973331)]:
        options = {"loss": loss, "lipschitz": K, "tol": 1e-6}
        best = blunt.floor(X[:150] / 16, y[:150], blunt.Budget(radius), **options)
        assert best.lower == pytest.approx(expected, abs=2e-6)
        assert not best.tight


def assert_both_ends_are_proved(best, X, y, tol, path):
    """`lower` by the checker, and `upper` by margins that break no constraint."""
    assert 0 <= best.upper - best.lower <= tol
    best.save(path)
    assert blunt.verify(path, X, y).lower == pytest.approx(best.lower, abs=1e-10)
    used = best.weight > 0
    X, y, margins = X[used], y[used], np.minimum(best.margins[used], 1e7)
    i, j, cost = oracles.conflicts(X, y, best.budget.norm, best.budget.radius, best.lipschitz)
    assert (margins[i] + margins[j] <= cost + 1e-9).all()
    reached = best.weight[used] @ oracles.MARGIN_LOSSES[best.loss](margins)
    assert reached == pytest.approx(best.upper, abs=tol / 2)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("kind", KINDS)
def test_the_bracket_holds_on_awkward_data(kind, norm, tmp_path):
    for seed, share in enumerate([0, 0.05, 0.15, 0.4, 1.001]):
        X, y, weight = awkward(kind, seed, (60, 150))
        budget = blunt.Budget(radius_closing(share, X, y, norm), norm=norm)
        for turn, K in enumerate([None, 4 / np.ptp(X.astype(float))]):
            loss = LOSSES[(seed + turn + len(kind)) % 4]
            best = blunt.floor(X, y, budget, loss=loss, lipschitz=K, sample_weight=weight, tol=1e-6)
            assert_both_ends_are_proved(best, X, y, 1e-6, tmp_path / "proof.npz")
            if share > 1:
                assert best.lower == pytest.approx(best.baseline, abs=1e-6)


@pytest.mark.parametrize("K", [None, 0, 0.7, 1e9])
@pytest.mark.parametrize("loss", LOSSES)
def test_many_classes_with_duplicates_and_small_tiles(loss, K, tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "_TILE_SIDE", 24)
    X, y = blobs(1, [50, 1, 90, 17, 40])
    X, weight = np.round(X), 10.0 ** np.random.default_rng(0).uniform(-9, 0, len(y))
    best = blunt.floor(X, y, blunt.Budget(0.6), loss=loss, lipschitz=K, sample_weight=weight)
    assert_both_ends_are_proved(best, X, y, 1e-4, tmp_path / "proof.npz")
    assert best.lower <= min(best.blunt_loss, best.baseline)


@pytest.mark.parametrize("K", [None, 0.5])
@pytest.mark.parametrize("loss", [*LOSSES, *OWN_RISKS])
def test_against_a_linear_programme(loss, K, tmp_path):
    X, y = blobs(2, [9, 14])
    weight = np.random.default_rng(0).exponential(size=len(y)) * (np.arange(len(y)) != 3)
    risk, loss = oracles.RISKS.get(loss, loss), loss if loss in LOSSES else blunt.ProperLoss(loss)
    expected = oracles.floor(X, y, weight, risk, norm="l1", radius=1.1, K=K)
    budget = blunt.Budget(1.1, norm="l1")
    best = blunt.floor(X, y, budget, loss=loss, lipschitz=K, sample_weight=weight, tol=1e-6)
    assert expected - 1e-6 <= best.lower <= expected + 2e-5
    assert best.upper >= expected - 1e-9
    best.save(tmp_path / "proof.npz")
    assert blunt.verify(tmp_path / "proof.npz", X, y, loss=loss).lower == pytest.approx(best.lower)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("loss", LOSSES)
def test_no_linear_model_beats_a_certificate(loss, norm):
    for seed, columns in enumerate([1, 2, 5]):
        X, y = blobs(seed, [25, 40], columns)
        budget = blunt.Budget(0.2 * (seed + 1), norm=norm)
        weight = 0.5 / np.bincount(y)[y]

        def attacked_loss(model, X=X, y=y, radius=budget.radius, weight=weight):
            margins = oracles.linear_worst_margins(X, y, model[1:], model[0], norm, radius)
            return weight @ oracles.MARGIN_LOSSES[loss](margins)

        trained = minimize(attacked_loss, np.full(columns + 1, 0.1), method="Nelder-Mead").x
        attacks = [blunt.attack(X, y, budget, adversary=blunt.Monge(split=s)) for s in (0, 1)]
        every_model = blunt.floor(X, y, budget, loss=loss, balanced=True, tol=1e-6)
        for model in (trained, trained / 3, trained / 30):
            K = np.linalg.norm(model[1:])
            best = blunt.floor(X, y, budget, loss=loss, lipschitz=K, balanced=True, tol=1e-6)
            paper = blunt.best_bound(attacks, blunt.Lipschitz(K), loss=loss)
            linear = blunt.best_bound(attacks, blunt.RKHSBall("linear", K), loss=loss)
            assert max(best.lower, every_model.lower, linear.lower) <= attacked_loss(model) + 1e-12
            assert max(paper.lower, every_model.lower) <= best.upper + 1e-12
            assert paper.lower <= min(best.lower + 1e-6, attacked_loss(model) + 1e-12)


@pytest.mark.parametrize("loss", LOSSES)
def test_it_rises_with_the_radius_and_falls_with_k(loss):
    X, y = blobs(3, [40, 55])
    table = np.array(
        [
            [
                blunt.floor(X, y, blunt.Budget(radius), loss=loss, lipschitz=K, tol=1e-7).lower
                for K in (0, 0.5, 3, 20, None)
            ]
            for radius in (0, 0.2, 0.5, 1, 9)
        ]
    )
    assert (np.diff(table, axis=0) >= -1e-7).all()
    assert (np.diff(table, axis=1) <= 1e-7).all()
    assert table[0, -1] == 0 < table[1, -1] < table[2, -1]


@pytest.mark.parametrize("K", [None, 1.5])
@pytest.mark.parametrize("sizes", [[30, 45], [20, 25, 12]])
@pytest.mark.parametrize("norm", NORMS)
def test_worst_attains_the_floor(norm, sizes, K):
    for seed, loss in enumerate(LOSSES):
        X, y = blobs(seed, sizes)
        weight = np.random.default_rng(seed).integers(0, 4, len(y))
        budget = blunt.Budget(0.6, norm=norm, scale="std")
        terms = {"loss": loss, "lipschitz": K, "balanced": seed % 2 == 1, "tol": 1e-6}
        best = blunt.floor(X, y, budget, sample_weight=weight, **terms)
        moved = blunt.attack(X, y, budget, adversary=blunt.Worst(**terms), sample_weight=weight)
        at_rest = blunt.Budget(0, scale=moved.units)
        again = blunt.floor(moved.X, moved.y, at_rest, sample_weight=moved.weight, **terms)
        assert again.lower == pytest.approx(best.lower, abs=2e-6)
        moves = (moved.X - X[moved.source]) / X.std(axis=0)
        assert np.linalg.norm(moves, oracles.NORM_ORDERS[norm], axis=1).max() <= 0.6 * (1 + 1e-11)
        np.testing.assert_allclose(np.bincount(moved.source, moved.weight), weight)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("norm", "radius"), [("linf", 8), ("l2", 16), ("l1", 32)])
def test_exact_ties_count_and_near_misses_do_not(norm, radius, dtype, tmp_path):
    low = np.random.default_rng(0).integers(0, 240, (40, 4))
    X, y = (np.concatenate([low, low + 16]) / 255).astype(dtype), np.repeat([0, 1], 40)
    budget = blunt.Budget(radius / 255, norm=norm)
    best = blunt.floor(X, y, budget, loss="zero-one")
    best.save(tmp_path / "proof.npz")
    assert blunt.verify(tmp_path / "proof.npz", X, y).lower == pytest.approx(0.5, abs=1e-9)
    assert 0 < best.slack < 4 * X.shape[1] * np.finfo(dtype).eps
    moved = blunt.attack(X, y, budget, adversary=blunt.Worst(loss="zero-one"))
    again = blunt.floor(moved.X, moved.y, blunt.Budget(0), sample_weight=moved.weight)
    assert again.lower == pytest.approx(np.log(2), abs=1e-4)
    short = blunt.Budget(budget.radius * (1 - 1000 * np.finfo(dtype).eps), norm=norm)
    assert blunt.floor(X, y, short, loss="zero-one").lower < 0.1


def test_rows_that_differ_at_all_do_not_meet_at_radius_zero():
    assert blunt.floor([[0, 1], [1e-200, 1], [0, 0]], [0, 1, 0], blunt.Budget(0)).lower == 0


def test_margins_and_partners_show_the_conflict():
    best = blunt.floor([0, 0.9, 1.1, 9, 1], [0, 0, 0, 1, 1], blunt.Budget(0.1), tol=1e-8)
    assert sorted(best.partners(4)) == [1, 2]
    assert best.partners(1).tolist() == [4]
    assert best.partners(0).size == 0
    expected = [np.inf, np.log(2), np.log(2), np.inf, -np.log(2)]
    np.testing.assert_allclose(best.margins, expected, atol=1e-3)


@pytest.mark.parametrize("loss", LOSSES)
def test_the_baseline_is_the_best_constant(loss):
    y = np.repeat([0, 1, 2], [6, 3, 1])
    first, second = np.meshgrid(*[np.linspace(1e-9, 1, 1001)] * 2)
    p = np.stack([first, second, 1 - first - second + 3e-9])[:, first + second <= 1 + 2e-9]
    losses = {
        "log": -np.log(p),
        "square": (1 - p) ** 2,
        "matsushita": np.sqrt(np.maximum(1 - p, 0) / p) / 2,
        "zero-one": 1 - p,
    }
    found = blunt.floor(np.arange(10), y, blunt.Budget(0), loss=loss).baseline
    assert found == pytest.approx(([0.6, 0.3, 0.1] @ losses[loss]).min(), abs=1e-5)


def test_the_population_bound_stays_below_the_true_robust_error():
    # Uniform classes on [0, 1] and [1, 2]: a radius of 0.2 costs any model 20% error.
    rng, y = np.random.default_rng(0), np.repeat([0, 1], 500)
    floors = [
        blunt.floor(rng.random(1000) + y, y, blunt.Budget(0.2), loss="zero-one") for _ in range(30)
    ]
    assert min(best.population_bound() for best in floors) > 0.1
    assert max(best.population_bound() for best in floors) < 0.2
    drop = floors[0].lower - floors[0].population_bound(0.99)
    assert drop == pytest.approx((np.log(100) / 2000) ** 0.5)


def test_an_unconverged_floor_raises(monkeypatch):
    monkeypatch.setattr(programme, "_ROUNDS", 1)
    with pytest.raises(blunt.ConvergenceError, match="wider than"):
        blunt.floor(*digits(), blunt.Budget(0.5), lipschitz=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "hinge"}, "'hinge'"),
        ({"lipschitz": -1}, "lipschitz"),
        ({"lipschitz": np.nan}, "lipschitz"),
        ({"tol": 1e-14}, "finer than rounding"),
        ({"loss": blunt.ProperLoss(OWN_RISKS[0])}, "not symmetric"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        blunt.floor([0, 1, 2], [0, 1, 2], blunt.Budget(1), **options)


@pytest.mark.parametrize("K", [None, 2])
@pytest.mark.parametrize("sizes", [[150, 90], [40, 110, 30]])
@pytest.mark.parametrize("norm", NORMS)
def test_the_curve(norm, sizes, K, tmp_path):
    X, y = blobs(4, sizes, apart=3)
    budgets = [blunt.Budget(radius, norm=norm) for radius in (0.5, 0, 0.2, 0.5, 0.9)]
    curve = blunt.floor_curve(X, y, budgets, lipschitz=K, epsilon=0.1)
    assert curve.radii.tolist() == [0.5, 0, 0.2, 0.5, 0.9]
    for best, lower in zip(curve.floors, curve.lower, strict=True):
        assert best.lower == lower
        assert_both_ends_are_proved(best, X, y, 1e-4, tmp_path / "proof.npz")
    apart = np.linalg.norm(X[:, None] - X, oracles.NORM_ORDERS[norm], axis=2)
    assert curve.touch_radius == pytest.approx(apart[y[:, None] != y].min() / 2, rel=1e-11)

    def at(radius):
        return blunt.floor(X, y, blunt.Budget(radius, norm=norm), lipschitz=K, tol=1e-6)

    assert at(99).lower == pytest.approx(curve.limit, abs=1e-6)
    assert at(curve.epsilon_radius).upper >= 0.9 * curve.limit
    assert at(0.998 * curve.epsilon_radius).lower < 0.9 * curve.limit + 1e-4


@pytest.mark.parametrize("budgets", [[], [blunt.Budget(1), blunt.Budget(2, norm="l1")]])
def test_a_curve_needs_budgets_of_one_kind(budgets):
    with pytest.raises(ValueError, match="budgets must"):
        blunt.floor_curve([0, 1], [0, 1], budgets)


@pytest.mark.parametrize("K", [1e3, 3e3, 1e4, 1e7])
def test_margins_far_larger_than_the_loss(K):
    best = blunt.floor([0, 1], [0, 1], blunt.Budget(0.1), loss="matsushita", lipschitz=K)
    assert best.lower <= 1 / (1.6 * K) <= best.upper * (1 + 1e-6)


@pytest.mark.parametrize(
    "risk",
    [
        oracles.RISKS["matsushita"],
        lambda q: 1000 * oracles.RISKS["log"](q),
        lambda q: q**0.4 * (1 - q),
    ],
)
def test_steep_losses_and_extreme_weights(risk):
    loss = blunt.ProperLoss(risk)
    assert blunt.floor([0, 1], [0, 1], blunt.Budget(0.1), loss=loss).upper == 0
    for light in (1e-4, 1e-9):
        best = blunt.floor([0, 1], [0, 1], blunt.Budget(1), loss=loss, sample_weight=[1, light])
        assert best.lower == pytest.approx(risk(np.array(light / (1 + light))), abs=1e-4)


def test_integers_that_would_round_together_are_refused():
    stamps = np.array([17 * 10**17, 17 * 10**17 + 100])
    for X in (stamps, pd.DataFrame({"time": stamps})):
        with pytest.raises(ValueError, match="too many digits"):
            blunt.floor(X, [0, 1], blunt.Budget(1))
