"""What an auditor needs to tell which files, and which software, gave a result."""

import hashlib
import platform
import sys
from pathlib import Path

from blunt.io.source import Source

# The packages that read a file or run a model.
_PACKAGES = (
    *("blunt", "numpy", "scipy", "numba", "polars", "pandas", "sklearn", "skops"),
    *("lightgbm", "xgboost", "catboost", "onnxruntime", "torch"),
)


def fingerprint(path: Path, source: Source | None = None) -> dict[str, str]:
    """A file's path and SHA-256. A pipe can be read only once, so its `source` is hashed."""
    if source is not None and isinstance(source.content, bytes) and not path.is_file():
        digest = hashlib.sha256(source.content).hexdigest()
    elif path.is_dir():
        digest = _digest_of_folder(path)
    else:
        digest = _digest_of_file(path)
    return {"path": str(path), "sha256": digest}


def versions() -> dict[str, str]:
    """The versions of Python, and of each of `_PACKAGES` that has been imported."""
    found = {"python": platform.python_version()}
    for name in _PACKAGES:
        if (version := getattr(sys.modules.get(name), "__version__", None)) is not None:
            found["scikit-learn" if name == "sklearn" else name] = str(version)
    return found


def _digest_of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _digest_of_folder(folder: Path) -> str:
    """The SHA-256 of what `sha256sum` prints for the folder's files, sorted by relative path."""
    names = sorted(
        path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()
    )
    lines = "".join(f"{_digest_of_file(folder / name)}  {name}\n" for name in names)
    return hashlib.sha256(lines.encode(errors="surrogateescape")).hexdigest()
