"""The worst case of a sum of one function for each block of columns.

The attacker picks one option in each block, within a total cost: a multiple-choice knapsack. Its
linear relaxation buys the steps of each block's convex hull, steepest first (Sinha and Zoltners
1979), as Wang et al. (2020) do for stumps. That is exact under `l0` and in a box. Otherwise it
overstates the attacker by a part of one step.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blunt._runtime.jit import jit
from blunt._runtime.threads import in_parts
from blunt._types import Floats, Indices, Singles

Places = NDArray[np.uint32]


class Options(NamedTuple):
    """The lists of options that the moving rows have, as flat arrays.

    An option is a grid cell for each column of one block. A list is sorted by cost, and starts with
    staying put. Rows may share a list.
    """

    lists: Places  # (rows that move, blocks) the list that each row has for each block
    start: Places  # (lists + 1,) each list's options
    cost: Floats  # (options,) at most what the move really costs
    cell_start: Places  # (options + 1,) each option's part of `cells`
    cells: Places  # one for each column of the option's block
    longest: int  # the most options in a list
    total: float  # what a row may spend


class RowsOnGrid(NamedTuple):
    """Where some rows are on a grid, and where they can go."""

    cells: Places  # (rows, features)
    codes: Indices  # (rows,) their classes
    mover: Indices  # (rows,) each one's place in `options.lists`, or -1 if it cannot move
    options: Options


class Attacks(NamedTuple):
    """For each class and row, the relaxed attack that most favours that class over the row's own.

    An attack is a list of swaps of one option for another. At most one swap is fractional.
    """

    lead: Floats  # (classes, rows) an upper bound on the class's score less the row's own class's
    n_swaps: Indices  # (classes, rows)
    origin: Places  # (classes, rows, blocks + 1) the option that each swap leaves
    target: Places  # the option that each swap takes
    share: Floats  # how much of each swap is made, up to 1


class _HullSteps(NamedTuple):
    """The steps along the blocks' upper convex hulls, each from one option to a dearer one."""

    cost: Floats
    gain: Floats
    slope: Floats  # the gain for each unit of cost
    origin: Places
    target: Places


def worst_attacks(table: Floats, on_grid: RowsOnGrid, rows: Indices) -> Attacks:
    """Solve the relaxed knapsack for each of these rows, against each rival class.

    `table` has each cell's part of each class's score, as (cells, classes).
    """
    shape = (table.shape[1], len(rows))
    n_blocks = on_grid.options.lists.shape[1]
    swaps_shape = (*shape, n_blocks + 1)
    attacks = Attacks(
        lead=np.zeros(shape),
        n_swaps=np.zeros(shape, dtype=np.int64),
        origin=np.empty(swaps_shape, dtype=np.uint32),
        target=np.empty(swaps_shape, dtype=np.uint32),
        share=np.empty(swaps_shape),
    )
    most_steps = n_blocks * on_grid.options.longest

    def attack(part: slice) -> None:
        steps = _HullSteps(
            cost=np.empty(most_steps),
            gain=np.empty(most_steps),
            slope=np.empty(most_steps),
            origin=np.empty(most_steps, dtype=np.uint32),
            target=np.empty(most_steps, dtype=np.uint32),
        )
        _attack_rows(table, on_grid, rows, part.start, min(part.stop, len(rows)), steps, attacks)

    in_parts(attack, len(rows), table.size)
    return attacks


@jit
def _attack_rows(
    table: Floats,
    on_grid: RowsOnGrid,
    rows: Indices,
    first: int,
    end: int,
    steps: _HullSteps,
    attacks: Attacks,
) -> None:
    """Fill `attacks` for `rows[first:end]`. `steps` is working space."""
    cells = on_grid.cells
    options = on_grid.options
    scratch = np.empty((len(steps.cost), 2))
    for place in range(first, end):
        row = rows[place]
        own = on_grid.codes[row]
        for rival in range(table.shape[1]):
            if rival == own:
                continue
            lead = 0.0
            for feature in range(cells.shape[1]):
                lead += table[cells[row, feature], rival] - table[cells[row, feature], own]
            if on_grid.mover[row] >= 0:
                n_steps = _fill_hull_steps(table, own, rival, options, on_grid.mover[row], steps)
                price = _marginal_slope(steps, n_steps, options.total, scratch)
                lead += _buy_steps(steps, n_steps, price, options.total, attacks, rival, place)
            attacks.lead[rival, place] = lead


