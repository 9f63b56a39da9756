"""`blunt cost`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import blunt
from blunt.budgets.description import Description
from blunt.cli import console, scoring
from blunt.cli.budgets import BudgetOptions
from blunt.cli.loading import Loaded, load, open_model
from blunt.cli.options import DataFile, FileOptions, Json
from blunt.cli.scoring import (
    LINES_SHOWN,
    By,
    ModelFile,
    RowsFile,
    ScoreOptions,
    Trust,
    aligned,
    figure,
    printable,
)

if TYPE_CHECKING:
    from blunt.evasion.cost import Costs
    from blunt.evasion.spending import CostSummary, Spending

_PICTURE_SUFFIXES = (".png", ".svg", ".pdf")
_USES_SHOWN = 5  # how many columns, or actions, the summary names


def cost(
    model_file: ModelFile,
    file: DataFile,
    budget_flags: BudgetOptions,
    score_flags: ScoreOptions,
    reading: FileOptions,
    radius: Annotated[
        str | None,
        Option(
            "--budget",
            "--radius",
            metavar="RADIUS",
            help="Let each row spend at most this. [default: enough to reach any other row]",
        ),
    ] = None,
    by: By = None,
    trust: Trust = False,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="OUT", help="Write each row's cheapest attack to this file."
        ),
    ] = None,
    rows_file: RowsFile = None,
    plot: Annotated[
        Path | None, Option(metavar="PICTURE", help="Draw the score against the radius.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Find what it costs to fool a saved model on each row.

    Without a radius, the norm and the scale default to those that `blunt report` chooses.
    """
    import numpy as np

    from blunt._runtime.atomic import check_target
    from blunt.evasion.cost import costed, with_ample_cap
    from blunt.evasion.outcomes import row_outcomes
    from blunt.evasion.result import count_statuses
    from blunt.evasion.spending import summary_of
    from blunt.io.outcomes import write_outcomes
    from blunt.io.segments import segments_of
    from blunt.io.writers import require_fit, write_moved
    from blunt.reporting.study import usual_measure

    files: dict[str, Path | None] = {"model": model_file, "data": file}
    scoring.check_outputs(list(files.values()), output, rows_file)
    if plot is not None:
        check_target(plot, _PICTURE_SUFFIXES, model_file, file)
    model = open_model(model_file, trust, score_flags.model_classes)
    loaded = load(
        file, reading, budget_flags, radius, sized=False, unsized_measure=usual_measure, model=model
    )
    table = loaded.table
    for path in (output, rows_file):
        if path is not None:
            require_fit(path, table)
    segments = {} if by is None else segments_of(table, by)
    options = score_flags.build(loaded, ceiling=False)
    figures = scoring.record_of_inputs(files, loaded, options)
    budget = loaded.budget
    if "radius" not in budget_flags.merged(radius):
        budget = with_ample_cap(budget, table.X, table.y, table.weight)

    with (
        score_flags.connected(options) as options,
        console.progress_bar("Finding the costs"),
        costed(loaded.model, table.X, table.y, budget, options) as costs,
    ):
        result = costs.result
        if rows_file is not None:
            outcomes = row_outcomes(costs.at_cap, costs.points, result.status)
            outcomes |= {"cost_lower": result.lower, "cost_upper": result.upper}
    found = summary_of(costs.at_cap, costs.points, result, segments)

    figures |= console.figures_of(result) | scoring.record_after_attack(result.budget)
    figures |= {"status": count_statuses(result.status), **console.figures_of(found.overall)}
    figures |= {"columns": found.columns, "actions": found.actions}
    summary = _summary_lines(costs, found, loaded, Description.of(budget))
    if by is not None:
        figures["by"] = {name: console.figures_of(each) for name, each in found.segments.items()}
        summary += _segment_lines(by, found.segments, result)
    if output is not None:
        rows = np.flatnonzero(result.status == "fooled")
        cheapest = costs.at_cap.target.budget.as_input(rows, costs.points[rows])
        write_moved(output, table, cheapest, rows, None, split=True)
        summary.append(f"Wrote the {len(rows):,} cheapest attacks to {output}.")
    if rows_file is not None:
        write_outcomes(rows_file, table, outcomes)
        summary.append(f"Wrote every row, with its cost, to {rows_file}.")
    if plot is not None:
        from blunt.figures.style import new_axes, save

        save(result.plot(new_axes()), plot)
        summary.append(f"Drew the score against the radius in {plot}.")
    scoring.print_notes(loaded, costs.at_cap)
    console.show(as_json, figures, summary)


def _summary_lines(
    costs: "Costs", found: "CostSummary", loaded: Loaded, attacker: Description
) -> list[str]:
    """The summary: the median cost, a table by amount spent, and a few example attacks."""
    result = costs.result
    overall = found.overall
    lines = [
        f"Each row can move by {attacker}. With no attack, the model's {result.scoring} is "
        f"{result.clean_score:.4f} at {scoring.threshold_in_words(result.threshold)}.",
        *scoring.weighting_in_words(loaded),
    ]
    if overall.median is None:
        return [*lines, "No row that can move is left for an attack to fool."]
    lines.append(
        f"For the {overall.at_stake:,} rows that the model has right and that can move, the "
        f"median cost of evasion is {_median_or_dash(overall.median, result)}."
    )
    if result.reason is not None:
        lines.append(f"Not exact: {result.reason}.")
    table = [["spend", "evade", result.scoring, "proved"]]
    table += [
        [f"{at.radius:g}", f"{at.evading:.1%}", figure(at.score), figure(at.certified)]
        for at in overall.sums
    ]
    lines += aligned(table)
    if found.columns:
        lines.append(f"The cheapest attacks most often change {_uses_in_words(found.columns)}.")
    if found.actions:
        lines.append(f"They take the actions {_uses_in_words(found.actions)}.")
    if len(found.examples) and not loaded.table.is_array:
        rows = found.examples
        changes = scoring.examples(loaded, costs.at_cap, rows, costs.points[rows])
        lines.append("A cheap, a middling and a dear one:" if len(rows) == 3 else "For example:")
        lines += [
            f"{line}, for {spent:.4g}"
            for line, spent in zip(changes, result.upper[rows], strict=True)
        ]
    return lines


def _median_or_dash(median: float | None, result: "blunt.EvasionCost") -> str:
    from blunt.evasion.cost_result import median_in_words

    return "-" if median is None else median_in_words(median, result)


def _uses_in_words(shares: dict[Any, float]) -> str:
    """The first few columns or actions, each with the share of the attacks that use it."""
    from blunt.evasion.changes import column_in_words

    shown = list(shares.items())[:_USES_SHOWN]
    return ", ".join(f"{printable(column_in_words(name))} ({share:.0%})" for name, share in shown)


def _segment_lines(
    column: str, segments: "dict[str, Spending]", result: "blunt.EvasionCost"
) -> list[str]:
    """The table for --by, with one line for each value of the column."""
    sums = next(iter(segments.values())).sums
    radii = [f"≤ {at.radius:g}" for at in sums]
    table = [[printable(column), "at stake", "of losses", "median", *radii]]
    for name, segment in list(segments.items())[:LINES_SHOWN]:
        cells = [f"{segment.at_stake:,}", f"{segment.share_of_losses:.1%}"]
        evading = [figure(at.evading, ".1%") for at in segment.sums]
        table.append([printable(name), *cells, _median_or_dash(segment.median, result), *evading])
    lines = ["By segment, with the share that evades for each sum:", *aligned(table)]
    if len(segments) > LINES_SHOWN:
        lines.append(f"  and {len(segments) - LINES_SHOWN:,} more, which --json lists")
    return lines
