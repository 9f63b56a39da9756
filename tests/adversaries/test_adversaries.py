from itertools import combinations, pairwise

import numpy as np
import oracles
import pytest
from problems import NORMS, awkward, blobs, radius_closing
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import pairwise_kernels

import blunt
from blunt.adversaries import monge
from blunt.pairwise import scan
from blunt.pairwise.mmd import mmd_gradient

MIXUPS = [blunt.Mixup(towards) for towards in ("centroid", "other", "cluster", "random")]
ENDLESS = blunt.Budget(1e6)


def shuffle(X, y, sample_weight, budget):
    return np.random.default_rng(0).permutation(X)


def mmd(X, y, kernel, weight=None):
    """The root of the sum of MMD² over class pairs."""
    weight = np.ones(len(y)) if weight is None else weight
    gram = pairwise_kernels(X, metric=kernel)
    means = [weight * (y == label) / weight[y == label].sum() for label in np.unique(y)]
    return max(sum((a - b) @ gram @ (a - b) for a, b in combinations(means, 2)), 0) ** 0.5


def mean_cost(X, y, **options):
    pairs = (np.isin(y, pair) for pair in combinations(np.unique(y), 2))
    return np.mean([oracles.transport_cost(X[rows], y[rows], **options) for rows in pairs])


@pytest.mark.parametrize("strength", [0, 0.3, 0.9, 1])
def test_mixup_to_a_point_scales_w1_exactly(strength):
    X, y, weight = awkward("weights", 0)
    moved = blunt.attack(
        X, y, ENDLESS, adversary=blunt.Mixup(strength=strength), sample_weight=weight
    )
    before, after = (oracles.transport_cost(rows, y, weight, power=1) for rows in (X, moved.X))
    assert after == pytest.approx((1 - strength) * before, rel=1e-12)


def test_each_mixup_has_its_own_target():
    X, y = np.array([0.0, 2, 10, 12, 100, 102]), np.array([0, 0, 1, 1, 1, 1])

    def targets(towards, **options):
        adversary = blunt.Mixup(towards, strength=1, **options)
        return blunt.attack(X, y, ENDLESS, adversary=adversary).X

    assert targets("centroid") == pytest.approx([X.mean()] * 6)
    assert targets("other") == pytest.approx([56, 56, 1, 1, 1, 1])
    assert targets("cluster", clusters=2) == pytest.approx([11, 11, 2, 2, 2, 2])
    assert set(targets("random")[:2]) <= set(X[2:])
    assert set(targets("random")[2:]) <= set(X[:2])
    assert len({tuple(targets("random", random_state=seed)) for seed in (0, 0, 1)}) == 2
    by_budget = blunt.attack(X, y, blunt.Budget(28), adversary=blunt.Mixup("other")).X
    assert by_budget == pytest.approx([28, 29, 5.5, 6.5, 72, 74])


@pytest.mark.filterwarnings("ignore:Boosting")
@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("kind", ["plain", "weights", "duplicates", "far", "uint8", "one row"])
def test_every_adversary_keeps_the_budget_and_none_beats_monge(kind, norm):
    X, y, weight = awkward(kind, 1)
    budget = blunt.Budget(radius_closing(0.15, X, y, norm), norm=norm)
    least = oracles.transport_cost(X, y, weight, norm=norm, radius=budget.radius)
    weak = [blunt.Mixup(strength=0.3), blunt.Monge(split=True), shuffle]
    boosted = [blunt.Boosted(each, delta=1e-3, max_steps=4) for each in weak]
    for adversary in [*MIXUPS, *boosted, blunt.MMD(steps=10), blunt.Worst(lipschitz=1), shuffle]:
        moved = blunt.attack(X, y, budget, adversary=adversary, sample_weight=weight)
        assert oracles.move_lengths(X, moved, norm).max() <= budget.radius * (1 + 1e-12)
        assert moved.cost == pytest.approx(oracles.transport_cost(moved.X, moved.y, moved.weight))
        assert moved.cost >= least * (1 - 1e-9)
        assert moved.cost_bound is None
        assert (moved.X[moved.weight == 0] == X[moved.source][moved.weight == 0]).all()


@pytest.mark.parametrize("sizes", [[20, 33], [15, 9, 21]])
@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("kernel", ["linear", "rbf", "laplacian"])
def test_mmd_ends_at_or_below_monge_and_mixup(kernel, norm, sizes):
    X, y = blobs(0, sizes, apart=3)
    budget = blunt.Budget(0.3, norm=norm)
    ours, *others = (
        mmd(blunt.attack(X, y, budget, adversary=each).X, y, kernel)
        for each in [blunt.MMD(kernel), blunt.Monge(), *MIXUPS]
    )
    assert ours <= min(others) * (1 + 1e-9 if kernel == "linear" else 0.999)


def test_linear_mmd_reaches_its_known_optimum():
    X, y = blobs(1, [20, 33], apart=3)
    moved = blunt.attack(X, y, blunt.Budget(0.3), adversary=blunt.MMD("linear"))
    assert mmd(moved.X, y, "linear") == pytest.approx(mmd(X, y, "linear") - 0.6, rel=1e-5)


@pytest.mark.parametrize("kernel", ["linear", "gaussian", "laplacian"])
def test_mmd_gradient_are_its_gradient(kernel, monkeypatch):
    monkeypatch.setattr(scan, "_TILE_SIDE", 8)
    (X, y), rng = blobs(2, [7, 12, 5]), np.random.default_rng(0)
    weight, step = rng.exponential(size=len(y)), rng.normal(size=X.shape) * 1e-6
    within, name = weight / np.bincount(y, weight)[y], kernel.replace("gaussian", "rbf")
    value, slopes = mmd_gradient(X, y, within, kernel, 1 / 3)
    assert value == pytest.approx(mmd(X, y, name, weight) ** 2)
    change = (mmd(X + step, y, name, weight) ** 2 - mmd(X - step, y, name, weight) ** 2) / 2
    assert within @ (slopes * step).sum(axis=1) == pytest.approx(change, rel=1e-5)


