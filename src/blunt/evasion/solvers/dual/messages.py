"""The bound, and the sweep over the blocks that lowers it.

Each tree hands a message to each run of options that it reads, and keeps its leaves' gains less
those messages. Whatever the messages are, no choice gains more than the sum of each tree's best
leaf and the best that the budget can buy of the messages.
"""

from typing import NamedTuple

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Flags, Floats, Indices
from blunt.evasion.solvers.dual.factors import Choices, Factors
from blunt.evasion.solvers.dual.range_maxima import empty_table, fill_table, greatest_between
from blunt.evasion.solvers.dual.spending import STEPS, block_table, combine, count_steps

# The part of an option's shortfall that goes back to the trees. The budget's factor keeps the rest.
_RETURNED = 0.9
# Of the sizes of the terms. A bound is far fewer than 2 ** 15 roundings of 2 ** -53 from its value.
_ROUNDING = 2.0**-38


class Node(NamedTuple):
    """A set of options and its messages. The other fields follow from the first two."""

    is_alive: Flags  # (options,)
    message: Floats  # (runs,) never below 0, and infinite where no option is alive
    condition_best: Floats  # minus the least message where it holds
    leaf_score: Floats  # its gain, and the best of each of its conditions
    tree_best: Floats
    belief: Floats  # (options,) the sum of its messages
    option_bound: Floats  # (options,) on every choice that has it
    choice: Indices  # (blocks,) the options that looked best in the last sweep


class Scratch(NamedTuple):
    run_best: Floats  # a tree's best leaf given each run, without that run's message
    leaf_mark: Indices
    changes: Floats  # (options + 1,) of a sum, from each option to the next
    maxima: Floats
    least_cost: Floats  # (blocks,)
    steps: Indices  # (options,)
    later: Floats  # (blocks, STEPS + 1) the table of the blocks after each
    tables: Floats  # (4, STEPS + 1)


@jit
def root_node(choices: Choices, factors: Factors) -> Node:
    options = len(choices.cost)
    return Node(
        is_alive=np.ones(options, dtype=np.bool_),
        message=np.zeros(len(factors.run_first)),
        condition_best=np.zeros(len(factors.condition_leaf)),
        leaf_score=np.zeros(len(factors.leaf_gain)),
        tree_best=np.zeros(len(factors.tree_leaves) - 1),
        belief=np.zeros(options),
        option_bound=np.zeros(options),
        choice=np.zeros(len(choices.option_start) - 1, dtype=np.int64),
    )


@jit
def scratch_for(choices: Choices, factors: Factors) -> Scratch:
    options = len(choices.cost)
    blocks = len(choices.option_start) - 1
    return Scratch(
        run_best=np.zeros(len(factors.run_first)),
        leaf_mark=np.full(len(factors.leaf_gain), -1),
        changes=np.zeros(options + 1),
        maxima=empty_table(options),
        least_cost=np.zeros(blocks),
        steps=np.zeros(options, dtype=np.int64),
        later=np.empty((blocks, STEPS + 1)),
        tables=np.empty((4, STEPS + 1)),
    )


@jit
def refresh(choices: Choices, factors: Factors, node: Node, scratch: Scratch) -> None:
    """Work out again all that follows from the options and the messages."""
    for leaf in range(len(node.leaf_score)):
        node.leaf_score[leaf] = factors.leaf_gain[leaf]
    for condition in range(len(node.condition_best)):
        node.condition_best[condition] = 0.0
    for block in range(len(node.choice)):
        _apply_messages(choices, factors, node, scratch, block)
    for tree in range(len(node.tree_best)):
        node.tree_best[tree] = -np.inf
        for leaf in range(factors.tree_leaves[tree], factors.tree_leaves[tree + 1]):
            node.tree_best[tree] = max(node.tree_best[tree], node.leaf_score[leaf])


@jit
def sweep(
    choices: Choices, factors: Factors, node: Node, scratch: Scratch, cutoff: float, size: float
) -> float:
    """Update each block in turn, delete the options that cannot reach the cutoff, and bound.

    `size` is the sum of each tree's largest leaf.
    """
    start = choices.option_start
    blocks = len(node.choice)
    left = count_steps(choices, node.is_alive, scratch.least_cost, scratch.steps)
    if left < 0:
        return -np.inf
    is_limited = left < np.inf
    own, earlier = scratch.tables[0], scratch.tables[1]
    others, spare = scratch.tables[2], scratch.tables[3]
    for step in range(STEPS + 1):
        scratch.later[blocks - 1, step] = 0.0
        earlier[step] = 0.0
    for block in range(blocks - 1, -1, -1):
        block_table(start[block], start[block + 1], node.is_alive, scratch.steps, node.belief, own)
        largest = 0.0
        for gain in own:
            largest = max(largest, gain)
        size += largest
        if block > 0 and is_limited:
            combine(own, scratch.later[block], scratch.later[block - 1])
        elif block > 0:
            scratch.later[block - 1, STEPS] = scratch.later[block, STEPS] + own[0]

    bound = np.inf
    for block in range(blocks):
        first, end = start[block], start[block + 1]
        if is_limited:
            combine(earlier, scratch.later[block], others)
        else:
            others[STEPS] = earlier[STEPS] + scratch.later[block, STEPS]
        rest = _add_up_trees(factors, node, scratch, block, first, end) + _ROUNDING * size

        best = -np.inf
        best_affordable = -np.inf
        for option in range(first, end):
            reach = node.option_bound[option] + rest + others[STEPS - scratch.steps[option]]
            node.is_alive[option] &= reach >= cutoff and reach > -np.inf
            node.option_bound[option] = reach if node.is_alive[option] else -np.inf
            best = max(best, node.option_bound[option])
            extra = choices.cost[option] - scratch.least_cost[block]
            if node.option_bound[option] > best_affordable and extra <= left:
                best_affordable = reach
                node.choice[block] = option
        if best == -np.inf:
            return -np.inf
        bound = min(bound, best)
        left -= max(choices.cost[node.choice[block]] - scratch.least_cost[block], 0.0)

        _pass_messages(factors, node, scratch, block, first, end, best)
        _apply_messages(choices, factors, node, scratch, block)
        block_table(first, end, node.is_alive, scratch.steps, node.belief, own)
        if is_limited:
            combine(own, earlier, spare)
            earlier, spare = spare, earlier
        else:
            earlier[STEPS] += own[0]
    return bound


