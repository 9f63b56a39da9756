"""Writes proof files. `checker.py` defines what they mean."""

import json
from typing import Any, BinaryIO

import numpy as np

from blunt.certificates.checker import FORMAT, VERSION, seal


def write_proof(file: BinaryIO, claim: dict[str, Any], arrays: dict[str, Any]) -> None:
    text = json.dumps({"format": FORMAT, "version": VERSION, **claim}, allow_nan=False)
    members = {"claim": np.array(text), **arrays}
    members["seal"] = np.array(seal(members))
    np.savez_compressed(file, **members)
