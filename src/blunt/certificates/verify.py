"""Opens a proof file, runs the checker and reports what was proved."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Number
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from blunt._display import Readable
from blunt._names import find_column
from blunt._public import public
from blunt._types import Floats
from blunt.budgets.budget import Budget
from blunt.budgets.terms import budget_from_terms
from blunt.certificates import checker
from blunt.certificates.roc import BoundsThresholds
from blunt.data.archives import member, opened
from blunt.data.dataset import Dataset, shape_and_names, to_dataset
from blunt.data.structure import structured
from blunt.errors import ProofError
from blunt.losses import ProperLoss, proper_loss

_MEMBERS = ("claim", "pairs", "mass", "weight", "units", "seal")


@public
@dataclass(frozen=True, eq=False, kw_only=True)
class Claim(Readable, BoundsThresholds):
    """What a proof was found to establish. Read all of it: the proof's author chose the terms.

    Attributes:
        lower: No model in the class has a lower mean loss under attack.
        loss: The name of the loss.
        lipschitz: The bound K on the models' canonical scores, or None for every model.
        budget: How far each row may move, before `slack` is added to the radius.
        slack: An allowance for the rounding of the input.
        weighting: "equal", "balanced" (every class the same, in equal shares) or "custom".
        weight: Each row's weight in the mean.
        positive: The label that a loss which is not symmetric takes as positive.
        data_hash: The SHA-256 that ties the proof to these rows and labels.
    """

    lower: float
    loss: str
    lipschitz: float | None
    budget: Budget
    slack: float
    weighting: str
    weight: Floats = field(repr=False)
    positive: Any
    data_hash: str
    _rows: tuple[Any, ...] = field(default=((), None, None, None), repr=False)

    def _paired_rows(self) -> tuple[Any, ...]:
        return self._rows


def verify(
    proof: str | PathLike[str], X: Any, y: Any, *, loss: str | ProperLoss | None = None
) -> Claim:
    """Check a file from `Floor.save` against the data, with no solver.

    A proof holds no code, so one for a `ProperLoss` of your own needs that `loss` again.

    Raises:
        ProofError: The proof is damaged, is about other data, or does not establish its claim.
    """
    if not isinstance(proof, str | PathLike):
        raise ValueError("proof must be the path of a file; write one with Floor.save")
    own = None if loss is None else proper_loss(loss)
    data_shape, names = shape_and_names(X)
    with _rejecting(proof):
        arrays = _load(proof)
        claim = checker.read_claim(arrays, data_shape[0], math.prod(data_shape[1:]))
    table = claim["table"] or {"free": [], "ignore": [], "text": []}
    # Groups, formulas and rules may read free columns, so those are hidden only afterwards.
    reads_free = bool(table.keys() & {"one_hot", "derived", "rules"})
    hidden = table["ignore"] if reads_free else table["ignore"] + table["free"]
    data = to_dataset(X, y, None, {"ignore": [names[k] if names else k for k in hidden]})
    with _rejecting(proof):
        column = None
        if reads_free:
            data = _with_structure(data, table)
            column = _column_reader(data, table)
            data = data.without(np.isin(np.arange(len(data.text)), table["free"]))
        for k, codes in table.get("choices", []):
            known = max(codes, default=0) < len(data.levels.get(k, ()))
            checker.need(known, "its choices are not values of their column")
        same_text = np.flatnonzero(data.text).tolist() == table["text"]
        checker.need(same_text, "it takes other columns as text")
        if own is not None:
            checker.need(own.name == claim["loss"], f"it is about the loss {claim['loss']!r}")
            checker.need(own.symmetric or len(data.classes) == 2, "its loss needs two classes")
            same_way = own.symmetric or data.codes[claim["positive_row"]] == 1
            checker.need(same_way, "it takes the other class as positive")
        risk = own.bayes_risk if own else None
        lower = checker.check(arrays, data.points, data.codes, risk, column)
        shares = {"equal": data.shares(), "balanced": data.shares(balanced=True)}
        fits = (k for k, w in shares.items() if np.allclose(arrays["weight"], w, 1e-12, 0))
        scale = arrays["units"] if claim["scale"] == "given" else claim["scale"]
        return Claim(
            lower=lower,
            loss=claim["loss"],
            lipschitz=claim["lipschitz"],
            budget=budget_from_terms(claim["radius"], claim["norm"], scale, claim["table"], data),
            slack=claim["slack"],
            weighting=next(fits, "custom"),
            weight=arrays["weight"],
            positive=data.classes[data.codes[claim["positive_row"]]],
            data_hash=claim["data"],
            _rows=(data.classes, data.codes, arrays["pairs"].astype(np.int64), arrays["mass"]),
        )


def _with_structure(data: Dataset, table: dict[str, Any]) -> Dataset:
    """Its groups and formulas are checked against the rows, as a budget's are."""
    groups, derived = table.get("one_hot", []), table.get("derived", [])
    one_hot = {name: [data.name(k) for k in members] for name, members in groups}
    formulas = {data.name(k): text for k, text in derived}
    checker.need(len(one_hot) + len(formulas) == len(groups + derived), "it names a column twice")
    ignored = np.isin(np.arange(len(data.text)), table["ignore"])
    return structured(data, one_hot, formulas, ignored)


