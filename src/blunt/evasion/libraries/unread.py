"""Model files that we recognise but cannot read. The error names each, and says what to do."""

import re
from pathlib import Path
from typing import Any

from blunt.evasion.libraries.base import FileFormat, Refused

_AS_FUNCTION = "in Python give robust_score a function from rows to scores"


def _unread(name: str, start: bytes, remedy: str, member: str | None = None) -> FileFormat:
    """A format whose loader only refuses the file, and suggests the `remedy`.

    A file matches if its first bytes match the pattern `start`. If `member` is given, the file must
    also be an archive that holds it.
    """

    def matches(head: bytes, members: list[str]) -> bool:
        return bool(re.match(start, head, re.DOTALL)) and (member is None or member in members)

    def refuse(path: Path, trust: bool) -> Any:
        raise Refused(f"is {name}, which blunt does not read; {remedy}")

    return FileFormat(name, matches, refuse)


_TO_ONNX = f"export the model to ONNX, or {_AS_FUNCTION}"
FORMATS = [
    # After 136 bytes of parameters come two names, each behind its length in 8 bytes.
    _unread(
        "a model in XGBoost's old binary format",
        rb"(binf)?.{137}\0{7}[\w:]+.\0{7}(gbtree|gblinear|dart)",
        "open it with XGBoost 3.0 or older, and call save_model('model.json')",
    ),
    _unread(
        "a dump of XGBoost's trees",
        rb'booster\[0\]:|0:(\[|leaf=)|\s*\[\s*\{\s*"nodeid"',
        "a dump lacks the objective and the base score, so call save_model('model.json')",
    ),
    _unread(
        "a dump of LightGBM's trees",
        rb'\s*\{\s*"name"\s*:\s*"tree"',
        "call the booster's save_model('model.txt')",
    ),
    _unread(
        "a CatBoost model in JSON",
        rb'\s*\{\s*"(ctr_data|features_info)"',
        "open it with CatBoost's load_model(path, format='json'), and call save_model('model.cbm')",
    ),
    _unread(
        "a PMML model",
        rb"\s*(<.*)?<(\w+:)?PMML\b",
        f"save the model in its own library's format or as ONNX, or {_AS_FUNCTION}",
    ),
    _unread("a Keras model", rb"PK", _TO_ONNX, member="model.weights.h5"),
    _unread("an HDF5 file, as Keras writes", rb"\x89HDF", _TO_ONNX),
    _unread("an H2O MOJO", rb"PK", _AS_FUNCTION, member="model.ini"),
]
