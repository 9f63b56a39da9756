"""Fills in the page. Jinja escapes every value but the figures, whose text Matplotlib escapes."""

import base64
import io
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

import jinja2
from markupsafe import Markup, escape

from blunt._types import Indices
from blunt.budgets.description import Description
from blunt.certificates import wording
from blunt.evasion.changes import column_in_words
from blunt.figures.style import as_svg
from blunt.reporting import verdict
from blunt.reporting.columns import abilities
from blunt.reporting.findings import Findings
from blunt.reporting.pictures import all_figures
from blunt.reporting.steps import Steps, freeze_step, next_step
from blunt.reporting.study import is_wide_array
from blunt.training.compare import CASES

_LONGEST_WHOLE_WORD = 32  # characters that fit on a phone's line


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Where the rows came from, and how to spell the next steps."""

    title: str
    steps: Steps
    segmented_by: str = "Segment"
    numbering: str = "its position, counted from 0"  # how a column without a name is known
    # The other fields are set only if the rows came from a file.
    row_numbers: Indices | None = None  # each row's number in the file
    notes: list[str] = field(default_factory=list)  # how the file was read, in words
    reading: dict[str, Any] = field(default_factory=dict)  # the flags that it was read with
    dropped: list[str] = field(default_factory=list)  # the columns that the reader left out

    @property
    def is_file(self) -> bool:
        return self.row_numbers is not None


def verdict_of(found: Findings, origin: Origin) -> list[str]:
    """The verdict's sentences, which name flags if the rows came from a file."""
    return verdict.verdict(found, origin.dropped, flags=origin.is_file)


def render(found: Findings, origin: Origin) -> str:
    """The whole page as HTML."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("blunt.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.filters |= _filters(found, origin)
    data = found.study.data
    is_wide = is_wide_array(data)
    is_numbered = all(str(data.name(k)).isdecimal() for k in range(len(data.text)))
    return templates.get_template("page.html").render(
        found=found,
        origin=origin,
        figures={name: (ax.get_title(), as_svg(ax)) for name, ax in all_figures(found).items()},
        verdict=verdict_of(found, origin),
        judgement=verdict.judgement(found),
        recommendation=verdict.recommendation(found),
        step=next_step(found, origin.steps),
        freeze=freeze_step(found, origin.steps),
        abilities=[] if is_wide else abilities(found.study, found.seen),
        is_wide=is_wide,
        is_numbered=is_numbered,
        far_apart=verdict.is_far_apart(found),
        has_frozen_text=bool((data.text & ~found.seen.changeable_text).any()),
        who=verdict.model_name(found),
        score=verdict.score_name(found),
        assumptions=verdict.assumptions(found),
        warnings=verdict.warnings_about(found, origin.is_file),
        cases=CASES,
        proof=_proof(found, origin),
        version=version("blunt"),
    )


def _filters(found: Findings, origin: Origin) -> dict[str, Callable[..., Any]]:
    """The Jinja filters with which page.html formats its values."""
    data = found.study.data
    size = Description.of(found.budget).size
    return {
        "ceiling": verdict.percent_up,
        "down": lambda loss: wording.down(loss, 3),
        "radius": size,
        "median": lambda cost, cap: size(cost) if math.isfinite(cost) else f"above {size(cap)}",
        "whole_words": _with_whole_words,
        "percent": "{:.1%}".format,
        "count": "{:,}".format,
        "cell": "{:.10g}".format,
        "column": column_in_words,
        "label": lambda row: data.classes[data.codes[row]],
        "number": lambda row: row if origin.row_numbers is None else origin.row_numbers[row],
    }


def _with_whole_words(text: object) -> Markup:
    """Escape the text, and wrap short hyphenated words so that a browser does not break them."""
    pieces = []
    for piece in re.split(r"(\s+)", str(text)):
        if "-" in piece and len(piece) <= _LONGEST_WHOLE_WORD:
            pieces.append(Markup("<span>{}</span>").format(piece))
        else:
            pieces.append(escape(piece))
    return Markup().join(pieces)


def _proof(found: Findings, origin: Origin) -> str | None:
    """The ceiling's proof as an .npz file in Base64, or None if there is no ceiling."""
    if found.ceilings is None:
        return None
    file = io.BytesIO()
    found.ceilings.proof._write(file, origin.reading)
    return base64.b64encode(file.getvalue()).decode()
