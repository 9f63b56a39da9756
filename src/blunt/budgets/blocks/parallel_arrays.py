"""Records whose fields are arrays that are indexed and joined together."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from blunt._types import Flags, Indices


class ParallelArrays:
    """A base for dataclasses in which every field has one entry for each item.

    A field is an array, or another such record.
    """

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The items of all the parts, one part after another."""
        arrays: dict[str, Any] = {}
        for name in vars(parts[0]):
            values = [getattr(part, name) for part in parts]
            if isinstance(values[0], ParallelArrays):
                arrays[name] = type(values[0]).joined(values)
            else:
                arrays[name] = np.concatenate(values)
        return cls(**arrays)

    def __getitem__(self, places: Indices | Flags | slice) -> Self:
        return type(self)(**{name: values[places] for name, values in vars(self).items()})
