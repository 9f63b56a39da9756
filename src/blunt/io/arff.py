"""Reads Weka's ARFF through liac-arff, after rewriting the dates, weights and tabs it rejects."""

import io
import re

import arff
import numpy as np
import polars as pl

from blunt._limits import require_size
from blunt.io.source import Source, parsing
from blunt.io.table import Reading, Sheet, distinct_names

_ATTRIBUTE = re.compile(r"""(?i)@attribute\s+('.*?(?<!\\)'|".*?(?<!\\)"|[^\s{]+)\s*(.*)""")
# liac-arff would cut the fractions off an "integer", which Weka keeps.
_TYPES = {"date": "string", "integer": "numeric", "real": "numeric", "numeric": "numeric"}
_WEIGHT = re.compile(r"(.*\S)\s*,\s*\{\s*([-+\d.eE]+)\s*\}")


def read_arff(source: Source, reading: Reading) -> Sheet:
    """Read an ARFF file. If any row has a weight, the weights become a last column."""
    text, notes = source.text(reading.encoding)
    lines = [line.strip() for line in io.StringIO(text, newline=None)]
    data_marks = (k for k, line in enumerate(lines) if line.lower().startswith("@data"))
    start = next(data_marks, len(lines))
    lines[:start] = map(_declaration, lines[:start])
    rows = [k for k in range(start + 1, len(lines)) if lines[k][:1] not in ("", "%")]
    require_size(len(rows), sum(line.startswith("@attribute") for line in lines[:start]))
    written_weights = _simplify_rows(lines, rows)
    with parsing("ARFF", arff.ArffException, ValueError, IndexError):
        parsed = arff.load(lines)
        weights = [float(written_weights.get(k, 1)) for k in rows]

    names = [name for name, _ in parsed["attributes"]]
    distinct = distinct_names([*names, "weight"] if written_weights else names)
    columns = []
    for k, (_, kind) in enumerate(parsed["attributes"]):
        values = [row[k] for row in parsed["data"]]
        columns.append(pl.Series(distinct[k], values, _dtype(kind), strict=False))
    weight_column = None
    if written_weights:
        weight_column = distinct[-1]
        columns.append(pl.Series(weight_column, weights))
        names.append(weight_column)
    return Sheet(
        cells=pl.DataFrame(columns),
        names=names,
        lines=np.array(rows) + 1,
        notes=notes,
        weight=weight_column,
    )


def _simplify_rows(lines: list[str], rows: list[int]) -> dict[int, str]:
    """Rewrite the lines at `rows` in place, without their weights and with commas for tabs.

    Returns the weights that were taken off, by the position of their line.
    """
    weights = {}
    for k in rows:
        if lines[k].endswith("}") and (weighted := _WEIGHT.fullmatch(lines[k])):
            lines[k], weights[k] = weighted.groups()
        is_sparse = lines[k].startswith("{")
        if "," not in lines[k] and not is_sparse:
            lines[k] = lines[k].replace("\t", ",")
    return weights


def _declaration(line: str) -> str:
    """A line of the header, in a form that liac-arff reads as Weka would."""
    if line.lower().startswith("@relation"):
        return "@relation rows"
    if not (found := _ATTRIBUTE.match(line)):
        return line
    name, kind = found.groups()
    word = re.split(r"\W", kind.lower())[0]
    if word == "relational":
        raise ValueError(f"attribute {name} is relational, which is not read; flatten it")
    if word in _TYPES:
        kind = _TYPES[word]
    elif "}" in kind:
        kind = kind[: kind.rfind("}") + 1]  # without a comment after the list of values
    return f"@attribute {name} {kind}"


def _dtype(kind: str | list[str]) -> type[pl.DataType]:
    return pl.Float64 if kind == "NUMERIC" else pl.Categorical
