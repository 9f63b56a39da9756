"""Public classes live at `blunt.Name`, so that no move of a file can break a pickle."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

_Class = TypeVar("_Class", bound=type)

# Pickles of version 0.1 name these modules, which are gone.
_FORMER_HOMES = (
    "geometry.budget",
    "learning.compare",
    "learning.estimators",
    "learning.robust_score",
)


def public(cls: _Class) -> _Class:
    """Mark a class as living at the top of the package, which is where pickles then look."""
    cls.__module__ = "blunt"
    return cls


def answer_for_former_homes(find: Callable[[str], Any]) -> None:
    """Register stand-ins for the former modules, which look up every name with `find`."""
    for home in _FORMER_HOMES:
        package = home.split(".")[0]
        for name in (f"blunt.{package}", f"blunt.{home}"):
            module = sys.modules.setdefault(name, ModuleType(name))
            vars(module).update(__getattr__=find, __path__=[])
