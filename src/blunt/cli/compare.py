"""`blunt compare`"""

from typing import Annotated

from typer import Option

import blunt
from blunt.cli import console
from blunt.cli.adversaries import AdversaryOptions
from blunt.cli.learners import LearnerOptions, learner_input
from blunt.cli.options import BudgetOptions, DataFile, FileOptions, Json, numbers


def compare(
    file: DataFile,
    limits: BudgetOptions,
    learning: LearnerOptions,
    attacker: AdversaryOptions,
    reading: FileOptions,
    radii: Annotated[
        str | None,
        Option("--budgets", metavar="R,R,...", help="The radii. [default: chosen from the data]"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Train on clean and on adversarial rows, and test on both, over held-out folds."""
    from blunt.learning.train import usual_budgets
    from blunt.tables.files import read_table

    budgets = [limits.build(radius) for radius in numbers("--budgets", radii or "0")]
    learner, options = learning.build(attacker)
    table = read_table(file, reading.build())
    X, y = learner_input(table)
    if radii is None:
        budgets = usual_budgets(X, y, table.weight, budgets[0])
    with console.progress_bar("Comparing"):
        found = blunt.compare(learner, X, y, budgets, sample_weight=table.weight, **options)
    caveat = "Higher is better. The adversary does not see the model, so this is no worst case."
    console.note_reading(file, table)
    console.show(as_json, console.figures_of(found), [str(found), caveat])
