"""Prices all pairs on a Dask cluster. The rows are sent once, and only shortlists come back."""

import contextlib
import math
import weakref
from concurrent.futures import CancelledError
from dataclasses import dataclass
from importlib import metadata
from itertools import product
from typing import Any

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

_sent: "weakref.WeakKeyDictionary[Gaps, Any]" = weakref.WeakKeyDictionary()


def price_on_cluster(client: Any, gaps: Gaps, job: Job) -> None:
    rows = len(job.left.threshold), len(job.right.threshold)
    tiles = [math.ceil(count / side) for count, side in zip(rows, gaps.tile_shape, strict=True)]
    if math.prod(tiles) < _MIN_TILES:
        return price_here(gaps, job)
    if gaps not in _sent:
        await_worker(client)
    # Square blocks send back the fewest lists for their work.
    wanted = _BLOCKS_PER_THREAD * max(sum(client.nthreads().values()), 1)
    edge = max(round(math.sqrt(math.prod(tiles) / wanted)), 1)
    height, width = (edge * side for side in gaps.tile_shape)
    waiting = {
        (top, side): (slice(top, top + height), slice(side, side + width))
        for top, side in product(range(0, rows[0], height), range(0, rows[1], width))
    }
    for _ in range(ATTEMPTS):
        if gaps not in _sent:
            # Workers fetch the rows as they need them. Dask deletes a broadcast's copies.
            _sent[gaps] = client.scatter([gaps.keeping_no_tiles()], hash=False)[0]
        failure = _run(client, _sent[gaps], gaps.radius, job, waiting)
        if not waiting:
            return None
        del _sent[gaps]  # Dask reruns a lost task, but cannot bring back rows that were sent to it
        await_worker(client)
    raise ConvergenceError(
        f"the cluster lost part of a scan {ATTEMPTS} times ({failure!r}); see its workers' logs"
    )


def _run(
    client: Any, rows: Any, radius: float, job: Job, waiting: dict[Any, tuple[slice, slice]]
) -> BaseException | None:
    """Merge the blocks that finish, and take them out of `waiting`."""
    from distributed import KilledWorker, wait

    corner_of, failure, version = {}, None, metadata.version("blunt")
    for corner, parts in waiting.items():
        sides = [
            (s.potential[p], s.min_reduced_cost[p], s.seeds[p], s.values.shape[1])
            for s, p in zip((job.left, job.right), parts, strict=True)
        ]
        task = _Block(radius, job.cost, job.jitter, sides, corner, version)
        corner_of[client.submit(_price_block, rows, task, pure=False)] = corner
    total = len(corner_of)
    try:
        while corner_of:
            execution.check_time()
            progress.detail(f"scan {1 - len(corner_of) / total:.0%}")
            with contextlib.suppress(TimeoutError, CancelledError), client.as_current():
                wait(list(corner_of), timeout=0.25, return_when="FIRST_COMPLETED")
            for future in [future for future in corner_of if future.done()]:
                top, side = corner = corner_of.pop(future)
                try:
                    left, right = future.result()
                except (CancelledError, KilledWorker) as error:
                    failure = error
                    continue
                _merge(job.left, top, side, *left)
                _merge(job.right, side, top, *right)
                del waiting[corner]
    finally:
        client.cancel(list(corner_of))
    return failure


@dataclass(frozen=True)
class _Block:
    radius: float
    cost: Cost
    jitter: float
    sides: list[Any]  # for each, the arguments of `Shortlist.empty`
    corner: tuple[int, int]
    version: str


def _price_block(gaps: Gaps, block: _Block) -> list[tuple[Floats, Floats, Any]]:
    """On a worker, which may have joined after the others were asked for their version."""
    require_version("newest worker", metadata.version("blunt"), block.version)
    if gaps.radius != block.radius:
        gaps = gaps.keeping_no_tiles()
        gaps.set_radius(block.radius)
    left, right = (Shortlist.empty(*side) for side in block.sides)
    with execution.Execution(threads=1).applied():  # the worker has its own threads
        price_here(gaps, Job(block.cost, block.jitter, left, right, *block.corner))
    return [
        (side.min_reduced_cost, side.values, side.partners.astype(np.int32))
        for side in (left, right)
    ]


def _merge(
    lists: Shortlist, first: int, offset: int, least: Floats, values: Floats, partners: Any
) -> None:
    rows, places = np.nonzero(partners >= 0)
    is_least = places == values.shape[1]
    ranked = np.column_stack([values, np.full(len(values), np.inf)])[rows, places]
    exact = np.where(is_least, least[rows], np.inf)
    insert_pairs(rows + first, partners[rows, places] + np.int64(offset), exact, ranked, lists)
