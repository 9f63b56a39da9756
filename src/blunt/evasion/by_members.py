"""A proved bracket for an average of probabilities, from an exact attack on each member.

No point takes the average lower than the average of the members' own worst cases. The members'
worst points usually differ, so that bound is seldom reached, and a search works from the other end.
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
    """Every method raises `Unrecognised` if a member, or the average, is not as it was read."""

    method = METHOD

    def __init__(self, average: Average, target: Target, effort: Effort) -> None:
        self._average = average
        self._target = target
        self._effort = effort
        data = target.budget.data
        order = np.zeros(len(data.classes), dtype=np.int64)
        order[data.codes] = target.truth
        self._whole = Target(target.model, target.budget, "probability", order.tolist())
        self._members = [
            Target(member, target.budget, "probability", order.tolist())
            for member in average.members
        ]
        self._attacks = [_exact_attack(member, effort) for member in self._members]

    def settle(self, bracket: Bracket) -> None:
        rows = bracket.open_rows()
        if not len(rows):
            return
        budget = bracket.target.budget
        some = self._effort.rng.permutation(rows)[:_CHECKED_ROWS]
        least = np.zeros(len(rows))  # of the probability of each row's own class
        parts = zip(self._members, self._attacks, self._average.weights, strict=True)
        for member, attack, weight in parts:
            within = member if budget is member.budget else member.within(budget)
            own = Bracket(within, labels_only=False, only=rows, radii=bracket.radii)
            attack.settle(own)
            attack.cross_check(own)
            least += weight * expit(own.lower[rows])
            bracket.offer(rows, own.points[rows], ask=True)
            self._check(some, own.points[some])
        self._prove(bracket, rows, np.maximum(least - _ROUNDING, 0))
        bracket.leave(APART)
        if bracket.radii is None and len(unsettled := bracket.open_rows()):
            trial = bracket.trial(unsettled)
            search.run(None, trial, self._effort)
            bracket.merge(trial)

    def cross_check(self, bracket: Bracket) -> None:
        cross_check(bracket, self._effort.rng)

    def _prove(self, bracket: Bracket, rows: Indices, least: Floats) -> None:
        truth = self._target.truth[rows]
        if bracket.labels_only:
            safe = rows[least > self._average.needed[truth]]
            bracket.prove(safe, np.full(len(safe), RIGHT))
        elif self._target.response == "probability":
            bracket.prove(rows, logit(least))
        else:  # a rank is the probability of class 1, with its sign turned for class 0
            bracket.prove(rows, np.where(truth == 1, least, least - 1))

    def _check(self, rows: Indices, points: Floats) -> None:
        """The whole model must give the members' average, and cut it where we think it does."""
        target = self._target
        needed = self._average.needed[target.truth[rows]]
        shares = [expit(member.margins(rows, points)) for member in self._members]
        average = self._average.weights @ shares
        own = expit(self._whole.margins(rows, points))
        is_clear = np.abs(average - needed) > _ROUNDING
        is_cut_there = target.fooled(rows, points) == (average < needed)
        if (np.abs(own - average) > _ROUNDING).any() or not is_cut_there[is_clear].all():
            raise Unrecognised("the model does not give the average of its members on some rows")


def _exact_attack(member: Target, effort: Effort) -> ExactAttack:
    try:
        description = describe(member)
        if not isinstance(description, Solvable):
            raise Unrecognised("there is no exact attack on a network")
        return ExactAttack.checked(description, member, effort, labels_only=False)
    except Unrecognised as error:
        raise Unrecognised(f"in a member of the model, {error}") from None
