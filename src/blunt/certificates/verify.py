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
from blunt._names import find_column, is_missing
from blunt._public import public
from blunt._types import Flags, Floats
from blunt.budgets.budget import Budget
from blunt.budgets.terms import budget_from_terms
from blunt.certificates import checker
from blunt.certificates.roc import BoundsThresholds, PairedRows
from blunt.data.archives import member, opened
from blunt.data.dataset import Dataset, shape_and_names, to_dataset
from blunt.data.structure import structured
from blunt.errors import ProofError
from blunt.losses import ProperLoss, proper_loss

_MEMBERS = ("claim", "pairs", "mass", "weight", "units", "seal")


@public
@dataclass(frozen=True, eq=False, kw_only=True)
class Claim(Readable, BoundsThresholds):
    """The result of `verify`: what a proof was found to establish.

    Read all of it, because the proof's author chose the budget, the loss and the weights.

    Attributes:
        lower: No model in the class has a lower mean loss under attack.
        loss: The name of the loss.
        lipschitz: The bound K on the models' canonical scores, or None for every model.
        budget: How far each row may move, before `slack` is added to the radius.
        slack: An allowance for the rounding of the input.
        weighting: "equal" if every row weighs the same, "balanced" if every class does and its rows
            share that equally, and otherwise "custom".
        weight: Each row's weight in the mean.
        positive: The label that a loss which is not symmetric takes as positive.
        data_hash: The SHA-256 that ties the proof to these rows and labels.

    Example:
        >>> import blunt
        >>> X, y = [[0.0], [1.0]], [0, 1]
        >>> blunt.floor(X, y, blunt.Budget(0.5)).save("proof.npz")
        >>> claim = blunt.verify("proof.npz", X, y)
        >>> claim.loss, claim.budget.radius, claim.weighting
        ('log', 0.5, 'equal')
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
    # A `PairedRows`. The default serves pickles from before this field existed.
    _rows: tuple[Any, ...] = field(default=((), None, None, None), repr=False)

    def _paired_rows(self) -> PairedRows:
        return PairedRows._make(self._rows)  # an older pickle holds a plain tuple


def verify(
    proof: str | PathLike[str], X: Any, y: Any, *, loss: str | ProperLoss | None = None
) -> Claim:
    """Check a file from `Floor.save` against the data, with no solver.

    Args:
        proof: The path of the file.
        X: The rows that the floor was computed on.
        y: Their labels.
        loss: A proof holds no code, so a proof for a `ProperLoss` of your own needs that loss
            again. If you give a loss, the proof must be about it.

    Returns:
        What the proof establishes, and on which terms.

    Raises:
        ProofError: The proof is damaged, is about other data, or does not establish its claim.

    Example:
        >>> import blunt
        >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]
        >>> blunt.floor(X, y, blunt.Budget(0.5), loss="zero-one").save("proof.npz")
        >>> round(blunt.verify("proof.npz", X, y).lower, 3)
        0.25
    """
    if not isinstance(proof, str | PathLike):
        raise ValueError("proof must be the path of a file; write one with Floor.save")
    given_loss = None if loss is None else proper_loss(loss)
    shape, names = shape_and_names(X)
    with _rejecting(proof):
        arrays = _load(proof)
        claim = checker.read_claim(arrays, n_rows=shape[0], n_columns=math.prod(shape[1:]))
    table = claim["table"] or {"free": [], "ignore": [], "text": []}
    # Groups, formulas and rules may read free columns, so those are hidden only afterwards.
    may_read_free_columns = bool(table.keys() & {"one_hot", "derived", "rules"})
    hidden = table["ignore"] if may_read_free_columns else table["ignore"] + table["free"]
    # An error in the rows themselves is no fault of the proof, so it stays a plain ValueError.
    hidden_names = [names[k] if names else k for k in hidden]
    data = to_dataset(X, y, None, {"ignore": hidden_names})
    with _rejecting(proof):
        column = None
        if may_read_free_columns:
            data = _with_structure(data, table)
            column = _column_reader(data, table)
            data = data.without(_mask_of(table["free"], data))
        _check_text_columns(data, table)
        risk = None
        if given_loss is not None:
            _check_loss(given_loss, claim, data)
            risk = given_loss.bayes_risk
        lower = checker.check(arrays, data.points, data.codes, risk, column)
        return _checked_claim(lower, claim, arrays, data)


def _check_text_columns(data: Dataset, table: dict[str, Any]) -> None:
    """Check the proof's text columns and choices against the data.

    The checker cannot do this, because it sees only numbers and not which of them are codes.
    """
    for k, codes in table.get("choices", []):
        are_known = max(codes, default=0) < len(data.levels.get(k, ()))
        checker.need(are_known, "its choices are not values of their column")
    text_columns = np.flatnonzero(data.text).tolist()
    checker.need(text_columns == table["text"], "it takes other columns as text")


def _check_loss(loss: ProperLoss, claim: dict[str, Any], data: Dataset) -> None:
    """Check that the proof is about the caller's loss, with the same positive class."""
    checker.need(loss.name == claim["loss"], f"it is about the loss {claim['loss']!r}")
    if not loss.symmetric:
        checker.need(len(data.classes) == 2, "its loss needs two classes")
        checker.need(data.codes[claim["positive_row"]] == 1, "it takes the other class as positive")


