"""Prices all pairs on a torch device. Only the promising ones are then computed on the host."""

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
    """Fill the job's lists, one large tile at a time."""
    n = len(job.left.threshold)
    m = len(job.right.threshold)
    for left_start, right_start in product(range(0, n, _TILE_SIDE), range(0, m, _TILE_SIDE)):
        execution.check_time()
        i = slice(left_start, min(left_start + _TILE_SIDE, n))
        j = slice(right_start, min(right_start + _TILE_SIDE, m))
        if j.stop > gaps.first_partner[left_start]:
            _price_tile(device, gaps, job, i, j)


def _price_tile(device: Any, gaps: Gaps, job: Job, i: slice, j: slice) -> None:
    """Bound a tile's reduced costs on the device, and work out the promising pairs on the host."""
    left = job.left
    right = job.right

    def on_device(left_values: Any, right_values: Any) -> tuple[Any, Any]:
        """The tile's part of each on the device, the left as a column and the right as a row."""
        column = torch.tensor(left_values[i], device=device)[:, None]
        row = torch.tensor(right_values[j], device=device)
        return column, row

    tile = gaps.bounds(i, j, TorchTiles(device))
    bounds = (tile.double() - gaps.tile_excess).clamp_(min=0)
    u, v = on_device(left.potential, right.potential)
    values = _costs(bounds, job.cost) - u - v
    first_partner = torch.tensor(gaps.first_partner[i], device=device)[:, None]
    is_no_pair = torch.arange(j.start, j.stop, device=device) < first_partner
    values.masked_fill_(is_no_pair, np.inf)
    left_seeds, right_seeds = on_device(left.seeds.view(np.int32), right.seeds.view(np.int32))
    noises = (left_seeds * right_seeds).double() * (job.jitter / 2**32) + job.jitter / 2

    def offer(chosen: Any) -> None:
        """Compute the chosen pairs exactly, and offer them to both sides' lists."""
        rows, columns = chosen.nonzero(as_tuple=True)
        a = rows.cpu().numpy() + i.start
        b = columns.cpu().numpy() + j.start
        exact = job.cost.of(gaps.exact(a, b)) - left.potential[a] - right.potential[b]
        ranked = exact + noises[chosen].cpu().numpy()
        insert_pairs(a, b, exact, ranked, left)
        insert_pairs(b, a, exact, ranked, right)

    # First offer each row's best few pairs, and the one with its lowest bound.
    ranked = values + noises
    chosen = torch.zeros_like(values, dtype=torch.bool)
    left_threshold, right_threshold = on_device(left.threshold, right.threshold)
    for axis, lists, threshold in ((1, left, left_threshold), (0, right, right_threshold)):
        count = min(lists.values.shape[1], ranked.shape[axis])
        best = ranked.topk(count, axis, largest=False)
        chosen |= torch.zeros_like(chosen).scatter_(axis, best.indices, best.values < threshold)
        chosen.scatter_(axis, values.argmin(axis, keepdim=True), True)
    chosen &= values < np.inf
    offer(chosen)
    # Those have lowered each row's least value, so that few others can still be below it.
    left_least, right_least = on_device(left.min_reduced_cost, right.min_reduced_cost)
    offer(~chosen & (values < torch.maximum(left_least, right_least)))


def _costs(gaps: Any, cost: Cost) -> Any:
    """`Cost.of` for a tensor."""
    if cost.power == IN_FEATURES:
        return (-2 * torch.expm1(-cost.slope * gaps * gaps)).sqrt_()
    return torch.where(gaps > 0, cost.slope * gaps**cost.power, 0.0)
