import runpy
from pathlib import Path

import numpy as np
import pytest
import sklearn.datasets
from PIL import Image


@pytest.fixture
def example(tmp_path):
    def example(name, *arguments):
        main = runpy.run_path(str(Path(__file__).parents[1] / "examples" / name))["main"]
        result = main([*arguments, "-o", str(tmp_path / "figure.png")])
        with Image.open(tmp_path / "figure.png") as figure:
            assert np.asarray(figure).std() > 10
        return result

    return example


def test_mixup_raises_the_loss_of_a_model_trained_on_clean_rows(example):
    losses = example("normal_mixup.py", "--rows", "100")
    assert np.ptp([curve[0] for curve in losses.values()]) < 1e-9
    assert (np.diff(losses["c/a"]) > 0).all()
    assert losses["a/a"][-1] == pytest.approx(np.log(2), abs=0.03)


def test_the_digits_table(example):
    expected = [
        [0.03, 0.03, 0.03, 0.03],
        [0.09, 0.22, 0.42, 0.67],
        [0.01, 0.01, 0.01, 0.16],
        [0.06, 0.13, 0.34, 0.65],
    ]
    np.testing.assert_allclose(example("monge_digits.py").T, expected, atol=0.01)


def test_usps_from_a_folder_and_from_openml_agree(example, tmp_path, monkeypatch):
    y = np.repeat([0, 1, 3], [5, 1269, 824])
    X = np.random.default_rng(0).random((len(y), 16)) + 0.1 * y[:, None]
    np.savez(tmp_path / "usps.npz", X_train=X, y_train=y)
    download = (2 * X - 1, (y + 1).astype(str))
    monkeypatch.setattr(sklearn.datasets, "fetch_openml", lambda *_, **__: download)
    tables = [
        example("monge_digits.py", "--usps", str(s), "--rows", "20") for s in (tmp_path, "openml")
    ]
    np.testing.assert_allclose(*tables, atol=1e-4)


def test_generalisation_reports_each_data_set(example):
    results = example("generalisation.py", "--splits", "2", "--learners", "logistic", "--jobs", "1")
    assert len(results) == 4
    assert all(0 < abs(change) < 0.2 for change, _ in results.values())
