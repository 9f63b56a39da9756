"""What no model can score above: at each radius, and on fewer rows."""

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
_SHARES_OF_ROWS = (1 / 16, 1 / 4)
_FEWEST_ROWS = 40
_LOG_TOLERANCE = 1e-3


@dataclass(frozen=True, kw_only=True)
class Ceilings:
    value: float  # of the report's score, at the verdict's radius
    curve: Floats  # the same at each radius
    fpr: float  # for which a ceiling on recall is
    proof: Floor  # of `value`
    roc: RocCeiling | None
    by_rows: list[tuple[int, float]]  # if `value` is high: the same on samples of so many rows
    floor: Floor  # zero-one, at the verdict's radius
    errors: Floats  # the zero-one floor at each radius
    losses: Floats  # the log loss's
    pairs: list[ClosePair] | None  # None if time ran out
    lost: Floats  # (classes, classes)
    most_at_odds: tuple[int, int]

    @property
    def is_informative(self) -> bool:
        return self.value < UNINFORMATIVE


def ceilings(study: Study, radii: Floats, fpr: float, rng: np.random.Generator) -> Ceilings:
    budgets = [resized(study.budget.given, radius) for radius in radii]
    place = int(np.searchsorted(radii, study.budget.radius))
    by_error, pairs = _errors_and_pairs(study, budgets)
    by_loss = floors(study.problem("log", tol=_LOG_TOLERANCE), budgets)
    proofs = by_error if study.positive is None else _proofs(study, budgets)
    curve = np.array([_ceiling(study, proof, fpr) for proof in proofs])
    by_rows = []
    if HIGH <= curve[place] < UNINFORMATIVE:
        sizes = [int(share * len(study.rows)) for share in _SHARES_OF_ROWS]
        for sample in (study.sample(size, rng) for size in sizes if size >= _FEWEST_ROWS):
            (proof,) = _proofs(sample, [budgets[place]])
            by_rows.append((len(sample.rows), _ceiling(study, proof, fpr)))
    lost = rows_lost(study, by_error[place])
    return Ceilings(
        value=float(curve[place]),
        curve=curve,
        fpr=fpr,
        proof=proofs[place],
        roc=None if study.positive is None else proofs[place]._roc_ceiling(study.pos_label),
        by_rows=[*by_rows, (len(study.rows), float(curve[place]))],
        floor=by_error[place],
        errors=np.array([floor.lower for floor in by_error]),
        losses=np.array([floor.lower for floor in by_loss]),
        pairs=pairs,
        lost=lost,
        most_at_odds=_most_at_odds(study, lost, pairs),
    )


def _errors_and_pairs(
    study: Study, budgets: list[Budget]
) -> tuple[list[Floor], list[ClosePair] | None]:
    """They share one problem, whose tiles are freed on return."""
    problem = study.problem("zero-one")
    return floors(problem, budgets), close_pairs(study, problem.conflicts)


def _proofs(study: Study, budgets: list[Budget]) -> list[Floor]:
    """The floors from which the ceilings on the report's score follow."""
    if study.positive is None:
        return floors(study.problem("zero-one"), budgets)
    # The curve is the same for any weights of the classes, and converges best at equal ones.
    return floors(replace(study, balanced=True).problem("log", tol=_LOG_TOLERANCE), budgets)


def _ceiling(study: Study, proof: Floor, fpr: float) -> float:
    if study.positive is None:
        return 1 - proof.lower
    return proof.recall_ceiling(fpr, pos_label=study.pos_label)


def _most_at_odds(study: Study, lost: Floats, pairs: list[ClosePair] | None) -> tuple[int, int]:
    """The two classes that lose most rows to each other, or else those of the closest pair."""
    if pairs and not lost.any():
        first, second = study.data.codes[list(pairs[0].rows)]
    else:
        first, second = np.unravel_index(np.argmax(lost - np.eye(len(lost))), lost.shape)
    return int(first), int(second)
