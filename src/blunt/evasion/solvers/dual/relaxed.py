"""The dual solver as a relaxation: it lists each region's options, and chooses among them."""

import numpy as np

from blunt._types import Floats, Indices
from blunt.budgets.blocks.layout import Layout
from blunt.budgets.blocks.options import options_of
from blunt.budgets.blocks.pieces import Partition
from blunt.budgets.blocks.regions import Regions
from blunt.budgets.blocks.table import Options
from blunt.budgets.fitted import FittedBudget
from blunt.evasion.solvers.celled import CelledForest, largest_leaves
from blunt.evasion.solvers.dual.actions import with_actions
from blunt.evasion.solvers.dual.batch import Answers, Batch, Model, solve_batch
from blunt.evasion.solvers.dual.branching import CLOSED
from blunt.evasion.solvers.goal import MAX_TIES
from blunt.evasion.solvers.pairs import ClassPairs
from blunt.evasion.solvers.relaxation import Relaxed, joined_answers
from blunt.trees.cells import classes_of_levels

# Work is counted in nodes of the solver by boxes, so that `queries` gives both about the same time.
_NODES_FOR_A_SWEEP = 2
_NODES_FOR_A_REGION = 10
_CELLS_AT_ONCE = 2**21
# A listed option's cost may be understated by this share of the total. Each cut of the region
# multiplies the share by _TIGHTENING.
_UNDERSTATED = 2.0**-12
_TIGHTENING = 2.0**-14


