"""`blunt attack`"""

import math
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

import blunt
from blunt.cli import console
from blunt.cli.options import BudgetOptions, DataFile, FileOptions, Json


def attack(
    file: DataFile,
    limits: BudgetOptions,
    reading: FileOptions,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="OUT", help="Write the moved rows to a .csv or .npz."),
    ] = None,
    split: Annotated[
        bool, Option("--split", help="Write a weighted copy of a row for each partner.")
    ] = False,
    tol: Annotated[float, Option(help="The relative duality gap to reach.")] = 1e-6,
    as_json: Json = False,
) -> None:
    """Move each row within a budget so that two classes come as close as they can."""
    from blunt.tables.atomic import check_target
    from blunt.tables.files import WRITABLE, read_table, write_table

    budget, adversary = limits.build(), blunt.Monge(split=split, tol=tol)
    if output is not None:
        check_target(output, WRITABLE, file)
    table = read_table(file, reading.build())
    X, y, weight = table.X, table.y, table.weight
    with console.progress_bar("Attacking"):
        moved = blunt.attack(X, y, budget, adversary=adversary, sample_weight=weight)
    with console.progress_bar("Measuring the clean distance"):
        before = blunt.wasserstein(X, y, sample_weight=weight, scale=budget.scale, tol=tol)

    after = math.sqrt(moved.cost)
    figures = {
        "cost": moved.cost,
        "cost_bound": moved.cost_bound,
        "largest_move": moved.largest_move,
        "distance_before": before,
        "distance_after": after,
    }
    closer = f" ({max(0, 1 - after / before):.1%} closer)" if before > 0 else ""
    summary = [
        f"Distance between the classes (W2): {before:.6g} before, {after:.6g} after{closer}.",
        _how_near(moved, tol, split),
        f"Largest move: {moved.largest_move:.6g}, within {console.budget_in_words(budget)}.",
    ]
    if output is not None:
        result = table.take(moved.source, moved.X)
        if split:
            result = replace(result, weight=moved.weight)
        write_table(output, result, with_source=split)
        summary.append(f"Wrote {len(moved.source):,} rows to {output}.")
    console.note_reading(file, table)
    console.show(as_json, figures, summary)


def _how_near(moved: "blunt.Attack", tol: float, split: bool) -> str:
    least = f"no data set within the budget gets below {math.sqrt(moved.cost_bound):.6g}"
    if moved.cost - moved.cost_bound <= min(2 * tol, 1e-4) * moved.cost:
        return f"That is the optimum: {least}."
    room = 1 - math.sqrt(moved.cost_bound / moved.cost)
    remedy = "a smaller --tol" if split else "--split"
    return f"At most {100 * room:.3g}% more could be gained: {least} ({remedy} reaches it)."
