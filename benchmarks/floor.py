"""`blunt.floor` against cvxpy and a matrix product: python benchmarks/floor.py FOLDER"""

import argparse
import sys
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from datasets import load
from measure import measure, verdict

RADII = np.linspace(0.25, 5, 20)


def ours(radius, options, X, y):
    import blunt

    return blunt.floor(X, y, blunt.Budget(radius), **options).lower


def conic(radius, X, y):
    """The same programme for the log loss and K = 1."""
    import cvxpy as cp
    from sklearn.metrics import pairwise_distances

    gaps = np.maximum(pairwise_distances(X[y == y[0]], X[y != y[0]]) - 2 * radius, 0)
    left, right = cp.Variable((gaps.shape[0], 1)), cp.Variable((1, gaps.shape[1]))
    loss = cp.sum(cp.logistic(-left)) + cp.sum(cp.logistic(-right))
    problem = cp.Problem(cp.Minimize(loss), [left + right <= gaps])
    return problem.solve(solver=cp.CLARABEL, canon_backend=cp.SCIPY_CANON_BACKEND) / len(y)


def product_seconds(X, y):
    a, b = X[y == y[0]].astype(np.float32), X[y != y[0]].astype(np.float32)
    return min(timeit.repeat(lambda: a @ b.T, number=1, repeat=3))


def curve(X, y):
    import blunt

    return blunt.floor_curve(X, y, map(blunt.Budget, RADII)).lower


def each_point(X, y):
    values = []
    seconds = []
    for radius in RADII:
        start = time.perf_counter()
        values.append(ours(radius, {}, X, y))
        seconds.append(time.perf_counter() - start)
    return values, max(seconds)


def agree(first, second, tolerance):
    if np.abs(np.subtract(first, second)).max() > tolerance:
        sys.exit(f"The values disagree: {first} and {second}")


def report(title, mine, peer_name, peer, most):
    ratio = mine / peer
    print(f"{title}: {mine:.2f} s; {peer_name}: {peer:.2f} s")
    print(f"  {ratio:.1f} times as long (target {most}: {verdict(ratio <= most)})", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    mnist = partial(load, parser.parse_args().folder, "mnist")

    small = partial(mnist, [3, 7], 300)
    mine = measure(partial(ours, 2, {"lipschitz": 1, "tol": 1e-6}), small, warm_up_rows=40)
    peer = measure(partial(conic, 2), small, warm_up_rows=40)
    agree(mine.value, peer.value, 2e-6)
    faster = peer.seconds / mine.seconds
    print(f"3 v 7, 300 a class, l2 2, K = 1: {mine.seconds:.3f} s; cvxpy: {peer.seconds:.1f} s")
    print(f"  {faster:.0f} times as fast (target 100: {verdict(faster >= 100)})", flush=True)

    pair = partial(mnist, [3, 7])
    mine = measure(partial(ours, 3.8, {}), pair)
    report("3 v 7, l2 3.8", mine.seconds, "one product", measure(product_seconds, pair).value, 8)

    mine = measure(curve, pair)
    values, slowest = measure(each_point, pair).value
    agree(mine.value, values, 1e-4)
    report("3 v 7, 20 radii up to 5", mine.seconds, "the slowest alone", slowest, 6)

    mine = measure(partial(ours, 3, {}), mnist)
    peak = mine.total_megabytes
    print(f"All ten classes, l2 3: floor {mine.value:.4f}, {mine.seconds:.0f} s")
    print(f"  {peak:.0f} MB with imports and input (target 2000: {verdict(peak < 2000)})")


if __name__ == "__main__":
    main()
