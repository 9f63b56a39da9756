"""One page on what a model keeps under attack, and what to do about it."""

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
from blunt._runtime.execution import Execution
from blunt._types import Floats
from blunt.budgets.advice import advise
from blunt.budgets.budget import Budget
from blunt.budgets.fitting import fit_budget
from blunt.certificates.floor import Floor
from blunt.data.dataset import to_dataset
from blunt.evasion.bind import advise_on
from blunt.evasion.conform import conform
from blunt.reporting.choices import Choices, choose
from blunt.reporting.findings import Findings, find
from blunt.reporting.page import Origin, render
from blunt.reporting.pictures import draw_accuracy
from blunt.reporting.steps import PythonSteps
from blunt.reporting.study import USUAL_FPR, Study, usual_measure
from blunt.reporting.verdict import verdict

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@public
@dataclass(frozen=True, eq=False, kw_only=True)
class Report:
    """A page, and its main figures. A notebook shows the page.

    Attributes:
        verdict: The page's first sentences.
        scoring: "accuracy" or "recall": what the next three are.
        model_score: Under attack, of the given model or of an ordinary one.
        hardened_score: Of a model that was trained for the attacker, on held-out rows.
        score_ceiling: What no model passes on these rows.
        floor: The zero-one floor at the verdict's radius, with its budget and its proof.
        radii: The radii of the curves, rising from 0.
        ceiling: At each, the accuracy that no model passes.
        loss_floor: At each, the log loss that no model gets below.
        model_accuracy: At each, the accuracy under attack of the given model, or of the ordinary
            model, on a sample of the rows. Free columns move even at radius 0.
        finished: False if the time limit cut a part short. The verdict then names it.
    """

    verdict: str
    scoring: str
    model_score: float
    hardened_score: float
    score_ceiling: float
    floor: Floor
    radii: Floats
    ceiling: Floats
    loss_floor: Floats
    model_accuracy: Floats
    finished: bool = True
    _findings: Findings = field(repr=False)
    _origin: Origin = field(repr=False)
    _choices: Choices = field(repr=False)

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
    max_fpr: float | None = None,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    balanced: bool = False,
    compare: bool = False,
    title: str = "this data",
    time_limit: float | None = None,
    random_state: int | None = 0,
) -> Report:
    """Find out what a model keeps under attack. Call `save` on the result to write the page.

    Args:
        X: An array with one row for each entry of its first axis, a sparse matrix or a data frame.
        y: One label for each row.
        budget: The verdict's budget. If its radius is 0, the report chooses one. Without a budget,
            a table's columns shift by a share of their range, 0/1 columns change in l0, and images
            and embeddings move in l2.
        model: A fitted model, as for `robust_score`. Give rows that it was not trained on. Without
            one, an ordinary model is fitted.
        max_fpr: Judge by recall at this false-positive rate. With a rare class or a `pos_label` it
            is 0.01 unless given.
        pos_label: The class whose recall is judged. By default it is the only one that moves, or
            the rare one, or the one that sorts last.
        sample_weight: Each row's weight.
        balanced: Give every class the same total weight.
        compare: Add the table of training on clean and on adversarial rows.
        title: What the page calls the data.
        time_limit: Seconds, which the parts of the report share. Every ceiling and certificate
            still holds when they run out.
        random_state: Seeds the samples behind the pictures and the model's curve.
    """
    allowed = Execution.of(time_limit)
    budget = Budget(0, **usual_measure(to_dataset(X, y))) if budget is None else budget
    if model is not None:
        conformed = conform(model, X, budget)
        advise_on(conformed)
        X, budget = conformed.X, conformed.budget
    chosen = choose(fit_budget(budget, X, y, sample_weight), max_fpr, pos_label)
    fitted = fit_budget(chosen.budget, X, y, sample_weight)
    advise(fitted, about_floor=True)
    if obstacle := fitted.meetings.obstacle_to_floor():  # before any model is trained
        raise ValueError(obstacle)
    rows, fpr = np.arange(len(fitted.points)), USUAL_FPR if max_fpr is None else max_fpr
    study = Study(fitted, bool(balanced), rows, chosen.positive, fpr)
    seen = fit_budget(chosen.budget, X, y, sample_weight, for_model=True)
    with allowed.applied():
        found = find(study, seen, model, X, bool(compare), np.random.default_rng(random_state))
    options = {
        "model=model": model is not None,
        f"max_fpr={max_fpr!r}": max_fpr is not None,
        f"pos_label={pos_label!r}": pos_label is not None,
        "sample_weight=sample_weight": sample_weight is not None,
        "balanced=True": balanced,
        "compare=True": compare,
        f"time_limit={time_limit!r}": time_limit is not None,
        f"random_state={random_state}": random_state != 0,
    }
    given = "".join(f", {option}" for option, used in options.items() if used)
    again = f"blunt.report(X, y, blunt.{budget!r}{given})"
    return Report(
        verdict=" ".join(verdict(found)),
        scoring="accuracy" if chosen.positive is None else "recall",
        model_score=found.model.figure.value,
        hardened_score=found.hardened.figure.value,
        score_ceiling=found.ceilings.value,
        floor=found.ceilings.floor,
        radii=found.radii,
        ceiling=1 - found.ceilings.errors,
        loss_floor=found.ceilings.losses,
        model_accuracy=found.model.accuracy,
        finished=not found.cut_short,
        _findings=found,
        _origin=Origin(
            str(title),
            again,
            PythonSteps(given, sample_weight is not None),
            chosen.notes,
        ),
        _choices=chosen,
    )
