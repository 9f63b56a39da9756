"""The ceilings of a report: the scores that no model can beat, at each of its radii."""

from dataclasses import dataclass, replace

import numpy as np

from blunt._types import Floats
from blunt.budgets.budget import Budget, resized
from blunt.certificates.floor import Floor, floors
from blunt.certificates.roc import RocCeiling
from blunt.reporting.pairs import ClosePair, close_pairs, rows_lost
from blunt.reporting.study import Study

# Rules of thumb, which docs/report.md states.
HIGH = 0.95  # from here up, the page asks whether the rows are merely far apart
UNINFORMATIVE = 0.99  # from here up, the ceiling takes one line
_SHARES_OF_ROWS = (1 / 16, 1 / 4)  # the samples that show how a high ceiling depends on the rows
_FEWEST_ROWS = 40  # a smaller sample is skipped
_LOG_TOLERANCE = 1e-3


@dataclass(frozen=True, kw_only=True)
class Ceilings:
    """What is proved about every model on the study's rows."""

    value: float  # the ceiling on the report's score, at the verdict's radius
    curve: Floats  # that ceiling at each radius
    fpr: float  # the false-positive rate at which a ceiling on recall holds
    proof: Floor  # the floor from which `value` follows
    roc: RocCeiling | None  # None if the report judges by accuracy
    by_rows: list[tuple[int, float]]  # (rows, ceiling) for any samples, and last for all the rows
    floor: Floor  # the zero-one floor at the verdict's radius
    errors: Floats  # the zero-one floor at each radius
    losses: Floats  # the floor on the log loss at each radius
    pairs: list[ClosePair] | None  # None if time ran out
    lost: Floats  # (classes, classes), as `rows_lost` returns it
    most_at_odds: tuple[int, int]  # the codes of the two classes that conflict most

    @property
    def is_informative(self) -> bool:
        return self.value < UNINFORMATIVE


def ceilings(study: Study, radii: Floats, fpr: float, rng: np.random.Generator) -> Ceilings:
    """Find the ceilings at the `radii`, which are sorted and include the study's own radius."""
    budgets = [resized(study.budget.given, radius) for radius in radii]
    at_verdict = int(np.searchsorted(radii, study.budget.radius))
    by_error, pairs = _errors_and_pairs(study, budgets)
    by_loss = floors(study.problem("log", tol=_LOG_TOLERANCE), budgets)
    proofs = by_error if study.positive is None else _proofs(study, budgets)
    curve = np.array([_ceiling(study, proof, fpr) for proof in proofs])
    by_rows = []
    if HIGH <= curve[at_verdict] < UNINFORMATIVE:
        sizes = [int(share * len(study.rows)) for share in _SHARES_OF_ROWS]
        for size in sizes:
            if size < _FEWEST_ROWS:
                continue
            sample = study.sample(size, rng)
            (proof,) = _proofs(sample, [budgets[at_verdict]])
            by_rows.append((len(sample.rows), _ceiling(study, proof, fpr)))
    lost = rows_lost(study, by_error[at_verdict])
    return Ceilings(
        value=float(curve[at_verdict]),
        curve=curve,
        fpr=fpr,
        proof=proofs[at_verdict],
        roc=None if study.positive is None else proofs[at_verdict]._roc_ceiling(study.pos_label),
        by_rows=[*by_rows, (len(study.rows), float(curve[at_verdict]))],
        floor=by_error[at_verdict],
        errors=np.array([floor.lower for floor in by_error]),
        losses=np.array([floor.lower for floor in by_loss]),
        pairs=pairs,
        lost=lost,
        most_at_odds=_most_at_odds(study, lost, pairs),
    )


def _errors_and_pairs(
    study: Study, budgets: list[Budget]
) -> tuple[list[Floor], list[ClosePair] | None]:
    """The zero-one floor for each budget, and the closest pairs of rows.

    Both come from one problem, whose memory is freed when this function returns.
    """
    problem = study.problem("zero-one")
    return floors(problem, budgets), close_pairs(study, problem.conflicts)


def _proofs(study: Study, budgets: list[Budget]) -> list[Floor]:
    """The floors from which the ceilings on the report's score follow."""
    if study.positive is None:
        return floors(study.problem("zero-one"), budgets)
    # The ROC ceiling does not depend on the classes' weights, and equal weights converge best.
    return floors(replace(study, balanced=True).problem("log", tol=_LOG_TOLERANCE), budgets)


def _ceiling(study: Study, proof: Floor, fpr: float) -> float:
    """The ceiling on the report's score, accuracy or recall, that follows from a floor."""
    if study.positive is None:
        return 1 - proof.lower
    return proof.recall_ceiling(fpr, pos_label=study.pos_label)


def _most_at_odds(study: Study, lost: Floats, pairs: list[ClosePair] | None) -> tuple[int, int]:
    """The two classes that lose most rows to each other, or else those of the closest pair."""
    if pairs and not lost.any():
        first, second = study.data.codes[list(pairs[0].rows)]
    else:
        off_diagonal = lost - np.eye(len(lost))  # so that no class is paired with itself
        first, second = np.unravel_index(np.argmax(off_diagonal), lost.shape)
    return int(first), int(second)
