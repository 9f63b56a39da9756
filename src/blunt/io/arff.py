"""Weka's ARFF, through liac-arff, which lacks only dates, row weights and tabs."""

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
    text, notes = source.text(reading.encoding)
    lines = [line.strip() for line in io.StringIO(text, newline=None)]
    data_marks = (k for k, line in enumerate(lines) if line.lower().startswith("@data"))
    start = next(data_marks, len(lines))
    lines[:start] = map(_declaration, lines[:start])
    rows = [k for k in range(start + 1, len(lines)) if lines[k][:1] not in ("", "%")]
    require_size(len(rows), sum(line.startswith("@attribute") for line in lines[:start]))
    weights = {}
    for k in rows:
        if lines[k].endswith("}") and (weighted := _WEIGHT.fullmatch(lines[k])):
            lines[k], weights[k] = weighted.groups()
        if "," not in lines[k] and not lines[k].startswith("{"):
            lines[k] = lines[k].replace("\t", ",")
    with parsing("ARFF", arff.ArffException, ValueError, IndexError):
        found = arff.load(lines)
        weight = [float(weights.get(k, 1)) for k in rows]
    names = [name for name, _ in found["attributes"]]
    distinct = distinct_names([*names, "weight"] if weights else names)
    columns = [
        pl.Series(name, [row[k] for row in found["data"]], _dtype(kind), strict=False)
        for k, (name, (_, kind)) in enumerate(zip(distinct, found["attributes"], strict=False))
    ]
    weight_column = None
    if weights:
        weight_column = distinct[-1]
        columns.append(pl.Series(weight_column, weight))
        names.append(weight_column)
    return Sheet(
        cells=pl.DataFrame(columns),
        names=names,
        lines=np.array(rows) + 1,
        notes=notes,
        weight=weight_column,
    )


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
