"""`blunt verify`"""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, echo

import blunt
from blunt._messages import flag_for
from blunt.certificates.wording import floor_in_words
from blunt.cli import ceilings, console, loading
from blunt.cli.loading import what_was_read
from blunt.cli.options import DataFile, FileOptions, Json, MaxFpr, PosLabel

if TYPE_CHECKING:
    from blunt.io.table import Table


def verify(
    proof: Annotated[Path, Argument(metavar="PROOF", help="A file from `blunt floor --proof`.")],
    file: DataFile,
    reading: FileOptions,
    max_fpr: MaxFpr = None,
    pos_label: PosLabel = None,
    as_json: Json = False,
) -> None:
    """Check a proof against the data, with no solver.

    The file is read with the flags that the proof was made with, unless you give others.
    """
    from blunt.certificates.verify import stored_reading

    ceilings.check_flags(max_fpr, pos_label)
    flags = {name: value for name, value in stored_reading(proof).items() if name in vars(reading)}
    flags |= reading.given()
    reading = FileOptions(**flags)
    table, claim = _verified(proof, file, reading)
    summary = ["The proof holds.", *floor_in_words(claim, claim.weighting, table.ignored)]
    positive = loading.pos_label(pos_label, reading)
    ceiling_figures, ceiling_lines = ceilings.recall_ceiling(
        claim, list(table.class_sizes()), max_fpr, positive
    )
    summary += ceiling_lines
    summary += [f"A row that moves keeps the rule {rule!r}." for rule in claim.budget.rules]
    if flags:  # the proof's author chose which rows and columns count
        used = " ".join(f"{flag_for(name)} {value!r}" for name, value in flags.items())
        summary.append(f"Those are the rows and columns read with {used}.")
    if claim.weighting == "custom":
        summary.append("The weights are the proof's own; look at its array 'weight'.")
    echo(what_was_read(file, table), err=True)
    figures = console.figures_of(claim) | {"reading": flags} | ceiling_figures
    console.show(as_json, figures, summary)


def _verified(proof: Path, file: Path, flags: FileOptions) -> tuple["Table", "blunt.Claim"]:
    """Check the proof against the file as it is read now, or else as earlier versions read it."""
    from blunt._messages import warn
    from blunt.io.files import first_readings, opened, read_table

    source = opened(file)
    reading = flags.build()
    try:
        table = read_table(file, reading, source)
        return table, blunt.verify(proof, table.X, table.y)
    except (ValueError, blunt.ProofError):
        for table in first_readings(source, reading):
            with suppress(ValueError, blunt.ProofError):
                with warnings.catch_warnings(action="ignore"):
                    claim = blunt.verify(proof, table.X, table.y)
                warn(
                    "The proof is about the file as an earlier version of blunt read it, which may "
                    "have been a misreading. Check the classes and columns, or make it again."
                )
                return table, claim
        raise
