"""`blunt budget`"""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from blunt.cli.loading import what_was_read
from blunt.cli.options import DataFile, FileOptions


def budget(
    file: DataFile,
    reading: FileOptions,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="OUT",
            help="Write the draft to this new .toml file. By default it is printed.",
        ),
    ] = None,
) -> None:
    """Draft a budget file from the data, for you to edit.

    Give the edited file to any other verb with --budget-file.
    """
    from blunt._runtime.atomic import check_target, replacing
    from blunt.budgets.draft import draft
    from blunt.data.dataset import to_dataset
    from blunt.io.files import read_table

    if output is not None:
        check_target(output, (".toml",), file)
        if output.exists():
            raise ValueError(f"{output} exists, and may hold your edits; remove it or name another")
    table = read_table(file, reading.build())
    if table.is_array and reading.ignore:
        raise ValueError("an array's columns are all drafted; list those to ignore in the file")
    text = draft(to_dataset(table.X, table.y), table.ignored)
    echo(what_was_read(file, table), err=True)
    if output is None:
        echo(text, nl=False)
        return
    with replacing(output) as target:
        target.write(text.encode())
    echo(f"Wrote {output}. Edit it, and give it to any other verb with --budget-file.")
