"""LightGBM's text files, boosters and estimators."""

import json
import math
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from blunt._names import class_name
from blunt._runtime import execution
from blunt._types import Floats
from blunt.budgets.rounding import FLOAT64
from blunt.data import frames
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.features import MONOTONE, Features, as_numbers
from blunt.evasion.descriptions.steps import Preprocessing
from blunt.evasion.descriptions.trees import TreeModel
from blunt.evasion.libraries.base import FileFormat, ModelFunction, Schema, StoredThreshold
from blunt.trees.forest import Ensemble, Tree, for_class

# Lines that blunt adds to the files that it writes. LightGBM passes over them.
CLASSES_KEY = "blunt_classes_v1:"
THRESHOLD_KEY = "blunt_threshold_v1:"

_EXACT_OBJECTIVES = ("binary", "cross_entropy", "regression", "multiclass", "custom")
_ONE_AGAINST_ALL = "multiclassova"  # exact for three classes or more, where only labels count
_GIVE_PROBABILITIES = ("binary", "cross_entropy", "multiclass", "multiclassova")
_ZERO = float(np.float32(1e-35))  # LightGBM reads anything this small as 0
_LAST_LINE = r"\npandas_categorical:.*\s*$|\nend of (parameters|trees)\s*$"


def load(path: Path, trust: bool) -> Any:
    """Open a text file as a booster, with any classes and threshold that blunt wrote in it."""
    import lightgbm

    text = path.read_text("utf-8-sig")
    if "\nend of trees" not in text or not re.search(_LAST_LINE, text):
        raise ValueError("it is cut short")
    if "\0" in text:  # LightGBM would stop there, and crash on what is missing
        raise ValueError("part of it is zeros")
    # Given the line of sizes, LightGBM parses trees on several threads, where a damaged tree ends
    # the whole process. Without that line it raises an error.
    booster = lightgbm.Booster(model_str=re.sub(r"\ntree_sizes=.*", "", text, count=1))
    if found := re.search(rf"\n{CLASSES_KEY}(.*)", text):
        booster.blunt_classes = json.loads(found[1])
    if found := re.search(rf"\n{THRESHOLD_KEY}(.*)", text):
        stored = json.loads(found[1])
        if stored["class"] not in (0, 1) or not np.isfinite(stored["threshold"]):
            raise ValueError("its threshold is damaged")
        booster.blunt_threshold = (stored["class"], stored["threshold"])
    return booster


def _is_model_text(head: bytes, members: list[str]) -> bool:
    return bool(re.match(rb"tree\s", head))


FORMATS = [FileFormat("a LightGBM model", _is_model_text, load)]


def _booster_of(model: Any) -> Any:
    """The booster that the model is or holds, or None if it is no fitted LightGBM model."""
    if class_name(model) == "lightgbm.Booster":
        return model
    booster = getattr(model, "booster_", None)
    return booster if class_name(booster) == "lightgbm.Booster" else None


def schema(model: Any) -> Schema | None:
    booster = _booster_of(model)
    if booster is None:
        return None
    dump = booster.dump_model(num_iteration=1)
    names = dump["feature_names"]
    infos = {k: dump["feature_infos"].get(name) for k, name in enumerate(names)}
    highest = {k: info["max_value"] for k, info in infos.items() if info}
    listed = booster.params.get("categorical_feature") or booster.params.get("categorical_column")
    coded = {k for k, info in infos.items() if info and info.get("values")}
    coded |= {k for k in listed or () if isinstance(k, int)}
    is_unnamed = names == [f"Column_{k}" for k in range(len(names))]
    is_classifier = hasattr(model, "classes_")
    category_lists = booster.pandas_categorical or []
    return Schema(
        names=None if is_unnamed else names,
        width=len(names),
        as_matrix=not is_classifier,
        ignores_names=is_classifier,
        coded=sorted(coded),
        find_categories=partial(_find_categories, category_lists, sorted(coded), highest),
        highest=highest,
    )


def _find_categories(
    lists: list[list[Any]], coded: list[int], highest: dict[int, float], frame: Any
) -> dict[int, list[Any]]:
    """Match LightGBM's lists of categories to the positions of the frame's columns.

    LightGBM keeps a list for each categorical column, ordered or not, but not the column's
    position. We try several guesses at which columns those were, and take the first that fits the
    lists.
    """
    if not any(lists):
        return {}
    words = [
        k
        for k in frames.text_columns(frame)
        if not all(isinstance(value, bool | None) for value in frames.levels_of(frame, k))
    ]
    for places in (frames.categorical_columns(frame), coded, sorted({*coded, *words}), words):
        if len(places) == len(lists):
            categories = dict(zip(places, lists, strict=True))
            # Training saw these columns as codes, and a code is below the length of its list.
            if all(highest.get(k, 0) < len(values) for k, values in categories.items()):
                return categories
    raise ValueError(
        f"the model has categories for {len(lists)} columns, and it is not clear which; give "
        "those columns a categorical type"
    )


def used_columns(model: Any) -> list[int] | None:
    booster = _booster_of(model)
    return None if booster is None else np.flatnonzero(booster.feature_importance()).tolist()


def function(model: Any) -> "BoosterFunction | None":
    if class_name(model) in ("lightgbm.Booster", "lightgbm.LGBMRegressor", "lightgbm.LGBMRanker"):
        booster = _booster_of(model)
        return None if booster is None else BoosterFunction(booster)
    return None


