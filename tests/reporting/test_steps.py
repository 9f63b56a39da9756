"""Runs every command and every piece of code on a page, and holds it to what the page promised."""

import base64
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pages import cells, soup_of
from sklearn.linear_model import LogisticRegression

import blunt

pytestmark = pytest.mark.filterwarnings("ignore::blunt.errors.InputWarning")

BUDGET_FILE = """
norm = "linf"
radius = {loud = [0.6, 0.5], quiet = 0.05}
ignore = ["key"]
bounds = {quiet = [-100, inf]}
"""
TAKEN_NAMES = ("hardened.txt", "frozen.html", "attacker.toml")


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    """Drawing is most of a small page's time, and test_report.py covers it."""
    monkeypatch.setattr("blunt.reporting.page.all_figures", lambda found: {})


def table(negatives, positives, seed=0):
    """A small shift of `loud` changes its meaning. `quiet` says less, but is hard to move."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat([0, 1], [negatives, positives]))
    loud = y + rng.normal(0, 0.1, len(y))
    loud[:2] = -20, 20
    quiet = 3.5 * y + rng.normal(size=len(y))
    return pd.DataFrame({"loud": loud, "quiet": quiet}), np.where(y, "bad", "ok")


def write(X, y):
    X.assign(key=[f"k{k}" for k in range(len(y))], kind=y).to_csv("in.csv", index=False)


def code_on(html):
    """Each block of code by its id. The page's proof is saved, as its link would."""
    soup = soup_of(html)
    proof = soup.find("a", download=True)["href"].split(",")[1]
    Path("proof.npz").write_bytes(base64.b64decode(proof))
    return {block["id"]: block.text for block in soup("pre")}


def follow(run, commands):
    """The figures of the last command."""
    *earlier, last = (line.removeprefix("blunt ") for line in commands.splitlines())
    for line in earlier:
        assert run(line).status == 0
    return run(last if "--json" in last else f"{last} --json").json


@pytest.mark.parametrize(
    ("sizes", "flags"),
    [
        ((100, 100), ""),
        ((570, 60), ""),
        ((100, 100), "--budget-file budget.toml"),
        ((150, 50), "--balanced --norm l2 --budget 0.6 --random-state 3"),
    ],
    ids=["balanced", "rare", "budget file", "equal weights"],
)
def test_commands_keep_the_pages_promises(run, sizes, flags):
    write(*table(*sizes))
    Path("budget.toml").write_text(BUDGET_FILE)
    for name in TAKEN_NAMES:
        Path(name).write_text("mine")
    page = run(f"report in.csv --label kind {flags} --json").json
    html = Path("report.html").read_text("utf-8")
    code = code_on(html)
    assert list(code) == ["next", "freeze", "again", "check"]
    assert code["next"] == page["next_step"]
    is_recall = page["scoring"] == "recall"
    assert is_recall == (sizes[1] < sizes[0] / 9)

    trained = follow(run, code["next"])
    kept = trained["certified_recall" if is_recall else "certified"]
    clean = trained["clean_recall" if is_recall else "clean_score"]
    assert kept == pytest.approx(page["hardened_score"])
    assert f"has {clean:.1%} with no attack" in page["verdict"]
    if is_recall:
        assert (trained["max_fpr"], trained["pos_label"]) == (0.01, "bad")
        assert f"flags {trained['clean_fpr']:.1%} of the clean" in page["verdict"]
        assert "blunt_threshold" in Path("hardened-2.txt").read_text()

    frozen = follow(run, code["freeze"])
    assert frozen["scoring"] == page["scoring"]
    assert f"{frozen['model_score']:.1%}" == cells(soup_of(html), "columns")[1][1]

    claim = follow(run, code["check"])
    ceiling = claim["recall_ceiling"] if is_recall else 1 - claim["lower"]
    assert ceiling == pytest.approx(page["score_ceiling"], abs=1e-6)

    assert follow(run, code["again"])["verdict"] == page["verdict"]
    assert [Path(name).read_text() for name in TAKEN_NAMES] == ["mine"] * len(TAKEN_NAMES)


