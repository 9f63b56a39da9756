"""Turns CatBoost's trees into ours.

A split on a target statistic (Prokhorenkova et al. 2018) may depend on several columns at once, and
our nodes test one feature each. So such a split is expanded into a subtree. The subtree branches on
each part of the statistic that the attacker might change. At its ends only frozen categories are
left, so the statistic is a constant for each row, and is added as an extra feature.
"""

import json
import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from blunt._runtime.interrupts import before_ending
from blunt._types import Floats
from blunt.data import frames
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.features import CONSTANT, IDENTITY, Features, as_numbers
from blunt.evasion.descriptions.steps import Preprocessing
from blunt.evasion.libraries.catboost_statistics import Statistic, is_whole_category
from blunt.evasion.target import by_class
from blunt.trees.forest import Tree, cut_after_cast

_MAX_NODES = 5 * 10**6  # about 1.5 GB
_MAX_COMBINATIONS = 10**6  # of categories that are looked up in one table

# The value that a path through an expanded split gives to each part of the statistic: a category's
# hash or a test's outcome. None stands for a frozen category, which is read from the row.
_Settled = tuple[int | None, ...]


def exported(model: Any, pool: Any = None) -> Any:
    """The model as parsed JSON. With a `pool`, it includes the hashes of the pool's categories."""
    scratch = tempfile.TemporaryDirectory()
    with scratch as folder, before_ending(scratch.cleanup):
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json", pool=pool)
        return json.loads(path.read_text("utf-8"))


def _hashes_of(values: list[str]) -> dict[str, int]:
    """CatBoost's hash of each string.

    CatBoost reveals hashes only when it exports a model, so we train a tiny one and export that.
    """
    import catboost

    tiny = catboost.CatBoostClassifier(
        iterations=1, cat_features=[0], verbose=0, allow_writing_files=False, thread_count=1
    )
    tiny.fit([["a"], ["b"]], [0, 1])
    pool = catboost.Pool([[value] for value in values], cat_features=[0])
    listed = exported(tiny, pool)["features_info"]["cat_features_hash"]
    return {each["value"]: _signed(each["hash"]) for each in listed}


def _signed(value: int) -> int:
    """Read a 32-bit hash as a signed integer."""
    return (value + 2**31) % 2**32 - 2**31


class _Node(NamedTuple):
    """One node of a tree. The defaults are those of a leaf."""

    left: int = -1
    right: int = -1
    feature: int = 0
    border: float = 0.0
    missing_left: bool = True
    categories: list[int] | None = None
    value: Any = None


