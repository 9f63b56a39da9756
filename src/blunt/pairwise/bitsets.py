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
_MAX_CANDIDATES = 0.01  # the share of all pairs that may get through every column
_PAIRS_PER_ROW = 30  # the most that may be listed
_CHUNK = 2048  # rows for each task
_CHUNKS_PER_WAVE = 32  # tasks between two looks at the clock
_MAX_COLUMNS = 32  # the most that are indexed
# The kernels are written for these sizes.
_BINS = 64
_WORDS = 16  # of 64 bits, in one bitset
_BLOCK = 64 * _WORDS  # the rows that one bitset covers


class BitmapIndex(NamedTuple):
    """The bitsets of one side's rows, in blocks of `_BLOCK` rows."""

    rows: Indices  # positions on the indexed side, sorted by group
    groups: Indices  # the group of each of those rows, from `_groups`
    columns: Indices  # the columns that are indexed
    edges: Floats  # (columns, bins - 1) the values between the bins
    bits: NDArray[np.uint64]  # (blocks, columns, bins, words)


def meeting_pairs(gaps: Gaps) -> tuple[Indices, Indices] | None:
    """Every (i, j) with a gap of 0, or None if a scan would be quicker."""
    if len(gaps.left) * len(gaps.right) < FEWEST_PAIRS:
        return None
    rng = np.random.default_rng(0)
    max_differences = _max_differences(gaps)
    low, high = gaps.budget.data.extent
    # A column is narrow if some rows differ in it by too much to meet.
    narrow = np.flatnonzero((high > low) & (max_differences < high - low))
    columns = _most_selective(gaps, narrow, max_differences, rng)
    if columns is None:
        return None
    left_groups, right_groups = _groups(gaps, narrow[max_differences[narrow] == 0])
    # The smaller side is indexed, and each row of the other side is a query.
    right_is_indexed = len(gaps.right) < len(gaps.left)
    indexed_rows = gaps.right if right_is_indexed else gaps.left
    indexed_groups = right_groups if right_is_indexed else left_groups
    index = _build_index(
        gaps.points, indexed_rows, indexed_groups, columns, max_differences[columns]
    )
    query_groups = left_groups if right_is_indexed else right_groups
    return _search_all(gaps, index, right_is_indexed, query_groups, rng)


def _search_all(
    gaps: Gaps,
    index: BitmapIndex,
    right_is_indexed: bool,
    query_groups: Indices,
    rng: np.random.Generator,
) -> tuple[Indices, Indices] | None:
    """Look up every row of the other side in the index. Returns None if too many pairs meet."""
    queries = np.argsort(query_groups, kind="stable")
    # Shuffled, so that the first wave shows how many pairs there will be.
    starts = rng.permutation(np.arange(0, len(queries), _CHUNK)).tolist()
    max_pairs = _PAIRS_PER_ROW * (len(gaps.left) + len(gaps.right))
    max_pairs_in_chunk = 8 * max_pairs // len(starts)
    found: dict[int, Indices] = {}

    def search_chunk(start: int) -> None:
        rows = queries[start : start + _CHUNK]
        found[start] = _search(
            index=index,
            queries=rows,
            groups=query_groups[rows],
            points=gaps.points,
            left=gaps.left,
            right=gaps.right,
            first_partner=gaps.first_partner,
            spec=gaps.spec,
            right_is_indexed=right_is_indexed,
            max_pairs=max_pairs_in_chunk,
        )

    for done in range(0, len(starts), _CHUNKS_PER_WAVE):
        execution.check_time()
        progress.detail(f"conflicts {done / len(starts):.0%}")
        run_all(search_chunk, starts[done : done + _CHUNKS_PER_WAVE])
        counts = [len(pairs) for pairs in found.values()]
        if max(counts) > max_pairs_in_chunk or np.mean(counts) * len(starts) > max_pairs:
            return None
    i, j = np.concatenate([found[start] for start in sorted(found)]).T.copy()
    return i, j


