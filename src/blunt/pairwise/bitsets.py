"""Lists the pairs that meet, with no pass over all pairs.

Each column is cut into bins, and a bitset for each bin marks the rows of the smaller side that can
reach it: a bitmap index (O'Neil 1987). A row's candidates are the AND of one bitset for each
column, and those are checked exactly.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blunt._runtime import execution, progress
from blunt._runtime.jit import jit
from blunt._runtime.threads import run_all
from blunt._types import Floats, Indices
from blunt.data.duplicates import equal_rows
from blunt.pairwise.gaps import Gaps
from blunt.pairwise.pair import COST, L0, LINF, GapSpec, pair_gap

# Tuned by benchmarks/shapes.py. They decide between this and a scan, and never which pairs meet.
FEWEST_PAIRS = 10**7
_TRIAL_PAIRS = 20_000  # drawn at random, to see how many pairs each column lets through
_MOST_CANDIDATES = 0.01  # the share of all pairs that may get through every column
_PAIRS_PER_ROW = 30  # the most that may be listed
_CHUNK = 2048  # rows for each task
_CHUNKS_PER_WAVE = 32  # tasks between two looks at the clock
_COLUMNS = 32  # the most that are indexed
# The kernels are written for these sizes.
_BINS = 64
_WORDS = 16
_BLOCK = 64 * _WORDS  # rows


class Index(NamedTuple):
    rows: Indices  # positions on its side, sorted by group
    groups: Indices  # the group of each of those
    columns: Indices
    edges: Floats  # (columns, bins - 1)
    bits: NDArray[np.uint64]  # (blocks, columns, bins, words)


def meeting_pairs(gaps: Gaps) -> tuple[Indices, Indices] | None:
    """Every (i, j) with a gap of 0, or None if a scan would be quicker."""
    if len(gaps.left) * len(gaps.right) < FEWEST_PAIRS:
        return None
    rng = np.random.default_rng(0)
    widths = _widths(gaps)
    low, high = gaps.budget.data.extent
    narrow = np.flatnonzero((high > low) & (widths < high - low))  # columns that part some rows
    columns = _most_selective(gaps, narrow, widths, rng)
    if columns is None:
        return None
    groups = _groups(gaps, narrow[widths[narrow] == 0])
    # The smaller side is indexed, and the rows of the other ask the index.
    indexed_side = 1 if len(gaps.right) < len(gaps.left) else 0
    indexed_rows = gaps.right if indexed_side else gaps.left
    index = _index(gaps.points, indexed_rows, groups[indexed_side], columns, widths[columns])
    asking_groups = groups[1 - indexed_side]
    asking = np.argsort(asking_groups, kind="stable")
    # Shuffled, so that the first wave shows how many pairs there will be.
    starts = rng.permutation(np.arange(0, len(asking), _CHUNK)).tolist()
    most_in_all = _PAIRS_PER_ROW * (len(gaps.left) + len(gaps.right))
    most_in_chunk = 8 * most_in_all // len(starts)
    found: dict[int, Indices] = {}

    def ask(start: int) -> None:
        rows = asking[start : start + _CHUNK]
        found[start] = _search(
            index=index,
            asking=rows,
            groups=asking_groups[rows],
            points=gaps.points,
            left=gaps.left,
            right=gaps.right,
            first_partner=gaps.first_partner,
            spec=gaps.spec,
            indexed_side=indexed_side,
            most=most_in_chunk,
        )

    for done in range(0, len(starts), _CHUNKS_PER_WAVE):
        execution.check_time()
        progress.detail(f"conflicts {done / len(starts):.0%}")
        run_all(ask, starts[done : done + _CHUNKS_PER_WAVE])
        counts = [len(pairs) for pairs in found.values()]
        if max(counts) > most_in_chunk or np.mean(counts) * len(starts) > most_in_all:
            return None
    i, j = np.concatenate([found[start] for start in sorted(found)]).T.copy()
    return i, j


def _most_selective(
    gaps: Gaps, narrow: Indices, widths: Floats, rng: np.random.Generator
) -> Indices | None:
    """The narrow columns that let the fewest random pairs through, or None if too many pass."""
    if not narrow.size:
        return None
    trials = _TRIAL_PAIRS * _COLUMNS // max(len(narrow), _COLUMNS) + 100
    a = gaps.points[np.ix_(rng.choice(gaps.left, trials), narrow)]
    b = gaps.points[np.ix_(rng.choice(gaps.right, trials), narrow)]
    passes = ~(np.abs(a - b) > widths[narrow])  # a missing cell passes
    best = np.argsort(passes.mean(axis=0), kind="stable")[:_COLUMNS]
    if passes[:, best].all(axis=1).mean() > _MOST_CANDIDATES:
        return None
    return narrow[best]


def _widths(gaps: Gaps) -> Floats:
    """For each column, a difference beyond which no two rows meet."""
    spec = gaps.spec
    mobile = sum(gaps.most_mobile())
    with np.errstate(all="ignore"):
        if spec.plain:
            widths = spec.reach / spec.inverse_scale
        elif spec.norm == LINF:
            widths = mobile * np.maximum(spec.up, spec.down)
        elif spec.norm == COST:
            after_fee = spec.reach / 2 * (1 + 1e-9) - spec.fee
            price = np.minimum(spec.up, spec.down)
            widths = np.where(after_fee >= 0, np.where(price > 0, after_fee / price, np.inf), 0.0)
        else:
            whole = np.inf if spec.norm == L0 else spec.reach / 2 * mobile / spec.inverse_scale
            widths = np.where(spec.up > 0, whole, 0.0)
    if spec.norm not in (L0, COST):
        widths = np.where(gaps.budget.data.text, 0.0, widths)
    return np.asarray(widths * (1 + 1e-9))


def _groups(gaps: Gaps, fixed: Indices) -> list[Indices]:
    """Each side's rows, numbered by their cells in the `fixed` columns. Only equals can meet."""
    rows = np.append(gaps.left, gaps.right)
    group = np.zeros(len(rows), dtype=np.int64)
    if len(fixed):
        cells = gaps.points[np.ix_(rows, fixed[:_COLUMNS])] + 0.0  # -0.0 becomes 0.0
        group = equal_rows(np.nan_to_num(cells, copy=False), np.arange(len(rows)))[1]
    return np.split(group, [len(gaps.left)])


