"""The exact attack on a tree ensemble under linf, by the Veritas verifier."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

from blunt import _progress
from blunt._types import Floats, Indices, kernel
from blunt.learning.evasion.affine import Inside
from blunt.learning.evasion.forests import Forest, leaf_sums, raw_scores, read_forest
from blunt.learning.evasion.target import by_class
from blunt.learning.evasion.worst import WorstSoFar

_TIE = 1e-9
_STEPS_AT_ONCE = 200
_MOST_BYTES = 2**28
_FAR = 1e30  # beyond any split, and within float32


@dataclass(frozen=True)
class Verifier:
    inside: Inside
    forest: Forest
    offset: Floats  # (classes,) what the learner adds to the leaves

    @classmethod
    def of(cls, inside: Inside) -> Self | None:
        """None unless the trees, as read, give the learner's own scores on these rows."""
        used = inside.slopes != 0
        one_to_one = max(used.sum(axis=0).max(), used.sum(axis=1).max()) <= 1
        if not one_to_one or inside.slopes.min() < 0 or not (forest := read_forest(inside.learner)):
            return None
        rows = np.arange(len(inside.room.points))
        features = inside.features(rows, inside.room.points)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            offsets = by_class(raw_scores(inside.learner, features)) - leaf_sums(forest, features)
        if np.ptp(offsets, axis=0).max() > 1e-4:
            return None
        return cls(inside, forest, np.round(np.median(offsets, axis=0), 12))

    def settle(self, worst: WorstSoFar, steps: int) -> int:
        """Close the rows whose worst case is found in so many steps, and count the others."""
        room, rows = self.inside.room, worst.open_rows()
        if not len(rows):
            return 0
        low, high = room.box(rows)
        low[:, room.free], high[:, room.free] = -_FAR, _FAR
        ends = [self.inside.features(rows, end) for end in (low, high)]
        origin = np.where(room.free, np.nan_to_num(room.points[rows]), room.points[rows])
        seen = self.inside.features(rows, origin)
        found, found_for, proved = [], [], np.ones(len(rows), dtype=bool)
        safe = np.ones(len(rows), dtype=bool)
        for p, row in enumerate(rows):
            _progress.report("verifying the trees", p / len(rows))
            own, box = worst.target.truth[row], (low[p], high[p])
            splits = self._splits_within(ends[0][p], ends[1][p], seen[p], origin[p], box)
            for rival in np.flatnonzero(np.arange(len(self.offset)) != own).tolist():
                # A tie goes to the earlier class.
                enough = (-_TIE if rival < own else _TIE) if worst.labels_only else None
                point, finished = self._most_gain(splits, own, rival, enough, steps, origin[p], box)
                proved[p] &= finished
                if point is not None:
                    found.append(point)
                    found_for.append(row)
                    safe[p] = not worst.labels_only
        if found:
            points = np.array(found)
            kept_free = points[:, room.free]
            room.confine(np.array(found_for), points)[:, room.free] = kept_free
            worst.offer(np.array(found_for), points)
        # A point that should fool the model and does not leaves its row open.
        worst.open[rows[proved & safe]] = False
        return int(worst.open.sum())

    def _splits_within(
        self, low: Floats, high: Floats, seen: Floats, origin: Floats, box: tuple[Floats, Floats]
    ) -> "_Splits":
        """The trees as far as one row can reach them, with cuts in the row's own units."""
        nodes, parents = _reachable(self.forest, low, high)
        tree, slopes = self.forest.nodes, self.inside.slopes.tocoo()
        inner = tree.left[nodes] >= 0
        column_of, slope_of = np.zeros(len(low), dtype=np.int64), np.ones(len(low))
        column_of[slopes.col], slope_of[slopes.col] = slopes.row, slopes.data
        feature = np.where(inner, tree.feature[nodes], 0)
        column, cut = column_of[feature], tree.cut[nodes]
        mapped = (slope_of != 1)[feature] | (seen[feature] != origin[column])
        with np.errstate(invalid="ignore", over="ignore"):
            cut = np.where(mapped, origin[column] + (cut - seen[feature]) / slope_of[feature], cut)
        cut = np.clip(cut, np.nextafter(box[0], np.inf)[column], box[1][column])
        cut = np.where(self.inside.room.whole[column], np.ceil(cut), cut)
        return _Splits(parents, np.where(inner, column, -1), cut, tree.value[nodes])

    def _most_gain(
        self,
        splits: "_Splits",
        own: int,
        rival: int,
        enough: float | None,
        steps: int,
        origin: Floats,
        box: tuple[Floats, Floats],
    ) -> tuple[Floats | None, bool]:
        """A point where the rival gains `enough` (if None, the most), and whether that is final."""
        import veritas

        gain = splits.value[:, rival] - splits.value[:, own]
        start = self.offset[rival] - self.offset[own]
        roots = np.flatnonzero(splits.parent < 0)
        tops = np.maximum.reduceat(np.where(splits.column < 0, gain, -np.inf), roots)
        if enough is not None and start + tops.sum() < enough:
            return None, True
        trees = veritas.AddTree(1, veritas.AddTreeType.REGR)
        trees.set_base_score(0, start)
        children: dict[int, list[int]] = {}
        fields = (splits.parent, splits.column, splits.cut, gain)
        for k, (parent, column, cut, value) in enumerate(
            zip(*(field.tolist() for field in fields), strict=True)
        ):
            if parent < 0:
                tree = trees.add_tree()
            node = tree.root() if parent < 0 else children[parent].pop()
            if column < 0:
                tree.set_leaf_value(node, 0, value)
            else:
                tree.split(node, column, cut)
                children[k] = [tree.right(node), tree.left(node)]

        config = veritas.Config(veritas.HeuristicType.MAX_OUTPUT)
        config.stop_when_optimal, config.max_memory, config.focal_eps = True, 16 * _MOST_BYTES, 1.0
        if enough is not None:
            config.ignore_state_when_worse_than, config.stop_when_num_solutions_exceeds = enough, 1
        search, reasons = config.get_search(trees), veritas.StopReason
        for _ in range(-(-steps // _STEPS_AT_ONCE)):
            reason = search.steps(_STEPS_AT_ONCE)
            # Near its own limit on memory, Veritas prints a warning.
            if reason != reasons.NONE or search.get_used_memory() > _MOST_BYTES:
                break
        finished = reason not in (reasons.NONE, reasons.OUT_OF_MEMORY)
        if not search.num_solutions() or (
            enough is not None and search.get_solution(0).output < enough
        ):
            return None, finished
        point = origin.copy()
        for column, interval in search.get_solution(0).box().items():
            if not interval.contains(origin[column]):
                ends = interval.lo, interval.hi, box[0][column], box[1][column]
                point[column] = _between(*ends, self.inside.room.whole[column])
        return point, finished


@dataclass(frozen=True)
class _Splits:
    """Nodes in the order of a walk that goes left first. A leaf has a `column` below 0."""

    parent: Indices
    column: Indices
    cut: Floats
    value: Floats


def _between(start: float, stop: float, low: float, high: float, whole: bool) -> float:
    """A value in [start, stop) and [low, high], away from the splits, which may be rounded."""
    if start == -np.inf:
        return max(low, stop - 1 - abs(stop)) if low == -_FAR else low
    if stop == np.inf:
        return min(high, start + 1 + abs(start)) if high == _FAR else high
    middle = start / 2 + stop / 2
    return start if whole or middle == stop else middle


@kernel
def _reachable(forest: Forest, low: Floats, high: Floats) -> tuple[Indices, Indices]:
    """The leaves that a box can reach, the splits that divide it, and the parent of each."""
    left, right, feature, cut, missing_left, _ = forest.nodes
    nodes, parents = [0][:0], [0][:0]
    for root in forest.roots:
        stack = [(root, -1)]
        while stack:
            node, parent = stack.pop()
            while left[node] >= 0:
                k = feature[node]
                if high[k] < cut[node] or (np.isnan(low[k]) and missing_left[node]):
                    node = left[node]
                elif low[k] < cut[node]:
                    stack.append((right[node], len(nodes)))
                    stack.append((left[node], len(nodes)))
                    break
                else:
                    node = right[node]
            nodes.append(node)
            parents.append(parent)
    return np.array(nodes), np.array(parents)