@pytest.mark.parametrize("kernel", ["linear", "gaussian"])
@pytest.mark.parametrize("strength", [0.1, 0.5])
def test_boosting_reaches_delta_within_the_theorems_count(kernel, strength):
    X, y = blobs(3, [110, 130])
    adversary = blunt.Boosted(blunt.Mixup(strength=strength), delta=0.05, kernel=kernel, gamma=0.02)
    moved = blunt.attack(X, y, ENDLESS, adversary=adversary)
    report = moved.boosting

    def distances(rows):
        plain = cdist(rows[y == 0], rows[y == 1])
        return plain if kernel == "linear" else np.sqrt(2 - 2 * np.exp(-0.02 * plain**2))

    assert report.distance_before == pytest.approx(oracles.ot.emd2([], [], distances(X)))
    assert report.distance == pytest.approx(oracles.ot.emd2([], [], distances(moved.X)))
    assert (report.stopped, report.distance <= 0.05) == ("delta", True)
    first_step = distances((1 - strength) * X) / distances(X)
    assert report.contraction == pytest.approx(1 - first_step.max())
    needed = np.ceil(np.log(report.distance_before / 0.05) / report.contraction)
    assert 1 < report.steps <= report.theorem_steps == needed
    assert report.path_length == pytest.approx(moved.largest_move)


@pytest.mark.parametrize(
    ("weak", "radius", "options", "stopped", "words"),
    [
        (blunt.Mixup(strength=0.2), 0.3, {}, "budget", "the budget stopped it"),
        (blunt.Mixup(strength=0.01), 99, {"max_steps": 3}, "max_steps", "ran out of steps"),
        (lambda X, *_: X + 0.1, 99, {}, "stalled", "does not contract"),
        (lambda X, *_: X * 1.1, 99, {}, "stalled", "does not contract"),
    ],
)
def test_boosting_says_why_it_fell_short(weak, radius, options, stopped, words):
    X, y = blobs(3, [20, 25])
    adversary = blunt.Boosted(weak, delta=0.01, **options)
    with pytest.warns(UserWarning, match=words):
        report = blunt.attack(X, y, blunt.Budget(radius), adversary=adversary).boosting
    assert report.stopped == stopped
    assert (report.theorem_steps is None) == (stopped == "stalled")
    assert 0.01 < report.distance <= report.distance_before


def test_small_max_move_of_monge_add_up():
    adversary = blunt.Boosted(blunt.Monge(), delta=1.5, step_radius=0.25)
    moved = blunt.attack([0, 0, 3, 3], [0, 0, 1, 1], ENDLESS, adversary=adversary)
    assert (moved.boosting.steps, moved.X.tolist()) == (3, [0.75, 0.75, 2.25, 2.25])


def test_an_adversary_of_ones_own_gets_copies_and_a_resolved_budget():
    X, seen = np.arange(8.0).reshape(2, 2, 2), {}

    def own(X, y, sample_weight, budget):
        seen.update(y=y.tolist(), weight=sample_weight.tolist(), budget=budget)
        X += 100
        return X

    moved = blunt.attack(
        X, ["b", "a"], blunt.Budget(0.5, norm="linf", scale="range"), adversary=own
    )
    budget = blunt.Budget(0.5, norm="linf", scale=[4] * 4)
    assert seen == {"y": ["b", "a"], "weight": [1, 1], "budget": budget}
    assert (moved.X == X + 2).all()
    assert X.max() == 7


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("radius", [0, 0.2, 1.5])
def test_monge_on_many_classes_never_rises_and_stays_above_its_bound(norm, radius, monkeypatch):
    X, y = blobs(4, [25, 11, 18, 30])
    costs = [mean_cost(X, y)]
    for rounds in (1, 2, 3, 12):
        monkeypatch.setattr(monge, "_MAX_PLANS", rounds)
        moved = blunt.attack(X, y, blunt.Budget(radius, norm=norm))
        costs.append(mean_cost(moved.X, y))
        assert moved.cost == pytest.approx(costs[-1])
    assert all(later <= earlier * (1 + 1e-9) for earlier, later in pairwise(costs))
    assert moved.cost_bound == pytest.approx(mean_cost(X, y, norm=norm, radius=radius), abs=1e-9)
    assert moved.cost_bound <= moved.cost
    assert oracles.move_lengths(X, moved, norm).max() <= radius * (1 + 1e-12)
    assert blunt.wasserstein(X, y) ** 2 == pytest.approx(costs[0])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: blunt.Mixup("middle"), "'middle'"),
        (lambda: blunt.Mixup(strength=2), "strength"),
        (lambda: blunt.MMD("poly"), "'poly'"),
        (lambda: blunt.MMD(steps=0), "steps"),
        (lambda: blunt.Boosted(blunt.Mixup(), delta=0), "delta"),
        (lambda: blunt.Boosted(blunt.Mixup(), delta=1), "3 classes"),
        (lambda: blunt.Monge(split=True), "only for two classes"),
        (lambda: blunt.Monge, r"blunt.Monge\(\)"),
        (lambda: lambda X, *_: X[1:], "shape"),
        (lambda: lambda X, *_: X + np.nan, "row 0"),
    ],
)
def test_bad_adversaries(make, message):
    with pytest.raises(ValueError, match=message):
        blunt.attack([0, 1, 2], [0, 1, 2], ENDLESS, adversary=make())
