"""`blunt score`"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

import blunt
from blunt.cli import console, failures, score_summary, scoring
from blunt.cli.budgets import BudgetOptions, Radius
from blunt.cli.loading import Loaded, load, open_model
from blunt.cli.options import DataFile, FileOptions, Json, OptionGroup, text_option
from blunt.cli.scoring import By, ModelFile, RowsFile, ScoreOptions, Trust

if TYPE_CHECKING:
    from blunt.evasion.baseline import ModelComparison
    from blunt.evasion.evaluation import Evaluation, Options
    from blunt.evasion.gate import Gate


@dataclass(frozen=True)
class GateOptions(OptionGroup):
    fail_under: Annotated[
        float | None, text_option("S", "Exit with 1 if the score is below this.")
    ] = None
    baseline: Annotated[
        Path | None, text_option("MODEL", "Compare with this model, on the same rows.")
    ] = None
    max_drop: Annotated[
        float | None, text_option("D", "Exit with 1 if the score is further below the baseline's.")
    ] = None
    require_proof: Annotated[
        bool, Option("--require-proof", help="Pass those gates only on a proof.")
    ] = False

    def build(self) -> "Gate":
        from blunt.evasion.gate import Gate

        if self.max_drop is not None and self.baseline is None:
            raise ValueError("--max-drop is for --baseline; add that, or leave it out")
        return Gate(self.fail_under, self.max_drop, self.require_proof)


def score(
    model_file: ModelFile,
    file: DataFile,
    limits: BudgetOptions,
    terms: ScoreOptions,
    gating: GateOptions,
    reading: FileOptions,
    radius: Radius = None,
    ceiling: Annotated[bool, Option(help="Whether to find the best score of any model.")] = True,
    by_column: Annotated[
        bool, Option("--by-column", help="Add the score with each column frozen.")
    ] = False,
    by: By = None,
    trust: Trust = False,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="OUT", help="Write the rows that fooled the model."),
    ] = None,
    rows_file: RowsFile = None,
    as_json: Json = False,
) -> None:
    """Attack a saved model, and say what it keeps and what any model could."""
    from blunt.evasion.baseline import compared
    from blunt.evasion.evaluation import evaluated
    from blunt.evasion.gains import fooling_rows, gains_of
    from blunt.evasion.outcomes import row_outcomes
    from blunt.evasion.result import count_statuses
    from blunt.evasion.segments import scores_by_segment
    from blunt.io.outcomes import write_outcomes
    from blunt.io.segments import segments_of
    from blunt.io.writers import require_fit, write_moved

    gate = gating.build()
    files = {"model": model_file, "data": file, "baseline": gating.baseline}
    scoring.check_outputs(list(files.values()), output, rows_file)
    model = open_model(model_file, trust, terms.model_classes)
    loaded = load(file, reading, limits, radius, model=model)
    table = loaded.table
    for path in (output, rows_file):
        if path is not None:
            require_fit(path, table)
    segments = None if by is None else segments_of(table, by)
    options = terms.build(loaded, ceiling=ceiling)
    figures = scoring.record(files, loaded, options)

    with console.progress_bar("Scoring"):
        baseline = None
        if gating.baseline is not None:
            if options.time_limit is not None:  # the two models share it
                options = replace(options, time_limit=options.time_limit / 2)
            other = loaded.for_model(open_model(gating.baseline, trust, terms.model_classes))
            baseline = _attacked(other, replace(options, ceiling=False))
        with evaluated(loaded.model, table.X, table.y, loaded.budget, options) as found:
            gains = gains_of(found) if by_column else None
            result = found.result
            by_segment = None if segments is None else scores_by_segment(found, segments)
            comparison = None if baseline is None else compared(found, baseline)
            rows, points = fooling_rows(found, simplest=not table.is_array)
            if rows_file is not None:
                every_point = found.bracket.points.copy()
                every_point[rows] = points
                outcomes = row_outcomes(found, every_point, found.status)
                if baseline is not None:
                    outcomes["baseline_status"] = baseline.status

    figures |= console.figures_of(result) | scoring.resolved(result.budget)
    figures |= {"fooled": len(rows), "status": count_statuses(result.status), "by_column": None}
    summary = score_summary.of_result(result, loaded, terms.max_fpr)
    summary += score_summary.of_attacks(loaded, found, rows, points)
    if gains is not None:
        figures["by_column"] = gains.scores
        figures["by_column_unproved"] = gains.unproved
        figures["by_column_unfinished"] = gains.unfinished
        summary += score_summary.of_gains(gains, result.score)
    if by is not None and by_segment is not None:
        figures["by"] = {name: console.figures_of(each) for name, each in by_segment.items()}
        summary += score_summary.of_segments(by, by_segment)
    if comparison is not None:
        figures["baseline"] = _comparison_figures(comparison, loaded)
        summary += score_summary.of_comparison(comparison, loaded)
    if output is not None:
        write_moved(
            output, table, found.target.budget.as_input(rows, points), rows, None, split=True
        )
        summary.append(f"Wrote the {len(rows):,} rows that fooled it to {output}.")
    if rows_file is not None:
        write_outcomes(rows_file, table, outcomes)
        summary.append(f"Wrote every row, with its status, to {rows_file}.")
    verdict = gate.judge(result, None if comparison is None else comparison.baseline)
    if verdict is not None:
        figures["passed"] = verdict.passed
        figures["gate"] = console.figures_of(gate) | console.figures_of(verdict)
        summary.append(str(verdict))
    scoring.tell_notes(loaded, found)
    console.show(as_json, figures, summary)
    if verdict is not None and not verdict.passed:
        raise typer.Exit(failures.REJECTED if verdict.outcome == "failed" else failures.UNFINISHED)


def _attacked(loaded: Loaded, options: "Options") -> "Evaluation":
    from blunt.evasion.evaluation import evaluated

    with evaluated(loaded.model, loaded.table.X, loaded.table.y, loaded.budget, options) as found:
        _ = found.result  # the model is asked only inside this block
    return found


def _comparison_figures(comparison: "ModelComparison", loaded: Loaded) -> dict[str, Any]:
    from blunt.evasion.result import count_statuses

    baseline: blunt.RobustScore = comparison.baseline
    source = loaded.table.source
    return console.figures_of(baseline) | {
        "status": count_statuses(baseline.status),
        "difference": comparison.difference,
        "interval": comparison.interval,
        "only_model_loses": source[comparison.only_model_loses].tolist(),
        "only_baseline_loses": source[comparison.only_baseline_loses].tolist(),
    }
