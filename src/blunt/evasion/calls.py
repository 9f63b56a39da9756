"""Finds out, by trying, how a model wants to be called and which rows it accepts."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from blunt._names import column_listing, positions_among
from blunt.budgets.fitted import FittedBudget
from blunt.data import frames, levels
from blunt.data.restore import take_rows
from blunt.evasion.libraries import known_levels
from blunt.evasion.matching import ModelColumns
from blunt.evasion.modules import ModuleFunction, is_torch_module, module_functions
from blunt.evasion.outputs import as_table
from blunt.evasion.spelling import as_word

# This many rows are enough to show whether a call works, and whether it is repeatable.
TRIAL_ROWS = 64

Ranges = dict[int, tuple[float, float]]  # for each column, the range of its integer type


@dataclass(frozen=True)
class Call:
    """One way to ask a model about rows that are in the user's container."""

    function: Callable[[Any], Any]
    columns: ModelColumns | None = None
    gives_labels: bool = False

    def model_input(self, X: Any) -> Any:
        return X if self.columns is None else self.columns.transform(X)

    def __call__(self, X: Any) -> Any:
        """The model's answer: a label for each row if it `gives_labels`, or a table of scores."""
        returned = self.function(self.model_input(X))
        return np.ravel(returned) if self.gives_labels else as_table(returned, X.shape[0])


@dataclass(frozen=True)
class WorkingCall:
    call: Call
    integers: Ranges  # the columns that have to stay whole for it to work


def plain_functions(model: Any, X: Any, container: Any) -> list[Any]:
    """Ways to call a torch module or a function. `X` is as the user gave it, perhaps a tensor."""
    if is_torch_module(model):
        return module_functions(model, container)
    if isinstance(model, type) or not callable(model):
        if hasattr(model, "fit") or isinstance(model, type):
            problem = "has no predict or no classes_; fit it first, or pass"
        else:
            problem = "is no fitted classifier; give the model itself, or"
        raise ValueError(
            f"the {type(model).__name__} {problem} a function from rows to one logit for each class"
        )
    return [partial(_on_tensors, model, X.device), model] if hasattr(X, "detach") else [model]


def _on_tensors(function: Callable[[Any], Any], device: Any, rows: Any) -> Any:
    import torch

    with torch.no_grad():
        return function(torch.as_tensor(rows, device=device))


def first_that_works(calls: Sequence[Call], budget: FittedBudget) -> WorkingCall:
    """The first of the calls that the model accepts. If none works, the first error is raised.

    Moving an integer column turns it into floats. If the model fails on those, truncates them, or
    answers differently than on integers, the result lists the columns that must stay whole.
    """
    rows = np.arange(min(len(budget.points), TRIAL_ROWS))
    integers = _integers_that_become_floats(budget)
    as_input = (budget.relaxed() if integers else budget).as_input
    errors = []
    for call in calls:
        is_module = isinstance(call.function, ModuleFunction)
        takes_integers = is_module and getattr(call.function, "precision", 0) == 0
        truncates = bool(integers) and takes_integers
        on_floats = _attempt(call, as_input(rows, budget.points[rows]))
        works = not isinstance(on_floats, Exception) and not truncates
        # A module's input is cast to one type anyway, so integers would show nothing new.
        if integers and not (works and is_module):
            on_integers = _attempt(call, take_rows(budget.data.container, rows))
            is_the_same = works and _agree(on_integers, on_floats)
            if not isinstance(on_integers, Exception) and not is_the_same:
                return WorkingCall(call, integers)
        if works:
            return WorkingCall(call, {})
        errors.append(on_floats)
    raise errors[0]


def _integers_that_become_floats(budget: FittedBudget) -> Ranges:
    """The columns of an integer type that an attack could give a value outside that type."""
    ranges = frames.integer_ranges(budget.data.container, budget.columns)
    return {
        k: ends
        for k, ends in ranges.items()
        if not budget.data.text[k] and not _stays_within(budget, k, ends)
    }


def _stays_within(budget: FittedBudget, column: int, ends: tuple[float, float]) -> bool:
    """Whether the column moves in whole steps, and its bounds lie within these ends."""
    low, high = budget.bounds[:, column]
    return bool(budget.integer[column] and ends[0] <= low and high <= ends[1])


def _attempt(call: Call, X: Any) -> Any:
    """What the call returns, or what it raises."""
    try:
        return call(X)
    except Exception as error:
        return error


