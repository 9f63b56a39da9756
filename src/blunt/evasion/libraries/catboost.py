"""CatBoost's trees.

A split on a target statistic (Prokhorenkova et al. 2018) may depend on several columns at once. It
is spelt out as nodes on those that can move, ending in features that are constant for each row.
"""

import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from blunt._names import class_name
from blunt._types import Floats
from blunt.data import frames, levels
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.steps import CONSTANT, IDENTITY, Features, Preprocessing, as_numbers
from blunt.evasion.descriptions.trees import TreeModel
from blunt.evasion.libraries.catboost_statistics import Statistic
from blunt.evasion.target import by_class
from blunt.trees.forest import Ensemble, Tree, cut_after_cast

OBJECTIVES = ("Logloss", "CrossEntropy", "MultiClass")
_MAX_NODES, _MAX_CELLS = 5 * 10**6, 2 * 10**8  # each about 1.5 GB once it is spelt out


def read(learner: Any, preprocessing: Preprocessing) -> TreeModel | None:
    if class_name(learner) != "catboost.CatBoostClassifier":
        return None
    saved = _exported(learner)
    if learner.get_all_params().get("loss_function") not in OBJECTIVES:
        raise Unrecognised(f"CatBoost's loss is not one of {list(OBJECTIVES)}")
    if learner.get_text_feature_indices() or learner.get_embedding_feature_indices():
        raise Unrecognised("CatBoost's text and embedding features have no exact attack")
    features, sample = preprocessing.trace()
    names = [str(name) for name in frames.column_names(sample)] if frames.is_frame(sample) else []
    if names != learner.feature_names_ and set(names) >= set(learner.feature_names_):
        raise Unrecognised("CatBoost is given its columns in another order than it was trained on")
    reader = _Reader(saved, features, preprocessing)
    trees = [reader.tree(each) for each in saved.get("oblivious_trees") or saved["trees"]]
    if len(reader.constants) * len(preprocessing.budget.points) > _MAX_CELLS:
        raise Unrecognised("CatBoost combines the free columns in too many ways; score fewer rows")
    features = preprocessing.with_categories(features, {k: [] for k in reader.free}, "CatBoost")
    features = Features.joined([features, Features.constant(len(reader.constants))])
    own_raw = partial(learner.predict, prediction_type="RawFormulaVal")
    # Its sums are in float64, but a saved leaf has only about 16 digits.
    return TreeModel(Ensemble(trees, reader.encode, own_raw, 1e-14), features, preprocessing)


