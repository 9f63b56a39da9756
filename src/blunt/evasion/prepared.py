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
    """A model, with the strongest attack that suits it.

    The attack is prepared for the target's budget, and serves any smaller budget too.

    Attributes:
        method: The name of the attack that ran last.
        obstacle: Why the model has no exact attack, if reading or checking it failed.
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
            average = average_in(target.model)
            if average is not None:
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
        """Attack the rows in a new bracket, under the prepared budget or a smaller one.

        Args:
            rows: The positions of the rows to attack. By default, all are attacked.
            radii: A smaller radius for each row of the budget. Only a solver can keep to these
                radii, so no search runs.
            radius: One smaller radius for all the rows.
            frozen: Columns that may not change.
            hints: For each of the `rows`, a point to try first, projected into its budget.
            queries: The predictions that a search may spend on a row, instead of `effort.queries`.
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
            # The model is read again, since the obstacle may have been a column that is now frozen.
            self._prepared_for(target).attack(bracket)
        else:
            self.attack(bracket, queries)
        return bracket

    def _prepared_for(self, target: Target) -> "PreparedModel":
        """The same model, read and checked again under another target's budget."""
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
        _blame_time_limit(bracket)

    def _attack_exactly(self, exact: ExactAttack | MemberAttack, bracket: Bracket) -> None:
        self.method = exact.method
        try:
            exact.settle(bracket)
        except execution.OutOfTime:
            bracket.leave(OUT_OF_TIME)
        _blame_time_limit(bracket)
        exact.cross_check(bracket)

    def distrust(self, reason: str) -> None:
        """Drop the description, and attack by search from now on."""
        self._description = None
        self._exact = None
        self.obstacle = reason


def _blame_time_limit(bracket: Bracket) -> None:
    """If time has run out, give that as the reason why rows are open.

    An attack that ends after the deadline may have been cut short, whatever reason it gave.
    """
    if execution.current().seconds_left() == 0:
        bracket.leave(OUT_OF_TIME)
