"""Finds out how a model wants to be called, and which rows it accepts."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from blunt._messages import message, warn
from blunt._names import class_name, listing
from blunt.budgets.fitted import FittedBudget
from blunt.data import frames, levels
from blunt.data.restore import take_rows
from blunt.evasion.libraries import known_levels
from blunt.evasion.matching import ModelColumns, match_columns
from blunt.evasion.modules import ModuleFunction, is_torch_module, module_functions
from blunt.evasion.native import native_function, stored_columns
from blunt.evasion.outputs import (
    OUTPUT_OPTION,
    OUTPUTS,
    FunctionClassifier,
    Output,
    as_table,
    guess_output,
)
from blunt.evasion.target import Target, by_class
from blunt.evasion.wrapped import Wrapped

# Enough to show whether a call works, and whether it is repeatable.
_TRIAL_ROWS = 64


@dataclass(frozen=True)
class Adapted:
    classifier: Any  # with scikit-learn's methods
    budget: FittedBudget
    output: Output | None  # None if the model is a classifier itself
    notes: list[str]


def adapt(model: Any, X: Any, budget: FittedBudget, output: Output | None) -> Adapted:
    """`X` is the caller's own container."""
    if output is not None and output not in OUTPUTS:
        raise ValueError(f"output must be None or one of {list(OUTPUTS)}; got {output!r}")
    native, columns = native_function(model), None
    if native is not None or class_name(model).startswith("catboost."):
        columns = match_columns(stored_columns(model), budget.data.container)
    says_itself = _is_classifier(model) or getattr(native, "output", None) not in (None, output)
    if says_itself and output is not None:
        said = f"a {type(model).__name__} like this says itself what it returns; leave it out"
        raise ValueError(message(OUTPUT_OPTION, " is for functions and torch modules, and ", said))
    if _is_classifier(model):
        model = model if columns is None else Wrapped(model, columns)
        _, budget, notes = _first_that_works([model.predict], budget, True)
        return Adapted(model, _with_all_levels(model, model.predict, budget), None, notes)

    calls = (
        _ways_to_call(model, X, budget) if native is None else [partial(_after, columns, native)]
    )
    call, budget, notes = _first_that_works(calls, budget, False)
    function = call if native is None else native
    precision = np.maximum(budget.data.precision, getattr(function, "precision", 0))
    budget = budget.on(replace(budget.data, precision=precision))
    output = output or getattr(native, "output", None)
    if output is None and hasattr(native, "objective") and native.objective != "custom":
        said = (
            f"the model's objective, {native.objective!r}, gives no probabilities; say what with "
        )
        raise ValueError(message(said, OUTPUT_OPTION))
    rows = np.arange(len(budget.points) if output is None else 1)
    outputs = as_table(call(budget.as_input(rows, budget.points[rows])), len(rows))
    if output is None:
        output = guess_output(outputs, len(budget.data.classes) > 1 or 1 in budget.data.classes)
        said = f"The model's outputs were taken to be {output}. If they are not, set "
        notes.append(message(said, OUTPUT_OPTION, "."))
        if outputs.shape[1] == 1 and output != "logits":  # as logits they would give other labels
            warn(notes[-1])
    classes = getattr(native, "classes", None) or range(by_class(outputs).shape[1])
    classifier = FunctionClassifier(function, output, np.array(classes))
    classifier = classifier if columns is None else Wrapped(classifier, columns)
    return Adapted(classifier, _with_all_levels(classifier, call, budget), output, notes)


def _after(columns: ModelColumns | None, function: Any, X: Any) -> Any:
    return function(X if columns is None else columns.transform(X))


def as_classifier(model: Any, budget: FittedBudget) -> Any:
    """For training, where only the order of a function's outputs matters."""
    output: Output | None = None if _is_classifier(model) or native_function(model) else "logits"
    return adapt(model, budget.data.container, budget, output).classifier


def _is_classifier(model: Any) -> bool:
    return hasattr(model, "predict") and hasattr(model, "classes_")


