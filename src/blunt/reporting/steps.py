"""The next steps that a page gives, as code that runs as it stands."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

from blunt.budgets.budget import Budget, names_in
from blunt.reporting.findings import Findings


class Steps(Protocol):
    def train(self, found: Findings) -> str: ...
    def freeze(self, found: Findings, column: Any) -> str: ...
    def budget(self, found: Findings) -> str: ...
    def check(self, found: Findings) -> str: ...


def with_frozen(budget: Budget, column: Any) -> Budget | None:
    """None if the column also has to leave another option."""
    listed = names_in(budget, "free", "increase_only", "decrease_only", "relative")
    if column in listed or budget.norm == "cost":
        return None
    return replace(budget, frozen=[*names_in(budget, "frozen"), column])


@dataclass(frozen=True)
class PythonSteps:
    options: str  # of `report`, each after a comma
    weights: str

    def train(self, found: Findings) -> str:
        budget = f"blunt.{found.ceilings.floor.budget!r}"
        if found.hardened.is_certified:
            return f"model = blunt.CertifiedBoostingClassifier({budget}).fit(X, y{self.weights})"
        return f"model = blunt.RobustClassifier(your_learner, {budget}).fit(X, y{self.weights})"

    def freeze(self, found: Findings, column: Any) -> str:
        budget = with_frozen(found.ceilings.floor.budget, column)
        return f"blunt.report(X, y, blunt.{budget!r}{self.options})"

    def budget(self, found: Findings) -> str:
        first = f"budget = blunt.{found.ceilings.floor.budget!r}  # edit this"
        return f"{first}\nblunt.report(X, y, budget{self.options})"

    def check(self, found: Findings) -> str:
        verify, study = 'blunt.verify("proof.npz", X, y)', found.study
        if study.positive is None:
            return verify
        label = study.data.classes[study.positive]
        return f"{verify}.recall_ceiling({found.ceilings.fpr!r}, pos_label={label!r})"