def _most_selective(
    gaps: Gaps, narrow: Indices, max_differences: Floats, rng: np.random.Generator
) -> Indices | None:
    """The narrow columns that let the fewest random pairs through, or None if too many pass."""
    if not narrow.size:
        return None
    trials = _TRIAL_PAIRS * _MAX_COLUMNS // max(len(narrow), _MAX_COLUMNS) + 100
    a = gaps.points[np.ix_(rng.choice(gaps.left, trials), narrow)]
    b = gaps.points[np.ix_(rng.choice(gaps.right, trials), narrow)]
    passes = ~(np.abs(a - b) > max_differences[narrow])  # a missing cell passes
    best = np.argsort(passes.mean(axis=0), kind="stable")[:_MAX_COLUMNS]
    if passes[:, best].all(axis=1).mean() > _MAX_CANDIDATES:
        return None
    return narrow[best]


def _max_differences(gaps: Gaps) -> Floats:
    """For each column, a difference beyond which no two rows meet."""
    spec = gaps.spec
    n_moving_sides = sum(gaps.most_mobile())
    with np.errstate(all="ignore"):
        if spec.plain:
            max_differences = spec.reach / spec.inverse_scale
        elif spec.norm == LINF:
            max_differences = n_moving_sides * np.maximum(spec.up, spec.down)
        elif spec.norm == COST:
            after_fee = spec.reach / 2 * (1 + 1e-9) - spec.fee
            price = np.minimum(spec.up, spec.down)
            affordable = np.where(price > 0, after_fee / price, np.inf)
            max_differences = np.where(after_fee >= 0, affordable, 0.0)
        elif spec.norm == L0:
            max_differences = np.where(spec.up > 0, np.inf, 0.0)
        else:
            whole_reach = spec.reach / 2 * n_moving_sides / spec.inverse_scale
            max_differences = np.where(spec.up > 0, whole_reach, 0.0)
    if spec.norm not in (L0, COST):
        max_differences = np.where(gaps.budget.data.text, 0.0, max_differences)
    return np.asarray(max_differences * (1 + 1e-9))


def _groups(gaps: Gaps, fixed: Indices) -> list[Indices]:
    """A group number for each left row and each right row. Only rows of one group can meet.

    Rows of a group are equal in the first `_MAX_COLUMNS` of the `fixed` columns, which cannot move.
    """
    rows = np.append(gaps.left, gaps.right)
    group = np.zeros(len(rows), dtype=np.int64)
    if len(fixed):
        cells = gaps.points[np.ix_(rows, fixed[:_MAX_COLUMNS])] + 0.0  # -0.0 becomes 0.0
        group = equal_rows(np.nan_to_num(cells, copy=False), np.arange(len(rows)))[1]
    return np.split(group, [len(gaps.left)])


