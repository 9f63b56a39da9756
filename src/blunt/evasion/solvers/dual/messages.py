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
from blunt.evasion.solvers.dual.spending import STEPS, best_price, block_table, combine, count_steps

# The part of an option's shortfall that goes back to the trees. The budget's factor keeps the rest.
_RETURNED = 0.9
# Of the sizes of the terms. A bound is far fewer than 2 ** 15 roundings of 2 ** -53 from its value.
_ROUNDING = 2.0**-38
# With more blocks than this, rounding each one's cost down may lose more than a price does.
_FEW_BLOCKS = 16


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
    profit: Floats  # (options,) its belief, less the price of what it costs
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
        profit=np.zeros(options),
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
        earlier[step] = 0.0
    for block in range(blocks):
        largest = 0.0
        for option in range(start[block], start[block + 1]):
            largest = max(largest, node.belief[option] if node.is_alive[option] else 0.0)
        size += largest

    # At any price, adding that of the money left and taking off that of each option is sound.
    price = 0.0
    by_steps = _fill_later(choices, node, scratch, price, is_limited)
    if is_limited and left > 0 and size > 0 and blocks > _FEW_BLOCKS:
        least_cost = scratch.least_cost
        offered, by_price = best_price(choices, node.is_alive, least_cost, node.belief, left, size)
        if by_price < by_steps:
            price = offered
            _fill_later(choices, node, scratch, price, is_limited)
    allowance = price * left if price > 0 else 0.0
    allowance += _ROUNDING * (size + blocks * allowance)

    bound = np.inf
    for block in range(blocks):
        first, end = start[block], start[block + 1]
        if is_limited:
            combine(earlier, scratch.later[block], others)
        else:
            others[STEPS] = earlier[STEPS] + scratch.later[block, STEPS]
        rest = _add_up_trees(factors, node, scratch, block, first, end) + allowance

        best = -np.inf
        best_affordable = -np.inf
        for option in range(first, end):
            extra = choices.cost[option] - scratch.least_cost[block]
            reach = node.option_bound[option] + rest + others[STEPS - scratch.steps[option]]
            reach -= price * extra
            node.is_alive[option] &= reach >= cutoff and reach > -np.inf
            node.option_bound[option] = reach if node.is_alive[option] else -np.inf
            best = max(best, node.option_bound[option])
            if node.option_bound[option] > best_affordable and extra <= left:
                best_affordable = reach
                node.choice[block] = option
        if best == -np.inf:
            return -np.inf
        bound = min(bound, best)
        left -= max(choices.cost[node.choice[block]] - scratch.least_cost[block], 0.0)

        _pass_messages(factors, node, scratch, block, first, end, best)
        _apply_messages(choices, factors, node, scratch, block)
        _own_table(choices, node, scratch, block, price)
        if is_limited:
            combine(own, earlier, spare)
            earlier, spare = spare, earlier
        else:
            earlier[STEPS] += own[0]
    return bound


@jit
def _fill_later(
    choices: Choices, node: Node, scratch: Scratch, price: float, is_limited: bool
) -> float:
    """Fill in the table of the blocks after each, and return the best that all blocks can buy."""
    own = scratch.tables[0]
    later = scratch.later
    for step in range(STEPS + 1):
        later[len(later) - 1, step] = 0.0
    for block in range(len(later) - 1, 0, -1):
        _own_table(choices, node, scratch, block, price)
        if is_limited:
            combine(own, later[block], later[block - 1])
        else:
            later[block - 1, STEPS] = later[block, STEPS] + own[0]
    _own_table(choices, node, scratch, 0, price)
    best = -np.inf
    for step in range(STEPS + 1 if is_limited else 1):
        best = max(best, own[step] + later[0, STEPS - step])
    return best


@jit
def _own_table(choices: Choices, node: Node, scratch: Scratch, block: int, price: float) -> None:
    """Put the table of one block first among the scratch tables."""
    first, end = choices.option_start[block], choices.option_start[block + 1]
    for option in range(first, end):
        extra = choices.cost[option] - scratch.least_cost[block]
        scratch.profit[option] = node.belief[option] - price * extra
    block_table(first, end, node.is_alive, scratch.steps, scratch.profit, scratch.tables[0])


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
