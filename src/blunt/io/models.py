"""Model files: opens those of other libraries by their content, and saves ours."""

import json
import os
import re
import sys
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from blunt._messages import message, option
from blunt._names import listing
from blunt._runtime.atomic import replacing
from blunt.training.boosting.lightgbm_text import CLASSES_KEY

VERSION = 1
_FORMATS = (
    "LightGBM text, XGBoost JSON or UBJSON, CatBoost .cbm, skops, ONNX, a pickle or a torch file"
)
# Beyond skops' own list: the parts of the learners that `blunt train` saves, and of their like.
# None of them runs anything that the file chooses.
_HARMLESS = {
    *("builtins.slice", "collections.OrderedDict", "collections.defaultdict", "numpy.dtype"),
    *("lightgbm.basic.Booster", "lightgbm.sklearn.LGBMClassifier"),
    *("xgboost.core.Booster", "xgboost.sklearn.XGBClassifier"),
    *("sklearn.tree._tree.Tree", "sklearn.neural_network._stochastic_optimizers.AdamOptimizer"),
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    *("sklearn.calibration._CalibratedClassifier", "sklearn.calibration._SigmoidCalibration"),
}


def save_model(path: Path, model: Any, details: dict[str, Any]) -> None:
    """So that it opens with skops and its learner's library alone."""
    import skops.io

    model.blunt_ = {"version": VERSION, **details}
    with replacing(path) as file:
        file.write(skops.io.dumps(model))


def load_model(path: str | PathLike[str], *, trust: bool = False) -> Any:
    """Open a model file as its own library's object, which `robust_score` takes.

    Args:
        path: LightGBM text, XGBoost JSON or UBJSON, CatBoost `.cbm`, skops or ONNX, under any name.
        trust: Also open files that can run code: pickle, joblib, torch, and skops with types of
            its own.

    Raises:
        ValueError: The file is damaged or unknown, needs trust, or its library is missing.
    """
    path = Path(path)
    kind, load = _recognised(path)
    if load in (_pickle, _torch) and not trust:
        said = f"{path} is {kind}, which can run any code; if you trust its source, open it with "
        packed = "" if kind != _PACKED else ", or if it is some other model, unpack it"
        raise ValueError(message(said, _TRUST, packed))
    try:
        with _silencing_libraries():
            return load(path, trust)
    except ModuleNotFoundError as error:
        package = (error.name or "").split(".")[0]
        raise ValueError(
            f"{path} is {kind}, which needs a package: pip install {package}"
        ) from None
    except _Refused as error:
        raise ValueError(message(f"{path} ", error.args[0])) from None
    except Exception as error:  # each library has errors of its own
        reason = " ".join(str(error).strip().split("\n")[0].split())[:160] or type(error).__name__
        raise ValueError(
            f"{path} looks like {kind}, but cannot be read ({reason}); save or copy it again"
        ) from None


class _Refused(Exception):
    pass


_PACKED = "a compressed pickle"
_TRUST = option("trust", True)


def _recognised(path: Path) -> tuple[str, Callable[[Path, bool], Any]]:
    with path.open("rb") as file:
        head = file.read(4096).removeprefix(b"\xef\xbb\xbf")
    if re.match(rb"tree\s", head):
        return "a LightGBM model", _lightgbm
    if head.lstrip().startswith(b"{") and b"learner" in head:
        return "an XGBoost model", _xgboost
    if head.startswith(b"CBM1"):
        return "a CatBoost model", _catboost
    if head.startswith(b"PK"):
        try:
            with zipfile.ZipFile(path) as archive:
                names = archive.namelist()
        except zipfile.BadZipFile:
            raise ValueError(f"{path} is not a whole archive; save or copy it again") from None
        if "schema.json" in names:
            return "a skops file", _skops
        if any(name.endswith((".pkl", "archive_format")) for name in names):
            return "a torch file", _torch
    if head.startswith(b"\x80"):
        return "a pickle", _pickle
    if head.startswith((b"x\x01", b"x^", b"x\x9c", b"x\xda", b"\x1f\x8b", b"BZh", b"\xfd7zXZ")):
        return _PACKED, _pickle
    if head.startswith(b"\x08"):
        return "an ONNX model", _onnx
    raise ValueError(f"{path} is no model that blunt can read; give {_FORMATS}")


def _lightgbm(path: Path, trust: bool) -> Any:
    import lightgbm

    text = path.read_text("utf-8-sig")
    if "\nend of trees" not in text or not re.search(
        r"\npandas_categorical:.*\s*$|\nend of (parameters|trees)\s*$", text
    ):
        raise ValueError("it is cut short")
    if "\0" in text:  # LightGBM would stop there, and crash on what is missing
        raise ValueError("part of it is zeros")
    # With the sizes it reads on several threads, where a damaged tree ends the whole process.
    booster = lightgbm.Booster(model_str=re.sub(r"\ntree_sizes=.*", "", text, count=1))
    if found := re.search(rf"\n{CLASSES_KEY}(.*)", text):
        booster.blunt_classes = json.loads(found[1])
    return booster


def _xgboost(path: Path, trust: bool) -> Any:
    import xgboost

    return xgboost.Booster(
        model_file=bytearray(path.read_bytes().removeprefix(b"\xef\xbb\xbf").lstrip())
    )


def _catboost(path: Path, trust: bool) -> Any:
    import catboost

    return catboost.CatBoostClassifier().load_model(str(path))


def _onnx(path: Path, trust: bool) -> Any:
    import onnxruntime

    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def _skops(path: Path, trust: bool) -> Any:
    import skops.io

    types = skops.io.get_untrusted_types(file=path)
    if (others := sorted(set(types) - _HARMLESS)) and not trust:
        said = (
            f"holds {listing(others)}, which might run code; if you trust its source, open it with "
        )
        raise _Refused(message(said, _TRUST))
    model = skops.io.load(path, trusted=types)
    if (version := getattr(model, "blunt_", {}).get("version", VERSION)) != VERSION:
        raise _Refused(f"has version {version!r}; upgrade blunt")
    return model


def _pickle(path: Path, trust: bool) -> Any:
    import joblib

    return joblib.load(path)


def _torch(path: Path, trust: bool) -> Any:
    import torch

    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    with path.open("rb") as file:
        if any(name.endswith("archive_format") for name in names):
            return torch.export.load(file)
        if any(name.endswith("constants.pkl") for name in names):
            return torch.jit.load(file, map_location="cpu")
        model = torch.load(file, map_location="cpu", weights_only=False)
    if not isinstance(model, torch.nn.Module):
        raise _Refused("holds weights but no network; save the module with torch.export.save")
    return model


@contextmanager
def _silencing_libraries() -> Iterator[None]:
    """They print their errors as well as raising them."""
    sys.stderr.flush()
    saved, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(nowhere, 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        os.close(nowhere)
