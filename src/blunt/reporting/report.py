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
from blunt._types import Floats, Indices
from blunt.budgets.budget import Budget, require_budget
from blunt.certificates.floor import Floor
from blunt.data.dataset import to_dataset
from blunt.reporting.findings import Findings, find
from blunt.reporting.page import Origin, render, verdict_of
from blunt.reporting.pictures import draw_accuracy
from blunt.reporting.python_steps import PythonSteps
from blunt.reporting.question import Baseline, Question
from blunt.reporting.study import usual_measure

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@public
@dataclass(frozen=True, eq=False, kw_only=True)
class Report:
    """The result of `report`: a page, and its main figures. A notebook shows the page.

    If the budget has no floor, as under rules with two classes that move, `score_ceiling`, `floor`,
    `ceiling` and `loss_floor` are None, and the verdict says why.

    Attributes:
        verdict: The page's first sentences.
        scoring: The kind of the next three scores, which is "accuracy" or "recall".
        model_score: The score under attack of the given model, or else of an ordinary one.
        hardened_score: The score under attack of a model that was trained for the attacker, on
            held-out rows.
        score_ceiling: No model can score above this on these rows.
        floor: The zero-one floor at the verdict's radius, with its budget and its proof.
        radii: The radii of the curves, rising from 0.
        ceiling: At each radius, the accuracy that no model can score above.
        loss_floor: At each radius, the log loss that no model can get below.
        model_accuracy: At each radius, the accuracy under attack of the given model, or of the
            ordinary model, on a sample of the rows and at the page's threshold. Free columns move
            even at radius 0.
        finished: False if the time limit cut a part short. The verdict then names it.

    Example:
        >>> import blunt
        >>> page = blunt.report([[0], [1], [2], [3]] * 5, [0, 0, 1, 1] * 5, blunt.Budget(0.1))
        >>> page.scoring, page.radii.tolist()
        ('accuracy', [0.0, 0.02, 0.05, 0.1, 0.2, 0.5])
    """

    verdict: str
    scoring: str
    model_score: float
    hardened_score: float
    score_ceiling: float | None
    floor: Floor | None
    radii: Floats
    ceiling: Floats | None
    loss_floor: Floats | None
    model_accuracy: Floats
    finished: bool = True
    _findings: Findings = field(repr=False)
    _origin: Origin = field(repr=False)

    @cached_property
    def html(self) -> str:
        """The whole page as HTML. It needs no other file and no network.

        Example:
            >>> import blunt
            >>> page = blunt.report([[0], [1], [2], [3]] * 5, [0, 0, 1, 1] * 5, blunt.Budget(0.1))
            >>> "How fragile is this data?" in page.html
            True
        """
        return render(self._findings, self._origin)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the page to an HTML file. If that fails, no partial file is left.

        Args:
            path: Where to write it.

        Example:
            >>> import pathlib, blunt
            >>> page = blunt.report([[0], [1], [2], [3]] * 5, [0, 0, 1, 1] * 5, blunt.Budget(0.1))
            >>> page.save("report.html")
            >>> "How fragile is this data?" in pathlib.Path("report.html").read_text("utf-8")
            True
        """
        page = self.html.encode(errors="replace")
        with replacing(Path(path)) as file:
            file.write(page)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the ceiling and the model's accuracy against the radius.

        Args:
            ax: Where to draw. By default, in a new figure.

        Returns:
            The axes.

        Example:
            >>> import blunt
            >>> page = blunt.report([[0], [1], [2], [3]] * 5, [0, 0, 1, 1] * 5, blunt.Budget(0.1))
            >>> page.plot().get_title()
            'Accuracy under attack'
        """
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
    baseline: Any = None,
    by: ArrayLike | None = None,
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
        baseline: A second fitted model, which is attacked on the same rows as `model`.
        by: Each row's segment, such as a column of `X`. The page says where the losses are.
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
        random_state: Seeds the samples and the training.

    Returns:
        The page, with its verdict and its main figures.

    Example:
        >>> import blunt
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> X, y = [[0], [1], [2], [3]] * 5, [0, 0, 1, 1] * 5
        >>> model = DecisionTreeClassifier().fit(X, y)
        >>> page = blunt.report(X, y, blunt.Budget(0.6), model=model)
        >>> page.model_score, round(page.score_ceiling, 2)
        (0.5, 0.75)
    """
    if baseline is not None and model is None:
        raise ValueError("a baseline is compared with a model; give one, or leave it out")
    has_budget = budget is not None
    if budget is None:
        budget = Budget(0, **usual_measure(to_dataset(X, y)))
    question = Question(
        X=X,
        y=y,
        budget=require_budget(budget),
        model=model,
        baseline=None if baseline is None else Baseline(model=baseline, X=X, budget=budget),
        segments={} if by is None else _segments(by, len(y)),
        max_fpr=max_fpr,
        pos_label=pos_label,
        sample_weight=sample_weight,
        balanced=bool(balanced),
        compare=bool(compare),
        time_limit=time_limit,
        random_state=random_state,
    )
    origin = Origin(title=str(title), steps=PythonSteps.of(question, has_budget))
    return answer(question, origin)


def answer(question: Question, origin: Origin) -> Report:
    """Work out a report. Both `blunt.report` and the command line end here."""
    with Execution.of(question.time_limit).applied():
        found = find(question)
    best = found.ceilings
    return Report(
        verdict=" ".join(verdict_of(found, origin)),
        scoring="accuracy" if found.study.positive is None else "recall",
        model_score=found.model.figure.value,
        hardened_score=found.hardened.figure.value,
        score_ceiling=None if best is None else best.value,
        floor=None if best is None else best.floor,
        radii=found.model.radii,
        ceiling=None if best is None else 1 - best.errors,
        loss_floor=None if best is None else best.losses,
        model_accuracy=found.model.accuracy,
        finished=not found.cut_short,
        _findings=found,
        _origin=origin,
    )


def _segments(by: ArrayLike, rows: int) -> dict[str, Indices]:
    """The positions of the rows that have each value of `by`."""
    values = np.asarray(by)
    if values.shape != (rows,):
        raise ValueError(
            f"by needs one value for each of the {rows:,} rows, such as a column of X; got shape "
            f"{values.shape}"
        )
    names, codes = np.unique(values.astype(str), return_inverse=True)
    return {str(name): np.flatnonzero(codes == code) for code, name in enumerate(names)}
