"""Prices all pairs on a Dask cluster. The rows are sent once, and only shortlists come back."""

import contextlib
import math
import weakref
from concurrent.futures import CancelledError
from dataclasses import dataclass
from importlib import metadata
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np

from blunt._runtime import execution, progress
from blunt._runtime.cluster import ATTEMPTS, await_worker, require_version
from blunt._types import Floats
from blunt.errors import ConvergenceError
from blunt.pairwise.gaps import Gaps
from blunt.solvers.costs import Cost
from blunt.solvers.pricing.on_threads import Job, price_here
from blunt.solvers.pricing.shortlists import Shortlist, insert_pairs

# Chosen by hand, to even out the load.
_BLOCKS_PER_THREAD = 4
_MIN_TILES = 4  # a smaller scan takes less time than sending it

# For each set of gaps, the Dask future of its copy on the cluster.
_scattered: "weakref.WeakKeyDictionary[Gaps, Any]" = weakref.WeakKeyDictionary()


def price_on_cluster(client: Any, gaps: Gaps, job: Job) -> None:
    """Fill the job's lists from blocks of pairs, and send again any block that is lost."""
    n = len(job.left.threshold)
    m = len(job.right.threshold)
    tile_height, tile_width = gaps.tile_shape
    n_tiles = math.ceil(n / tile_height) * math.ceil(m / tile_width)
    if n_tiles < _MIN_TILES:
        return price_here(gaps, job)
    if gaps not in _scattered:
        await_worker(client)
    # Square blocks send back the fewest lists for their work.
    n_blocks = _BLOCKS_PER_THREAD * max(sum(client.nthreads().values()), 1)
    tiles_per_edge = max(round(math.sqrt(n_tiles / n_blocks)), 1)
    height = tiles_per_edge * tile_height
    width = tiles_per_edge * tile_width
    waiting = {
        (left_start, right_start): (
            slice(left_start, left_start + height),
            slice(right_start, right_start + width),
        )
        for left_start, right_start in product(range(0, n, height), range(0, m, width))
    }
    for _ in range(ATTEMPTS):
        if gaps not in _scattered:
            # The rows are not broadcast, since Dask would delete the copies. Workers fetch them.
            _scattered[gaps] = client.scatter([gaps.keeping_no_tiles()], hash=False)[0]
        failure = _run_blocks(client, _scattered[gaps], gaps.radius, job, waiting)
        if not waiting:
            return None
        # Dask reruns a lost task, but cannot bring back rows that were sent to it.
        del _scattered[gaps]
        await_worker(client)
    raise ConvergenceError(
        f"the cluster lost part of a scan {ATTEMPTS} times ({failure!r}); see its workers' logs"
    )


def _run_blocks(
    client: Any,
    scattered_gaps: Any,
    radius: float,
    job: Job,
    waiting: dict[Any, tuple[slice, slice]],
) -> BaseException | None:
    """Submit the `waiting` blocks. Those that finish are merged into the job's lists, and removed.

    Returns the last error with which a block was lost, or None.
    """
    from distributed import KilledWorker, wait

    corner_of = {}
    failure = None
    version = metadata.version("blunt")
    for corner, (i, j) in waiting.items():
        task = _Block(
            radius=radius,
            cost=job.cost,
            jitter=job.jitter,
            left=_BlockSide.of(job.left, i),
            right=_BlockSide.of(job.right, j),
            corner=corner,
            version=version,
        )
        corner_of[client.submit(_price_block, scattered_gaps, task, pure=False)] = corner
    total = len(corner_of)
    try:
        while corner_of:
            execution.check_time()
            progress.detail(f"scan {1 - len(corner_of) / total:.0%}")
            with contextlib.suppress(TimeoutError, CancelledError), client.as_current():
                wait(list(corner_of), timeout=0.25, return_when="FIRST_COMPLETED")
            for future in [future for future in corner_of if future.done()]:
                left_start, right_start = corner_of.pop(future)
                try:
                    left, right = future.result()
                except (CancelledError, KilledWorker) as error:
                    failure = error
                    continue
                _merge(job.left, left_start, right_start, left)
                _merge(job.right, right_start, left_start, right)
                del waiting[left_start, right_start]
    finally:
        client.cancel(list(corner_of))
    return failure


class _BlockSide(NamedTuple):
    """What a worker needs to start the lists of one side of a block."""

    potential: Floats
    min_reduced_cost: Floats
    seeds: Any
    length: int

    @classmethod
    def of(cls, lists: Shortlist, part: slice) -> Self:
        return cls(
            potential=lists.potential[part],
            min_reduced_cost=lists.min_reduced_cost[part],
            seeds=lists.seeds[part],
            length=lists.values.shape[1],
        )

    def empty_lists(self) -> Shortlist:
        return Shortlist.empty(self.potential, self.min_reduced_cost, self.seeds, self.length)


class _Found(NamedTuple):
    """The part of a `Shortlist` that a worker sends back."""

    min_reduced_cost: Floats
    values: Floats
    partners: Any  # int32, numbered from the start of the block


@dataclass(frozen=True)
class _Block:
    """One task for a worker. `corner` is the block's first left row and first right row."""

    radius: float
    cost: Cost
    jitter: float
    left: _BlockSide
    right: _BlockSide
    corner: tuple[int, int]
    version: str


def _price_block(gaps: Gaps, block: _Block) -> list[_Found]:
    """Runs on a worker, and returns the left and the right lists."""
    # This worker may have joined after the others were asked for their version.
    require_version("newest worker", metadata.version("blunt"), block.version)
    if gaps.radius != block.radius:
        gaps = gaps.keeping_no_tiles()
        gaps.set_radius(block.radius)
    left_start, right_start = block.corner
    job = Job(
        cost=block.cost,
        jitter=block.jitter,
        left=block.left.empty_lists(),
        right=block.right.empty_lists(),
        left_start=left_start,
        right_start=right_start,
    )
    with execution.Execution(threads=1).applied():  # the worker has its own threads
        price_here(gaps, job)
    return [
        _Found(
            min_reduced_cost=lists.min_reduced_cost,
            values=lists.values,
            partners=lists.partners.astype(np.int32),
        )
        for lists in (job.left, job.right)
    ]


def _merge(lists: Shortlist, first_row: int, first_partner: int, found: _Found) -> None:
    """Offer what a worker found in a block to the lists of all rows."""
    rows, places = np.nonzero(found.partners >= 0)
    partners = found.partners[rows, places] + np.int64(first_partner)
    # The last place has the partner at the least value, and the others have the ranked list.
    is_least = places == found.values.shape[1]
    padded_values = np.column_stack([found.values, np.full(len(found.values), np.inf)])
    ranked = padded_values[rows, places]
    exact = np.where(is_least, found.min_reduced_cost[rows], np.inf)
    insert_pairs(rows + first_row, partners, exact, ranked, lists)