def _build_index(
    points: Floats, rows: Indices, groups: Indices, columns: Indices, max_differences: Floats
) -> BitmapIndex:
    """Index these rows. The bins' edges are quantiles of the ends of a sample's intervals.

    A row's interval in a column is its value, plus or minus that column's `max_differences`.
    """
    order = np.argsort(groups, kind="stable")
    sample = np.nan_to_num(points[np.ix_(rows[:: len(rows) // 4096 + 1], columns)])
    ends = np.sort(np.concatenate([sample - max_differences, sample + max_differences]), axis=0)
    edges = np.ascontiguousarray(ends[np.arange(1, _BINS) * len(ends) // _BINS].T)
    n_blocks = (len(rows) + _BLOCK - 1) // _BLOCK
    bits = np.zeros((n_blocks, len(columns), _BINS, _WORDS), dtype=np.uint64)
    _mark(points, rows[order], columns, max_differences, edges, bits)
    return BitmapIndex(rows=order, groups=groups[order], columns=columns, edges=edges, bits=bits)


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
    max_differences: Floats,
    edges: Floats,
    bits: NDArray[np.uint64],
) -> None:
    """Set each row's bit in every bin that its interval overlaps."""
    for p in range(len(rows)):
        bit = np.uint64(1) << np.uint64(p % 64)
        for k in range(len(columns)):
            value = points[rows[p], columns[k]]
            # Rounding keeps order, so a value within the true ends is within the rounded ones.
            lowest = _bin(edges, k, value - max_differences[k])
            highest = _bin(edges, k, value + max_differences[k])
            for place in range(lowest, highest + 1):
                bits[p // _BLOCK, k, place, p % _BLOCK // 64] |= bit


@jit
def _search(
    index: BitmapIndex,
    queries: Indices,
    groups: Indices,
    points: Floats,
    left: Indices,
    right: Indices,
    first_partner: Indices,
    spec: GapSpec,
    right_is_indexed: bool,
    max_pairs: int,
) -> Indices:
    """The pairs that meet and include one of the `queries`, as (pairs, 2).

    `groups` has the queries' groups, and must be sorted. The search stops as soon as it has more
    than `max_pairs`.
    """
    rows = index.rows
    row_groups = index.groups
    columns = index.columns
    edges = index.edges
    bits = index.bits
    query_rows = left if right_is_indexed else right
    count = 0
    bins = np.empty((len(queries), len(columns)), dtype=np.uint8)
    for q in range(len(queries)):
        for k in range(len(columns)):
            bins[q, k] = _bin(edges, k, points[query_rows[queries[q]], columns[k]])
    found = np.empty((max_pairs + 1, 2), dtype=np.int64)
    work = np.empty(points.shape[1])
    candidates = np.empty(_WORDS, dtype=np.uint64)
    for block in range(len(bits)):
        first = block * _BLOCK
        last = min((block + 1) * _BLOCK, len(rows)) - 1
        # Only queries in the same groups as this block's rows can meet them.
        low = np.searchsorted(groups, row_groups[first])
        high = np.searchsorted(groups, row_groups[last], "right")
        table = bits[block]
        for q in range(low, high):
            if not _intersect(table, bins, q, candidates):
                continue
            for word in range(_WORDS):
                # Walk the word's set bits. p is the row of the bit that was shifted out last.
                rest = candidates[word]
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
                    i = queries[q] if right_is_indexed else rows[p]
                    j = rows[p] if right_is_indexed else queries[q]
                    if j < first_partner[i]:
                        continue
                    if pair_gap(points, points, left[i], right[j], spec, work) == 0:
                        found[count, 0] = i
                        found[count, 1] = j
                        count += 1
                        if count > max_pairs:
                            return found
    return found[:count].copy()


@jit
def _intersect(
    table: NDArray[np.uint64], bins: NDArray[np.uint8], q: int, candidates: NDArray[np.uint64]
) -> bool:
    """Set `candidates` to the block's rows that reach all of query q's bins. True if any does."""
    any_bits = np.uint64(0)
    for half in (0, 8):  # eight words at a time, in variables that can stay in registers
        a = b = c = d = e = f = g = h = ~np.uint64(0)
        for k in range(bins.shape[1]):
            at = bins[q, k]
            a = a & table[k, at, half]
            b = b & table[k, at, half + 1]
            c = c & table[k, at, half + 2]
            d = d & table[k, at, half + 3]
            e = e & table[k, at, half + 4]
            f = f & table[k, at, half + 5]
            g = g & table[k, at, half + 6]
            h = h & table[k, at, half + 7]
        candidates[half] = a
        candidates[half + 1] = b
        candidates[half + 2] = c
        candidates[half + 3] = d
        candidates[half + 4] = e
        candidates[half + 5] = f
        candidates[half + 6] = g
        candidates[half + 7] = h
        any_bits |= a | b | c | d | e | f | g | h
    return bool(any_bits)
