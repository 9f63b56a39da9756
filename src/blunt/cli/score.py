"""`blunt score`"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import blunt
from blunt._messages import with_flags
from blunt.budgets.description import Description
from blunt.certificates.wording import blind_to
from blunt.cli import console, failures
from blunt.cli.budgets import BudgetOptions, Radius
from blunt.cli.loading import Loaded, load
from blunt.cli.options import (
    DataFile,
    FileOptions,
    Json,
    MaxFpr,
    OptionGroup,
    PosLabel,
    text_option,
)
from blunt.cli.resources import TimeLimit

_EXAMPLES, _CHANGES_SHOWN, _COLUMNS_SHOWN = 3, 4, 12


@dataclass(frozen=True)
class ScoreOptions(OptionGroup):
    scoring: Annotated[
        str | None,
        text_option("NAME", "A scikit-learn score. [default: accuracy; with --max-fpr, recall]"),
    ] = None
    threshold: Annotated[float | None, text_option("T", "Flag rows from this probability up.")] = (
        None
    )
    max_fpr: MaxFpr = None
    pos_label: PosLabel = None
    model_output: Annotated[
        str | None,
        text_option("KIND", "For a network: logits, probabilities or log-probabilities."),
    ] = None
    method: Annotated[str, text_option("auto|search", "search asks only for predictions.")] = "auto"
    queries: Annotated[int, Option(help="The effort for each row.")] = 4000
    ceiling: Annotated[bool, Option(help="Whether to find the score that no model passes.")] = True
    time_limit: TimeLimit = None
    n_jobs: Annotated[int | None, Option(help="How many threads. [default: one a core]")] = None
    random_state: Annotated[int, Option(min=0, help="Seeds the search.")] = 0


def score(
    model_file: Annotated[Path, Argument(metavar="MODEL", help="A saved model.")],
    file: DataFile,
    limits: BudgetOptions,
    terms: ScoreOptions,
    reading: FileOptions,
    radius: Radius = None,
    fail_under: Annotated[
        float | None, text_option("S", "Exit with 1 if the score is below this.")
    ] = None,
    require_proof: Annotated[
        bool, Option("--require-proof", help="With --fail-under: also if the certified score is.")
    ] = False,
    by_column: Annotated[
        bool, Option("--by-column", help="Add the score with each column frozen.")
    ] = False,
    trust: Annotated[bool, Option("--trust", help="Open a model file that can run code.")] = False,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="OUT", help="Write the rows that fooled the model."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Attack a saved model, and say what it keeps and what any model could."""
    from blunt._runtime.atomic import check_target
    from blunt.cli.models import for_model, matched
    from blunt.evasion.evaluation import Options, evaluated
    from blunt.evasion.gains import fooling_rows, gains_of
    from blunt.evasion.gate import ScoreGate
    from blunt.io.writers import WRITABLE, require_fit, write_moved

    if require_proof and fail_under is None:
        raise ValueError("--require-proof is for --fail-under; add that, or leave it out")
    gate = None if fail_under is None else ScoreGate(fail_under, require_proof)
    given: dict[str, Any] = vars(terms) | {
        "scoring": terms.scoring or ("accuracy" if terms.max_fpr is None else "recall")
    }
    given["output"] = given.pop("model_output")
    for source in (file, model_file) if output is not None else ():
        check_target(output or Path(), WRITABLE, source)
    model = blunt.load_model(model_file, trust=trust)
    loaded = load(
        file, reading, limits, radius, adjust=lambda table, budget: for_model(model, table, budget)
    )
    table = loaded.table
    if output is not None:
        require_fit(output, table)
    given["pos_label"] = loaded.pos_label(terms.pos_label)
    options = Options(**given, sample_weight=table.weight)
    with (
        console.progress_bar("Scoring"),
        evaluated(matched(model, table), table.X, table.y, loaded.budget, options) as found,
    ):
        gains = gains_of(found) if by_column else None
        result = found.result
        rows, points = fooling_rows(found, simplest=not table.is_array)
        fooling = found.target.budget.as_input(rows, points)

    figures = console.figures_of(result) | {
        "fooled": len(rows),
        "by_column": gains and gains.scores,
    }
    figures["status"] = {
        name: int((result.status == name).sum()) for name in ("missed", "fooled", "safe", "open")
    }
    summary = _in_words(result, loaded, terms.max_fpr) + _examples(loaded, rows, fooling)
    if gains is not None:
        summary += _gains(gains.scores, result.score)
    if output is not None:
        write_moved(output, table, fooling, rows, None, split=True)
        summary.append(f"Wrote those {len(rows):,} rows to {output}.")
    verdict = None if gate is None else gate.judge(result)
    if verdict is not None:
        figures["passed"] = verdict.passed
        summary.append(str(verdict))
    loaded.notes += [with_flags(note) for note in found.own_notes]
    loaded.tell()
    console.show(as_json, figures, summary)
    if verdict is not None and not verdict.passed:
        raise typer.Exit(failures.REJECTED if verdict.outcome == "failed" else failures.UNFINISHED)


