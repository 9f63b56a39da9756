"""Narrows each row's evasion cost: the least radius at which the model is fooled on it."""

import numpy as np

from blunt._runtime import execution, progress
from blunt._types import Flags, Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.evasion import by_members
from blunt.evasion.evaluation import Evaluation
from blunt.evasion.shrinking import changes_few_cells, shrunk, without_needless_changes

# A row is settled when it is proved safe this far below its cheapest attack, as a share of that.
_REAL_GAP = 0.009  # this keeps the upper end within 1% of the lower
_WHOLE_GAP = 1e-9  # two spends in whole steps that are closer than this differ only by rounding
# Any move at all fools a row on the boundary, so narrowing stops once its cost is this small.
_NEGLIGIBLE_COST = 1e-30
# A solve that reaches its limit on nodes is the slowest kind, so a row gets only this many.
_MOST_UNSOLVED = 2
# A model without a solver is searched again at smaller radii. These were chosen by hand.
_SEARCH_ROUNDS = 8
_SEARCH_BELOW = 0.95  # a round's radius, as a share of a cost that it tries to beat
_SEARCH_EFFORT = 0.25  # a round's share of the usual queries

_BEATEN = "an attack cost less than the model as it was read allows, so that reading is wrong"


class CheapestAttacks:
    """For each row, the cheapest attack so far and the largest radius at which it is proved safe.

    Attributes:
        points: The cheapest attacks. A row that has none stays where it is.
        upper: The radius of each attack. It is 0 for a row that the model misses anyway, and
            infinite for a row that has no attack.
        safe_up_to: No attack within this radius fools the row. Minus infinity if none is proved.
    """

    def __init__(self, evaluation: Evaluation) -> None:
        """Start from the attacks and the proofs at the cap, which is the budget's radius."""
        self._evaluation = evaluation
        budget = evaluation.target.budget
        self._budget = budget
        self._gap = _WHOLE_GAP if _spends_in_steps(budget) else _REAL_GAP
        self.points = budget.points.copy()
        self.upper = np.where(evaluation.status == "missed", 0.0, np.inf)
        self.safe_up_to = np.where(evaluation.status == "safe", budget.radius, -np.inf)
        self._is_attacked = evaluation.target.can_move & (budget.data.weight > 0)
        # For each row, the least radius at which it was neither fooled nor proved safe.
        self._unsolved_at = np.where(evaluation.status == "open", budget.radius, np.inf)
        self._times_unsolved = np.zeros(len(self.upper), dtype=np.int64)
        if evaluation.prepared.proves and not len(budget.with_radius(0.0).columns):
            # Nothing changes for free, so a row that is right is safe at a radius of 0.
            self.safe_up_to[(self.upper > 0) & (self.safe_up_to < 0)] = 0.0
        fooled = np.flatnonzero(evaluation.status == "fooled")
        self._shrink_and_record(fooled, evaluation.bracket.points[fooled])

    @property
    def unsettled(self) -> Flags:
        """The attacked rows whose two ends are further apart than promised."""
        is_narrow = self.safe_up_to >= self._lowest_in_gap(self.upper)
        is_beyond_cap = self.safe_up_to >= self._budget.radius
        is_negligible = self.upper <= _NEGLIGIBLE_COST
        return np.asarray(self._is_attacked & ~(is_narrow | is_beyond_cap | is_negligible))

    def narrow(self) -> None:
        """Bring the two ends together, as far as the model and the time allow."""
        prepared = self._evaluation.prepared
        if prepared.method == by_members.METHOD:  # solving each member alone finds few attacks
            self._search_below()
        if prepared.proves:
            self._solve_below()
        if not prepared.proves:  # solving may just have shown the description to be wrong
            self.safe_up_to[self._is_attacked] = -np.inf
            self._search_below()
        rows = np.flatnonzero(np.isfinite(self.upper) & (self._evaluation.status != "missed"))
        if changes_few_cells(self._budget):
            simplest = without_needless_changes(self._evaluation.target, rows, self.points[rows])
            self._record(rows, simplest)
        if self._gap == _WHOLE_GAP:
            # No spend lies between an attack's and the radius just below it.
            is_exact = self.safe_up_to[rows] >= self._lowest_in_gap(self.upper[rows])
            self.safe_up_to[rows[is_exact]] = self.upper[rows[is_exact]]

    def _solve_below(self) -> None:
        """Alternate a solve just below the cheapest attack, which can settle a row, with bisection.

        Proofs near a row's true cost are the slow ones. Each attack is shrunk as far as its
        direction allows, so the first solve just below it is often the last.
        """
        bisects = np.zeros(len(self.upper), dtype=bool)  # whether a row's next solve is a bisection
        total = max(int(self.unsettled.sum()), 1)
        while self._evaluation.prepared.proves and execution.current().seconds_left():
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
        """The rows whose lower end another solve could raise, and that have tries left."""
        has_tries_left = self._times_unsolved < _MOST_UNSOLVED
        has_cost = self.upper > _NEGLIGIBLE_COST
        is_below_cap = self.safe_up_to < self._budget.radius
        rows = np.flatnonzero(self._is_attacked & has_tries_left & has_cost & is_below_cap)
        return rows[self.safe_up_to[rows] < self._just_below(self._upper_or_cap(rows))]

    def _upper_or_cap(self, rows: Indices) -> Floats:
        return np.minimum(self.upper[rows], self._budget.radius)

    def _next_radii(self, rows: Indices, bisects: Flags) -> Floats:
        """The radius of each row's next solve: just below its upper end, or halfway there.

        A row goes halfway if it `bisects`, if it has no attack, or if the solver has already given
        up on it at the higher radius or below.
        """
        safe = self.safe_up_to[rows]
        upper = self.upper[rows]
        unsolved_at = self._unsolved_at[rows]
        just_below = self._just_below(self._upper_or_cap(rows))
        low = np.maximum(safe, 0)
        high = np.minimum(upper, unsolved_at)
        halfway = np.minimum((low + high) / 2, just_below)
        if self._budget.norm_name == "l0":
            halfway = np.floor(halfway)
        is_halved = (bisects & (halfway > safe)) | (unsolved_at <= just_below) | np.isinf(upper)
        radii = np.where(is_halved, halfway, just_below)
        # Halving never reaches 0, where a row may be fooled by changes that are free.
        return np.where(bisects & (safe < 0), 0.0, radii)

    def _lowest_in_gap(self, upper: Floats) -> Floats:
        """For attacks of these costs, the least radii at which a proof settles their rows."""
        return upper - 1 if self._budget.norm_name == "l0" else upper * (1 - self._gap)

    def _just_below(self, upper: Floats) -> Floats:
        """For attacks of these costs, the radii at which to try the proofs that settle them."""
        lowest = self._lowest_in_gap(upper)
        if self._gap == _WHOLE_GAP:
            return lowest
        # If the gap holds a number of two significant digits, we take that. The score at a round
        # radius is then exact.
        unit = 10 ** (np.floor(np.log10(np.maximum(upper, _NEGLIGIBLE_COST))) - 1)
        rounded = np.array([float(f"{each:.2g}") for each in np.ceil(lowest / unit) * unit])
        is_in_gap = (lowest <= rounded) & (rounded < upper * (1 - _WHOLE_GAP))
        return np.where(is_in_gap, rounded, lowest)

    def _solve_at(self, rows: Indices, radii: Floats) -> Flags:
        """Solve each row at its own radius, update its two ends, and return which were fooled."""
        every_radius = np.full(len(self.upper), self._budget.radius)
        every_radius[rows] = radii
        bracket = self._evaluation.solve(rows, radii=every_radius)
        is_lost = bracket.lost[rows]
        is_open = bracket.open[rows]
        is_safe = ~is_lost & ~is_open
        self.safe_up_to[rows[is_safe]] = radii[is_safe]
        self._unsolved_at[rows[is_open]] = radii[is_open]
        self._times_unsolved[rows[is_open]] += 1
        self._shrink_and_record(rows[is_lost], bracket.points[rows[is_lost]])
        return is_lost

    def _search_below(self) -> None:
        """Search again at falling radii. A row drops out once a search fails on it."""
        evaluation = self._evaluation
        fooled = np.flatnonzero(evaluation.status == "fooled")
        # These rows were first fooled by the search that followed a voided proof.
        newly_fooled = fooled[np.isinf(self.upper[fooled])]
        self._shrink_and_record(newly_fooled, evaluation.bracket.points[newly_fooled])
        active = fooled[self.upper[fooled] > 0]
        queries = max(int(_SEARCH_EFFORT * evaluation.options.queries), 1)
        for done in range(_SEARCH_ROUNDS):
            if not len(active) or not execution.current().seconds_left():
                return
            # Each round takes in an equal share of the rows that are left, the dearest first.
            cost_to_beat = np.quantile(
                self.upper[active], 1 - 1 / (_SEARCH_ROUNDS - done), method="lower"
            )
            radius = _SEARCH_BELOW * float(cost_to_beat)
            if self._budget.norm_name == "l0":
                radius = float(np.floor(radius))
            rows = active[self.upper[active] > radius]
            with progress.part("searching for cheaper attacks", done, _SEARCH_ROUNDS):
                bracket = evaluation.solve(
                    rows, radius=radius, hints=self.points[rows], queries=queries
                )
            lost = rows[bracket.lost[rows]]
            self._shrink_and_record(lost, bracket.points[lost])
            held = rows[~bracket.lost[rows]]
            if radius > 0:
                self._try_longer_moves(held, bracket.points[held], self.upper[held] / radius)
            active = np.setdiff1d(active, held)
            active = active[self.upper[active] > 0]

    def _try_longer_moves(self, rows: Indices, points: Floats, factors: Floats) -> None:
        """Lengthen the moves of failed attacks by these factors, and keep those that then work.

        A search that only just fails has often found a good direction.
        """
        if not len(rows):
            return
        origin = self._budget.points[rows]
        longer = origin + factors[:, None] * (points - origin)
        longer = np.where(self._budget.data.text | np.isnan(longer), points, longer)
        longer = self._budget.geometry.project(rows, longer)
        fools = self._evaluation.target.fooled(rows, longer)
        self._shrink_and_record(rows[fools], longer[fools])

    def _shrink_and_record(self, rows: Indices, points: Floats) -> None:
        """Shrink these points, which fool the model, and keep them if they are the cheapest."""
        self._record(rows, shrunk(self._evaluation.target, rows, points))

    def _record(self, rows: Indices, points: Floats) -> None:
        """Keep each attack that costs no more than its row's best so far.

        An attack that costs less than a radius that was proved safe voids all the proofs.
        """
        spent = self._budget.geometry.least_radii(rows, points)
        spent = np.minimum(spent, self._budget.radius)  # an allowed point is over only by rounding
        is_cheapest = spent <= self.upper[rows]
        self.points[rows[is_cheapest]] = points[is_cheapest]
        self.upper[rows[is_cheapest]] = spent[is_cheapest]
        if (spent < self.safe_up_to[rows] * (1 - _WHOLE_GAP)).any():
            self._evaluation.distrust(_BEATEN)
            self.safe_up_to[self._is_attacked] = -np.inf


def _spends_in_steps(budget: FittedBudget) -> bool:
    """Whether costs take only separate values, since no real number is paid for by the unit."""
    is_metered = budget.costs.is_metered if budget.is_priced else budget.moving
    is_real = is_metered & ~budget.integer & ~budget.data.text
    return not is_real[budget.columns].any()
