"""The kernels of `tiles`, with the same allowances for rounding, on a torch device."""

from typing import Any

import torch

from blunt._types import Singles
from blunt.pairwise.tiles import BELOW, NEWTON_STEPS, ROUNDOFF, UNDERFLOW, share_kept

# 64 MB of float32 on the device. Not tuned on a GPU.
_DIFFERENCES_AT_ONCE = 2**24


class TorchTiles:
    """Each method takes the same arrays as its namesake in `tiles`, and gives a tensor."""

    def __init__(self, device: Any) -> None:
        self._device = device

    def _on_device(self, *arrays: Singles) -> list[Any]:
        return [torch.as_tensor(array, device=self._device) for array in arrays]

    def l2_tile(self, *rows_and_lengths: Singles) -> Any:
        a, b, a_lengths, b_lengths = self._on_device(*rows_and_lengths)
        # Torch can be set to run float32 products in fewer bits, which the allowance for rounding
        # does not cover. So the product is taken in float64.
        products = (a.double() @ b.double().T).float()
        sizes = (a_lengths[:, None] ** 2 + b_lengths**2) * share_kept(a.shape[1]) - UNDERFLOW
        return (sizes - 2 * products).clamp_(min=0).sqrt_()

    def linf_tile(
        self, a: Singles, b: Singles, a_lengths: Singles, b_lengths: Singles, reach: float
    ) -> Any:
        def squares(differences: Any) -> Any:
            beyond = differences.abs_().sub_(reach * (1 + 2 * ROUNDOFF)).clamp_(min=0)
            return beyond.square_().sum(2) * share_kept(a.shape[1])

        return self._gaps(squares, a, b, a_lengths, b_lengths)

    def l1_tile(
        self, a: Singles, b: Singles, a_lengths: Singles, b_lengths: Singles, reach: float
    ) -> Any:
        wide_reach = reach * (1 + 8 * ROUNDOFF)

        def squares(differences: Any) -> Any:
            sizes = differences.abs_()
            threshold = (sizes.amax(2, keepdim=True) - wide_reach).clamp_(min=0)
            for _ in range(NEWTON_STEPS):
                beyond = (sizes - threshold).clamp_(min=0)
                count = (beyond > 0).sum(2, keepdim=True).clamp_(min=1)
                threshold = (threshold + (beyond.sum(2, keepdim=True) - wide_reach) / count).clamp_(
                    min=0
                )
            below = torch.minimum(sizes, threshold)
            t = threshold[..., 0]
            total = below.square().sum(2) + 2 * t * (sizes - below).sum(2)
            return total * share_kept(a.shape[1]) - 2 * t * wide_reach

        return self._gaps(squares, a, b, a_lengths, b_lengths)

    def box_tile(
        self, a: Singles, b: Singles, a_lengths: Singles, b_lengths: Singles, limits: Singles
    ) -> Any:
        rise, fall, caps = self._on_device(limits)[0]

        def squares(differences: Any) -> Any:
            part = torch.maximum(differences - rise, -differences - fall)
            part.nan_to_num_(0).clamp_(min=0)
            return torch.minimum(part, caps).square_().sum(2) * share_kept(a.shape[1])

        return self._gaps(squares, a, b, a_lengths, b_lengths)

    def l0_tile(
        self,
        a: Singles,
        b: Singles,
        a_lengths: Singles,
        b_lengths: Singles,
        caps: Singles,
        n_dropped: int,
    ) -> Any:
        def squares(differences: Any) -> Any:
            sizes = torch.minimum(differences.abs_().nan_to_num_(0), self._on_device(caps)[0])
            rest = sizes.sort(2, descending=True).values[..., n_dropped:]
            return rest.square().sum(2) * share_kept(a.shape[1])

        return self._gaps(squares, a, b, a_lengths, b_lengths)

    def spending_tile(
        self,
        a: Singles,
        b: Singles,
        a_errors: Singles,
        b_errors: Singles,
        costs: Singles,
        total: float,
    ) -> Any:
        left, right = self._on_device(a, b)
        left_errors, right_errors = self._on_device(a_errors, b_errors)
        fee, rise, fall = self._on_device(costs)[0]
        spent = []
        for part in left.split(_DIFFERENCES_AT_ONCE // (right.numel() + 1) + 1):
            differences = right - part[:, None]
            price = torch.maximum(differences * rise, -differences * fall)
            spent.append((price + fee * (differences != 0)).sum(2))
        return (torch.cat(spent) > total + left_errors[:, None] + right_errors).float()

    def combine(self, tile: Any, normed: Any, excess: float) -> None:
        part = (normed - float(excess)).clamp_(min=0)
        tile.square_().add_(part.square_())
        tile.sub_(UNDERFLOW).clamp_(min=0)
        tile.sqrt_().mul_(float(BELOW))

    def _gaps(self, squares: Any, *rows_and_lengths: Singles) -> Any:
        """Lower bounds on the gaps, given the function `squares`.

        That function turns differences of shape (left rows, right rows, columns) into lower bounds
        on the squared gaps. It is called on a few left rows at a time, to limit memory.
        """
        a, b, a_lengths, b_lengths = self._on_device(*rows_and_lengths)
        parts = a.split(_DIFFERENCES_AT_ONCE // (b.numel() + 1) + 1)
        total = torch.cat([squares(b - part[:, None]) for part in parts])
        error = 8 * ROUNDOFF * (a_lengths[:, None] + b_lengths)
        return ((total - UNDERFLOW).clamp_(min=0).sqrt_() - error).clamp_(min=0)
