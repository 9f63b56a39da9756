"""Finds out how a model wants to be called, and which rows it accepts."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from blunt._names import listing
from blunt.evasion.models import known_levels
from blunt.evasion.modules import ModuleFunction, is_torch_module, module_functions
from blunt.evasion.outputs import OUTPUTS, FunctionClassifier, Output, as_table, guess_output
from blunt.evasion.room import Room
from blunt.evasion.target import Target, by_class
from blunt.tables import frames, levels
from blunt.tables.advice import warn
from blunt.tables.restore import take_rows

_TRIAL_ROWS = 64


@dataclass(frozen=True)
class Adapted:
    classifier: Any  # with scikit-learn's methods
    room: Room
    output: Output | None  # None if the model is a classifier itself
    notes: list[str]


def adapt(model: Any, X: Any, room: Room, output: Output | None) -> Adapted:
    """`X` is the caller's own container."""
    if output is not None and output not in OUTPUTS:
        raise ValueError(f"output must be None or one of {list(OUTPUTS)}; got {output!r}")
    is_classifier = _is_classifier(model)
    if is_classifier and output is not None:
        raise ValueError(
            f"output is for functions and torch modules, and a {type(model).__name__} says itself "
            "what it returns; leave it out"
        )
    calls = [model.predict] if is_classifier else _ways_to_call(model, X, room)
    call, room, notes = _first_that_works(calls, room, is_classifier)
    if is_classifier:
        return Adapted(model, _with_all_levels(model, call, room), None, notes)
    if isinstance(call, ModuleFunction):
        room = room.with_precision(call.precision)
    rows = np.arange(len(room.points) if output is None else 1)
    outputs = as_table(call(room.as_input(rows, room.points[rows])), len(rows))
    if output is None:
        output = guess_output(outputs, 1 in room.data.classes)
        notes.append(f"The model's outputs were taken to be {output}. Set output= if they are not.")
        if outputs.shape[1] == 1 and output != "logits":  # as logits they would give other labels
            warn(notes[-1])
    classifier = FunctionClassifier(call, output, np.arange(by_class(outputs).shape[1]))
    return Adapted(classifier, _with_all_levels(None, call, room), output, notes)


def as_classifier(model: Any, room: Room) -> Any:
    """For training, where only the order of a function's outputs matters."""
    return adapt(
        model, room.as_input.X, room, None if _is_classifier(model) else "logits"
    ).classifier


def _is_classifier(model: Any) -> bool:
    return hasattr(model, "predict") and hasattr(model, "classes_")


def is_random(target: Target) -> bool:
    """Whether a row's scores change from call to call, or with the other rows in the call."""
    room = target.room
    rows = np.arange(len(room.points))[:: len(room.points) // _TRIAL_ROWS + 1]
    first, some = target.scores(rows, room.points[rows]), np.arange(len(rows))[::-2]
    again = target.scores(rows[some], room.points[rows[some]])
    noise = 16 * max(room.precision.max(), 2.0**-16) * max(np.abs(first).max(), 1e-3)
    return bool(np.abs(again - first[some]).max() > noise)


def _ways_to_call(model: Any, X: Any, room: Room) -> list[Any]:
    if is_torch_module(model):
        return module_functions(model, room.as_input.X)
    if isinstance(model, type) or not callable(model):
        raise ValueError(
            f"the {type(model).__name__} has no predict or no classes_; fit it first, or pass a "
            "function from rows to one logit for each class"
        )
    return [partial(_on_tensors, model, X.device), model] if hasattr(X, "detach") else [model]


def _on_tensors(function: Callable[[Any], Any], device: Any, rows: Any) -> Any:
    import torch

    with torch.no_grad():
        return function(torch.as_tensor(rows, device=device))


def _first_that_works(
    calls: list[Any], room: Room, gives_labels: bool
) -> tuple[Any, Room, list[str]]:
    """A moved integer becomes a float. For a model that cannot take that, it stays whole."""
    rows = np.arange(min(len(room.points), _TRIAL_ROWS))
    integers = {
        k: (low, high)
        for k, (low, high) in frames.integer_ranges(room.as_input.X, room.columns).items()
        if not (room.whole[k] and low <= room.bounds[0][k] and room.bounds[1][k] <= high)
    }
    as_input, errors = room.as_input.as_floats() if integers else room.as_input, []
    for call in calls:
        truncates = bool(integers) and isinstance(call, ModuleFunction) and call.precision == 0
        found = _attempt(call, as_input(rows, room.points[rows]), gives_labels)
        works = not isinstance(found, Exception) and not truncates
        if integers and not (works and isinstance(call, ModuleFunction)):
            own = _attempt(call, take_rows(room.as_input.X, rows), gives_labels)
            if not isinstance(own, Exception) and not (works and _agree(own, found)):
                names = [room.data.names[k] if room.data.names else k for k in integers]
                note = f"The model needs integers, so column {listing(names)} stays whole."
                warn(note)
                return call, room.with_integers(integers), [note]
        if works:
            return call, room, []
        errors.append(found)
    raise errors[0]


def _attempt(call: Any, X: Any, gives_labels: bool) -> Any:
    """What the call returns, or what it raises."""
    try:
        return np.ravel(call(X)) if gives_labels else as_table(call(X), X.shape[0])
    except Exception as error:
        return error


def _agree(first: Any, second: Any) -> bool:
    if first.dtype.kind != "f":
        return bool((first == second).all())
    return bool(np.allclose(first, second, 1e-3, 1e-3 * np.abs(first).max(), equal_nan=True))


def _with_all_levels(model: Any, call: Any, room: Room) -> Room:
    """A free text cell may also take what its type or the model lists, or a new string."""
    if not room.as_input.levels:
        return room
    known, more = {} if model is None else known_levels(model, room), {}
    for k, present in room.as_input.levels.items():
        listed = levels.declared(room.as_input.X, k)
        if listed is None:
            listed = [levels.UNSEEN] * all(isinstance(v, str | None) for v in present)
        new = [v for v in dict.fromkeys(known.get(k, []) + listed) if v not in present]
        accepts = partial(_accepts, call, room, k)
        if new and not accepts(new):
            new = new[:-1] if new[1:] and accepts(new[:-1]) else [v for v in new if accepts([v])]
        more[k] = new
    return room.with_levels(more)


def _accepts(call: Any, room: Room, column: int, values: list[Any]) -> bool:
    rows = np.zeros(len(values), dtype=np.int64)
    points = room.points[rows]
    points[:, column] = len(room.as_input.levels[column]) + np.arange(len(values))
    try:
        with warnings.catch_warnings(action="ignore"):
            call(room.with_levels({column: values}).as_input(rows, points))
    except Exception:  # a value that the model refuses is no attack on it
        return False
    return True
