"""Writes a forest in LightGBM's text format, version 4."""

import json
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from blunt._types import Indices
from blunt.trees.forest import Forest

# LightGBM passes over this line. Without it, a label could be taken for the other class.
CLASSES_KEY = "blunt_classes_v1:"
# Bits of a node's decision type.
_BY_CATEGORY, _MISSING_LEFT, _NAN_IS_MISSING = 1, 2, 8
_ZERO = 1.1e-35  # LightGBM takes anything smaller as 0


def lightgbm_text(
    forest: Forest,
    classes: list[Any],
    columns: Indices,
    names: list[Any] | None,
    categories: dict[int, list[Any]],
) -> str:
    """The file has just these `columns` of the rows."""
    scores = 1 if len(classes) == 2 else len(classes)
    kept = {place: categories[k] for place, k in enumerate(columns.tolist()) if k in categories}
    _require_legible(forest, names, categories)
    objective = "binary sigmoid:1" if scores == 1 else f"multiclass num_class:{scores}"
    ranges = (
        ":".join(map(str, range(-1, len(kept[place])))) if place in kept else "[-1e300:1e300]"
        for place in range(len(columns))
    )
    head = {
        "version": "v4",
        "num_class": scores,
        "num_tree_per_iteration": scores,
        "label_index": 0,
        "max_feature_idx": len(columns) - 1,
        "objective": objective,
        "feature_names": _names(names, columns),
        "feature_infos": ranges,
    }
    forest = forest._replace(feature=np.searchsorted(columns, forest.feature))
    ends = zip(forest.roots, [*forest.roots[1:], len(forest.left)], strict=True)
    trees = [_lines({"Tree": t, **_tree(forest, np.arange(*span))}) for t, span in enumerate(ends)]
    listed = json.dumps(list(kept.values()) if names else None)
    return "\n".join(
        [
            "tree\n" + _lines(head),
            *trees,
            "end of trees\n",
            f"{CLASSES_KEY}{json.dumps(classes, default=str)}\n",
            f"pandas_categorical:{listed}\n",
        ]
    )


def _require_legible(
    forest: Forest, names: list[Any] | None, categories: dict[int, list[Any]]
) -> None:
    for k, values in categories.items():
        if not any(all(isinstance(v, kind) for v in values) for kind in (str, int | float)):
            what = f"the categories of column {names[k] if names else k!r}"
            raise ValueError(f"a LightGBM file cannot hold {what}; convert them to strings")
    sizes = np.abs(forest.cut)  # a cut at 0 is stored as the next number up
    for k in forest.feature[(forest.left >= 0) & (sizes < _ZERO) & (sizes > 1e-320)].tolist():
        what = f"the tiny values of column {names[k] if names else k!r}"
        raise ValueError(f"LightGBM reads {what} as 0; rescale it")


def _names(names: list[Any] | None, columns: Indices) -> list[str]:
    spelt = [str(names[k]).replace(" ", "_") if names else f"Column_{k}" for k in columns]
    for place, name in enumerate(spelt):
        if not name or re.search(r'["\\\x00-\x1f]', name) or name in spelt[:place] * bool(names):
            raise ValueError(
                f"a LightGBM file cannot hold the column name {name!r}; rename the column"
            )
    return spelt


def _tree(forest: Forest, nodes: Indices) -> dict[str, Any]:
    is_leaf = forest.left[nodes] < 0
    inner, leaves = nodes[~is_leaf], nodes[is_leaf]
    number = np.where(is_leaf, -np.cumsum(1 * is_leaf), np.cumsum(~is_leaf) - 1)
    by_category = np.isnan(forest.cut[inner])
    words = []
    for node in inner[by_category]:
        codes = forest.categories[slice(*forest.category_start[node : node + 2])].astype(np.int64)
        words.append(np.bincount(codes // 32, 2.0 ** (codes % 32)).astype(np.int64))
    cuts = np.nextafter(forest.cut[inner], -np.inf).tolist()
    sets = np.cumsum(by_category) - 1
    kinds = np.where(by_category, _BY_CATEGORY, _MISSING_LEFT * forest.missing_left[inner])
    fields = {
        "num_leaves": len(leaves),
        "num_cat": len(words),
        "split_feature": forest.feature[inner],
        "threshold": [sets[p] if by_category[p] else cut for p, cut in enumerate(cuts)],
        "decision_type": kinds + _NAN_IS_MISSING,
        "left_child": number[forest.left[inner] - nodes[0]],
        "right_child": number[forest.right[inner] - nodes[0]],
        "leaf_value": forest.value[leaves, 0].tolist(),
        "leaf_count": np.zeros(len(leaves), dtype=int),
    }
    if words:
        fields["cat_boundaries"] = np.cumsum([0, *map(len, words)])
        fields["cat_threshold"] = np.concatenate(words)
    return fields | {"is_linear": 0, "shrinkage": 1}


def _lines(fields: dict[str, Any]) -> str:
    def text(value: Any) -> str:
        is_list = isinstance(value, Iterable) and not isinstance(value, str)
        return " ".join(map(str, value)) if is_list else str(value)

    return "".join(f"{name}={text(value)}\n" for name, value in fields.items())
