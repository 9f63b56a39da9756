"""Fits a GROOT forest, in an environment with groot-trees: groot_worker.py ROWS.npz TREES.json"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from groot.model import GrootRandomForestClassifier


def flat(tree):
    """For each node: left, right, column, threshold, and the second class's share."""
    nodes, table = [tree.root_], []
    for node in nodes:
        if node.is_leaf():
            table.append([-1, -1, -2, -2.0, float(node.value[1])])
        else:
            table.append([len(nodes), len(nodes) + 1, int(node.feature), float(node.threshold), 0])
            nodes += [node.left_child, node.right_child]
    return table


def main():
    given = np.load(sys.argv[1])
    X, y, options = given["X"], given["y"], json.loads(str(given["options"]))
    options["attack_model"] = [float(given["radius"])] * X.shape[1]
    GrootRandomForestClassifier(**options | {"n_estimators": 1}).fit(X[:200], y[:200])  # compiles
    start = time.perf_counter()
    forest = GrootRandomForestClassifier(**options).fit(X, y)
    result = {"seconds": time.perf_counter() - start, "trees": list(map(flat, forest.estimators_))}
    result["first_rows"] = forest.predict_proba(X[:200])[:, 1].tolist()
    Path(sys.argv[2]).write_text(json.dumps(result))


if __name__ == "__main__":
    main()
