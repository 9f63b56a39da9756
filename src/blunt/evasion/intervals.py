"""The attack under derived columns: proofs from a looser budget, then a search in the real one."""

from collections.abc import Callable
from typing import Any

from blunt.budgets.loosening import loosened
from blunt.evasion.bracket import Bracket
from blunt.evasion.effort import Effort
from blunt.evasion.searches import search
from blunt.evasion.target import Target

_LOOSE = (
    "{rows} rows held against the search, but not against all that a derived column's range allows"
)
_BEATEN = "a search beat the range that was worked out for a derived column"


def run(bracket: Bracket, effort: Effort, prepare: Callable[[Target], Any]) -> Any:
    """Returns the model, as it was prepared for the looser budget."""
    budget = bracket.target.budget
    rows = bracket.open_rows()
    prepared = prepare(bracket.target.within(loosened(budget)))
    loose = prepared.solve(rows)
    bracket.offer(rows, budget.geometry.project(rows, loose.points[rows]), ask=True)
    search.run(None, bracket, effort)
    if not prepared.proves:
        prepared.method = "search"
        bracket.leave(loose.reason or "a search proves nothing")
        return prepared
    bracket.prove(rows, loose.lower[rows])
    bracket.leave(_BEATEN if bracket.is_void else _LOOSE)
    return prepared
