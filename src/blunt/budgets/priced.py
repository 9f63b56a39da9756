"""The attacker who pays for each cell that it changes: cost, and l0 with fees of 1."""

from dataclasses import dataclass

from blunt.budgets.action_geometry import ActionGeometry
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.geometry import Geometry, PricedGeometry
from blunt.budgets.limits import PricedLimits
from blunt.budgets.meetings import Meetings, PricedMeetings
from blunt.budgets.sampler import ActionSampler, PricedSampler, Sampler


@dataclass(frozen=True, eq=False, kw_only=True)
class PricedBudget(FittedBudget, PricedLimits):
    """The `FittedBudget` of `l0` and `cost`, which has their geometry, sampler and meetings."""

    @property
    def geometry(self) -> Geometry:
        return ActionGeometry(self) if self.actions else PricedGeometry(self)

    @property
    def sampler(self) -> Sampler:
        return ActionSampler(ActionGeometry(self)) if self.actions else PricedSampler(self.geometry)

    @property
    def meetings(self) -> Meetings:
        return PricedMeetings(self, self.geometry)
