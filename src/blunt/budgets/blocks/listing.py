"""Lists the options of a tied block, by halving boxes of its inputs (Moore 1966).

The cheapest corner of each box is tried, and gives an option if it is allowed. Interval arithmetic
then says which combinations of cells the derived columns may have elsewhere in the box. The box is
finished once each such combination has been met at some corner that costs hardly more than the
box's own. Otherwise it is halved.
"""

from dataclasses import dataclass, replace

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.budgets.blocks.consequences import consequences, input_ranges, ranges_between
from blunt.budgets.blocks.layout import Block
from blunt.budgets.blocks.parallel_arrays import ParallelArrays
from blunt.budgets.blocks.pieces import (
    Partition,
    Pieces,
    cut_into_cells,
    expanded,
    nearest_values,
    piece_costs,
    pieces_of,
)
from blunt.budgets.blocks.regions import Regions, cut_after, middles
from blunt.budgets.blocks.table import CellRanges, Options, action_flags
from blunt.budgets.fitted import FittedBudget

# A block with several inputs is loosened if it might have more options than this. Two real inputs
# need far more boxes for each option, since cuts are then curves.
_MAX_OPTIONS = 2000
_MAX_OPTIONS_OF_REALS = 100
# Halving stops in a region that has more boxes than these two numbers allow it.
_BOXES_FOR_EACH_OPTION = 4
_SPARE_BOXES = 100
_FEW_COMBINATIONS = 4  # a box with more combinations of cells is halved without checking them
_HALVINGS_BY_LENGTH = 24  # later rounds halve the number of floats in a range, not its length
_MAX_HALVINGS = 100


@dataclass(frozen=True)
class _Boxes(ParallelArrays):
    """Boxes of a block's inputs. Each box lies within one cell of every input.

    Both ends are NaN for a missing value.
    """

    region: Indices  # (boxes,)
    low: Floats  # (boxes, inputs)
    high: Floats  # (boxes, inputs)
    action: Indices  # (boxes, inputs) the action that sets each input, or OWN_MOVE
    halvings: Indices  # (boxes, inputs) how often each input's range has been halved

    def __len__(self) -> int:
        return len(self.region)


def listed_options(
    budget: FittedBudget,
    block: Block,
    regions: Regions,
    partitions: dict[int, Partition],
    tolerance: Floats,
) -> Options:
    """The options of a tied block, in those regions where it has few enough to list.

    The result's `regions` says which regions those are. The arguments are as in `options_of`.
    """
    return _Lister(budget, block, regions, partitions).options(tolerance)


def _are_met(found: Options, candidates: Options, groups: Indices, tolerance: Floats) -> Flags:
    """Whether a known point has each candidate's cells, and costs at most `tolerance` more.

    `groups` numbers the found options and then the candidates, as `Options.groups` does.
    """
    groups_of_found = groups[: len(found)]
    groups_of_candidates = groups[len(found) :]
    cheapest = np.full(len(groups), np.inf)
    np.minimum.at(cheapest, groups_of_found, found.spent)
    return cheapest[groups_of_candidates] <= candidates.cost + tolerance[candidates.region]


