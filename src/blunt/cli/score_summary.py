"""The lines that `blunt score` prints."""

from typing import TYPE_CHECKING

import blunt
from blunt.budgets.description import Description
from blunt.certificates.wording import blind_to
from blunt.cli.loading import Loaded
from blunt.cli.scoring import (
    EXAMPLES,
    LINES_SHOWN,
    aligned,
    examples,
    figure,
    printable,
    threshold_in_words,
    weighting_in_words,
)

if TYPE_CHECKING:
    from blunt._types import Floats, Indices
    from blunt.evasion.assessment import Assessment
    from blunt.evasion.baseline import ModelComparison
    from blunt.evasion.evaluation import Evaluation
    from blunt.evasion.gains import ColumnGains
    from blunt.evasion.segments import SegmentScore

_ROWS_NAMED = 3


def summary(
    assessed: "Assessment", found: "Evaluation", loaded: Loaded, by: str | None
) -> list[str]:
    """`by` names the column of the segments."""
    lines = _of_result(assessed.result, loaded, found.options.max_fpr)
    lines += _of_attacks(loaded, found, assessed.fooled, assessed.attacks)
    if assessed.gains is not None:
        lines += _of_gains(assessed.gains, assessed.result.score)
    if by is not None and assessed.segments is not None:
        lines += _of_segments(by, assessed.segments)
    if assessed.comparison is not None:
        lines += _of_comparison(assessed.comparison, loaded)
    return lines


def _of_result(result: "blunt.RobustScore", loaded: Loaded, max_fpr: float | None) -> list[str]:
    from blunt.evasion.result import ceiling_in_words

    lines = [
        f"If each row can move by {Description.of(loaded.budget)}, the model's {_fall(result)}"
    ]
    if result.reason is not None:
        lines.append(f"Not exact: {result.reason}.")
    lines += weighting_in_words(loaded)
    lines += _operating_point(result, "it")
    if (ceiling := ceiling_in_words(result)) is not None:
        rate = ""
        if result.scoring == "recall":
            rate = f" with {max(result.fpr or 0, max_fpr or 0):.2%} false positives"
        lines.append(f"No model{blind_to(loaded.ignored)} {ceiling} on these rows{rate}.")
    return lines


def _of_attacks(
    loaded: Loaded, found: "Evaluation", rows: "Indices", points: "Floats"
) -> list[str]:
    from blunt.evasion.changes import simplest_first

    lines = [f"The attack fools it on {len(rows):,} rows that it had right."]
    if loaded.table.is_array:
        return lines
    shown = simplest_first(found.target.budget, rows, points)[:EXAMPLES]
    return lines + examples(loaded, found, rows[shown], points[shown])


def _of_gains(gains: "ColumnGains", score: float) -> list[str]:
    useful = [(name, frozen) for name, frozen in gains.scores.items() if frozen > score]
    if not useful and gains.unfinished:
        return ["Time ran out before any column was seen to gain by being frozen."]
    if not useful:
        return ["Freezing any one column gains it nothing."]
    lines = ["With one column frozen:"]
    for name, frozen in useful[:LINES_SHOWN]:
        doubt = ""
        if name in gains.unfinished:
            doubt = "  (at most; time ran out)"
        elif name in gains.unproved:
            doubt = "  (at most)"
        lines.append(f"  {frozen:.4f} ({frozen - score:+.4f})  {name}{doubt}")
    if len(useful) > LINES_SHOWN:
        lines.append(f"  and {len(useful) - LINES_SHOWN} that gain less")
    return lines


def _of_segments(column: str, segments: "dict[str, SegmentScore]") -> list[str]:
    table = [[printable(column), "rows", "fooled", "of losses", "no attack", "attacked", "proved"]]
    for name, segment in list(segments.items())[:LINES_SHOWN]:
        table.append(
            [
                printable(name),
                f"{segment.rows:,}",
                f"{segment.status['fooled']:,}",
                f"{segment.share_of_losses:.1%}",
                figure(segment.clean_score),
                figure(segment.score),
                figure(segment.certified),
            ]
        )
    lines = ["By segment, the largest losses first:", *aligned(table)]
    if len(segments) > LINES_SHOWN:
        lines.append(f"  and {len(segments) - LINES_SHOWN:,} more, which --json lists")
    return lines


def _of_comparison(comparison: "ModelComparison", loaded: Loaded) -> list[str]:
    from blunt.evasion.baseline import LEVEL

    baseline = comparison.baseline
    lines = [f"The baseline's {_fall(baseline)}"]
    if baseline.reason is not None:
        lines.append(f"Not exact for the baseline: {baseline.reason}.")
    lines += _operating_point(baseline, "the baseline")
    low, high = comparison.interval
    if low > 0:
        finding = "the model is better"
    elif high < 0:
        finding = "the model is worse"
    else:
        finding = "these rows do not show which is better"
    if not (baseline.exact and comparison.result.exact):
        finding += " against the attacks that were found"
    lines.append(
        f"The model's {baseline.scoring} under attack less the baseline's is "
        f"{comparison.difference:+.4f} ({LEVEL:.0%} interval {low:+.4f} to {high:+.4f}), so "
        f"{finding}."
    )
    source = loaded.table.source
    lines.append(f"Rows that only the model loses: {_rows(source[comparison.only_model_loses])}.")
    lines.append(
        f"Rows that only the baseline loses: {_rows(source[comparison.only_baseline_loses])}."
    )
    return lines


def _fall(result: "blunt.RobustScore") -> str:
    from blunt.evasion.result import certainty

    scores = f"from {result.clean_score:.4f} to {result.score:.4f}"
    return f"{result.scoring} goes {scores} ({certainty(result)})."


def _operating_point(result: "blunt.RobustScore", subject: str) -> list[str]:
    if result.fpr is None or (result.threshold is None and result.scoring != "recall"):
        return []
    at = threshold_in_words(result.threshold)
    return [f"At {at}, {subject} flags {result.fpr:.2%} of the negatives under attack."]


def _rows(numbers: "Indices") -> str:
    if not len(numbers):
        return "none"
    named = [f"row {number}" for number in numbers[:_ROWS_NAMED]]
    if len(numbers) > _ROWS_NAMED:
        named.append("...")
    return f"{len(numbers):,} ({', '.join(named)})"
