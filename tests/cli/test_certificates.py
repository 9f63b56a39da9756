from pathlib import Path

import numpy as np
import oracles
import pandas as pd
import pytest
from problems import blobs

from blunt.certificates.wording import down, up

X, Y = blobs(0, [8, 8], columns=2)
FILE = "in.csv --label kind --classes a,b"


@pytest.fixture(autouse=True)
def table(run):
    rows = pd.DataFrame(np.r_[[[9, 9]], X], columns=["p", "q"])
    rows.assign(kind=np.array(list("abc"))[np.r_[2, Y]]).to_csv("in.csv", index=False)


def exact(loss, radius, K=None, rows=X):
    return oracles.floor(rows, Y, None, oracles.RISKS[loss], norm="l2", radius=radius, K=K)


def test_floor_then_verify_with_no_flags(run):
    found = run(f"floor {FILE} --budget 0.4 --lipschitz 2 --proof p.npz --json").json
    assert found["lower"] == pytest.approx(exact("log", 0.4, 2), abs=1e-4)
    assert found["tight"]
    assert run("verify p.npz in.csv --json").json["lower"] == pytest.approx(found["lower"])
    assert "2-Lipschitz" in run("verify p.npz in.csv").out
    Path("other.csv").write_text(Path("in.csv").read_text().replace(",a", ",b", 1))
    rejected = run("verify p.npz other.csv")
    assert (rejected.status, rejected.out) == (1, "")
    assert "other rows" in rejected.err
    assert run("verify missing.npz in.csv").refused("missing.npz")


def test_the_ceiling_and_the_conflicts_name_rows_of_the_file(run):
    out = run(f"floor {FILE} --budget 0.4 --loss zero-one --margins m.csv").out
    assert f"accuracy is at most {100 - 100 * exact('zero-one', 0.4):.2f}%" in out
    margins = pd.read_csv("m.csv", dtype={"partners": str}).dropna()
    assert len(margins) > 0
    for row, partners in zip(margins.source, margins.partners, strict=True):
        for partner in map(int, partners.split()):
            assert Y[row - 1] != Y[partner - 1]
            assert np.linalg.norm(X[row - 1] - X[partner - 1]) <= 0.8


def test_no_ceiling_is_claimed_for_a_finite_k(run):
    assert "accuracy is" not in run(f"floor {FILE} --budget 0.4 --loss zero-one --lipschitz 1").out


def test_curve(run):
    found = run(f"curve {FILE} --budgets 0.2,0.6 --epsilon 0.1 --json").json
    assert found["lower"] == pytest.approx([exact("log", 0.2), exact("log", 0.6)], abs=1e-4)
    assert f"{found['touch_radius']:.6g}" in run(f"curve {FILE} --budgets 0.2").out


def test_bound(run):
    found = run(f"bound {FILE} --budget 0.3 --lipschitz 0.5 --json").json
    assert 0 < found["lower"] <= exact("log", 0.3, 0.5)
    assert "all of the losses" in run(f"bound {FILE} --budget 1 --kernel rbf --loss log,square").out


def test_attack_certifies_the_rows_it_wrote(run):
    found = run(f"attack {FILE} --budget 0.3 --lipschitz 1 -o out.csv --json").json
    rows = pd.read_csv("out.csv")[["p", "q"]].to_numpy()
    assert found["floor"]["lower"] == pytest.approx(exact("log", 0, 1, rows), abs=1e-4)
    w1 = oracles.transport_cost(rows, Y, power=1)
    assert found["bound"]["lower"] == pytest.approx(np.log(2) - w1 / 4)
    assert down(found["floor"]["lower"]) in run(f"attack {FILE} --budget 0.3 --lipschitz 1").out


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("floor --budget 1 --loss hinge", ["'hinge'"]),
        ("floor --budget 1 --margins in.csv", ["is the input"]),
        ("bound --budget 1", ["--lipschitz", "--kernel"]),
        ("curve --budgets 1;2", ["--budgets"]),
        ("curve --budgets 1 --epsilon 1e-9", ["tol="]),
    ],
)
def test_refusals(run, command, words):
    assert run(f"{command} {FILE}").refused(*words)


def test_figures_are_rounded_to_the_safe_side():
    assert (down(0.1234569), up(0.1234561)) == ("0.123456", "0.123457")
    assert down(0.135 - 1e-14) == up(0.135 + 1e-14) == "0.135000"
