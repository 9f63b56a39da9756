"""What was released keeps working: its names, arguments and flags, and what users pickled."""

import pickle
from pathlib import Path

import interface
import joblib
import numpy as np
import pytest
from sklearn.base import clone

import blunt

STORED = Path(__file__).parent / "stored"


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


def test_no_pickle_names_a_file():
    for name in blunt.__all__:
        if isinstance(thing := getattr(blunt, name), type):
            assert pickle.dumps(thing, 0).startswith(f"cblunt\n{name}\n".encode())


def test_the_version(run):
    assert run("--version").out == f"blunt {blunt.__version__}\n"
    assert f"\nversion: {blunt.__version__}\n" in (STORED.parents[1] / "CITATION.cff").read_text()
