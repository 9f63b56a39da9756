"""Runs the strongest attack that a model allows."""

from dataclasses import replace

from blunt.evasion.attacks import exact, gradient, search
from blunt.evasion.attacks.base import Attack, Effort, Outcome
from blunt.evasion.models import describe
from blunt.evasion.models.base import Unrecognised
from blunt.evasion.worst import WorstSoFar

ATTACKS: tuple[Attack, ...] = (exact, gradient, search)  # the strongest first


def strongest_attack(worst: WorstSoFar, effort: Effort) -> Outcome:
    try:
        model = describe(worst.target)
        attack = next(each for each in ATTACKS if each.supports(model, worst.target.budget))
        return attack.run(model, worst, effort)
    except Unrecognised as error:
        worst.reopen()
        return replace(search.run(None, worst, effort), reason=str(error))
