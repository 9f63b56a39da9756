"""Prices all pairs on a torch device. Only the few that pass its sieve are worked out here."""

from itertools import product
from typing import Any

import numpy as np
import torch

from blunt._runtime import execution
from blunt.pairwise.gaps import Gaps
from blunt.pairwise.torch_tiles import TorchTiles
from blunt.solvers.costs import IN_FEATURES, Cost
from blunt.solvers.pricing.on_threads import Job
from blunt.solvers.pricing.shortlists import insert_pairs

# About 130 MB for each float64 array of a tile. Not tuned on a GPU.
_TILE_SIDE = 4096


def price_on_device(device: Any, gaps: Gaps, job: Job) -> None:
    n, m = len(job.left.threshold), len(job.right.threshold)
    for top, side in product(range(0, n, _TILE_SIDE), range(0, m, _TILE_SIDE)):
        execution.check_time()
        i, j = slice(top, min(top + _TILE_SIDE, n)), slice(side, min(side + _TILE_SIDE, m))
        if j.stop > gaps.first_partner[top]:
            _price_tile(device, gaps, job, i, j)


def _price_tile(device: Any, gaps: Gaps, job: Job, i: slice, j: slice) -> None:
    left, right = job.left, job.right

    def both(field: str) -> tuple[Any, Any]:
        """A field of the lists, for the tile's rows as a column and for its columns as a row."""
        mine, theirs = getattr(left, field)[i], getattr(right, field)[j]
        kind = np.int32 if field == "seeds" else np.float64
        return torch.tensor(mine.view(kind), device=device)[:, None], torch.tensor(
            theirs.view(kind), device=device
        )

    def offer(chosen: Any) -> None:
        a, b = (places.cpu().numpy() for places in chosen.nonzero(as_tuple=True))
        a, b, noise = a + i.start, b + j.start, noises[chosen].cpu().numpy()
        exact = job.cost.of(gaps.exact(a, b)) - left.potential[a] - right.potential[b]
        insert_pairs(a, b, exact, exact + noise, left)
        insert_pairs(b, a, exact, exact + noise, right)

    bounds = (gaps.bounds(i, j, TorchTiles(device)).double() - gaps.tile_excess).clamp_(min=0)
    (u, v), (seeds, other_seeds), (threshold, other_threshold) = (
        both("potential"),
        both("seeds"),
        both("threshold"),
    )
    values = _costs(bounds, job.cost) - u - v
    first_partner = torch.tensor(gaps.first_partner[i], device=device)[:, None]
    values.masked_fill_(torch.arange(j.start, j.stop, device=device) < first_partner, np.inf)
    noises = (seeds * other_seeds).double() * (job.jitter / 2**32) + job.jitter / 2

    ranked, chosen = values + noises, torch.zeros_like(values, dtype=torch.bool)
    for axis, lists, limit in ((1, left, threshold), (0, right, other_threshold)):
        best = ranked.topk(min(lists.values.shape[1], ranked.shape[axis]), axis, largest=False)
        chosen |= torch.zeros_like(chosen).scatter_(axis, best.indices, best.values < limit)
        chosen.scatter_(axis, values.argmin(axis, keepdim=True), True)
    offer(chosen := chosen & (values < np.inf))
    # Those have lowered each row's least value, so that few others can still be below it.
    offer(~chosen & (values < torch.maximum(*both("min_reduced_cost"))))


def _costs(gaps: Any, cost: Cost) -> Any:
    if cost.power == IN_FEATURES:
        return (-2 * torch.expm1(-cost.slope * gaps * gaps)).sqrt_()
    return torch.where(gaps > 0, cost.slope * gaps**cost.power, 0.0)