def _index(
    points: Floats, rows: Indices, groups: Indices, columns: Indices, widths: Floats
) -> Index:
    """The bins' edges are quantiles of the ends of the rows' reach, taken from a sample."""
    order = np.argsort(groups, kind="stable")
    sample = np.nan_to_num(points[np.ix_(rows[:: len(rows) // 4096 + 1], columns)])
    ends = np.sort(np.concatenate([sample - widths, sample + widths]), axis=0)
    edges = np.ascontiguousarray(ends[np.arange(1, _BINS) * len(ends) // _BINS].T)
    n_blocks = (len(rows) + _BLOCK - 1) // _BLOCK
    bits = np.zeros((n_blocks, len(columns), _BINS, _WORDS), dtype=np.uint64)
    _mark(points, rows[order], columns, widths, edges, bits)
    return Index(rows=order, groups=groups[order], columns=columns, edges=edges, bits=bits)


@jit
def _bin(edges: Floats, column: int, value: float) -> int:
    """The value's bin, by a binary search. A missing cell is in the first bin."""
    place = 0
    for step in (32, 16, 8, 4, 2, 1):
        place += step if edges[column, place + step - 1] < value else 0
    return place


@jit
def _mark(
    points: Floats,
    rows: Indices,
    columns: Indices,
    widths: Floats,
    edges: Floats,
    bits: NDArray[np.uint64],
) -> None:
    """Set each row's bit in every bin that it can reach."""
    for p in range(len(rows)):
        bit = np.uint64(1) << np.uint64(p % 64)
        for k in range(len(columns)):
            value = points[rows[p], columns[k]]
            # Rounding keeps order, so a value within the true ends is within the rounded ones.
            lowest = _bin(edges, k, value - widths[k])
            highest = _bin(edges, k, value + widths[k])
            for place in range(lowest, highest + 1):
                bits[p // _BLOCK, k, place, p % _BLOCK // 64] |= bit


@jit
def _search(
    index: Index,
    asking: Indices,
    groups: Indices,
    points: Floats,
    left: Indices,
    right: Indices,
    first_partner: Indices,
    spec: GapSpec,
    indexed_side: int,
    most: int,
) -> Indices:
    """The pairs of these rows, as (pairs, 2). It stops once there are more than `most`."""
    rows = index.rows
    row_groups = index.groups
    columns = index.columns
    edges = index.edges
    bits = index.bits
    own = left if indexed_side else right
    count = 0
    bins = np.empty((len(asking), len(columns)), dtype=np.uint8)
    for q in range(len(asking)):
        for k in range(len(columns)):
            bins[q, k] = _bin(edges, k, points[own[asking[q]], columns[k]])
    found = np.empty((most + 1, 2), dtype=np.int64)
    work = np.empty(points.shape[1])
    alive = np.empty(_WORDS, dtype=np.uint64)
    for block in range(len(bits)):
        first, last = block * _BLOCK, min((block + 1) * _BLOCK, len(rows)) - 1
        low = np.searchsorted(groups, row_groups[first])
        high = np.searchsorted(groups, row_groups[last], "right")
        table = bits[block]
        for q in range(low, high):
            if not _intersect(table, bins, q, alive):
                continue
            for word in range(_WORDS):
                # Walk the word's set bits. p is the row of the bit that was shifted out last.
                rest = alive[word]
                p = first + 64 * word - 1
                while rest:
                    while not rest & np.uint64(255):
                        rest >>= np.uint64(8)
                        p += 8
                    is_set = rest & np.uint64(1)
                    rest >>= np.uint64(1)
                    p += 1
                    if not is_set or row_groups[p] != groups[q]:
                        continue
                    i, j = (asking[q], rows[p]) if indexed_side else (rows[p], asking[q])
                    if j < first_partner[i]:
                        continue
                    if pair_gap(points, points, left[i], right[j], spec, work) == 0:
                        found[count, 0] = i
                        found[count, 1] = j
                        count += 1
                        if count > most:
                            return found
    return found[:count].copy()


@jit
def _intersect(
    table: NDArray[np.uint64], bins: NDArray[np.uint8], q: int, alive: NDArray[np.uint64]
) -> bool:
    """Set `alive` to the rows of a block that reach all of row q's bins. Returns if any does."""
    some = np.uint64(0)
    for half in (0, 8):  # eight words at a time, in variables that can stay in registers
        a = b = c = d = e = f = g = h = ~np.uint64(0)
        for k in range(bins.shape[1]):
            at = bins[q, k]
            a, b = a & table[k, at, half], b & table[k, at, half + 1]
            c, d = c & table[k, at, half + 2], d & table[k, at, half + 3]
            e, f = e & table[k, at, half + 4], f & table[k, at, half + 5]
            g, h = g & table[k, at, half + 6], h & table[k, at, half + 7]
        alive[half], alive[half + 1], alive[half + 2], alive[half + 3] = a, b, c, d
        alive[half + 4], alive[half + 5], alive[half + 6], alive[half + 7] = e, f, g, h
        some |= a | b | c | d | e | f | g | h
    return bool(some)