class TreeReader:
    """Converts the trees of an exported model, and encodes rows for them.

    The trees read the learner's own columns, with each category replaced by its hash, and then one
    extra feature for each entry of `constants`. An `index` counts only the categorical columns, as
    CatBoost does, and a `place` counts all columns.

    Attributes:
        constants: The position of each extra feature, by its statistic and the values of its parts.
        free_hashes: The hashes of the levels of each categorical column that can change, by place.
    """

    def __init__(self, saved: Any, features: Features, preprocessing: Preprocessing) -> None:
        info = saved["features_info"]
        self._preprocessing = preprocessing
        self._width = len(features.column)
        self._scale = saved["scale_and_bias"][0]
        self._floats = {each["feature_index"]: each for each in info.get("float_features", [])}
        self._categoricals = {
            each["feature_index"]: each for each in info.get("categorical_features", [])
        }
        self._statistics = [Statistic(each, saved["ctr_data"]) for each in info.get("ctrs", [])]
        self._hashes: dict[str, int] = {}
        self._nodes: list[_Node] = []  # of the tree that is being read
        self._n_nodes = 0  # of all trees

        # CatBoost numbers its splits: first the borders of numeric columns, then the one-hot
        # values, and last the borders of statistics.
        first = sum(len(each.get("borders") or ()) for each in self._floats.values())
        first += sum(len(each.get("values", ())) for each in self._categoricals.values())
        by_border = [statistic for statistic in self._statistics for _ in statistic.borders]
        self._statistic_of_split = dict(enumerate(by_border, first))

        self.constants: dict[tuple[Statistic, _Settled], int] = {}
        self.free_hashes: dict[int, list[int]] = {}
        changing = {
            index: features[[self._place(index)]]
            for index in self._categoricals
            if features.column[self._place(index)] != CONSTANT
        }
        for index, feature in changing.items():
            self.free_hashes[self._place(index)] = self._hashed_levels(feature)
        for index, feature in changing.items():
            self._require_all_levels(index, int(feature.column[0]))

    def encode(self, X: Any) -> Floats:
        """Turn the learner's input into the features that the trees test. Read all trees first."""
        numbers = self._with_hashes(X)
        constants = []
        for statistic, settled in self.constants:
            parts = [
                self._hashes_in(numbers, part) if value is None else value
                for part, value in zip(statistic.parts, settled, strict=True)
            ]
            constants.append(statistic.values(parts))
        return np.column_stack([numbers, *constants])

    def tree(self, saved: dict[str, Any]) -> Tree:
        """Convert one saved tree. This may add entries to `constants`."""
        self._nodes = []
        self._add(_Node())  # the root has to come first, and is filled in last
        root = self._oblivious(saved) if "leaf_values" in saved else self._subtree(saved)
        self._nodes[0] = self._nodes[root]
        nodes = self._nodes

        leaves = [k for k, node in enumerate(nodes) if node.value is not None]
        leaf_values = np.reshape([nodes[k].value for k in leaves], (len(leaves), -1))
        value = np.zeros((len(nodes), leaf_values.shape[1]))
        value[leaves] = leaf_values
        return Tree(
            left=[node.left for node in nodes],
            right=[node.right for node in nodes],
            feature=[node.feature for node in nodes],
            cut=cut_after_cast([node.border for node in nodes]),
            missing_left=[node.missing_left for node in nodes],
            value=by_class(value * self._scale),
            categories={k: node.categories for k, node in enumerate(nodes) if node.categories},
        )

    # Each of the next methods adds nodes, and returns the position of the root of what it added.
    # `no` and `yes` are the nodes that a row reaches when a split's condition fails or holds.

    def _oblivious(self, saved: dict[str, Any]) -> int:
        """Add an oblivious tree, which has one split for each layer, listed from the leaves up."""
        splits = saved["splits"] or []
        values = np.reshape(saved["leaf_values"], (2 ** len(splits), -1))
        layer = [self._add(_Node(value=value)) for value in values]
        for split in splits:
            pairs = zip(layer[::2], layer[1::2], strict=True)
            layer = [self._split(split, no, yes) for no, yes in pairs]
        return layer[0]

    def _subtree(self, saved: dict[str, Any]) -> int:
        """Add a subtree of a tree that is saved as nested nodes."""
        if "split" not in saved:
            return self._add(_Node(value=saved["value"]))
        no = self._subtree(saved["left"])
        yes = self._subtree(saved["right"])
        return self._split(saved["split"], no, yes)

    def _split(self, split: dict[str, Any], no: int, yes: int) -> int:
        """Add a split of any kind. A split on a statistic ("OnlineCtr") takes several nodes."""
        if split["split_type"] != "OnlineCtr":
            return self._test(split, no, yes)
        statistic = self._statistic_of_split[split["split_index"]]

        def finish(settled: _Settled) -> int:
            if None not in settled:  # the path alone decides the statistic
                return yes if statistic.values(list(settled))[0] > split["border"] else no
            next_feature = self._width + len(self.constants)
            feature = self.constants.setdefault((statistic, settled), next_feature)
            return self._add(_Node(left=no, right=yes, feature=feature, border=split["border"]))

        return self._expand(statistic.parts, (), finish)

    def _expand(
        self, parts: list[Any], settled: _Settled, finish: Callable[[_Settled], int]
    ) -> int:
        """Add nodes that branch on each of the `parts` after those that are `settled`.

        `finish` gives the node at the end of each path. A frozen category needs no branch.
        """
        if len(settled) == len(parts):
            return finish(settled)
        part = parts[len(settled)]
        if not is_whole_category(part):
            no = self._expand(parts, (*settled, 0), finish)
            yes = self._expand(parts, (*settled, 1), finish)
            return self._test(part, no, yes)
        place = self._place(part["cat_feature_index"])
        levels_by_node: dict[int, list[Any]] = {}
        for level in self.free_hashes.get(place, [None]):
            below = self._expand(parts, (*settled, level), finish)
            levels_by_node.setdefault(below, []).append(level)
        # Chain one node for each group of levels that lead to the same place, except the first.
        top, *others = levels_by_node
        for other in others:
            node = _Node(left=other, right=top, feature=place, categories=levels_by_node[other])
            top = self._add(node)
        return top

    def _test(self, split: dict[str, Any], no: int, yes: int) -> int:
        """Add a node that compares a number with a border, or a category with one value."""
        if no == yes:
            return no
        if "float_feature_index" in split:
            number = self._floats[split["float_feature_index"]]
            node = _Node(
                left=no,
                right=yes,
                feature=number["flat_feature_index"],
                border=split["border"],
                missing_left=number.get("nan_value_treatment") != "AsTrue",
            )
        else:
            place = self._place(split["cat_feature_index"])
            node = _Node(left=yes, right=no, feature=place, categories=[_signed(split["value"])])
        return self._add(node)

    def _add(self, node: _Node) -> int:
        self._n_nodes += 1
        if self._n_nodes > _MAX_NODES:
            raise Unrecognised("CatBoost combines the free columns in too many ways; free fewer")
        self._nodes.append(node)
        return len(self._nodes) - 1

    # Categories.

    def _place(self, index: int) -> int:
        """The position among all columns of the categorical column with this index."""
        return int(self._categoricals[index]["flat_feature_index"])

    def _hashes_in(self, numbers: Floats, part: dict[str, Any]) -> Any:
        """Each row's hash in the categorical column that a statistic's part reads."""
        return numbers[:, self._place(part["cat_feature_index"])].astype(np.int64)

    def _with_hashes(self, X: Any) -> Floats:
        """The learner's input as a matrix, with each category replaced by its hash."""
        places = [self._place(index) for index in self._categoricals]
        if frames.is_frame(X):
            values = {k: frames.levels_of(X, k) for k in places}
            numbers = as_numbers(X, values)
        else:
            cells = np.array(X.toarray() if hasattr(X, "toarray") else X, dtype=object)
            values = {}
            for k in places:
                found, cells[:, k] = np.unique(cells[:, k].astype(str), return_inverse=True)
                values[k] = found.tolist()
            numbers = as_numbers(cells)
        for k in places:
            codes = numbers[:, k].astype(np.int64)
            numbers[:, k] = np.array(self._hashed(values[k]))[codes]
        return numbers

    def _hashed(self, values: list[Any]) -> list[int]:
        """The hash of each value. Hashes are cached, since finding them trains a model."""
        if new := [str(value) for value in values if str(value) not in self._hashes]:
            self._hashes |= _hashes_of(new)
        return [self._hashes[str(value)] for value in values]

    def _hashed_levels(self, feature: Features) -> list[int]:
        """The hashes of the levels that this one categorical feature can change to."""
        levels = self._preprocessing.budget.domain.changing_levels
        column = int(feature.column[0])
        if feature.kind[0] != IDENTITY or column not in levels:
            raise Unrecognised("a column that CatBoost reads as categories moves as a number")
        return self._hashed(levels[column])

    def _require_all_levels(self, index: int, column: int) -> None:
        """Raise `Unrecognised` if the model may know a level of the column that the budget lacks.

        CatBoost stores no category's name, so a cell might change to one that we cannot spell. Even
        a categorical type may list only some of them, so we compare with the hashes in the model.
        """
        budget = self._preprocessing.budget
        if budget.domain.has_listed_levels(column):
            return
        one_hot = {_signed(value) for value in self._categoricals[index].get("values", ())}
        reading = [statistic for statistic in self._statistics if statistic.reads_whole(index)]
        reading.sort(key=lambda statistic: len(statistic.parts))
        has_all_levels = one_hot <= set(self.free_hashes[self._place(index)])
        if has_all_levels and reading:
            # A statistic's lookup table has a key for every training row. So if the known levels
            # produce all the keys of any one table, no level is missing. The simplest come first.
            has_all_levels = any(map(self._is_explained, reading))
        if not has_all_levels:
            raise Unrecognised(
                f"CatBoost may know values of column {budget.data.title(column)} that "
                "these rows lack; give it a categorical type that lists them all"
            )

    def _is_explained(self, statistic: Statistic) -> bool:
        """Whether every key of the statistic's table is a combination of values that we know."""
        options = [self._possible_values(part) for part in statistic.parts]
        is_small = math.prod(map(len, options)) <= _MAX_COMBINATIONS
        return is_small and statistic.knows_only(options)

    def _possible_values(self, part: dict[str, Any]) -> list[int]:
        """The values that a statistic's part can take, in any row and under any attack."""
        if not is_whole_category(part):
            return [0, 1]
        place = self._place(part["cat_feature_index"])
        if place in self.free_hashes:
            return self.free_hashes[place]
        # The column cannot change, so it takes only the values that the rows have.
        points = self._preprocessing.budget.points
        batches = self._preprocessing.envelope_inputs(np.arange(len(points)), points)
        hashes = np.concatenate([self._hashes_in(self._with_hashes(X), part) for X in batches])
        return list(np.unique(hashes))
