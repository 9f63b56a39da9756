"""What no model passes: at each radius, and on fewer rows."""

from dataclasses import dataclass, replace

import numpy as np

from blunt._types import Floats
from blunt.budgets.budget import resized
from blunt.certificates.floor import Floor, floors
from blunt.certificates.roc import RocCeiling
from blunt.reporting.pairs import ClosePair, close_pairs, rows_lost
from blunt.reporting.study import Study

_SHARES_OF_ROWS, _FEWEST_ROWS = (1 / 16, 1 / 4), 40


@dataclass(frozen=True)
class Ceilings:
    value: float  # of the report's score, at the verdict's radius
    curve: Floats  # the same at each radius
    fpr: float  # for which a ceiling on recall is
    proof: Floor  # of `value`
    roc: RocCeiling | None
    by_rows: list[tuple[int, float]]
    floor: Floor  # zero-one, at the verdict's radius
    errors: Floats  # the zero-one floor at each radius
    losses: Floats  # the log loss's
    pairs: list[ClosePair] | None
    lost: Floats  # (classes, classes)
    most_at_odds: tuple[int, int]


def ceilings(study: Study, radii: Floats, fpr: float, rng: np.random.Generator) -> Ceilings:
    budgets = [resized(study.budget.given, radius) for radius in radii]
    place, problem = int(np.searchsorted(radii, study.budget.radius)), study.problem("zero-one")
    by_error, pairs = floors(problem, budgets), close_pairs(study, problem.conflicts)
    del problem  # with its tiles
    by_loss, lost = (
        floors(study.problem("log", tol=1e-3), budgets),
        rows_lost(study, by_error[place]),
    )
    label = None if study.positive is None else study.data.classes[study.positive]

    def solved(some: Study, count: slice) -> list[Floor]:
        # The curve is the same for any weights of the classes, and converges best at equal ones.
        by_recall = (
            replace(some, balanced=True).problem("log", tol=1e-3)
            if study.positive is not None
            else None
        )
        return floors(by_recall or some.problem("zero-one"), budgets[count])

    def value(floor: Floor) -> float:
        return (
            1 - floor.lower
            if study.positive is None
            else floor.recall_ceiling(fpr, pos_label=label)
        )

    proofs = by_error if study.positive is None else solved(study, slice(None))
    sizes = [
        size for share in _SHARES_OF_ROWS if (size := int(share * len(study.rows))) >= _FEWEST_ROWS
    ]
    samples = [study.sample(size, rng) for size in sizes]
    by_rows = [
        (len(some.rows), value(solved(some, slice(place, place + 1))[0])) for some in samples
    ]
    first, second = np.unravel_index(np.argmax(lost - np.eye(len(lost))), lost.shape)
    if not lost.any() and pairs:
        first, second = study.data.codes[list(pairs[0].rows)]
    return Ceilings(
        value=value(proofs[place]),
        curve=np.array([value(each) for each in proofs]),
        fpr=fpr,
        proof=proofs[place],
        roc=None if study.positive is None else proofs[place]._roc_ceiling(label),
        by_rows=[*by_rows, (len(study.rows), value(proofs[place]))],
        floor=by_error[place],
        errors=np.array([each.lower for each in by_error]),
        losses=np.array([each.lower for each in by_loss]),
        pairs=pairs,
        lost=lost,
        most_at_odds=(int(first), int(second)),
    )
