"""Float32 kernels for a tile of pairs. Each entry is a proven lower bound on the true value.

Rows are centred and scaled to coordinates within [-1, 1]. A sum of d float32 terms is off by at
most d roundings of its size, and a gap changes no faster than the rows do, so rounding the rows
changes it by a few roundings of their lengths. Both errors are subtracted.

Every kernel takes left rows `a` and right rows `b`, and returns a tile of shape (len(a), len(b)).
`a_lengths` and `b_lengths` are the rows' Euclidean lengths. Most kernels transpose a block of `b`,
so that each of its rows is a SIMD *lane*, and some are unrolled over four coordinates.
"""

import numpy as np

from blunt._runtime.jit import jit, jit_fastmath
from blunt._types import Singles

# Allowances for rounding. The bounds are true only with these three.
ROUNDOFF = 2.0**-24  # the relative error of one float32 operation
UNDERFLOW = 1e-32  # more than a sum of squares can gain from terms too small for float32
BELOW = np.float32(1 - 2.0**-21)  # a factor that undoes a few upward roundings
# Tuned by benchmarks/scale.py.
_LANES = 256  # columns of a tile that are worked on together, with their sums in the L1 cache
NEWTON_STEPS = 12
_SETTLED_SHARE = 0.3  # a threshold that changes by a larger share than this has not settled
_ONE_UNSETTLED_IN = 16  # Newton's method stops once fewer than one in this many are unsettled


def l2_tile(
    a: Singles, b: Singles, a_lengths: Singles, b_lengths: Singles, out: Singles | None = None
) -> Singles:
    """Lower bounds on the Euclidean distances, from one matrix product."""
    tile: Singles = np.matmul(a, b.T, out=out)
    _products_to_distances(tile, a_lengths, b_lengths, share_kept(a.shape[1]))
    return tile


@jit
def share_kept(terms: int) -> float:
    """The factor that brings a float32 sum of this many squares below its true value."""
    return max(0.0, 1 - 1.1 * (terms + 24) * ROUNDOFF)


@jit_fastmath
def _products_to_distances(
    tile: Singles, a_lengths: Singles, b_lengths: Singles, kept: float
) -> None:
    """Overwrite each inner product with its pair's distance, rounded down."""
    b_squares = b_lengths * b_lengths * np.float32(kept)
    for i in range(tile.shape[0]):
        a_square = np.float32(a_lengths[i] * a_lengths[i] * kept - UNDERFLOW)
        row = tile[i]
        for j in range(len(row)):
            row[j] = np.sqrt(max(a_square + b_squares[j] - np.float32(2) * row[j], np.float32(0)))


@jit
def _lane_count(b: Singles) -> int:
    """How many rows of b to take at once. Together they must fit the L2 cache."""
    return _LANES if b.shape[1] <= 400 else _LANES // 2


