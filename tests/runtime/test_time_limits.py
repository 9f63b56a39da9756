"""Time limits for training and reports, and the log of long work."""

import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import SGDClassifier
from sklearn.tree import DecisionTreeClassifier

import blunt
from blunt._runtime import execution, progress
from blunt._runtime.execution import Execution
from blunt._runtime.pacing import alarm
from blunt.cli import console, heartbeat
from blunt.evasion import consistency

RNG = np.random.default_rng(0)
Y = np.arange(160) % 2
X = RNG.normal(size=(160, 3)) + 2 * Y[:, None]
BUDGET = blunt.Budget(0.2, norm="linf")
FLAGS = "rows.npz --norm linf --json"


def test_an_inner_call_keeps_to_the_outer_limit():
    with Execution.of(time_limit=5).applied():
        assert Execution.of().seconds_left() <= 5
        assert Execution.of(time_limit=100).seconds_left() <= 5
        assert Execution.of(time_limit=1).seconds_left() <= 1
    assert Execution.of().deadline is None


def test_a_share_that_runs_out_leaves_the_whole_unfinished():
    whole = Execution.of(time_limit=1000)
    with whole.applied():
        with execution.current().hurried(0.5).applied():
            pass
        assert whole.finished
        with execution.current().hurried(0).applied():
            pass
    assert not whole.finished
    assert Execution.of(time_limit=1000).finished


@pytest.mark.parametrize(
    "model",
    [
        blunt.TwoStageClassifier(DecisionTreeClassifier(random_state=0), BUDGET),
        blunt.RobustClassifier(DecisionTreeClassifier(random_state=0), BUDGET, rounds=10**4),
        blunt.RobustClassifier(SGDClassifier(random_state=0), BUDGET, rounds=10**6),
        blunt.CertifiedBoostingClassifier(BUDGET),
        blunt.CertifiedBoostingClassifier(blunt.Budget(0.2, norm="l1")),
    ],
)
def test_training_without_time_still_gives_a_model(model):
    model.set_params(time_limit=0).fit(X, Y)
    assert not model.finished_
    assert model.score(X, Y) > 0.75


def test_a_limit_that_is_not_reached_changes_nothing():
    free, limited = (
        blunt.CertifiedBoostingClassifier(BUDGET, n_estimators=5, time_limit=limit).fit(X, Y)
        for limit in (None, 10**6)
    )
    assert free.finished_
    assert limited.finished_
    assert (free.decision_function(X) == limited.decision_function(X)).all()


@pytest.mark.parametrize(
    "how",
    ["-o m.skops", "-o m.skops --budget 0.2 --robust", "-o m.txt --budget 0.2 --learner certified"],
)
def test_the_command_says_that_training_was_cut_short(run, how):
    np.savez("rows.npz", X=X, y=Y)
    assert run(f"train {FLAGS} {how} --time-limit 0").json["finished"] is False
    assert Path(how.split()[1]).exists()


def test_a_report_without_time_says_so_first_and_its_ceiling_holds(run):
    np.savez("rows.npz", X=X, y=Y)
    found = run(f"report {FLAGS} --budget 0.8 --time-limit 0").json
    assert found["finished"] is False
    assert found["verdict"].startswith("Time ran out for")
    page = Path("report.html").read_text("utf-8")
    assert "Time ran out for" in page
    assert "hardly meet" not in page
    assert "can meet at any radius" not in page
    floor = blunt.floor(X, Y, blunt.Budget(0.8, norm="linf"), loss="zero-one")
    assert found["score_ceiling"] >= 1 - floor.upper


def test_only_long_work_is_logged(capsys, monkeypatch):
    with console.progress_bar("Scoring"):
        progress.report("solving", 0.5)
    assert capsys.readouterr() == ("", "")

    monkeypatch.setattr(heartbeat, "_SECONDS_BETWEEN_LINES", 0.02)
    with console.progress_bar("Scoring"):
        progress.report("solving", 0.5)
        time.sleep(0.3)
    out, err = capsys.readouterr()
    assert not out
    assert err.splitlines()[-1].endswith("] Scoring: solving (50%)")


@pytest.fixture
def slow_forest(monkeypatch):
    """A forest whose predictions are all that takes time: a millisecond for each row."""
    seconds = [0.0]
    monkeypatch.setattr("blunt._runtime.clock.time", SimpleNamespace(monotonic=lambda: seconds[0]))
    model = RandomForestClassifier(20, random_state=0).fit(X, Y)
    predict_proba = RandomForestClassifier.predict_proba

    def slowly(self, rows):
        seconds[0] += len(rows) / 1000
        return predict_proba(self, rows)

    monkeypatch.setattr(RandomForestClassifier, "predict_proba", slowly)
    return model, seconds


def test_the_check_of_the_proofs_fits_into_the_limit(slow_forest):
    model, seconds = slow_forest
    whole = blunt.robust_score(model, X, Y, BUDGET, ceiling=False)
    limit = seconds[0] - 1  # all but the end of the cross-check would fit
    seconds[0] = 0.0
    cut = blunt.robust_score(model, X, Y, BUDGET, ceiling=False, time_limit=limit)
    assert seconds[0] <= limit
    assert not cut.finished
    assert cut.certified < whole.score <= cut.score


def test_a_reading_that_there_is_no_time_to_check_proves_nothing(slow_forest, monkeypatch):
    monkeypatch.setattr(consistency, "_FIRST_PART", 10)
    cut = blunt.robust_score(slow_forest[0], X, Y, BUDGET, ceiling=False, time_limit=0.9)
    assert (cut.method, cut.finished) == ("search", False)
    assert not cut.certified
    assert "time ran out" in cut.reason


def test_the_alarm_rings_for_a_kernel_when_time_runs_out():
    with Execution.of(time_limit=100).applied(), alarm() as is_late:
        assert not is_late[0]
    with Execution.of(time_limit=0.02).applied(), alarm() as is_late:
        time.sleep(0.3)
        assert is_late[0]
