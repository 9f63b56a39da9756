"""Writes a report's next steps as Python, in which the user's values are X, y, model and so on."""

import re
from dataclasses import dataclass
from typing import Self

from blunt.budgets.budget import OPTIONS, Budget
from blunt.reporting.findings import Findings
from blunt.reporting.question import Question

_LONGEST_BUDGET = 240  # a budget with a longer repr is not written out in full


@dataclass(frozen=True, kw_only=True)
class PythonSteps:
    """The `Steps` of a page that was made by `blunt.report`."""

    budget: Budget  # the budget before the report's own choices
    has_budget: bool  # whether the user gave that budget
    options: str  # the other arguments that `report` was given, as code, each after a comma
    is_weighted: bool

    @classmethod
    def of(cls, question: Question, has_budget: bool) -> Self:
        return cls(
            budget=question.budget,
            has_budget=has_budget,
            options=_options_code(question),
            is_weighted=question.sample_weight is not None,
        )

    def again(self) -> str:
        budget = self._budget_code(self.budget)
        return _with_imports(f"blunt.report(X, y, {budget}{self.options})")

    def train(self, found: Findings) -> str:
        hardened = found.hardened
        study = found.study
        arguments = [self._budget_code(found.budget)]
        weights = ", sample_weight" if self.is_weighted else ""
        if hardened.is_certified:
            estimator = "CertifiedBoostingClassifier"
            if study.positive is not None:
                arguments += [f"max_fpr={hardened.max_fpr!r}", f"pos_label={study.pos_label!r}"]
            arguments.append(f"n_estimators={hardened.rounds}")
            if study.balanced:
                arguments.append("class_weight='balanced'")
        else:
            estimator = "RobustClassifier"
            balanced = ", class_weight='balanced'" if study.balanced else ""
            learner = f"LogisticRegression(max_iter=1000{balanced})"
            arguments = [learner, *arguments, f"rounds={hardened.rounds}"]
        rows = "X.reshape(len(X), -1)" if len(study.data.row_shape) > 1 else "X"
        untrained = f"blunt.{estimator}({', '.join(arguments)})"
        return _with_imports(f"hardened = {untrained}.fit({rows}, y{weights})")

    def report(self, found: Findings, budget: Budget, name: str) -> str:
        return self._page_code(name, budget, self.options)

    def balance(self, found: Findings) -> str:
        return self._page_code("balanced", found.budget, f"{self.options}, balanced=True")

    def draft(self, found: Findings) -> None:
        """Only the command line drafts budgets."""

    def check(self, found: Findings, fpr: float) -> str:
        verify = 'blunt.verify("proof.npz", X, y)'
        if found.study.positive is None:
            return verify
        return f"{verify}.recall_ceiling({fpr!r}, pos_label={found.study.pos_label!r})"

    def _page_code(self, name: str, budget: Budget, options: str) -> str:
        """Code that makes and prints another report."""
        call = f"blunt.report(X, y, {self._budget_code(budget)}{options})"
        return _with_imports(f"{name}_page = {call}\nprint({name}_page)")

    def _budget_code(self, budget: Budget) -> str:
        """Code for a budget. A long one is written as changes to the user's own `budget`."""
        if len(repr(budget)) <= _LONGEST_BUDGET or not self.has_budget:
            return f"blunt.{budget!r}"
        changes = [
            f"{name}={getattr(budget, name)!r}"
            for name in OPTIONS
            if getattr(budget, name) != getattr(self.budget, name)
        ]
        return f"dataclasses.replace(budget, {', '.join(changes)})" if changes else "budget"


def _options_code(question: Question) -> str:
    """The keyword arguments of `report` that differ from their defaults, each after a comma."""
    is_given = {
        "model=model": question.model is not None,
        "baseline=baseline": question.baseline is not None,
        "by=by": bool(question.segments),
        f"max_fpr={_plain(question.max_fpr)!r}": question.max_fpr is not None,
        f"pos_label={_plain(question.pos_label)!r}": question.pos_label is not None,
        "sample_weight=sample_weight": question.sample_weight is not None,
        "balanced=True": question.balanced,
        "compare=True": question.compare,
        f"time_limit={question.time_limit!r}": question.time_limit is not None,
        f"random_state={question.random_state}": question.random_state != 0,
    }
    return "".join(f", {option}" for option, given in is_given.items() if given)


def _plain(value: object) -> object:
    """A NumPy scalar as a Python one, whose repr needs no import. Other values are unchanged."""
    return value.item() if hasattr(value, "item") else value


def _with_imports(code: str) -> str:
    """The code, below the imports that it needs besides blunt."""
    imports = {
        r"\bdataclasses\.": "import dataclasses",
        r"\binf\b": "from math import inf",
        r"\bLogisticRegression\(": "from sklearn.linear_model import LogisticRegression",
    }
    needed = [line for pattern, line in imports.items() if re.search(pattern, code)]
    return "\n".join([*needed, code])
