"""`blunt score`"""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

import blunt
from blunt._messages import with_flags
from blunt.cli import console, failures, score_summary, scoring
from blunt.cli.budgets import BudgetOptions, Radius
from blunt.cli.loading import Loaded, load, open_model
from blunt.cli.options import DataFile, FileOptions, Json, OptionGroup, text_option
from blunt.cli.scoring import By, ModelFile, RowsFile, ScoreOptions, Trust

if TYPE_CHECKING:
    from blunt.evasion.assessment import Assessment
    from blunt.evasion.evaluation import Evaluation
    from blunt.evasion.gate import Gate
    from blunt.evasion.options import Options


@dataclass(frozen=True)
class GateOptions(OptionGroup):
    """The flags that compare the model with a baseline, or make the score a release gate."""

    fail_under: Annotated[
        float | None, text_option("S", "Exit with 1 if the score under attack is below this.")
    ] = None
    baseline: Annotated[
        Path | None, text_option("MODEL", "Compare with this model, on the same rows.")
    ] = None
    baseline_classes: Annotated[
        str | None,
        text_option(
            "A,B",
            "Give the labels of the baseline's classes, if their order is not that of "
            "--model-classes.",
        ),
    ] = None
    max_drop: Annotated[
        float | None,
        text_option("D", "Exit with 1 if the score is more than D below the baseline's."),
    ] = None
    require_proof: Annotated[
        bool, Option("--require-proof", help="Pass --fail-under and --max-drop only on a proof.")
    ] = False

    def build(self) -> "Gate":
        from blunt.evasion.gate import Gate

        if self.max_drop is not None and self.baseline is None:
            raise ValueError("--max-drop is for --baseline; add that, or leave it out")
        if self.baseline_classes is not None and self.baseline is None:
            raise ValueError("--baseline-classes is for --baseline; add that, or leave it out")
        return Gate(
            fail_under=self.fail_under, max_drop=self.max_drop, require_proof=self.require_proof
        )


