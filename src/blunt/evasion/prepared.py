"""The second stage of scoring: read and check a model once, so that it can be solved many times."""

from dataclasses import replace
from typing import Any

from blunt._runtime import execution
from blunt._types import Floats, Indices
from blunt.evasion.bracket import OUT_OF_TIME, Bracket
from blunt.evasion.by_members import MemberAttack
from blunt.evasion.descriptions.base import Solvable, Unrecognised
from blunt.evasion.descriptions.members import average_in
from blunt.evasion.effort import Effort, Search
from blunt.evasion.exact import ExactAttack
from blunt.evasion.libraries import describe
from blunt.evasion.searches import gradient, search
from blunt.evasion.target import Target

SEARCHES: tuple[Search, ...] = (gradient, search)  # the strongest first


class PreparedModel:
    """A model with the strongest attack that it allows, for its target's budget or a smaller one.

    Attributes:
        method: The name of the attack that ran last.
        obstacle: Why the model has no exact attack, if it could not be read.
    """

    def __init__(
        self, target: Target, effort: Effort, *, labels_only: bool, search_only: bool = False
    ) -> None:
        self.target = target
        self.effort = effort
        self.labels_only = labels_only
        self.method = "search"
        self._search_only = search_only
        self._description: Any = None
        self._exact: ExactAttack | MemberAttack | None = None
        self.obstacle: str | None = None
        if search_only:
            return
        try:
            if (average := average_in(target.model)) is not None:
                self._exact = MemberAttack(average, target, effort)
                return
            self._description = describe(target)
            if isinstance(self._description, Solvable):
                self._exact = ExactAttack.checked(self._description, target, effort, labels_only)
        except Unrecognised as error:
            self.distrust(str(error))
        except execution.OutOfTime:  # a reading that is not checked can prove nothing
            self.distrust(OUT_OF_TIME)

    @property
    def proves(self) -> bool:
        """Whether there is a solver, and nothing has yet shown its reading to be wrong."""
        return self._exact is not None

    def solve(
        self,
        rows: Indices | None = None,
        *,
        radii: Floats | None = None,
        radius: float | None = None,
        frozen: Indices | None = None,
        hints: Floats | None = None,
        queries: int | None = None,
    ) -> Bracket:
        """Attack these rows, or all.

        Args:
            rows: Their positions.
            radii: A smaller radius for each row of the budget. Only a solver can keep to them, so
                no search runs.
            radius: One smaller radius for all the rows.
            frozen: Columns that may not change.
            hints: For each of the `rows`, a point to try first, projected into its budget.
            queries: The effort of a search, in place of the usual.
        """
        target = self.target
        if radius is not None:
            target = target.within(target.budget.with_radius(radius))
        if frozen is not None:
            target = target.within(target.budget.with_frozen(frozen))
        bracket = Bracket(target, labels_only=self.labels_only, only=rows, radii=radii)
        if hints is not None and rows is not None:
            bracket.offer(rows, target.budget.geometry.project(rows, hints.copy()), ask=True)
        if frozen is not None and self._description is None and not self.proves:
            # What stood in the way of an exact attack may have been a frozen column.
            self._anew(target).attack(bracket)
        else:
            self.attack(bracket, queries)
        return bracket

    def _anew(self, target: Target) -> "PreparedModel":
        """The same attack, prepared for another budget."""
        return PreparedModel(
            target, self.effort, labels_only=self.labels_only, search_only=self._search_only
        )

    def attack(self, bracket: Bracket, queries: int | None = None) -> None:
        """Close as many of the bracket's open rows as possible, and say why the rest stay open."""
        if self._exact is not None:
            try:
                self._attack_exactly(self._exact, bracket)
            except Unrecognised as error:
                self.distrust(str(error))
                bracket.void()
            else:
                return
        if bracket.radii is None:
            budget = bracket.target.budget
            strongest = next(each for each in SEARCHES if each.supports(self._description, budget))
            effort = self.effort if queries is None else replace(self.effort, queries=queries)
            self.method = strongest.run(self._description, bracket, effort)
        if self.obstacle is not None:
            bracket.leave(self.obstacle)
        _name_time_limit(bracket)

    def _attack_exactly(self, exact: ExactAttack | MemberAttack, bracket: Bracket) -> None:
        self.method = exact.method
        try:
            exact.settle(bracket)
        except execution.OutOfTime:
            bracket.leave(OUT_OF_TIME)
        _name_time_limit(bracket)
        exact.cross_check(bracket)

    def distrust(self, reason: str) -> None:
        """Drop the description, and attack by search from now on."""
        self._description = None
        self._exact = None
        self.obstacle = reason


def _name_time_limit(bracket: Bracket) -> None:
    """Any attack that ends after the deadline may have been cut short, whatever else it says."""
    if execution.current().seconds_left() == 0:
        bracket.leave(OUT_OF_TIME)
