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
from blunt.training.boosting.knapsack import RowsOnGrid, add_gradient, worst_attacks
from blunt.training.boosting.loss import losses_at
from blunt.training.boosting.scores import scored_classes

# Chosen on splits of the training rows of benchmarks/certified.py.
MAX_BATCHES = 600
_LEARNING_RATE = 0.05  # at the start; it falls linearly to 0
_L1 = 1e-4
_LOSS_POWER = 0.5
# The loss's power rises from 0 over this share of the batches. A fit that starts at the full power
# may give a whole class up.
_WARM_UP = 1 / 3
_CLEAN_SHARE = 0.2  # the share of a moving row's weight that is given to the clean row
_MOVING_ROWS = 256  # in a batch
_STILL_ROWS = 2048  # in a batch; rows that cannot move cost far less
_FEWEST_OF_A_CLASS = 16  # in a batch
_MEAN_DECAY = 0.9
_SQUARE_DECAY = 0.999


def fit_table(
    grid: Grid, on_grid: RowsOnGrid, weight: Floats, is_training: Flags, n_batches: int
) -> Floats:
    """Fit the step functions, and return each cell's part of each score, as (cells, classes).

    The rows must be in a random order, because batches take them in turn.
    """
    n_classes = int(on_grid.codes.max()) + 1
    scored = scored_classes(n_classes)
    basis = _basis(grid, on_grid.cells[is_training])
    basis_transposed = basis.T.tocsr()
    shares = np.where(is_training, weight, 0) / weight[is_training].sum()
    class_shares = np.bincount(on_grid.codes, shares)
    # `balance` is 1 for equal classes, and nears 0 as one class dominates. A rare class has small
    # gradients: the full penalty would flatten the functions, and the full power would give it up.
    balance = (1 - class_shares.max()) / (1 - 1 / n_classes)
    final_power = _LOSS_POWER * np.sqrt(balance)
    penalty = np.full((basis.shape[1], 1), _L1 * balance)
    penalty[-1] = 0  # the constant is not penalised

    adam = _Adam((basis.shape[1], len(scored)))
    adam.values[-1] = np.log(class_shares[scored] / class_shares[0])
    at_rest = on_grid._replace(mover=np.full_like(on_grid.mover, -1))
    table = np.zeros((basis.shape[0], n_classes))
    for done, (rows, factors) in enumerate(_batches(on_grid, is_training, n_batches)):
        progress.report("step functions", done / n_batches)
        table[:, scored] = basis @ adam.values
        power = final_power * min((done + 1) / (_WARM_UP * n_batches), 1.0)
        batch_weight = shares[rows] * factors
        moves = on_grid.mover[rows] >= 0
        clean_weight = np.where(moves, _CLEAN_SHARE * batch_weight, 0)
        gradient = _gradient(table, on_grid, rows, batch_weight - clean_weight, power)
        gradient += _gradient(table, at_rest, rows[moves], clean_weight[moves], power)
        rate = _LEARNING_RATE * (1 - done / n_batches)
        adam.step(basis_transposed @ gradient[:, scored], rate, penalty)
        if not execution.current().seconds_left():
            break
    table[:, scored] = basis @ adam.values
    return table


def _gradient(
    table: Floats, on_grid: RowsOnGrid, rows: Indices, weight: Floats, power: float
) -> Floats:
    """The gradient, with respect to the table, of the loss at these rows' worst cases."""
    attacks = worst_attacks(table, on_grid, rows)
    losses = losses_at(attacks.lead, on_grid.codes[rows], weight, power)
    gradient = np.zeros_like(table)
    add_gradient(on_grid, rows, attacks, -losses.slopes[..., 0], gradient)
    return gradient


def _basis(grid: Grid, cells: np.typing.NDArray[np.uint32]) -> scipy.sparse.csr_array:
    """The matrix that turns the parameters into the table, as (cells, parameters).

    The last parameter is a constant, which is added to every cell of the first feature. Each
    category, and each cell for missing values, has a parameter of its own.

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
            is_passed_upwards = (median < jump) & (jump <= cell)
            is_passed_downwards = (cell <= jump) & (jump < median)
            block[:-1, :-1] = is_passed_upwards | is_passed_downwards
        blocks.append(scipy.sparse.csr_array(block))
    constant = np.arange(grid.start[-1])[:, None] < grid.start[1]
    return scipy.sparse.hstack([scipy.sparse.block_diag(blocks), constant], format="csr")


def _batches(
    on_grid: RowsOnGrid, is_training: Flags, n_batches: int
) -> Iterator[tuple[Indices, Floats]]:
    """Yield each batch's rows, and how many training rows each of them stands for.

    Every batch has rows of every class, however rare.
    """
    members = [np.flatnonzero(is_training & (on_grid.codes == k)) for k in np.unique(on_grid.codes)]
    moves = np.array([on_grid.mover[rows[0]] >= 0 for rows in members])
    # The moving classes share one number of rows equally, and the still classes share another.
    n_sharing = np.where(moves, np.count_nonzero(moves), np.count_nonzero(~moves))
    wanted = np.where(moves, _MOVING_ROWS, _STILL_ROWS) // n_sharing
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
    """Adam with a proximal step for an l1 penalty, which makes most values exactly 0."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.values = np.zeros(shape)
        self._mean = np.zeros(shape)
        self._square = np.zeros(shape)
        self._steps = 0

    def step(self, gradient: Floats, rate: float, penalty: Floats) -> None:
        self._steps += 1
        self._mean += (1 - _MEAN_DECAY) * (gradient - self._mean)
        self._square += (1 - _SQUARE_DECAY) * (gradient**2 - self._square)
        unbiased_square = self._square / (1 - _SQUARE_DECAY**self._steps)
        rates = rate / (np.sqrt(unbiased_square) + 1e-8)
        moved = self.values - rates * self._mean / (1 - _MEAN_DECAY**self._steps)
        self.values = np.sign(moved) * np.maximum(np.abs(moved) - rates * penalty, 0)
