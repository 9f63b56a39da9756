"""The ceiling on recall, for `blunt floor` and `blunt verify`."""

from typing import Any

from blunt.budgets.positive import positive_class
from blunt.certificates.wording import up


def recall_ceiling(
    result: Any, classes: list[Any], max_fpr: float | None, pos_label: str | None
) -> tuple[dict[str, Any], list[str]]:
    """The JSON keys and the summary's lines for --max-fpr, or nothing without that flag.

    `result` is a `Floor` or a `Claim`.
    """
    if max_fpr is None:
        return {}, []
    label = classes[positive_class(classes, result.budget, pos_label)]
    recall = result.recall_ceiling(max_fpr, pos_label=label)
    auc = result.auc_ceiling
    figures = {"recall_ceiling": recall, "auc_ceiling": auc, "max_fpr": max_fpr, "pos_label": label}
    lines = [
        f"So with {100 * max_fpr:g}% false positives under attack, its recall of {label!r} is at "
        f"most {up(100 * recall, 2)}%, at any threshold. Its ROC AUC is at most {up(auc, 4)}."
    ]
    if result.loss != "log":
        lines.append("The log loss may give lower ceilings.")
    return figures, lines


def check_flags(max_fpr: float | None, pos_label: str | None) -> None:
    """Refuse a --max-fpr outside 0 to 1, and a --pos-label without --max-fpr."""
    if pos_label is not None and max_fpr is None:
        raise ValueError("--pos-label is for --max-fpr; add that, or leave it out")
    if max_fpr is not None and not 0 <= max_fpr <= 1:
        raise ValueError(f"--max-fpr takes a share from 0 to 1, such as 0.01; got {max_fpr:g}")
