import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import blunt
from blunt.budgets.fitting import fit_budget
from blunt.evasion.bracket import OUT_OF_TIME, RIGHT, Bracket
from blunt.evasion.gate import Gate
from blunt.evasion.target import Target

pytestmark = pytest.mark.filterwarnings("ignore::blunt.errors.InputWarning")

X = np.array([[-3.0], [-0.5], [0.5], [3], [-2]])
Y = np.array([0, 0, 1, 1, 1])
MODEL = LogisticRegression().fit(X[:4], Y[:4])
FIRST = np.array([0])


def bracket_of(labels_only, radius=1):
    budget = fit_budget(blunt.Budget(radius), X, Y, None, for_model=True)
    return Bracket(Target(MODEL, budget), labels_only=labels_only)


def test_offers_only_lower_one_end_and_proofs_only_raise_the_other():
    bracket = bracket_of(labels_only=False)
    assert (bracket.lower == -np.inf).all()
    (margin,) = bracket.offer(FIRST, np.array([[-2.5]]))
    bracket.offer(FIRST, np.array([[-3.5]]))
    assert (bracket.points[0, 0], bracket.upper[0]) == (-2.5, margin)
    bracket.prove(FIRST, np.array([margin - 1]))
    bracket.prove(FIRST, np.array([margin - 2]))
    assert (bracket.lower[0], bracket.open[0]) == (margin - 1, True)
    bracket.prove(FIRST, np.array([margin]))
    assert bracket.open.tolist() == [False, True, True, True, True]


@pytest.mark.parametrize("labels_only", [True, False])
def test_a_point_that_the_budget_does_not_allow_is_not_kept(labels_only):
    bracket = bracket_of(labels_only)
    bracket.offer(np.array([0, 0]), np.array([[5.0], [-2.5]]), ask=True)
    assert (bracket.points[0, 0], bracket.lost[0]) == (-2.5, False)


def test_a_row_cannot_be_closed_by_assignment():
    bracket = bracket_of(labels_only=True)
    with pytest.raises(AttributeError):
        bracket.open = ~bracket.open
    for array in (bracket.open, bracket.lost, bracket.margins, bracket.points):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


@pytest.mark.parametrize("labels_only", [True, False])
def test_an_attack_that_beats_one_bound_voids_them_all(labels_only):
    bracket = bracket_of(labels_only)
    rows = np.arange(4)
    bounds = np.full(4, RIGHT) if labels_only else bracket.margins[rows]
    bracket.prove(rows, bounds)
    assert not bracket.open[rows].any()
    bracket.offer(np.array([1]), np.array([[0.4]]), ask=True)
    bracket.prove(rows, bounds)
    assert bracket.is_void
    assert bracket.open[[0, 2, 3]].all()


def test_the_reason_counts_only_the_rows_that_are_still_open():
    bracket = bracket_of(labels_only=True)
    bracket.leave("{rows} were hard")
    bracket.leave(OUT_OF_TIME, FIRST)
    assert bracket.reason == "3 were hard; time ran out with 1 rows still open"
    assert not bracket.finished
    bracket.prove(FIRST, np.array([RIGHT]))
    assert (bracket.reason, bracket.finished) == ("3 were hard", True)


@pytest.mark.parametrize("scoring", ["accuracy", "neg_log_loss"])
def test_each_row_has_a_status_and_a_spend(scoring):
    budget = blunt.Budget(2, scale=[0.5])
    result = blunt.robust_score(MODEL, X, Y, budget, scoring=scoring)
    assert result.status.tolist() == ["safe", "fooled", "fooled", "safe", "missed"]
    np.testing.assert_allclose(result.spent, 2 * abs(result.X - X)[:, 0])
    assert result.finished
    searched = blunt.robust_score(MODEL, X, Y, budget, scoring=scoring, method="search", queries=20)
    assert searched.status.tolist() == ["open", "fooled", "fooled", "open", "missed"]
    assert searched.finished


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "search"}, {"scoring": "roc_auc"}, {"scoring": "f1_macro"}, {"derived": True}],
    ids=str,
)
def test_a_time_limit_that_cut_in_is_always_the_reason(options):
    rows = np.hstack([X, 2 * X])
    model = DecisionTreeClassifier().fit(rows, Y)
    options = dict(options)
    budget = blunt.Budget(1, derived={1: '2 * "0"'} if options.pop("derived", False) else None)
    result = blunt.robust_score(model, rows, Y, budget, time_limit=0, **options)
    assert not result.finished
    assert result.reason.startswith("time ran out")
    assert "safe" not in result.status


