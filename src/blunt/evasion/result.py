"""The result of `robust_score`."""

from dataclasses import dataclass, field
from typing import Any

from blunt._display import Readable
from blunt._public import public
from blunt.budgets.budget import Budget, names_in
from blunt.certificates.wording import blind_to, down, up


@public
@dataclass(frozen=True, eq=False, kw_only=True)
class RobustScore(Readable):
    """What is left of a model's score under attack. Higher is better.

    The true worst case lies between `certified` and `score`.

    Attributes:
        score: The model's own score on the rows in `X`, which are within the budget.
        certified: No attack within the budget gives less. None if nothing is proved.
        exact: Whether the two meet.
        reason: Why they do not, and what would make them. None if they do.
        clean_score: The score on the rows as they came.
        ceiling: No model scores more on these rows under its worst attack, unless it reads the
            budget's ignored columns. None if the floor says nothing of this score.
            For recall, it is for models with no more false positives than `fpr`, or `max_fpr`.
        threshold: The one that was given, set by `max_fpr`, or tuned for the model. Otherwise None.
        fpr: The share of negatives that are flagged under attack, if the score counts labels.
        scoring: The name of the score.
        method: "linear", "trees", "gradient" or "search".
        unsettled: How many rows an exact method left open. `certified` counts them at their worst.
        output: What a function's or a module's outputs were taken to be. None for a classifier.
        notes: Which columns and classes move, what was assumed, and any warnings about the input.
        budget: The budget, with the units that it had on these rows.
        X: The attacking rows, one for each row, in the container and the types that came in.
    """

    score: float
    certified: float | None = None
    exact: bool
    reason: str | None = None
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

    def __str__(self) -> str:
        kind = "exact" if self.exact else "an upper estimate"
        if not self.exact and self.certified is not None:
            kind += f", and at least {down(self.certified, 4)}"
        text = (
            f"{self.scoring} {self.clean_score:.4f} clean, {self.score:.4f} under attack ({kind})"
        )
        if self.fpr is not None and (self.threshold is not None or self.scoring == "recall"):
            at = "" if self.threshold is None else f" at threshold {self.threshold:.4g}"
            text += f", with {self.fpr:.2%} false positives{at}"
        if self.ceiling is not None:
            ignored = blind_to(names_in(self.budget, "ignore"))
            text += f"; no model{ignored} passes {up(self.ceiling, 4)}"
            text += " at that rate" * (self.scoring == "recall")
        if self.output is not None:
            text += f". Outputs are read as {self.output}"
        return text if self.reason is None else f"{text}. Not exact: {self.reason}"
