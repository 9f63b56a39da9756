"""One model and one set of rows get the same status however they are stored and passed."""

from pathlib import Path

import arff
import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import skops.io
import torch
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

import blunt

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "amount due": RNG.normal(5, 1, 400).round(2),
        "shop": RNG.choice(["web", "mall", "app"], 400),
        "zone": RNG.integers(1, 4, 400),  # codes, which the models read as categories
        "age": RNG.normal(5, 1, 400).round(2),
    }
)
SIGNAL = ROWS["amount due"] - ROWS["age"] + (ROWS["shop"] == "web") - (ROWS["zone"] == 2)
LABELS = (SIGNAL + RNG.normal(0, 0.7, 400) > 0).to_numpy().astype(int)
NUMBERS = ROWS.drop(columns="shop").to_numpy()

WHOLE = np.arange(30)
# It lacks a word and a code that the models know.
SUBSET = np.flatnonzero((ROWS["shop"][:30] != "app") & (ROWS["zone"][:30] != 1))
BUDGET = blunt.Budget(0.305, norm="linf")
FLAGS = "--budget 0.305 --norm linf --queries 60 --no-ceiling --n-jobs 1 --trust --rows status.csv"
SMALL = {"n_estimators": 6, "max_depth": 3, "learning_rate": 0.5}


def lightgbm(**options):
    return LGBMClassifier(**SMALL, verbose=-1, min_data_per_group=5, n_jobs=1, **options)


def table_model(path):
    """Save a model of the table in the format of this path."""
    typed = ROWS.astype({"shop": "category", "zone": "category"})
    if path.suffix == ".txt":
        lightgbm().fit(typed, LABELS).booster_.save_model(path)
    elif path.suffix == ".joblib":
        joblib.dump(lightgbm().fit(typed, LABELS), path)
    elif path.suffix in (".json", ".ubj"):
        model = XGBClassifier(**SMALL, enable_categorical=True, n_jobs=1)
        model.fit(typed, LABELS).save_model(path)
    elif path.suffix == ".cbm":
        quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
        model = CatBoostClassifier(**SMALL, **quiet, cat_features=["shop", "zone"])
        model.fit(ROWS, LABELS).save_model(str(path))
    else:
        words = OneHotEncoder(handle_unknown="ignore"), ["shop", "zone"]
        encoder = make_column_transformer(words, remainder="passthrough")
        skops.io.dump(make_pipeline(encoder, LogisticRegression()).fit(ROWS, LABELS), path)


def array_model(path):
    linear = LogisticRegression().fit(NUMBERS, LABELS)
    if path.suffix == ".txt":
        lightgbm().fit(NUMBERS, LABELS, categorical_feature=[1]).booster_.save_model(path)
    elif path.suffix == ".json":
        XGBClassifier(**SMALL, n_jobs=1).fit(NUMBERS, LABELS).save_model(path)
    elif path.suffix == ".onnx":
        path.write_bytes(to_onnx(linear, NUMBERS[:1].astype(np.float32)).SerializeToString())
    else:
        layer = torch.nn.Linear(3, 1, dtype=torch.float64)
        layer.weight.data = torch.tensor(linear.coef_)
        layer.bias.data = torch.tensor(linear.intercept_)
        torch.save(layer, path)


def write_table(name, rows):
    """Return the flags that read it. Its columns are in another order than in training."""
    table = ROWS.assign(y=LABELS).iloc[rows, ::-1].reset_index(drop=True)
    if name.endswith(".arff"):
        kinds = [(c, ["app", "mall", "web"] if c == "shop" else "NUMERIC") for c in table]
        content = {"relation": "rows", "attributes": kinds, "data": table.to_numpy().tolist()}
        Path(name).write_text(arff.dumps(content))
    elif name.endswith(".jsonl"):
        table.to_json(name, orient="records", lines=True)
    elif name.endswith(".feather"):
        table.to_feather(name)
    else:
        write = {".csv": table.to_csv, ".parquet": table.to_parquet, ".xlsx": table.to_excel}
        write[Path(name).suffix](name, index=False)
    return "--label y"


def write_array(name, rows):
    X, y = NUMBERS[rows], LABELS[rows]
    if name.endswith(".svm"):
        dump_svmlight_file(X, y, name, zero_based=name == "from0.svm")
    elif name.endswith(".npz"):
        np.savez(name, X=X, y=y)
    elif name.endswith(".npy"):
        np.save(name, X)
        np.save("y.npy", y)
        return "--labels y.npy"
    else:
        pd.DataFrame(X, columns=list("abc")).assign(y=y).to_csv(name, index=False)
        return "--label y"
    return ""


TABLE_MODELS = ["m.txt", "m.json", "m.ubj", "m.cbm", "m.skops", "m.joblib"]
TABLE_FILES = ["t.csv", "t.parquet", "t.xlsx", "t.jsonl", "t.feather", "t.arff"]
TABLE_CONTAINERS = [
    lambda rows: ROWS.iloc[rows],
    lambda rows: ROWS.iloc[rows, ::-1].astype({"shop": "category"}),
    lambda rows: pl.from_pandas(ROWS.iloc[rows]),
    lambda rows: pa.Table.from_pandas(ROWS.iloc[rows], preserve_index=False),
]
ARRAY_MODELS = ["m.txt", "m.json", "m.onnx", "m.pt"]
ARRAY_FILES = ["a.csv", "from0.svm", "from1.svm", "a.npz", "a.npy"]
ARRAY_CONTAINERS = [
    lambda rows: NUMBERS[rows],
    lambda rows: scipy.sparse.csr_matrix(NUMBERS[rows]),
    lambda rows: pd.DataFrame(NUMBERS[rows], columns=list("abc")),
    lambda rows: pl.DataFrame(NUMBERS[rows]),
]


def check_all_agree(run, path, models, containers, files, write):
    turn = models.index(path)
    model = blunt.load_model(path, trust=True)

    def in_python(X, rows):
        options = {"queries": 60, "ceiling": False, "n_jobs": 1}
        return blunt.robust_score(model, X, LABELS[rows], BUDGET, **options).status

    def by_command(name, rows):
        ran = run(f"score {path} {name} {write(name, rows)} {FLAGS}")
        assert ran.status == 0, ran.err
        return pd.read_csv("status.csv")["status"].to_numpy()

    expected = in_python(containers[0](WHOLE), WHOLE)
    assert len(set(expected)) == 3
    # The models take turns, so that each container and file is met whole and as a subset.
    for k, rows in ((turn, WHOLE), (turn + 1, SUBSET)):
        container = containers[(k + 1) % len(containers)]
        assert list(in_python(container(rows), rows)) == list(expected[rows])
    for k, name in enumerate(files):
        for rows, its_turn in ((WHOLE, k), (SUBSET, k + 1)):
            if its_turn % len(models) == turn:
                assert list(by_command(name, rows)) == list(expected[rows]), name


@pytest.mark.parametrize("name", TABLE_MODELS)
def test_a_table_gets_the_same_status_by_every_path(run, name):
    table_model(Path(name))
    check_all_agree(run, name, TABLE_MODELS, TABLE_CONTAINERS, TABLE_FILES, write_table)


@pytest.mark.parametrize("name", ARRAY_MODELS)
def test_an_array_gets_the_same_status_by_every_path(run, name):
    array_model(Path(name))
    check_all_agree(run, name, ARRAY_MODELS, ARRAY_CONTAINERS, ARRAY_FILES, write_array)
