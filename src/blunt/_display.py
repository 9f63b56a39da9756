"""How results look in a notebook."""

from collections.abc import Iterable
from dataclasses import fields
from html import escape
from typing import Any

import numpy as np


class Readable:
    """Makes a notebook show a dataclass as a table of the fields that are in its repr."""

    def _repr_html_(self) -> str:
        shown = (field.name for field in fields(self) if field.repr)  # type: ignore[arg-type]
        return html_table(type(self).__name__, [(name, getattr(self, name)) for name in shown])


def html_table(caption: str, rows: Iterable[Iterable[Any]]) -> str:
    """An HTML table of these rows, with all text escaped."""
    body = ""
    for row in rows:
        cells = "".join(f"<td>{escape(_text(cell))}</td>" for cell in row)
        body += f"<tr>{cells}</tr>"
    # The classes keep a notebook from reading dollar signs as mathematics.
    start = '<table class="tex2jax_ignore mathjax_ignore">'
    return f"{start}<caption>{escape(caption)}</caption>{body}</table>"


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return np.array2string(value, precision=6, threshold=20, separator=", ")
    return f"{value:.8g}" if isinstance(value, float) else str(value)
