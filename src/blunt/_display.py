"""How results look in a notebook."""

from collections.abc import Iterable
from dataclasses import fields
from html import escape
from typing import Any

import numpy as np


class Readable:
    """For a dataclass: a table of the fields that its repr has."""

    def _repr_html_(self) -> str:
        shown = (field.name for field in fields(self) if field.repr)  # type: ignore[arg-type]
        return html_table(type(self).__name__, [(name, getattr(self, name)) for name in shown])


def html_table(caption: str, rows: Iterable[Iterable[Any]]) -> str:
    lines = ("".join(f"<td>{escape(_text(cell))}</td>" for cell in row) for row in rows)
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    # The classes keep a notebook from reading dollar signs as mathematics.
    start = '<table class="tex2jax_ignore mathjax_ignore">'
    return f"{start}<caption>{escape(caption)}</caption>{body}</table>"


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return np.array2string(value, precision=6, threshold=20, separator=", ")
    return f"{value:.8g}" if isinstance(value, float) else str(value)
