"""The result of `evasion_cost`."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from blunt._checks import non_negative
from blunt._display import Readable
from blunt._public import public
from blunt._types import Floats
from blunt.budgets.budget import Budget
from blunt.budgets.description import Description
from blunt.evasion.curve import ScoreCurve
from blunt.evasion.tallies import LabelScore

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PLOTTED_STEPS = 1000


@public
@dataclass(frozen=True, eq=False, kw_only=True)
class EvasionCost(Readable):
    """What it costs to fool a model on each row, in the budget's own norm or money.

    A row's true cost lies between its `lower` and its `upper`.

    Attributes:
        cap: The budget's radius. No dearer attack is looked for.
        median: The weighted median of `upper`, over the rows that can move and that the model has
            right; for recall, over the positive ones. Infinite if most hold, and None if there
            are none.
        scoring: The name of the score.
        clean_score: The score on the rows as they came.
        ceiling: As in `RobustScore`, at the cap. None unless it was asked for.
        threshold: The one that was given, set by `max_fpr`, or tuned for the model. Otherwise None.
        method: "linear", "trees", "members", "gradient" or "search".
        unsettled: On how many rows the ends are more than 1% apart, or in whole steps unequal.
        reason: Why they are. None if no row is unsettled.
        finished: False if a time limit cut the attack short.
        notes: Which columns and classes move, what was assumed, and any warnings about the input.
        budget: The budget, with the units that it had on these rows.
        lower: For each row, a proved lower end. It is the cap for a row that is safe up to the
            cap, and 0 if nothing is proved.
        upper: For each row, the least radius that allows its attack in `X`. It is 0 if the model
            is wrong on the row with no attack, and infinite if no attack within the cap was found.
        status: For each row, as in `RobustScore` at the cap.
        X: The cheapest attacks, in the container and the types that came in. A row that has none
            is as it came.

    Example:
        >>> import blunt
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> X = [[0], [1], [4], [9]]
        >>> y = [0, 0, 1, 1]
        >>> model = DecisionTreeClassifier().fit(X, y)
        >>> cost = blunt.evasion_cost(model, X, y, blunt.Budget(5, norm="l1", integer=True))
        >>> cost.status.tolist()
        ['fooled', 'fooled', 'fooled', 'safe']
        >>> cost.X.ravel().tolist()
        [3, 3, 2, 9]
    """

    cap: float
    median: float | None
    scoring: str
    clean_score: float
    ceiling: float | None
    threshold: float | None
    method: str
    unsettled: int
    reason: str | None
    finished: bool
    notes: tuple[str, ...] = field(repr=False)
    budget: Budget = field(repr=False)
    lower: Floats = field(repr=False)
    upper: Floats = field(repr=False)
    status: Any = field(repr=False)
    X: Any = field(repr=False)
    # What the curve is made from. Plain values, so that a pickle names no private class.
    _metric: dict[str, Any] = field(repr=False)
    _safe_up_to: Floats = field(repr=False)
    _has_proofs: bool = field(repr=False)

    def score_at(self, radius: float) -> tuple[float | None, float]:
        """The model's score if each row may spend this much.

        Args:
            radius: From 0 to the cap.

        Returns:
            `certified` and `score`, as `robust_score` gives them at that radius.
        """
        if non_negative("radius", radius) > self.cap:
            raise ValueError(
                f"the costs are known up to {self.cap:g}, not to {radius:g}; give the budget a "
                "larger radius"
            )
        return curve_of(self).at(radius)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the score against the radius, with the bracket shaded.

        Args:
            ax: Where to draw. By default, in a new figure.

        Returns:
            The axes.
        """
        from blunt.figures.curves import draw_bracket

        curve = curve_of(self)
        radii = curve.steps(self.cap, _PLOTTED_STEPS)
        certified, scores = np.array([curve.at(radius) for radius in radii], dtype=np.float64).T
        return draw_bracket(
            ax,
            radii,
            certified if self._has_proofs else None,
            scores,
            labels=(Description.of(self.budget).axis_label, self.scoring.replace("_", " ")),
        )

    def __str__(self) -> str:
        _, score = self.score_at(self.cap)
        text = (
            f"{self.scoring} {self.clean_score:.4f} clean, {score:.4f} at the cap of {self.cap:g}"
        )
        if self.median is not None:
            median = median_in_words(self.median, self)
            text += f"; the median cost of evasion is {median}"
        return text if self.reason is None else f"{text}. Not exact: {self.reason}"


def median_in_words(median: float, cost: EvasionCost) -> str:
    """A median of the upper ends bounds the true one from above only, unless all is settled."""
    is_settled = cost.reason is None
    if np.isfinite(median):
        return f"{median:.4g}" if is_settled else f"at most {median:.4g}"
    return f"above {cost.cap:g}" if is_settled else "not known"


def curve_of(cost: EvasionCost) -> ScoreCurve:
    return ScoreCurve(LabelScore(**cost._metric), cost.upper, cost._safe_up_to, cost._has_proofs)
