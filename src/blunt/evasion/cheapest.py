"""Narrows each row's evasion cost: the least radius at which the model is fooled on it."""

import numpy as np

from blunt._runtime import execution, progress
from blunt._types import Flags, Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.evasion import by_members
from blunt.evasion.evaluation import Evaluation
from blunt.evasion.shrinking import changes_few_cells, shrunk, without_needless_changes

# A row is settled when it is proved safe this far below its cheapest attack, as a share of that.
_REAL_GAP = 0.009  # which keeps the upper end within 1% of the lower
_WHOLE_GAP = 1e-9  # two spends in whole steps that are closer than this differ only by rounding
_NEXT_TO_NOTHING = 1e-30  # a row on the boundary is fooled by any move, so its cost has no least
# A solve that reaches its limit is the dearest kind, so a row gets only so many.
_MOST_UNSOLVED = 2
# For a model without a solver, chosen by hand: searches at smaller radii, with part of the effort.
_RUNGS = 8
_RUNG_BELOW = 0.95
_RUNG_EFFORT = 0.25

_BEATEN = "an attack cost less than the model as it was read allows, so that reading is wrong"


class CheapestAttacks:
    """For each row, the cheapest attack so far and the largest radius at which it is proved safe.

    Attributes:
        points: The cheapest attacks. A row that has none stays where it is.
        upper: Their radii: 0 for a row that the model misses anyway, and infinite for none.
        safe_up_to: No attack within this radius fools the row. Minus infinity if none is proved.
    """

    def __init__(self, found: Evaluation) -> None:
        """Start from the attacks and the proofs at the cap, which is the budget's radius."""
        self._found = found
        self._budget = budget = found.target.budget
        self._gap = _WHOLE_GAP if _spends_in_steps(budget) else _REAL_GAP
        self.points = budget.points.copy()
        self.upper = np.where(found.status == "missed", 0.0, np.inf)
        self.safe_up_to = np.where(found.status == "safe", budget.radius, -np.inf)
        self._is_attacked = found.target.can_move & (budget.data.weight > 0)
        self._unsolved_at = np.where(found.status == "open", budget.radius, np.inf)
        self._times_unsolved = np.zeros(len(self.upper), dtype=np.int64)
        if found.prepared.proves and not len(budget.with_radius(0.0).columns):
            # Nothing changes for free, so a row that is right is safe at a radius of 0.
            self.safe_up_to[(self.upper > 0) & (self.safe_up_to < 0)] = 0.0
        fooled = np.flatnonzero(found.status == "fooled")
        self._keep(fooled, found.bracket.points[fooled])

    @property
    def unsettled(self) -> Flags:
        """The attacked rows whose two ends are further apart than promised."""
        is_narrow = self.safe_up_to >= self._lowest_in_gap(self.upper)
        is_beyond_cap = self.safe_up_to >= self._budget.radius
        return np.asarray(
            self._is_attacked & ~(is_narrow | is_beyond_cap | (self.upper <= _NEXT_TO_NOTHING))
        )

    def narrow(self) -> None:
        """Bring the two ends together, as far as the model and the time allow."""
        if self._found.prepared.method == by_members.METHOD:  # its bounds find few attacks
            self._search_below()
        if self._found.prepared.proves:
            self._solve_below()
        if not self._found.prepared.proves:
            self.safe_up_to[self._is_attacked] = -np.inf
            self._search_below()
        rows = np.flatnonzero(np.isfinite(self.upper) & (self._found.status != "missed"))
        if changes_few_cells(self._budget):
            simplest = without_needless_changes(self._found.target, rows, self.points[rows])
            self._record(rows, simplest)
        if self._gap == _WHOLE_GAP:
            # No spend lies between an attack's and the radius just below it.
            is_exact = self.safe_up_to[rows] >= self._lowest_in_gap(self.upper[rows])
            self.safe_up_to[rows[is_exact]] = self.upper[rows[is_exact]]

    def _solve_below(self) -> None:
        """Alternate a solve just below the cheapest attack, which can settle a row, with bisection.

        Proofs near a row's true cost are the dear ones. An attack is shrunk until it is the
        cheapest of its kind, so the first solve just below it is often the last.
        """
        bisects = np.zeros(len(self.upper), dtype=bool)
        total = max(int(self.unsettled.sum()), 1)
        while self._found.prepared.proves and execution.current().seconds_left():
            rows = self._rows_to_solve()
            radii = self._next_radii(rows, bisects[rows])
            known_above = np.minimum(self.upper, self._unsolved_at)[rows]
            is_new = (self.safe_up_to[rows] < radii) & (radii < known_above)
            rows = rows[is_new]
            radii = radii[is_new]
            if not len(rows):
                return
            with progress.part("narrowing the costs", max(total - len(rows), 0), total):
                was_fooled = self._solve_at(rows, radii)
            bisects[rows] = was_fooled & ~bisects[rows]

    def _rows_to_solve(self) -> Indices:
        is_worth_it = self._is_attacked & (self._times_unsolved < _MOST_UNSOLVED)
        rows = np.flatnonzero(
            is_worth_it & (self.upper > _NEXT_TO_NOTHING) & (self.safe_up_to < self._budget.radius)
        )
        return rows[self.safe_up_to[rows] < self._just_below(self._upper_or_cap(rows))]

    def _upper_or_cap(self, rows: Indices) -> Floats:
        return np.minimum(self.upper[rows], self._budget.radius)

    def _next_radii(self, rows: Indices, bisects: Flags) -> Floats:
        safe = self.safe_up_to[rows]
        upper = self.upper[rows]
        unsolved_at = self._unsolved_at[rows]
        just_below = self._just_below(self._upper_or_cap(rows))
        halfway = np.minimum((np.maximum(safe, 0) + np.minimum(upper, unsolved_at)) / 2, just_below)
        if self._budget.norm_name == "l0":
            halfway = np.floor(halfway)
        is_halved = (bisects & (halfway > safe)) | (unsolved_at <= just_below) | np.isinf(upper)
        radii = np.where(is_halved, halfway, just_below)
        # Halving never reaches 0, where a row may be fooled by changes that are free.
        return np.where(bisects & (safe < 0), 0.0, radii)

    def _lowest_in_gap(self, upper: Floats) -> Floats:
        """The least radii at which a proof settles the rows."""
        return upper - 1 if self._budget.norm_name == "l0" else upper * (1 - self._gap)

    def _just_below(self, upper: Floats) -> Floats:
        lowest = self._lowest_in_gap(upper)
        if self._gap == _WHOLE_GAP:
            return lowest
        # A number of two digits in the gap is taken instead, so that round sums score exactly.
        unit = 10 ** (np.floor(np.log10(np.maximum(upper, _NEXT_TO_NOTHING))) - 1)
        rounded = np.array([float(f"{each:.2g}") for each in np.ceil(lowest / unit) * unit])
        is_in_gap = (lowest <= rounded) & (rounded < upper * (1 - _WHOLE_GAP))
        return np.where(is_in_gap, rounded, lowest)

    def _solve_at(self, rows: Indices, radii: Floats) -> Flags:
        """Returns which of the rows were fooled."""
        every_radius = np.full(len(self.upper), self._budget.radius)
        every_radius[rows] = radii
        bracket = self._found.solve(rows, radii=every_radius)
        is_lost = bracket.lost[rows]
        is_open = bracket.open[rows]
        is_safe = ~is_lost & ~is_open
        self.safe_up_to[rows[is_safe]] = radii[is_safe]
        self._unsolved_at[rows[is_open]] = radii[is_open]
        self._times_unsolved[rows[is_open]] += 1
        self._keep(rows[is_lost], bracket.points[rows[is_lost]])
        return is_lost

    def _search_below(self) -> None:
        """Search again at falling radii. A row leaves once it holds at one."""
        found = self._found
        fooled = np.flatnonzero(found.status == "fooled")
        unknown = fooled[np.isinf(self.upper[fooled])]  # lost only after a proof was voided
        self._keep(unknown, found.bracket.points[unknown])
        active = fooled[self.upper[fooled] > 0]
        queries = max(int(_RUNG_EFFORT * found.options.queries), 1)
        for rung in range(_RUNGS):
            if not len(active) or not execution.current().seconds_left():
                return
            # Each rung takes in an equal share of the rows that are left, the dearest first.
            dear = np.quantile(self.upper[active], 1 - 1 / (_RUNGS - rung), method="lower")
            radius = _RUNG_BELOW * float(dear)
            if self._budget.norm_name == "l0":
                radius = float(np.floor(radius))
            rows = active[self.upper[active] > radius]
            with progress.part("searching for cheaper attacks", rung, _RUNGS):
                bracket = found.solve(rows, radius=radius, hints=self.points[rows], queries=queries)
            lost = rows[bracket.lost[rows]]
            self._keep(lost, bracket.points[lost])
            held = rows[~bracket.lost[rows]]
            if radius > 0:
                self._go_further(held, bracket.points[held], self.upper[held] / radius)
            active = np.setdiff1d(active, held)
            active = active[self.upper[active] > 0]

    def _go_further(self, rows: Indices, points: Floats, factors: Floats) -> None:
        """A search that just fails has found a good direction, in which a longer move may work."""
        if not len(rows):
            return
        origin = self._budget.points[rows]
        longer = origin + factors[:, None] * (points - origin)
        longer = np.where(self._budget.data.text | np.isnan(longer), points, longer)
        longer = self._budget.geometry.project(rows, longer)
        fools = self._found.target.fooled(rows, longer)
        self._keep(rows[fools], longer[fools])

    def _keep(self, rows: Indices, points: Floats) -> None:
        """Shrink these points, which fool the model, and keep them if they are the cheapest."""
        self._record(rows, shrunk(self._found.target, rows, points))

    def _record(self, rows: Indices, points: Floats) -> None:
        spent = self._budget.geometry.least_radii(rows, points)
        spent = np.minimum(spent, self._budget.radius)  # an allowed point is over only by rounding
        is_cheapest = spent <= self.upper[rows]
        self.points[rows[is_cheapest]] = points[is_cheapest]
        self.upper[rows[is_cheapest]] = spent[is_cheapest]
        if (spent < self.safe_up_to[rows] * (1 - _WHOLE_GAP)).any():
            self._found.distrust(_BEATEN)
            self.safe_up_to[self._is_attacked] = -np.inf


def _spends_in_steps(budget: FittedBudget) -> bool:
    """Whether a row can spend only certain sums, since all that it pays by the unit is whole."""
    is_metered = budget.costs.is_metered if budget.is_priced else budget.moving
    is_real = is_metered & ~budget.integer & ~budget.data.text
    return not is_real[budget.columns].any()
