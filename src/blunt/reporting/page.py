"""Fills in the page. Jinja escapes every value but the figures, whose text Matplotlib escapes."""

import base64
import io
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

import jinja2

from blunt._types import Indices
from blunt.budgets.description import Description
from blunt.certificates import wording
from blunt.figures.style import as_svg
from blunt.reporting import verdict
from blunt.reporting.findings import Findings
from blunt.reporting.pictures import all_figures
from blunt.training.compare import CASES


@dataclass(frozen=True)
class Origin:
    """Where the rows came from, and how to get the page and check its proof."""

    title: str
    again: str
    check: str
    row_numbers: Indices | None = None
    notes: list[str] = field(default_factory=list)
    reading: dict[str, Any] = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)  # a file's ignored columns


def render(found: Findings, origin: Origin) -> str:
    proof = io.BytesIO()
    found.floor._write(proof, origin.reading)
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
        "radius": lambda radius: Description.of(found.floor.budget).size(radius),
        "error": lambda share: wording.down(100 * share, 1) + "%",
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
        assumptions=verdict.assumptions(found),
        warnings=verdict.warnings_about(found, origin.row_numbers is not None),
        cases=CASES,
        proof=base64.b64encode(proof.getvalue()).decode(),
        version=version("blunt"),
    )
