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
        cap: The budget's radius. Attacks that cost more are not looked for.
        median: The weighted median of `upper`, over the rows that can move and that the model gets
            right. For recall, only positive rows count. It is infinite if most of those rows have
            no attack within the cap, and None if there are no such rows.
        scoring: The name of the score.
        clean_score: The score without attack.
        ceiling: The highest score that any model can have at the cap, as in `RobustScore`. None
            unless `ceiling=True` was given.
        threshold: The threshold that was given, set by `max_fpr`, or stored in the model, if any.
        method: The attack that ran: "linear", "trees", "members", "gradient" or "search".
        unsettled: The number of rows whose two ends are more than 1% apart. If everything moves in
            whole steps, it is the number whose ends differ at all.
        reason: Why rows are unsettled. None if no row is.
        finished: False if a time limit cut the attack short.
        notes: Which columns and classes move, what was assumed, and any warnings about the input.
        budget: The budget, with the units that it had on these rows.
        lower: For each row, a proved lower end. It is the cap for a row that is safe up to the
            cap, and 0 if nothing is proved.
        upper: For each row, the least radius that allows its attack in `X`. It is 0 if the model
            is wrong on the row with no attack, and infinite if no attack within the cap was found.
        status: For each row, "missed", "fooled", "safe" or "open" at the cap, as in `RobustScore`.
        X: The cheapest attacks, in the same container and types as the input. A row that has no
            attack is unchanged.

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
            radius: What each row may spend, from 0 to the cap.

        Returns:
            The pair `(certified, score)`, as `robust_score` gives them at that radius. `certified`
            is None if nothing is proved.

        Example:
            >>> import blunt
            >>> from sklearn.tree import DecisionTreeClassifier
            >>> X = [[0], [1], [4], [9]]
            >>> y = [0, 0, 1, 1]
            >>> model = DecisionTreeClassifier().fit(X, y)
            >>> cost = blunt.evasion_cost(model, X, y, blunt.Budget(5, norm="l1", integer=True))
            >>> cost.score_at(3)
            (0.25, 0.25)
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
            The axes that were drawn on.

        Example:
            >>> import blunt
            >>> from matplotlib.figure import Figure
            >>> from sklearn.tree import DecisionTreeClassifier
            >>> X = [[0], [1], [4], [9]]
            >>> y = [0, 0, 1, 1]
            >>> model = DecisionTreeClassifier().fit(X, y)
            >>> cost = blunt.evasion_cost(model, X, y, blunt.Budget(5, norm="l1", integer=True))
            >>> cost.plot(Figure().subplots()).get_ylabel()
            'accuracy'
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
    """The median cost as text. If rows are unsettled, the words say that it is an upper bound."""
    is_settled = cost.reason is None
    if np.isfinite(median):
        return f"{median:.4g}" if is_settled else f"at most {median:.4g}"
    return f"above {cost.cap:g}" if is_settled else "not known"


def curve_of(cost: EvasionCost) -> ScoreCurve:
    """The score against the radius, rebuilt from the result's private fields."""
    return ScoreCurve(LabelScore(**cost._metric), cost.upper, cost._safe_up_to, cost._has_proofs)