def _column_reader(data: Dataset, table: dict[str, Any]) -> Callable[[str], checker.Array]:
    """Gives the checker each column as it came, with 0 and 1 in the one-hot groups."""
    structure = data.structure
    points, levels = data.points, data.levels
    if structure is not None:
        members = {k for group in structure.groups.values() for k in group.members.tolist()}
        points = structure.as_numbers(structure.spread.points)
        levels = {k: values for k, values in structure.spread.levels.items() if k not in members}

    def column(name: str) -> checker.Array:
        k = find_column(name, "a rule", data.names, points.shape[1])
        checker.need(k not in table["ignore"], f"a rule reads the ignored column {name!r}")
        if k not in levels:
            return points[:, k]
        return _values_of(levels[k])[points[:, k].astype(np.int64)]

    return column


def _values_of(levels: list[Any]) -> checker.Array:
    """Categories that are all numbers or booleans are numbers to a rule, and others are text."""
    cells = [math.nan if level is None else level for level in levels]
    known = [cell for cell in cells if cell == cell]
    if known and all(isinstance(cell, Number | np.bool_) for cell in known):
        return np.array(cells, dtype=np.float64)
    return np.array([str(cell) if cell == cell else math.nan for cell in cells], dtype=object)


def stored_reading(proof: Path) -> dict[str, Any]:
    """The flags with which the command that wrote the proof read its file."""
    with _rejecting(proof):
        reading: dict[str, Any] = checker.read_json(_load(proof))["reading"]
        kinds = {"header": bool, "skip_rows": int}
        sound = type(reading) is dict and all(
            type(value) is kinds.get(name, str) for name, value in reading.items()
        )
        checker.need(sound, "its flags for reading the file are malformed")
        return reading


def _load(proof: str | PathLike[str]) -> dict[str, Any]:
    with opened(Path(proof).open("rb")) as archive:
        return {name: member(archive, name) for name in _MEMBERS if name in archive.files}


@contextmanager
def _rejecting(proof: str | PathLike[str]) -> Iterator[None]:
    """Whatever is wrong with a proof, it ends as a ProofError with the reason."""
    try:
        with np.errstate(all="ignore"):
            yield
    except KeyError as error:
        raise ProofError(f"{proof} is rejected: it has no field {error}") from None
    except (OverflowError, RecursionError) as error:
        raise ProofError(f"{proof} is rejected: a field is malformed ({error})") from None
    except ValueError as error:
        raise ProofError(f"{proof} is rejected: {error}") from None
