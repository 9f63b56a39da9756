"""Floors when one class moves, against a list of every point that each row can reach."""

import json
from itertools import product

import numpy as np
import oracles
import pandas as pd
import pytest
from problems import LOSSES
from sklearn.linear_model import LogisticRegression

import blunt
from blunt.certificates import checker

NUMBERS = list("abc")
GRID = range(5)
ORDERS = {"l0": 0, "l1": 1, "l2": 2, "linf": np.inf}


def random_rows(rng, count, classes):
    table = pd.DataFrame(rng.choice(GRID, (count, 3)), columns=NUMBERS)
    return table, rng.permutation(np.arange(count) % classes)


def reachable(row, norm, radius):
    points = np.array(list(product(GRID, repeat=3)))
    lengths = np.linalg.norm(points - row, ord=ORDERS[norm], axis=1)
    return {tuple(point) for point in points[lengths <= radius]}


def floor_of_sets(sets, y, loss):
    gaps = np.array([[float(mine.isdisjoint(theirs)) for theirs in sets] for mine in sets])
    return oracles.floor_of_gaps(gaps, y, None, oracles.RISKS[loss], None)


def claim_in(path):
    with np.load(path) as archive:
        return json.loads(str(archive["claim"]))


def forge(path, change):
    """Change the claim, and seal it again."""
    with np.load(path) as archive:
        members = dict(archive)
    claim = claim_in(path)
    change(claim)
    members["claim"] = np.array(json.dumps(claim))
    members["seal"] = np.array(checker.seal(members))
    np.savez(path, **members)


@pytest.mark.parametrize("seed", range(12))
def test_whole_steps_in_l1_and_l2(seed, tmp_path):
    rng = np.random.default_rng(seed)
    norm = ["l1", "l2"][seed % 2]
    loss = LOSSES[seed // 2 % 4]
    radius = float(rng.choice([1, 2**0.5, 1.9, 2, 2.5]))
    table, y = random_rows(rng, 24, classes=3 if seed % 3 == 0 else 2)
    sets = [
        reachable(row, norm, radius if label == 1 else 0)
        for row, label in zip(table.to_numpy(), y, strict=True)
    ]
    budget = blunt.Budget(radius, norm=norm, integer=True, movers=[1])
    best = blunt.floor(table, y, budget, loss=loss, tol=1e-6)
    assert best.lower == pytest.approx(floor_of_sets(sets, y, loss), abs=2e-5)
    assert best.tight == (y.max() == 1)
    best.save(tmp_path / "proof.npz")
    assert blunt.verify(tmp_path / "proof.npz", table, y).lower == pytest.approx(best.lower)


def test_a_score_under_whole_steps_has_a_ceiling():
    table, y = random_rows(np.random.default_rng(0), 40, classes=2)
    budget = blunt.Budget(1.5, integer=True, movers=[1])
    result = blunt.robust_score(LogisticRegression().fit(table, y), table, y, budget)
    floor = blunt.floor(table, y, budget, loss="zero-one")
    assert result.score <= result.ceiling == pytest.approx(1 - floor.lower, abs=1e-4)
    assert result.ceiling < 0.9


def test_whole_steps_need_one_mover_and_no_lipschitz_constant(tmp_path):
    # One step each would leave these rows apart, though they are less than two radii apart.
    X, y = np.array([[0, 0], [3, 0]]), [0, 1]
    with pytest.raises(ValueError, match="name one class in movers"):
        blunt.floor(X, y, blunt.Budget(1.6, integer=True))
    with pytest.raises(ValueError, match="leave out lipschitz"):
        blunt.floor(X, y, blunt.Budget(1.6, integer=True, movers=[1]), lipschitz=1)

    path = tmp_path / "proof.npz"
    forgeries = [
        ({}, None, "just one class"),
        ({"movers": [1]}, 1, "no Lipschitz constant"),
    ]
    for options, lipschitz, reason in forgeries:
        budget = blunt.Budget(1.6, frozen=[1], **options)
        blunt.floor(X, y, budget, lipschitz=lipschitz).save(path)
        assert claim_in(path)["version"] == 3
        forge(path, lambda claim: claim["table"].update(integer=[0]))
        with pytest.raises(blunt.ProofError, match="version 4"):
            blunt.verify(path, X, y)
        forge(path, lambda claim: claim.update(version=4))
        with pytest.raises(blunt.ProofError, match=reason):
            blunt.verify(path, X, y)