def _in_words(result: "blunt.RobustScore", loaded: Loaded, max_fpr: float | None) -> list[str]:
    from blunt.evasion.result import ceiling_in_words, certainty

    lines = [
        f"If each row can move by {Description.of(loaded.budget)}, the model's {result.scoring} "
        f"goes from {result.clean_score:.4f} to {result.score:.4f} ({certainty(result)})."
    ]
    if result.reason is not None:
        lines.append(f"Not exact: {result.reason}.")
    if result.fpr is not None and (result.threshold is not None or result.scoring == "recall"):
        at = (
            "its own threshold" if result.threshold is None else f"threshold {result.threshold:.6g}"
        )
        lines.append(f"At {at}, it flags {result.fpr:.2%} of the negatives under attack.")
    if (ceiling := ceiling_in_words(result)) is not None:
        rate = f" with {max(result.fpr or 0, max_fpr or 0):.2%} false positives" * (
            result.scoring == "recall"
        )
        lines.append(f"No model{blind_to(loaded.ignored)} {ceiling} on these rows{rate}.")
    return lines


def _examples(loaded: Loaded, rows: Any, fooling: Any) -> list[str]:
    table, lines = loaded.table, [f"The attack fools it on {len(rows):,} rows that it had right."]
    if table.is_array or not len(rows):
        return lines
    before = table.X[rows]
    changes: Any = sum(
        before[name].ne_missing(fooling[name]).to_numpy() * 1 for name in before.columns
    )
    for p in changes.argsort(kind="stable")[:_EXAMPLES].tolist():
        cells = zip(before.columns, before.row(p), fooling.row(p), strict=True)
        shown = [_change(*cell) for cell in cells if cell[1] != cell[2] and cell[1] == cell[1]]
        more = f", and {len(shown) - _CHANGES_SHOWN} more" * (len(shown) > _CHANGES_SHOWN)
        changed = ", ".join(shown[:_CHANGES_SHOWN]) + more
        lines.append(f"  row {table.source[rows[p]]} ({table.y[rows[p]]}): {changed}")
    return lines


def _change(name: str, before: Any, after: Any) -> str:
    def text(value: Any, digits: int) -> str:
        return (
            "missing"
            if value is None
            else f"{value:.{digits}g}"
            if isinstance(value, float)
            else str(value)
        )

    digits = next((d for d in range(6, 17) if text(before, d) != text(after, d)), 17)
    return f"{'column ' * name.isdecimal()}{name} {text(before, digits)} → {text(after, digits)}"


def _gains(gains: dict[Any, float], score: float) -> list[str]:
    useful = [(name, frozen) for name, frozen in gains.items() if frozen > score]
    if not useful:
        return ["Freezing any one column gains it nothing."]
    lines = [
        f"  {frozen:.4f} ({frozen - score:+.4f})  {name}"
        for name, frozen in useful[:_COLUMNS_SHOWN]
    ]
    rest = [f"  and {len(useful) - _COLUMNS_SHOWN} that gain less"] * (len(useful) > _COLUMNS_SHOWN)
    return ["With one column frozen:", *lines, *rest]
