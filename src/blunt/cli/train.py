"""`blunt train`"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import blunt
from blunt._messages import flag_for
from blunt.budgets.description import Description
from blunt.cli import console
from blunt.cli.adversaries import AdversaryOptions
from blunt.cli.budgets import BudgetOptions, Radius
from blunt.cli.certified import train_certified
from blunt.cli.learners import CUT_SHORT, LearnerOptions, learner_input
from blunt.cli.loading import load
from blunt.cli.options import Balanced, DataFile, FileOptions, Json, PosLabel, text_option

if TYPE_CHECKING:
    from blunt.training.learners import Trained


def train(
    file: DataFile,
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="OUT",
            help="Save the model to this .skops file, or to a .txt file with --learner certified.",
        ),
    ],
    budget_flags: BudgetOptions,
    learner_flags: LearnerOptions,
    adversary_flags: AdversaryOptions,
    reading: FileOptions,
    radius: Radius = None,
    robust: Annotated[
        bool, Option("--robust", help="Train to withstand an attacker who sees the model.")
    ] = False,
    rounds: Annotated[
        int | None,
        Option(
            metavar="N",
            help="With --robust, attack each row N times. "
            "With --learner certified, boost for at most N rounds.",
        ),
    ] = None,
    max_fpr: Annotated[
        float | None,
        Option(
            metavar="F",
            help="With --learner certified, train for recall at this false-positive rate.",
        ),
    ] = None,
    pos_label: PosLabel = None,
    balanced: Balanced = False,
    time_limit: Annotated[
        float | None,
        text_option("SECONDS", "Stop after this long, and save the best model so far."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Train a model for an attacker, and save it.

    By default the rows are attacked once, and the learner is fitted on the result. If you give no
    radius, cross-validation chooses one.

    With --robust, the model is attacked repeatedly as it learns. With --learner certified, boosted
    trees are trained with a guarantee. Both of these need a radius.
    """
    from blunt._checks import count
    from blunt._runtime.atomic import check_target
    from blunt._runtime.execution import Execution
    from blunt.data.dataset import to_dataset
    from blunt.io.models import save_model
    from blunt.training import learners as training

    is_certified = learner_flags.learner == "certified"
    check_target(output, (".txt",) if is_certified else (".skops",), file)
    _check_flags(robust, rounds, learner_flags, adversary_flags)
    if max_fpr is not None and not is_certified:
        raise ValueError("--max-fpr is for --learner certified; add that, or leave it out")
    if pos_label is not None and max_fpr is None:
        raise ValueError("--pos-label is for --max-fpr; add that, or leave it out")
    loaded = load(file, reading, budget_flags, radius, sized=robust or is_certified)
    if balanced:
        data = to_dataset(loaded.table.X, loaded.table.y, loaded.table.weight)
        shares = data.shares(balanced=True)
        loaded.table = replace(loaded.table, weight=shares * len(shares))
    if is_certified:
        settings = {
            "max_fpr": max_fpr,
            "pos_label": None if max_fpr is None else loaded.pos_label(pos_label),
            "time_limit": time_limit,
            "random_state": adversary_flags.random_state,
            "n_jobs": learner_flags.n_jobs,
        }
        if rounds is not None:
            settings["n_estimators"] = count("--rounds", rounds)
        train_certified(loaded, output, settings, as_json)
        return

    table = loaded.table
    X, y = learner_input(table)
    learner, options = learner_flags.build(adversary_flags, X)
    budgets = [loaded.budget]
    if "radius" not in budget_flags.merged(radius):
        budgets = training.usual_budgets(X, y, table.weight, loaded.budget)
    execution = Execution.of(time_limit)
    with console.progress_bar("Training"), execution.applied():
        if robust:
            seed = adversary_flags.random_state
            hardened = blunt.RobustClassifier(learner, budgets[0], rounds=rounds, random_state=seed)
            hardened.fit(X, y, table.weight)
            trained = training.Trained(model=hardened.estimator_, budget=budgets[0])
        else:
            trained = training.train(learner, X, y, table.weight, budgets, **options)

    figures = {
        "learner": learner_flags.learner,
        "budget": console.figures_of(trained.budget),
        "adversary": adversary_flags.adversary,
        "keep_clean": learner_flags.keep_clean,
        "robust": robust,
        "columns": None if table.is_array else table.X.columns,
    }
    save_model(output, trained.model, figures)
    figures["finished"] = execution.finished
    if trained.tried is not None:
        figures |= {"radii": list(trained.tried), "scores": list(trained.tried.values())}
    summary = _summary_lines(trained, learner_flags.learner, robust=robust)
    if not execution.finished:
        summary.append(CUT_SHORT)
    loaded.print_notes()
    console.show(as_json, figures, [*summary, f"Saved the model to {output}."])


def _summary_lines(trained: "Trained", learner: str, *, robust: bool) -> list[str]:
    """The score at each radius, if several were tried, and then what was trained."""
    lines = []
    if trained.tried is not None:
        lines.append(f"{'radius':>10}  {trained.scoring} on clean, held-out rows")
        lines += [f"{radius:10.4g}  {score:.4f}" for radius, score in trained.tried.items()]
    if trained.budget.radius or trained.budget.free:
        how = "to withstand moves of" if robust else "on rows moved by"
        lines.append(f"Trained {learner} {how} {Description.of(trained.budget)}.")
    else:
        lines.append(f"Trained {learner} on the clean rows.")
    return lines


def _check_flags(
    robust: bool,
    rounds: int | None,
    learner_flags: LearnerOptions,
    adversary_flags: AdversaryOptions,
) -> None:
    """Refuse flags that would have no effect on the chosen way of training."""
    if rounds is not None and not robust and learner_flags.learner != "certified":
        raise ValueError(
            "--rounds is for --robust or --learner certified; add one, or leave it out"
        )
    unused = (learner_flags.given() | adversary_flags.given()).keys() - {"learner", "random_state"}
    if learner_flags.learner == "certified":
        way = "--learner certified"
        unused.discard("n_jobs")
        if robust:
            unused.add("robust")
    elif robust:
        way = "--robust"
    else:
        return
    if unused:
        flag = flag_for(min(unused))
        raise ValueError(f"{way} makes its own attacks, so {flag} has no effect; leave it out")
