"""The command line. Verbs import the library inside their bodies, which keeps `--help` quick."""

import sys
import warnings
from typing import Annotated

import typer

import blunt
from blunt._messages import with_flags
from blunt._runtime import interrupts, jit
from blunt.cli import (
    attack,
    bound,
    budget,
    compare,
    curve,
    demo,
    floor,
    report,
    score,
    train,
    verify,
)
from blunt.cli.options import with_option_groups
from blunt.errors import ConvergenceError, InputWarning, ProofError

REJECTED, BAD_INPUT, NOT_CONVERGED = 1, 2, 3

app = typer.Typer(
    help="How far can an adversary blur the classes in your data, and what survives it?",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (demo, budget, report, score, attack, floor, curve, bound, verify, train, compare):
    app.command()(with_option_groups(getattr(module, module.__name__.split(".")[-1])))


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"blunt {blunt.__version__}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_print_version, help="Show the version and exit.")


@app.callback()
def _options(version: Annotated[bool, _VERSION] = False) -> None:
    # On import Polars takes over Ctrl-C, and would swallow it. Leaving this block takes it back.
    with interrupts.raising():
        import polars  # noqa: F401


def main() -> None:
    try:
        with warnings.catch_warnings(), interrupts.ending_at_once(), jit.announcing(_compiling):
            warnings.showwarning = _note
            warnings.simplefilter("ignore", InputWarning)  # `load` prints them with its notes
            app(prog_name="blunt")
    except ProofError as error:
        _stop(with_flags(error), REJECTED)
    except ValueError as error:
        _stop(with_flags(error), BAD_INPUT)
    except OSError as error:
        _stop(f"{error.filename}: {error.strerror}" if error.filename else str(error), BAD_INPUT)
    except ConvergenceError as error:
        _stop(with_flags(error), NOT_CONVERGED)


def _compiling() -> None:
    if sys.stderr.isatty():
        print("Compiling what this needs, once. That can take a minute.", file=sys.stderr)


def _note(message: Warning | str, *_: object, **__: object) -> None:
    typer.echo(f"Warning: {with_flags(message)}", err=True)


def _stop(message: str, status: int) -> None:
    typer.echo(f"blunt: {message}", err=True)
    sys.exit(status)
