"""Writes a forest in LightGBM's text format, version 4."""

import json
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from blunt._types import Indices
from blunt.evasion.libraries.lightgbm import CLASSES_KEY, THRESHOLD_KEY
from blunt.training.boosting.encoding import Encoding
from blunt.training.boosting.node_statistics import NodeStatistics, node_statistics
from blunt.trees.forest import Forest

# Bits of a node's decision type.
_BY_CATEGORY = 1
_MISSING_LEFT = 2
_NAN_IS_MISSING = 8
_ZERO = 1.1e-35  # LightGBM takes anything smaller as 0
_WORD = 32  # categories in each word of a split's bitset


def lightgbm_text(
    forest: Forest,
    counts: Indices,
    classes: list[Any],
    threshold: dict[str, Any] | None,
    encoding: Encoding,
) -> str:
    """The text of a model file, which has just the encoding's columns.

    `counts` has the number of training rows in each leaf.
    """
    require_writable(encoding)
    _require_no_tiny_cuts(forest, encoding)
    forest = forest._replace(feature=np.searchsorted(encoding.columns, forest.feature))
    statistics = node_statistics(forest, counts)
    trees = []
    for number, (start, end) in enumerate(pairwise([*forest.roots, len(forest.left)])):
        fields = _tree_fields(forest, statistics, np.arange(start, end))
        trees.append(_lines({"Tree": number, **fields}) + "\n\n")
    header = _header_fields(len(classes), encoding) | {"tree_sizes": [len(tree) for tree in trees]}
    categories = [encoding.categories[k] for k in sorted(encoding.categories)]
    sections = [
        "tree\n" + _lines(header),
        "".join(trees) + "end of trees\n",
        f"{CLASSES_KEY}{json.dumps(classes, default=str)}\n",
    ]
    if threshold is not None:
        sections.append(f"{THRESHOLD_KEY}{json.dumps(threshold)}\n")
    sections.append(f"pandas_categorical:{json.dumps(categories if encoding.names else None)}\n")
    return "\n".join(sections)


def require_writable(encoding: Encoding) -> None:
    """Refuse names and categories that the format cannot hold. This needs no trained model."""
    seen = set()
    for column, name in zip(encoding.columns, _feature_names(encoding), strict=True):
        if not name or re.search(r'["\\\x00-\x1f]', name):
            raise ValueError(
                f"a LightGBM file cannot hold the column name {encoding.title(column)}; rename "
                "the column, with no double quote, backslash or control character"
            )
        if name in seen:
            raise ValueError(
                f"a LightGBM file would spell two column names as {name!r}; rename one of them"
            )
        seen.add(name)
    for column, values in encoding.categories.items():
        are_strings = all(isinstance(value, str) for value in values)
        are_numbers = all(isinstance(value, int | float) for value in values)
        if not (are_strings or are_numbers):
            raise ValueError(
                f"a LightGBM file cannot hold the categories of column {encoding.title(column)}; "
                "convert them to strings"
            )


def _require_no_tiny_cuts(forest: Forest, encoding: Encoding) -> None:
    """Refuse a forest with a cut among the tiny values that LightGBM reads as 0."""
    sizes = np.abs(forest.cut)
    is_tiny = (sizes < _ZERO) & (sizes > 1e-320)  # a cut at 0 is stored as the next number up
    columns = forest.feature[(forest.left >= 0) & is_tiny]
    if len(columns):
        title = encoding.title(columns[0])
        raise ValueError(f"LightGBM reads the tiny values of column {title} as 0; rescale it")


def _feature_names(encoding: Encoding) -> list[str]:
    if encoding.names is None:
        return [f"Column_{k}" for k in encoding.columns]
    return [str(encoding.names[k]).replace(" ", "_") for k in encoding.columns]


def _header_fields(n_classes: int, encoding: Encoding) -> dict[str, Any]:
    def value_range(column: int) -> str:
        if column not in encoding.categories:
            return "[-1e300:1e300]"
        return ":".join(map(str, range(-1, len(encoding.categories[column]))))

    n_scores = 1 if n_classes == 2 else n_classes
    return {
        "version": "v4",
        "num_class": n_scores,
        "num_tree_per_iteration": n_scores,
        "label_index": 0,
        "max_feature_idx": len(encoding.columns) - 1,
        "objective": "binary sigmoid:1" if n_scores == 1 else f"multiclass num_class:{n_scores}",
        "feature_names": _feature_names(encoding),
        "feature_infos": [value_range(column) for column in encoding.columns.tolist()],
    }


def _tree_fields(forest: Forest, statistics: NodeStatistics, nodes: Indices) -> dict[str, Any]:
    """The entries of the file for the tree that has these nodes."""
    is_leaf = forest.left[nodes] < 0
    splits = nodes[~is_leaf]
    leaves = nodes[is_leaf]
    # LightGBM numbers splits from 0 upwards, and leaves from -1 downwards.
    number = np.where(is_leaf, -np.cumsum(is_leaf, dtype=np.int64), np.cumsum(~is_leaf) - 1)

    by_category = np.isnan(forest.cut[splits])
    bitsets = [_bitset(forest, node) for node in splits[by_category]]
    # LightGBM goes left at or below a threshold. For a split by category, that names a bitset.
    thresholds = np.nextafter(forest.cut[splits], -np.inf).astype(object)
    thresholds[by_category] = range(len(bitsets))
    missing_side = np.where(forest.missing_left[splits], _MISSING_LEFT, 0)

    fields = {
        "num_leaves": len(leaves),
        "num_cat": len(bitsets),
        "split_feature": forest.feature[splits],
        "split_gain": [f"{gain:.7g}" for gain in statistics.gain[splits]],
        "threshold": thresholds,
        "decision_type": np.where(by_category, _BY_CATEGORY, missing_side) | _NAN_IS_MISSING,
        "left_child": number[forest.left[splits] - nodes[0]],
        "right_child": number[forest.right[splits] - nodes[0]],
        "leaf_value": forest.value[leaves, 0].tolist(),
        "leaf_weight": statistics.n_rows[leaves],
        "leaf_count": statistics.n_rows[leaves],
        "internal_value": [f"{mean:.7g}" for mean in statistics.mean[splits]],
        "internal_weight": statistics.n_rows[splits],
        "internal_count": statistics.n_rows[splits],
    }
    if bitsets:
        fields["cat_boundaries"] = np.cumsum([0, *map(len, bitsets)])
        fields["cat_threshold"] = np.concatenate(bitsets)
    return fields | {"is_linear": 0, "shrinkage": 1}


def _bitset(forest: Forest, node: int) -> Indices:
    """The categories that go left at a node, as 32-bit words with a bit for each."""
    start, end = forest.category_start[node : node + 2]
    codes = forest.categories[start:end].astype(np.int64)
    return np.bincount(codes // _WORD, 2.0 ** (codes % _WORD)).astype(np.int64)


def _lines(fields: dict[str, Any]) -> str:
    """A line `name=value` for each field. A list is written with spaces between its values."""

    def text(value: Any) -> str:
        is_list = isinstance(value, Iterable) and not isinstance(value, str)
        return " ".join(map(str, value)) if is_list else str(value)

    return "".join(f"{name}={text(value)}\n" for name, value in fields.items())
