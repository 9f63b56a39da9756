import numpy as np
import oracles
import pytest
from problems import LOSSES

import blunt
from blunt.solvers.floor.auction import market, run_auction
from blunt.solvers.floor.demand import demand


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("loss", LOSSES)
def test_margins_and_masses_are_within_a_step_of_the_optimum(loss, seed):
    rng, step = np.random.default_rng(seed), 1e-5
    y, weight, gap = (
        np.repeat([0, 1], [7, 11]),
        rng.dirichlet(np.ones(18)),
        rng.exponential(size=(18, 18)),
    )
    i, j, cost = oracles.conflicts_of_gaps(gap, y, 2)
    curve = demand(blunt.proper_loss(loss), False, step)
    margin, flow = np.zeros(18), np.zeros(len(cost))
    run_auction(market(7, weight, i, j, cost, (curve, curve)), margin, flow, 1.0, step)
    slack = cost - margin[i] - margin[j]
    assert slack.min() >= -1.001 * step
    assert slack[flow > 0].max() <= 1.001 * step
    optimum = oracles.floor_of_gaps(gap, y, weight, oracles.RISKS[loss], 2)
    shares = np.clip((np.bincount(i, flow, 18) + np.bincount(j, flow, 18)) / weight, 0, 1)
    assert weight @ oracles.RISKS[loss](shares) - flow @ cost == pytest.approx(
        optimum, abs=5 * step
    )
    assert weight @ oracles.MARGIN_LOSSES[loss](margin) == pytest.approx(optimum, abs=5 * step)
