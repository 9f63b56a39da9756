"""Errors and warnings, in the words of Python or of the command line."""

import sys
import warnings


class Message(str):
    """Text that names Python arguments. Its `with_flags` is the same text with flags."""

    with_flags: str


def flag_for(name: str) -> str:
    """The flag for a Python name, such as "--max-fpr" for "max_fpr"."""
    return "--" + name.replace("_", "-")


def option(name: str, value: str | bool | None = None) -> Message:
    """An option as a part of a `message`: `max_fpr=` in Python, `--max-fpr` on the command line."""
    text = Message(f"{name}=" if value is None else f"{name}={value!r}")
    flag = flag_for(name)
    text.with_flags = f"{flag} {value}" if isinstance(value, str) else flag
    return text


def message(*parts: str) -> Message:
    """Join plain strings and the results of `option` and `on_command_line`."""
    text = Message("".join(parts))
    text.with_flags = "".join(map(with_flags, parts))
    return text


def with_flags(said: object) -> str:
    """The text of a message, an error or a warning, in the words of the command line."""
    if isinstance(said, BaseException) and len(said.args) == 1:
        said = said.args[0]
    return said.with_flags if isinstance(said, Message) else str(said)


def on_command_line(words: str) -> Message:
    """A part of a `message` that Python users do not get."""
    text = Message()
    text.with_flags = words
    return text


def warn(text: str, category: type[Warning] = UserWarning) -> None:
    """Give a warning that is attributed to the nearest caller outside this package."""
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("blunt.", "contextlib")):
        frame = frame.f_back
        level += 1
    warnings.warn(text, category, stacklevel=level)
