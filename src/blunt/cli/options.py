"""Options that several verbs share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from blunt.io.table import Reading

DataFile = Annotated[
    Path, Argument(metavar="FILE", help="The file of labelled rows. Give - to read standard input.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object in place of the summary.")]
Balanced = Annotated[bool, Option("--balanced", help="Give every class the same total weight.")]


def text_option(metavar: str, explanation: str) -> Any:
    """An option whose value is shown as `metavar` in the help."""
    return Option(metavar=metavar, help=explanation)


LossName = Annotated[str, text_option("NAME", "Use the log, square, matsushita or zero-one loss.")]
LipschitzBound = Annotated[
    float | None, text_option("K", "Consider only the models whose canonical score is K-Lipschitz.")
]
MaxFpr = Annotated[
    float | None, text_option("F", "Judge by recall at this false-positive rate, such as 0.01.")
]
PosLabel = Annotated[str | None, text_option("A", "Treat this class as the positive one.")]


class OptionGroup:
    """The base of dataclasses whose fields are flags. See `with_option_groups`."""

    def given(self, *only: str) -> dict[str, Any]:
        """The flags whose values differ from their defaults. `only` limits them to some names."""
        values = vars(self)
        defaults = vars(type(self)())
        names = only or defaults
        return {name: values[name] for name in names if values[name] != defaults[name]}


@dataclass(frozen=True)
class FloorOptions(OptionGroup):
    """The flags that are passed on to `blunt.floor` and `blunt.floor_curve`."""

    loss: LossName = "log"
    lipschitz: LipschitzBound = None
    balanced: Balanced = False
    tol: Annotated[
        float, Option(help="Stop once the floor's upper and lower bounds are this close.")
    ] = 1e-4


@dataclass(frozen=True)
class FileOptions(OptionGroup):
    """The flags that say how to read the data file."""

    label: Annotated[
        str | None,
        text_option(
            "COLUMN",
            "Take the labels from this column, given by name or by number from 0. "
            "For .npz, name an array.",
        ),
    ] = None
    classes: Annotated[str | None, text_option("A,B", "Use only the rows of these classes.")] = None
    positive: Annotated[
        str | None, text_option("A,B", "Merge these classes into one, and all others into 'rest'.")
    ] = None
    sample_weight: Annotated[
        str | None, text_option("COLUMN", "Take each row's weight from this column.")
    ] = None
    ignore: Annotated[
        str | None,
        text_option(
            "A,B",
            "Do not use these columns, such as ids, as features. They are copied to the output.",
        ),
    ] = None
    text: Annotated[
        str | None, text_option("A,B", "Read these columns as text, whatever they hold.")
    ] = None
    numbers: Annotated[
        str | None,
        text_option("A,B", "Read these columns as numbers, though they look like codes."),
    ] = None
    missing: Annotated[
        str | None, text_option("A,B", "Also read these values as missing cells.")
    ] = None
    features: Annotated[
        str | None, text_option("ARRAY", "For .npz, take the rows from this array.")
    ] = None
    labels: Annotated[
        str | None, text_option("FILE", "For .npy, take the labels from this file.")
    ] = None
    format: Annotated[
        str | None,
        text_option(
            "NAME", "Read the file as csv, xlsx, parquet, feather, jsonl, arff, libsvm, npz or npy."
        ),
    ] = None
    sheet: Annotated[
        str | None, text_option("NAME", "For .xlsx, read this sheet instead of the first.")
    ] = None
    header: Annotated[bool | None, Option(help="Say whether the first row names the columns.")] = (
        None
    )
    skip_rows: Annotated[
        int | None, Option(metavar="N", min=0, help="Skip this many lines above the table.")
    ] = None
    separator: Annotated[
        str | None, text_option("CHAR", "Split cells at this character, or at 'tab' or 'space'.")
    ] = None
    decimal: Annotated[str | None, text_option(".|,", "Read numbers with this decimal mark.")] = (
        None
    )
    encoding: Annotated[
        str | None,
        text_option("NAME", "Read the text in this encoding, such as cp1250. [default: detected]"),
    ] = None
    first_index: Annotated[
        int | None, text_option("0|1", "For LIBSVM, give the index of the first column.")
    ] = None

    def build(self) -> "Reading":
        from blunt.io.table import Reading

        return Reading(**dataclasses.asdict(self))


def numbers(flag: str, text: str) -> list[float]:
    """Parse the value of a flag that takes a list of numbers, such as "0.1,0.2"."""
    try:
        return [float(item) for item in text.split(",")]
    except ValueError:
        raise ValueError(f"{flag} takes numbers with commas between them; got {text!r}") from None


def with_option_groups(verb: Callable[..., None]) -> Callable[..., None]:
    """Wrap a verb for Typer, which cannot handle a parameter that is an `OptionGroup`.

    The wrapper's signature has one option for each field of each group. When it is called, it
    builds the groups from those options and passes them to the verb.
    """
    groups: dict[str, Any] = {}
    shown: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(verb).parameters.items():
        if parameter.annotation in OptionGroup.__subclasses__():
            groups[name] = parameter.annotation
            shown += inspect.signature(parameter.annotation).parameters.values()
        else:
            shown.append(parameter)

    @functools.wraps(verb)
    def command(**given: Any) -> None:
        built = {}
        for name, group in groups.items():
            values = {field.name: given.pop(field.name) for field in dataclasses.fields(group)}
            built[name] = group(**values)
        verb(**given, **built)

    keywords = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in shown]
    command.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
    return command
