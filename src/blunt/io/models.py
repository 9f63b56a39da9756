"""Model files: opens those of other libraries by their content, and saves ours."""

import io
import os
import sys
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from blunt._messages import message
from blunt._runtime.atomic import replacing
from blunt.evasion.libraries import FORMATS, mlflow
from blunt.evasion.libraries.base import TRUST_OPTION, FileFormat, Refused
from blunt.evasion.libraries.sklearn import VERSION
from blunt.evasion.operating_point import CLASSES_OPTION

_READABLE = (
    "LightGBM text, XGBoost JSON or UBJSON, CatBoost .cbm, skops, ONNX, a pickle, a torch file or "
    "an MLflow model's folder"
)
_HEAD_BYTES = 4096
_STDOUT_AND_STDERR = (1, 2)


def save_model(path: Path, model: Any, details: dict[str, Any]) -> None:
    """Save a model as a skops file, with `details` in its new attribute `blunt_`.

    Opening the file needs only skops and the learner's own library.
    """
    import skops.io

    model.blunt_ = {"version": VERSION, **details}
    with replacing(path) as file:
        file.write(skops.io.dumps(model))


def load_model(
    path: str | PathLike[str], *, trust: bool = False, classes: Sequence[Any] | None = None
) -> Any:
    """Open a model file as its own library's object, which `robust_score` takes.

    Args:
        path: LightGBM text, XGBoost JSON or UBJSON, CatBoost `.cbm`, skops or ONNX, under any name,
            or the folder of an MLflow model.
        trust: Also open files that can run code: pickle, joblib, torch, and skops with types of
            its own.
        classes: The labels of the model's classes 0, 1, ..., if the file does not keep them.

    Returns:
        A booster, an estimator, an ONNX session or a torch module.

    Raises:
        ValueError: The file is damaged or unknown, needs trust, or its library is missing.

    Example:
        `LGBMClassifier` numbers labels in sorted order, and its text file keeps only the numbers:

        >>> import blunt
        >>> from lightgbm import LGBMClassifier
        >>> X = [[0.0], [4.0]] * 30
        >>> y = ["legit", "fraud"] * 30
        >>> model = LGBMClassifier(n_estimators=2, n_jobs=1, verbose=-1).fit(X, y)
        >>> _ = model.booster_.save_model("model.txt")
        >>> booster = blunt.load_model("model.txt", classes=["fraud", "legit"])
        >>> blunt.robust_score(booster, X, y, blunt.Budget(0.5)).clean_score
        1.0
    """
    names = None if classes is None else _class_names(classes)
    path = Path(path)
    if mlflow.is_saved_model(path):
        path = mlflow.flavour_file(path)
    elif path.is_dir():
        raise ValueError(f"{path} is a folder with no MLmodel file; give the model's own file")
    file_format = _recognised(path)
    if file_format.runs_code and not trust:
        said = f"{path} is {file_format.name}, which can run any code; if you trust its source, "
        raise ValueError(message(said, "open it with ", TRUST_OPTION, file_format.other_remedy))
    model = _loaded(path, file_format, trust)
    if names is not None:
        try:
            model.blunt_class_names = names
        except AttributeError:
            raise ValueError(
                f"{path} holds a {type(model).__name__}, which is no model; save the model itself"
            ) from None
    return model


def _class_names(classes: Any) -> list[Any]:
    """The `classes` argument as a list. Raises unless it has two or more distinct labels."""
    is_list = isinstance(classes, Sequence | np.ndarray) and not isinstance(classes, str)
    names = np.array(classes, dtype=object).tolist() if is_list and np.ndim(classes) == 1 else []
    if len(names) < 2 or len(set(map(str, names))) < len(names):
        said = f" takes a different label for each of the model's classes; got {classes!r}"
        raise ValueError(message(CLASSES_OPTION, said))
    return list(names)


def _recognised(path: Path) -> FileFormat:
    """The file's format, from its content. If several match, one that runs no code wins."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
    members = []
    if head.startswith(b"PK"):
        try:
            with zipfile.ZipFile(path) as archive:
                members = archive.namelist()
        except zipfile.BadZipFile:
            raise ValueError(f"{path} is not a whole archive; save or copy it again") from None
    matching = [each for each in FORMATS if each.matches(head, members)]
    if not matching:
        raise ValueError(f"{path} is no model that blunt can read; give {_READABLE}")
    return min(matching, key=lambda each: each.runs_code)


def _loaded(path: Path, file_format: FileFormat, trust: bool) -> Any:
    """Load the model, and turn any failure into a ValueError that says what to do."""
    try:
        with _silencing_libraries():
            return file_format.load(path, trust)
    except ModuleNotFoundError as error:
        package = (error.name or "").split(".")[0]
        raise ValueError(
            f"{path} is {file_format.name}, which needs a package: pip install {package}"
        ) from None
    except Refused as error:
        raise ValueError(message(f"{path} ", error.args[0])) from None
    except Exception as error:  # each library has errors of its own
        first_line = " ".join(str(error).strip().split("\n")[0].split())
        reason = first_line[:160] or type(error).__name__
        raise ValueError(
            f"{path} looks like {file_format.name}, but cannot be read ({reason}); save or copy it "
            "again"
        ) from None


@contextmanager
def _silencing_libraries() -> Iterator[None]:
    """Discard what is printed meanwhile, even by compiled code.

    The libraries print their errors as well as raising them, and LightGBM prints warnings on
    stdout.
    """
    sys.stdout.flush()
    sys.stderr.flush()
    saved = {stream: os.dup(stream) for stream in _STDOUT_AND_STDERR}
    try:
        with Path(os.devnull).open("wb") as nowhere, redirect_stdout(io.StringIO()):
            for stream in saved:
                os.dup2(nowhere.fileno(), stream)
            yield
    finally:
        for stream, copy in saved.items():
            os.dup2(copy, stream)
            os.close(copy)
