"""`blunt train --learner certified`"""

from pathlib import Path
from typing import Any

import blunt
from blunt._names import listing
from blunt.budgets.description import Description
from blunt.certificates.wording import down, up
from blunt.cli import console
from blunt.cli.learners import CUT_SHORT, learner_input
from blunt.cli.loading import Loaded


def train_certified(loaded: Loaded, output: Path, options: dict[str, Any], as_json: bool) -> None:
    """Train a certified model, save it, and print its figures on held-out rows.

    The model is not refitted on all rows afterwards, so the figures describe the saved model.
    `options` are passed to `CertifiedBoostingClassifier`.
    """
    import numpy as np

    from blunt.budgets.fitting import fit_budget
    from blunt.training.boosting.encoding import encoding_of
    from blunt.training.boosting.lightgbm_text import require_writable
    from blunt.training.folds import held_out_rows

    X, y = learner_input(loaded.table)
    budget = fit_budget(loaded.budget, X, y, loaded.table.weight, for_model=True)
    require_writable(encoding_of(budget))
    data = budget.data
    is_held_out = held_out_rows(data.codes, options["random_state"])
    train = np.flatnonzero(~is_held_out)
    test = np.flatnonzero(is_held_out & (data.weight > 0))
    lacks_a_class = len(np.unique(data.codes[test])) < len(data.classes)
    if not len(test) or (lacks_a_class and options["max_fpr"] is not None):
        raise ValueError("no row is left to measure the model on; give more rows of each class")

    model = blunt.CertifiedBoostingClassifier(budget.to_budget(), **options)
    with console.progress_bar("Training"):
        model.fit(X[train], y[train], data.weight[train])
    is_right = model.predict(X[test]) == y[test]
    is_certified = model.certify(X[test], y[test]) > 0
    model.save(output)

    def shares(among: Any) -> dict[str, float]:
        """The weighted shares of these held-out rows that are right, and that are certified."""
        weight = data.weight[test][among]
        return {
            "clean": float(np.average(is_right[among], weights=weight)),
            "certified": float(np.average(is_certified[among], weights=weight)),
        }

    overall = shares(slice(None))
    codes = data.codes[test]
    by_class = {str(data.classes[code]): shares(codes == code) for code in np.unique(codes)}
    figures = {
        "learner": "certified",
        "budget": console.figures_of(loaded.budget),
        "classes": data.classes,
        "n_estimators": model.n_estimators_,
        "held_out": len(test),
        "clean_score": overall["clean"],
        "certified": overall["certified"],
        "by_class": by_class,
        "finished": model.finished_,
    }
    if model.threshold_ is None:
        results = _accuracy_lines(figures)
    else:
        figures |= _operating_point(model, by_class)
        results = _recall_lines(figures)
    summary = [
        f"Trained {model.n_estimators_:,} rounds of trees to withstand moves of "
        f"{Description.of(loaded.budget)}.",
        *results,
        f"Saved it to {output}, as a LightGBM model. Its classes are, from 0: "
        f"{listing(data.classes)}.",
    ]
    if not model.finished_:
        summary.append(CUT_SHORT)
    loaded.print_notes()
    console.show(as_json, figures, summary)


def _operating_point(model: Any, by_class: dict[str, dict[str, float]]) -> dict[str, Any]:
    """The JSON keys for --max-fpr: the threshold, and the recall and false positives at it."""
    positive = by_class[str(model.pos_label_)]
    (negative,) = (shares for label, shares in by_class.items() if label != str(model.pos_label_))
    return {
        "max_fpr": model.max_fpr,
        "pos_label": model.pos_label_,
        "threshold": model.threshold_,
        "clean_recall": positive["clean"],
        "certified_recall": positive["certified"],
        "clean_fpr": 1 - negative["clean"],
        "certified_fpr": 1 - negative["certified"],
    }


def _accuracy_lines(figures: dict[str, Any]) -> list[str]:
    lines = [
        f"On {figures['held_out']:,} held-out rows, its accuracy is {figures['clean_score']:.4f} "
        f"with no attack, and certified to be at least {down(figures['certified'], 4)} "
        "under any attack."
    ]
    for label, shares in figures["by_class"].items():
        certified = down(shares["certified"], 4)
        lines.append(f"  class {label!r}: {shares['clean']:.4f} clean, {certified} certified")
    return lines


def _recall_lines(figures: dict[str, Any]) -> list[str]:
    return [
        f"It predicts {figures['pos_label']!r} from a threshold of {figures['threshold']:.6g}, "
        f"which was set for a false-positive rate of {figures['max_fpr']:g}.",
        f"On {figures['held_out']:,} held-out rows, its recall is {figures['clean_recall']:.4f} "
        f"with no attack, and certified to be at least {down(figures['certified_recall'], 4)} "
        "under any attack.",
        f"Its false-positive rate on them is {figures['clean_fpr']:.4f} with no attack, and at "
        f"most {up(figures['certified_fpr'], 4)} under any attack.",
    ]
