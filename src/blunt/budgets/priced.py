"""The attacker who pays for each cell that it changes: cost, and l0 with fees of 1."""

from dataclasses import dataclass

from blunt.budgets.fitted import FittedBudget
from blunt.budgets.geometry import Geometry, PricedGeometry
from blunt.budgets.limits import PricedLimits
from blunt.budgets.meetings import Meetings, PricedMeetings
from blunt.budgets.sampler import PricedSampler, Sampler


@dataclass(frozen=True, eq=False, kw_only=True)
class PricedBudget(FittedBudget, PricedLimits):
    @property
    def geometry(self) -> Geometry:
        return PricedGeometry(self)

    @property
    def sampler(self) -> Sampler:
        return PricedSampler(self.geometry)

    @property
    def meetings(self) -> Meetings:
        return PricedMeetings(self, self.geometry)
