"""Shares the rows of an exact attack among the workers of a cluster.

Every random choice and every decision stays with the client, so the result is that of one machine.
"""

from dataclasses import replace
from functools import partial

from blunt._runtime import execution
from blunt.evasion.descriptions.base import Solvable
from blunt.evasion.solvers.pairs import ClassPairs, Solutions

_LEAST_PAIRS = 8  # fewer take less time to solve than to send
_SHARES_PER_THREAD = 4  # since some rows take far longer than others


def solve_shared(description: Solvable, pairs: ClassPairs, max_nodes: int) -> Solutions:
    """`description.solve`, on the cluster if the call has one."""
    limits = execution.current()
    if limits.cluster is None:
        return description.solve(pairs, max_nodes)
    # A share's time runs from when it starts, so under a limit none may wait in a queue.
    per_thread = _SHARES_PER_THREAD if limits.deadline is None else 1
    shares = limits.cluster.shares(len(pairs), _LEAST_PAIRS, per_thread)
    if len(shares) == 1:
        return description.solve(pairs, max_nodes)
    tasks = [replace(pairs[share], share_of=len(pairs)) for share in shares]
    return Solutions.joined(limits.cluster.map(partial(_solve, max_nodes), description, tasks))


def _solve(max_nodes: int, description: Solvable, pairs: ClassPairs) -> Solutions:
    """One worker's task. `max_nodes` comes first so that `partial` can bind it."""
    return description.solve(pairs, max_nodes)
