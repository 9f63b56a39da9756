"""Bounds a model that averages probabilities, by an exact attack on each of its members.

No point takes the average lower than the average of the members' own worst cases. The members'
worst points usually differ, so that bound is seldom reached. A search then looks for better
attacks.
"""

import numpy as np
from scipy.special import expit, logit

from blunt._types import Floats, Indices
from blunt.evasion.bracket import RIGHT, Bracket
from blunt.evasion.descriptions.base import Solvable, Unrecognised
from blunt.evasion.descriptions.members import Average
from blunt.evasion.effort import Effort
from blunt.evasion.exact import ExactAttack, cross_check
from blunt.evasion.libraries import describe
from blunt.evasion.searches import search
from blunt.evasion.target import Target

METHOD = "members"
APART = "the members' worst cases differ, so {rows} rows are bounded but not settled"
_ROUNDING = 1e-6  # of a probability, which a member may compute in float32
_CHECKED_ROWS = 500


class MemberAttack:
    """Fills brackets for an average of members, with the same methods as `ExactAttack`.

    Every method raises `Unrecognised` if a member, or the average, is not as it was read.
    """

    method = METHOD

    def __init__(self, average: Average, target: Target, effort: Effort) -> None:
        self._average = average
        self._target = target
        self._effort = effort
        data = target.budget.data
        # The position of each of the rows' classes among the model's.
        order = np.zeros(len(data.classes), dtype=np.int64)
        order[data.codes] = target.truth
        self._whole = Target(target.model, target.budget, "probability", order.tolist())
        self._members = [
            Target(member, target.budget, "probability", order.tolist())
            for member in average.members
        ]
        self._attacks = [_exact_attack(member, effort) for member in self._members]

    def settle(self, bracket: Bracket) -> None:
        """Solve each member on the open rows, and then search the rows that stay open."""
        rows = bracket.open_rows()
        if not len(rows):
            return
        budget = bracket.target.budget
        checked = self._effort.rng.permutation(rows)[:_CHECKED_ROWS]
        least = np.zeros(len(rows))  # a lower bound on the probability of each row's own class
        parts = zip(self._members, self._attacks, self._average.weights, strict=True)
        for member, attack, weight in parts:
            member_target = member if budget is member.budget else member.within(budget)
            member_bracket = Bracket(
                member_target, labels_only=False, only=rows, radii=bracket.radii
            )
            attack.settle(member_bracket)
            attack.cross_check(member_bracket)
            least += weight * expit(member_bracket.lower[rows])
            bracket.offer(rows, member_bracket.points[rows], ask=True)
            self._check(checked, member_bracket.points[checked])
        self._prove(bracket, rows, np.maximum(least - _ROUNDING, 0))
        bracket.leave(APART)
        unsettled = bracket.open_rows()
        if bracket.radii is None and len(unsettled):
            trial = bracket.trial(unsettled)
            search.run(None, trial, self._effort)
            bracket.merge(trial)

    def cross_check(self, bracket: Bracket) -> None:
        cross_check(bracket, self._effort.rng)

    def _prove(self, bracket: Bracket, rows: Indices, least: Floats) -> None:
        """Turn lower bounds on the probability of each row's class into bounds on its margin."""
        truth = self._target.truth[rows]
        if bracket.labels_only:
            safe = rows[least > self._average.needed[truth]]
            bracket.prove(safe, np.full(len(safe), RIGHT))
        elif self._target.response == "probability":
            bracket.prove(rows, logit(least))
        else:  # for ranks, the margin is the probability of class 1, negated for rows of class 0
            bracket.prove(rows, np.where(truth == 1, least, least - 1))

    def _check(self, rows: Indices, points: Floats) -> None:
        """Require the model to give the members' average, and to cut it where we think it does."""
        target = self._target
        needed = self._average.needed[target.truth[rows]]
        probabilities = [expit(member.margins(rows, points)) for member in self._members]
        average = self._average.weights @ probabilities
        of_whole = expit(self._whole.margins(rows, points))
        is_clear = np.abs(average - needed) > _ROUNDING
        is_cut_there = target.fooled(rows, points) == (average < needed)
        if (np.abs(of_whole - average) > _ROUNDING).any() or not is_cut_there[is_clear].all():
            raise Unrecognised("the model does not give the average of its members on some rows")


def _exact_attack(member: Target, effort: Effort) -> ExactAttack:
    """The checked attack on one member. Raises `Unrecognised` if the member has no solver."""
    try:
        description = describe(member)
        if not isinstance(description, Solvable):
            raise Unrecognised("there is no exact attack on a network")
        return ExactAttack.checked(description, member, effort, labels_only=False)
    except Unrecognised as error:
        raise Unrecognised(f"in a member of the model, {error}") from None
