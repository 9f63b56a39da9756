"""The next step that a page advises. `Steps` spells it as Python or as a command."""

from dataclasses import replace
from typing import NamedTuple, Protocol

from blunt.budgets.budget import Budget, names_in, resized
from blunt.budgets.description import Description
from blunt.reporting import advice
from blunt.reporting.findings import Findings
from blunt.reporting.study import is_wide_array


class Steps(Protocol):
    """Writes a step as Python or as a shell command.

    Each method returns code that runs as it stands, with the page's own norm, scale and
    false-positive rate.
    """

    def again(self) -> str:
        """Make the same page."""

    def train(self, found: Findings) -> str:
        """Train the page's hardened model."""

    def report(self, found: Findings, budget: Budget, name: str) -> str:
        """Make the page for another radius or other frozen columns, and call it by this name."""

    def balance(self, found: Findings) -> str:
        """Make the page with the classes weighted equally."""

    def draft(self, found: Findings) -> str | None:
        """Draft a budget file and make its page. None if the user has described an attacker."""

    def check(self, found: Findings, fpr: float) -> str:
        """Verify the ceiling's proof."""


class Step(NamedTuple):
    """A sentence of advice, and the code or command that carries it out."""

    words: str
    code: str


def next_step(found: Findings, steps: Steps) -> Step | None:
    """The first step that applies, in the order of docs/report.md, or None if none does."""
    standing = advice.standing(found)
    if advice.training_helps(found):
        return Step("Next, train such a model:", steps.train(found))
    if standing == "weak" and advice.accuracy_misleads(found):
        return Step(
            "Next, weigh the classes equally, so that guessing gains nothing:", steps.balance(found)
        )
    if standing == "fragile" and (freeze := freeze_step(found, steps)):
        return freeze
    if not is_wide_array(found.study.data) and (draft := steps.draft(found)):
        return Step("Next, write down what your attacker can really change, and look again:", draft)
    if standing == "holds":
        return _step_at_radius(found, steps, advice.stronger_radius(found), "stronger")
    return _step_at_radius(found, steps, found.model.bearable_radius, "weaker")


def freeze_step(found: Findings, steps: Steps) -> Step | None:
    """The step of freezing the best column, or None if no column is worth freezing.

    It is also None under a cost, and if the budget lists that column as free, one-way or relative,
    since freezing it would then take more than one change to the budget.
    """
    freeze = advice.useful_freeze(found)
    if freeze is None:
        return None
    budget = found.budget
    column = found.study.data.name(freeze.column)
    listed = names_in(budget, "free", "increase_only", "decrease_only", "relative")
    if column in listed or budget.norm == "cost":
        return None
    frozen = replace(budget, frozen=[*names_in(budget, "frozen"), column])
    name = found.study.column_name(freeze.column)
    words = f"Next, see the page for an attacker who cannot change {name}:"
    return Step(words, steps.report(found, frozen, "frozen"))


def _step_at_radius(found: Findings, steps: Steps, radius: float | None, name: str) -> Step | None:
    """The step of making the page at another radius. `name` is "stronger" or "weaker"."""
    if radius is None:
        return None
    size = Description.of(found.budget).size(radius)
    words = f"Next, see the page for a {name} attacker, of radius {size}:"
    return Step(words, steps.report(found, resized(found.budget, radius), name))
