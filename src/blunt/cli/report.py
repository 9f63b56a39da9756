"""`blunt report`"""

import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

import blunt
from blunt.cli import console
from blunt.cli.budgets import BudgetOptions, Radius
from blunt.cli.loading import load
from blunt.cli.options import Balanced, DataFile, FileOptions, Json


def report(
    file: DataFile,
    limits: BudgetOptions,
    reading: FileOptions,
    output: Annotated[
        Path, Option("--output", "-o", metavar="OUT", help="Write the page to this .html file.")
    ] = Path("report.html"),
    radius: Radius = None,
    balanced: Balanced = False,
    compare: Annotated[
        bool, Option("--compare", help="Add the table of clean and adversarial training.")
    ] = False,
    random_state: Annotated[int, Option(min=0, help="Seeds the samples.")] = 0,
    as_json: Json = False,
) -> None:
    """Write one offline page on how fragile the data is.

    Without a radius it chooses its own, and unless told otherwise measures a table by linf in
    shares of each column's range, and images and embeddings by l2.
    """
    from blunt._runtime.atomic import check_target
    from blunt.reporting.page import Origin
    from blunt.reporting.study import usual_measure
    from blunt.reporting.verdict import verdict

    check_target(output, (".html", ".htm"), file)
    loaded = load(file, reading, limits, radius, sized=False, unsized_measure=usual_measure)
    table, notes = (
        loaded.table,
        [note for note in loaded.notes if note.startswith(("Read", "Ignored"))],
    )
    with console.progress_bar("Reporting"):
        found = blunt.report(
            table.X,
            table.y,
            loaded.budget,
            sample_weight=table.weight,
            balanced=balanced,
            compare=compare,
            random_state=random_state,
        )
        origin = Origin(
            title=file.name,
            again=shlex.join(["blunt", *sys.argv[1:]]),
            check=shlex.join(["blunt", "verify", "proof.npz", str(file)]),
            row_numbers=table.source,
            notes=notes,
            reading=loaded.reading.given(),
            dropped=table.ignored,
        )
        words = " ".join(verdict(found._findings, table.ignored))
        found = replace(found, verdict=words, _origin=origin)
        found.save(output)
    loaded.tell()
    console.show(as_json, console.figures_of(found), [found.verdict, f"Wrote {output}."])