class BoosterFunction(ModelFunction):
    """A LightGBM booster as a function of rows."""

    def __init__(self, booster: Any) -> None:
        self.booster = booster
        self._threads = execution.current().threads or 0
        objective = _objective(booster.dump_model(num_iteration=1))
        if objective in _GIVE_PROBABILITIES:
            self.output = "probabilities"
        self.is_regression = objective not in (*_GIVE_PROBABILITIES, "custom")
        self.classes = getattr(booster, "blunt_classes", None)
        if hasattr(booster, "blunt_threshold"):
            positive, probability = booster.blunt_threshold
            self.threshold = StoredThreshold(positive, probability)

    def __call__(self, X: Any, *, raw: bool = False) -> Any:
        return self.booster.predict(X, raw_score=raw, num_threads=self._threads)


def _objective(dump: dict[str, Any]) -> str:
    """The objective's name without its options, such as "binary" for "binary sigmoid:1"."""
    return str(dump.get("objective", "custom")).split()[0]


def describe(learner: Any, preprocessing: Preprocessing) -> TreeModel | None:
    """LightGBM's trees as a `TreeModel`, or None if the learner is not LightGBM's."""
    inner = getattr(learner, "function", None)
    if isinstance(inner, BoosterFunction):
        booster = inner.booster
        own_raw = partial(inner, raw=True)
    elif class_name(learner) == "lightgbm.LGBMClassifier":
        booster = learner.booster_
        own_raw = partial(learner.predict, raw_score=True)
        if any(str(name).startswith("pred") for name in booster.params):
            raise Unrecognised("LightGBM was given options that change its predictions")
    else:
        return None
    dump = booster.dump_model()
    _require_exact_objective(dump)

    features, sample = preprocessing.trace()
    typed = frames.categorical_columns(sample)
    lists = booster.pandas_categorical or []
    if typed and len(typed) != len(lists):
        raise Unrecognised("LightGBM has not stored the categories of these columns")
    categories = dict(zip(typed, lists, strict=False))
    kind = preprocessing.with_categories(features, categories, "LightGBM").kind

    n_scores = dump["num_tree_per_iteration"]
    all_nodes = [_nodes(info["tree_structure"]) for info in dump["tree_info"]]
    trees = [_tree(nodes, k % n_scores, n_scores) for k, nodes in enumerate(all_nodes)]
    splits = [node for nodes in all_nodes for node in nodes if node.left >= 0]
    coded = sorted({node.feature for node in splits if node.categories is not None})
    kind[coded] = np.maximum(kind[coded], MONOTONE)  # `encode` truncates them, which is not affine

    def encode(X: Any) -> Floats:
        numbers = as_numbers(X, categories)
        numbers[:, coded] = np.trunc(numbers[:, coded])
        return numbers

    near_zero = (-_ZERO, float(np.nextafter(_ZERO, 1)))
    read_as_missing = {node.feature: near_zero for node in splits if node.zero_is_missing}
    ensemble = Ensemble(
        trees=trees,
        encode=encode,
        own_raw=own_raw,
        precision=FLOAT64,
        read_as_missing=read_as_missing,
    )
    return TreeModel(ensemble, Features(column=features.column, kind=kind), preprocessing)


def _require_exact_objective(dump: dict[str, Any]) -> None:
    objective = _objective(dump)
    is_one_against_all = objective == _ONE_AGAINST_ALL and dump["num_class"] > 2
    if objective not in _EXACT_OBJECTIVES and not is_one_against_all:
        raise Unrecognised(
            f"LightGBM's objective {objective!r} is not one of {list(_EXACT_OBJECTIVES)}"
        )


@dataclass(slots=True)
class _Node:
    """One node of a tree. The defaults are those of a leaf."""

    left: int = -1  # the right child comes next
    feature: int = 0
    cut: float = 0.0
    categories: list[int] | None = None
    missing_left: bool = False
    zero_is_missing: bool = False
    value: float = 0.0


def _nodes(root: dict[str, Any]) -> list[_Node]:
    """A tree's nodes, breadth first."""
    queue = [root]
    nodes = []
    for saved in queue:  # the queue grows during the loop
        if "leaf_coeff" in saved:
            raise Unrecognised("LightGBM's linear trees have no exact attack")
        if "leaf_value" in saved:
            nodes.append(_Node(value=saved["leaf_value"]))
        else:
            nodes.append(_split(saved, left=len(queue)))
            queue += [saved["left_child"], saved["right_child"]]
    return nodes


def _split(saved: dict[str, Any], left: int) -> _Node:
    node = _Node(left=left, feature=saved["split_feature"])
    threshold = saved["threshold"]
    if saved["decision_type"] == "==":
        node.categories = [int(code) for code in str(threshold).split("||")]
        return node
    node.cut = _cut(threshold)
    node.zero_is_missing = saved["missing_type"] == "Zero"
    if saved["missing_type"] == "None":  # no cell was missing in training, so one counts as 0
        node.missing_left = threshold >= 0
    else:
        node.missing_left = saved["default_left"]
    return node


def _cut(threshold: float) -> float:
    """The least value that goes right. All values within `_ZERO` of 0 go the same way as 0."""
    if -_ZERO <= threshold < 0:
        return -_ZERO
    if 0 <= threshold < _ZERO:
        return math.nextafter(_ZERO, math.inf)
    return math.nextafter(threshold, math.inf)


def _tree(nodes: list[_Node], score: int, n_scores: int) -> Tree:
    """Build the tree that adds to the score at position `score`, of `n_scores`."""
    return Tree(
        left=[node.left for node in nodes],
        right=[node.left + 1 if node.left >= 0 else -1 for node in nodes],
        feature=[node.feature for node in nodes],
        cut=[node.cut for node in nodes],
        missing_left=[node.missing_left for node in nodes],
        value=for_class([node.value for node in nodes], score, n_scores),
        categories={k: node.categories for k, node in enumerate(nodes) if node.categories},
    )