class DualRelaxation:
    """A `Relaxation` for trees. An option may claim too low a cost, or cells that it misses."""

    def __init__(self, model: CelledForest, budget: FittedBudget, layout: Layout) -> None:
        self.tie = model.rounding
        self._trees = model
        self._budget = budget
        self._layout = layout
        cells = model.cells
        self._axis_of = {column: axis for axis, column in enumerate(cells.columns.tolist())}
        self._partitions = {column: self._partition(column) for column in self._axis_of}
        plain = Model(
            forest=model.forest,
            scores_class=model.scores_class,
            axis=cells.axis,
            value_start=cells.value_start,
            values=cells.values,
            cell_count=np.diff(cells.start),
        )
        self._model, self._action_axes = with_actions(plain, budget)
        self._size = float(largest_leaves(model.forest).sum())

    def gains(self, pairs: ClassPairs, points: Floats) -> Floats:
        trees = self._trees
        return pairs.gains(trees.sums_in(pairs.rows, trees.cells_of(pairs.rows, points)))

    def tolerance(self, pairs: ClassPairs, gains: Floats) -> Floats:
        return np.full(len(pairs), CLOSED * self._size)

    def solve(self, regions: Regions, pairs: ClassPairs, max_nodes: int, depth: Indices) -> Relaxed:
        cells = sum(partition.size for partition in self._partitions.values())
        size = _CELLS_AT_ONCE // (cells + MAX_TIES * len(self._budget.columns) + 1) + 1
        parts = [slice(start, start + size) for start in range(0, len(regions), size)]
        return joined_answers(
            [self._solve(regions[part], pairs[part], max_nodes, depth[part]) for part in parts]
        )

    def _partition(self, column: int) -> Partition:
        """The classes of a column's values that the trees do not tell apart."""
        cells = self._trees.cells
        axis = self._axis_of[column]
        if self._budget.text[column]:
            return Partition(np.zeros(0), classes_of_levels(cells, self._trees.forest, axis))
        cuts = cells.first[cells.start[axis] + 1 : cells.start[axis + 1]]
        return Partition(cuts[~np.isnan(cuts)])

    def _solve(
        self, regions: Regions, pairs: ClassPairs, max_nodes: int, depth: Indices
    ) -> Relaxed:
        tolerance = regions.total * _UNDERSTATED * _TIGHTENING**depth
        tables = list(options_of(self._budget, self._layout, regions, self._partitions, tolerance))
        batch = self._batch(tables, regions, pairs, max_nodes)
        answers = solve_batch(self._model, batch)
        return self._interpreted(answers, batch, tables, regions, pairs)

    def _batch(
        self, tables: list[Options], regions: Regions, pairs: ClassPairs, max_nodes: int
    ) -> Batch:
        """The tables of options as the flat arrays that the kernels take."""
        option_first = np.zeros((len(regions), len(tables)), dtype=np.int64)
        option_count = np.full(option_first.shape, -1)
        axis_table = np.full((len(regions), len(self._model.cell_count)), -1)
        axis_offset = np.zeros_like(axis_table)
        cells = [np.zeros(0, dtype=np.int64)]
        options_before = 0
        cells_before = 0
        for place, table in enumerate(tables):
            first = np.searchsorted(table.region, table.regions)
            end = np.searchsorted(table.region, table.regions, side="right")
            option_first[table.regions, place] = options_before + first
            option_count[table.regions, place] = end - first
            for axis, own_cells in self._cells_by_axis(table).items():
                axis_table[table.regions, axis] = place
                axis_offset[table.regions, axis] = cells_before - options_before
                cells.append(own_cells)
                cells_before += len(table)
            options_before += len(table)
        features = self._trees.clean_features(regions.rows)
        return Batch(
            option_first=option_first,
            option_count=option_count,
            cost=np.concatenate([np.zeros(0), *(table.cost for table in tables)]),
            axis_table=axis_table,
            axis_offset=axis_offset,
            cells=np.concatenate(cells),
            features=np.hstack([features, np.zeros((len(regions), len(self._action_axes)))]),
            total=regions.total,
            own=pairs.own,
            rival=pairs.rival,
            prune_below=pairs.prune_below,
            stop_at=pairs.stop_at,
            tie=self.tie if pairs.with_ties else 0.0,
            max_sweeps=max(max_nodes // _NODES_FOR_A_SWEEP, 1),
        )

    def _cells_by_axis(self, table: Options) -> dict[int, Indices]:
        """For each axis that the table sets, the cell under each of its options."""
        found = {}
        for column, cells in zip(table.axes.tolist(), table.cells.T, strict=True):
            if self._budget.text[column]:  # the model has a cell for each level
                cells = table.values[:, table.inputs.tolist().index(column)].astype(np.int64)
            found[self._axis_of[column]] = cells
        for axis, action_axis in enumerate(self._action_axes, len(self._axis_of)):
            if action_axis.column in table.inputs:
                found[axis] = table.takes[:, action_axis.action].astype(np.int64)
        return found

    def _interpreted(
        self,
        answers: Answers,
        batch: Batch,
        tables: list[Options],
        regions: Regions,
        pairs: ClassPairs,
    ) -> Relaxed:
        """The chosen options as points, with the columns to blame if a point misses its claim.

        The blame goes to the inputs of derived columns that are not in the claimed cell. If there
        are none, it goes to the inputs of options whose cost was understated.
        """
        region, place = np.nonzero(np.arange(MAX_TIES) < answers.found[:, None])
        chosen = answers.chosen[region, place]
        rows = regions.rows[region]
        points = self._budget.points[rows]
        understated = np.zeros(points.shape)
        options_before = 0
        for number, table in enumerate(tables):
            served = np.flatnonzero(batch.option_count[region, number] >= 0)
            options = chosen[served, number] - options_before
            points[np.ix_(served, table.inputs)] = table.values[options]
            is_understated = table.spent[options] > table.cost[options]
            understated[np.ix_(served, table.inputs)] = is_understated[:, None]
            options_before += len(table)

        # The cells that the points are really in, and those that their options claim.
        real = self._trees.cells_of(rows, points)
        claimed = real.copy()
        for axis, count in enumerate(np.diff(self._trees.cells.start)):
            served = np.flatnonzero(batch.axis_table[region, axis] >= 0)
            options = chosen[served, batch.axis_table[region[served], axis]]
            cells = batch.cells[batch.axis_offset[region[served], axis] + options]
            claimed[served, axis] = np.where(cells < count, cells, -1)
        misplaced = np.zeros(points.shape)
        for column, inputs in self._layout.inputs_of_derived.items():
            if (axis := self._axis_of.get(column, -1)) >= 0:
                misplaced[claimed[:, axis] != real[:, axis]] += inputs
        return Relaxed(
            bound=answers.bound,
            is_finished=answers.is_finished,
            work=_NODES_FOR_A_REGION + _NODES_FOR_A_SWEEP * answers.sweeps,
            region=region,
            points=points,
            claimed=pairs[region].gains(self._trees.sums_in(rows, claimed)),
            blame=np.where(misplaced.any(axis=1, keepdims=True), misplaced, understated),
            split_at=np.full(points.shape, np.nan),
        )
