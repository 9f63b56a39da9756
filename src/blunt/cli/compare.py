"""`blunt compare`"""

from typing import Annotated

from typer import Option

import blunt
from blunt.cli import console
from blunt.cli.adversaries import AdversaryOptions
from blunt.cli.budgets import BudgetOptions
from blunt.cli.learners import LearnerOptions, learner_input
from blunt.cli.loading import load
from blunt.cli.options import DataFile, FileOptions, Json, numbers


def compare(
    file: DataFile,
    budget_flags: BudgetOptions,
    learner_flags: LearnerOptions,
    adversary_flags: AdversaryOptions,
    reading: FileOptions,
    radii: Annotated[
        str | None,
        Option(
            "--budgets",
            metavar="R,R,...",
            help="Compare at these radii. [default: chosen from the data]",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Train on clean and on adversarial rows, and test on both, over held-out folds."""
    from blunt.training.learners import usual_budgets

    loaded = load(file, reading, budget_flags, None, sized=False)
    table = loaded.table
    X, y = learner_input(table)
    learner, options = learner_flags.build(adversary_flags, X)
    if radii is None:
        budgets = usual_budgets(X, y, table.weight, loaded.budget)
    else:
        budgets = loaded.budgets_at(numbers("--budgets", radii))
    with console.progress_bar("Comparing"):
        found = blunt.compare(learner, X, y, budgets, sample_weight=table.weight, **options)
    caveat = "Higher is better. The adversary does not see the model, so this is no worst case."
    loaded.print_notes()
    console.show(as_json, console.figures_of(found), [str(found), caveat])
