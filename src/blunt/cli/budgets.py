"""The flags that make a budget."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from blunt._messages import warn
from blunt._names import listing
from blunt.cli.options import OptionGroup, text_option

Columns = str | None
_RADIUS_HELP = "How far each row may move. Under linf, also COLUMN=R,COLUMN=DOWN:UP."
Radius = Annotated[str | None, Option("--budget", "--radius", metavar="RADIUS", help=_RADIUS_HELP)]


@dataclass(frozen=True)
class BudgetOptions(OptionGroup):
    norm: Annotated[
        str | None, text_option("l0|l1|l2|linf|cost", "Measures a move. [default: l2]")
    ] = None
    scale: Annotated[
        str | None, text_option("none|range|std", "The unit of each column, or COLUMN=UNIT,...")
    ] = None
    frozen: Annotated[Columns, text_option("A,B", "Columns that never move.")] = None
    free: Annotated[Columns, text_option("A,B", "Columns that may become anything.")] = None
    movers: Annotated[str | None, text_option("A,B", "The only classes that move.")] = None
    bounds: Annotated[
        str | None, text_option("LOW,HIGH", "For all columns, or COLUMN=LOW:HIGH,...")
    ] = None
    increase_only: Annotated[Columns, text_option("A,B", "Columns that can only rise.")] = None
    decrease_only: Annotated[Columns, text_option("A,B", "Columns that can only fall.")] = None
    integer: Annotated[Columns, text_option("A,B|all", "Columns that stay whole.")] = None
    relative: Annotated[
        list[str] | None, text_option("A,B", "Columns that move by a share of their size.")
    ] = None
    price: Annotated[
        list[str] | None, text_option("A=P,B=DOWN:UP", "Under cost: for a move of 1.")
    ] = None
    fee: Annotated[list[str] | None, text_option("A=F,B=F", "Under cost: for any change.")] = None
    choices: Annotated[
        list[str] | None, text_option("A=X,Y", "Under cost: what a text may become. Repeat it.")
    ] = None
    one_hot: Annotated[
        list[str] | None, text_option("NAME=A,B", "0/1 columns that are one text. Repeat it.")
    ] = None
    derived: Annotated[
        list[str] | None, text_option("A=SQL", "A column that follows the others. Repeat it.")
    ] = None
    rule: Annotated[
        list[str] | None, text_option("SQL", "A condition that moved rows keep. Repeat it.")
    ] = None
    budget_file: Annotated[
        Path | None, text_option("FILE.toml", "Holds any of these, and actions. Flags override it.")
    ] = None

    def merged(self, radius: str | None) -> dict[str, Any]:
        """Arguments for `Budget`, with columns as the user names them."""
        from blunt.budgets import arguments
        from blunt.budgets.budget import OPTIONS
        from blunt.budgets.file import read_budget_file
        from blunt.io.table import split_list

        in_file = {} if self.budget_file is None else read_budget_file(self.budget_file, OPTIONS)
        options = dict(in_file)
        given = self.given()
        if radius is not None:
            if not radius.strip():
                raise ValueError("--budget is empty; give a radius")
            given["radius"] = radius
        for name, text in given.items():
            if name in ("relative", "price", "fee"):  # which may be repeated
                text = ",".join(text)
            if name == "norm" or (name == "scale" and text.isalpha()):
                options[name] = text
            elif name in ("radius", "scale", "bounds", "price", "fee"):
                options[name] = _numbers(name, split_list(text))
            elif name in ("choices", "one_hot", "derived"):
                options[name] = _named(name, text, str.strip if name == "derived" else split_list)
            elif name == "rule":
                # Rules have no names to be overridden by, so those of the file stay.
                options["rules"] = [*arguments.rules(options.get("rules")), *text]
            elif name == "integer" and text == "all":
                options[name] = True
            elif name != "budget_file":
                options[name] = split_list(text)
        _warn_of_dropped(in_file, options)
        return options


def _warn_of_dropped(in_file: dict[str, Any], options: dict[str, Any]) -> None:
    """A flag replaces a whole list or table of the file, though it may be meant to add to it."""
    for name, entries in in_file.items():
        flagged = options[name]
        if not isinstance(entries, list | dict) or not isinstance(flagged, list | dict):
            continue
        if name in ("radius", "scale", "bounds") and isinstance(entries, list):
            continue  # numbers, not names
        kept = set(map(str, flagged))
        dropped = [entry for entry in entries if str(entry) not in kept]
        if dropped and name != "rules":
            warn(
                f"{_flag(name)} replaces {name} in the budget file, which also has "
                f"{listing(dropped)}; to keep that, give it in the flag too."
            )


def _flag(name: str) -> str:
    return "--budget" if name == "radius" else "--" + name.replace("_", "-")


def _named(name: str, entries: list[str], read: Callable[[str], Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, _, text in (entry.partition("=") for entry in entries):
        if not text or key.strip() in found:
            raise ValueError(f"{_flag(name)} takes NAME=..., once for each name; got {key!r}")
        found[key.strip()] = read(text)
    return found


def _numbers(name: str, items: list[str]) -> Any:
    """A number, a list, or a mapping from COLUMN=VALUE. Either end of LOW:HIGH may be empty."""
    has_ends = name == "bounds" or (name in ("radius", "price") and "=" in "".join(items))

    def value(text: str) -> Any:
        if has_ends and ":" in text:
            return [float(end) if end else None for end in text.split(":")]
        return None if name == "bounds" and not text else float(text)

    columns = [item.rpartition("=")[0] for item in items if "=" in item]
    flag = _flag(name)
    if twice := [column for column in columns if columns.count(column) > 1]:
        raise ValueError(f"{flag} names {twice[0]!r} twice; keep one")
    try:
        if all("=" in item for item in items):
            return {item.rpartition("=")[0]: value(item.rpartition("=")[2]) for item in items}
        return value(items[0]) if len(items) == 1 else [value(item) for item in items]
    except ValueError:
        raise ValueError(
            f"{flag} takes numbers, or COLUMN=NUMBER, with commas between; got {','.join(items)!r}"
        ) from None
