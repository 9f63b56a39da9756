"""Writes proof files. `checker.py` defines what they mean."""

import json
from typing import Any, BinaryIO

import numpy as np

from blunt.certificates.checker import FORMAT, needs_version_4, seal


def write_proof(file: BinaryIO, claim: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Write the claim as JSON, its arrays and a seal over both, as one .npz archive."""
    # A proof has the oldest version that can state it, so that earlier releases can open it.
    version = 4 if needs_version_4(claim) else 3
    text = json.dumps({"format": FORMAT, "version": version, **claim}, allow_nan=False)
    members = {"claim": np.array(text), **arrays}
    members["seal"] = np.array(seal(members))
    np.savez_compressed(file, **members)
