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
    """All the lines of the summary. `by` is the column that --by names."""
    lines = _result_lines(assessed.result, loaded, found.options.max_fpr)
    lines += _attack_lines(loaded, found, assessed.fooled, assessed.attacks)
    if assessed.gains is not None:
        lines += _frozen_column_lines(assessed.gains, assessed.result.score)
    if by is not None and assessed.segments is not None:
        lines += _segment_lines(by, assessed.segments)
    if assessed.comparison is not None:
        lines += _comparison_lines(assessed.comparison, loaded)
    return lines


def _result_lines(result: "blunt.RobustScore", loaded: Loaded, max_fpr: float | None) -> list[str]:
    """The scores without and under attack, and the ceiling."""
    from blunt.evasion.result import ceiling_in_words

    attacker = Description.of(loaded.budget)
    lines = [f"If each row can move by {attacker}, the model's {_score_change_in_words(result)}"]
    if result.reason is not None:
        lines.append(f"Not exact: {result.reason}.")
    lines += weighting_in_words(loaded)
    lines += _false_positive_lines(result, "it")
    if (ceiling := ceiling_in_words(result)) is not None:
        rate = ""
        if result.scoring == "recall":
            rate = f" with {max(result.fpr or 0, max_fpr or 0):.2%} false positives"
        lines.append(f"No model{blind_to(loaded.ignored)} {ceiling} on these rows{rate}.")
    return lines


def _attack_lines(
    loaded: Loaded, found: "Evaluation", rows: "Indices", points: "Floats"
) -> list[str]:
    """How many rows were fooled and, for a table, the simplest of the attacks."""
    from blunt.evasion.changes import simplest_first

    lines = [f"The attack fools it on {len(rows):,} rows that it had right."]
    if loaded.table.is_array:
        return lines
    shown = simplest_first(found.target.budget, rows, points)[:EXAMPLES]
    return lines + examples(loaded, found, rows[shown], points[shown])


def _frozen_column_lines(gains: "ColumnGains", score: float) -> list[str]:
    """The columns whose freezing would raise the score above `score`, for --by-column."""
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


def _segment_lines(column: str, segments: "dict[str, SegmentScore]") -> list[str]:
    """The table for --by, with one line for each value of the column."""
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


def _comparison_lines(comparison: "ModelComparison", loaded: Loaded) -> list[str]:
    """The baseline's scores, which model is better, and the rows that only one of them loses."""
    from blunt.evasion.baseline import LEVEL

    baseline = comparison.baseline
    lines = [f"The baseline's {_score_change_in_words(baseline)}"]
    if baseline.reason is not None:
        lines.append(f"Not exact for the baseline: {baseline.reason}.")
    lines += _false_positive_lines(baseline, "the baseline")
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
        f"The model's {baseline.scoring} under attack minus the baseline's is "
        f"{comparison.difference:+.4f} ({LEVEL:.0%} interval {low:+.4f} to {high:+.4f}), so "
        f"{finding}."
    )
    source = loaded.table.source
    lost_by_model = _rows_in_words(source[comparison.only_model_loses])
    lost_by_baseline = _rows_in_words(source[comparison.only_baseline_loses])
    lines.append(f"Rows that only the model loses: {lost_by_model}.")
    lines.append(f"Rows that only the baseline loses: {lost_by_baseline}.")
    return lines


def _score_change_in_words(result: "blunt.RobustScore") -> str:
    """The end of a sentence that gives the scores without attack and under attack."""
    from blunt.evasion.result import certainty

    scores = f"from {result.clean_score:.4f} to {result.score:.4f}"
    return f"{result.scoring} goes {scores} ({certainty(result)})."


def _false_positive_lines(result: "blunt.RobustScore", subject: str) -> list[str]:
    """The false-positive rate under attack, if a threshold was set or the score is recall."""
    if result.fpr is None or (result.threshold is None and result.scoring != "recall"):
        return []
    at = threshold_in_words(result.threshold)
    return [f"At {at}, {subject} flags {result.fpr:.2%} of the negatives under attack."]


def _rows_in_words(numbers: "Indices") -> str:
    """A count of rows, followed by the first few of their numbers."""
    if not len(numbers):
        return "none"
    named = [f"row {number}" for number in numbers[:_ROWS_NAMED]]
    if len(numbers) > _ROWS_NAMED:
        named.append("...")
    return f"{len(numbers):,} ({', '.join(named)})"
