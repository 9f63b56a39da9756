"""Our own certified boosting."""

from typing import Any

import numpy as np

from blunt._names import class_name
from blunt.budgets.rounding import FLOAT64
from blunt.evasion.descriptions.steps import Preprocessing
from blunt.evasion.descriptions.trees import TreeModel
from blunt.trees.forest import Ensemble, for_class


def describe(learner: Any, preprocessing: Preprocessing) -> TreeModel | None:
    """The forest of a `CertifiedBoostingClassifier` as a `TreeModel`, or None for another model."""
    if class_name(learner) != "blunt.CertifiedBoostingClassifier":
        return None
    forest = learner._forest
    n_scores = learner._n_scores
    # Each round has a tree for each score in turn.
    tree_of_node = np.searchsorted(forest.roots, np.arange(len(forest.left)), side="right") - 1
    score_of_node = tree_of_node % n_scores
    value = sum(
        for_class(np.where(score_of_node == score, np.ravel(forest.value), 0), score, n_scores)
        for score in range(n_scores)
    )
    features, _ = preprocessing.trace()
    features = preprocessing.with_categories(features, learner._model["categories"], "the model")
    ensemble = Ensemble(
        trees=forest._replace(value=value),
        encode=learner._encode,
        own_raw=learner.decision_function,
        precision=FLOAT64,
    )
    return TreeModel(ensemble, features, preprocessing)
