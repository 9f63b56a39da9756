import os
import sys
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost
from sklearn.linear_model import LogisticRegression

import blunt
from blunt.evasion import sparse

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # before it is imported

X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 2)), columns=["a", "b"])
Y = (X.a + X.b > 0).astype(int)
BUDGET = blunt.Budget(0.3, norm="linf")
FLAGS = "rows.csv --label y --budget 0.3 --norm linf --no-ceiling --json"
MODELS = {
    "sklearn": LogisticRegression(),
    "lightgbm": lightgbm.LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1),
    "xgboost": xgboost.XGBClassifier(n_estimators=3, n_jobs=1),
}


def save(flavour, model, **options):
    import mlflow

    getattr(mlflow, flavour).save_model(model, "saved", pip_requirements=[], **options)
    X.assign(y=Y).to_csv("rows.csv", index=False)
    return mlflow.pyfunc.load_model("saved")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("flavour", MODELS)
def test_a_folder_and_its_pyfunc_model_score_as_the_model_does(run, flavour, monkeypatch):
    model = MODELS[flavour].fit(X, Y)
    truth = blunt.robust_score(model, X, Y, BUDGET, ceiling=False).score
    pyfunc = save(flavour, getattr(model, "booster_", model))
    served = blunt.robust_score(pyfunc, X, Y, BUDGET, ceiling=False)
    assert (served.score, served.exact) == (truth, True)
    monkeypatch.setitem(sys.modules, "mlflow", None)  # so that importing it fails
    found = run(f"score saved {FLAGS}{' --trust' if flavour == 'sklearn' else ''}").json
    assert (found["score"], found["exact"]) == (truth, True)


@pytest.mark.filterwarnings("ignore")
def test_a_pickle_in_a_folder_needs_trust(run, capsys):
    save("sklearn", LogisticRegression().fit(X, Y), serialization_format="cloudpickle")
    capsys.readouterr()  # MLflow warns about pickles too
    assert run(f"score saved {FLAGS}").refused("model.pkl", "--trust")
    assert blunt.load_model("saved/MLmodel", trust=True).score(X, Y) > 0.9


@pytest.mark.parametrize(
    ("manifest", "reason"),
    [
        (None, "no MLmodel file"),
        ("flavors: [", "is damaged"),
        ("flavors: {xgboost: 3}", "is damaged"),
        ("flavors: {python_function: {}}", "'python_function', which blunt does not read"),
        ("flavors: {xgboost: {data: model.ubj}}", "does not hold its model"),
        ("flavors: {xgboost: {data: ../outside.json}}", "does not hold its model"),
    ],
)
def test_any_other_folder_is_refused(tmp_path, manifest, reason):
    folder = Path(tmp_path, "saved")
    folder.mkdir()
    Path(tmp_path, "outside.json").write_text("{}")
    if manifest is not None:
        Path(folder, "MLmodel").write_text(manifest)
    with pytest.raises(ValueError, match=reason):
        blunt.load_model(folder)


@pytest.mark.filterwarnings("ignore")
def test_a_pyfunc_model_keeps_the_zeros_that_sparse_rows_store(monkeypatch, tmp_path):
    """To XGBoost they are zeros, and the cells that are left out are missing."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sparse, "_MANY_COLUMNS", 0)
    rows = scipy.sparse.csr_matrix(np.column_stack([Y, np.ones(len(Y))]))
    rows.data[rows.indices == 0] = 0
    model = MODELS["xgboost"].fit(rows, Y)
    budget = blunt.Budget(0.1, norm="linf", frozen=[0])
    result = blunt.robust_score(save("xgboost", model), rows, Y, budget, ceiling=False)
    assert result.clean_score == model.score(rows, Y) == 1
