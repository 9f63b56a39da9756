"""Costs and gains under rules, actions and formulas, against the grids of tests/tied.py."""

from types import SimpleNamespace

import numpy as np
import pytest
import tied

import blunt

pytestmark = pytest.mark.filterwarnings("ignore")


def spends_that_fool(case):
    """As (rows, points of the grid). Infinite where a point is out of reach, or fools no one."""
    world = case.world
    origin = {name: cells.reshape(-1, 1, 1, 1, 1, 1) for name, cells in vars(case.origin).items()}
    spends = tied.least_spend(case.options, SimpleNamespace(**origin), world.grid)
    spends = np.broadcast_to(spends, (tied.ROWS, *world.shape)).reshape(tied.ROWS, -1)
    return np.where(case.reach & (world.predictions.ravel() != case.y[:, None]), spends, np.inf)


def check_costs(case):
    world = case.world
    true = spends_that_fool(case).min(axis=1)
    cost = blunt.evasion_cost(world.model, case.X, case.y, case.budget, n_jobs=1)
    points = case.check_rows(cost.X, np.arange(tied.ROWS))
    is_fooled = world.model.predict(cost.X).ravel() != case.y
    spent = np.where(is_fooled, tied.least_spend(case.options, case.origin, points), np.inf)
    np.testing.assert_allclose(cost.upper, spent, 1e-9, 1e-9)
    assert cost.unsettled == 0, cost.reason
    assert (cost.lower <= true + 1e-9).all()
    if world.is_real:  # the grid has only some of the points
        assert (cost.upper[is_fooled] <= 1.01 * cost.lower[is_fooled]).all()
    else:
        np.testing.assert_allclose(cost.upper, true, 1e-9, 1e-9)
        np.testing.assert_allclose(cost.lower, np.minimum(true, cost.cap), 1e-9, 1e-9)


def check_gains(case):
    """Freezing a column also forbids each action that changes it."""
    world = case.world
    gains = blunt.column_gains(world.model, case.X, case.y, case.budget, n_jobs=1)
    for name, score in gains.items():
        actions = case.options.get("actions", {}).items()
        kept = {key: action for key, action in actions if name not in tied.cells_of(action)}
        frozen = tied.Case(world, case.options | {"actions": kept}, case.places, case.scoring)
        cells = np.broadcast_to(getattr(world.grid, name), world.shape).ravel()
        stays = tied.is_same(cells[case.places, None], cells)
        true = np.mean(~(np.isfinite(spends_that_fool(frozen)) & stays).any(axis=1))
        assert score <= true + 1e-9 if world.is_real else score == pytest.approx(true), name


@pytest.mark.parametrize("number", [0, 1, 3, 25, 26, 27])
def test_the_ends_hold_every_true_cost(number):
    check_costs(tied.case_of(number))


@pytest.mark.parametrize("number", [25, 26])
def test_the_gains_are_the_scores_with_a_column_frozen(number):
    check_gains(tied.case_of(number))
