"""`blunt demo`"""

import math
from pathlib import Path
from typing import Annotated

import typer

import blunt
from blunt.certificates.wording import down, models_in_words
from blunt.cli import console

_PICTURE = Path("blunt-demo.png")
_TRAINING_PAYMENTS = 20_000
_TEST_PAYMENTS = 5_000
_SHARES = (0.15, 0.30, 0.45, 0.60)  # the radii, as shares of the distance between class means
_LIPSCHITZ = 1
_ROWS_PER_CLASS = 100
_SHOWN_PER_CLASS = 6


def demo(
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="OUT", help="Save the picture, or the report, to this file."
        ),
    ] = _PICTURE,
    report: Annotated[
        bool, typer.Option("--report", help="Write a report on a small medical table instead.")
    ] = False,
    payments: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="Write made-up payments, a model and a budget file to this folder instead.",
        ),
    ] = None,
) -> None:
    """Move handwritten 1s and 3s towards each other, at four radii."""
    if payments is not None:
        if report or output != _PICTURE:
            raise ValueError("--payments writes its own files; leave out --report and --output")
        _payments(payments)
    elif report:
        _report(output.with_suffix(".html") if output == _PICTURE else output)
    else:
        _digits(output)


def _digits(output: Path) -> None:
    """Attack the digits at each radius, print a table, and save a picture.

    The table has two lower bounds on the loss of smooth models: our floor, and the weaker bound of
    Cranko et al. (2019).
    """
    import numpy as np
    from sklearn.datasets import load_digits

    from blunt._runtime.atomic import check_target, replacing
    from blunt.figures.rows import draw_strips
    from blunt.figures.style import new_axes

    check_target(output, (".png",))
    digits = load_digits()
    images = digits.images / 16  # from 0 to 1
    ones = images[digits.target == 1][:_ROWS_PER_CLASS]
    threes = images[digits.target == 3][:_ROWS_PER_CLASS]
    X = np.concatenate([ones, threes])
    y = np.repeat([1, 3], _ROWS_PER_CLASS)
    mean_distance = float(np.abs(ones.mean(axis=0) - threes.mean(axis=0)).sum())
    shown = np.concatenate([np.flatnonzero(y == digit)[:_SHOWN_PER_CLASS] for digit in (1, 3)])

    lines = [
        f"Handwritten digits, 1 against 3: {_ROWS_PER_CLASS} of each, 8×8 pixels from 0 to 1.",
        f"A budget is a share of the l1 distance between the class means ({mean_distance:.2f}).",
        "",
        "budget  l1 radius  distance (W2)  log loss at least  (paper's bound)",
    ]
    strips = {}
    with console.progress_bar("Attacking (the first run compiles)"):
        for share in (0, *_SHARES):
            moved = blunt.attack(X, y, blunt.Budget(share * mean_distance, norm="l1"))
            distance = math.sqrt(moved.cost)
            # The rows have moved already, so the floor gets a radius of 0.
            exact = blunt.floor(moved.X, y, blunt.Budget(0), lipschitz=_LIPSCHITZ)
            paper = blunt.bound(moved.X, y, blunt.Lipschitz(_LIPSCHITZ))
            lines.append(
                f"{share:6.0%}  {share * mean_distance:9.2f}  {distance:13.4f}  "
                f"{down(exact.lower, 3):>17}  {down(paper.lower, 3):>15}"
            )
            title = f"budget {share:.0%}" if share else "clean"
            strips[title] = moved.X[shown]
    lines += [
        "",
        f"On the digits moved by the last budget, {models_in_words(_LIPSCHITZ)}",
        f"has a log loss below {down(exact.lower, 3)}.",
        f"Always saying 1/2 costs {exact.blunt_loss:.3f}.",
    ]
    captions = [str(digit) for digit in y[shown]]
    ax = draw_strips(
        new_axes(2.6),
        strips,
        X.shape[1:],
        captions,
        title="Digits under a growing budget",
        label="Label",
    )
    with replacing(output) as file:
        ax.figure.canvas.print_figure(file, format="png", dpi=200)
    typer.echo("\n".join([*lines, "", f"Saved a picture of the moved digits to {output}."]))


def _report(output: Path) -> None:
    """Write a report on scikit-learn's breast cancer table, and print its first sentences."""
    import textwrap

    import polars as pl
    from sklearn.datasets import load_breast_cancer

    from blunt._runtime.atomic import check_target
    from blunt.reporting.verdict import verdict

    check_target(output, (".html", ".htm"))
    cancer = load_breast_cancer()
    X = pl.DataFrame(cancer.data, cancer.feature_names.tolist(), orient="row")
    with console.progress_bar("Reporting (the first run compiles)"):
        page = blunt.report(X, cancer.target_names[cancer.target], title="the breast cancer table")
        page.save(output)
    lines = [textwrap.fill(sentence, 96) for sentence in verdict(page._findings)[:2]]
    typer.echo("\n".join([*lines, f"Wrote {output}."]))


def _payments(folder: Path) -> None:
    """Write the files of the payments example: training and test rows, a model and a budget."""
    from blunt._runtime.atomic import replacing
    from blunt.demos import payments
    from blunt.io.models import save_model

    for name in ("train.parquet", "test.parquet", "model.skops", "budget.toml"):
        if (folder / name).exists():
            raise ValueError(f"{folder / name} exists; remove it or name another folder")
    folder.mkdir(parents=True, exist_ok=True)
    rows = payments.payments(_TRAINING_PAYMENTS + _TEST_PAYMENTS)
    parts = {"train": rows.head(_TRAINING_PAYMENTS), "test": rows.tail(_TEST_PAYMENTS)}
    model = payments.fit_model(parts["train"])
    for name, part in parts.items():
        path = folder / f"{name}.parquet"
        with replacing(path) as file:
            part.write_parquet(file)
        frauds = part[payments.LABEL].sum()
        typer.echo(f"Wrote {path}: {len(part):,} payments, of which {frauds:,} are frauds.")
    save_model(folder / "model.skops", model, {})
    typer.echo(f"Wrote {folder / 'model.skops'}: boosted trees, fitted on the training rows.")
    with replacing(folder / "budget.toml") as file:
        file.write(payments.budget_file())
    typer.echo(f"Wrote {folder / 'budget.toml'}: a fraudster with 10 dollars for each payment.")
