"""What a transport solver returns."""

from dataclasses import dataclass

from blunt._types import Floats, Indices


@dataclass(frozen=True)
class Plan:
    """Pairs of rows and the mass that each carries. The optimum lies in [bound, cost]."""

    left: Indices  # (pairs,)
    right: Indices  # (pairs,)
    mass: Floats  # (pairs,) sums to 1
    cost: float
    bound: float
    # For the left class's rows that have weight and then the right's, divided by `cost`.
    potential: Floats
    converged: bool  # false if time ran out
    flow: Indices | None = None  # the masses as whole numbers, if the pairs form no cycle
