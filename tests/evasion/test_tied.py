"""Rules, actions and formulas against an enumeration. `python tests/tied.py` runs more cases."""

import numpy as np
import pytest
import tied

import blunt

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("model", range(len(tied.LEARNERS)))
def test_every_solver_matches_the_enumeration(model):
    first = model * tied.CASES_PER_MODEL + 2
    for number in range(first, first + len(tied.SOLVERS)):
        tied.run(number)


@pytest.mark.parametrize("number", [29, 602])
def test_a_blank_from_an_action_reaches_the_derived_columns(number):
    case = tied.case_of(number)
    assert not np.isnan(case.origin.c).any()
    assert any("blank" in action for action in case.options["actions"].values())
    tied.run(number)


@pytest.mark.parametrize("number", range(75, 79))
def test_the_search_returns_allowed_rows(number):
    result, _ = tied.run(number, must_settle=False, method="search", queries=60)
    assert result.method == "search"


def test_attack_returns_allowed_rows():
    cases = [tied.case_of(number) for number in range(75, 100)]
    cases = [case for case in cases if case.options["movers"] and not case.world.labels.max() > 1]
    assert cases
    for case in cases:
        moved = blunt.attack(case.X, case.y, case.budget)
        case.check_rows(moved.X, moved.source)
