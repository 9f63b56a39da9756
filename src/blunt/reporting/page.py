"""Fills in the page. Jinja escapes every value but the figures, whose text Matplotlib escapes."""

import base64
import io
import re
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

import jinja2
from markupsafe import Markup, escape

from blunt._types import Indices
from blunt.budgets.description import Description
from blunt.certificates import wording
from blunt.figures.style import as_svg
from blunt.reporting import verdict
from blunt.reporting.columns import abilities
from blunt.reporting.findings import Findings
from blunt.reporting.pictures import all_figures
from blunt.reporting.steps import Steps, with_frozen
from blunt.reporting.study import is_wide_array
from blunt.training.compare import CASES


@dataclass(frozen=True)
class Origin:
    """Where the rows came from, and how to get the page and check its proof."""

    title: str
    again: str
    steps: Steps
    choices: list[str]  # what the report decided for the user
    row_numbers: Indices | None = None
    notes: list[str] = field(default_factory=list)
    reading: dict[str, Any] = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)  # a file's ignored columns


def next_step(found: Findings, origin: Origin) -> tuple[str, str]:
    """What to do, and the code that does it."""
    remedy, freeze = verdict.remedy(found), _freeze(found, origin)
    if remedy == "train":
        return "Next, train and save such a model:", origin.steps.train(found)
    if remedy == "freeze" and freeze:
        name = found.study.column_name(found.model.weaknesses.freezes[0][0])
        return f"Next, see what it gains if the attacker cannot change {name}:", freeze
    return (
        "Next, write down what your attacker can really change, and look again:",
        origin.steps.budget(found),
    )


def _freeze(found: Findings, origin: Origin) -> str | None:
    for place, _ in found.model.weaknesses.freezes[:1]:
        if with_frozen(found.ceilings.floor.budget, column := found.study.data.name(place)):
            return origin.steps.freeze(found, column)
    return None


def _with_whole_flags(command: str) -> Markup:
    """A browser would break a line after a flag's hyphens."""
    return Markup(re.sub(r"(?<= )--[a-z-]{1,20}", r"<span>\g<0></span>", str(escape(command))))


def render(found: Findings, origin: Origin) -> str:
    proof = io.BytesIO()
    found.ceilings.proof._write(proof, origin.reading)
    figures = {name: (ax.get_title(), as_svg(ax)) for name, ax in all_figures(found).items()}
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("blunt.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    pages.filters |= {
        "ceiling": lambda share: wording.up(100 * share, 1) + "%",
        "down": lambda loss: wording.down(loss, 3),
        "radius": lambda radius: Description.of(found.ceilings.floor.budget).size(radius),
        "command": _with_whole_flags,
        "percent": "{:.1%}".format,
        "count": "{:,}".format,
        "cell": "{:.10g}".format,
        "label": lambda row: found.study.data.classes[found.study.data.codes[row]],
        "number": lambda row: row if origin.row_numbers is None else origin.row_numbers[row],
    }
    return pages.get_template("page.html").render(
        found=found,
        origin=origin,
        figures=figures,
        verdict=verdict.verdict(found, origin.dropped),
        step=next_step(found, origin),
        freeze=_freeze(found, origin),
        abilities=[] if is_wide_array(found.study.data) else abilities(found.study, found.seen),
        far_apart=verdict.is_far_apart(found),
        has_frozen_text=bool((found.study.data.text & ~found.seen.changeable_text).any()),
        who=verdict.model_name(found),
        score=verdict.score_name(found),
        assumptions=verdict.assumptions(found),
        warnings=verdict.warnings_about(found, origin.row_numbers is not None),
        cases=CASES,
        proof=base64.b64encode(proof.getvalue()).decode(),
        version=version("blunt"),
    )
