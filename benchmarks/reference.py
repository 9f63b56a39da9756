"""Checks every value in a file of expected results: python benchmarks/reference.py FILE FOLDER"""

import argparse
import json
import math
import sys
import tempfile
import time
from pathlib import Path

from datasets import load_case
from measure import verdict

import blunt


def check_attack(case, X, y):
    moved = blunt.attack(X, y, blunt.Budget(case["radius"], norm=case["norm"]))
    error = abs(moved.cost_bound / case["cost_bound"] - 1)
    met = error <= 1e-6 and moved.cost <= case.get("unsplit_cost_at_most", math.inf)
    return met, f"cost_bound off by {error:.1e} relative, cost {moved.cost:.6g}"


def check_floor(case, X, y):
    budget = blunt.Budget(case["radius"], norm=case["norm"])
    best = blunt.floor(X, y, budget, loss=case["loss"], lipschitz=case["lipschitz"], tol=1e-6)
    with tempfile.TemporaryDirectory() as folder:
        best.save(Path(folder, "proof.npz"))
        checked = blunt.verify(Path(folder, "proof.npz"), X, y).lower
    error = max(abs(value - case["floor"]) for value in (best.lower, best.upper, checked))
    return error <= 2e-6, f"{case['loss']}, K={case['lipschitz']}, off by {error:.1e}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    expected, misses = json.loads(arguments.file.read_text()), 0
    for verb, check in (("attack", check_attack), ("floor", check_floor)):
        for case in expected[verb]:
            X, y = load_case(arguments.folder, case)
            start = time.perf_counter()
            met, details = check(case, X, y)
            seconds, misses = time.perf_counter() - start, misses + (not met)
            title = f"{case['data'][:7]} {case['classes']} {case['norm']} {case['radius']}"
            print(f"{verdict(met)}: {verb} {title}: {details}, {seconds:.1f} s", flush=True)
    sys.exit(f"{misses} missed." if misses else 0)


if __name__ == "__main__":
    main()
