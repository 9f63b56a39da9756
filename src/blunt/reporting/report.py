"""One page on how fragile a data set is."""

from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from blunt._public import public
from blunt._runtime.atomic import replacing
from blunt._types import Floats
from blunt.budgets.advice import advise
from blunt.budgets.budget import Budget
from blunt.budgets.fitting import fit_budget
from blunt.certificates.floor import Floor
from blunt.data.dataset import to_dataset
from blunt.evasion.adapter import adapt
from blunt.evasion.target import Target
from blunt.reporting.findings import Findings, find
from blunt.reporting.page import Origin, render
from blunt.reporting.pictures import draw_accuracy
from blunt.reporting.study import Study, usual_measure
from blunt.reporting.verdict import verdict

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@public
@dataclass(frozen=True, eq=False, kw_only=True)
class Report:
    """A page, and its main figures. A notebook shows the page.

    Attributes:
        verdict: The page's first sentences.
        floor: The zero-one floor behind the verdict, with its budget and its proof.
        radii: The radii of the curves, rising from 0.
        ceiling: At each, the accuracy that no model passes.
        loss_floor: At each, the log loss that no model gets below.
        model_accuracy: At each, the accuracy under attack of the given model, or of the reference
            model, on a sample of the rows. Free columns move even at radius 0.
    """

    verdict: str
    floor: Floor
    radii: Floats
    ceiling: Floats
    loss_floor: Floats
    model_accuracy: Floats
    _findings: Findings = field(repr=False)
    _origin: Origin = field(repr=False)

    @cached_property
    def html(self) -> str:
        """The whole page. It needs no other file and no network."""
        return render(self._findings, self._origin)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the page, whole or not at all."""
        page = self.html.encode(errors="replace")
        with replacing(Path(path)) as file:
            file.write(page)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the ceiling and the model's accuracy against the radius."""
        return draw_accuracy(ax, self._findings)

    def __str__(self) -> str:
        return self.verdict

    def _repr_html_(self) -> str:
        return f'<iframe srcdoc="{escape(self.html)}" width="100%" height="800"></iframe>'


def report(
    X: Any,
    y: Any,
    budget: Budget | None = None,
    *,
    model: Any = None,
    sample_weight: ArrayLike | None = None,
    balanced: bool = False,
    compare: bool = False,
    title: str = "this data",
    random_state: int | None = 0,
) -> Report:
    """Find out how fragile the rows are. Call `save` on the result to write the page.

    Args:
        X: An array with one row for each entry of its first axis, a sparse matrix or a data frame.
        y: One label for each row.
        budget: The verdict's budget. If its radius is 0, the report chooses one. Without a budget,
            a table's columns shift by a share of their range, and images and embeddings move in l2.
        model: A fitted model, as for `robust_score`. Give rows that it was not trained on. Without
            one, a logistic regression is fitted for reference.
        sample_weight: Each row's weight.
        balanced: Give every class the same total weight.
        compare: Add the table of training on clean and on adversarial rows.
        title: What the page calls the data.
        random_state: Seeds the samples behind the pictures and the model's curve.
    """
    budget = Budget(0, **usual_measure(to_dataset(X, y))) if budget is None else budget
    advise(fitted := fit_budget(budget, X, y, sample_weight))
    if model is not None:  # a model that cannot be attacked should not cost a whole report first
        adapted = adapt(model, X, fit_budget(budget, X, y, for_model=True), None)
        Target(adapted.classifier, adapted.budget)
    study = Study(fitted, bool(balanced), np.arange(len(fitted.points)))
    found = find(study, model, X, bool(compare), np.random.default_rng(random_state))
    options = {
        "model=model": model is not None,
        "sample_weight=sample_weight": sample_weight is not None,
        "balanced=True": balanced,
        "compare=True": compare,
        f"random_state={random_state}": random_state != 0,
    }
    given = "".join(f", {option}" for option, used in options.items() if used)
    again = f"blunt.report(X, y, blunt.{budget!r}{given})"
    return Report(
        verdict=" ".join(verdict(found)),
        floor=found.floor,
        radii=found.radii,
        ceiling=1 - found.errors,
        loss_floor=found.losses,
        model_accuracy=found.model.accuracy,
        _findings=found,
        _origin=Origin(str(title), again, 'blunt.verify("proof.npz", X, y)'),
    )
