"""Writes proof files. `checker.py` defines what they mean."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from blunt.certificates.checker import FORMAT, VERSION, seal
from blunt.tables.atomic import replacing


def write_proof(path: Path, claim: dict[str, Any], arrays: dict[str, Any]) -> None:
    text = json.dumps({"format": FORMAT, "version": VERSION, **claim}, allow_nan=False)
    members = {"claim": np.array(text), **arrays}
    members["seal"] = np.array(seal(members))
    with replacing(path) as file:
        np.savez(file, **members)
