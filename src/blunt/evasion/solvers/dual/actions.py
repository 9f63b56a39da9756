"""An action is taken in all of its columns or in none. One more tree enforces that."""

from typing import NamedTuple

import numpy as np

from blunt.budgets.fitted import FittedBudget
from blunt.evasion.solvers.dual.batch import Model
from blunt.trees.forest import Tree, extended, joined


class ActionAxis(NamedTuple):
    """An axis whose cell is 1 if the action gives the column its value, and otherwise 0."""

    action: int
    column: int


def with_actions(model: Model, budget: FittedBudget) -> tuple[Model, list[ActionAxis]]:
    """The model with one more tree for each action that changes several columns.

    Each column of such an action gets a feature and an axis. Those axes are returned too.
    """
    axes: list[ActionAxis] = []
    trees = []
    classes = model.scores_class.shape[1]
    for place, action in enumerate(budget.ties.actions):
        if len(action.columns) > 1:
            features = len(model.axis) + len(axes) + np.arange(len(action.columns))
            trees.append(_all_or_none(features.tolist(), classes))
            axes += [ActionAxis(action=place, column=int(column)) for column in action.columns]
    if not trees:
        return model, axes
    larger = Model(
        forest=extended(model.forest, joined(trees)),
        scores_class=np.vstack([model.scores_class, np.ones((len(trees), classes), dtype=bool)]),
        axis=np.append(model.axis, len(model.cell_count) + np.arange(len(axes))),
        value_start=np.append(model.value_start, np.full(len(axes), len(model.values))),
        values=np.append(model.values, [0.0, 1.0]),
        cell_count=np.append(model.cell_count, np.full(len(axes), 2)),
    )
    return larger, axes


def _all_or_none(features: list[int], classes: int) -> Tree:
    """A tree that reaches a leaf of 0 if these features are all 0 or all 1, and otherwise NaN.

    The root tests the first feature. Its left chain of nodes wants 0 of every other feature, and
    its right chain wants 1. A leaf of NaN is forbidden.
    """
    others = len(features) - 1
    # The nodes are the root, the left chain, the right chain, and then the two leaves.
    allowed = 1 + 2 * others
    forbidden = allowed + 1
    wants_zero = [*range(1, 1 + others), allowed]
    wants_one = [*range(1 + others, allowed), allowed]
    value = np.zeros((forbidden + 1, classes))
    value[forbidden] = np.nan
    return Tree(
        left=[wants_zero[0], *wants_zero[1:], *[forbidden] * others, -1, -1],
        right=[wants_one[0], *[forbidden] * others, *wants_one[1:], -1, -1],
        feature=[*features, *features[1:], 0, 0],
        cut=np.full(len(value), 0.5),
        missing_left=np.zeros(len(value), dtype=bool),
        value=value,
    )
