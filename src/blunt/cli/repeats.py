"""Handles flags that are given more than once, of which Typer would silently keep the last."""

import copy
import re
from typing import Any

from typer.core import TyperCommand, TyperOption

from blunt._messages import warn

# A flag takes a list if its help shows one, as in `--free A,B`.
_LIST = re.compile(r"\w,\w")
# These take either one value for all columns, or a list of COLUMN=VALUE.
_FOR_ALL_OR_BY_COLUMN = ("--budget", "--scale", "--bounds")


def joined_lists(command: TyperCommand, context: Any, words: list[str]) -> dict[str, str]:
    """For each list flag that was repeated, its values joined by commas.

    `--free a --free b` gives {"free": "a,b"}. Repeating a flag that takes one value gives a
    warning.
    """
    options = [
        option
        for option in command.params
        if isinstance(option, TyperOption) and not option.multiple
    ]
    # Parse the words once more, with options that collect every value and not only the last.
    parser = command.make_parser(context)
    for option in options:
        collecting = copy.copy(option)
        collecting.multiple = True
        collecting.add_to_parser(parser, context)
    given, _, _ = parser.parse_args(list(words))

    lists = {}
    for option in options:
        name = str(option.name)
        values = given.get(name, [])
        if len(values) < 2:
            continue
        if option.is_flag:
            _warn_of_opposites(option, values)
        elif _takes_list(option, values):
            lists[name] = ",".join(value for value in dict.fromkeys(values) if value)
        else:
            flag = option.opts[0]
            warn(f"{flag} was given {len(values)} times; only the last counts: {values[-1]!r}")
    return lists


def _takes_list(option: TyperOption, values: list[str]) -> bool:
    """Whether the values of a repeated flag should be joined into one list."""
    flag = option.opts[0]
    if flag not in _FOR_ALL_OR_BY_COLUMN:
        return _LIST.search(option.metavar or "") is not None
    by_column = [value for value in values if "=" in value]
    for_all = [value for value in values if "=" not in value]
    if by_column and for_all:
        raise ValueError(
            f"{flag} was given for all columns ({for_all[0]!r}) and by column ({by_column[0]!r}); "
            "keep one of the two forms"
        )
    return bool(by_column)


def _warn_of_opposites(switch: TyperOption, values: list[bool]) -> None:
    """Warn if a switch was given both ways, as in `--header --no-header`."""
    if len(set(values)) > 1:
        on = switch.opts[0]
        off = switch.secondary_opts[0]
        last = on if values[-1] else off
        warn(f"{on} and {off} were both given; only the last counts: {last}")
