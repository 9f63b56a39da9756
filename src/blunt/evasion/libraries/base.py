"""What the module of a model library provides: file formats, a schema and a function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from blunt._messages import option
from blunt.evasion.outputs import Output

TRUST_OPTION = option("trust", True)


class Refused(Exception):
    """A model file is undamaged, but we will not use it.

    The message is written to follow the file's name, as in "model.pt holds weights but no network".
    """


@dataclass(frozen=True)
class FileFormat:
    """A kind of model file, with the means to recognise it and to load it."""

    name: str  # as in "model.txt is a LightGBM model"
    matches: Callable[[bytes, list[str]], bool]  # from the first bytes, and an archive's members
    load: Callable[[Path, bool], Any]  # from the path, and whether the user trusts the file
    runs_code: bool = False  # whether loading can run code, and so needs the user's trust
    other_remedy: str = ""  # ends the message that asks for that trust


def _no_categories(frame: Any) -> dict[int, list[Any]]:
    return {}


@dataclass(frozen=True, kw_only=True)
class Schema:
    """What a model has kept of the columns that it was trained on.

    Attributes:
        names: The columns' names, if it was trained on a frame.
        width: The number of columns.
        as_matrix: Whether it takes only a matrix of numbers and codes.
        checks_columns: Whether the model checks its input's columns itself, as scikit-learn's
            estimators do. Such a model may need only some of the columns.
        ignores_names: Whether its own `predict` takes columns in order, whatever their names.
        coded: The positions that the learner reads as codes of categories.
        find_categories: Takes a frame of the model's columns. Returns the categories of each
            categorical column in the order of their codes, by the column's position.
        highest: The greatest value seen in training, for some positions.
        encoded: The categories of scikit-learn's encoders, by the column's name or position.
        encoded_later: The same for encoders behind a step that may have changed the column.
        words: The positions that it reads as strings, without keeping a list of them.
        hashed_scores: Its scores for a frame of its columns, if it keeps hashes of those strings.
        whole: For each position that it casts to an integer type, the range of that type.
        absent_is_missing: Whether a cell that a sparse matrix leaves out is missing, and not 0.
    """

    names: list[str] | None = None
    width: int | None = None
    as_matrix: bool = False
    checks_columns: bool = False
    ignores_names: bool = False
    coded: Sequence[int] = ()
    find_categories: Callable[[Any], dict[int, list[Any]]] = _no_categories
    highest: dict[int, float] = field(default_factory=dict)
    encoded: dict[str | int, list[Any]] = field(default_factory=dict)
    encoded_later: dict[str | int, list[Any]] = field(default_factory=dict)
    words: Sequence[int] = ()
    hashed_scores: Callable[[Any], Any] | None = None
    whole: dict[int, tuple[float, float]] = field(default_factory=dict)
    absent_is_missing: bool = False


@dataclass(frozen=True)
class StoredThreshold:
    """A saved rule: predict the class at position `positive` from this probability upwards."""

    positive: int
    probability: float


class ModelFunction:
    """Wraps a model that is not a classifier, such as a booster, as a function of rows."""

    output: Output | None = None  # the kind of score, or None if the model does not declare it
    is_regression = False  # if so, the user may say how to read the model's output
    has_scores = True  # whether calling the function gives usable scores
    has_labels = False  # whether `labels` can be called
    classes: list[Any] | None = None  # None if they are 0, 1, ...
    threshold: StoredThreshold | None = None
    precision = 0.0  # the relative spacing of the floats to which it casts its input
    caution: str | None = None  # a warning, if its owner might run the model differently

    def __call__(self, X: Any) -> Any:
        """Each row's score for each class. A single score is that of the second of two classes."""
        raise NotImplementedError

    def labels(self, X: Any) -> Any:
        """The model's own prediction for each row. Call this only if `has_labels` is true."""
        raise NotImplementedError

    def observe(self, X: Any, labels: list[Any]) -> None:
        """Fill in the attributes that can be learnt only by running the model.

        `X` holds clean rows, and `labels` lists the distinct labels in the data.
        """
