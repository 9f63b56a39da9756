"""The dual bound, and the sweep over the blocks that lowers it.

Each tree sends a message to each run of options that it reads, and subtracts those messages from
its leaves' gains. Whatever the messages are, no choice gains more than the sum of each tree's best
leaf and the greatest sum of messages that the budget can buy.
"""

from typing import NamedTuple

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Flags, Floats, Indices
from blunt.evasion.solvers.dual.factors import Choices, Factors
from blunt.evasion.solvers.dual.range_maxima import empty_table, fill_table, greatest_between
from blunt.evasion.solvers.dual.spending import STEPS, best_price, block_table, combine, count_steps

# An option's shortfall is how far its bound is below the best in its block. This share of it goes
# back to the trees, and the budget's factor keeps the rest.
_RETURNED = 0.9
# The allowance for rounding, as a share of the total size of a bound's terms. It covers 2 ** 15
# roundings of 2 ** -53 each, which is far more than a bound goes through.
_ROUNDING = 2.0**-38
# With more blocks than this, rounding each one's cost down may lose more than a price does.
_FEW_BLOCKS = 16


class Node(NamedTuple):
    """A set of options and its messages. The other fields follow from the first two."""

    is_alive: Flags  # (options,)
    message: Floats  # (runs,) never below 0, and infinite where no option is alive
    condition_best: Floats  # minus the least message among the runs where the condition holds
    leaf_score: Floats  # the leaf's gain, plus `condition_best` for each of its conditions
    tree_best: Floats  # the greatest score among the tree's leaves
    belief: Floats  # (options,) the sum of the messages to the option
    option_bound: Floats  # (options,) no choice with this option gains more
    choice: Indices  # (blocks,) the options that looked best in the last sweep


class Scratch(NamedTuple):
    run_best: Floats  # a tree's best leaf given each run, without that run's message
    leaf_mark: Indices  # the last edge on which each leaf was seen to have a condition
    changes: Floats  # (options + 1,) differences, whose running sum gives a value for each option
    maxima: Floats  # a table of `range_maxima`
    least_cost: Floats  # (blocks,) among the options that are alive
    steps: Indices  # (options,) the cost beyond the least, in the knapsack's steps
    profit: Floats  # (options,) its belief, less the price of what it costs
    later: Floats  # (blocks, STEPS + 1) for each block, the knapsack table of the later blocks
    tables: Floats  # (4, STEPS + 1) knapsack tables for `sweep`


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
    """Recompute the node's scores and beliefs from its live options and its messages."""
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
    """Update the messages of each block in turn, and return a bound on the node's gain.

    Options that cannot reach the cutoff are deleted. The bound is minus infinity if no choice is
    left. `size` is the sum of each tree's largest leaf.
    """
    start = choices.option_start
    blocks = len(node.choice)
    left = count_steps(choices, node.is_alive, scratch.least_cost, scratch.steps)
    if left < 0:
        return -np.inf
    is_limited = left < np.inf
    own = scratch.tables[0]  # the knapsack table of the block that is being updated
    earlier = scratch.tables[1]  # that of the blocks before it
    others = scratch.tables[2]  # that of all the blocks but this one
    spare = scratch.tables[3]
    for step in range(STEPS + 1):
        earlier[step] = 0.0
    for block in range(blocks):
        largest = 0.0
        for option in range(start[block], start[block + 1]):
            largest = max(largest, node.belief[option] if node.is_alive[option] else 0.0)
        size += largest

    # The bound stays sound if each option is charged a price for its cost, and the price of all
    # that is left to spend is added back. Use a price where it bounds better than the steps alone.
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
            from_others = others[STEPS - scratch.steps[option]]
            option_bound = node.option_bound[option] + rest + from_others
            option_bound -= price * extra
            node.is_alive[option] &= option_bound >= cutoff and option_bound > -np.inf
            node.option_bound[option] = option_bound if node.is_alive[option] else -np.inf
            best = max(best, node.option_bound[option])
            if node.option_bound[option] > best_affordable and extra <= left:
                best_affordable = option_bound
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
    """Fill `scratch.later`, and return the greatest profit that all the blocks can buy together."""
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
    """Put the knapsack table of one block in `scratch.tables[0]`."""
    first, end = choices.option_start[block], choices.option_start[block + 1]
    for option in range(first, end):
        extra = choices.cost[option] - scratch.least_cost[block]
        scratch.profit[option] = node.belief[option] - price * extra
    block_table(first, end, node.is_alive, scratch.steps, scratch.profit, scratch.tables[0])


@jit
def _add_up_trees(
    factors: Factors, node: Node, scratch: Scratch, block: int, first: int, end: int
) -> float:
    """Set each option's `option_bound` to the most that the block's trees can score with it.

    Also fills `scratch.run_best`, and deletes the options that leave some tree without a leaf.
    Returns the constant plus the best scores of the trees that do not read the block.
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
        unconditional = -np.inf  # the best leaf that asks nothing of this block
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
    """Set the new messages from the trees to one block.

    Each message is the tree's best score given the run, plus the tree's share of how far the run's
    bound falls short of `best`.
    """
    places = range(factors.block_edges[block], factors.block_edges[block + 1])
    sharing = 0  # how many of the trees read other blocks too
    for place in places:
        if factors.edge_is_shared[factors.edges[place]]:
            sharing += 1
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
