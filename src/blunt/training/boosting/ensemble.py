"""The finished trees, in the columns' own values: their scores, and bounds on those over boxes."""

from typing import Any

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.training.boosting.boxes import MISSING, Boxes
from blunt.training.boosting.tree import BinTree
from blunt.trees.forest import Forest, Tree, joined
from blunt.trees.walks import worst_sums

_HIGHEST_CUT = 1e300  # for a split of the missing cells from all others, as in LightGBM


def forest_of(
    rounds: list[list[BinTree]], scores: int, columns: Indices, edges: list[Floats], text: Flags
) -> Forest:
    """Tree t adds to score t % `scores`. The first of each is one leaf, for a constant."""
    trees = [Tree([-1], [-1], [0], [0.0], [False], np.zeros((1, 1)))] * scores
    table = np.full((len(edges) + 1, MISSING), np.inf)
    for f, values in enumerate(edges):
        table[f, : len(values)] = values
    for feature, left, sides, value in (tree for each in rounds for tree in each):
        cut = table[feature, sides[:, :MISSING].sum(axis=1) - 1]
        categories: dict[int, Any] = {
            node: table[feature[node]][sides[node, :MISSING]]
            for node in np.flatnonzero(text[feature] & (feature >= 0)).tolist()
        }
        nodes = np.where(feature < 0, -1, left), left + 1, columns[feature]
        cut = np.nextafter(np.minimum(cut, _HIGHEST_CUT), np.inf)
        trees.append(Tree(*nodes, cut, sides[:, MISSING], value[:, None], categories))
    return joined(trees)


def scores_of(forest: Forest, scores: int, numbers: Floats) -> Floats:
    return worst_scores(
        forest, Boxes(numbers, numbers), np.ones((len(numbers), scores), dtype=bool)
    )


def worst_scores(forest: Forest, boxes: Boxes, wants_high: Flags) -> Floats:
    return worst_sums(forest, boxes.low, boxes.high, wants_high)


def margins_of(scores: Floats, codes: Indices) -> Floats:
    """Each row's own score less its highest rival's. A single score speaks for the second class."""
    if scores.shape[1] == 1:
        return np.asarray(scores[:, 0] * (2 * codes - 1))
    is_own = codes[:, None] == np.arange(scores.shape[1])
    return np.asarray(scores[is_own] - np.where(is_own, -np.inf, scores).max(axis=1))
