"""`blunt bound`"""

from typing import Annotated

from typer import Option

import blunt
from blunt.budgets.description import Description
from blunt.certificates.wording import blind_to, down, models_in_words, up
from blunt.cli import console
from blunt.cli.budgets import BudgetOptions, Radius
from blunt.cli.loading import load
from blunt.cli.options import DataFile, FileOptions, Json, LipschitzBound


def bound(
    file: DataFile,
    budget_flags: BudgetOptions,
    reading: FileOptions,
    radius: Radius = None,
    lipschitz: LipschitzBound = None,
    kernel: Annotated[
        str | None,
        Option(
            metavar="linear|rbf|laplacian",
            help="Consider the models in a ball of this kernel's RKHS.",
        ),
    ] = None,
    rkhs_radius: Annotated[
        float, Option(metavar="R", help="Set the radius of the RKHS ball.")
    ] = 1.0,
    gamma: Annotated[
        float | None, Option(help="Set the kernel's gamma. [default: 1/columns]")
    ] = None,
    loss: Annotated[
        str,
        Option(
            metavar="A,B",
            help="Use one or more of the losses log, square, matsushita and zero-one.",
        ),
    ] = "log",
    as_json: Json = False,
) -> None:
    """Attack the data, then bound the loss of smooth or kernel models.

    The bound is that of Cranko et al. (2019), "Monge blunts Bayes".
    """
    from blunt.budgets.fitting import fit_budget
    from blunt.io.table import split_list

    models: blunt.Lipschitz | blunt.RKHSBall
    adversaries: list[blunt.Monge | blunt.MMD] = [blunt.Monge(split=True)]
    if lipschitz is not None and kernel is None:
        models = blunt.Lipschitz(lipschitz)
        subject = models_in_words(lipschitz)
        measure = "W1"
    elif kernel is not None and lipschitz is None:
        models = blunt.RKHSBall(kernel, rkhs_radius, gamma=gamma)
        measure = "MMD"
        adversaries.append(blunt.MMD(kernel, gamma=gamma))
        subject = f"no model whose score has a {models.kernel} RKHS norm up to {rkhs_radius:g}"
    else:
        raise ValueError("name one class of models: --lipschitz K or --kernel NAME")
    losses = [blunt.proper_loss(name) for name in split_list(loss)]
    loaded = load(file, reading, budget_flags, radius, about_floor=True)
    table = loaded.table
    budget = loaded.budget
    with console.progress_bar("Attacking"):
        fit_budget(budget, table.X, table.y).data.require_two_classes()
        attacks = (
            blunt.attack(table.X, table.y, budget, adversary=each, sample_weight=table.weight)
            for each in adversaries
        )
        found = blunt.best_bound(attacks, models, loss=losses)

    summary = [
        f"If each row can move by {Description.of(budget)}, {subject}"
        f"{blind_to(loaded.ignored)} has a class-balanced {found.loss} "
        f"loss below {down(found.lower)} on these rows.",
        f"After the attack, {measure} between the classes is {found.distance:.6g}, so beta is "
        f"{found.beta:.6g}.",
        f"Always saying 1/2 costs {found.blunt_loss:.6f}. Without balancing, the best constant "
        f"model has {found.baseline:.6f}.",
    ]
    if found.epsilon < 1:
        scope = ", on all of the losses at once" if len(losses) > 1 else ""
        summary.append(f"These models are defeated at epsilon = {up(found.epsilon, 4)}{scope}.")
    else:
        summary.append("This bound shows nothing here. `blunt floor` gives the exact value.")
    loaded.print_notes()
    console.show(as_json, console.figures_of(found), summary)
