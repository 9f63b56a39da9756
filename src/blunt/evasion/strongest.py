"""Runs the strongest attack that a model allows."""

from dataclasses import replace

from blunt._runtime import execution
from blunt.evasion import exact, intervals
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.effort import Attack, Effort, Outcome
from blunt.evasion.libraries import describe
from blunt.evasion.searches import gradient, search
from blunt.evasion.worst import WorstSoFar

ATTACKS: tuple[Attack, ...] = (exact, gradient, search)  # the strongest first


def strongest_attack(worst: WorstSoFar, effort: Effort, *, search_only: bool = False) -> Outcome:
    try:
        if worst.target.budget.derives and not search_only:
            return intervals.run(worst, effort, strongest_attack)
        model = None if search_only else describe(worst.target)
        attack = next(each for each in ATTACKS if each.supports(model, worst.target.budget))
        outcome = attack.run(model, worst, effort)
    except Unrecognised as error:
        worst.reopen()
        outcome = replace(search.run(None, worst, effort), reason=str(error))
    if worst.open.any() and execution.current().seconds_left() == 0:
        return replace(outcome, reason=f"time ran out with {worst.open.sum():,} rows still open")
    return outcome
