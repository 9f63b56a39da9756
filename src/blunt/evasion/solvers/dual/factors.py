"""The trees as one row sees them: each leaf that it can afford is a set of options in some blocks.

Options are numbered through all the blocks. An edge joins a tree to a block that it reads, and
divides the block's options into runs that the tree does not tell apart.
"""

from typing import NamedTuple

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Flags, Floats, Indices
from blunt.evasion.solvers.dual.range_maxima import empty_table, fill_table, greatest_between
from blunt.evasion.solvers.goal import FINEST_GRAIN, LARGEST_EXACT_LEAF
from blunt.trees.forest import Forest
from blunt.trees.walks import goes_left


class Choices(NamedTuple):
    """The options of one row, and what each does to the features."""

    option_start: Indices  # (blocks + 1,)
    cost: Floats  # (options,) what each costs beyond its block's cheapest option
    total: float  # what is left to spend once every block has its cheapest
    block: Indices  # (features,) -1 for a feature that no option changes
    value_offset: Indices  # (features,) its value under option x is values[value_offset + x]
    sorted_end: Indices  # (features,) up to this option, its values rise or fall, with no NaN
    values: Floats
    fixed: Floats  # (features,) the value of each feature that no option changes


class Factors(NamedTuple):
    """The trees of one row, as flat arrays.

    A field named like `tree_leaves` holds offsets: the leaves of tree t are those from
    `tree_leaves[t]` up to `tree_leaves[t + 1]`.
    """

    tree_leaves: Indices
    leaf_gain: Floats
    block_edges: Indices  # each block's part of `edges`
    edges: Indices  # the numbers of the edges, sorted by block
    edge_tree: Indices
    edge_is_shared: Flags  # whether its tree reads other blocks too
    edge_runs: Indices
    run_first: Indices  # the run's first option
    run_end: Indices  # the option after its last
    edge_conditions: Indices  # a condition is what one leaf asks of one block
    condition_leaf: Indices
    condition_spans: Indices  # the spans of consecutive runs in which the condition holds
    span_first: Indices
    span_end: Indices
    constant: float  # the gain of the trees in which the row has no choice
    grain: float  # a power of two that divides every gain, if gains add up exactly; otherwise 0


class _Step(NamedTuple):
    """On the way to a leaf, a block was narrowed to some intervals of options."""

    earlier: int  # the step before it, or -1
    block: int
    first: int  # its part of the tree's list of interval ends
    end: int
    least_cost: float


@jit
def factors_of(
    forest: Forest, scores_class: Flags, choices: Choices, own: int, rival: int
) -> Factors:
    """The leaves that the row can afford in each tree, with their conditions on the blocks.

    `scores_class` is (trees, classes). A leaf whose value is NaN is forbidden.
    """
    blocks = len(choices.option_start) - 1
    # Costs are negated, so that a range's maximum gives its cheapest option.
    savings = empty_table(len(choices.cost))
    for option in range(len(choices.cost)):
        savings[0, option] = -choices.cost[option]
    fill_table(savings, 0, len(choices.cost))

    # `_walk` refills these four lists for each tree. Numba learns the type of a list from its first
    # entry, so they start with a dummy.
    steps = [_Step(earlier=-1, block=0, first=0, end=0, least_cost=0.0)]
    ends = [0]
    last_steps = [0]
    gains = [0.0]

    # These lists become the fields of `Factors`. A slice [:0] makes an empty list of a known type.
    tree_leaves = [0]
    leaf_gain = gains[:0]
    edge_block = ends[:0]
    edge_tree = ends[:0]
    edge_runs = [0]
    edge_conditions = [0]
    run_first = ends[:0]
    run_end = ends[:0]
    condition_leaf = ends[:0]
    condition_spans = [0]
    span_first = ends[:0]
    span_end = ends[:0]

    read_by = np.full(blocks, -1)  # the last tree that got an edge to each block
    run_at = np.full(len(choices.cost) + 1, -1)  # the edge's run that starts at each option, or -1
    constant = 0.0
    grain = 1.0
    for number, root in enumerate(forest.roots):
        if not (scores_class[number, own] or scores_class[number, rival]):
            continue
        forbids = _walk(forest, root, choices, savings, own, rival, steps, ends, last_steps, gains)
        is_constant = not forbids
        for gain in gains:
            is_constant &= gain == gains[0]
            while grain > 0 and (gain % grain != 0 or abs(gain) >= LARGEST_EXACT_LEAF):
                grain = grain / 2 if grain > FINEST_GRAIN else 0.0
        if len(gains) == 0:
            constant = -np.inf
        elif is_constant:
            constant += gains[0]
        if len(gains) == 0 or is_constant:
            continue

        # Add an edge for each block that the tree reads.
        tree = len(tree_leaves) - 1
        for step in steps:
            block = step.block
            if read_by[block] == tree:
                continue
            read_by[block] = tree

            # Mark the ends of the steps' intervals with 0, and then number the runs between them.
            first, end = choices.option_start[block], choices.option_start[block + 1]
            for other in steps:
                if other.block == block:
                    for place in range(other.first, other.end):
                        run_at[ends[place]] = 0
            run_at[end] = 0
            for option in range(first + 1, end + 1):
                if run_at[option] >= 0:
                    run_at[first] = len(run_first)
                    run_first.append(first)
                    run_end.append(option)
                    first = option
            run_at[end] = len(run_first)

            # A leaf's condition on the block is the last step on its path that narrowed the block.
            for leaf, last in enumerate(last_steps):
                while last >= 0 and steps[last].block != block:
                    last = steps[last].earlier
                if last >= 0:
                    for place in range(steps[last].first, steps[last].end, 2):
                        span_first.append(run_at[ends[place]])
                        span_end.append(run_at[ends[place + 1]])
                    condition_leaf.append(len(leaf_gain) + leaf)
                    condition_spans.append(len(span_first))

            for run in range(edge_runs[-1], len(run_first)):
                run_at[run_first[run]] = -1
            run_at[end] = -1
            edge_block.append(block)
            edge_tree.append(tree)
            edge_runs.append(len(run_first))
            edge_conditions.append(len(condition_leaf))
        for gain in gains:
            leaf_gain.append(gain)
        tree_leaves.append(len(leaf_gain))

    block_edges, edges = _grouped(np.array(edge_block), blocks)
    edge_is_shared = np.zeros(len(edge_tree), dtype=np.bool_)
    for edge in range(1, len(edge_tree)):
        if edge_tree[edge] == edge_tree[edge - 1]:
            edge_is_shared[edge - 1] = edge_is_shared[edge] = True
    return Factors(
        tree_leaves=np.array(tree_leaves),
        leaf_gain=np.array(leaf_gain),
        block_edges=block_edges,
        edges=edges,
        edge_tree=np.array(edge_tree),
        edge_is_shared=edge_is_shared,
        edge_runs=np.array(edge_runs),
        run_first=np.array(run_first),
        run_end=np.array(run_end),
        edge_conditions=np.array(edge_conditions),
        condition_leaf=np.array(condition_leaf),
        condition_spans=np.array(condition_spans),
        span_first=np.array(span_first),
        span_end=np.array(span_end),
        constant=constant,
        grain=grain,
    )


