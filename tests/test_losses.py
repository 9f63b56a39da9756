import pickle

import numpy as np
import oracles
import pytest
from problems import LOSSES
from scipy.special import expit, ndtr

import blunt

P, SCORES = np.linspace(0.01, 0.99, 50), np.linspace(-6, 6, 49)
SKEWED = blunt.ProperLoss(lambda q: q**0.5 * (1 - q), name="skewed")


@pytest.mark.parametrize("name", LOSSES)
def test_closed_forms_agree_with_the_bayes_risk_alone(name):
    built_in, derived = blunt.proper_loss(name), blunt.ProperLoss(oracles.RISKS[name])
    for loss in (built_in, derived):
        assert loss.symmetric
        assert loss.blunt_loss == pytest.approx(oracles.RISKS[name](0.5))
        assert loss.blunt_output() == pytest.approx(0, abs=1e-9)
        for sign in (1, -1):
            expected = oracles.MARGIN_LOSSES[name](sign * SCORES)
            np.testing.assert_allclose(loss.canonical(sign, SCORES), expected, atol=1e-10)
    np.testing.assert_allclose(derived.score(P), built_in.score(P), atol=1e-7)
    assert pickle.loads(pickle.dumps(built_in)) is built_in


@pytest.mark.parametrize("loss", [*map(blunt.proper_loss, LOSSES[:3]), SKEWED])
def test_telling_the_truth_is_best(loss):
    expected = P[:, None] * loss.composite(1, P) + (1 - P[:, None]) * loss.composite(0, P)
    assert (expected.argmin(axis=1) == np.arange(len(P))).all()
    np.testing.assert_allclose(expected.diagonal(), loss.bayes_risk(P), atol=1e-9)
    np.testing.assert_allclose(loss.probability(loss.score(P)), P, atol=1e-6)


def test_links():
    square = blunt.proper_loss("square")
    np.testing.assert_allclose(square.composite(1, SCORES, "logit"), (1 - expit(SCORES)) ** 2)
    np.testing.assert_allclose(square.composite(0, SCORES, "probit"), ndtr(SCORES) ** 2, atol=1e-15)
    for link in ("identity", "logit", "probit", "cloglog", blunt.Link(np.square, np.sqrt)):
        assert square.composite(1, square.blunt_output(link), link) == pytest.approx(0.25)
    assert not SKEWED.symmetric
    assert SKEWED.blunt_output() == pytest.approx(0.5**0.5 / 2)


def test_a_risk_that_is_undefined_at_the_ends_takes_its_limits():
    entropy = blunt.ProperLoss(lambda q: -q * np.log(q) - (1 - q) * np.log(1 - q))
    np.testing.assert_allclose(entropy.bayes_risk([0, 1]), 0, atol=1e-14)


@pytest.mark.parametrize(
    ("risk", "message"),
    [
        (lambda q: q**2, "not concave"),
        (lambda q: (q * (1 - q)) ** 2, "not concave"),
        (lambda q: q * (1 - q) + 1e-4 * np.sin(200 * q) ** 2, "not concave"),
        (lambda q: q * (1 - q) - 0.1, "positive"),
        (lambda q: min(q, 1 - q), "numpy.vectorize"),
        (lambda q: np.log(q), "finite"),
    ],
)
def test_risks_of_no_proper_loss_are_refused(risk, message):
    with pytest.raises(ValueError, match=message):
        blunt.ProperLoss(risk)


def test_a_built_in_name_cannot_be_borrowed():
    with pytest.raises(ValueError, match="built-in"):
        blunt.ProperLoss(lambda q: 9 * q * (1 - q), name="log")


def test_a_derivative_is_checked_against_the_risk():
    assert blunt.ProperLoss(lambda q: q - q**2, derivative=lambda q: 1 - 2 * q).score(0.75) == 0.5
    with pytest.raises(ValueError, match="its sign"):
        blunt.ProperLoss(lambda q: q - q**2, derivative=lambda q: 2 * q - 1)
