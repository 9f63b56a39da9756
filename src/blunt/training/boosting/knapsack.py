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
    """Rows may share a list of options. It is sorted by cost, and starts with staying put."""

    lists: Places  # (rows that move, blocks) the list that each row has for each block
    start: Places  # (lists + 1,) each list's options
    cost: Floats  # (options,) at most what the move really costs
    cell_start: Places  # (options + 1,) each option's part of `cells`
    cells: Places  # one for each column of the option's block
    longest: int  # the most options in a list
    total: float  # what a row may spend


class Reach(NamedTuple):
    """Where some rows are on a grid, and where they can go."""

    cells: Places  # (rows, features)
    codes: Indices  # (rows,) their classes
    mover: Indices  # (rows,) each one's place in `options.lists`, or -1 if it cannot move
    options: Options


class Attacks(NamedTuple):
    """For each class and row, the relaxed attack that most favours that class over the row's own.

    It is a list of swaps of one option for another. Only one swap of each attack is fractional.
    """

    lead: Floats  # (classes, rows) at least the most by which the class can lead the row's own
    n_swaps: Indices
    origin: Places  # (classes, rows, blocks + 1)
    target: Places
    share: Floats


class _Steps(NamedTuple):
    """Along the blocks' upper convex hulls. Each goes from one option to a dearer one."""

    cost: Floats
    gain: Floats
    slope: Floats
    origin: Places
    target: Places


def worst_attacks(table: Floats, reach: Reach, rows: Indices) -> Attacks:
    """`table` has each cell's part of each class's score, as (cells, classes)."""
    shape = (table.shape[1], len(rows))
    swaps = (*shape, reach.options.lists.shape[1] + 1)
    attacks = Attacks(
        lead=np.zeros(shape),
        n_swaps=np.zeros(shape, dtype=np.int64),
        origin=np.empty(swaps, dtype=np.uint32),
        target=np.empty(swaps, dtype=np.uint32),
        share=np.empty(swaps),
    )
    most_steps = reach.options.lists.shape[1] * reach.options.longest

    def attack(part: slice) -> None:
        steps = _Steps(
            cost=np.empty(most_steps),
            gain=np.empty(most_steps),
            slope=np.empty(most_steps),
            origin=np.empty(most_steps, dtype=np.uint32),
            target=np.empty(most_steps, dtype=np.uint32),
        )
        _attack(table, reach, rows, part.start, min(part.stop, len(rows)), steps, attacks)

    in_parts(attack, len(rows), table.size)
    return attacks


@jit
def _attack(
    table: Floats,
    reach: Reach,
    rows: Indices,
    first: int,
    end: int,
    steps: _Steps,
    attacks: Attacks,
) -> None:
    cells = reach.cells
    options = reach.options
    scratch = np.empty((len(steps.cost), 2))
    for place in range(first, end):
        row = rows[place]
        own = reach.codes[row]
        for rival in range(table.shape[1]):
            if rival == own:
                continue
            lead = 0.0
            for feature in range(cells.shape[1]):
                lead += table[cells[row, feature], rival] - table[cells[row, feature], own]
            if reach.mover[row] >= 0:
                n_steps = _hulls(table, own, rival, options, reach.mover[row], steps)
                price = _price(steps, n_steps, options.total, scratch)
                lead += _buy(steps, n_steps, price, options.total, attacks, rival, place)
            attacks.lead[rival, place] = lead


@jit
def _hulls(table: Floats, own: int, rival: int, options: Options, mover: int, steps: _Steps) -> int:
    """Fill `steps` for one row, block after block, and say how many there are."""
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
            # A step that is steeper than the one before it swallows that one.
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
def _price(steps: _Steps, n_steps: int, total: float, scratch: Floats) -> float:
    """The slope at which the total runs out, or 0. It is a weighted median, by quickselect."""
    n_open = 0
    for step in range(n_steps):
        if steps.slope[step] < np.inf:
            scratch[n_open, 0] = steps.slope[step]
            scratch[n_open, 1] = steps.cost[step]
            n_open += 1
    left = total
    price = 0.0
    while n_open > 0:
        pivot = scratch[n_open // 2, 0]
        wanted = 0.0
        for step in range(n_open):
            wanted += scratch[step, 1] if scratch[step, 0] >= pivot else 0.0
        runs_out = wanted > left
        if runs_out:
            price = pivot
        else:
            left -= wanted
        n_kept = 0
        for step in range(n_open):
            slope = scratch[step, 0]
            scratch[n_kept, 0] = slope
            scratch[n_kept, 1] = scratch[step, 1]
            n_kept += slope > pivot if runs_out else slope < pivot
        n_open = n_kept
    return price


@jit
def _buy(
    steps: _Steps,
    n_steps: int,
    price: float,
    total: float,
    attacks: Attacks,
    rival: int,
    place: int,
) -> float:
    """Record the attack, and return the Lagrangian bound on its gain, which holds at any price."""
    origin = attacks.origin[rival, place]
    target = attacks.target[rival, place]
    share = attacks.share[rival, place]
    gain = 0.0
    left = total
    n_swaps = 0
    marginal = -1
    for step in range(n_steps):
        if steps.slope[step] == price:
            marginal = step
        if steps.slope[step] <= price:
            continue
        gain += steps.gain[step]
        left -= steps.cost[step]
        continues = n_swaps > 0 and target[n_swaps - 1] == steps.origin[step]
        if not continues:
            if n_swaps == len(share) - 1:  # only if rounding has bent a hull
                continue
            origin[n_swaps] = steps.origin[step]
            share[n_swaps] = 1.0
            n_swaps += 1
        target[n_swaps - 1] = steps.target[step]
    if marginal >= 0:
        origin[n_swaps] = steps.origin[marginal]
        target[n_swaps] = steps.target[marginal]
        share[n_swaps] = min(left / steps.cost[marginal], 1.0)
        n_swaps += 1
    attacks.n_swaps[rival, place] = n_swaps
    return gain + price * left


@jit
def add_gradient(
    reach: Reach, rows: Indices, attacks: Attacks, by_lead: Singles, gradient: Floats
) -> None:
    """Carry a gradient by the leads, as (classes, rows), back to the table."""
    cells = reach.cells
    cell_start = reach.options.cell_start
    option_cells = reach.options.cells
    for place in range(len(rows)):
        row = rows[place]
        own = reach.codes[row]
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
