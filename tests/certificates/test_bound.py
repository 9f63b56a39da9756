import numpy as np
import oracles
import pytest
from problems import LOSSES, blobs
from scipy.special import ndtr
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, log_loss
from sklearn.metrics.pairwise import pairwise_kernels

import blunt
from blunt.pairwise import scan


@pytest.mark.parametrize("models", [blunt.Lipschitz(1), blunt.RKHSBall("linear", 1)])
def test_the_slides_constant_would_give_a_false_certificate(models):
    # Rows at ±0.1 and the model f(x) = x, which is in both classes.
    true_loss = np.log1p(np.exp(-0.1))
    found = blunt.bound([-0.1, 0.1], [0, 1], models)
    by_the_slides = np.log(2) - (found.distance / 4) / 2
    assert (found.lower, true_loss, by_the_slides) == pytest.approx(
        (0.64315, 0.64440, 0.66815), abs=1e-5
    )


@pytest.mark.parametrize("kernel", ["linear", "rbf", "laplacian"])
def test_mmd_is_attained_by_the_witness_and_never_beaten(kernel, monkeypatch):
    monkeypatch.setattr(scan, "_TILE_SIDE", 16)
    X, y = blobs(0, [31, 52])
    weight = np.random.default_rng(0).exponential(size=len(y))
    within = weight / np.bincount(y, weight)[y]
    signed, gram = within * (2 * y - 1), pairwise_kernels(X, metric=kernel)
    mmd = (signed @ gram @ signed) ** 0.5
    found = blunt.bound(X + 1e6, y, blunt.RKHSBall(kernel, 0.3), sample_weight=weight)
    assert found.distance == pytest.approx(mmd, rel=1e-8)
    assert found.beta == pytest.approx(0.3 * mmd / 2)
    witness_loss = within @ np.logaddexp(0, -(2 * y - 1) * 0.3 * (gram @ signed) / mmd) / 2
    assert found.lower <= witness_loss < found.lower + 0.05


def test_the_lipschitz_bound_is_for_the_balanced_loss():
    X, y = blobs(1, [99, 1])
    found = blunt.bound(X, y, blunt.Lipschitz(0.2))
    w1 = oracles.transport_cost(X, y, power=1)
    assert found.lower == pytest.approx(np.log(2) - 0.2 * w1 / 4)
    assert found.epsilon == pytest.approx(0.2 * w1 / (4 * np.log(2)))
    assert (found.balanced, found.prior) == (True, 0.5)
    assert found.baseline == pytest.approx(0.056, abs=1e-4)
    hopeless = blunt.bound(X, y, blunt.Lipschitz(100))
    assert (hopeless.lower, hopeless.epsilon) == (0, 1)


@pytest.mark.parametrize("prior", [None, 0.5, 0.1])
def test_given_models_never_beat_their_bound(prior):
    X, y = blobs(2, [70, 30], apart=0.5)
    y = np.array(["ham", "spam"])[y]
    spam = y == "spam"
    weight = None if prior is None else np.where(spam, prior / 30, (1 - prior) / 70)
    linear = [LogisticRegression(C=C).fit(X, y) for C in (0.01, 1)]
    forest = RandomForestClassifier(3, random_state=0).fit(X[::2], y[::2])
    for models in (linear, [*linear, forest]):
        for loss, metric in (("log", log_loss), ("square", brier_score_loss)):
            losses = [metric(spam, m.predict_proba(X)[:, 1], sample_weight=weight) for m in models]
            assert blunt.bound(X, y, models, loss=loss, prior=prior).lower <= min(losses)
    gains = [np.average((2 * spam - 1) * m.decision_function(X), weights=weight) for m in linear]
    for link in (None, "logit", "canonical"):
        assert blunt.bound(X, y, linear, prior=prior, link=link).beta == pytest.approx(max(gains))


def test_a_function_with_a_link():
    X, y = blobs(3, [20, 20], columns=1)
    found = blunt.bound(X, y, [lambda rows: rows[:, 0]], loss="square", link="probit")
    assert found.beta == pytest.approx(np.mean((2 * y - 1) * (2 * ndtr(X[:, 0]) - 1)))
    with pytest.raises(ValueError, match="not probabilities"):
        blunt.bound(X, y, [lambda rows: rows[:, 0]])


def test_a_loss_that_is_not_zero_at_the_ends():
    loss = blunt.ProperLoss(lambda q: 0.01 + 0.02 * q + q * (1 - q))
    X, y = blobs(3, [20, 35])
    found = blunt.bound(X, y, blunt.Lipschitz(0.1), loss=loss)
    assert found.beta == pytest.approx(0.05 * oracles.transport_cost(X, y, power=1) + 0.04)
    exact = blunt.floor(X, y, blunt.Budget(0), loss=loss, lipschitz=0.1, balanced=True)
    assert 0 < found.lower <= exact.lower


def test_one_data_set_defeats_a_set_of_losses_at_the_smallest_blunt_loss():
    X, y = blobs(4, [20, 30])
    joint = blunt.bound(X, y, blunt.Lipschitz(0.2), loss=LOSSES)
    each = [blunt.bound(X, y, blunt.Lipschitz(0.2), loss=loss) for loss in LOSSES]
    assert (joint.loss, joint.epsilon) == ("square", max(found.epsilon for found in each))
    with pytest.raises(ValueError, match="not symmetric"):
        blunt.bound(X, y, blunt.Lipschitz(1), loss=["log", blunt.ProperLoss(lambda q: q - q**3)])


def test_the_best_of_several_attacks_uses_their_weights_and_units():
    X, y = blobs(5, [12, 31])
    budget = blunt.Budget(0.05, scale="range")
    split = blunt.attack(X, y, budget, adversary=blunt.Monge(split=True))
    idle = blunt.attack(X, y, blunt.Budget(0, scale="range"))
    found = blunt.best_bound([idle, split], blunt.Lipschitz(1))
    w1 = oracles.transport_cost(split.X / np.ptp(X, axis=0), split.y, split.weight, power=1)
    assert (found.best, found.distance) == (1, pytest.approx(w1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: blunt.Lipschitz(-1), "constant K"),
        (lambda: blunt.RKHSBall("poly", 1), "'poly'"),
        (lambda: blunt.bound([0, 1], [0, 1], []), "empty"),
        (lambda: blunt.bound([0, 1], [0, 1], 2.0), "predict_proba"),
        (lambda: blunt.bound([0, 1], [0, 1], blunt.Lipschitz(1), prior=0.2), "blunt.floor"),
        (
            lambda: blunt.bound([[0], [1]], [0, 1], [LogisticRegression().fit([[0], [1]], [1, 2])]),
            "same labels",
        ),
    ],
)
def test_bad_options(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("seed", range(20))
def test_weighted_classes_that_meet_entirely(seed):
    X, y = blobs(seed, [25, 35])
    weight = np.random.default_rng(seed).random(60)
    for adversary in (blunt.Monge(split=True), blunt.Worst(balanced=True, tol=1e-7)):
        moved = blunt.attack(X, y, blunt.Budget(99), adversary=adversary, sample_weight=weight)
        assert blunt.best_bound([moved], blunt.Lipschitz(1)).lower == pytest.approx(np.log(2), 1e-4)
