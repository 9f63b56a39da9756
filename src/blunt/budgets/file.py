"""Budget files. Each version has only added keys, so the older ones read as they are."""

import tomllib
from pathlib import Path
from typing import Any

VERSION = 3


def read_budget_file(path: Path, keys: list[str]) -> dict[str, Any]:
    """The options in a budget file, without its version. Only these `keys` are accepted."""
    try:
        options = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path} is not TOML in UTF-8 ({error}); mend it") from None
    version = options.pop("version", VERSION)
    if type(version) is not int or not 1 <= version <= VERSION:
        raise ValueError(f"{path} has version {version!r}; upgrade blunt")
    if unknown := [key for key in options if key not in keys]:
        known = ", ".join(map(repr, keys))
        raise ValueError(f"{path} has the key {unknown[0]!r}; the keys are {known}")
    return options
