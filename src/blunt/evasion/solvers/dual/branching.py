"""Depth-first search over sets of options. Each child starts from the messages of its parent.

A *block* is a group of columns that change together, and an *option* is one joint value for them.
A *message* is the share of a tree's gain that the bound credits to a run of options.
"""

from typing import NamedTuple

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Flags, Floats, Indices
from blunt.evasion.solvers.dual.ascent import Candidate, ascend, empty_candidate
from blunt.evasion.solvers.dual.factors import Choices, Factors
from blunt.evasion.solvers.dual.messages import Node, refresh, root_node, scratch_for, sweep
from blunt.evasion.solvers.goal import MAX_TIES, Goal, Outcome

# Tuned on benchmarks/payments.py and score.py. They change only the time that a proof takes.
_PATIENCE = 20.0  # a node is split once this many more sweeps like the last would not close it
_SOFTNESS = 0.1  # options within about this share of the gap from the best are in contention
_MAX_SWEEPS_IN_A_NODE = 100
CLOSED = 2.0**-32  # a gap of this share of the leaves' total size counts as rounding


class _Best(NamedTuple):
    """The choices whose gains are within a tie of the best."""

    choices: Indices  # (MAX_TIES, blocks)
    gains: Floats
    fingerprints: Floats  # equal where two choices reach leaves of the same values


@jit
def maximise(
    choices: Choices, factors: Factors, goal: Goal, found: Indices, is_late: Flags
) -> Outcome:
    """Find the affordable choice of one option for each block with the most gain from the trees.

    The search stops once the goal is met, and fills `found` with the best choices. Each sweep
    counts as one of the goal's nodes.
    """
    size = _size(factors)
    tie = 0.0 if factors.grain > 0 else goal.tie
    improvement = max(factors.grain / 2, CLOSED * size)
    node = root_node(choices, factors)
    scratch = scratch_for(choices, factors)
    candidate = empty_candidate(choices, factors)
    kept = _Best(choices=found, gains=np.zeros(MAX_TIES), fingerprints=np.zeros(MAX_TIES))
    count = 0
    best = -np.inf
    cutoff = goal.prune_below
    has_all_ties = True

    # A waiting node is its live options, its messages and its bound.
    waiting = [(node.is_alive.copy(), node.message.copy(), np.inf)]
    sweeps = 0
    while waiting and sweeps < goal.max_nodes and best < goal.stop_at and not is_late[0]:
        is_alive, message, bound = waiting.pop()
        if bound < cutoff:
            continue
        _restore(factors, node, is_alive, message)
        refresh(choices, factors, node, scratch)
        is_closed = False
        for turn in range(1, _MAX_SWEEPS_IN_A_NODE + 1):
            before = bound
            bound = min(bound, sweep(choices, factors, node, scratch, cutoff, size))
            sweeps += 1
            is_closed = bound < cutoff or bound == -np.inf
            if is_closed:
                break
            is_slow = turn > 1 and _PATIENCE * (before - bound) <= bound - cutoff
            is_last = is_slow or turn == _MAX_SWEEPS_IN_A_NODE or sweeps >= goal.max_nodes
            # Look for an attack after a node's last sweep, and at the root after sweep 1, 2, 4...
            is_root = sweeps == turn
            is_power_of_two = turn & (turn - 1) == 0
            if not (is_last or (is_root and is_power_of_two)):
                continue
            gain = ascend(choices, factors, node, candidate)
            if gain > -np.inf and gain >= cutoff:
                has_all_ties |= gain > best + tie
                best = max(best, gain)
                count, has_room = _keep(kept, count, candidate, gain, best - tie)
                has_all_ties &= has_room
                lists_ties = tie > 0 and has_all_ties
                cutoff = max(goal.prune_below, best - tie if lists_ties else best + improvement)
            is_closed = bound < cutoff or _is_unbeaten(factors, node, candidate, gain)
            if is_closed or is_last or best >= goal.stop_at:
                break
        if is_closed:
            continue

        block, split = _best_split(choices, factors, node, candidate, bound - cutoff)
        if block < 0:  # a single choice is left, and it has been tried
            continue
        first, end = choices.option_start[block], choices.option_start[block + 1]
        below = _child(node, first, split, split, end, bound)
        above = _child(node, split, end, first, split, bound)
        # The child with the option that looked best goes last, so that it is searched first.
        if node.choice[block] < split:
            waiting.append(above)
            waiting.append(below)
        else:
            waiting.append(below)
            waiting.append(above)

    highest = max(best, goal.prune_below)
    if factors.grain == 0:  # a pruned node may then hold a gain between `best` and `cutoff`
        highest = max(highest, cutoff)
    is_finished = True
    for _, _, bound in waiting:
        highest = max(highest, bound)
        is_finished &= bound < cutoff
    is_finished = best >= goal.stop_at or (is_finished and has_all_ties)
    return Outcome(points=count, bound=highest, is_finished=is_finished, nodes=sweeps)


@jit
def _size(factors: Factors) -> float:
    """The sum of each tree's largest leaf, against which rounding is measured."""
    size = abs(factors.constant) if factors.constant > -np.inf else 0.0
    for tree in range(len(factors.tree_leaves) - 1):
        largest = 0.0
        for leaf in range(factors.tree_leaves[tree], factors.tree_leaves[tree + 1]):
            largest = max(largest, abs(factors.leaf_gain[leaf]))
        size += largest
    return size


