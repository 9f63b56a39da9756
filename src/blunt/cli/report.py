"""`blunt report`"""

import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

import blunt
from blunt.cli import console, loading
from blunt.cli.budgets import BudgetOptions, Radius
from blunt.cli.loading import ModelClasses, load, open_model
from blunt.cli.options import Balanced, DataFile, FileOptions, Json, MaxFpr, PosLabel
from blunt.cli.resources import TimeLimit


def report(
    file: DataFile,
    limits: BudgetOptions,
    reading: FileOptions,
    output: Annotated[
        Path, Option("--output", "-o", metavar="OUT", help="Write the page to this .html file.")
    ] = Path("report.html"),
    radius: Radius = None,
    model_file: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="A saved model, as for `blunt score`.")
    ] = None,
    trust: Annotated[bool, Option("--trust", help="Open a model file that can run code.")] = False,
    model_classes: ModelClasses = None,
    max_fpr: MaxFpr = None,
    pos_label: PosLabel = None,
    balanced: Balanced = False,
    compare: Annotated[
        bool, Option("--compare", help="Add the table of clean and adversarial training.")
    ] = False,
    time_limit: TimeLimit = None,
    random_state: Annotated[int, Option(min=0, help="Seeds the samples.")] = 0,
    as_json: Json = False,
) -> None:
    """Write one offline page on what a model keeps under attack, and what to do about it.

    Without a radius it chooses its own. Unless told otherwise, it then measures a table by linf in
    shares of each column's range, 0/1 columns by l0, and images and embeddings by l2.
    """
    from blunt._runtime.atomic import check_target
    from blunt.cli.steps import CommandSteps
    from blunt.reporting.choices import choose
    from blunt.reporting.page import Origin, next_step
    from blunt.reporting.study import usual_measure
    from blunt.reporting.verdict import verdict

    check_target(output, (".html", ".htm"), file)
    if model_file is None and (trust or model_classes is not None):
        flag = "--trust" if trust else "--model-classes"
        raise ValueError(f"{flag} is for --model; add that, or leave it out")
    model = None if model_file is None else open_model(model_file, trust, model_classes)
    if max_fpr is not None:
        pos_label = loading.pos_label(pos_label, reading)
    loaded = load(
        file,
        reading,
        limits,
        radius,
        sized=False,
        about_floor=True,
        unsized_measure=usual_measure,
        model=model,
        in_effect=lambda fitted: choose(fitted, max_fpr, pos_label).budget,
    )
    table = loaded.table
    notes = [note for note in loaded.notes if note.startswith(("Read", "Ignored", "The model"))]
    with console.progress_bar("Reporting"):
        found = blunt.report(
            table.X,
            table.y,
            loaded.budget,
            model=loaded.model,
            max_fpr=max_fpr,
            pos_label=pos_label,
            sample_weight=table.weight,
            balanced=balanced,
            compare=compare,
            time_limit=time_limit,
            random_state=random_state,
        )
        terms = {
            "model": model_file,
            "trust": trust or None,
            "model_classes": model_classes,
            "max_fpr": max_fpr,
            "pos_label": pos_label,
            "balanced": balanced or None,
        }
        ids = found._choices.ids
        chosen = found._choices.notes
        origin = Origin(
            title=file.name,
            again=shlex.join(["blunt", *sys.argv[1:]]),
            steps=CommandSteps(
                file, loaded.reading.given(), limits.given() | {"budget": radius}, terms, ids
            ),
            choices=chosen,
            row_numbers=table.source,
            notes=notes,
            reading=loaded.reading.given(),
            dropped=table.ignored,
        )
        words = " ".join(verdict(found._findings, table.ignored))
        found = replace(found, verdict=words, _origin=origin)
        found.save(output)
    loaded.notes += chosen
    loaded.tell()
    words, command = next_step(found._findings, origin)
    summary = [*verdict(found._findings, table.ignored), words, command, f"Wrote {output}."]
    console.show(as_json, console.figures_of(found) | {"next_step": command}, summary)
