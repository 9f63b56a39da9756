import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from problems import blobs

import blunt
from blunt.certificates import checker

X, Y = blobs(0, [14, 19])
BUDGET = blunt.Budget(0.15, scale="range")
STORED = Path(__file__).parent / "stored"


@pytest.fixture
def proof(tmp_path):
    blunt.floor(X, Y, BUDGET).save(tmp_path / "proof.npz")
    return tmp_path / "proof.npz"


def alter(path, field, change, reseal):
    with np.load(path) as archive:
        members = dict(archive)
    claim = json.loads(str(members["claim"]))
    holder = members if field in members else claim
    holder[field] = change(holder[field]) if callable(change) else change
    if field != "claim":
        members["claim"] = np.array(json.dumps(claim))
    if reseal:
        members["seal"] = np.array(checker.seal(members))
    np.savez(path, **members)


def with_first(value):
    def change(array):
        array.flat[0] = value
        return array

    return change


def test_the_claim_comes_back_in_full(tmp_path):
    best = blunt.floor(X, Y, BUDGET, loss="square", lipschitz=3, balanced=True)
    best.save(tmp_path / "proof")
    claim = blunt.verify(tmp_path / "proof", X.tolist(), np.array(["b", "a"])[Y])
    assert claim.lower == pytest.approx(best.lower, abs=1e-12)
    assert (claim.loss, claim.lipschitz, claim.budget, claim.slack) == ("square", 3, BUDGET, 0)
    assert claim.weighting == "balanced"
    np.testing.assert_allclose(claim.weight, 0.5 / np.bincount(Y)[Y])


@pytest.mark.parametrize(
    ("field", "change", "reason"),
    [
        ("lower", lambda value: value + 1e-6, "claims"),
        ("lower", float("nan"), "claims"),
        ("lower", "high", "malformed"),
        ("loss", "square", "claims"),
        ("loss", "mine", "not built in"),
        ("lipschitz", -1, "Lipschitz"),
        ("lipschitz", float("nan"), "Lipschitz"),
        ("radius", 0.1, "cannot meet"),
        ("radius", float("inf"), "radius"),
        ("slack", 0.01, "slack"),
        ("norm", "l1", "cannot meet"),
        ("norm", "l7", "norm"),
        ("scale", "std", "units"),
        ("scale", None, "units"),
        ("data", "0" * 64, "other rows"),
        ("format", "other", "not a proof"),
        ("version", 3, "upgrade"),
        ("positive_row", 99, "malformed"),
        ("units", lambda units: units * 2, "units"),
        ("units", with_first(np.nan), "units"),
        ("weight", lambda weight: weight * 2, "sum to 1"),
        ("weight", with_first(-0.1), "weights"),
        ("weight", lambda weight: weight[1:], "weights"),
        ("weight", lambda weight: np.eye(len(weight))[0], "more mass than it weighs"),
        ("mass", with_first(np.nan), "not finite"),
        ("mass", with_first(-1e-9), "negative"),
        ("mass", with_first(0.5), "more mass than it weighs"),
        ("mass", lambda mass: mass[1:], "missing"),
        ("mass", lambda mass: mass / 2, "claims"),
        ("pairs", with_first(-1), "does not exist"),
        ("pairs", with_first(len(Y)), "does not exist"),
        ("pairs", with_first(np.argmax(Y)), "same label"),
        ("pairs", lambda pairs: pairs + 0.5, "not pairs"),
        ("pairs", lambda pairs: pairs.ravel(), "not pairs"),
        ("claim", np.array("[]"), "malformed"),
        ("claim", np.array("{}"), "no field"),
    ],
)
def test_a_forgery_is_rejected_even_with_a_fresh_seal(proof, field, change, reason):
    alter(proof, field, change, reseal=True)
    with pytest.raises(blunt.ProofError, match=reason):
        blunt.verify(proof, X, Y)


@pytest.mark.parametrize(
    ("field", "change"),
    [("radius", 0.2), ("lipschitz", 5), ("reading", {"label": "y"}), ("seal", np.array("x"))],
)
def test_an_edit_that_leaves_a_true_claim_is_noticed(proof, field, change):
    alter(proof, field, change, reseal=False)
    with pytest.raises(blunt.ProofError, match="changed after"):
        blunt.verify(proof, X, Y)


