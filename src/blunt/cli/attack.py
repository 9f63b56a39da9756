"""`blunt attack`"""

import math
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

import blunt
from blunt._runtime.clock import clock
from blunt._runtime.execution import OutOfTime
from blunt.budgets.budget import names_in, spelt_out
from blunt.budgets.description import Description
from blunt.certificates.wording import blind_to, down, models_in_words
from blunt.cli import console
from blunt.cli.adversaries import AdversaryOptions
from blunt.cli.budgets import BudgetOptions, Radius
from blunt.cli.loading import Loaded, load
from blunt.cli.options import DataFile, FileOptions, Json, LipschitzBound, LossName
from blunt.cli.resources import ResourceOptions, TimeLimit

# Past so many rows, a summary may be solved only to this tolerance (see docs/command-line.md).
_ROUGH_TOL = 3e-3
_MANY_ROWS = 20_000


def attack(
    context: Context,
    file: DataFile,
    budget_flags: BudgetOptions,
    adversary_flags: AdversaryOptions,
    reading: FileOptions,
    resources: ResourceOptions,
    radius: Radius = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="OUT", help="Write the moved rows to this file."),
    ] = None,
    tol: Annotated[
        float,
        Option(
            help="Solve to this relative duality gap. "
            "Without this flag, large data may be solved only to 0.003."
        ),
    ] = 1e-6,
    lipschitz: LipschitzBound = None,
    loss: LossName = "log",
    time_limit: TimeLimit = None,
    as_json: Json = False,
) -> None:
    """Move each row within a budget so that the classes come as close as they can."""
    from blunt._runtime.atomic import check_target
    from blunt.certificates.problem import check_options
    from blunt.io.writers import WRITABLE, require_fit, write_moved

    adversary = adversary_flags.build(tol=tol, loss=loss, lipschitz=lipschitz)
    split = adversary._splits
    check_options(loss, lipschitz, tol=1e-4)
    if time_limit is not None and lipschitz is not None:
        raise ValueError("--lipschitz has no time limit; certify afterwards with `blunt floor`")
    if output is not None:
        check_target(output, WRITABLE, file)
    loaded = load(file, reading, budget_flags, radius, about_floor=True)
    table = loaded.table
    budget = loaded.budget
    if output is not None:
        require_fit(output, table)
    weight = table.weight
    n_classes = len(table.class_sizes())
    # Rows that compromise between partners miss the optimum by more than a fine solve would gain.
    is_rough = isinstance(adversary, blunt.Monge) and _is_large_and_uneven(loaded)
    tol_source = context.get_parameter_source("tol")
    is_default_tol = tol_source is not None and tol_source.name == "DEFAULT"
    if is_rough and is_default_tol and not (split or as_json):
        tol = _ROUGH_TOL
        adversary = adversary_flags.build(tol=tol, loss=loss, lipschitz=lipschitz)
        loaded.notes.append(
            f"Solving to --tol {tol}, as finely as is shown; give it for more digits."
        )
    with resources.connected() as resource_options:
        started = clock.now()
        with console.progress_bar("Attacking"):
            moved = blunt.attack(
                table.X,
                table.y,
                budget,
                adversary=adversary,
                sample_weight=weight,
                time_limit=time_limit,
                **resource_options,
            )
        time_left = None
        if time_limit is not None:
            time_left = max(time_limit - (clock.now() - started), 0)
        before = _distance_before(moved, loaded, tol, time_left, resource_options)
        certificate: dict[str, Any] = {}
        certificate_lines: list[str] = []
        if lipschitz is not None:
            with console.progress_bar("Certifying"):
                certificate, certificate_lines = _certify(
                    moved, loaded, loss, lipschitz, resource_options
                )

    after = math.sqrt(moved.cost)
    figures = (
        console.figures_of(moved)
        | {"distance_before": before, "distance_after": after}
        | certificate
    )
    summary = [
        f"Distance between the classes (W2): {_change_in_words(before, after, tol)}.",
        *_optimality_lines(moved, tol, split, n_classes, loaded.rounds_moves),
        f"Largest move: {moved.largest_move:.6g}, within {Description.of(budget)}.",
        *certificate_lines,
    ]
    if output is not None:
        weights = moved.weight if split or weight is not None else None
        write_moved(output, table, moved.X, moved.source, weights, split=split, whole=True)
        summary.append(f"Wrote {len(moved.source):,} rows to {output}.")
    loaded.print_notes()
    console.show(as_json, figures, summary)