@jit
def _grouped(group: Indices, groups: int) -> tuple[Indices, Indices]:
    """Sort positions by `group`. Returns where each group starts, and the sorted positions."""
    start = np.zeros(groups + 1, dtype=np.int64)
    for each in group:
        start[each + 1] += 1
    for each in range(groups):
        start[each + 1] += start[each]
    filled = start.copy()
    places = np.empty(len(group), dtype=np.int64)
    for place, each in enumerate(group):
        places[filled[each]] = place
        filled[each] += 1
    return start, places


@jit
def _walk(
    forest: Forest,
    root: int,
    choices: Choices,
    savings: Floats,
    own: int,
    rival: int,
    steps: list[_Step],
    ends: list[int],
    last_steps: list[int],
    gains: list[float],
) -> bool:
    """List the leaves of one tree that the row can afford, and the steps to them.

    `gains` gets each leaf's gain, and `last_steps` its last step or -1. `ends` gets the first
    option and the end of each of the steps' intervals. A forbidden leaf is left out, and the result
    says whether there was one.
    """
    steps.clear()
    ends.clear()
    last_steps.clear()
    gains.clear()
    forbids = False
    waiting = [(root, -1, 0.0)]  # a node, the last step on the way to it, and the cost so far
    while waiting:
        node, last, spent = waiting.pop()
        while forest.left[node] >= 0 and choices.block[forest.feature[node]] < 0:
            x = choices.fixed[forest.feature[node]]
            cut = forest.cut[node]
            is_left = x < cut or (not x >= cut and goes_left(forest, node, x))
            node = forest.left[node] if is_left else forest.right[node]
        if forest.left[node] < 0:
            gain = forest.value[node, rival] - forest.value[node, own]
            if np.isnan(gain):
                forbids = True
            else:
                gains.append(gain)
                last_steps.append(last)
            continue

        feature = forest.feature[node]
        cut = forest.cut[node]
        block = choices.block[feature]
        offset = choices.value_offset[feature]
        # Find the options of this block that the path so far leaves.
        previous = last
        while previous >= 0 and steps[previous].block != block:
            previous = steps[previous].earlier
        if previous >= 0:
            before = steps[previous]
        else:
            ends.append(choices.option_start[block])
            ends.append(choices.option_start[block + 1])
            before = _Step(
                earlier=-1, block=block, first=len(ends) - 2, end=len(ends), least_cost=0.0
            )

        # Append to `ends` the intervals that go left, and then those that go right. Where values
        # are sorted, bisection finds the last option that goes the `same` way as an earlier one.
        left_first = len(ends)
        side_first = left_first
        for wants_left in (True, False):
            side_first = len(ends)
            for place in range(before.first, before.end, 2):
                option = ends[place]
                end = ends[place + 1]
                while option < end:
                    x = choices.values[offset + option]
                    is_left = x < cut or (not x >= cut and goes_left(forest, node, x))
                    same = option
                    if not np.isnan(cut):
                        beyond = min(end, choices.sorted_end[feature])
                        while beyond - same > 1:
                            middle = (same + beyond) // 2
                            if (choices.values[offset + middle] < cut) == is_left:
                                same = middle
                            else:
                                beyond = middle
                    if is_left == wants_left:
                        if len(ends) > side_first and ends[-1] == option:
                            ends[-1] = same + 1
                        else:
                            ends.append(option)
                            ends.append(same + 1)
                    option = same + 1
        right_first = side_first

        # If all the options go one way, the node narrows nothing and needs no step.
        if left_first == right_first:
            waiting.append((forest.right[node], last, spent))
            continue
        if right_first == len(ends):
            waiting.append((forest.left[node], last, spent))
            continue

        sides = (
            (forest.left[node], left_first, right_first),
            (forest.right[node], right_first, len(ends)),
        )
        for child, first, end in sides:
            least_cost = np.inf
            for place in range(first, end, 2):
                saving = greatest_between(savings, ends[place], ends[place + 1])
                least_cost = min(least_cost, -saving)
            total = spent - before.least_cost + least_cost
            if total <= choices.total:
                step = _Step(earlier=last, block=block, first=first, end=end, least_cost=least_cost)
                steps.append(step)
                waiting.append((child, len(steps) - 1, total))
    return forbids
