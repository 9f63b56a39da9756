"""`blunt report`"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from blunt._messages import flag_for
from blunt.cli import console, loading
from blunt.cli.budgets import BudgetOptions, Radius
from blunt.cli.loading import Loaded, ModelClasses, load, open_model
from blunt.cli.options import (
    Balanced,
    DataFile,
    FileOptions,
    Json,
    MaxFpr,
    PosLabel,
    text_option,
)
from blunt.cli.resources import TimeLimit
from blunt.cli.scoring import By, Trust

if TYPE_CHECKING:
    from blunt.io.table import Table
    from blunt.reporting.question import Baseline


def report(
    file: DataFile,
    budget_flags: BudgetOptions,
    reading: FileOptions,
    output: Annotated[
        Path, Option("--output", "-o", metavar="OUT", help="Write the page to this .html file.")
    ] = Path("report.html"),
    radius: Radius = None,
    model_file: Annotated[
        Path | None,
        Option(
            "--model",
            metavar="MODEL",
            help="Report on this saved model. By default an ordinary model is trained.",
        ),
    ] = None,
    baseline: Annotated[
        Path | None, text_option("MODEL", "Compare --model with this one, on the same rows.")
    ] = None,
    by: By = None,
    trust: Trust = False,
    model_classes: ModelClasses = None,
    max_fpr: MaxFpr = None,
    pos_label: PosLabel = None,
    balanced: Balanced = False,
    compare: Annotated[
        bool, Option("--compare", help="Add the table of clean and adversarial training.")
    ] = False,
    time_limit: TimeLimit = None,
    random_state: Annotated[int, Option(min=0, help="Seed the samples and the training.")] = 0,
    as_json: Json = False,
) -> None:
    """Write a page on how a model fares under attack, and what to do about it.

    Without a radius, the report chooses one. By default it then measures a table by linf in shares
    of each column's range, 0/1 columns by l0, and images and embeddings by l2.
    """
    from blunt._runtime.atomic import check_target
    from blunt.cli.steps import CommandSteps
    from blunt.io.segments import segments_of
    from blunt.reporting.choices import choose
    from blunt.reporting.page import Origin, verdict_of
    from blunt.reporting.question import Question
    from blunt.reporting.report import answer
    from blunt.reporting.steps import next_step
    from blunt.reporting.study import usual_measure

    check_target(output, (".html", ".htm"), file)
    model_flags = {"trust": trust or None, "model_classes": model_classes, "baseline": baseline}
    for name, value in model_flags.items():
        if value is not None and model_file is None:
            raise ValueError(f"{flag_for(name)} is for --model; add that, or leave it out")
    model = None if model_file is None else open_model(model_file, trust, model_classes)
    baseline_model = None if baseline is None else open_model(baseline, trust, model_classes)
    if max_fpr is not None:
        pos_label = loading.pos_label(pos_label, reading)
    loaded = load(
        file,
        reading,
        budget_flags,
        radius,
        sized=False,
        about_floor=True,
        unsized_measure=usual_measure,
        model=model,
        in_effect=lambda fitted: choose(fitted, max_fpr, pos_label).budget,
    )
    table = loaded.table
    question = Question(
        X=table.X,
        y=table.y,
        budget=loaded.budget,
        model=loaded.model,
        baseline=None if baseline_model is None else _baseline(baseline_model, loaded),
        segments={} if by is None else segments_of(table, by),
        max_fpr=max_fpr,
        pos_label=pos_label,
        sample_weight=table.weight,
        balanced=balanced,
        compare=compare,
        time_limit=time_limit,
        random_state=random_state,
    )
    steps = CommandSteps(
        words=sys.argv[1:],
        file=file,
        page=output,
        reading=loaded.reading.given(),
        budget_flags=budget_flags.given(),
        report_flags={
            "model": model_file,
            **model_flags,
            "by": by,
            "balanced": balanced or None,
            "time_limit": time_limit,
            "random_state": random_state or None,
        },
    )
    origin = Origin(
        title=file.name,
        steps=steps,
        segmented_by=by or "",
        numbering=_numbering(table),
        row_numbers=table.source,
        notes=[note for note in loaded.notes if note.startswith(("Read", "Ignored", "The model"))],
        reading=loaded.reading.given(),
        dropped=table.ignored,
    )
    with console.progress_bar("Reporting"):
        page = answer(question, origin)
        page.save(output)
    found = page._findings
    loaded.notes += found.choices.notes
    loaded.print_notes()
    step = next_step(found, steps)
    summary = verdict_of(found, origin)
    if step is not None:
        summary += [step.words, step.code]
    figures = console.figures_of(page) | {"next_step": None if step is None else step.code}
    console.show(as_json, figures, [*summary, f"Wrote {output}."])


def _baseline(model: Any, loaded: Loaded) -> "Baseline":
    """Load the same rows for the baseline model, and add any new notes to `loaded.notes`."""
    from blunt.reporting.question import Baseline

    own = loaded.for_model(model)
    loaded.notes += [f"For the baseline: {note}" for note in own.notes if note not in loaded.notes]
    return Baseline(model=own.model, X=own.table.X, budget=own.budget)


def _numbering(table: "Table") -> str:
    """Words for the page that say how a column without a name is numbered."""
    if table.is_array:
        return "its position, counted from 0"
    if table.sheet.sparse is not None:
        return "the index that the file gives it"
    return "its position in the file, counted from 0, where the label is a column too"
