"""How far a solver has to go on one row."""

from typing import NamedTuple

# A row with more ties than this stays open, so no proof depends on it.
MAX_TIES = 32
# Sums of small multiples of this are exact, even in float32, so they have no ties to list.
FINEST_GRAIN = 2.0**-10
LARGEST_EXACT_LEAF = 16


class Goal(NamedTuple):
    prune_below: float  # gains below this need not be found
    stop_at: float  # a gain of this much need not be bettered
    tie: float  # points whose gains are this near to the best are all listed
    max_nodes: int


class Outcome(NamedTuple):
    points: int  # how many were found
    bound: float  # no point gains more
    is_finished: bool  # whether the points meet the goal
    nodes: int  # that it took
