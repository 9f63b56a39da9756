"""For each row, the best attack that was found and a proved lower bound on its margin."""

import copy
from collections import Counter
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from blunt._types import Flags, Floats, Indices
from blunt.budgets.norms import ROUNDING
from blunt.evasion.target import Target, comparable

# When the score counts only labels, a row's bounds take one of these two values, not its margin.
RIGHT = 1.0
WRONG = -1.0

# Why a row was left open. "{rows}" stands for the number of such rows.
OUT_OF_TIME = "time ran out with {rows} rows still open"
_NOT_ATTACKED = "{rows} rows were not attacked"

# A margin this far below its bound, relative to its size, is not explained by rounding.
_BOUND_TOLERANCE = 1e-4

_Cell = TypeVar("_Cell", bound=np.generic)


class Bracket:
    """Each row's worst margin lies between a proved bound and the margin of its best attack.

    `offer` can only lower the upper end, and `prove` can only raise the lower end, which starts at
    minus infinity. A row is `open` until they meet. An attack that beats a bound shows that the
    solver's reading of the model is wrong, and so voids every bound.

    With `labels_only`, a row that the model gets wrong is `lost` and needs no more work. The
    model's `margins` then only guide the searches, and are NaN for rows that need no attack.

    Args:
        target: The model, and the budget that the attacks must keep to.
        labels_only: Whether the score depends on nothing but the predicted labels.
        only: The rows to attack. By default, all that can move and have weight.
        radii: For each row of the budget, a radius that is at most the budget's.
    """

    def __init__(
        self,
        target: Target,
        *,
        labels_only: bool,
        only: Indices | None = None,
        radii: Floats | None = None,
    ) -> None:
        budget = target.budget
        n_rows = len(budget.points)
        self.target = target
        self.labels_only = labels_only
        self.radii = radii
        self._can_move = target.can_move
        self._attacked = self._can_move & (budget.data.weight > 0)
        if only is not None:
            self._attacked &= flags_of(only, n_rows)
        self._points = budget.points.copy()
        # For each class, the least margin at which the model was seen to be right. `offer` saves a
        # call by not asking for the label of a point whose margin is above both this and 0.
        self._least_right_margin = np.full(target.n_classes, np.inf)
        if labels_only:
            self._lost = target.clean_predictions != target.truth
            self._margins = np.full(n_rows, np.nan)
            rows = np.flatnonzero(self._attacked & ~self._lost)
            self._margins[rows] = target.margins(rows, self._points[rows])
            self._note_right(rows, self._margins[rows])
        else:
            self._lost = np.zeros(n_rows, dtype=bool)
            self._margins = target.clean_margins.copy()
        self._forget_proofs()

    @property
    def points(self) -> Floats:
        """The best attack on each row."""
        return _read_only(self._points)

    @property
    def margins(self) -> Floats:
        """The model's margin at each of the `points`."""
        return _read_only(self._margins)

    @property
    def lost(self) -> Flags:
        """The rows on which the model is known to be wrong. All False unless `labels_only`."""
        return _read_only(self._lost)

    @property
    def lower(self) -> Floats:
        """For each row, a margin that no point within its budget goes below.

        A row that cannot move needs no solver: its lower end is its upper end.
        """
        return np.where(self._can_move, np.minimum(self._bounds, self.upper), self.upper)

    @property
    def upper(self) -> Floats:
        """The margin of each row's best attack, or with `labels_only` `RIGHT` or `WRONG`."""
        return np.where(self._lost, WRONG, RIGHT) if self.labels_only else self.margins

    @property
    def settled(self) -> Flags:
        """The rows on which no better attack exists."""
        return np.asarray(self._lost | ~self._can_move | (self._bounds >= self.upper))

    @property
    def open(self) -> Flags:
        """The rows under attack on which a better attack may exist."""
        return _read_only(self._attacked & ~self.settled)

    def open_rows(self) -> Indices:
        return np.flatnonzero(self.open)

    def proved_rows(self) -> Indices:
        """The attacked rows that are settled by a proved bound, and not by being lost."""
        return np.flatnonzero(self._attacked & self.settled & ~self._lost)

    @property
    def is_void(self) -> bool:
        """Whether the bounds were found to be false. If so, `prove` ignores new ones."""
        return self._is_void

    @property
    def finished(self) -> bool:
        """Whether no row is open because time ran out."""
        return not (self._why_open[self.open] == OUT_OF_TIME).any()

    @property
    def reason(self) -> str | None:
        """Why rows are still open, the commonest cause first. None if no row is."""
        counts = Counter(self._why_open[self.open].tolist())
        causes = [why.replace("{rows}", f"{count:,}") for why, count in counts.most_common()]
        return "; ".join(causes) or None

    def offer(
        self, rows: Indices, points: Floats, margins: Floats | None = None, *, ask: bool = False
    ) -> Floats:
        """Keep each point that is allowed and is a better attack than its row's best so far.

        Args:
            rows: The row of each point. A row may be offered several points.
            points: The attacks to try.
            margins: The model's margins at the points, if they are known already.
            ask: With `labels_only`, whether to ask the model for the label of every point. By
                default it is asked only about a row's new best point, if that has a low margin.

        Returns:
            The margins of all the points, whether or not they were kept.
        """
        if not len(rows):
            return np.zeros(0)
        if margins is None:
            margins = self.target.margins(rows, points)
        is_wanted = self._attacked[rows] & ~self._lost[rows]
        is_lower = is_wanted & (margins < self._margins[rows])
        lowest = self._lowest_allowed(rows, points, margins, is_lower)
        self._keep(rows[lowest], points[lowest], margins[lowest])
        if self.labels_only:
            if ask:
                asked = np.flatnonzero(is_wanted)
            else:
                classes = self.target.truth[rows[lowest]]
                doubtful_below = np.maximum(self._least_right_margin[classes], 0)
                asked = lowest[margins[lowest] <= doubtful_below]
            self._keep_wrong(rows[asked], points[asked], margins[asked])
        self._void_if_beaten(rows)
        return margins

    def prove(self, rows: Indices, bounds: Floats) -> None:
        """Record that no point of these rows' budgets has a margin below these bounds."""
        if not self._is_void:
            np.fmax.at(self._bounds, rows, bounds)
            self._void_if_beaten(rows)

    def void(self) -> None:
        """Forget every bound, since the solver's reading of the model is wrong."""
        self._forget_proofs()
        self._is_void = True

    def leave(self, reason: str, rows: Indices | None = None) -> None:
        """Record why these rows stay open. By default, the reason is for all the open rows."""
        self._why_open[self.open_rows() if rows is None else rows] = reason

    def trial(self, rows: Indices) -> Self:
        """A copy without bounds, in which a search attacks only these rows.

        Rows that are settled here are open again in the copy, unless they are lost. `merge` takes
        the copy's attacks back.
        """
        trial = copy.copy(self)
        trial._attacked = self._attacked & flags_of(rows, len(self._attacked))
        trial._points = self._points.copy()
        trial._margins = self._margins.copy()
        trial._lost = self._lost.copy()
        trial._forget_proofs()
        return trial

    def merge(self, trial: Self) -> None:
        """Keep the better attacks of a `trial`. The trial has checked that they are allowed."""
        is_better = trial._lost | (trial._margins < self._margins)
        rows = np.flatnonzero(is_better & ~self._lost)
        self._keep(rows, trial._points[rows], trial._margins[rows])
        self._lost[rows] = trial._lost[rows]
        self._void_if_beaten(rows)

    def _forget_proofs(self) -> None:
        self._bounds = np.full(len(self._points), -np.inf)
        self._why_open = np.full(len(self._points), _NOT_ATTACKED, dtype=object)
        self._is_void = False

    def _keep(self, rows: Indices, points: Floats, margins: Floats) -> None:
        self._points[rows] = points
        self._margins[rows] = margins

    def _keep_wrong(self, rows: Indices, points: Floats, margins: Floats) -> None:
        """Ask the model for these points' labels, and mark the rows that it gets wrong as lost."""
        is_wrong = self.target.fooled(rows, points)
        self._note_right(rows[~is_wrong], margins[~is_wrong])
        lowest = self._lowest_allowed(rows, points, margins, is_wrong)
        self._keep(rows[lowest], points[lowest], margins[lowest])
        self._lost[rows[lowest]] = True

    def _lowest_allowed(
        self, rows: Indices, points: Floats, margins: Floats, among: Flags
    ) -> Indices:
        """For each row that has one, the position of its allowed point of lowest margin.

        Only the points that `among` marks are checked against the budget, which keeps a search
        cheap.
        """
        places = np.flatnonzero(among)
        if len(places):
            places = places[self._allows(rows[places], points[places])]
        places = places[np.argsort(margins[places], kind="stable")]
        _, first_of_row = np.unique(rows[places], return_index=True)
        return places[first_of_row]

    def _allows(self, rows: Indices, points: Floats) -> Flags:
        """Which points are within the budget, and within their row's own radius if it has one."""
        geometry = self.target.budget.geometry
        is_allowed = geometry.allows(rows, points)
        if self.radii is not None:
            is_allowed &= geometry.least_radii(rows, points) <= self.radii[rows] * ROUNDING
        return is_allowed

    def _note_right(self, rows: Indices, margins: Floats) -> None:
        """Record that the model was right at these margins."""
        np.minimum.at(self._least_right_margin, self.target.truth[rows], margins)

    def _void_if_beaten(self, rows: Indices) -> None:
        """Void all the bounds if the attack on one of these rows goes below its bound."""
        rows = rows[self._bounds[rows] > -np.inf]
        if self.labels_only:
            is_beaten = self._lost[rows] & (self._bounds[rows] > WRONG)
        else:
            bounds = comparable(self._bounds[rows], self.target.response)
            reached = comparable(self._margins[rows], self.target.response)
            is_beaten = bounds - reached > _BOUND_TOLERANCE * np.maximum(np.abs(bounds), 1)
        if is_beaten.any():
            self.void()


def flags_of(rows: Indices, count: int) -> Flags:
    """A mask of length `count` that is True at these rows."""
    flags = np.zeros(count, dtype=bool)
    flags[rows] = True
    return flags


def _read_only(array: NDArray[_Cell]) -> NDArray[_Cell]:
    view = array.view()
    view.flags.writeable = False
    return view
