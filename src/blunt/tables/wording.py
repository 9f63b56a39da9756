"""Pieces of messages that quote users' data."""

from collections.abc import Sequence
from typing import Any

_SHOWN = 12


def listing(items: Sequence[Any]) -> str:
    """The first few items, quoted, so that none can break the line."""
    shown = ", ".join(repr(item[:40] if isinstance(item, str) else item) for item in items[:_SHOWN])
    return shown + (", ..." if len(items) > _SHOWN else "")
