"""`blunt curve`"""

import math
from dataclasses import asdict
from typing import Annotated

from typer import Option

import blunt
from blunt.certificates.wording import ACTIONS_LEFT_OUT, blind_to, down, up
from blunt.cli import console
from blunt.cli.budgets import BudgetOptions
from blunt.cli.loading import load
from blunt.cli.options import DataFile, FileOptions, FloorOptions, Json, numbers
from blunt.cli.resources import ResourceOptions


def curve(
    file: DataFile,
    radii: Annotated[
        str, Option("--budgets", metavar="R,R,...", help="Find the floor at each of these radii.")
    ],
    budget_flags: BudgetOptions,
    floor_flags: FloorOptions,
    reading: FileOptions,
    resources: ResourceOptions,
    epsilon: Annotated[
        float | None,
        Option(
            help="Also find the radius from which the floor is within this share of its highest "
            "value."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Find the floor at several radii, and the radius at which the classes first touch."""
    loaded = load(file, reading, budget_flags, None, sized=False, about_floor=True)
    table = loaded.table
    budgets = loaded.budgets_at(numbers("--budgets", radii))
    with console.progress_bar("Finding the floors"), resources.connected() as resource_options:
        found = blunt.floor_curve(
            table.X,
            table.y,
            budgets,
            epsilon=epsilon,
            sample_weight=table.weight,
            **asdict(floor_flags),
            **resource_options,
        )
    summary = [f"{'radius':>10}  {'lower':>8}  {'upper':>8}  ({floor_flags.loss} loss)"]
    summary += [
        f"{radius:10.6g}  {down(each.lower)}  {up(each.upper)}"
        for radius, each in zip(found.radii, found.floors, strict=True)
    ]
    if ignored := loaded.ignored:
        summary.append(f"These hold for a model{blind_to(ignored)}.")
    if found.touch_radius < math.inf:
        summary.append(f"The classes first touch at radius {found.touch_radius:.6g}.")
    else:
        summary.append("The classes never touch.")
    summary.append(f"No radius takes the floor above about {found.limit:.4f}.")
    if epsilon is not None:
        summary.append(
            f"It is within {100 * epsilon:g}% of that from radius {found.epsilon_radius:.4g} on."
        )
    if loaded.budget.actions:
        summary.append(ACTIONS_LEFT_OUT)
    loaded.print_notes()
    console.show(as_json, console.figures_of(found), summary)
