"""How much longer than one score the costs of evasion and the gains by column take on payments.

    blunt demo --payments payments
    python benchmarks/cost.py payments

The folder holds test.parquet, a model and a budget file, which the options can name. Each job is
timed in CPU seconds on one thread, from the loaded model and rows to its result.
"""

import argparse
import warnings
from pathlib import Path

from measure import cpu_timed, verdict

import blunt
from blunt.cli.budgets import BudgetOptions
from blunt.cli.loading import load, open_model
from blunt.cli.options import FileOptions

TARGET = 4  # times one score
JOBS = {
    "robust_score": blunt.robust_score,
    "evasion_cost": blunt.evasion_cost,
    "column_gains": blunt.column_gains,
}


def cpu_seconds(job, loaded, options):
    return cpu_timed(job, loaded.model, loaded.table.X, loaded.table.y, loaded.budget, **options)


def compare(arguments):
    folder = arguments.folder
    loaded = load(
        folder / "test.parquet",
        FileOptions(label="is_fraud"),
        BudgetOptions(budget_file=folder / arguments.budget_file),
        None,
        model=open_model(folder / arguments.model, True, None),
    )
    options = {"scoring": "recall", "ceiling": False, "n_jobs": 1}
    if arguments.threshold is None:
        options["max_fpr"] = 0.001
    else:
        options["threshold"] = arguments.threshold
    cpu_seconds(blunt.robust_score, loaded, options)  # compiles, or loads what was compiled
    results = {}
    seconds = {}
    for name, job in JOBS.items():
        results[name], seconds[name] = cpu_seconds(job, loaded, options)

    score = results["robust_score"]
    cost = results["evasion_cost"]
    assert cost.score_at(cost.cap) == (score.certified, score.score)
    print(score)
    print(f"{cost}; {cost.unsettled} rows unsettled")
    print(f"robust_score  {seconds['robust_score']:6.1f} s")
    for name in ("evasion_cost", "column_gains"):
        ratio = seconds[name] / seconds["robust_score"]
        print(f"{name}  {seconds[name]:6.1f} s  {ratio:.1f} times  {verdict(ratio <= TARGET)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="model.skops")
    parser.add_argument("--budget-file", default="budget.toml")
    parser.add_argument("--threshold", type=float, help="by default, that of 0.1%% false positives")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    compare(arguments)


if __name__ == "__main__":
    main()
