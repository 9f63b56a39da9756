"""Exact scores of production-size models on the made-up payments: python benchmarks/payments.py

Each score is a whole `blunt score` command, in a process of its own. Its CPU time is set against
that of fitting the model. With a FOLDER, the rows, the budget and the LightGBM model are kept
there, for benchmarks/cost.py.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import joblib
from lightgbm import LGBMClassifier
from measure import cpu_timed, verdict
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, TargetEncoder
from xgboost import XGBClassifier

from blunt.demos.payments import LABEL, NOT_FEATURES, budget_file, payments

TRAINING_ROWS = 130_000
CALIBRATION_ROWS = 30_000
TEST_ROWS = 40_000
SAMPLING = {"learning_rate": 0.03, "subsample": 0.8, "colsample_bytree": 0.7, "reg_lambda": 5}


def learners():
    lightgbm = LGBMClassifier(
        n_estimators=600, max_depth=7, num_leaves=48, subsample_freq=1, verbose=-1, **SAMPLING
    )
    xgboost = XGBClassifier(n_estimators=800, max_depth=6, **SAMPLING)
    return {"XGBoost": xgboost, "LightGBM": lightgbm}


def fitted(learner, training, calibration):
    """The learner behind encoders, with a calibrator after it."""
    encoders = make_column_transformer(
        (TargetEncoder(target_type="binary"), ["merchant", "email_domain"]),
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            ["device", "channel", "country"],
        ),
        remainder="passthrough",
    )
    pipeline = make_pipeline(encoders, learner.set_params(n_jobs=1))
    pipeline.fit(training.drop(columns=NOT_FEATURES), training[LABEL])
    model = CalibratedClassifierCV(FrozenEstimator(pipeline), method="isotonic")
    return model.fit(calibration.drop(columns=NOT_FEATURES), calibration[LABEL])


def scored(folder, dollars):
    """The command's figures, its CPU seconds and its peak megabytes."""
    words = ["score", "model.joblib", "test.parquet", "--trust", "--label", LABEL, "--json"]
    words += ["--budget-file", "budget.toml", "--budget", str(dollars), "--max-fpr", "0.001"]
    command = subprocess.Popen(
        [sys.executable, "-m", "blunt", *words],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )
    figures = json.load(command.stdout)
    _, _, usage = os.wait4(command.pid, 0)
    return figures, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3


def run(folder):
    rows = payments(TRAINING_ROWS + CALIBRATION_ROWS + TEST_ROWS).to_pandas()
    test = rows[-TEST_ROWS:]
    test.to_parquet(folder / "test.parquet", index=False)
    (folder / "budget.toml").write_bytes(budget_file())
    frauds = test[LABEL].sum()
    for name, learner in learners().items():
        training = rows[:TRAINING_ROWS]
        calibration = rows[TRAINING_ROWS:-TEST_ROWS]
        model, fitting = cpu_timed(fitted, learner, training, calibration)
        joblib.dump(model, folder / "model.joblib")
        print(f"{name}: fitted in {fitting:.1f} CPU seconds; {frauds} frauds are tested")
        scored(folder, 10)  # compiles
        for dollars in (2, 10, 20):
            figures, seconds, megabytes = scored(folder, dollars)
            settled = 1 - figures["unsettled"] / frauds
            is_met = settled >= 0.99 and megabytes < 2000
            print(
                f"  ${dollars:<3} recall {figures['clean_score']:.3f} to {figures['score']:.3f}, "
                f"{settled:.1%} settled, {megabytes:,.0f} MB: {verdict(is_met)}; {seconds:.1f} s, "
                f"{seconds / fitting:.1f} fits: {verdict(seconds <= 5 * fitting)}",
                flush=True,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, nargs="?")
    folder = parser.parse_args().folder
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        folder = folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        run(folder)


if __name__ == "__main__":
    main()