def _exported(model: Any, **options: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(str(path := Path(folder, "model.json")), format="json", **options)
        return json.loads(path.read_text("utf-8"))


def _hashes_of(values: list[str]) -> dict[str, int]:
    """CatBoost gives its hashes only with a model that it exports."""
    import catboost

    options = {"verbose": 0, "allow_writing_files": False, "thread_count": 1, "cat_features": [0]}
    tiny = catboost.CatBoostClassifier(iterations=1, **options).fit([["a"], ["b"]], [0, 1])
    pool = catboost.Pool([[value] for value in values], cat_features=[0])
    listed = _exported(tiny, pool=pool)["features_info"]["cat_features_hash"]
    return {each["value"]: _signed(each["hash"]) for each in listed}


class _Reader:
    """A category is its hash. After the learner's own columns come the `constants`."""

    def __init__(self, saved: Any, features: Features, preprocessing: Preprocessing) -> None:
        info, self._width = saved["features_info"], len(features.column)
        self._floats = {each["feature_index"]: each for each in info.get("float_features", [])}
        self._texts = {each["feature_index"]: each for each in info.get("categorical_features", [])}
        self._scale, self._hashes, self._size = saved["scale_and_bias"][0], dict[str, int](), 0
        self._statistics = [Statistic(each, saved["ctr_data"]) for each in info.get("ctrs", [])]
        # Splits are numbered through numbers' borders, one-hot values, and statistics.
        first = sum(len(each.get("borders") or ()) for each in self._floats.values())
        first += sum(len(each.get("values", ())) for each in self._texts.values())
        each = [statistic for statistic in self._statistics for _ in statistic.borders]
        self._statistic_of = dict(enumerate(each, first))
        self.constants: dict[tuple[Statistic, tuple[int | None, ...]], int] = {}
        self.free: dict[int, list[int]] = {}  # the hashes of each free column's levels
        for index, text in self._texts.items():
            if features.column[place := text["flat_feature_index"]] != CONSTANT:
                self.free[place] = self._levels(index, features[[place]], preprocessing)

    def encode(self, X: Any) -> Floats:
        places = [text["flat_feature_index"] for text in self._texts.values()]
        if frames.is_frame(X):
            values = {k: frames.levels_of(X, k) for k in places}
            numbers = as_numbers(X, values)
        else:
            cells, values = np.array(X.toarray() if hasattr(X, "toarray") else X, dtype=object), {}
            for k in places:
                found, cells[:, k] = np.unique(cells[:, k].astype(str), return_inverse=True)
                values[k] = found.tolist()
            numbers = as_numbers(cells)
        for k in places:
            numbers[:, k] = np.array(self._hashed(values[k]))[numbers[:, k].astype(np.int64)]
        constants = [
            statistic.values(
                [
                    self._cells(numbers, part) if fixed is None else fixed
                    for part, fixed in zip(statistic.parts, chosen, strict=True)
                ]
            )
            for statistic, chosen in self.constants
        ]
        return np.column_stack([numbers, *constants])

    def tree(self, saved: dict[str, Any]) -> Tree:
        self._nodes: list[Any] = []
        self._categories: dict[int, list[int]] = {}
        self._leaves: dict[int, Any] = {}
        self._add(0, 0, 0, 0.0)  # the root has to come first, and is filled in last
        if "leaf_values" in saved:
            splits = saved["splits"] or []
            layer = [
                self._leaf(v) for v in np.reshape(saved["leaf_values"], (2 ** len(splits), -1))
            ]
            for split in splits:
                layer = [
                    self._split(split, *pair) for pair in zip(layer[::2], layer[1::2], strict=True)
                ]
            root = layer[0]
        else:
            root = self._subtree(saved)
        self._nodes[0] = self._nodes[root]
        for table in (self._categories, self._leaves):
            table.update({0: table[root]} if root in table else {})
        value = np.zeros((len(self._nodes), np.size(next(iter(self._leaves.values())))))
        value[list(self._leaves)] = np.reshape(list(self._leaves.values()), (len(self._leaves), -1))
        left, right, feature, border, missing_left = zip(*self._nodes, strict=True)
        return Tree(
            left,
            right,
            feature,
            cut_after_cast(border),
            missing_left,
            by_class(value * self._scale),
            self._categories,
        )

    def _subtree(self, node: dict[str, Any]) -> int:
        if "split" not in node:
            return self._leaf(node["value"])
        return self._split(node["split"], self._subtree(node["left"]), self._subtree(node["right"]))

    def _split(self, split: dict[str, Any], no: int, yes: int) -> int:
        if split["split_type"] != "OnlineCtr":
            return self._test(split, no, yes)
        statistic = self._statistic_of[split["split_index"]]

        def finish(chosen: tuple[int | None, ...]) -> int:
            if None not in chosen:
                return yes if statistic.values(list(chosen))[0] > split["border"] else no
            feature = self.constants.setdefault(
                (statistic, chosen), self._width + len(self.constants)
            )
            return self._add(no, yes, feature, split["border"])

        return self._spell_out(statistic.parts, (), finish)

    def _spell_out(
        self, parts: list[Any], chosen: tuple[int | None, ...], finish: Callable[[Any], int]
    ) -> int:
        """Nodes that settle each part that can change. None stands for one that cannot."""
        if len(chosen) == len(parts):
            return finish(chosen)
        part = parts[len(chosen)]
        if part["combination_element"] != "cat_feature_value":
            return self._test(
                part, *(self._spell_out(parts, (*chosen, bit), finish) for bit in (0, 1))
            )
        place = self._texts[part["cat_feature_index"]]["flat_feature_index"]
        groups: dict[int, list[Any]] = {}
        for level in self.free.get(place, [None]):
            groups.setdefault(self._spell_out(parts, (*chosen, level), finish), []).append(level)
        node, *others = groups
        for other in others:
            node = self._add(other, node, place, 0.0, categories=groups[other])
        return node

    def _test(self, split: dict[str, Any], no: int, yes: int) -> int:
        """A border of a number, or one value of a category."""
        if no == yes:
            return no
        if "float_feature_index" in split:
            number = self._floats[split["float_feature_index"]]
            missing_left = number.get("nan_value_treatment") != "AsTrue"
            return self._add(no, yes, number["flat_feature_index"], split["border"], missing_left)
        place = self._texts[split["cat_feature_index"]]["flat_feature_index"]
        return self._add(yes, no, place, 0.0, categories=[_signed(split["value"])])

    def _leaf(self, value: Any) -> int:
        self._leaves[len(self._nodes)] = value
        return self._add(-1, -1, 0, 0.0)

    def _add(
        self,
        left: int,
        right: int,
        feature: int,
        border: float,
        missing_left: bool = True,
        categories: Any = None,
    ) -> int:
        self._size += 1
        if self._size > _MAX_NODES:
            raise Unrecognised("CatBoost combines the free columns in too many ways; free fewer")
        if categories is not None:
            self._categories[len(self._nodes)] = categories
        self._nodes.append((left, right, feature, border, missing_left))
        return len(self._nodes) - 1

    def _cells(self, numbers: Floats, part: dict[str, Any]) -> Any:
        return numbers[:, self._texts[part["cat_feature_index"]]["flat_feature_index"]].astype(
            np.int64
        )

    def _hashed(self, values: list[Any]) -> list[int]:
        if new := [str(value) for value in values if str(value) not in self._hashes]:
            self._hashes |= _hashes_of(new)
        return [self._hashes[str(value)] for value in values]

    def _levels(self, index: int, feature: Features, preprocessing: Preprocessing) -> list[int]:
        """It stores no category's name, so a string could become one that we cannot spell."""
        budget, column = preprocessing.budget, int(feature.column[0])
        if feature.kind[0] != IDENTITY or column not in budget.domain.changing_levels:
            raise Unrecognised("a column that CatBoost reads as categories moves as a number")
        hashes = self._hashed(budget.domain.changing_levels[column])
        using = [s for s in self._statistics if s.reads_whole(index)]
        alone = [s for s in using if len(s.parts) == 1]
        known = {_signed(value) for value in self._texts[index].get("values", ())} <= set(hashes)
        known &= alone[0].knows_only(hashes) if alone else not using
        known |= budget.domain.has_listed_levels(column)
        if not known and levels.declared(budget.data.container, column) is None:
            raise Unrecognised(
                f"CatBoost may know values of column {budget.data.title(column)} that "
                "these rows lack; give it a categorical type that lists them all"
            )
        return hashes


def _signed(value: int) -> int:
    return (value + 2**31) % 2**32 - 2**31