@jit
def _lanes(b: Singles, start: int) -> Singles:
    """A block of b's rows, transposed, and padded with zeros to a multiple of four coordinates."""
    block = b[start : start + _lane_count(b)]
    lanes = np.zeros(((b.shape[1] + 3) // 4 * 4, len(block)), dtype=np.float32)
    for j in range(len(block)):
        for k in range(b.shape[1]):
            lanes[k, j] = block[j, k]
    return lanes


@jit_fastmath
def _store_gaps(squares: Singles, a_length: float, b_lengths: Singles, out: Singles) -> None:
    """Write the square roots to `out`, less what rounding the rows to float32 can have added."""
    for j in range(len(squares)):
        error = np.float32(8 * ROUNDOFF) * (a_length + b_lengths[j])
        gap = np.sqrt(max(squares[j] - np.float32(UNDERFLOW), np.float32(0))) - error
        out[j] = max(gap, np.float32(0))


@jit
def linf_tile(
    a: Singles, b: Singles, a_lengths: Singles, b_lengths: Singles, reach: float
) -> Singles:
    """Lower bounds on the gaps under an linf budget."""
    tile = np.empty((len(a), len(b)), dtype=np.float32)
    wide_reach = np.float32(reach * (1 + 2 * ROUNDOFF))
    kept = np.float32(share_kept(a.shape[1]))
    for start in range(0, len(b), _lane_count(b)):
        lanes = _lanes(b, start)
        row = np.zeros(lanes.shape[0], dtype=np.float32)
        squares = np.empty(lanes.shape[1], dtype=np.float32)
        for i in range(len(a)):
            for k in range(a.shape[1]):
                row[k] = a[i, k]
            _squares_beyond(row, lanes, wide_reach, kept, squares)
            _store_gaps(squares, a_lengths[i], b_lengths[start:], tile[i, start:])
    return tile


@jit_fastmath
def _squares_beyond(
    row: Singles, lanes: Singles, reach: np.float32, kept: np.float32, squares: Singles
) -> None:
    """Write to `squares` each lane's sum of max(|difference| - reach, 0)², rounded down."""
    zero = np.float32(0)
    squares[:] = 0
    for k in range(0, len(row), 4):
        x0, x1, x2, x3 = row[k], row[k + 1], row[k + 2], row[k + 3]
        y0, y1, y2, y3 = lanes[k], lanes[k + 1], lanes[k + 2], lanes[k + 3]
        for j in range(len(squares)):
            e0, e1 = max(abs(y0[j] - x0) - reach, zero), max(abs(y1[j] - x1) - reach, zero)
            e2, e3 = max(abs(y2[j] - x2) - reach, zero), max(abs(y3[j] - x3) - reach, zero)
            squares[j] += e0 * e0 + e1 * e1 + e2 * e2 + e3 * e3
    for j in range(len(squares)):
        squares[j] *= kept


@jit
def l1_tile(
    a: Singles, b: Singles, a_lengths: Singles, b_lengths: Singles, reach: float
) -> Singles:
    """Lower bounds on the gaps under an l1 budget.

    The best move cuts a pair's absolute differences D down to one threshold. For every t >= 0,
    gap² >= sum(huber_t(D)) - 2t·reach, with equality at that threshold. Here huber_t(d) is d² up
    to t, and 2td - t² beyond. Newton's method on t can therefore stop early and still give a bound.
    """
    tile = np.empty((len(a), len(b)), dtype=np.float32)
    wide_reach = np.float32(reach * (1 + 8 * ROUNDOFF))
    kept = np.float32(share_kept(a.shape[1]))
    for start in range(0, len(b), _lane_count(b)):
        lanes = _lanes(b, start)
        row = np.zeros(lanes.shape[0], dtype=np.float32)
        sums = np.empty((3, lanes.shape[1]), dtype=np.float32)
        squares = np.empty(lanes.shape[1], dtype=np.float32)
        # Each row starts from the thresholds of the row before.
        thresholds = np.zeros(lanes.shape[1], dtype=np.float32)
        for i in range(len(a)):
            for k in range(a.shape[1]):
                row[k] = a[i, k]
            for _ in range(NEWTON_STEPS):
                _sum_above_thresholds(row, lanes, thresholds, sums)
                n_unsettled = _newton_step(sums, wide_reach, thresholds)
                if _ONE_UNSETTLED_IN * n_unsettled < len(squares):
                    break
            _huber_bounds(row, lanes, thresholds, wide_reach, kept, squares)
            _store_gaps(squares, a_lengths[i], b_lengths[start:], tile[i, start:])
    return tile


@jit_fastmath
def _sum_above_thresholds(row: Singles, lanes: Singles, thresholds: Singles, sums: Singles) -> None:
    """Fill the three rows of `sums` from each lane's absolute differences to `row`.

    They are the sum of the differences above the lane's threshold, the number of those, and the
    largest difference.
    """
    sums[:] = 0
    zero = np.float32(0)
    one = np.float32(1)
    above = sums[0]
    count = sums[1]
    largest = sums[2]
    for k in range(0, len(row), 4):
        x0, x1, x2, x3 = row[k], row[k + 1], row[k + 2], row[k + 3]
        y0, y1, y2, y3 = lanes[k], lanes[k + 1], lanes[k + 2], lanes[k + 3]
        for j in range(len(thresholds)):
            t = thresholds[j]
            d0, d1, d2, d3 = abs(y0[j] - x0), abs(y1[j] - x1), abs(y2[j] - x2), abs(y3[j] - x3)
            above[j] += ((d0 if d0 > t else zero) + (d1 if d1 > t else zero)) + (
                (d2 if d2 > t else zero) + (d3 if d3 > t else zero)
            )
            count[j] += ((one if d0 > t else zero) + (one if d1 > t else zero)) + (
                (one if d2 > t else zero) + (one if d3 > t else zero)
            )
            largest[j] = max(largest[j], max(max(d0, d1), max(d2, d3)))


@jit_fastmath
def _newton_step(sums: Singles, reach: np.float32, thresholds: Singles) -> int:
    """Improve the thresholds in place, and return how many have not yet settled."""
    zero = np.float32(0)
    one = np.float32(1)
    above = sums[0]
    count = sums[1]
    largest = sums[2]
    n_unsettled = 0
    for j in range(len(thresholds)):
        t = thresholds[j]
        # The threshold is at least the largest difference less the reach. When the reach is short,
        # that is a better estimate than Newton's step.
        thresholds[j] = max((above[j] - reach) / max(count[j], one), largest[j] - reach, zero)
        n_unsettled += (abs(thresholds[j] - t) > np.float32(_SETTLED_SHARE) * thresholds[j]) | (
            (count[j] == zero) & (t > zero)
        )
    return n_unsettled


@jit_fastmath
def _huber_bounds(
    row: Singles,
    lanes: Singles,
    thresholds: Singles,
    reach: np.float32,
    kept: np.float32,
    squares: Singles,
) -> None:
    """Write to `squares` each lane's bound on gap² at its threshold, as `l1_tile` states it."""
    squares[:] = 0
    for k in range(0, len(row), 4):
        x0, x1, x2, x3 = row[k], row[k + 1], row[k + 2], row[k + 3]
        y0, y1, y2, y3 = lanes[k], lanes[k + 1], lanes[k + 2], lanes[k + 3]
        for j in range(len(thresholds)):
            t = thresholds[j]
            d0, d1, d2, d3 = abs(y0[j] - x0), abs(y1[j] - x1), abs(y2[j] - x2), abs(y3[j] - x3)
            m0, m1, m2, m3 = min(d0, t), min(d1, t), min(d2, t), min(d3, t)
            squares[j] += (
                m0 * (d0 + d0 - m0)
                + m1 * (d1 + d1 - m1)
                + m2 * (d2 + d2 - m2)
                + m3 * (d3 + d3 - m3)
            )
    for j in range(len(thresholds)):
        squares[j] = squares[j] * kept - np.float32(2) * thresholds[j] * reach


@jit
def box_tile(
    a: Singles, b: Singles, a_lengths: Singles, b_lengths: Singles, limits: Singles
) -> Singles:
    """Lower bounds on the gaps when each column has its own limits.

    In column k, a pair can close limits[0, k] of a positive difference b - a, and limits[1, k] of a
    negative one. What is left counts for at most limits[2, k]. A NaN counts for nothing.
    """
    tile = np.empty((len(a), len(b)), dtype=np.float32)
    kept = np.float32(share_kept(a.shape[1]))
    zero = np.float32(0)
    for start in range(0, len(b), _lane_count(b)):
        lanes = _lanes(b, start)
        squares = np.empty(lanes.shape[1], dtype=np.float32)
        for i in range(len(a)):
            squares[:] = 0
            for k in range(a.shape[1]):
                x = a[i, k]
                y = lanes[k]
                rise = limits[0, k]
                fall = limits[1, k]
                cap = limits[2, k]
                for j in range(len(squares)):
                    above = (y[j] - x) - rise
                    below = (x - y[j]) - fall
                    part = above if above > below else below
                    part = part if part > zero else zero  # this also turns NaN into 0
                    part = part if part < cap else cap
                    squares[j] += part * part
            squares *= kept
            _store_gaps(squares, a_lengths[i], b_lengths[start:], tile[i, start:])
    return tile


@jit
def l0_tile(
    a: Singles, b: Singles, a_lengths: Singles, b_lengths: Singles, caps: Singles, n_dropped: int
) -> Singles:
    """Lower bounds on the distances without each pair's `n_dropped` largest differences.

    Column k counts for at most caps[k]. The first rows of `work` keep the largest differences so
    far. Each new one is exchanged with those that are smaller, and the one that is left over is
    added up.
    """
    tile = np.empty((len(a), len(b)), dtype=np.float32)
    kept = np.float32(share_kept(a.shape[1]))
    zero = np.float32(0)
    for start in range(0, len(b), _lane_count(b)):
        lanes = _lanes(b, start)
        work = np.empty((n_dropped + 2, lanes.shape[1]), dtype=np.float32)
        sizes = work[n_dropped]
        squares = work[n_dropped + 1]
        for i in range(len(a)):
            work[:] = 0
            for k in range(a.shape[1]):
                x = a[i, k]
                y = lanes[k]
                cap = caps[k]
                for j in range(len(sizes)):
                    part = abs(y[j] - x)
                    part = part if part > zero else zero  # this also turns NaN into 0
                    sizes[j] = part if part < cap else cap
                for place in range(n_dropped):
                    _exchange(work[place], sizes)
                for j in range(len(sizes)):
                    squares[j] += sizes[j] * sizes[j]
            squares *= kept
            _store_gaps(squares, a_lengths[i], b_lengths[start:], tile[i, start:])
    return tile


@jit_fastmath
def _exchange(larger: Singles, smaller: Singles) -> None:
    """Swap entries where needed, so that `larger` holds the larger one in every lane."""
    for j in range(len(larger)):
        larger[j], smaller[j] = max(larger[j], smaller[j]), min(larger[j], smaller[j])


@jit
def spending_tile(
    a: Singles, b: Singles, a_errors: Singles, b_errors: Singles, costs: Singles, total: float
) -> Singles:
    """A tile with 1 where a pair surely costs more than `total`, and 0 elsewhere.

    Column k has the fee costs[0, k], and the prices costs[1:, k] for a rise and a fall from a to b.
    `a_errors` and `b_errors` bound what rounding each row can have added to its costs.
    """
    tile = np.empty((len(a), len(b)), dtype=np.float32)
    for start in range(0, len(b), _lane_count(b)):
        lanes = _lanes(b, start)
        spent = np.empty(lanes.shape[1], dtype=np.float32)
        errors = b_errors[start:]
        for i in range(len(a)):
            spent[:] = 0
            for k in range(a.shape[1]):
                _spend(a[i, k], lanes[k], costs[0, k], costs[1, k], costs[2, k], spent)
            out = tile[i, start:]
            limit = np.float32(total) + a_errors[i]
            for j in range(len(spent)):
                out[j] = spent[j] > limit + errors[j]
    return tile


@jit
def _spend(
    x: np.float32, y: Singles, fee: np.float32, rise: np.float32, fall: np.float32, spent: Singles
) -> None:
    """Add to `spent` what one column costs, from the value x to each of the values y."""
    zero = np.float32(0)
    if rise == 0 and fall == 0:
        for j in range(len(spent)):
            spent[j] += fee if y[j] != x else zero
        return
    for j in range(len(spent)):
        up = (y[j] - x) * rise
        down = (x - y[j]) * fall
        spent[j] += (up if up > down else down) + (fee if y[j] != x else zero)


@jit
def combine(tile: Singles, normed: Singles, excess: np.float32) -> None:
    """Overwrite each entry with hypot(tile, max(normed - excess, 0)), rounded down."""
    zero = np.float32(0)
    underflow = np.float32(UNDERFLOW)
    for i in range(tile.shape[0]):
        row = tile[i]
        other = normed[i]
        for j in range(len(row)):
            part = max(other[j] - excess, zero)
            row[j] = np.sqrt(max(row[j] * row[j] + part * part - underflow, zero)) * BELOW
