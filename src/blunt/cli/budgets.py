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
