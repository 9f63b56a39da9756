"""Fits a step function to each column, on the worst case of their sum.

The worst case moves from column to column as the functions change, which stalls a method that fits
one column at a time. So all are fitted together, by Adam (Kingma and Ba 2015).
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse

from blunt._runtime import execution, progress
from blunt._types import Flags, Floats, Indices
from blunt.training.boosting.grid import Grid
from blunt.training.boosting.knapsack import Reach, add_gradient, worst_attacks
from blunt.training.boosting.loss import losses_at
from blunt.training.boosting.scores import scored_classes

# Chosen on splits of the training rows of benchmarks/certified.py.
MAX_BATCHES = 600
_RATE = 0.05  # it falls to 0
_L1 = 1e-4
_POWER = 0.5
_WARM_UP = 1 / 3  # of the batches, in which the power rises: at once, it may give a whole class up
_CLEAN_SHARE = 0.2  # of a moving row's weight, which stays on the row as it came
_MOVING_ROWS = 256  # in a batch
_STILL_ROWS = 2048  # they cost far less
_FEWEST_OF_A_CLASS = 16
_MOMENTUM = 0.9
_MEMORY = 0.999


def fit_table(
    grid: Grid, reach: Reach, weight: Floats, is_training: Flags, n_batches: int
) -> Floats:
    """Each cell's part of each class's score, as (cells, classes). Rows are in a random order."""
    n_classes = int(reach.codes.max()) + 1
    scored = scored_classes(n_classes)
    basis = _basis(grid, reach.cells[is_training])
    basis_transposed = basis.T.tocsr()
    shares = np.where(is_training, weight, 0) / weight[is_training].sum()
    class_shares = np.bincount(reach.codes, shares)
    # A rare class pulls only weakly. The full penalty would flatten the functions, and the full
    # power would give that class up.
    balance = (1 - class_shares.max()) / (1 - 1 / n_classes)
    final_power = _POWER * np.sqrt(balance)
    penalty = np.full((basis.shape[1], 1), _L1 * balance)
    penalty[-1] = 0  # the constant

    adam = _Adam((basis.shape[1], len(scored)))
    adam.values[-1] = np.log(class_shares[scored] / class_shares[0])
    at_rest = reach._replace(mover=np.full_like(reach.mover, -1))
    table = np.zeros((basis.shape[0], n_classes))
    for done, (rows, factors) in enumerate(_batches(reach, is_training, n_batches)):
        progress.report("step functions", done / n_batches)
        table[:, scored] = basis @ adam.values
        power = final_power * min((done + 1) / (_WARM_UP * n_batches), 1.0)
        weight = shares[rows] * factors
        moves = reach.mover[rows] >= 0
        clean_weight = np.where(moves, _CLEAN_SHARE * weight, 0)
        gradient = _gradient(table, reach, rows, weight - clean_weight, power)
        gradient += _gradient(table, at_rest, rows[moves], clean_weight[moves], power)
        adam.step(basis_transposed @ gradient[:, scored], _RATE * (1 - done / n_batches), penalty)
        if not execution.current().seconds_left():
            break
    table[:, scored] = basis @ adam.values
    return table


def _gradient(table: Floats, reach: Reach, rows: Indices, weight: Floats, power: float) -> Floats:
    """Of the loss at these rows' worst cases."""
    attacks = worst_attacks(table, reach, rows)
    losses = losses_at(attacks.lead, reach.codes[rows], weight, power)
    gradient = np.zeros_like(table)
    add_gradient(reach, rows, attacks, -losses.slopes[..., 0], gradient)
    return gradient


def _basis(grid: Grid, cells: np.typing.NDArray[np.uint32]) -> scipy.sparse.csr_array:
    """From the parameters to the table. The last is a constant, which the first feature carries.

    A function of numbers is a sum of jumps outwards from its median cell. With few jumps it stays
    flat where there are no rows, which leaves an attacker nothing to gain by going there.
    """
    blocks = []
    for feature, edges in enumerate(grid.edges):
        block = np.eye(len(edges) + 1)
        if not grid.is_text[feature]:
            counts = np.bincount(cells[:, feature] - grid.start[feature], minlength=len(edges))
            rows_below = np.cumsum(counts[: len(edges)])
            median = np.searchsorted(rows_below, rows_below[-1] / 2)
            cell, jump = np.indices((len(edges), len(edges)))
            is_passed = ((median < jump) & (jump <= cell)) | ((cell <= jump) & (jump < median))
            block[:-1, :-1] = is_passed
        blocks.append(scipy.sparse.csr_array(block))
    constant = np.arange(grid.start[-1])[:, None] < grid.start[1]
    return scipy.sparse.hstack([scipy.sparse.block_diag(blocks), constant], format="csr")


def _batches(reach: Reach, is_training: Flags, n_batches: int) -> Iterator[tuple[Indices, Floats]]:
    """Rows of every class, however rare, and how many rows each of them stands for."""
    members = [np.flatnonzero(is_training & (reach.codes == k)) for k in np.unique(reach.codes)]
    moves = np.array([reach.mover[rows[0]] >= 0 for rows in members])
    wanted = np.where(moves, _MOVING_ROWS, _STILL_ROWS) // np.where(moves, moves.sum(), sum(~moves))
    counts = np.array([len(rows) for rows in members])
    sizes = np.minimum(np.maximum(wanted, _FEWEST_OF_A_CLASS), counts)
    factors = np.repeat(counts / sizes, sizes)
    for batch in range(n_batches):
        parts = [
            rows[(batch * size + np.arange(size)) % len(rows)]
            for rows, size in zip(members, sizes, strict=True)
        ]
        yield np.concatenate(parts), factors


class _Adam:
    """With a proximal step for an l1 penalty, which makes most values exactly 0."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.values = np.zeros(shape)
        self._mean = np.zeros(shape)
        self._square = np.zeros(shape)
        self._steps = 0

    def step(self, gradient: Floats, rate: float, penalty: Floats) -> None:
        self._steps += 1
        self._mean += (1 - _MOMENTUM) * (gradient - self._mean)
        self._square += (1 - _MEMORY) * (gradient**2 - self._square)
        rates = rate / (np.sqrt(self._square / (1 - _MEMORY**self._steps)) + 1e-8)
        moved = self.values - rates * self._mean / (1 - _MOMENTUM**self._steps)
        self.values = np.sign(moved) * np.maximum(np.abs(moved) - rates * penalty, 0)
