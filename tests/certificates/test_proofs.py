import contextlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from problems import blobs

import blunt
from blunt.certificates import checker

X, Y = blobs(0, [14, 19])
BUDGET = blunt.Budget(0.15, scale="range")
STORED = Path(__file__).parents[1] / "stored"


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
        ("version", 5, "upgrade"),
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


def table_problem(seed):
    rng = np.random.default_rng(seed)
    names = [[3, 0, 1, 2, 9], list("abcde"), ["1", "2", "3", "4", "0"]][seed % 3]
    X = pd.DataFrame(rng.integers(3, size=(12, 5)), columns=names).astype({names[4]: "category"})
    roles = ["frozen", "free", "ignore", "increase_only", "decrease_only", "integer"]
    options = {role: [names[k]] for k, role in enumerate(rng.permutation(roles)[:4])}
    radius = dict(zip(names[:4], rng.choice([0, 1, 1.5], 4).tolist(), strict=True))
    options |= {"movers": [1] if seed % 2 else None, "bounds": (0, 2) if seed % 4 else None}
    return X, np.arange(12) % 2, blunt.Budget(radius if seed % 5 else 1, norm="linf", **options)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(30))
def test_an_honest_proof_gives_a_budget_that_floor_accepts(seed, tmp_path):
    X, y, budget = table_problem(seed)
    best = blunt.floor(X, y, budget, loss="zero-one")
    best.save(tmp_path / "proof.npz")
    claim = blunt.verify(tmp_path / "proof.npz", X, y)
    assert claim.lower == pytest.approx(best.lower, abs=1e-9)
    assert blunt.floor(X, y, claim.budget, loss="zero-one").lower == pytest.approx(
        best.lower, abs=1e-4
    )


def test_a_file_without_a_header_verifies(run):
    Path("d.csv").write_text("0,1,7,3\n1,1,9,3\n0,5,8,4\n1,9,8,4\n")
    made = run("floor d.csv --label 0 --free 2 --budget 0.1 --proof p.npz --json").json
    assert run("verify p.npz d.csv --json").json["lower"] == pytest.approx(made["lower"]) != 0


ODD_FIELDS = [
    *(
        None,
        True,
        False,
        0,
        1,
        -1,
        2,
        0.5,
        1e308,
        10**400,
        float("nan"),
        float("inf"),
        "",
        "0",
        "a",
    ),
    *([], {}, [None], [True], [0], [1], [-1], [99], [0.0], ["0"], ["a"], [[0]], [0, 0], {"0": 0}),
    *([each] * 5 for each in (0, 1, 0.5, None, True, "1", [1], float("nan"))),
]
ODD_ARRAYS = [
    *(np.array(each) for each in (0, 0.5, "a", b"a", True, [], [[]], ["a"], "[" * 10**5, "null")),
    *(np.zeros((0, 2), dtype=dtype) for dtype in (int, float, "M8[s]", [("a", int)])),
]
RETYPED = [bool, np.int8, np.uint64, np.float32, np.longdouble, complex, str, ">f8", object]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(6))
def test_no_field_of_another_type_or_shape_proves_a_false_claim(seed, tmp_path):
    X, y, budget = table_problem(seed)
    path, lipschitz = tmp_path / "proof.npz", [None, 1][seed % 2]
    blunt.floor(X, y, budget, loss="zero-one", lipschitz=lipschitz).save(path)
    honest = dict(np.load(path))
    claim, forgeries = json.loads(str(honest["claim"])), []
    for value in ODD_FIELDS:
        claims = [claim | {key: value} for key in claim]
        claims += [claim | {"table": claim["table"] | {key: value}} for key in claim["table"]]
        forgeries += [{"claim": np.array(json.dumps(each))} for each in claims]
    for name, array in honest.items():
        shapes = [array[None], array[..., None], array.ravel()[:1], np.tile(array, 2), array.T]
        types = [array.astype(dtype) for dtype in RETYPED if array.dtype.kind != "U"]
        forgeries += [{name: each} for each in ODD_ARRAYS + shapes + types]
    floors, accepted = {}, 0
    for forgery in forgeries:
        members = honest | forgery
        with contextlib.suppress(ValueError, TypeError):
            members["seal"] = forgery.get("seal", np.array(checker.seal(members)))
        np.savez(path, **members)
        try:
            found = blunt.verify(path, X, y)
        except blunt.ProofError:
            continue
        terms = repr((found.budget, found.slack, found.loss, found.lipschitz))
        if terms not in floors:
            floors[terms] = blunt.floor(
                X, y, found.budget, loss=found.loss, lipschitz=found.lipschitz
            ).upper
        assert found.lower <= floors[terms] + 1e-9, forgery
        accepted += 1
    assert 0 < accepted < len(forgeries) / 4


def test_no_flipped_bit_gives_another_error(proof):
    whole, rejected = proof.read_bytes(), 0
    for place in [*range(200), *range(len(whole) - 400, len(whole))]:
        proof.write_bytes(whole[:place] + bytes([whole[place] ^ 128]) + whole[place + 1 :])
        try:
            blunt.verify(proof, X, Y)
        except blunt.ProofError:
            rejected += 1
    assert rejected > 300