class _Lister:
    """Holds what the steps of `listed_options` share."""

    def __init__(
        self, budget: FittedBudget, block: Block, regions: Regions, partitions: dict[int, Partition]
    ) -> None:
        self._budget = budget
        self._block = block
        self._regions = regions
        self._partitions = partitions
        self._inputs: list[int] = block.inputs.tolist()
        # The derived columns that the model reads.
        self._read_derived = [column for column in block.derived if column in partitions]
        self._is_whole = (budget.integer | budget.text)[block.inputs]

    def options(self, tolerance: Floats) -> Options:
        pieces = [self._pieces(column) for column in self._inputs]
        expected, is_listed = self._expected_options(pieces)
        max_boxes = _BOXES_FOR_EACH_OPTION * expected + _SPARE_BOXES
        boxes = self._product(pieces, is_listed)
        found = self._corners(boxes[np.zeros(0, dtype=np.int64)])  # no options yet
        for halving in range(_MAX_HALVINGS + 1):
            # Keep each allowed corner as an option. A box needs no more work if it is a single
            # point, or if even its cheapest corner costs too much.
            corners = self._corners(boxes)
            is_affordable = corners.cost <= self._regions.total[boxes.region]
            is_allowed = np.isfinite(corners.spent)
            found = found.followed_by(corners.only(is_affordable & is_allowed))
            is_left = is_affordable & (boxes.low < boxes.high).any(axis=1)
            boxes = boxes[is_left]
            corners = corners.only(is_left)

            # A region with too many boxes is halved no further. If those boxes also have too many
            # combinations of cells, the region is not listed at all.
            derived, is_possible = self._derived_cells(boxes, boxes.low, boxes.high)
            is_last_round = self._sum_by_region(boxes.region) > max_boxes
            if halving == _MAX_HALVINGS:
                is_last_round[:] = True
            possible_combinations = np.where(is_possible, derived.combinations, 0)
            combinations = self._sum_by_region(boxes.region, possible_combinations)
            is_listed &= ~is_last_round | (combinations <= _FEW_COMBINATIONS * max_boxes)
            is_possible &= is_listed[boxes.region]

            # Each combination that a box may hold is a candidate, at the cost of the box's corner.
            must_finish = is_last_round[boxes.region]
            is_checked = must_finish | (derived.combinations <= _FEW_COMBINATIONS)
            source, cells = derived.spelt_out(is_possible & is_checked)
            candidates = self._with_derived_cells(corners.only(source), cells)
            combined = found.followed_by(candidates)
            groups = combined.groups()
            is_met = _are_met(found, candidates, groups, tolerance)
            has_unmet = np.bincount(source[~is_met], minlength=len(boxes)) > 0
            is_finished = must_finish | (is_checked & ~has_unmet)

            # The candidates of finished boxes join the options, so that costs stay lower bounds.
            is_kept = np.append(np.ones(len(found), dtype=bool), is_finished[source])
            found = combined.only(is_kept).merged(groups[is_kept])
            boxes = boxes[is_possible & ~is_finished]
            if not len(boxes):
                break
            boxes = self._halved(boxes, by_count=halving >= _HALVINGS_BY_LENGTH)
        return replace(found.only(is_listed[found.region]), regions=np.flatnonzero(is_listed))

    def _sum_by_region(self, region: Indices, weights: Floats | None = None) -> Floats:
        """For each region, the sum of its items' weights, or without weights their number."""
        return np.bincount(region, weights, minlength=len(self._regions)).astype(np.float64)

    def _pieces(self, column: int) -> Pieces:
        pieces = pieces_of(self._budget, self._regions, column)
        return cut_into_cells(self._budget, column, pieces, self._partitions.get(column))

    def _expected_options(self, pieces: list[Pieces]) -> tuple[Floats, Flags]:
        """For each region, about how many options the block has, and whether to list them."""
        ranges = input_ranges(self._budget, self._regions, self._block.inputs)
        found = consequences(self._budget, self._block, self._regions.rows, ranges)
        derived = CellRanges.of(
            [found.derived[column] for column in self._read_derived],
            [self._partitions[column] for column in self._read_derived],
            len(self._regions),
        )
        derived_cuts = (derived.size - 1).clip(0).sum(axis=1)
        expected = np.ones(len(self._regions))
        varying_inputs = np.zeros(len(self._regions), dtype=np.int64)
        real_inputs = np.zeros(len(self._regions), dtype=np.int64)
        for own, is_whole in zip(pieces, self._is_whole, strict=True):
            length = self._sum_by_region(own.region, np.nan_to_num(own.high - own.low))
            n_pieces = self._sum_by_region(own.region)
            n_values = n_pieces + length if is_whole else np.where(length > 0, np.inf, n_pieces)
            # Each cut in a derived column may divide one more piece of this input.
            expected *= np.minimum(n_values, n_pieces + derived_cuts)
            expected = np.minimum(expected, 1e100)  # so that the product cannot overflow
            varying_inputs[n_values > 1] += 1
            real_inputs[n_values == np.inf] += 1
        limit = np.where(real_inputs > 1, _MAX_OPTIONS_OF_REALS, _MAX_OPTIONS)
        return expected, (varying_inputs <= 1) | (expected <= limit)

    def _product(self, pieces: list[Pieces], is_listed: Flags) -> _Boxes:
        """Every combination of the inputs' pieces that takes each action wholly or not at all."""
        region = np.flatnonzero(is_listed)
        chosen: list[Indices] = []  # for each input so far, the piece that each box has
        for own in pieces:
            # Copy each box once for every piece that this input has in the box's region.
            start = np.searchsorted(own.region, np.arange(len(self._regions) + 1))
            source, step = expanded(np.diff(start)[region])
            region = region[source]
            chosen = [*(places[source] for places in chosen), start[region] + step]
        parts = [own[places] for own, places in zip(pieces, chosen, strict=True)]
        action = np.column_stack([part.action for part in parts])
        boxes = _Boxes(
            region=region,
            low=np.column_stack([part.low for part in parts]),
            high=np.column_stack([part.high for part in parts]),
            action=action,
            halvings=np.zeros_like(action),
        )
        for place, each in enumerate(self._budget.ties.actions):
            takes = boxes.action[:, np.isin(self._inputs, each.columns)] == place
            boxes = boxes[takes.all(axis=1) | ~takes.any(axis=1)]
        return boxes

    def _corners(self, boxes: _Boxes) -> Options:
        """The cheapest point of each box, as an option whose `spent` is infinite if not allowed."""
        budget = self._budget
        rows = self._regions.rows[boxes.region]
        values = np.empty(boxes.low.shape)
        cost = np.zeros(len(boxes))
        input_cells = []
        for place, column in enumerate(self._inputs):
            low, high = boxes.low[:, place], boxes.high[:, place]
            values[:, place] = nearest_values(budget, column, rows, low, high)
            cost += piece_costs(budget, column, rows, values[:, place], boxes.action[:, place])
            if column in self._partitions:
                input_cells.append(self._partitions[column].cells_of(values[:, place]))
        derived, is_allowed = self._derived_cells(boxes, values, values)
        derived_cells = np.where(derived.count > 0, derived.first, derived.missing_cell)
        read_inputs = [column for column in self._inputs if column in self._partitions]
        return Options(
            regions=np.arange(len(self._regions)),
            inputs=self._block.inputs,
            axes=np.array(read_inputs + self._read_derived, dtype=np.int64),
            region=boxes.region,
            cost=cost,
            cells=np.column_stack([*input_cells, derived_cells]),
            values=values,
            takes=action_flags(boxes.action, len(budget.ties.actions)),
            spent=np.where(is_allowed, cost, np.inf),
        )

    def _derived_cells(self, boxes: _Boxes, low: Floats, high: Floats) -> tuple[CellRanges, Flags]:
        """For inputs between these ends, the derived cells, and whether a point may be allowed."""
        rows = self._regions.rows[boxes.region]
        found = consequences(self._budget, self._block, rows, ranges_between(low, high))
        ranges = [found.derived[column] for column in self._read_derived]
        partitions = [self._partitions[column] for column in self._read_derived]
        return CellRanges.of(ranges, partitions, len(boxes)), found.is_possible

    def _with_derived_cells(self, corners: Options, derived_cells: Indices) -> Options:
        """The corners with other cells in the derived columns, where no point is known to be."""
        inputs_read = len(corners.axes) - len(self._read_derived)
        cells = np.hstack([corners.cells[:, :inputs_read], derived_cells])
        return replace(corners, cells=cells, spent=np.full(len(corners), np.inf))

    def _halved(self, boxes: _Boxes, *, by_count: bool) -> _Boxes:
        """Each box, cut in two along one input.

        Whole inputs are halved first, since they run out of values. Otherwise the input that has
        been halved least often is chosen.
        """
        rank = np.where(self._is_whole, boxes.halvings - 2 * _MAX_HALVINGS, boxes.halvings)
        rank = np.where(boxes.low < boxes.high, rank, _MAX_HALVINGS + 1)  # points come last
        place = rank.argmin(axis=1)
        each = np.arange(len(boxes))
        low, high = boxes.low[each, place], boxes.high[each, place]
        middle = middles(low, high, by_count=by_count)
        below, above = cut_after(self._budget, self._block.inputs[place], middle, low, high)
        halves = boxes[np.repeat(each, 2)]
        halves.high[2 * each, place] = below
        halves.low[2 * each + 1, place] = above
        halves.halvings[np.arange(len(halves)), np.repeat(place, 2)] += 1
        return halves
