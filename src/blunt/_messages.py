"""Errors and warnings, in the words of Python or of the command line."""

import sys
import warnings


class Message(str):
    """Text that names Python arguments. `with_flags` is the same for the command line."""

    with_flags: str


def option(name: str, value: str | bool | None = None) -> Message:
    """An option, or one with its value, as a part of a `message`."""
    text = Message(f"{name}=" if value is None else f"{name}={value!r}")
    text.with_flags = " ".join(
        ["--" + name.replace("_", "-"), *([value] if isinstance(value, str) else [])]
    )
    return text


def message(*parts: str) -> Message:
    text = Message("".join(parts))
    text.with_flags = "".join(map(with_flags, parts))
    return text


def with_flags(said: object) -> str:
    """A message, or that of an error or a warning, as the command line words it."""
    if isinstance(said, BaseException) and len(said.args) == 1:
        said = said.args[0]
    return said.with_flags if isinstance(said, Message) else str(said)


def on_command_line(words: str) -> Message:
    """A part of a `message` that Python users do not get."""
    text = Message()
    text.with_flags = words
    return text


def warn(text: str, category: type[Warning] = UserWarning) -> None:
    """A warning that points at the first line outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("blunt.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, category, stacklevel=level)
