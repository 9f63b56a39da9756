"""What was released keeps working: its names, arguments and flags, and what users pickled."""

import pickle
import shutil
from pathlib import Path

import interface
import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import blunt

STORED = Path(__file__).parent / "stored"
# Each command is followed by a line with the keys that its JSON had.
JSON_KEYS = (STORED / "json-keys.txt").read_text().splitlines()


def test_no_public_name_argument_or_flag_is_gone():
    assert set((STORED / "interface.txt").read_text().splitlines()) <= set(interface.lines())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_the_first_pickles_load_and_hold():
    old = joblib.load(STORED / "pickles-v1.joblib")
    X, y, budget = old["X"], old["y"], old["Budget"]
    limits = {"movers": [1], "bounds": (0, 9), "decrease_only": [0], "integer": [0]}
    assert budget == blunt.Budget([1, 0.5], norm="linf", scale="range", **limits)
    assert blunt.floor(X, y, budget).lower == pytest.approx(old["floor"], abs=1e-4)
    for adversary, words, cost in old["adversaries"].values():
        assert repr(adversary) == words
        assert blunt.attack(X, y, blunt.Budget(0.5), adversary=adversary).cost == pytest.approx(
            cost
        )
    for name, (estimator, probabilities) in old["estimators"].items():
        assert type(estimator) is getattr(blunt, name)
        np.testing.assert_allclose(estimator.predict_proba(X), probabilities)
        assert blunt.robust_score(estimator, X, y, estimator.budget_).exact
        assert clone(estimator).fit(X, y).budget_ == estimator.budget_
    sampler, moved = old["sampler"]
    np.testing.assert_allclose(sampler.fit_resample(X, y)[0], moved)
    for result in old["others"]:
        assert type(result).__name__ in repr(result)
        assert str(result)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_pickles_with_costs_one_hot_groups_and_derived_columns_load_and_hold():
    old = joblib.load(STORED / "pickles-v2.joblib")
    table = pd.read_csv(STORED / "payments.csv")
    X = table.drop(columns=["kind", "device"])
    y = table["kind"].to_numpy(str)
    ties = {"one_hot": {"country": ["c_US", "c_GB"]}, "derived": {"ratio": "amount / income"}}
    prices = {"price": {"amount": (0.2, np.inf)}, "fee": {"country": 20}}
    written = blunt.Budget(30, norm="cost", movers=["fraud"], **prices, **ties)
    assert old["budgets"]["cost"][0] == written
    for budget, floor in old["budgets"].values():
        assert eval(repr(budget), {"Budget": blunt.Budget, "inf": np.inf}) == budget
        assert blunt.floor(X, y, budget, loss="zero-one").lower == pytest.approx(floor, abs=1e-4)
    for name, (estimator, probabilities) in old["estimators"].items():
        assert type(estimator) is getattr(blunt, name)
        np.testing.assert_allclose(estimator.predict_proba(X), probabilities)
        assert clone(estimator).fit(X, y).budget_ == estimator.budget_
    certified, _ = old["estimators"]["CertifiedBoostingClassifier"]
    np.testing.assert_allclose(certified.certify(X, y), old["certify"])


def test_a_budget_with_the_first_schema_gives_the_same_attacker():
    """It was fitted on rows with a blank `age` and three shops, which the later rows lack."""
    budget = pickle.loads((STORED / "budget-schema-v1.pickle").read_bytes())
    assert budget._schema["version"] == 1
    # The shops were text then.
    later = pd.DataFrame({"amount": [1.0, 2, 3, 4], "shop": [10] * 4, "age": [30.0] * 4})

    def logits(rows):
        falls_by_shop = (rows["amount"] == 1) & (rows["shop"] == "30")
        falls_by_blank = (rows["amount"] == 2) & rows["age"].isna()
        return np.where(falls_by_shop | falls_by_blank, -3.0, 3.0)

    with pytest.warns(UserWarning, match="looks like numbers"):
        result = blunt.robust_score(logits, later, [1, 1, 1, 0], budget, queries=200, ceiling=False)
    assert result.status.tolist() == ["fooled", "fooled", "open", "missed"]
    assert result.spent[0] == 2


def test_the_first_certified_model_in_lightgbm_text_keeps_its_classes_and_score(run):
    files = f"{STORED / 'certified-v1.txt'} {STORED / 'payments.csv'}"
    found = run(f"score {files} --label kind --norm linf --budget amount=60 --json").json
    assert found["exact"]
    assert found["clean_score"] == found["score"] == pytest.approx(44 / 48)


def keys_in(figures, prefix=""):
    for key, value in figures.items():
        yield prefix + key
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict):
                yield from keys_in(item, f"{prefix}{key}.")


@pytest.mark.parametrize(
    ("command", "keys"),
    list(zip(JSON_KEYS[::2], JSON_KEYS[1::2], strict=True)),
    ids=[command.split()[0] for command in JSON_KEYS[::2]],
)
def test_no_json_key_is_gone(run, command, keys):
    shutil.copytree(STORED, Path.cwd(), dirs_exist_ok=True)
    assert set(keys.split()) <= set(keys_in(run(f"{command} --json").json))


def test_no_pickle_names_a_file():
    for name in blunt.__all__:
        if isinstance(thing := getattr(blunt, name), type):
            assert pickle.dumps(thing, 0).startswith(f"cblunt\n{name}\n".encode())


def test_the_version(run):
    assert run("--version").out == f"blunt {blunt.__version__}\n"
    assert f"\nversion: {blunt.__version__}\n" in (STORED.parents[1] / "CITATION.cff").read_text()
