"""`blunt floor`"""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import blunt
from blunt.certificates.wording import ACTIONS_LEFT_OUT, down, floor_in_words, up
from blunt.cli import ceilings, console
from blunt.cli.budgets import BudgetOptions, Radius
from blunt.cli.loading import load
from blunt.cli.options import DataFile, FileOptions, FloorOptions, Json, MaxFpr, PosLabel
from blunt.cli.resources import ResourceOptions, TimeLimit

if TYPE_CHECKING:
    from blunt.io.table import Table

_HARDEST_SHOWN = 3


def floor(
    file: DataFile,
    budget_flags: BudgetOptions,
    floor_flags: FloorOptions,
    reading: FileOptions,
    resources: ResourceOptions,
    radius: Radius = None,
    proof: Annotated[
        Path | None, Option(metavar="OUT", help="Write the proof to an .npz file.")
    ] = None,
    margins: Annotated[
        Path | None, Option(metavar="OUT", help="Write each row's margin and partners to a .csv.")
    ] = None,
    time_limit: TimeLimit = None,
    max_fpr: MaxFpr = None,
    pos_label: PosLabel = None,
    as_json: Json = False,
) -> None:
    """Find the loss that no model can beat under a budget, with a proof."""
    from blunt._runtime.atomic import check_target
    from blunt.io.writers import write_margins

    ceilings.check_flags(max_fpr, pos_label)
    for target, suffix in ((proof, ".npz"), (margins, ".csv")):
        if target is not None:
            check_target(target, (suffix,), file)
    loaded = load(file, reading, budget_flags, radius, about_floor=True)
    table = loaded.table
    budget = loaded.budget
    with console.progress_bar("Finding the floor"), resources.connected() as resource_options:
        found = blunt.floor(
            table.X,
            table.y,
            budget,
            sample_weight=table.weight,
            time_limit=time_limit,
            **asdict(floor_flags),
            **resource_options,
        )

    if found.balanced:
        weighting = "balanced"
    elif table.weight is None:
        weighting = "equal"
    else:
        weighting = "custom"
    ceiling_figures, ceiling_lines = ceilings.recall_ceiling(
        found, list(table.class_sizes()), max_fpr, loaded.pos_label(pos_label)
    )
    figures = console.figures_of(found) | ceiling_figures
    summary = floor_in_words(found, weighting, table.ignored) + ceiling_lines
    summary += _tightness_lines(found, has_actions=bool(budget.actions))
    summary.append(f"The best constant model has {found.baseline:.6f}.")
    if found.loss == "zero-one":
        figures["population_bound"] = found.population_bound()
        summary.append(
            f"With 95% confidence the loss is at least {down(found.population_bound())} on the "
            "population, if the rows are independent and the budget was not tuned on them."
        )
    summary += _conflict_lines(found, table)
    if proof is not None:
        found._save(proof, loaded.reading.given())
        summary.append(f"Wrote the proof. Check it with: blunt verify {proof} {file}")
    if margins is not None:
        write_margins(margins, table, found.margins, found.pairs, found.mass)
        summary.append(f"Wrote each row's margin and partners to {margins}.")
    loaded.print_notes()
    console.show(as_json, figures, summary)


def _tightness_lines(found: "blunt.Floor", *, has_actions: bool) -> list[str]:
    """Say whether some model reaches the floor."""
    lines = []
    if not found.converged:
        lines.append(
            f"Not converged: time ran out with the floor between that and {up(found.upper)}."
        )
    elif found.tight:
        lines.append(f"That is tight: some model reaches {up(found.upper)}.")
    elif not has_actions:
        lines.append("This is a lower bound only: the best model's loss may be higher still.")
    if has_actions:
        lines.append(f"That is not tight. {ACTIONS_LEFT_OUT}")
    return lines


def _conflict_lines(found: "blunt.Floor", table: "Table") -> list[str]:
    """Say how many rows are in conflict, and name those with the lowest margins."""
    import numpy as np

    if not found.converged:
        return []
    rows = np.unique(found.pairs)
    if len(rows) == 0:
        return ["No two rows conflict at this budget; `blunt curve` finds the first that do."]
    hardest = rows[np.argsort(found.margins[rows], kind="stable")[:_HARDEST_SHOWN]]
    examples = ", ".join(
        f"{table.source[row]} (against {table.source[found.partners(row)[0]]})" for row in hardest
    )
    return [f"{len(rows):,} rows are in conflict. The hardest, counting from 0: {examples}."]
