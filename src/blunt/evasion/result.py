"""The result of `robust_score`."""

from dataclasses import dataclass, field
from typing import Any

from blunt._display import Readable
from blunt._public import public
from blunt.budgets.budget import Budget, names_in
from blunt.certificates.wording import blind_to, down, up

STATUSES = ("missed", "fooled", "safe", "open")


@public
@dataclass(frozen=True, eq=False, kw_only=True)
class RobustScore(Readable):
    """A model's score under attack, and what is proved about it. Higher is better.

    The true worst case lies between `certified` and `score`.

    Attributes:
        score: The model's own score on the attacking rows in `X`, which are within the budget.
        certified: A score that no attack within the budget can go below. None if nothing is proved.
        exact: Whether `certified` equals `score`.
        reason: Why the result is not exact, and what would help. None if it is exact.
        finished: False if a time limit cut the attack short. `score` may then be far too high.
        clean_score: The score without attack.
        ceiling: No model can score more on these rows under its worst attack, unless it uses a
            column in the budget's `ignore`. For recall, this holds for models whose rate of false
            positives is at most `fpr`, or `max_fpr` if that is higher. None if there is no ceiling
            for this score and budget, if `ceiling=False` was given, or if this model beats it.
        threshold: The threshold that was given, set by `max_fpr`, or stored in the model, if any.
        fpr: The share of negatives that are flagged under attack, if the score counts labels.
        scoring: The name of the score.
        method: The attack that ran: "linear", "trees", "members", "gradient" or "search".
        unsettled: How many rows an exact method left open. `certified` counts them at their worst.
        output: What a function's or a module's outputs were taken to be. None for a classifier.
        notes: Which columns and classes move, what was assumed, and any warnings about the input.
        budget: The budget, with the units that it had on these rows.
        X: The attacking rows, one for each row, in the same container and types as the input.
        status: For each row: "missed" if the model is wrong on it with no attack, "fooled" if the
            attack makes it wrong, "safe" if it is proved that no attack does, and otherwise "open".
            Rows of weight 0 are not attacked.
        spent: For each row, the size of its move in `X`, in the budget's norm or money.

    Example:
        >>> import blunt
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> X = [[0], [1], [4], [9]]
        >>> y = [0, 0, 1, 1]
        >>> model = DecisionTreeClassifier().fit(X, y)
        >>> result = blunt.robust_score(model, X, y, blunt.Budget(2), ceiling=False)
        >>> result.clean_score, result.certified, result.score
        (1.0, 0.5, 0.5)
        >>> print(result)
        accuracy 1.0000 clean, 0.5000 under attack (exact)
    """

    score: float
    certified: float | None = None
    exact: bool
    reason: str | None = None
    finished: bool = True
    clean_score: float
    ceiling: float | None
    threshold: float | None = None
    fpr: float | None = None
    scoring: str
    method: str
    unsettled: int
    output: str | None = None
    notes: tuple[str, ...] = field(default=(), repr=False)
    budget: Budget = field(repr=False)
    X: Any = field(repr=False)
    status: Any = field(default=None, repr=False)
    spent: Any = field(default=None, repr=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Results that were pickled before `finished` existed say it only in their reason.
        finished = not (state.get("reason") or "").startswith("time ran out")
        vars(self).update({"finished": finished} | state)

    def __str__(self) -> str:
        text = f"{self.scoring} {self.clean_score:.4f} clean, {self.score:.4f} under attack"
        text += f" ({certainty(self)})"
        if self.fpr is not None and (self.threshold is not None or self.scoring == "recall"):
            text += f", with {self.fpr:.2%} false positives"
            if self.threshold is not None:
                text += f" at threshold {self.threshold:.4g}"
        ceiling = ceiling_in_words(self)
        if ceiling is not None:
            text += f"; no model{blind_to(names_in(self.budget, 'ignore'))} {ceiling}"
            if self.scoring == "recall":
                text += " at that rate"
        if self.output is not None:
            text += f". Outputs are read as {self.output}"
        return text if self.reason is None else f"{text}. Not exact: {self.reason}"


def count_statuses(status: Any) -> dict[str, int]:
    """The number of rows that have each status."""
    return {name: int((status == name).sum()) for name in STATUSES}


def certainty(result: RobustScore) -> str:
    """Words for how far the score under attack can be trusted, such as "exact"."""
    if result.exact:
        return "exact"
    if result.certified is None:
        return "an upper estimate"
    return f"an upper estimate, and at least {down(result.certified, 4)}"


def ceiling_in_words(result: RobustScore) -> str | None:
    """The words "can score above ...". None if there is no ceiling below the perfect score."""
    if result.ceiling is None:
        return None
    perfect = 0.0 if result.scoring.startswith("neg_") else 1.0
    if float(up(result.ceiling, 4)) >= perfect:
        return None
    return f"can score above {up(result.ceiling, 4)}"
