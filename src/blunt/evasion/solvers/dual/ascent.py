"""Improves a choice of options a block at a time, with exact gains (iterated conditional modes)."""

from typing import NamedTuple

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Flags, Floats, Indices
from blunt.evasion.solvers.dual.factors import Choices, Factors
from blunt.evasion.solvers.dual.messages import Node

_MAX_PASSES = 4
_NOISE = 1e-12  # a gain this small may come from the order of a sum


class Candidate(NamedTuple):
    choice: Indices  # (blocks,) the option that is chosen in each block
    is_met: Flags  # (conditions,)
    unmet: Indices  # (leaves,) how many of the leaf's conditions are not met
    reached: Floats  # (trees,) the gain of the leaf that is reached, or minus infinity
    # Scratch space, (options + 1,). Their running sums are each option's gain and leaves reached.
    gain_changes: Floats
    leaf_changes: Indices


@jit
def empty_candidate(choices: Choices, factors: Factors) -> Candidate:
    return Candidate(
        choice=np.zeros(len(choices.option_start) - 1, dtype=np.int64),
        is_met=np.ones(len(factors.condition_leaf), dtype=np.bool_),
        unmet=np.zeros(len(factors.leaf_gain), dtype=np.int64),
        reached=np.zeros(len(factors.tree_leaves) - 1),
        gain_changes=np.zeros(len(choices.cost) + 1),
        leaf_changes=np.zeros(len(choices.cost) + 1, dtype=np.int64),
    )


@jit
def ascend(choices: Choices, factors: Factors, node: Node, candidate: Candidate) -> float:
    """Set the candidate to the node's choice, improve it, and return its gain.

    The gain is minus infinity if the candidate reaches a forbidden leaf or costs too much.
    """
    blocks = len(node.choice)
    for block in range(blocks):
        _choose(factors, candidate, block, node.choice[block])
    alive = 0
    for is_alive in node.is_alive:
        if is_alive:
            alive += 1
    # If the node has only one choice left, that choice is not improved. It may be a tie that the
    # model's own rounding puts first, so it has to be listed as it is.
    passes = _MAX_PASSES if alive > blocks else 0
    unchanged = 0
    for turn in range(passes * blocks):
        block = turn % blocks
        left = choices.total
        for other in range(blocks):
            if other != block:
                left -= choices.cost[candidate.choice[other]]
        option = _best_option(choices, factors, candidate, block, max(left, 0.0))
        if option != candidate.choice[block]:
            _choose(factors, candidate, block, option)
            unchanged = 0
        unchanged += 1
        if unchanged >= blocks:
            break

    gain = factors.constant
    for tree in range(len(candidate.reached)):
        candidate.reached[tree] = -np.inf
        for leaf in range(factors.tree_leaves[tree], factors.tree_leaves[tree + 1]):
            if candidate.unmet[leaf] == 0:
                candidate.reached[tree] = factors.leaf_gain[leaf]
        gain += candidate.reached[tree]
    spent = 0.0
    for option in candidate.choice:
        spent += choices.cost[option]
    return gain if spent <= choices.total else -np.inf


@jit
def _choose(factors: Factors, candidate: Candidate, block: int, option: int) -> None:
    """Give the block this option, and update which conditions the candidate meets."""
    candidate.choice[block] = option
    for place in range(factors.block_edges[block], factors.block_edges[block + 1]):
        edge = factors.edges[place]
        run = factors.edge_runs[edge]
        while factors.run_end[run] <= option:
            run += 1
        for condition in range(factors.edge_conditions[edge], factors.edge_conditions[edge + 1]):
            is_met = False
            spans = factors.condition_spans
            for span in range(spans[condition], spans[condition + 1]):
                is_met |= factors.span_first[span] <= run < factors.span_end[span]
            if is_met != candidate.is_met[condition]:
                candidate.is_met[condition] = is_met
                candidate.unmet[factors.condition_leaf[condition]] += -1 if is_met else 1


@jit
def _best_option(
    choices: Choices, factors: Factors, candidate: Candidate, block: int, left: float
) -> int:
    """The block's best option that costs at most `left`, with the other blocks held fixed.

    The best reaches an allowed leaf in most trees, then gains most, and then costs least.
    """
    first, end = choices.option_start[block], choices.option_start[block + 1]
    for option in range(first, end + 1):
        candidate.gain_changes[option] = 0.0
        candidate.leaf_changes[option] = 0
    for place in range(factors.block_edges[block], factors.block_edges[block + 1]):
        edge = factors.edges[place]
        for condition in range(factors.edge_conditions[edge], factors.edge_conditions[edge + 1]):
            leaf = factors.condition_leaf[condition]
            unmet_here = 0 if candidate.is_met[condition] else 1
            if candidate.unmet[leaf] > unmet_here:
                continue
            spans = factors.condition_spans
            for span in range(spans[condition], spans[condition + 1]):
                low = factors.run_first[factors.span_first[span]]
                high = factors.run_end[factors.span_end[span] - 1]
                candidate.gain_changes[low] += factors.leaf_gain[leaf]
                candidate.gain_changes[high] -= factors.leaf_gain[leaf]
                candidate.leaf_changes[low] += 1
                candidate.leaf_changes[high] -= 1

    best: int = candidate.choice[block]
    best_gain = -np.inf
    best_leaves = -1
    gain = 0.0
    leaves = 0
    for option in range(first, end):
        gain += candidate.gain_changes[option]
        leaves += candidate.leaf_changes[option]
        if choices.cost[option] > left or leaves < best_leaves:
            continue
        is_cheaper = gain >= best_gain - _NOISE and choices.cost[option] < choices.cost[best]
        if leaves > best_leaves or gain > best_gain + _NOISE or is_cheaper:
            best = option
            best_gain = gain
            best_leaves = leaves
    return best
