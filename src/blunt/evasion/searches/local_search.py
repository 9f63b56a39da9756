"""Simulated annealing (Kirkpatrick et al. 1983) on many rows at once, by predictions alone."""

import numpy as np

from blunt._runtime import execution
from blunt._types import Floats, Indices
from blunt.evasion.bracket import Bracket
from blunt.evasion.searches.proposals import Proposer
from blunt.evasion.target import CELLS_PER_CALL

_COOLING = 1.25  # the temperature reaches 0 after four fifths of the steps
_MEMORY = 20  # the running mean of how much a margin changes is over about this many steps


def anneal(
    bracket: Bracket,
    rows: Indices,
    starts: Floats,
    steps: int,
    rng: np.random.Generator,
    temperature: float = 0.0,
) -> None:
    """From each start, change a few cells at random, and keep the change unless the margin rises.

    With a `temperature`, small rises are kept too at first. A row may have several starts.
    """
    batch_size = CELLS_PER_CALL // starts.shape[1] + 1
    for first in range(0, len(rows), batch_size):
        batch = slice(first, first + batch_size)
        _anneal(bracket, rows[batch], starts[batch], steps, rng, temperature)


def _anneal(
    bracket: Bracket,
    rows: Indices,
    points: Floats,
    steps: int,
    rng: np.random.Generator,
    temperature: float,
) -> None:
    """`anneal` for one batch of starts. A start drops out when its row is no longer open."""
    budget = bracket.target.budget
    proposer = Proposer(budget, rows, rng)
    margins = bracket.offer(rows, points)
    usual_change = np.zeros(len(rows))  # of each start's margin
    for step in range(steps):
        still_open = bracket.open[rows]
        if not still_open.all():
            proposer.keep(still_open)
            rows = rows[still_open]
            points = points[still_open]
            margins = margins[still_open]
            usual_change = usual_change[still_open]
        if not len(rows):
            return
        execution.check_time()
        share_done = step / steps
        most_cells = 2 + len(budget.columns) / 2 * (1 - share_done) ** 2
        proposed = proposer.propose(points, most_cells)
        new_margins = bracket.offer(rows, proposed)
        change = np.minimum(np.abs(new_margins - margins), 1e100)
        usual_change += (change - usual_change) / min(step + 1, _MEMORY)
        heat = temperature * max(1 - _COOLING * share_done, 0)
        tolerated_rise = heat * usual_change * rng.exponential(size=len(rows))
        accepted = new_margins <= margins + tolerated_rise
        points = np.where(accepted[:, None], proposed, points)
        margins = np.where(accepted, new_margins, margins)
