"""Our own certified boosting."""

from itertools import pairwise
from typing import Any

import numpy as np

from blunt._names import class_name
from blunt.budgets.rounding import FLOAT64
from blunt.evasion.descriptions.steps import Preprocessing
from blunt.evasion.descriptions.trees import TreeModel
from blunt.trees.forest import Ensemble, Tree, for_class


def read(learner: Any, preprocessing: Preprocessing) -> TreeModel | None:
    if class_name(learner) != "blunt.CertifiedBoostingClassifier":
        return None
    forest, scores, trees = learner._forest, learner._scores, []
    for t, (start, end) in enumerate(pairwise([*forest.roots, len(forest.left)])):
        nodes = slice(start, end)
        categories = {
            int(node): forest.categories[slice(*forest.category_start[start + node :][:2])]
            for node in np.flatnonzero(np.isnan(forest.cut[nodes]))
        }
        children = forest.left[nodes] - start, forest.right[nodes] - start
        tests = forest.feature[nodes], forest.cut[nodes], forest.missing_left[nodes]
        value = for_class(forest.value[nodes], t % scores, scores)
        trees.append(Tree(*children, *tests, value, categories))
    known = learner._model["categories"]
    features = preprocessing.with_categories(preprocessing.trace()[0], known, "the model")
    ensemble = Ensemble(trees, learner._encode, learner.decision_function, FLOAT64)
    return TreeModel(ensemble, features, preprocessing)