def test_a_model_that_holds_is_led_to_a_draft_and_then_to_a_stronger_attacker(run):
    write(*table(60, 60))
    flags = "--max-fpr 0.05 --pos-label bad --movers bad --norm linf --budget 0.05"
    first = run(f"report in.csv --label kind {flags} --json").json
    assert "holds" in first["verdict"]
    drafted = follow(run, first["next_step"])
    assert "recall of 'bad' at 5% false positives" in drafted["verdict"]
    assert "blunt budget" not in drafted["next_step"]

    frozen = run(f"report in.csv --label kind {flags} --frozen quiet --json").json
    stronger = follow(run, frozen["next_step"])["floor"]["budget"]
    assert stronger["radius"] > 0.05
    assert stronger["frozen"] == ["quiet"]


def executed(code, **names):
    """The names after the code has run, and the value of its last line if that is an expression."""
    names = {"blunt": blunt, **names}
    *earlier, last = code.splitlines()
    exec("\n".join([*earlier, last if " = " in last else f"value = {last}"]), names)
    return names


@pytest.mark.parametrize("spare_columns", [0, 6], ids=["short budget", "long budget"])
def test_python_keeps_the_pages_promises(tmp_path, monkeypatch, spare_columns):
    monkeypatch.chdir(tmp_path)

    def rows(size, seed):
        X, y = table(size, size, seed)
        return X.assign(**{f"spare{k}": 1.0 for k in range(spare_columns)}), y

    X, y = rows(100, seed=0)
    bounds = dict.fromkeys(X.columns, (-1000 / 3, np.inf))
    budget = blunt.Budget(0.95, norm="linf", bounds=bounds, movers=["bad"])
    model = LogisticRegression().fit(X.clip(-1, 2).assign(quiet=0), y)
    given = {"X": X, "y": y, "budget": budget, "model": model}
    page = blunt.report(X, y, budget, model=model, max_fpr=0.05)
    code = code_on(page.html)
    assert list(code) == ["next", "freeze", "again", "check"]
    assert max(map(len, code.values())) < 400

    after = executed(code["next"], **given)
    assert after["model"] is model
    new_X, new_y = rows(1000, seed=1)
    is_positive = new_y == "bad"
    low, high = page._findings.hardened.figure.interval
    assert low <= np.mean(after["hardened"].certify(new_X, new_y)[is_positive] > 0) <= high
    assert np.mean(after["hardened"].predict(new_X[~is_positive]) == "bad") < 0.1

    frozen = executed(code["freeze"], **given)["frozen_page"]
    assert f"{frozen.model_score:.1%}" == cells(soup_of(page.html), "columns")[1][1]
    assert executed(code["check"], **given)["value"] == pytest.approx(page.score_ceiling, abs=1e-6)
    assert executed(code["again"], **given)["value"].verdict == page.verdict


def test_no_advice_leads_to_a_model_that_guessing_beats():
    X, y = table(100, 100)
    model = LogisticRegression().fit(X, y)
    page = blunt.report(X, y, blunt.Budget(50, norm="linf"), model=model)
    assert re.search("Training for the attacker does not help.* Guessing gets 50.0%", page.verdict)
    soup = soup_of(page.html)
    assert not soup.select("#freeze")
    weaker = executed(soup.find(id="next").text, X=X, y=y, model=model)["weaker_page"]
    assert weaker.model_score > 0.7


def test_a_model_that_only_matches_the_larger_class_does_not_hold():
    X, y = table(140, 60)
    model = LogisticRegression(C=1e-9).fit(X, y)
    page = blunt.report(X, y, blunt.Budget(50, norm="linf"), model=model)
    assert page.verdict.startswith("Your model is hardly better than guessing")
    code = soup_of(page.html).find(id="next").text
    assert executed(code, X=X, y=y, model=model)["balanced_page"].model_score == pytest.approx(0.5)
