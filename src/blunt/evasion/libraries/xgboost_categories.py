"""Reads the names of categories that XGBoost stored, which it cuts short unless they are ASCII.

XGBoost 3.1 and 3.2 count each name in characters, but keep only that many bytes of all the names.
So every length survives, and the text does up to some point. The rows supply the rest.
"""

from itertools import pairwise
from typing import Any

from blunt._names import listing
from blunt.data import frames, levels


def stored_categories(kept: dict[str, Any], frame: Any, place: int) -> list[Any]:
    """The categories of one column of the frame, in the order of their codes."""
    if "offsets" not in kept:  # the categories are numbers
        return list(kept["values"])
    content = bytes(byte % 256 for byte in kept["values"])
    spans = list(pairwise(kept["offsets"]))
    if content.isascii():
        return [content[start:end].decode() for start, end in spans]
    text = content.decode(errors="ignore")
    beginnings = [text[start:end] for start, end in spans]
    lengths = [end - start for start, end in spans]
    declared = levels.declared(frame, place) or []
    if len(declared) == len(spans) and all(map(_fits, declared, beginnings, lengths)):
        return declared
    return _completed(beginnings, lengths, frame, place)


def _fits(name: Any, beginning: str, length: int) -> bool:
    """Whether a value could be the stored name that has this beginning and this length."""
    return isinstance(name, str) and len(name) == length and name.startswith(beginning)


def _completed(beginnings: list[str], lengths: list[int], frame: Any, place: int) -> list[str]:
    """All the stored names, with each one that was cut short completed from the frame's values."""
    cut_short = [code for code, length in enumerate(lengths) if len(beginnings[code]) < length]
    whole = [name for code, name in enumerate(beginnings) if code not in cut_short]
    values = levels.declared(frame, place) or frames.levels_of(frame, place)
    others = sorted(value for value in values if isinstance(value, str) and value not in whole)

    # pandas sorts categories unless it is given an order, so try the sorted order first.
    in_order = whole + others
    is_complete = len(in_order) == len(lengths) and in_order == sorted(in_order)
    if is_complete and all(map(_fits, in_order, beginnings, lengths)):
        return in_order

    # A name that no row has gets a stand-in, so that a free cell can still take its code.
    names = whole + [f"{beginnings[code]}… (category {code})" for code in cut_short]
    taken: set[int] = set()
    for value in others:
        codes = [code for code in cut_short if _fits(value, beginnings[code], lengths[code])]
        if len(codes) > 1 or taken.intersection(codes):
            raise ValueError(
                f"XGBoost has not stored the categories of column "
                f"{frames.column_names(frame)[place]!r} in full, so the code of {listing([value])} "
                "is not known; give rows with all its categories, or the categorical type that it "
                "had in training"
            )
        for code in codes:
            names[code] = value
            taken.add(code)
    return names
