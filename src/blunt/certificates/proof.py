"""Writes proof files. `checker.py` defines what they mean."""

import json
from typing import Any, BinaryIO

import numpy as np

from blunt.certificates.checker import FORMAT, VERSION, seal
from blunt.geometry.ball import Ball
from blunt.geometry.table_ball import TableBall
from blunt.tables.arrays import Labelled


def write_proof(file: BinaryIO, claim: dict[str, Any], arrays: dict[str, Any]) -> None:
    text = json.dumps({"format": FORMAT, "version": VERSION, **claim}, allow_nan=False)
    members = {"claim": np.array(text), **arrays}
    members["seal"] = np.array(seal(members))
    np.savez_compressed(file, **members)


def table_terms(ball: Ball, data: Labelled) -> dict[str, Any] | None:
    """The budget's limits by position, for the claim. None if every cell may move alike."""
    if not isinstance(ball, TableBall):
        return None
    # A proof does not see a free column's values, so it leaves out the limits on them.
    masks = ball.lists | {"integer": ball.lists["integer"] & ball.moving}
    lists = {name: np.flatnonzero(mask).tolist() for name, mask in masks.items()}
    low, high = (
        [None if np.isinf(end) else end for end in np.where(ball.moving, ends, np.inf).tolist()]
        for ends in ball.bounds
    )
    return lists | {
        "text": np.flatnonzero(ball.text).tolist(),
        "share": ball.share.tolist(),
        "staying": [int(np.argmax(data.codes == code)) for code in np.flatnonzero(~ball.movers)],
        "low": low,
        "high": high,
    }