@jit
def _fill_hull_steps(
    table: Floats, own: int, rival: int, options: Options, mover: int, steps: _HullSteps
) -> int:
    """Fill `steps` for one row and one rival, block after block, and return their number."""
    costs = options.cost
    cell_start = options.cell_start
    cells = options.cells
    step_cost = steps.cost
    step_gain = steps.gain
    step_origin = steps.origin
    step_target = steps.target
    n_steps = 0
    for block in range(options.lists.shape[1]):
        listed = options.lists[mover, block]
        stay = options.start[listed]
        first_step = n_steps
        best = stay
        best_value = 0.0
        for option in range(stay, options.start[listed + 1]):
            value = 0.0
            for place in range(cell_start[option], cell_start[option + 1]):
                value += table[cells[place], rival] - table[cells[place], own]
            if option == stay:
                best_value = value
            if value <= best_value:
                continue
            cost = costs[option] - costs[best]
            gain = value - best_value
            origin = best
            # Slopes fall along a hull, so a step is merged with any before it that is no steeper.
            while n_steps > first_step:
                last = n_steps - 1
                if gain * step_cost[last] < step_gain[last] * cost:
                    break
                cost += step_cost[last]
                gain += step_gain[last]
                origin = step_origin[last]
                n_steps = last
            step_cost[n_steps] = cost
            step_gain[n_steps] = gain
            step_origin[n_steps] = origin
            step_target[n_steps] = option
            n_steps += 1
            best = option
            best_value = value
    for step in range(n_steps):
        steps.slope[step] = step_gain[step] / step_cost[step]  # infinite if it is free
    return n_steps


@jit
def _marginal_slope(steps: _HullSteps, n_steps: int, total: float, scratch: Floats) -> float:
    """The slope at which the total runs out if steps are bought steepest first, or else 0.

    That slope is a median weighted by cost, which quickselect finds. `scratch` holds the slope and
    the cost of each step that is still a candidate.
    """
    n_candidates = 0
    for step in range(n_steps):
        if steps.slope[step] < np.inf:
            scratch[n_candidates, 0] = steps.slope[step]
            scratch[n_candidates, 1] = steps.cost[step]
            n_candidates += 1
    remaining = total
    price = 0.0
    while n_candidates > 0:
        pivot = scratch[n_candidates // 2, 0]
        cost_down_to_pivot = 0.0
        for step in range(n_candidates):
            cost_down_to_pivot += scratch[step, 1] if scratch[step, 0] >= pivot else 0.0
        runs_out = cost_down_to_pivot > remaining
        if runs_out:
            price = pivot
        else:
            remaining -= cost_down_to_pivot
        # Keep the candidates on the side of the pivot where the answer lies. Every one is copied,
        # and one that is dropped is overwritten: that saves a branch.
        n_kept = 0
        for step in range(n_candidates):
            slope = scratch[step, 0]
            scratch[n_kept, 0] = slope
            scratch[n_kept, 1] = scratch[step, 1]
            n_kept += slope > pivot if runs_out else slope < pivot
        n_candidates = n_kept
    return price


@jit
def _buy_steps(
    steps: _HullSteps,
    n_steps: int,
    price: float,
    total: float,
    attacks: Attacks,
    rival: int,
    place: int,
) -> float:
    """Buy every step that is steeper than `price`, and a part of one that is as steep.

    The swaps go into `attacks` at `[rival, place]`. Returns the Lagrangian bound on the gain, which
    holds at any price.
    """
    origin = attacks.origin[rival, place]
    target = attacks.target[rival, place]
    share = attacks.share[rival, place]
    gain = 0.0
    remaining = total
    n_swaps = 0
    marginal = -1
    for step in range(n_steps):
        if steps.slope[step] == price:
            marginal = step
        if steps.slope[step] <= price:
            continue
        gain += steps.gain[step]
        remaining -= steps.cost[step]
        extends_last_swap = n_swaps > 0 and target[n_swaps - 1] == steps.origin[step]
        if not extends_last_swap:
            if n_swaps == len(share) - 1:  # no room; only if rounding has bent a hull
                continue
            origin[n_swaps] = steps.origin[step]
            share[n_swaps] = 1.0
            n_swaps += 1
        target[n_swaps - 1] = steps.target[step]
    if marginal >= 0:
        origin[n_swaps] = steps.origin[marginal]
        target[n_swaps] = steps.target[marginal]
        share[n_swaps] = min(remaining / steps.cost[marginal], 1.0)
        n_swaps += 1
    attacks.n_swaps[rival, place] = n_swaps
    return gain + price * remaining


@jit
def add_gradient(
    on_grid: RowsOnGrid, rows: Indices, attacks: Attacks, by_lead: Singles, gradient: Floats
) -> None:
    """Add to `gradient` the gradient of a loss with respect to the table, with the attacks fixed.

    `by_lead` is the gradient with respect to the attacks' leads, as (classes, rows).
    """
    cells = on_grid.cells
    cell_start = on_grid.options.cell_start
    option_cells = on_grid.options.cells
    for place in range(len(rows)):
        row = rows[place]
        own = on_grid.codes[row]
        for rival in range(len(by_lead)):
            if rival == own:
                continue
            amount = by_lead[rival, place]
            for feature in range(cells.shape[1]):
                gradient[cells[row, feature], rival] += amount
                gradient[cells[row, feature], own] -= amount
            for swap in range(attacks.n_swaps[rival, place]):
                moved = amount * attacks.share[rival, place, swap]
                origin = cell_start[attacks.origin[rival, place, swap]]
                target = attacks.target[rival, place, swap]
                for k in range(cell_start[target + 1] - cell_start[target]):
                    before = option_cells[origin + k]
                    after = option_cells[cell_start[target] + k]
                    gradient[after, rival] += moved
                    gradient[after, own] -= moved
                    gradient[before, rival] -= moved
                    gradient[before, own] += moved