def _agree(first: Any, second: Any) -> bool:
    """Whether two calls gave about the same answer. `first` may be an exception."""
    if isinstance(first, Exception):
        return False
    if first.dtype.kind != "f":
        return bool((first == second).all())
    slack = 1e-3 * np.abs(first).max()
    return bool(np.allclose(first, second, rtol=1e-3, atol=slack, equal_nan=True))


def with_integers(budget: FittedBudget, ranges: Ranges) -> tuple[FittedBudget, list[str]]:
    """The budget in which these columns stay whole, and a note if that changes what they can do."""
    moving = set(budget.columns.tolist())
    ranges = {
        k: ends
        for k, ends in ranges.items()
        if k in moving and not budget.data.text[k] and not _stays_within(budget, k, ends)
    }
    if not ranges:
        return budget, []
    bounds = budget.bounds.copy()
    integer = budget.integer.copy()
    for k, (low, high) in ranges.items():
        cells = budget.points[:, k]
        unfit = cells[(cells % 1 > 0) | (cells < low) | (cells > high)]
        if len(unfit):
            raise ValueError(
                f"column {budget.data.title(k)} holds {unfit[0]:g}, which the model's integer "
                "input cannot take; convert it as it was in training"
            )
        bounds[:, k] = np.clip(bounds[:, k], low, high)
        integer[k] = True
    names = [budget.data.name(k) for k in ranges]
    note = f"The model needs integers, so the attack keeps {column_listing(names)} whole."
    return budget.with_limits(bounds=bounds, integer=integer), [note]


def with_all_levels(
    classifier: Any, call: Call, budget: FittedBudget, in_schema: dict[int, list[Any]]
) -> FittedBudget:
    """The budget, with more values for each text column that can change.

    Unless the budget lists its choices, a column may also take the values that its type or the
    model knows, and a new string. Values on which the model fails are left out. `in_schema` has the
    categories of the model's schema, by column.
    """
    if not budget.domain.changing_levels:
        return budget
    known = known_levels(classifier, budget)
    more = {}
    for k in budget.domain.changing_levels:
        if not budget.domain.has_listed_levels(k):
            new = _new_levels(budget, k, known.get(k) or in_schema.get(k, []))
            more[k] = _accepted(call, budget, k, new)
    return _with_levels(budget, more)


def _new_levels(budget: FittedBudget, column: int, known: list[Any]) -> list[Any]:
    """The values to try that the column does not yet have. `known` has the model's categories."""
    present = budget.domain.changing_levels[column]
    listed = levels.declared(budget.data.container, column)
    if listed is None:
        strings = [*budget.ties.strings_for(column), levels.UNSEEN]
        listed = strings if levels.are_strings(present) else []
    if any(isinstance(value, str) for value in present):
        # The rows may spell as text the numbers that the model knows.
        places = positions_among(known, present)
        absent = [value for value, place in zip(known, places, strict=True) if place is None]
        known = [value if frames.is_missing(value) else as_word(value) for value in absent]
    candidates = budget.schema.absent_values(budget.data, column) + known + listed
    distinct = {None if frames.is_missing(value) else value: value for value in candidates}
    taken = set(present)
    return [value for key, value in distinct.items() if key not in taken]


def _accepted(call: Call, budget: FittedBudget, column: int, values: list[Any]) -> list[Any]:
    """The values that the model accepts in this column.

    Most models accept all of them, or all but the last, which is a new string. Those two cases are
    tried first.
    """
    for some in (values, values[:-1]):
        if not some or _accepts(call, budget, column, some):
            return some
    return [value for value in values if _accepts(call, budget, column, [value])]


def _accepts(call: Call, budget: FittedBudget, column: int, values: list[Any]) -> bool:
    """Whether the model runs on copies of the first row that have these values in the column."""
    rows = np.zeros(len(values), dtype=np.int64)
    points = budget.points[rows]
    points[:, column] = len(budget.domain.changing_levels[column]) + np.arange(len(values))
    try:
        with warnings.catch_warnings(action="ignore"):
            call(_with_levels(budget, {column: values}).as_input(rows, points))
    except Exception:  # a value that the model refuses is no attack on it
        return False
    return True


def _with_levels(budget: FittedBudget, more: dict[int, list[Any]]) -> FittedBudget:
    """The budget with `more` values added to the levels of its text columns."""
    extended = {k: known + more.get(k, []) for k, known in budget.data.levels.items()}
    return budget.on(replace(budget.data, levels=extended))