@jit
def _restore(factors: Factors, node: Node, is_alive: Flags, message: Floats) -> None:
    """Load a waiting node's options and messages into `node`."""
    alive_before = np.zeros(len(is_alive) + 1, dtype=np.int64)
    for option in range(len(is_alive)):
        node.is_alive[option] = is_alive[option]
        alive_before[option + 1] = alive_before[option] + is_alive[option]
    for run in range(len(message)):
        has_option = alive_before[factors.run_end[run]] > alive_before[factors.run_first[run]]
        node.message[run] = message[run] if has_option else np.inf


@jit
def _child(
    node: Node, first: int, end: int, dropped_first: int, dropped_end: int, bound: float
) -> tuple[Flags, Floats, float]:
    """A waiting node that keeps a block's options from `first` up to `end`, and drops the rest."""
    is_alive = node.is_alive.copy()
    for option in range(dropped_first, dropped_end):
        is_alive[option] = False
    highest = -np.inf
    for option in range(first, end):
        highest = max(highest, node.option_bound[option])
    return is_alive, node.message.copy(), min(highest, bound)


@jit
def _keep(
    kept: _Best, count: int, candidate: Candidate, gain: float, lowest: float
) -> tuple[int, bool]:
    """List the candidate, and drop its duplicates and the choices that gain less than `lowest`.

    Returns how many choices are now listed, and whether there was room for the candidate. If there
    was not, it has replaced the last choice.
    """
    fingerprint = 0.0
    for tree, reached in enumerate(candidate.reached):
        fingerprint += reached * np.sqrt(tree + np.pi)
    place = 0
    for old in range(count):
        is_same = kept.gains[old] == gain and kept.fingerprints[old] == fingerprint
        if kept.gains[old] >= lowest and not is_same:
            kept.gains[place] = kept.gains[old]
            kept.fingerprints[place] = kept.fingerprints[old]
            for block in range(len(candidate.choice)):
                kept.choices[place, block] = kept.choices[old, block]
            place += 1
    has_room = place < MAX_TIES
    place = min(place, MAX_TIES - 1)
    kept.gains[place] = gain
    kept.fingerprints[place] = fingerprint
    for block in range(len(candidate.choice)):
        kept.choices[place, block] = candidate.choice[block]
    return place + 1, has_room


@jit
def _is_unbeaten(factors: Factors, node: Node, candidate: Candidate, gain: float) -> bool:
    """Whether the node leaves no tree a better leaf than the one that the candidate reaches.

    No choice in the node then has a higher sum, however that sum is rounded.
    """
    if gain == -np.inf:
        return False
    for tree in range(len(candidate.reached)):
        if _has_better_leaf(factors, node, candidate, tree):
            return False
    return True


@jit
def _has_better_leaf(factors: Factors, node: Node, candidate: Candidate, tree: int) -> bool:
    for leaf in range(factors.tree_leaves[tree], factors.tree_leaves[tree + 1]):
        if node.leaf_score[leaf] > -np.inf and factors.leaf_gain[leaf] > candidate.reached[tree]:
            return True
    return False


@jit
def _best_split(
    choices: Choices, factors: Factors, node: Node, candidate: Candidate, gap: float
) -> tuple[int, int]:
    """The block to branch on, and the first option of its upper half. Or else (-1, -1).

    It is the block whose messages vary most among the options that are in contention.
    """
    softness = _SOFTNESS * gap + 1e-300
    variation = np.zeros(len(choices.cost))  # of the messages, between each option and the last
    contention = np.zeros(len(choices.cost))
    best_block = -1
    best_split = -1
    best_score = 0.0
    for block in range(len(node.choice)):
        first, end = choices.option_start[block], choices.option_start[block + 1]
        for place in range(factors.block_edges[block], factors.block_edges[block + 1]):
            edge = factors.edges[place]
            previous = np.inf
            for run in range(factors.edge_runs[edge], factors.edge_runs[edge + 1]):
                if node.message[run] < np.inf:
                    if previous < np.inf:
                        change = abs(node.message[run] - previous)
                        variation[factors.run_first[run]] += change + 1e-9
                    previous = node.message[run]

        # Weigh the split before each option by the bound of its weaker side. `contention` first
        # holds the best bound below each option, and then the weighted variation there.
        top = -np.inf
        for option in range(first, end):
            contention[option] = top
            top = max(top, node.option_bound[option])
        above = -np.inf
        score = 0.0
        for option in range(end - 1, first - 1, -1):
            above = max(above, node.option_bound[option])
            weaker = min(contention[option], above)
            contention[option] = 0.0
            if weaker > -np.inf:
                weight = np.exp((weaker - top) / softness) + 1e-6
                contention[option] = (variation[option] + 1e-30) * weight
            score += contention[option]
        if score > best_score:
            best_score = score
            best_block = block
            passed = 0.0  # split at the weighted median
            for option in range(first, end):
                if passed < score / 2 and contention[option] > 0:
                    best_split = option
                passed += contention[option]
    return best_block, best_split
