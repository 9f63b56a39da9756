"""Boosting on each row's worst-case scores: the least of its own class, the greatest of the others.

The loss is the generalised cross-entropy (1 - p^a)/a of Zhang and Sabuncu (2018). It is bounded, so
rows that no tree can hold stop pulling on the rest.
"""

from dataclasses import dataclass

import numpy as np

from blunt._runtime import progress
from blunt._runtime.jit import jit
from blunt._runtime.threads import in_parts
from blunt._types import Flags, Floats, Indices, Singles
from blunt.training.boosting.boxes import MISSING, Binned
from blunt.training.boosting.splits import Penalty
from blunt.training.boosting.tree import BinTree, grow, worst_leaves

# Chosen on splits of the training rows of benchmarks/certified.py.
_POWER, _MIN_SHARE, _PATIENCE = 0.3, 0.3, 100
_PENALTY = Penalty(l2=3.0, min_curvature=0.1)
_WORK_PER_ROW = 200  # of one walk, in the values that `in_parts` counts
_STEPS = (1.0, 0.3)  # shares of the learning rate, tried until the loss falls


@dataclass(frozen=True)
class Settings:
    rounds: int
    depth: int
    learning_rate: float
    row_share: float
    column_share: float


def boost(
    data: Binned,
    codes: Indices,
    weight: Floats,
    is_held_out: Flags,
    settings: Settings,
    rng: np.random.Generator,
) -> list[list[BinTree]]:
    """Each round's trees: one for two classes, and otherwise one for each."""
    classes, training = int(codes.max()) + 1, np.flatnonzero(~is_held_out).astype(np.int32)
    wants_high = codes == np.arange(classes == 2, classes)[:, None]
    usable = np.flatnonzero(data.bins > 1 - (data.ends[..., 0] == MISSING).any(axis=1))
    scores = np.zeros(wants_high.shape)
    slopes, losses = _measured(scores, codes, weight)
    rounds, best, best_loss, stalled = list[list[BinTree]](), 0, np.inf, 0
    for done in range(settings.rounds if len(usable) else 0):
        progress.report(f"round {done + 1:,}", done / settings.rounds)
        rows = training[rng.random(len(training), dtype=np.float32) < settings.row_share]
        rows = rows if len(rows) else training
        trees, found = [], np.empty(scores.shape)
        for k in range(len(scores)):
            count = max(round(settings.column_share * len(usable)), min(len(usable), 3))
            features = np.sort(rng.permutation(usable)[:count])
            trees.append(
                grow(data, rows, slopes[k].take(rows, axis=0), features, settings.depth, _PENALTY)
            )
            _walk(data, trees[k], wants_high[k], found[k])
        stalled += 1
        for step in (settings.learning_rate * share for share in _STEPS):
            tried = scores + step * found
            new_slopes, new_losses = _measured(tried, codes, weight)
            if np.sum(new_losses - losses, where=~is_held_out) < 0:
                scores, slopes, losses = tried, new_slopes, new_losses
                rounds.append([tree._replace(value=step * tree.value) for tree in trees])
                break
        if (loss := np.sum(losses, where=is_held_out if is_held_out.any() else True)) < best_loss:
            best, best_loss, stalled = len(rounds), loss, 0
        if stalled >= _PATIENCE:
            break
    return rounds[:best]


def _walk(data: Binned, tree: BinTree, wants_high: Flags, found: Floats) -> None:
    in_parts(
        lambda p: worst_leaves(data, tree, wants_high, p.start, found[p]), len(found), _WORK_PER_ROW
    )


def _measured(scores: Floats, codes: Indices, weight: Floats) -> tuple[Singles, Floats]:
    slopes, losses = np.empty((*scores.shape, 2), dtype=np.float32), np.empty(len(codes))

    def fill(part: slice) -> None:
        end = min(part.stop, len(codes))
        _measure(scores, codes, weight, part.start, end, slopes, losses)

    in_parts(fill, len(codes), 50 * len(scores))
    return slopes, losses


@jit
def _measure(
    scores: Floats,
    codes: Indices,
    weight: Floats,
    first: int,
    end: int,
    slopes: Singles,
    losses: Floats,
) -> None:
    """The loss is not convex, so the curvature is that of a reweighted log loss, kept from 0."""
    offset = int(len(scores) == 1)  # with two classes, the first has the score 0
    odds = np.ones(len(scores) + offset)
    for row in range(first, end):
        total = float(offset)
        for k in range(len(scores)):
            odds[k + offset] = np.exp(min(max(scores[k, row], -300.0), 300.0))
            total += odds[k + offset]
        own = odds[codes[row]] / total
        kept = own**_POWER
        losses[row] = weight[row] * (1 - kept) / _POWER
        for k in range(len(scores)):
            share = odds[k + offset] / total
            miss = 1 - share if k + offset == codes[row] else -share
            slopes[k, row, 0] = weight[row] * kept * miss
            slopes[k, row, 1] = weight[row] * kept * abs(miss) * max(1 - abs(miss), _MIN_SHARE)
