"""`blunt.attack` against dense `ot.emd` on the same work: python benchmarks/attack.py FOLDER"""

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
    ("Fashion-MNIST 3 v 7", ("fashion", [3, 7]), 1.5, False, 10, 1 / 3),
    ("MAGIC, split", ("magic",), 0.03, True, 3, None),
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for title, data, radius, split, speed_up, memory_share in CASES:
        rows = partial(load, folder, *data)
        mine = measure(partial(ours, radius, split), rows)
        peer = measure(partial(dense, radius), rows)
        print(f"{title}, l2 {radius}")
        for name, run in (("blunt", mine), ("dense POT", peer)):
            print(f"  {name:10} {run.value:.9g}  {run.seconds:6.2f} s  {run.megabytes:6.0f} MB")
        if not math.isclose(mine.value, peer.value, rel_tol=1e-6):
            sys.exit("The values disagree.")
        faster, share = peer.seconds / mine.seconds, mine.megabytes / peer.megabytes
        print(f"  {faster:.1f} times as fast (target {speed_up}: {verdict(faster >= speed_up)})")
        target = ""
        if memory_share is not None:
            target = f" (target {memory_share:.2f}: {verdict(share <= memory_share)})"
        print(f"  {share:.3f} of the memory{target}", flush=True)


if __name__ == "__main__":
    main()
