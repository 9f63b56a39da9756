"""A table of held-out scores: train on clean or adversarial rows, and test on either."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.metrics import check_scoring
from sklearn.utils.parallel import Parallel, delayed

from blunt._display import html_table
from blunt._public import public
from blunt._runtime import execution, progress
from blunt._types import Floats, Indices
from blunt.adversaries.attack import or_default
from blunt.adversaries.base import AdversaryLike
from blunt.budgets.advice import advise
from blunt.budgets.budget import Budget, largest_radius, require_budgets
from blunt.budgets.description import Description
from blunt.budgets.fitting import fit_budget
from blunt.data.restore import copy_of, take_rows
from blunt.evasion.metrics import scoring_name
from blunt.training.folds import default_scoring, folds
from blunt.training.two_stage import Rows, adversarial_rows, fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CASES = ("c/c", "c/a", "a/c", "a/a")
# The label and the look of each case in a plot.
_LINES = {
    "c/c": ("train clean, test clean", "constant"),
    "c/a": ("train clean, test attacked", "model"),
    "a/c": ("train attacked, test clean", "paper"),
    "a/a": ("train attacked, test attacked", "proof"),
}
_FEWEST_FOLDS = 2  # when time runs out; a standard error needs that many


@public
@dataclass(frozen=True, eq=False, kw_only=True)
class Comparison:
    """Held-out scores, where higher is better. Print it to see the table.

    The keys are "c/c", "c/a", "a/c" and "a/a": the training rows, then the test rows, each clean
    or adversarial.

    Attributes:
        radii: The radius of each budget.
        scoring: The name of the score.
        mean: For each key, the mean over folds at each budget.
        standard_error: The standard error of each mean. Folds share training rows, so it is a
            little too low.
        scores: For each key, every score as (budgets, folds).

    Example:
        >>> import blunt
        >>> from sklearn.naive_bayes import GaussianNB
        >>> X = [[0], [1], [2], [3], [10], [11], [12], [13]]
        >>> y = [0, 0, 0, 0, 1, 1, 1, 1]
        >>> table = blunt.compare(GaussianNB(), X, y, [blunt.Budget(0.5)], cv=2)
        >>> table.scoring, table.scores["a/c"].shape
        ('neg_log_loss', (1, 2))
    """

    radii: Floats
    scoring: str
    mean: dict[str, Floats]
    standard_error: dict[str, Floats]
    scores: dict[str, Floats] = field(repr=False)
    _budget: Budget = field(default=Budget(0), repr=False)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the four scores against the radius.

        Args:
            ax: Where to draw. By default, in a new figure.

        Returns:
            The axes.

        Example:
            >>> import blunt
            >>> from sklearn.naive_bayes import GaussianNB
            >>> X = [[0], [1], [2], [3], [10], [11], [12], [13]]
            >>> y = [0, 0, 0, 0, 1, 1, 1, 1]
            >>> budgets = [blunt.Budget(0.25), blunt.Budget(0.5)]
            >>> blunt.compare(GaussianNB(), X, y, budgets, cv=2).plot().get_ylabel()
            'Held-out neg_log_loss'
        """
        from blunt.figures.curves import Line, draw_curves

        lines = [
            Line(label=label, values=self.mean[case], look=look, error=self.standard_error[case])
            for case, (label, look) in _LINES.items()
        ]
        labels = (Description.of(self._budget).axis_label, f"Held-out {self.scoring}")
        return draw_curves(ax, self.radii, lines, title="Training on attacked rows", labels=labels)

    def __str__(self) -> str:
        caption, rows = self._table()
        lines = [caption]
        for radius, *cells in rows:
            lines.append(f"{radius:>10}" + "".join(f"{cell:>18}" for cell in cells))
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return html_table(*self._table())

    def _table(self) -> tuple[str, list[list[str]]]:
        """The caption, and the cells of each line, with the header first."""
        rows = [["radius", *CASES]]
        for k, radius in enumerate(self.radii):
            cells = (f"{self.mean[c][k]:.4f} ± {self.standard_error[c][k]:.4f}" for c in CASES)
            rows.append([f"{radius:.4g}", *cells])
        return f"{self.scoring}, held out (train/test; c is clean, a is adversarial)", rows


