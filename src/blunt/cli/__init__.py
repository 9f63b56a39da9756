"""The command line. Verbs import the library inside their bodies, which keeps `--help` quick."""

import sys
import warnings
from contextlib import nullcontext
from functools import partial
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import blunt
from blunt._messages import with_flags
from blunt._runtime import interrupts, jit
from blunt.cli import (
    attack,
    bound,
    budget,
    compare,
    console,
    cost,
    curve,
    demo,
    failures,
    floor,
    report,
    score,
    train,
    verify,
)
from blunt.cli.options import with_option_groups
from blunt.cli.repeats import joined_lists
from blunt.errors import InputWarning


class _Verb(TyperCommand):
    """What every verb does alike: it takes repeated flags, and keeps stdout for its JSON."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        lists = joined_lists(self, ctx, args)
        rest = super().parse_args(ctx, args)
        ctx.params.update(lists)
        return rest

    def invoke(self, ctx: Any) -> Any:
        with console.stdout_kept_for_json() if ctx.params.get("as_json") else nullcontext():
            return super().invoke(ctx)


app = typer.Typer(
    help="How far can an adversary blur the classes in your data, and what survives it?",
    add_completion=False,
    invoke_without_command=True,
    subcommand_metavar="VERB [ARGS]...",
    rich_markup_mode=None,
)
for module in (
    demo,
    budget,
    report,
    score,
    cost,
    attack,
    floor,
    curve,
    bound,
    verify,
    train,
    compare,
):
    app.command(cls=_Verb)(with_option_groups(getattr(module, module.__name__.split(".")[-1])))


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"blunt {blunt.__version__}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_print_version, help="Show the version and exit.")


@app.callback()
def _options(context: typer.Context, version: Annotated[bool, _VERSION] = False) -> None:
    if context.invoked_subcommand is None:
        typer.echo(context.get_help(), err=True)
        raise typer.Exit(failures.FAILED)
    # On import Polars takes over Ctrl-C, and would swallow it. Leaving this block takes it back.
    with interrupts.raising():
        import polars  # noqa: F401


def main() -> None:
    try:
        _run(sys.argv[1:])
    except typer.Exit as stop:
        sys.exit(stop.exit_code)
    except KeyboardInterrupt:
        sys.exit(failures.INTERRUPTED)
    except BaseException as error:  # a model may raise anything, SystemExit included
        sys.exit(failures.report(error))
    sys.exit(0)


def _run(words: list[str]) -> None:
    # Calling `app` would let Typer end some failures with code 1, which means a failed gate here.
    command = typer.main.get_command(app)
    with warnings.catch_warnings(), interrupts.ending_at_once(), jit.announcing(_compiling):
        warnings.showwarning = partial(_note, set())
        warnings.simplefilter("ignore", InputWarning)  # `load` prints them with its notes
        with command.make_context("blunt", words) as context:
            command.invoke(context)


def _compiling() -> None:
    if sys.stderr.isatty():
        print("Compiling what this needs, once. That can take a minute.", file=sys.stderr)


def _note(shown: set[str], message: Warning | str, *_: object, **__: object) -> None:
    """Print a warning once, though a report scores its model many times."""
    words = with_flags(message)
    if words not in shown:
        shown.add(words)
        typer.echo(f"Warning: {words}", err=True)
