"""Finds the rows, labels and weights in a NumPy archive."""

from pathlib import Path
from typing import Any

from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from blunt._names import listing
from blunt._types import Floats
from blunt.data.archives import member, opened
from blunt.data.dataset import to_dataset


def read_arrays(
    path: Path, label: str | None, features: str | None, weights: str | None
) -> tuple[NDArray[Any], NDArray[Any], Floats | None, str]:
    """X, y, the weights, and which arrays those are."""
    with opened(path) as archive:
        label = _find(archive, "--label", label, ["y", "y_train"])
        ending = label[1:] if label[0] in "yY" else ""
        features = _find(archive, "--features", features, [f"X{ending}"])
        note = f"arrays {features!r} and {label!r}"
        X, y, weight = member(archive, features), member(archive, label), None
        if weights is not None or "weight" in archive.files:
            weights = _find(archive, "--sample-weight", weights, ["weight"])
            weight, note = member(archive, weights), f"{note}, weighted by {weights!r}"
    # Checked before any class is picked out, so that a message names the file's own row.
    checked = to_dataset(X, y, weight)
    y = y.ravel().astype(str) if y.dtype.kind == "S" else y.ravel()
    return X, y, None if weight is None else checked.weight, note


def _find(archive: "NpzFile[Any]", flag: str, given: str | None, usual: list[str]) -> str:
    wanted = usual if given is None else [given]
    for name in wanted:
        for spelling in (name, name.lower(), name.capitalize()):
            if spelling in archive.files:
                return spelling
    raise ValueError(
        f"there is no array {wanted[0]!r}; name one of {listing(archive.files)} with {flag}"
    )