def test_gains_that_a_time_limit_cut_short_come_with_a_warning():
    with pytest.warns(UserWarning, match="Time ran out, so the score with column 0 frozen"):
        blunt.column_gains(MODEL, X, Y, blunt.Budget(1), time_limit=0)


def test_an_older_pickle_knows_whether_it_finished():
    result = blunt.robust_score(MODEL, X, Y, blunt.Budget(1), time_limit=0)
    for name in ("finished", "status", "spent"):
        del vars(result)[name]
    older = pickle.loads(pickle.dumps(result))
    assert (older.finished, older.status, older.spent) == (False, None, None)


def test_the_rows_that_do_not_move_go_through_the_model_about_once(monkeypatch):
    rng = np.random.default_rng(0)
    y = (np.arange(30_000) < 50).astype(int)
    rows = rng.normal(size=(len(y), 2)) + 4 * y[:, None]
    model = DecisionTreeClassifier(max_depth=3).fit(rows, y)
    asked = []
    predict_proba = DecisionTreeClassifier.predict_proba

    def counting(self, X):
        asked.append(len(X))
        return predict_proba(self, X)

    monkeypatch.setattr(DecisionTreeClassifier, "predict_proba", counting)
    budget = blunt.Budget(1, movers=[1])
    assert blunt.robust_score(model, rows, y, budget, scoring="recall", max_fpr=0.01).exact
    assert sum(size > len(y) / 4 for size in asked) == 1


def test_a_perfect_ceiling_is_not_a_finding():
    result = blunt.robust_score(MODEL, X[:4], Y[:4], blunt.Budget(0.1))
    assert result.ceiling == 1
    assert "no model" not in str(result)


def scored(score, certified=None, finished=True):
    result = blunt.RobustScore(
        score=score, exact=False, clean_score=1, ceiling=None, scoring="recall",
        method="trees", unsettled=1, budget=None, X=None,
    )  # fmt: skip
    return replace(result, certified=certified, finished=finished)


@pytest.mark.parametrize(
    ("result", "ordinarily", "with_proof_required"),
    [
        (scored(0.9, 0.8), "proof", "proof"),
        (scored(0.9, 0.8, finished=False), "proof", "proof"),
        (scored(0.9, 0.7), "attack", "failed"),
        (scored(0.9), "attack", "failed"),
        (scored(0.9, 0.7, finished=False), "undecided", "undecided"),
        (scored(0.9, finished=False), "undecided", "undecided"),
        (scored(0.7, finished=False), "failed", "failed"),
        (scored(np.nan), "failed", "failed"),
    ],
)
def test_both_gates_pass_only_on_a_proof_or_a_whole_attack(result, ordinarily, with_proof_required):
    baseline = scored(0.85, 0.85)
    for require_proof, expected in ((False, ordinarily), (True, with_proof_required)):
        for demand in ({"fail_under": 0.8}, {"max_drop": 0.05}):
            verdict = Gate(**demand, require_proof=require_proof).judge(result, baseline)
            assert (verdict.basis or verdict.outcome) == expected


def test_a_baseline_whose_attack_was_cut_short_fails_a_model_only_by_its_proof():
    gate = Gate(max_drop=0.05)
    result = scored(0.7, 0.7)
    assert gate.judge(result, scored(0.9, 0.6, finished=False)).outcome == "undecided"
    assert gate.judge(result, scored(0.9, 0.8, finished=False)).outcome == "failed"
    assert gate.judge(result, scored(0.72, finished=False)).basis == "proof"
    assert Gate(fail_under=0.8, max_drop=0.05).judge(result, result).outcome == "failed"
