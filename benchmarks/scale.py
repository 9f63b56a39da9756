"""The attack against the hardware's limit, and as rows grow: python benchmarks/scale.py FOLDER"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from datasets import load, normal_classes
from measure import measure, timed, verdict

NORMS = [("l2", 1.5, 5), ("linf", 8 / 255, 20), ("l1", 20, 20)]  # with radius and target


def attack(radius, norm, tol, X, y):
    """The relative gap that was proved."""
    import blunt

    moved = blunt.attack(X, y, blunt.Budget(radius, norm=norm), adversary=blunt.Monge(tol=tol))
    return 1 - moved.cost_bound / moved.cost


def product(X, y):
    """The seconds of the best of three float32 products of the two classes."""
    a, b = (X[side].astype(np.float32) for side in (y == y[0], y != y[0]))
    out = np.zeros((len(a), len(b)), dtype=np.float32)
    return min(timed(np.matmul, a, b.T, out)[1] for _ in range(3))


def halves(folder):
    X, y = load(folder, "fashion")
    return X, y < 5


def against_products(folder):
    pair = partial(load, folder, "fashion", [3, 7])
    cases = [
        (f"3 v 7, {norm} {radius:.3g}", pair, norm, radius, most) for norm, radius, most in NORMS
    ]
    cases.append(("0-4 v 5-9, l2 1.5", partial(halves, folder), "l2", 1.5, 6))
    for title, rows, norm, radius, most in cases:
        limit = measure(product, rows).value
        run = measure(partial(attack, radius, norm, 1e-6), rows)
        print(
            f"Fashion-MNIST {title}: {run.seconds:.2f} s, gap {run.value:.1g}, "
            f"{run.total_megabytes:.0f} MB in all"
        )
        met = verdict(run.seconds <= most * limit and run.total_megabytes < 2000)
        print(
            f"  {run.seconds / limit:.1f} products of {limit:.2f} s ({most} and 2 GB: {met})",
            flush=True,
        )


def as_rows_grow():
    runs = []
    for rows in (20_000, 200_000, 1_000_000):
        run = measure(partial(attack, 0.25, "l2", 0.01), partial(normal_classes, rows))
        runs.append(run)
        memory = f"{run.megabytes:.0f} MB, {run.total_megabytes:.0f} in all"
        print(
            f"{rows:,} rows of 10 columns: {run.seconds:.1f} s, gap {run.value:.2%}, {memory}",
            flush=True,
        )
    small, large, million = runs
    slower = large.seconds / small.seconds
    larger = large.megabytes / small.megabytes
    print(f"  ten times the rows: {slower:.0f} times the time (target 30: {verdict(slower <= 30)})")
    print(f"  and {larger:.1f} times the memory (target 10: {verdict(larger <= 10)})")
    print(f"  a million rows in under 4 GB: {verdict(million.total_megabytes < 4000)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    against_products(folder)
    as_rows_grow()


if __name__ == "__main__":
    main()
