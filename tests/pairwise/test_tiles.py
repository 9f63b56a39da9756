from dataclasses import replace

import numpy as np
import oracles
import pytest
from problems import KINDS, NORMS, awkward, radius_closing

import blunt
from blunt.budgets.fitting import fit_budget
from blunt.pairwise.gaps import Gaps
from blunt.pairwise.torch_tiles import TorchTiles


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("kind", KINDS)
def test_tiles_are_close_lower_bounds(kind, norm):
    for seed, share in enumerate([1e-9, 0.05, 0.3, 0.9]):
        X, y, _ = awkward(kind, seed, (40, 300))
        X = np.tile(X.astype(float), 1 + 20 * (seed % 2))
        radius = radius_closing(share, X, y, norm)
        budget = fit_budget(blunt.Budget(radius, norm=norm), X, y)
        gaps = Gaps(budget, np.flatnonzero(y == 0), np.flatnonzero(y == 1))
        true = oracles.gaps(X[y == 0], X[y == 1], norm, radius) / gaps.unit
        for tile in (
            gaps.tile(0, 0),
            gaps.bounds(slice(None), slice(None), TorchTiles("cpu")).numpy(),
        ):
            bounds = np.maximum(tile.astype(float) - gaps.tile_excess, 0)
            assert (bounds <= true).all()
            assert np.mean(true - bounds) < 2e-3
        i, j = np.indices(true.shape).reshape(2, -1)
        np.testing.assert_allclose(gaps.exact(i, j), true.ravel(), atol=1e-13)


def test_a_norm_that_is_unknown_falls_into_no_other():
    X, y, _ = awkward("plain", 0)
    budget = replace(fit_budget(blunt.Budget(1), X, y), norm_name="l3")
    with pytest.raises(ValueError, match="'l3'"):
        budget.geometry.project(np.arange(len(y)), X + 1)
    with pytest.raises(KeyError, match="l3"):
        Gaps(budget, np.flatnonzero(y == 0), np.flatnonzero(y == 1))