def _checked_claim(
    lower: float, claim: dict[str, Any], arrays: dict[str, Any], data: Dataset
) -> Claim:
    """The public form of a claim that the checker has accepted."""
    scale = arrays["units"] if claim["scale"] == "given" else claim["scale"]
    return Claim(
        lower=lower,
        loss=claim["loss"],
        lipschitz=claim["lipschitz"],
        budget=budget_from_terms(claim["radius"], claim["norm"], scale, claim["table"], data),
        slack=claim["slack"],
        weighting=_weighting_of(arrays["weight"], data),
        weight=arrays["weight"],
        positive=data.classes[data.codes[claim["positive_row"]]],
        data_hash=claim["data"],
        _rows=PairedRows(
            classes=data.classes,
            codes=data.codes,
            pairs=arrays["pairs"].astype(np.int64),
            mass=arrays["mass"],
        ),
    )


def _weighting_of(weight: Floats, data: Dataset) -> str:
    """ "equal", "balanced" or "custom", as `Claim.weighting` describes them."""
    if np.allclose(weight, data.shares(), rtol=1e-12, atol=0):
        return "equal"
    if np.allclose(weight, data.shares(balanced=True), rtol=1e-12, atol=0):
        return "balanced"
    return "custom"


def _mask_of(columns: list[int], data: Dataset) -> Flags:
    return np.isin(np.arange(len(data.text)), columns)


def _with_structure(data: Dataset, table: dict[str, Any]) -> Dataset:
    """The data with the proof's groups and formulas, which are checked against the rows."""
    groups = table.get("one_hot", [])
    derived = table.get("derived", [])
    one_hot = {name: [data.name(k) for k in members] for name, members in groups}
    formulas = {data.name(k): text for k, text in derived}
    are_distinct = len(one_hot) == len(groups) and len(formulas) == len(derived)
    checker.need(are_distinct, "it names a column twice")
    return structured(data, one_hot, formulas, _mask_of(table["ignore"], data))


def _column_reader(data: Dataset, table: dict[str, Any]) -> Callable[[str], checker.Array]:
    """A function that gives the checker a column's original values, by the column's name.

    The columns of a one-hot group are given as 0 and 1.
    """
    structure = data.structure
    points = data.points
    levels = data.levels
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
    """A column's categories as a rule reads them: as numbers, or else as text.

    They are read as numbers if all that are not missing are numbers or booleans.
    """
    known = [level for level in levels if not is_missing(level)]
    if known and all(isinstance(level, Number | np.bool_) for level in known):
        numbers = [math.nan if is_missing(level) else level for level in levels]
        return np.array(numbers, dtype=np.float64)
    texts = [math.nan if is_missing(level) else str(level) for level in levels]
    return np.array(texts, dtype=object)


def stored_reading(proof: Path) -> dict[str, Any]:
    """The flags with which the command that wrote the proof read its file."""
    with _rejecting(proof):
        reading: dict[str, Any] = checker.read_json(_load(proof))["reading"]
        types = {"header": bool, "skip_rows": int}  # every other flag is text
        is_well_formed = type(reading) is dict and all(
            type(value) is types.get(name, str) for name, value in reading.items()
        )
        checker.need(is_well_formed, "its flags for reading the file are malformed")
        return reading


def _load(proof: str | PathLike[str]) -> dict[str, Any]:
    """The archive's members, by name. Members that no proof has are not read."""
    with opened(Path(proof).open("rb")) as archive:
        return {name: member(archive, name) for name in _MEMBERS if name in archive.files}


@contextmanager
def _rejecting(proof: str | PathLike[str]) -> Iterator[None]:
    """Turn the errors that a bad proof raises in this block into a ProofError with the reason."""
    try:
        with np.errstate(all="ignore"):
            yield
    except KeyError as error:
        raise ProofError(f"{proof} is rejected: it has no field {error}") from None
    except (OverflowError, RecursionError) as error:
        raise ProofError(f"{proof} is rejected: a field is malformed ({error})") from None
    except ValueError as error:
        raise ProofError(f"{proof} is rejected: {error}") from None
