"""Decides whether a model passes: only on a proof, or on an attack that ran to its end."""

import math
from dataclasses import dataclass
from typing import Literal

from blunt.certificates.wording import down, up
from blunt.evasion.result import RobustScore

_WORST_FIRST = ("failed", "undecided", "passed")
_ROUNDING = 1e-12  # in floating point, 0.9 - 0.85 is a little more than 0.05


@dataclass(frozen=True)
class Verdict:
    """Whether a model passes a gate, and why.

    The outcome is "undecided" if a time limit cut the attack short and left the question open.
    """

    outcome: Literal["passed", "failed", "undecided"]
    basis: Literal["proof", "attack"] | None  # what a pass rests on; None for other outcomes
    words: str

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"

    def __str__(self) -> str:
        heading = "Passed" if self.passed else self.outcome.upper()
        return f"{heading}: {self.words}."


@dataclass(frozen=True)
class Gate:
    """What a model's score under attack must reach.

    Attributes:
        fail_under: The least score that passes.
        max_drop: The most by which the score may be below a baseline's.
        require_proof: Whether only a proof passes. Otherwise a finished attack is enough.
    """

    fail_under: float | None = None
    max_drop: float | None = None
    require_proof: bool = False

    def __post_init__(self) -> None:
        if self.require_proof and self.fail_under is None and self.max_drop is None:
            raise ValueError(
                "--require-proof is for --fail-under or --max-drop; add one, or leave it out"
            )
        if self.fail_under is not None and not math.isfinite(self.fail_under):
            raise ValueError(f"--fail-under takes a score, such as 0.8; got {self.fail_under}")
        if self.max_drop is not None and not math.isfinite(self.max_drop):
            raise ValueError(
                f"--max-drop takes a difference of scores, such as 0.01; got {self.max_drop}"
            )

    def judge(self, result: RobustScore, baseline: RobustScore | None = None) -> Verdict | None:
        """The verdict on a model, or None if the gate demands nothing.

        If it demands both a least score and a greatest drop, the worse outcome decides.
        """
        has_demands = self.fail_under is not None or self.max_drop is not None
        if has_demands and math.isnan(result.score):
            return _failed(f"{result.scoring} under attack is not a number")
        verdicts = []
        if self.fail_under is not None:
            verdicts.append(self._judge_score(result, self.fail_under))
        if self.max_drop is not None and baseline is not None:
            verdicts.append(self._judge_drop(result, baseline, self.max_drop))
        if not verdicts:
            return None
        outcome = min((each.outcome for each in verdicts), key=_WORST_FIRST.index)
        deciding = [each for each in verdicts if each.outcome == outcome]
        basis = "attack" if any(each.basis == "attack" for each in deciding) else deciding[0].basis
        return Verdict(outcome, basis, ", and ".join(each.words for each in deciding))

    def _judge_score(self, result: RobustScore, least: float) -> Verdict:
        if result.score < least:
            return _failed(
                f"{result.scoring} under attack is {down(result.score, 4)}, below {least:g}"
            )
        if result.certified is not None and result.certified >= least:
            return Verdict("passed", "proof", f"it is proved to be at least {least:g}")
        if not result.finished:
            return _out_of_time(f"it is at least {least:g}")
        if not self.require_proof:
            return _passed_by_attack(f"it is at least {least:g}")
        if result.certified is None:
            return _failed("nothing is proved of this model")
        return _failed(f"only {down(result.certified, 4)} is proved, below {least:g}")

    def _judge_drop(self, result: RobustScore, baseline: RobustScore, most: float) -> Verdict:
        """Judge whether the model's score is at most `most` below the baseline's.

        More attack can only lower a score. So an unfinished attack on the model understates the
        drop, and an unfinished attack on the baseline overstates it.
        """
        claim = f"it is no more than {most:g} below the baseline's"
        allowed = most + _ROUNDING
        drop = baseline.score - result.score
        if math.isnan(drop):
            return _failed(f"the baseline's {result.scoring} under attack is not a number")
        if drop > allowed:
            is_proved = (
                baseline.certified is not None and baseline.certified - result.score > allowed
            )
            if not (baseline.finished or is_proved):
                return _out_of_time(claim)
            said = f"{result.scoring} under attack is {up(drop, 4)} below the baseline's"
            return _failed(f"{said}, which is more than {most:g}")
        if result.certified is not None and baseline.score - result.certified <= allowed:
            said = f"it is proved to be no more than {most:g} below the baseline's"
            return Verdict("passed", "proof", said)
        if not result.finished or (self.require_proof and not baseline.finished):
            return _out_of_time(claim)
        if not self.require_proof:
            return _passed_by_attack(claim)
        if result.certified is None:
            return _failed("nothing is proved of this model")
        proved = up(baseline.score - result.certified, 4)
        return _failed(f"the drop is proved to be at most {proved}, but not {most:g}")


def _failed(words: str) -> Verdict:
    return Verdict("failed", None, words)


def _out_of_time(claim: str) -> Verdict:
    said = f"time ran out before the attack could show whether {claim}; raise --time-limit"
    return Verdict("undecided", None, said)


def _passed_by_attack(claim: str) -> Verdict:
    said = f"{claim} under an attack that ran to its end, which is no proof"
    return Verdict("passed", "attack", said)
