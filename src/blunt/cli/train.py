"""`blunt train`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from blunt.cli import console
from blunt.cli.adversaries import AdversaryOptions
from blunt.cli.learners import LearnerOptions, learner_input
from blunt.cli.options import BudgetOptions, DataFile, FileOptions, Json
from blunt.cli.wording import budget_in_words


def train(
    file: DataFile,
    output: Annotated[
        Path, Option("--output", "-o", metavar="OUT", help="Save the model to a .skops file.")
    ],
    limits: BudgetOptions,
    learning: LearnerOptions,
    attacker: AdversaryOptions,
    reading: FileOptions,
    radius: Annotated[
        float | None,
        Option("--budget", metavar="RADIUS", help="[default: chosen by cross-validation]"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Attack the rows once, fit a learner on the result, and save it."""
    from blunt.learning import train as training
    from blunt.learning.saving import save_model
    from blunt.tables.atomic import check_target
    from blunt.tables.files import read_table

    budgets = [limits.build(radius or 0)]
    learner, options = learning.build(attacker)
    check_target(output, (".skops",), file)
    table = read_table(file, reading.build())
    X, y = learner_input(table)
    if radius is None:
        budgets = training.usual_budgets(X, y, table.weight, budgets[0])
    with console.progress_bar("Training"):
        trained = training.train(learner, X, y, table.weight, budgets, **options)

    figures = {
        "learner": learning.learner,
        "budget": console.figures_of(trained.budget),
        "adversary": attacker.adversary,
        "keep_clean": learning.keep_clean,
        "columns": table.feature_names(),
    }
    save_model(output, trained.model, figures)
    summary = []
    if trained.tried is not None:
        figures |= {"radii": list(trained.tried), "scores": list(trained.tried.values())}
        summary.append(f"{'radius':>10}  {trained.scoring} on clean, held-out rows")
        summary += [f"{tried:10.4g}  {score:.4f}" for tried, score in trained.tried.items()]
    summary.append(
        f"Trained {learning.learner} on rows moved by {budget_in_words(trained.budget)}."
        if trained.budget.radius > 0
        else f"Trained {learning.learner} on the clean rows."
    )
    console.note_reading(file, table)
    console.show(as_json, figures, [*summary, f"Saved the model to {output}."])