def test_a_larger_k_cannot_be_claimed(tmp_path):
    blunt.floor(X, Y, BUDGET, lipschitz=1).save(tmp_path / "proof.npz")
    alter(tmp_path / "proof.npz", "lipschitz", 2, reseal=True)
    with pytest.raises(blunt.ProofError, match="claims"):
        blunt.verify(tmp_path / "proof.npz", X, Y)


def test_truncated_and_pickled_files_are_rejected(proof):
    whole = proof.read_bytes()
    for length in range(0, len(whole), 97):
        proof.write_bytes(whole[:length])
        with pytest.raises(blunt.ProofError, match="not a whole"):
            blunt.verify(proof, X, Y)
    np.savez(proof, claim=np.array({}, dtype=object))
    with pytest.raises(blunt.ProofError, match="cannot be read"):
        blunt.verify(proof, X, Y)


@pytest.mark.parametrize(
    ("rows", "labels"),
    [(np.nextafter(X, 9), Y), (X[::-1], Y[::-1]), (X[1:], Y[1:]), (X, np.r_[1 - Y[0], Y[1:]])],
)
def test_other_data_are_rejected(proof, rows, labels):
    with pytest.raises(blunt.ProofError, match="other rows or labels"):
        blunt.verify(proof, rows, labels)


def test_a_loss_of_ones_own_must_be_the_same(tmp_path):
    own = blunt.ProperLoss(lambda q: q - q**3)
    blunt.floor(X, Y, BUDGET, loss=own).save(tmp_path / "proof.npz")
    assert blunt.verify(tmp_path / "proof.npz", X, Y, loss=own).positive == 1
    with pytest.raises(blunt.ProofError, match="other class as positive"):
        blunt.verify(tmp_path / "proof.npz", X, 1 - Y, loss=own)
    for other in (None, "log", blunt.ProperLoss(lambda q: q - q**2)):
        with pytest.raises(blunt.ProofError):
            blunt.verify(tmp_path / "proof.npz", X, Y, loss=other)


def test_a_version_1_proof_still_opens(run):
    claim = run(f"verify {STORED / 'proof-v1.npz'} {STORED / 'proof-v1.csv'} --json").json
    # One of the three pairs can meet, and costs a coin toss.
    assert claim["lower"] == pytest.approx(np.log(2) / 3, abs=1e-4)
    assert claim["budget"] == {"radius": 0.1, "norm": "linf", "scale": "range"}


def test_verifying_imports_no_solver():
    files = [str(STORED / name) for name in ("proof-v1.npz", "proof-v1.csv")]
    command = [sys.executable, "-X", "importtime", "-m", "blunt", "verify", *files]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "blunt.certificates.checker" in imported
    assert not imported & {"numba", "ot", "blunt.solvers", "scipy.optimize"}


def test_units_cannot_make_different_rows_meet(tmp_path):
    rows, path = np.array([[0, 0], [1e-16, 0], [0, 1]]), tmp_path / "proof.npz"
    assert blunt.floor(rows, [0, 1, 1], blunt.Budget(0, scale=[1e308, 1])).lower == 0
    blunt.floor(rows, [0, 1, 1], blunt.Budget(1e-16, scale=[1, 1])).save(path)
    for field, value in (("radius", 0), ("slack", 0), ("units", np.array([1e308, 1]))):
        alter(path, field, value, reseal=True)
    with pytest.raises(blunt.ProofError, match="cannot meet"):
        blunt.verify(path, rows, [0, 1, 1])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"frozen": [0]}, "cannot meet"),
        ({"share": [0.1, 1, 1]}, "cannot meet"),
        ({"share": [9, 1, 1]}, "malformed"),
        ({"staying": [0, 1, 2, 3, 4, 5]}, "cannot"),
        ({"increase_only": [0, 1, 2]}, "cannot meet"),
        ({"integer": [0]}, "not whole"),
        ({"text": [0]}, "as text"),
        ({"ignore": [0]}, "other rows"),
        ({"high": [0, 0, 0]}, "outside its bounds"),
    ],
)
def test_a_tighter_budget_cannot_be_claimed(tmp_path, change, reason):
    path = tmp_path / "proof.npz"
    blunt.floor(X, Y, blunt.Budget(1.2, norm="linf", movers=[1])).save(path)
    alter(path, "table", lambda table: table | change, reseal=True)
    with pytest.raises(blunt.ProofError, match=reason):
        blunt.verify(path, X, Y)
