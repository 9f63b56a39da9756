"""A GROOT forest from its own environment, as a scikit-learn forest that blunt can read."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestClassifier


def fit_groot(python, X, y, radius, **options):
    """The forest, and the seconds that GROOT took."""
    with tempfile.TemporaryDirectory() as folder:
        rows, trees = Path(folder, "rows.npz"), Path(folder, "trees.json")
        np.savez(rows, X=X, y=y, radius=radius, options=json.dumps(options))
        worker = Path(__file__).with_name("groot_worker.py")
        subprocess.run([python, "-W", "ignore", worker, rows, trees], check=True)
        result = json.loads(trees.read_text())
    forest = RandomForestClassifier(len(result["trees"]), max_depth=1).fit(X, y)
    for shell, table in zip(forest.estimators_, map(np.array, result["trees"]), strict=True):
        state = shell.tree_.__getstate__()
        nodes = np.zeros(len(table), dtype=state["nodes"].dtype)
        for k, field in enumerate(("left_child", "right_child", "feature", "threshold")):
            nodes[field] = table[:, k]
        values = np.column_stack([1 - table[:, 4], table[:, 4]])[:, None]
        shell.tree_ = type(shell.tree_)(*shell.tree_.__reduce__()[1])
        shell.tree_.__setstate__(
            state | {"nodes": nodes, "values": values, "node_count": len(nodes)}
        )
    copied = forest.predict_proba(X[:200])[:, 1]
    # scikit-learn compares in float32, which can move a row across a split of a tree or two.
    if np.abs(copied - result["first_rows"]).mean() > 0.005:
        raise RuntimeError("the copy of the GROOT forest predicts differently")
    return forest, result["seconds"]
