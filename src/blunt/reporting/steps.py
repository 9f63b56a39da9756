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
    is_weighted: bool

    def train(self, found: Findings) -> str:
        budget = f"blunt.{found.ceilings.floor.budget!r}"
        first, weights = "", ", sample_weight" * self.is_weighted
        if found.study.balanced:
            own = "sample_weight" if self.is_weighted else "np.ones(len(y))"
            first = f"import numpy as np\nw = np.asarray({own})\n"
            first += "c = np.unique(y, return_inverse=True)[1]\n"
            weights = ", w * w.sum() / np.bincount(c, w)[c] / (c.max() + 1)"
        learner = (
            "CertifiedBoostingClassifier("
            if found.hardened.is_certified
            else "RobustClassifier(your_learner, "
        )
        return f"{first}model = blunt.{learner}{budget}).fit(X, y{weights})"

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
