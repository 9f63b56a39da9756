"""The scan's rate and traffic: python benchmarks/cluster.py

It reaches into the solver, since no public function is one scan.
"""

import pickle
from unittest import mock

import numpy as np
from datasets import normal_classes
from distributed import Client, LocalCluster
from measure import timed

import blunt
from blunt._runtime import execution
from blunt.budgets.fitting import fit_budget
from blunt.pairwise.gaps import Gaps
from blunt.solvers.costs import Cost
from blunt.solvers.pricing import on_dask
from blunt.solvers.pricing.price import price

SIDE = 50_000  # rows of each class
WORKERS = 2


def one_scan(gaps, **means):
    zeros = np.zeros(SIDE)
    with execution.Execution.of(**means).applied():
        return timed(price, gaps, Cost(2), zeros, zeros, 8, 1e-5, np.random.default_rng(0))


def rate_and_traffic():
    X, y = normal_classes(2 * SIDE)
    budget = fit_budget(blunt.Budget(0.25), X, y)
    gaps = Gaps(budget, np.flatnonzero(y == 0), np.flatnonzero(y == 1)).keeping_no_tiles()
    one_scan(gaps, n_jobs=WORKERS)  # compiles
    here, seconds = one_scan(gaps, n_jobs=WORKERS)
    print(
        f"{SIDE:,} rows a side, 10 columns; pairs a second for each core:\n"
        f"  threads: {SIDE**2 / seconds / WORKERS:.3g}"
    )
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=WORKERS, **options) as workers, Client(workers) as client:
        one_scan(gaps, client=client)
        with (
            mock.patch.object(on_dask, "_merge", wraps=on_dask._merge) as merged,
            mock.patch.object(client, "submit", wraps=client.submit) as submitted,
        ):
            there, seconds = one_scan(gaps, client=client)
    if not np.array_equal(here.left.values, there.left.values):
        raise SystemExit("The values disagree.")
    sent_back = [call.args[3] for call in merged.call_args_list]
    listed = sum(len(found.values) for found in sent_back)
    back = sum(array.nbytes for found in sent_back for array in found)
    out = sum(len(pickle.dumps(call.args[2])) for call in submitted.call_args_list)
    print(f"  workers: {SIDE**2 / seconds / WORKERS:.3g}, in {submitted.call_count} blocks")
    print(f"  sent once: {len(pickle.dumps(gaps)) / (2 * SIDE):.0f} bytes a row")
    print(f"  for each row of each block: {out / listed:.0f} bytes out, {back / listed:.0f} back")


if __name__ == "__main__":
    rate_and_traffic()
