"""How far can an adversary blur the classes in your data?

Only the names in `__all__` are public.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from blunt.adversaries.attack import Attack, attack
    from blunt.adversaries.distance import wasserstein
    from blunt.adversaries.monge import Monge
    from blunt.errors import ConvergenceError
    from blunt.geometry.budget import Budget

__all__ = ["Attack", "Budget", "ConvergenceError", "Monge", "attack", "wasserstein"]

# Each name is imported on first use, so that `blunt --help` does not wait for Numba.
_HOMES = {
    "Attack": "adversaries.attack",
    "Budget": "geometry.budget",
    "ConvergenceError": "errors",
    "Monge": "adversaries.monge",
    "attack": "adversaries.attack",
    "wasserstein": "adversaries.distance",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'blunt' has no attribute {name!r}")
        return getattr(import_module(f"blunt.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