def _is_large_and_uneven(loaded: Loaded) -> bool:
    """Whether there are many rows, and they cannot be paired one to one."""
    table = loaded.table
    sizes = table.class_sizes()
    is_uneven = len(sizes) > 2 or len(set(sizes.values())) > 1 or table.weight is not None
    return is_uneven and len(table.y) > _MANY_ROWS


def _distance_before(
    moved: "blunt.Attack",
    loaded: Loaded,
    tol: float,
    time_limit: float | None,
    resource_options: dict[str, Any],
) -> float | None:
    """The distance between the clean classes in the attack's columns, or None if time runs out."""
    budget = loaded.budget
    free = names_in(budget, "free")
    groups = budget.one_hot or {}
    with console.progress_bar("Measuring"), suppress(OutOfTime):
        return blunt.wasserstein(
            loaded.table.X,
            loaded.table.y,
            sample_weight=loaded.table.weight,
            tol=tol,
            start=moved,
            scale=budget.scale,
            ignore=[*spelt_out(budget, "ignore", "free"), *(budget.derived or ())],
            one_hot={name: columns for name, columns in groups.items() if name not in free},
            time_limit=time_limit,
            **resource_options,
        )
    return None


def _change_in_words(before: float | None, after: float, tol: float) -> str:
    """The distances before and after the attack, with as many digits as `tol` supports."""
    digits = min(max(round(-math.log10(tol)), 2), 6)
    shown = f".{digits}g"
    if before is None:
        return f"{after:{shown}} after, with no time left to measure it before"
    words = f"{before:{shown}} before, {after:{shown}} after"
    if before > 0 and abs(after / before - 1) >= 5e-4:
        direction = "closer" if after < before else "further"
        words += f" ({abs(after / before - 1):.1%} {direction})"
    return words


def _optimality_lines(
    moved: "blunt.Attack", tol: float, split: bool, n_classes: int, rounds_moves: bool
) -> list[str]:
    """Say how far the attack is from the optimum, or how boosting went, if either is known."""
    if moved.cost_bound is None:
        return [] if moved.boosting is None else [moved.boosting.message]
    least = f"no data set within the budget gets below {math.sqrt(moved.cost_bound):.6g}"
    if not moved.converged:
        return [f"Not converged: time ran out. The distance after is at most that, and {least}."]
    if moved.cost - moved.cost_bound <= min(2 * tol, 1e-4) * moved.cost:
        return [f"That is the optimum: {least}."]
    room = 1 - math.sqrt(moved.cost_bound / moved.cost)
    if n_classes > 2 or rounds_moves:
        remedy = ""  # in these cases, it may be that no attack reaches the bound
    elif split:
        remedy = " (a smaller --tol reaches it)"
    else:
        remedy = " (--split reaches it)"
    return [f"At most {100 * room:.3g}% more could be gained: {least}{remedy}."]


def _certify(
    moved: "blunt.Attack",
    loaded: Loaded,
    loss: str,
    lipschitz: float,
    resource_options: dict[str, Any],
) -> tuple[dict[str, Any], list[str]]:
    """The JSON keys and the summary's lines for --lipschitz.

    They give the floor for smooth models on the moved rows and, for two classes, the paper's bound.
    """
    at_rest = blunt.Budget(0, scale=moved.units, ignore=spelt_out(moved.budget, "ignore", "free"))
    exact = blunt.floor(
        moved.X,
        moved.y,
        at_rest,
        loss=loss,
        lipschitz=lipschitz,
        sample_weight=moved.weight,
        balanced=True,
        **resource_options,
    )
    figures = {"floor": console.figures_of(exact)}
    context = f"Always saying 1/2 costs {exact.blunt_loss:.6f}."
    if len(loaded.table.class_sizes()) == 2:
        paper = blunt.best_bound([moved], blunt.Lipschitz(lipschitz), loss=loss, **resource_options)
        figures["bound"] = console.figures_of(paper)
        context = f"The paper's bound is {down(paper.lower)}. {context}"
    # The floor ignored the free columns, so it says nothing of a model that reads them.
    rows = "the moved rows" + (", less their free columns" if moved.budget.free else "")
    claim = (
        f"On {rows}, {models_in_words(lipschitz)}"
        f"{blind_to(loaded.ignored)} has a class-balanced {loss} loss "
        f"below {down(exact.lower)}."
    )
    return figures, [claim, context]