@jit
def _add_up_trees(
    factors: Factors, node: Node, scratch: Scratch, block: int, first: int, end: int
) -> float:
    """Put in `option_bound` the best that the trees which read the block can do with each option.

    Returns the best of the other trees.
    """
    leaf_score = node.leaf_score
    run_best = scratch.run_best
    changes = scratch.changes
    rest = factors.constant
    for best in node.tree_best:
        rest += best
    if rest == -np.inf:
        return rest
    for option in range(first, end + 1):
        changes[option] = 0.0
    for place in range(factors.block_edges[block], factors.block_edges[block + 1]):
        edge = factors.edges[place]
        tree = factors.edge_tree[edge]
        rest -= node.tree_best[tree]
        runs = range(factors.edge_runs[edge], factors.edge_runs[edge + 1])
        for run in runs:
            run_best[run] = -np.inf
        for condition in range(factors.edge_conditions[edge], factors.edge_conditions[edge + 1]):
            leaf = factors.condition_leaf[condition]
            scratch.leaf_mark[leaf] = edge
            if leaf_score[leaf] == -np.inf:
                continue
            score = leaf_score[leaf] - node.condition_best[condition]
            spans = factors.condition_spans
            for span in range(spans[condition], spans[condition + 1]):
                for run in range(factors.span_first[span], factors.span_end[span]):
                    run_best[run] = max(run_best[run], score)
        unconditional = -np.inf
        for leaf in range(factors.tree_leaves[tree], factors.tree_leaves[tree + 1]):
            if scratch.leaf_mark[leaf] != edge:
                unconditional = max(unconditional, leaf_score[leaf])
        for run in runs:
            if node.message[run] == np.inf:
                continue
            run_best[run] = max(run_best[run], unconditional)
            if run_best[run] > -np.inf:
                changes[factors.run_first[run]] += run_best[run]
                changes[factors.run_end[run]] -= run_best[run]
            else:
                for option in range(factors.run_first[run], factors.run_end[run]):
                    node.is_alive[option] = False
    total = 0.0
    for option in range(first, end):
        total += changes[option]
        node.option_bound[option] = total
    return rest


@jit
def _pass_messages(
    factors: Factors, node: Node, scratch: Scratch, block: int, first: int, end: int, best: float
) -> None:
    """Each tree hands over its best for each run, and takes a share of that run's shortfall."""
    places = range(factors.block_edges[block], factors.block_edges[block + 1])
    sharing = 0
    for place in places:
        sharing += factors.edge_is_shared[factors.edges[place]]
    maxima = scratch.maxima
    for option in range(first, end):
        maxima[0, option] = node.option_bound[option] - best
    fill_table(maxima, first, end)
    for place in places:
        edge = factors.edges[place]
        share = _RETURNED / sharing if factors.edge_is_shared[edge] else 0.0
        runs = range(factors.edge_runs[edge], factors.edge_runs[edge + 1])
        least = np.inf
        for run in runs:
            if node.message[run] < np.inf:
                lead = greatest_between(maxima, factors.run_first[run], factors.run_end[run])
                is_alive = lead > -np.inf
                node.message[run] = scratch.run_best[run] - share * lead if is_alive else np.inf
                least = min(least, node.message[run])
        # With the least message at 0, a leaf that asks nothing of this block needs no term for it.
        for run in runs:
            node.message[run] -= least
        node.tree_best[factors.edge_tree[edge]] = least


@jit
def _apply_messages(
    choices: Choices, factors: Factors, node: Node, scratch: Scratch, block: int
) -> None:
    """Bring the scores of the leaves, and the beliefs of one block, up to date."""
    first, end = choices.option_start[block], choices.option_start[block + 1]
    message = node.message
    changes = scratch.changes
    for option in range(first, end + 1):
        changes[option] = 0.0
    for place in range(factors.block_edges[block], factors.block_edges[block + 1]):
        edge = factors.edges[place]
        for run in range(factors.edge_runs[edge], factors.edge_runs[edge + 1]):
            if message[run] < np.inf:
                changes[factors.run_first[run]] += message[run]
                changes[factors.run_end[run]] -= message[run]
        for condition in range(factors.edge_conditions[edge], factors.edge_conditions[edge + 1]):
            leaf = factors.condition_leaf[condition]
            if node.leaf_score[leaf] == -np.inf:
                continue
            least = np.inf
            spans = factors.condition_spans
            for span in range(spans[condition], spans[condition + 1]):
                for run in range(factors.span_first[span], factors.span_end[span]):
                    least = min(least, message[run])
            node.leaf_score[leaf] += -least - node.condition_best[condition]
            node.condition_best[condition] = -least
    total = 0.0
    for option in range(first, end):
        total += changes[option]
        node.belief[option] = total
