"""How far a solver has to go on one row, and how far it got.

A point's gain is the raw score of a rival class there, minus that of the row's own class. A tie is
a point whose gain is so near to the best that the model's own rounding may reverse the two.
"""

from typing import NamedTuple

# The most points that a solver lists for one row. A row with more ties than this stays unsolved.
MAX_TIES = 32
# Leaves that are multiples of FINEST_GRAIN, and smaller in size than LARGEST_EXACT_LEAF, add up
# exactly even in float32. Rounding then reorders no points, so ties need not be listed.
FINEST_GRAIN = 2.0**-10
LARGEST_EXACT_LEAF = 16


class Goal(NamedTuple):
    prune_below: float  # gains below this need not be found
    stop_at: float  # the search may stop once it has found this gain
    tie: float  # every point whose gain is within this of the best must be listed
    max_nodes: int


class Outcome(NamedTuple):
    points: int  # how many were found
    bound: float  # no point gains more
    is_finished: bool  # whether the points meet the goal
    nodes: int  # how many the search took