def compare(
    estimator: Any,
    X: Any,
    y: Any,
    budgets: Iterable[Budget],
    *,
    adversary: AdversaryLike | None = None,
    keep_clean: bool = False,
    scoring: Any = None,
    cv: Any = 5,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
    random_state: int | None = 0,
) -> Comparison:
    """Cross-validate a learner trained on clean and on adversarial rows, at each budget.

    The training and test rows of a fold are attacked separately, both in the training rows' units.
    The adversary never sees the model, so the "a" test scores are not those of a worst-case attack.

    Args:
        estimator: Any scikit-learn-style classifier.
        X: The rows.
        y: Their labels.
        budgets: The budgets to compare. Each gives one line of the table.
        adversary: `Monge()` unless given.
        keep_clean: Add the clean rows to the adversarial training rows.
        scoring: As in scikit-learn. By default "neg_log_loss", or "accuracy" without probabilities.
        cv: A number of shuffled, stratified folds, or a scikit-learn splitter.
        groups: Each row's group, for a splitter that needs it.
        sample_weight: Each row's weight, in attacks, fits and scores.
        n_jobs: How many folds to work on at once.
        random_state: Seeds the shuffle.

    Returns:
        The scores of the four cases, which print as a table.

    Example:
        >>> import blunt
        >>> from sklearn.linear_model import LogisticRegression
        >>> X = [[0.0], [1.0], [4.0], [5.0]]
        >>> y = [0, 0, 1, 1]
        >>> budgets = [blunt.Budget(0.25), blunt.Budget(0.5)]
        >>> table = blunt.compare(LogisticRegression(), X, y, budgets, scoring="accuracy", cv=2)
        >>> table.mean["a/a"].tolist()
        [1.0, 1.0]
    """
    given = require_budgets(budgets)
    widest = max(given, key=largest_radius)
    fitted = fit_budget(widest, X, y, sample_weight)
    advise(fitted)
    data = fitted.data
    scoring = default_scoring(estimator) if scoring is None else scoring
    scorer = check_scoring(estimator, scoring)
    adversary = or_default(adversary)
    weight = None if sample_weight is None else data.weight
    # Each fold takes its units from its training rows, and all else from the whole table.
    schemas = [fit_budget(budget, X, y, sample_weight).schema.stored() for budget in given]
    with_schemas = [
        replace(budget, _schema=schema) for budget, schema in zip(given, schemas, strict=True)
    ]
    splits = folds(data, cv, groups, random_state)

    def rows_at(rows: Indices) -> Rows:
        picked = None if weight is None else weight[rows]
        return Rows(X=take_rows(X, rows), y=np.ravel(take_rows(y, rows)), weight=picked)

    score_fold = delayed(_fold_scores)
    limits = execution.current()  # `blunt train` and a report may have set a time limit
    jobs = (
        score_fold(
            estimator, rows_at(train), rows_at(test), with_schemas, adversary, keep_clean, scorer
        )
        for done, (train, test) in enumerate(splits)
        if done < _FEWEST_FOLDS or limits.seconds_left()
    )
    results = []
    for result in Parallel(n_jobs=n_jobs, return_as="generator")(jobs):
        results.append(result)
        progress.report(f"fold {len(results)} of {len(splits)}", len(results) / len(splits))
    by_case = np.array(results).T  # (cases, budgets, folds)
    scores = dict(zip(CASES, by_case, strict=True))
    return Comparison(
        radii=np.array([largest_radius(budget) for budget in given]),
        scoring=scoring_name(scoring),
        mean={case: values.mean(axis=1) for case, values in scores.items()},
        standard_error={
            case: values.std(axis=1, ddof=1) / len(results) ** 0.5
            for case, values in scores.items()
        },
        scores=scores,
        _budget=given[0],
    )


def _fold_scores(
    estimator: Any,
    train: Rows,
    test: Rows,
    budgets: list[Budget],
    adversary: AdversaryLike,
    keep_clean: bool,
    scorer: Any,
) -> list[list[float]]:
    """One fold's scores: for each budget, a list in the order of `CASES`."""

    def score(model: Any, rows: Rows) -> float:
        weighted = {} if rows.weight is None else {"sample_weight": rows.weight}
        return float(scorer(model, copy_of(rows.X), rows.y, **weighted))

    plain = fit(clone(estimator), replace(train, X=copy_of(train.X)))
    lines = []
    for budget in budgets:
        moved_train, in_training_units = adversarial_rows(
            train.X, train.y, train.weight, budget, adversary, keep_clean=keep_clean
        )
        moved_test, _ = adversarial_rows(test.X, test.y, test.weight, in_training_units, adversary)
        models = (plain, fit(clone(estimator), moved_train))
        lines.append([score(model, rows) for model in models for rows in (test, moved_test)])
    return lines
