"""`blunt.attack` against other exact solvers: python benchmarks/attack.py FOLDER"""

import argparse
import math
import sys
from functools import partial
from pathlib import Path

import numpy as np
from datasets import load
from measure import measure, verdict

# title, data, l2 radius, split, least speed-up, greatest share of the peer's memory
CASES = [
    ("Fashion-MNIST 3 v 7", ("fashion", [3, 7]), 1.5, False, 25, 1 / 3),
    ("MAGIC, split", ("magic",), 0.03, True, 8, None),
]


def ours(radius, split, X, y):
    import blunt

    return blunt.attack(X, y, blunt.Budget(radius), adversary=blunt.Monge(split=split)).cost


def dense(radius, X, y):
    import ot

    first = y == y[0]
    cost = ot.dist(X[first], X[~first], metric="euclidean")
    cost -= 2 * radius
    np.square(np.maximum(cost, 0, out=cost), out=cost)
    _, log = ot.emd([], [], cost, numItermax=2**62, log=True)
    if log["warning"] is not None:
        raise RuntimeError(log["warning"])
    return float(log["cost"])


def lazy(X, y):
    import ot

    first = y == y[0]
    a, b = (np.full(count, 1 / count) for count in (first.sum(), (~first).sum()))
    return float(ot.lp.emd2_lazy(X[first], X[~first], a, b, numItermax=2**62, return_matrix=False))


def jonker_volgenant(radius, X, y):
    import lap
    import ot

    first = y == y[0]
    cost = np.maximum(ot.dist(X[first], X[~first], metric="euclidean") - 2 * radius, 0) ** 2
    return lap.lapjv(cost)[0] / len(cost)


def side_by_side(title, rows, job, name, peer_job, warm_up_rows=400):
    mine, peer = (measure(each, rows, warm_up_rows) for each in (job, peer_job))
    print(title)
    for who, run in (("blunt", mine), (name, peer)):
        print(f"  {who:10} {run.value:.9g}  {run.seconds:6.2f} s  {run.megabytes:6.0f} MB")
    if not math.isclose(mine.value, peer.value, rel_tol=1e-6):
        sys.exit("The values disagree.")
    return mine, peer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for title, data, radius, split, speed_up, memory_share in CASES:
        rows = partial(load, folder, *data)
        mine, peer = side_by_side(
            title=f"{title}, l2 {radius}",
            rows=rows,
            job=partial(ours, radius, split),
            name="dense POT",
            peer_job=partial(dense, radius),
        )
        faster = peer.seconds / mine.seconds
        share = mine.megabytes / peer.megabytes
        print(f"  {faster:.1f} times as fast (target {speed_up}: {verdict(faster >= speed_up)})")
        target = ""
        if memory_share is not None:
            target = f" (target {memory_share:.2f}: {verdict(share <= memory_share)})"
        print(f"  {share:.3f} of the memory{target}", flush=True)
    for count, radius, name, job in (
        (1000, 0, "lazy POT", lazy),
        (2000, 1.5, "lapjv", partial(jonker_volgenant, 1.5)),
    ):
        rows = partial(load, folder, "fashion", [3, 7], count)
        title = f"Fashion-MNIST 3 v 7, {count:,} a class, l2 {radius}"
        # lapjv needs classes of equal sizes, so the warm-up takes all the rows.
        warm_up_rows = 400 if job is lazy else 2 * count
        our_job = partial(ours, radius, False)
        mine, peer = side_by_side(title, rows, our_job, name, job, warm_up_rows)
        print(f"  {peer.seconds / mine.seconds:.1f} times as fast", flush=True)


if __name__ == "__main__":
    main()
