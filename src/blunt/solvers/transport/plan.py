"""What a transport solver returns."""

from dataclasses import dataclass

from blunt._types import Floats, Indices


@dataclass(frozen=True)
class Plan:
    """Pairs of rows and the mass that each carries. The optimum lies in [bound, cost]."""

    left: Indices  # (pairs,)
    right: Indices  # (pairs,)
    mass: Floats  # (pairs,) sums to 1
    cost: float  # the mean cost of the pairs
    bound: float  # no plan costs less
    # The dual variables, divided by `cost`: those of the left class's rows and then those of the
    # right class's. Rows of weight 0 are left out.
    potential: Floats
    converged: bool  # false if time ran out
    flow: Indices | None = None  # the masses as whole numbers, if the pairs form no cycle
