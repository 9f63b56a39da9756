"""The gap between two rows, in float64. Everything that is reported rests on these kernels."""

import numpy as np

from blunt._types import Floats, Indices, kernel, vector_kernel

L1, L2, LINF = range(3)  # positions in budget.NORMS


@kernel
def pair_gap(a: Floats, b: Floats, stretch: Floats, norm: int, reach: float, work: Floats) -> float:
    """The Euclidean distance left once `(b - a) * stretch` has been shortened by `reach`."""
    for k in range(len(a)):
        work[k] = abs(b[k] - a[k]) * stretch[k]
    if norm == L2:
        return max(0.0, length_between(work, 0.0, np.inf) - reach)
    if norm == LINF:
        return length_between(work, reach, np.inf)
    return length_between(work, 0.0, l1_threshold(work, reach))


@kernel
def listed_gaps(
    left: Floats,
    right: Floats,
    stretch: Floats,
    norm: int,
    reach: float,
    i: Indices,
    j: Indices,
    out: Floats,
) -> None:
    work = np.empty(len(stretch))
    for p in range(len(i)):
        out[p] = pair_gap(left[i[p]], right[j[p]], stretch, norm, reach, work)


@kernel
def length_between(sizes: Floats, low: float, high: float) -> float:
    """The Euclidean length of what lies between `low` and `high` in each entry."""
    squares, plain_sum = _squares_between(sizes, low, high)
    if squares > 1e-280 or plain_sum == 0:
        return float(np.sqrt(squares))
    # Squares this small underflow, and rows that differ must never seem to meet.
    total = 0.0
    for size in sizes:
        total += (max(min(size, high) - low, 0.0) / plain_sum) ** 2
    return float(plain_sum * np.sqrt(total))


@vector_kernel
def _squares_between(sizes: Floats, low: float, high: float) -> tuple[float, float]:
    squares, total = 0.0, 0.0
    for k in range(len(sizes)):
        part = max(min(sizes[k], high) - low, 0.0)
        squares += part * part
        total += part
    return squares, total


@kernel
def l1_threshold(sizes: Floats, reach: float) -> float:
    """The least t >= 0 with sum(max(0, sizes - t)) <= reach."""
    # Newton's method on a convex, piecewise linear function: it rises to the root and stops there.
    threshold, previous_count = 0.0, -1.0
    while True:
        excess, count = _above(sizes, threshold)
        if excess <= reach or count == previous_count:
            return threshold
        threshold += (excess - reach) / count
        previous_count = count


@vector_kernel
def _above(sizes: Floats, threshold: float) -> tuple[float, float]:
    excess, count = 0.0, 0.0
    for k in range(len(sizes)):
        excess += max(sizes[k] - threshold, 0.0)
        count += 1.0 if sizes[k] > threshold else 0.0
    return excess, count