def score(
    model_file: ModelFile,
    file: DataFile,
    budget_flags: BudgetOptions,
    score_flags: ScoreOptions,
    gate_flags: GateOptions,
    reading: FileOptions,
    radius: Radius = None,
    ceiling: Annotated[bool, Option(help="Also find the score that no model can beat.")] = True,
    by_column: Annotated[
        bool, Option("--by-column", help="Add the score with each column frozen in turn.")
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
    """Attack a saved model, and give its score under attack.

    The summary also gives the ceiling: the score that no model can beat on these rows.
    """
    from blunt.evasion.assessment import assess
    from blunt.evasion.evaluation import evaluated
    from blunt.io.outcomes import write_outcomes
    from blunt.io.segments import segments_of
    from blunt.io.writers import require_fit, write_moved

    gate = gate_flags.build()
    files = {"model": model_file, "data": file, "baseline": gate_flags.baseline}
    scoring.check_outputs(list(files.values()), output, rows_file)
    model = open_model(model_file, trust, score_flags.model_classes)
    loaded = load(file, reading, budget_flags, radius, model=model)
    table = loaded.table
    for path in (output, rows_file):
        if path is not None:
            require_fit(path, table)
    segments = None if by is None else segments_of(table, by)
    options = score_flags.build(loaded, ceiling=ceiling)
    figures = scoring.record_of_inputs(files, loaded, options)

    with score_flags.connected(options) as options, console.progress_bar("Scoring"):
        baseline = None
        if gate_flags.baseline is not None:
            if options.time_limit is not None:  # each of the two models gets half
                options = replace(options, time_limit=options.time_limit / 2)
            classes = gate_flags.baseline_classes
            if classes is None:
                classes = score_flags.model_classes
            baseline_model = open_model(gate_flags.baseline, trust, classes)
            figures["options"]["baseline_classes"] = getattr(
                baseline_model, "blunt_class_names", None
            )
            baseline = _attack_baseline(baseline_model, loaded, options)
        with evaluated(loaded.model, table.X, table.y, loaded.budget, options) as found:
            assessed = assess(
                found,
                simplest=not table.is_array,
                by_column=by_column,
                by_row=rows_file is not None,
                segments=segments,
                baseline=baseline,
            )

    figures |= _figures(assessed, loaded)
    summary = score_summary.summary(assessed, found, loaded, by)
    if output is not None:
        attacks = found.target.budget.as_input(assessed.fooled, assessed.attacks)
        write_moved(output, table, attacks, assessed.fooled, None, split=True)
        summary.append(f"Wrote the {len(assessed.fooled):,} rows that fooled it to {output}.")
    if rows_file is not None and assessed.outcomes is not None:
        write_outcomes(rows_file, table, assessed.outcomes)
        summary.append(f"Wrote every row, with its status, to {rows_file}.")
    verdict = gate.judge(assessed.result, None if baseline is None else baseline.result)
    if verdict is not None:
        figures["passed"] = verdict.passed
        figures["gate"] = console.figures_of(gate) | console.figures_of(verdict)
        summary.append(str(verdict))
    scoring.print_notes(loaded, found)
    console.show(as_json, figures, summary)
    if verdict is not None and not verdict.passed:
        raise typer.Exit(failures.REJECTED if verdict.outcome == "failed" else failures.UNFINISHED)


def _attack_baseline(model: Any, loaded: Loaded, options: "Options") -> "Evaluation":
    """Attack the baseline model on the same rows, and add any new notes to `loaded.notes`."""
    from blunt.evasion.baseline import require_comparable
    from blunt.evasion.evaluation import evaluated

    require_comparable(options.scoring)
    options = replace(options, ceiling=False)
    # Catch the baseline's warnings and errors, and label them, so that they do not seem to be about
    # the main model.
    with warnings.catch_warnings(record=True) as caught:
        try:
            own = loaded.for_model(model)
            with evaluated(own.model, own.table.X, own.table.y, own.budget, options) as found:
                _ = found.result  # compute it now, since the model may be called only here
        except ValueError as error:
            raise ValueError(
                f"for the baseline, {_reworded_for_baseline(with_flags(error))}"
            ) from error
    found.metric.require_classes(found.target)  # fail before the main model is attacked
    notes = [*own.notes, *map(with_flags, found.own_notes)]
    warned = [with_flags(each.message) for each in caught]
    notes += [f"Warning: {words}" for words in dict.fromkeys(warned) if words not in notes]
    loaded.notes += [
        f"For the baseline: {_reworded_for_baseline(note)}"
        for note in notes
        if note not in loaded.notes
    ]
    return found


def _reworded_for_baseline(words: str) -> str:
    """A message about a model, changed to name --baseline-classes as the remedy."""
    if "leave out --model-classes" in words:
        return f"{words}, or repeat these with --baseline-classes"
    return words.replace("--model-classes", "--baseline-classes")


def _figures(assessed: "Assessment", loaded: Loaded) -> dict[str, Any]:
    """The keys of --json that hold the results."""
    figures = _figures_of_result(assessed.result) | scoring.record_after_attack(
        assessed.result.budget
    )
    figures["fooled"] = len(assessed.fooled)
    figures["by_column"] = None
    if (gains := assessed.gains) is not None:
        figures["by_column"] = gains.scores
        figures["by_column_unproved"] = gains.unproved
        figures["by_column_unfinished"] = gains.unfinished
    if (segments := assessed.segments) is not None:
        figures["by"] = {name: console.figures_of(each) for name, each in segments.items()}
    if (comparison := assessed.comparison) is not None:
        source = loaded.table.source
        figures["baseline"] = _figures_of_result(comparison.baseline) | {
            "difference": comparison.difference,
            "interval": comparison.interval,
            "only_model_loses": source[comparison.only_model_loses].tolist(),
            "only_baseline_loses": source[comparison.only_baseline_loses].tolist(),
        }
    return figures


def _figures_of_result(result: "blunt.RobustScore") -> dict[str, Any]:
    """One model's figures, with the number of rows that have each status."""
    from blunt.evasion.result import count_statuses

    return console.figures_of(result) | {"status": count_statuses(result.status)}
