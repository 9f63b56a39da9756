"""Decides whether a model passes: only on a proof, or on an attack that ran to its end."""

import math
from dataclasses import dataclass
from typing import Literal

from blunt._messages import message, option
from blunt.certificates.wording import down
from blunt.evasion.result import RobustScore


@dataclass(frozen=True)
class Verdict:
    """It is "undecided" if a time limit cut the attack short and left the question open."""

    outcome: Literal["passed", "failed", "undecided"]
    basis: Literal["proof", "attack"] | None  # of a pass
    words: str

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"

    def __str__(self) -> str:
        heading = "Passed" if self.passed else self.outcome.upper()
        return f"{heading}: {self.words}."


@dataclass(frozen=True)
class ScoreGate:
    """Passes a model whose score under attack is at least `least`."""

    least: float
    require_proof: bool = False

    def __post_init__(self) -> None:
        if not math.isfinite(self.least):
            said = f" takes a score, such as 0.8; got {self.least}"
            raise ValueError(message(option("fail_under"), said))

    def judge(self, result: RobustScore) -> Verdict:
        least = f"{self.least:g}"
        if not result.score >= self.least:  # NaN fails too
            said = f"{result.scoring} under attack is {down(result.score, 4)}, below {least}"
            return Verdict("failed", None, said)
        if result.certified is not None and result.certified >= self.least:
            return Verdict("passed", "proof", f"it is proved to be at least {least}")
        if not result.finished:
            said = f"time ran out before the attack could show whether it is at least {least}"
            return Verdict("undecided", None, f"{said}; allow more time")
        if not self.require_proof:
            said = f"it is at least {least} after an attack that ran to its end, which is no proof"
            return Verdict("passed", "attack", said)
        if result.certified is None:
            return Verdict("failed", None, "nothing is proved of this model")
        return Verdict("failed", None, f"only {down(result.certified, 4)} is proved, below {least}")
