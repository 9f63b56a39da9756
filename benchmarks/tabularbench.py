"""TabularBench's URL task: python benchmarks/tabularbench.py FOLDER

Its leaderboard ranks by the mean of clean accuracy and recall under attack. A phishing row counts
in both terms and a legitimate row in half of one, so the model gives phishing rows the weight 3.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from lightgbm import LGBMClassifier
from measure import timed, verdict
from url_task import url_task

import blunt

LEADER = (0.8622 + 0.8996) / 2  # in November 2024, against an attack and with no proof
TARGET = 0.889


def certified(task, name, **options):
    model = blunt.CertifiedBoostingClassifier(task.budget, **options)
    _, seconds = timed(model.fit, task.X, task.y)
    accuracy = model.score(task.X_test, task.y_test)
    recall = np.mean(model.certify(task.X_test, task.y_test)[task.y_test == 1] > 0)
    mean = (accuracy + recall) / 2
    print(
        f"{name}: accuracy {accuracy:.4f}, certified recall {recall:.4f}, mean {mean:.4f} "
        f"({verdict(mean >= TARGET)}; the leader has {LEADER:.4f}), trained in {seconds:.1f} s"
    )
    return model


def under_attack(task, name, model):
    found, seconds = timed(
        blunt.robust_score, model, task.X_test, task.y_test, task.budget, scoring="recall"
    )
    print(
        f"{name}: accuracy {model.score(task.X_test, task.y_test):.4f}, recall under attack from "
        f"{found.certified:.4f} to {found.score:.4f}, scored in {seconds:.1f} s",
        flush=True,
    )


def ceiling(task):
    floor = blunt.floor(task.X_test, task.y_test, task.budget, loss="zero-one")
    print(f"No model's accuracy under attack on the test rows is above {1 - floor.lower:.4f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    task = url_task(parser.parse_args().folder)
    warnings.simplefilter("ignore")
    ceiling(task)
    blunt.CertifiedBoostingClassifier(task.budget, n_estimators=5).fit(task.X, task.y)  # compiles
    certified(task, "Certified boosting, by default")
    model = certified(task, "Certified boosting, weighted", class_weight={0: 1, 1: 3})
    under_attack(task, "The same, exactly", model)
    learner = LGBMClassifier(verbose=-1)
    robust, seconds = timed(blunt.RobustClassifier(learner, task.budget).fit, task.X, task.y)
    print(f"RobustClassifier with LightGBM was trained in {seconds:.1f} s")
    under_attack(task, "RobustClassifier with LightGBM", robust)
    under_attack(task, "LightGBM", learner.fit(task.X, task.y))


if __name__ == "__main__":
    main()
