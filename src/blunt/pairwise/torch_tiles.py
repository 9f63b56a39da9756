"""The kernels of `tiles`, with the same margins for rounding, on a torch device."""

from typing import Any

import torch

from blunt._types import Singles
from blunt.pairwise.tiles import BELOW, NEWTON_STEPS, ROUNDOFF, UNDERFLOW, share_kept

# 64 MB of float32 on the device. Not tuned on a GPU.
_DIFFERENCES_AT_ONCE = 2**24


class TorchTiles:
    def __init__(self, device: Any) -> None:
        self._device = device

    def _sent(self, *arrays: Singles) -> list[Any]:
        return [torch.as_tensor(array, device=self._device) for array in arrays]

    def l2_tile(self, *rows_and_lengths: Singles) -> Any:
        a, b, a_lengths, b_lengths = self._sent(*rows_and_lengths)
        # A float32 product may be set to run in fewer bits, which the margin does not cover.
        products = (a.double() @ b.double().T).float()
        sizes = (a_lengths[:, None] ** 2 + b_lengths**2) * share_kept(a.shape[1]) - UNDERFLOW
        return (sizes - 2 * products).clamp_(min=0).sqrt_()

    def linf_tile(
        self, a: Singles, b: Singles, a_lengths: Singles, b_lengths: Singles, reach: float
    ) -> Any:
        def squares(apart: Any) -> Any:
            beyond = apart.abs_().sub_(reach * (1 + 2 * ROUNDOFF)).clamp_(min=0)
            return beyond.square_().sum(2) * share_kept(a.shape[1])

        return self._gaps(squares, a, b, a_lengths, b_lengths)

    def l1_tile(
        self, a: Singles, b: Singles, a_lengths: Singles, b_lengths: Singles, reach: float
    ) -> Any:
        wide = reach * (1 + 8 * ROUNDOFF)

        def squares(apart: Any) -> Any:
            sizes = apart.abs_()
            threshold = (sizes.amax(2, keepdim=True) - wide).clamp_(min=0)
            for _ in range(NEWTON_STEPS):
                beyond = (sizes - threshold).clamp_(min=0)
                count = (beyond > 0).sum(2, keepdim=True).clamp_(min=1)
                threshold = (threshold + (beyond.sum(2, keepdim=True) - wide) / count).clamp_(min=0)
            below = torch.minimum(sizes, threshold)
            t = threshold[..., 0]
            total = below.square().sum(2) + 2 * t * (sizes - below).sum(2)
            return total * share_kept(a.shape[1]) - 2 * t * wide

        return self._gaps(squares, a, b, a_lengths, b_lengths)

    def box_tile(
        self, a: Singles, b: Singles, a_lengths: Singles, b_lengths: Singles, limits: Singles
    ) -> Any:
        rise, fall, most = self._sent(limits)[0]

        def squares(apart: Any) -> Any:
            part = torch.maximum(apart - rise, -apart - fall).nan_to_num_(0).clamp_(min=0)
            return torch.minimum(part, most).square_().sum(2) * share_kept(a.shape[1])

        return self._gaps(squares, a, b, a_lengths, b_lengths)

    def l0_tile(
        self,
        a: Singles,
        b: Singles,
        a_lengths: Singles,
        b_lengths: Singles,
        most: Singles,
        dropped: int,
    ) -> Any:
        def squares(apart: Any) -> Any:
            sizes = torch.minimum(apart.abs_().nan_to_num_(0), self._sent(most)[0])
            rest = sizes.sort(2, descending=True).values[..., dropped:]
            return rest.square().sum(2) * share_kept(a.shape[1])

        return self._gaps(squares, a, b, a_lengths, b_lengths)

    def spending_tile(
        self,
        a: Singles,
        b: Singles,
        a_errors: Singles,
        b_errors: Singles,
        terms: Singles,
        total: float,
    ) -> Any:
        left, right, mine, theirs, (fee, rise, fall) = self._sent(a, b, a_errors, b_errors, terms)
        parts = left.split(_DIFFERENCES_AT_ONCE // (right.numel() + 1) + 1)
        spent = [
            (torch.maximum(apart * rise, -apart * fall) + fee * (apart != 0)).sum(2)
            for apart in (right - part[:, None] for part in parts)
        ]
        return (torch.cat(spent) > total + mine[:, None] + theirs).float()

    def combine(self, tile: Any, normed: Any, excess: float) -> None:
        part = (normed - float(excess)).clamp_(min=0)
        tile.square_().add_(part.square_()).sub_(UNDERFLOW).clamp_(min=0).sqrt_().mul_(float(BELOW))

    def _gaps(self, squares: Any, *rows_and_lengths: Singles) -> Any:
        a, b, a_lengths, b_lengths = self._sent(*rows_and_lengths)
        parts = a.split(_DIFFERENCES_AT_ONCE // (b.numel() + 1) + 1)
        total = torch.cat([squares(b - part[:, None]) for part in parts])
        error = 8 * ROUNDOFF * (a_lengths[:, None] + b_lengths)
        return ((total - UNDERFLOW).clamp_(min=0).sqrt_() - error).clamp_(min=0)