def is_random(target: Target) -> bool:
    """Whether a row's scores change from call to call, or with the other rows in the call."""
    budget = target.budget
    rows = np.arange(len(budget.points))[:: len(budget.points) // _TRIAL_ROWS + 1]
    first, some = target.scores(rows, budget.points[rows]), np.arange(len(rows))[::-2]
    again = target.scores(rows[some], budget.points[rows[some]])
    noise = 16 * max(budget.data.precision.max(), 2.0**-16) * max(np.abs(first).max(), 1e-3)
    return bool(np.abs(again - first[some]).max() > noise)


def _ways_to_call(model: Any, X: Any, budget: FittedBudget) -> list[Any]:
    if is_torch_module(model):
        return module_functions(model, budget.data.container)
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
    calls: list[Any], budget: FittedBudget, gives_labels: bool
) -> tuple[Any, FittedBudget, list[str]]:
    """A moved integer becomes a float. For a model that cannot take that, it stays whole."""
    rows = np.arange(min(len(budget.points), _TRIAL_ROWS))
    integers = {
        k: (low, high)
        for k, (low, high) in frames.integer_ranges(budget.data.container, budget.columns).items()
        if not budget.text[k]
        and not (budget.integer[k] and low <= budget.bounds[0][k] and budget.bounds[1][k] <= high)
    }
    as_input, errors = (budget.relaxed() if integers else budget).as_input, []
    for call in calls:
        truncates = bool(integers) and isinstance(call, ModuleFunction) and call.precision == 0
        found = _attempt(call, as_input(rows, budget.points[rows]), gives_labels)
        works = not isinstance(found, Exception) and not truncates
        if integers and not (works and isinstance(call, ModuleFunction)):
            own = _attempt(call, take_rows(budget.data.container, rows), gives_labels)
            if not isinstance(own, Exception) and not (works and _agree(own, found)):
                names = [budget.data.name(k) for k in integers]
                note = f"The model needs integers, so column {listing(names)} stays whole."
                warn(note)
                return call, _with_integers(budget, integers), [note]
        if works:
            return call, budget, []
        errors.append(found)
    raise errors[0]


def _with_integers(budget: FittedBudget, ranges: dict[int, tuple[float, float]]) -> FittedBudget:
    bounds, integer = budget.bounds.copy(), budget.integer.copy()
    for k, ends in ranges.items():
        bounds[:, k], integer[k] = np.clip(bounds[:, k], *ends), True
    return budget.with_limits(bounds=bounds, integer=integer)


def _with_levels(budget: FittedBudget, more: dict[int, list[Any]]) -> FittedBudget:
    levels = {k: known + more.get(k, []) for k, known in budget.data.levels.items()}
    return budget.on(replace(budget.data, levels=levels))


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


def _with_all_levels(model: Any, call: Any, budget: FittedBudget) -> FittedBudget:
    """Text that can change may also take what its type or the model lists, or a new string."""
    if not budget.domain.changing_levels:
        return budget
    known, more = known_levels(model, budget), {}
    for k, present in budget.domain.changing_levels.items():
        if budget.domain.has_listed_levels(k):
            continue
        listed = levels.declared(budget.data.container, k)
        if listed is None:
            listed = [levels.UNSEEN] * levels.are_strings(present)
        others = {None if frames.is_missing(v) else v: v for v in known.get(k, []) + listed}
        new = [value for key, value in others.items() if key not in present]
        accepts = partial(_accepts, call, budget, k)
        if new and not accepts(new):
            new = new[:-1] if new[1:] and accepts(new[:-1]) else [v for v in new if accepts([v])]
        more[k] = new
    return _with_levels(budget, more)


def _accepts(call: Any, budget: FittedBudget, column: int, values: list[Any]) -> bool:
    rows = np.zeros(len(values), dtype=np.int64)
    points = budget.points[rows]
    points[:, column] = len(budget.domain.changing_levels[column]) + np.arange(len(values))
    try:
        with warnings.catch_warnings(action="ignore"):
            call(_with_levels(budget, {column: values}).as_input(rows, points))
    except Exception:  # a value that the model refuses is no attack on it
        return False
    return True
