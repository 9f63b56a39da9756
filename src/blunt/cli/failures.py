"""How a failure ends the run: one line on stderr, and an exit code that a script can rely on."""

import os
import sys
import textwrap
import traceback

import typer

from blunt._messages import with_flags
from blunt.errors import ConvergenceError, ProofError

REJECTED = 1  # only if a proof is rejected, or a model fails the gate
FAILED = 2  # any other failure
UNFINISHED = 3  # a solver did not converge, or an attack was cut short
INTERRUPTED = 130

_LONGEST_QUOTE = 400  # characters of a message that another library spread over several lines


def report(error: BaseException) -> int:
    """Say what went wrong, and return the exit code."""
    if os.environ.get("BLUNT_TRACEBACK"):
        traceback.print_exception(error)
    if isinstance(error, BrokenPipeError):
        # Python would fail to flush stdout at exit, and then replace our exit code with its own.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    typer.echo(f"blunt: {_one_line(_cause(error))}", err=True)
    if isinstance(error, ProofError):
        return REJECTED
    if isinstance(error, ConvergenceError):
        return UNFINISHED
    return FAILED


def _cause(error: BaseException) -> str:
    """The error in words for the user. An unexpected error is named by its type."""
    if isinstance(error, typer.TyperException):
        return error.format_message()
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, ValueError | OSError | ConvergenceError) and str(error):
        return with_flags(error)
    unexpected = f"{type(error).__name__}: {error}".removesuffix(": ")
    return f"stopped by {unexpected} (set BLUNT_TRACEBACK=1 to see where)"


def _one_line(text: str) -> str:
    if len(text.splitlines()) == 1:
        return text.strip()
    return textwrap.shorten(text, _LONGEST_QUOTE, placeholder=" ...")
