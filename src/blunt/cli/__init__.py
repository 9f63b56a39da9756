"""The command line. Verbs import the library inside their bodies, which keeps `--help` quick."""

import sys
import warnings
from collections.abc import Callable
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
    """A command that accepts repeated list flags, and keeps stdout clean under --json."""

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
_VERBS: tuple[Callable[..., None], ...] = (  # in the order that --help lists them
    demo.demo,
    budget.budget,
    report.report,
    score.score,
    cost.cost,
    attack.attack,
    floor.floor,
    curve.curve,
    bound.bound,
    verify.verify,
    train.train,
    compare.compare,
)
for verb in _VERBS:
    app.command(cls=_Verb)(with_option_groups(verb))


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"blunt {blunt.__version__}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_print_version, help="Show the version and exit.")


@app.callback()
def _options(context: typer.Context, version: Annotated[bool, _VERSION] = False) -> None:
    """Run before every verb. If no verb was given, print the help and fail."""
    if context.invoked_subcommand is None:
        typer.echo(context.get_help(), err=True)
        raise typer.Exit(failures.FAILED)
    # Importing Polars installs a handler that swallows Ctrl-C. Leaving this block restores ours.
    with interrupts.raising():
        import polars  # noqa: F401


def main() -> None:
    """Run the command line, and exit with one of the codes in `failures`, or with 0."""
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
    with warnings.catch_warnings(), interrupts.ending_at_once(), jit.announcing(_say_compiling):
        warnings.showwarning = partial(_print_warning_once, set())
        warnings.simplefilter("ignore", InputWarning)  # `load` prints them with its notes
        with command.make_context("blunt", words) as context:
            command.invoke(context)


def _say_compiling() -> None:
    if sys.stderr.isatty():
        print("Compiling what this needs, once. That can take a minute.", file=sys.stderr)


def _print_warning_once(shown: set[str], message: Warning | str, *_: object, **__: object) -> None:
    """Print a warning unless it is in `shown`. A report would repeat the same one many times."""
    words = with_flags(message)
    if words not in shown:
        shown.add(words)
        typer.echo(f"Warning: {words}", err=True)
