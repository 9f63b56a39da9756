"""Rules, actions and formulas against an enumeration. `python tests/tied.py` runs more cases."""

import numpy as np
import pytest
import tied
from sklearn.tree import DecisionTreeClassifier

import blunt

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def cases_of_model(model, count):
    """Those after the first two, which are slower."""
    first = model * tied.CASES_PER_MODEL + 2
    return range(first, first + count)


@pytest.mark.parametrize("model", range(len(tied.LEARNERS)))
def test_every_solver_matches_the_enumeration(model):
    for number in cases_of_model(model, len(tied.SOLVERS)):
        tied.run(number)


def test_the_search_returns_allowed_rows():
    for number in cases_of_model(1, 4):
        result, _ = tied.run(number, must_settle=False, method="search", queries=30)
        assert result.method == "search"


def test_attack_returns_allowed_rows():
    cases = [tied.case_of(number) for number in cases_of_model(1, 12)]
    cases = [case for case in cases if case.options["movers"] and not np.isnan(case.origin.c).any()]
    assert cases
    for case in cases:
        moved = blunt.attack(case.X, case.y, case.budget)
        case.check_rows(moved.X, moved.source)


def test_a_blank_from_an_action_reaches_a_derived_column_that_has_none():
    model = DecisionTreeClassifier().fit([[0, 2], [0, 4], [0, np.nan]], [1, 1, 0])
    actions = {"hide": {"fee": 1, "blank": [0]}}
    budget = blunt.Budget(1, norm="cost", derived={1: '2 * "0"'}, actions=actions)
    result = blunt.robust_score(model, np.array([[1.0, 2], [2, 4]]), [1, 1], budget, ceiling=False)
    assert (result.score, result.exact) == (0, True)
