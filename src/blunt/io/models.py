"""Saves a model so that it opens with skops and its learner's library alone."""

from pathlib import Path
from typing import Any

from blunt._runtime.atomic import replacing

VERSION = 1


def save_model(path: Path, model: Any, details: dict[str, Any]) -> None:
    import skops.io

    model.blunt_ = {"version": VERSION, **details}
    with replacing(path) as file:
        file.write(skops.io.dumps(model))
