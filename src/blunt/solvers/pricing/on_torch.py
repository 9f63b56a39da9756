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
    """Bound a tile's reduced costs on the device, and work out the promising pairs on the host."""
    left, right = job.left, job.right

    def sent(left_values: Any, right_values: Any) -> tuple[Any, Any]:
        """The tile's part of each on the device, the left as a column and the right as a row."""
        column = torch.tensor(left_values[i], device=device)[:, None]
        row = torch.tensor(right_values[j], device=device)
        return column, row

    bounds = (gaps.bounds(i, j, TorchTiles(device)).double() - gaps.tile_excess).clamp_(min=0)
    u, v = sent(left.potential, right.potential)
    values = _costs(bounds, job.cost) - u - v
    first_partner = torch.tensor(gaps.first_partner[i], device=device)[:, None]
    values.masked_fill_(torch.arange(j.start, j.stop, device=device) < first_partner, np.inf)
    left_seeds, right_seeds = sent(left.seeds.view(np.int32), right.seeds.view(np.int32))
    noises = (left_seeds * right_seeds).double() * (job.jitter / 2**32) + job.jitter / 2

    def offer(chosen: Any) -> None:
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
    left_threshold, right_threshold = sent(left.threshold, right.threshold)
    for axis, lists, threshold in ((1, left, left_threshold), (0, right, right_threshold)):
        best = ranked.topk(min(lists.values.shape[1], ranked.shape[axis]), axis, largest=False)
        chosen |= torch.zeros_like(chosen).scatter_(axis, best.indices, best.values < threshold)
        chosen.scatter_(axis, values.argmin(axis, keepdim=True), True)
    chosen &= values < np.inf
    offer(chosen)
    # Those have lowered each row's least value, so that few others can still be below it.
    left_least, right_least = sent(left.min_reduced_cost, right.min_reduced_cost)
    offer(~chosen & (values < torch.maximum(left_least, right_least)))


def _costs(gaps: Any, cost: Cost) -> Any:
    if cost.power == IN_FEATURES:
        return (-2 * torch.expm1(-cost.slope * gaps * gaps)).sqrt_()
    return torch.where(gaps > 0, cost.slope * gaps**cost.power, 0.0)
