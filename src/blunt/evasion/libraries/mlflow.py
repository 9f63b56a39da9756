"""Finds a library's own model within an MLflow model folder or a pyfunc model."""

from pathlib import Path
from typing import Any

from blunt._names import class_name, listing

# For each flavour, the key in the MLmodel file that says where its model is.
_FILE_KEYS = {
    "lightgbm": "data",
    "xgboost": "data",
    "catboost": "data",
    "onnx": "data",
    "sklearn": "pickled_model",
    "pytorch": "model_data",
}
_MANIFEST = "MLmodel"


def is_saved_model(path: Path) -> bool:
    """Whether the path is an MLflow model's folder, or the MLmodel file within one."""
    return path.name == _MANIFEST or (path / _MANIFEST).is_file()


def flavour_file(path: Path) -> Path:
    """The library's own file in a model's folder. `path` is that folder or its MLmodel file."""
    import yaml

    folder = path if path.is_dir() else path.parent
    try:
        flavours = dict(yaml.safe_load((folder / _MANIFEST).read_bytes())["flavors"])
        names = [flavours[name][key] for name, key in _FILE_KEYS.items() if name in flavours]
        files = [folder / name for name in names]
    except (yaml.YAMLError, KeyError, TypeError, ValueError):
        raise ValueError(f"{folder / _MANIFEST} is damaged; save or copy the model again") from None
    if not files:
        raise ValueError(f"{folder} is {_unsupported_flavours(flavours)}")
    file: Path = files[0]
    if file.is_dir():  # PyTorch's flavour keeps its module among other files
        file = min(file.glob("model.pt*"), default=file / "model.pth")
    if not (file.is_file() and file.resolve().is_relative_to(folder.resolve())):
        raise ValueError(f"{folder} does not hold its model, {names[0]!r}; copy the whole folder")
    return file


def native_model(model: Any) -> Any:
    """The library's own model behind a loaded pyfunc model. Any other model is left as it is."""
    if class_name(model) != "mlflow.PyFuncModel":
        return model
    flavours = model.metadata.flavors
    if not flavours.keys() & _FILE_KEYS.keys():
        raise ValueError(f"this is {_unsupported_flavours(flavours)}")
    return model.get_raw_model()


def _unsupported_flavours(flavours: dict[str, Any]) -> str:
    """The end of the error message for a model that has no flavour that we read."""
    return (
        f"an MLflow model of the flavours {listing(list(flavours))}, which blunt does not read; "
        "in Python, give robust_score a function that calls it and returns its scores"
    )
