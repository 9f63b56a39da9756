"""`blunt curve`"""

from dataclasses import asdict
from typing import Annotated

from typer import Option

import blunt
from blunt.cli import console
from blunt.cli.options import BudgetOptions, DataFile, FileOptions, FloorOptions, Json, numbers
from blunt.cli.wording import down, up


def curve(
    file: DataFile,
    radii: Annotated[str, Option("--budgets", metavar="R,R,...", help="The radii to try.")],
    limits: BudgetOptions,
    terms: FloorOptions,
    reading: FileOptions,
    epsilon: Annotated[
        float | None, Option(help="Find the radius that brings the floor this near its limit.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Find the floor at several radii, and the radius at which the classes first touch."""
    from blunt.tables.files import read_table

    budgets = [limits.build(radius) for radius in numbers("--budgets", radii)]
    table = read_table(file, reading.build())
    with console.progress_bar("Finding the floors"):
        found = blunt.floor_curve(
            table.X, table.y, budgets, epsilon=epsilon, sample_weight=table.weight, **asdict(terms)
        )
    summary = [f"{'radius':>10}  {'lower':>8}  {'upper':>8}  ({terms.loss} loss)"]
    summary += [
        f"{each.budget.radius:10.6g}  {down(each.lower)}  {up(each.upper)}" for each in found.floors
    ]
    summary.append(f"The classes first touch at radius {found.touch_radius:.6g}.")
    summary.append(f"No radius takes the floor above {found.limit:.6f}.")
    if epsilon is not None:
        summary.append(
            f"It is within {100 * epsilon:g}% of that from radius {found.epsilon_radius:.4g} on."
        )
    console.note_reading(file, table)
    console.show(as_json, console.figures_of(found), summary)
