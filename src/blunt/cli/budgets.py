"""The flags that make a budget."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from blunt._messages import flag_for, warn
from blunt._names import listing
from blunt.cli.options import OptionGroup, text_option

Columns = str | None
Radius = Annotated[
    str | None,
    Option(
        "--budget",
        "--radius",
        metavar="RADIUS",
        help="Let each row move this far. Under linf, you can give each column its own "
        "radius as COLUMN=R,COLUMN=DOWN:UP.",
    ),
]


@dataclass(frozen=True)
class BudgetOptions(OptionGroup):
    """The flags that make a `Budget`, except its radius, which each verb declares for itself."""

    norm: Annotated[
        str | None,
        text_option("l0|l1|l2|linf|cost", "Measure each move in this norm. [default: l2]"),
    ] = None
    scale: Annotated[
        str | None,
        text_option(
            "none|range|std",
            "Measure each column in this unit, or give each its own as COLUMN=UNIT,...",
        ),
    ] = None
    frozen: Annotated[Columns, text_option("A,B", "These columns never move.")] = None
    free: Annotated[Columns, text_option("A,B", "These columns may take any value at no cost.")] = (
        None
    )
    movers: Annotated[str | None, text_option("A,B", "Only the rows of these classes move.")] = None
    bounds: Annotated[
        str | None,
        text_option(
            "LOW,HIGH",
            "Keep all columns in this range, or give each its own as COLUMN=LOW:HIGH,...",
        ),
    ] = None
    increase_only: Annotated[Columns, text_option("A,B", "These columns can only rise.")] = None
    decrease_only: Annotated[Columns, text_option("A,B", "These columns can only fall.")] = None
    integer: Annotated[Columns, text_option("A,B|all", "These columns stay whole numbers.")] = None
    relative: Annotated[
        list[str] | None,
        text_option("A,B", "Under linf, these columns move by a share of their value."),
    ] = None
    price: Annotated[
        list[str] | None,
        text_option(
            "A=P,B=DOWN:UP", "With --norm cost, charge this for each unit that a column moves."
        ),
    ] = None
    fee: Annotated[
        list[str] | None,
        text_option("A=F,B=F", "With --norm cost, charge this for any change to a column."),
    ] = None
    choices: Annotated[
        list[str] | None,
        text_option(
            "A=X,Y",
            "With --norm cost, text column A may be set only to these values. "
            "Repeat the flag for each column.",
        ),
    ] = None
    one_hot: Annotated[
        list[str] | None,
        text_option(
            "NAME=A,B",
            "Treat these 0/1 columns as one text column. Repeat the flag for each group.",
        ),
    ] = None
    derived: Annotated[
        list[str] | None,
        text_option(
            "A=SQL",
            "Recompute column A by this formula after every move. Repeat the flag for each column.",
        ),
    ] = None
    rule: Annotated[
        list[str] | None,
        text_option("SQL", "Moved rows must keep this condition. Repeat the flag for each rule."),
    ] = None
    budget_file: Annotated[
        Path | None,
        text_option(
            "FILE.toml",
            "Read the budget, with any actions, from this file. Flags override the file.",
        ),
    ] = None

    def merged(self, radius: str | None) -> dict[str, Any]:
        """The arguments for `Budget`: those of the budget file, overridden by the flags.

        `radius` is the text of --budget. Columns are still spelt as the user spelt them.
        """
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
            if name in ("relative", "price", "fee"):  # these flags give a list of their values
                text = ",".join(text)
            if name == "norm" or (name == "scale" and text.isalpha()):
                options[name] = text
            elif name in ("radius", "scale", "bounds", "price", "fee"):
                options[name] = _parse_numbers(name, split_list(text))
            elif name in ("choices", "one_hot"):
                options[name] = _parse_named(name, text, split_list)
            elif name == "derived":
                options[name] = _parse_named(name, text, str.strip)
            elif name == "rule":
                # A rule has no name by which to override it, so the flags add to the file's rules.
                options["rules"] = [*arguments.rules(options.get("rules")), *text]
            elif name == "integer" and text == "all":
                options[name] = True
            elif name != "budget_file":
                options[name] = split_list(text)
        _warn_of_dropped(in_file, options)
        return options


def _warn_of_dropped(in_file: dict[str, Any], options: dict[str, Any]) -> None:
    """Warn if a flag drops entries of the budget file.

    A flag replaces the file's whole list or table, though the user may have meant to add to it.
    """
    for name, entries in in_file.items():
        flagged = options[name]
        if not isinstance(entries, list | dict) or not isinstance(flagged, list | dict):
            continue
        if name in ("radius", "scale", "bounds") and isinstance(entries, list):
            continue  # this list holds numbers, so no column's entry can be lost
        kept = set(map(str, flagged))
        dropped = [entry for entry in entries if str(entry) not in kept]
        if dropped and name != "rules":
            warn(
                f"{_flag(name)} replaces {name} in the budget file, which also has "
                f"{listing(dropped)}; to keep that, give it in the flag too."
            )


def _flag(name: str) -> str:
    return "--budget" if name == "radius" else flag_for(name)


def _parse_named(name: str, entries: list[str], read: Callable[[str], Any]) -> dict[str, Any]:
    """Parse entries of the form NAME=TEXT into a dict, with `read` applied to each text."""
    found: dict[str, Any] = {}
    for entry in entries:
        key, _, text = entry.partition("=")
        if not text or key.strip() in found:
            raise ValueError(f"{_flag(name)} takes NAME=..., once for each name; got {key!r}")
        found[key.strip()] = read(text)
    return found


def _parse_numbers(name: str, items: list[str]) -> Any:
    """Parse the items of the option `name` as a number, a list, or a dict from COLUMN=VALUE.

    Where a value may be LOW:HIGH or DOWN:UP, it becomes a list of two. An empty end becomes None.
    """
    is_by_column = any("=" in item for item in items)
    has_ends = name == "bounds" or (name in ("radius", "price") and is_by_column)

    def value(text: str) -> Any:
        if has_ends and ":" in text:
            return [float(end) if end else None for end in text.split(":")]
        if name == "bounds" and not text:
            return None
        return float(text)

    columns = [item.rpartition("=")[0] for item in items if "=" in item]
    flag = _flag(name)
    if twice := [column for column in columns if columns.count(column) > 1]:
        raise ValueError(f"{flag} names {twice[0]!r} twice; keep one")
    try:
        if all("=" in item for item in items):
            parts = [item.rpartition("=") for item in items]
            return {column: value(text) for column, _, text in parts}
        return value(items[0]) if len(items) == 1 else [value(item) for item in items]
    except ValueError:
        raise ValueError(
            f"{flag} takes numbers, or COLUMN=NUMBER, with commas between; got {','.join(items)!r}"
        ) from None
