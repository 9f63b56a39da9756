"""`blunt train --learner certified`"""

from pathlib import Path

import blunt
from blunt._names import listing
from blunt.budgets.description import Description
from blunt.certificates.wording import down
from blunt.cli import console
from blunt.cli.learners import learner_input
from blunt.cli.loading import Loaded

_HELD_OUT = 0.2


def train_certified(
    loaded: Loaded, output: Path, seed: int, n_jobs: int | None, as_json: bool
) -> None:
    """The figures are of the very model that is saved, so it never sees the held-out rows."""
    import numpy as np

    from blunt.budgets.fitting import fit_budget
    from blunt.training.boosting.encoding import encoding_of
    from blunt.training.boosting.lightgbm_text import require_writable
    from blunt.training.folds import some_of_each

    (X, y), weight = learner_input(loaded.table), loaded.table.weight
    fitted = fit_budget(loaded.budget, X, y, weight, for_model=True)
    require_writable(encoding_of(fitted))
    held = some_of_each(fitted.data.codes, _HELD_OUT, np.random.default_rng(seed))
    train, test = np.flatnonzero(~held), np.flatnonzero(held & (fitted.data.weight > 0))
    if not len(test):
        raise ValueError("no row is left to measure the model on; give more rows of each class")
    model = blunt.CertifiedBoostingClassifier(fitted.to_budget(), random_state=seed, n_jobs=n_jobs)
    with console.progress_bar("Training"):
        model.fit(X[train], y[train], fitted.data.weight[train])
    weight, codes = fitted.data.weight[test], fitted.data.codes[test]
    rows = {
        "clean": model.predict(X[test]) == y[test],
        "certified": model.certify(X[test], y[test]) > 0,
    }
    model.save(output)

    def shares(among: "np.typing.NDArray[np.bool_]") -> dict[str, float]:
        return {
            name: float(np.average(r[among], weights=weight[among])) for name, r in rows.items()
        }

    classes, overall = fitted.data.classes, shares(codes >= 0)
    by_class = {str(classes[code]): shares(codes == code) for code in np.unique(codes)}
    figures = {
        "learner": "certified",
        "budget": console.figures_of(loaded.budget),
        "classes": classes,
        "n_estimators": model.n_estimators_,
        "held_out": len(test),
        "clean_score": overall["clean"],
        "certified": overall["certified"],
        "by_class": by_class,
    }
    summary = [
        f"Trained {model.n_estimators_:,} rounds of trees to withstand moves of "
        f"{Description.of(loaded.budget)}.",
        f"On {len(test):,} held-out rows, its accuracy is {overall['clean']:.4f} with no attack, "
        f"and certified to be at least {down(overall['certified'], 4)} under any.",
        *(
            f"  class {name!r}: {s['clean']:.4f} clean, {down(s['certified'], 4)} certified"
            for name, s in by_class.items()
        ),
        f"Saved it to {output}, as a LightGBM model. Its classes are, from 0: {listing(classes)}.",
    ]
    loaded.tell()
    console.show(as_json, figures, summary)
