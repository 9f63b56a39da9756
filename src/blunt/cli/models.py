"""Reads a file's rows as a saved model was trained to see them."""

import warnings
from dataclasses import replace
from typing import Any

from blunt._names import class_name, listing
from blunt.budgets.budget import Budget, names_in
from blunt.cli.categories import categories_by_column, spelt_for
from blunt.cli.learners import learner_input
from blunt.evasion.matching import match_columns
from blunt.evasion.native import Stored, native_function, stored_columns
from blunt.evasion.wrapped import Wrapped
from blunt.io.table import Table


def for_model(model: Any, table: Table, budget: Budget) -> tuple[Table, Budget, list[str]]:
    """The table and the budget, and notes on what was changed."""
    stored, notes = _stored(model), list[str]()
    if table.is_array:
        is_flat = stored.width is not None and native_function(model) is None
        return (
            replace(table, X=table.X.reshape(len(table.y), -1)) if is_flat else table,
            budget,
            notes,
        )
    if needed := [name for name in table.ignored if name in (stored.names or ())]:
        raise ValueError(
            f"the model reads column {needed[0]!r}, so it cannot be ignored; freeze it"
        )
    known = categories_by_column(model, stored, table.X.columns)
    table = replace(spelt_for(model, known, table), y=learner_input(table)[1])
    with warnings.catch_warnings(action="ignore"):
        columns = match_columns(stored, table.X)
    assert columns is not None
    used = [table.X.columns[k] for k in columns.places]
    if unused := [name for name in table.X.columns if name not in used]:
        notes.append(f"The model does not read {listing(unused)}.")
    # A radius means nothing to a code, unless the user gave one for that column.
    coded = [used[k] for k in sorted({*stored.categorical, *columns.categories})]
    coded = [name for name in dict.fromkeys([*coded, *known]) if table.X[name].dtype.is_numeric()]
    free, named = (
        names_in(budget, "free"),
        names_in(budget, "frozen", "increase_only", "decrease_only"),
    )
    named += (*(budget.derived or ()), *(c for v in (budget.one_hot or {}).values() for c in v))
    moves_all = isinstance(budget.radius, float) and budget.norm not in ("l0", "cost")
    if moves_all and (still := [n for n in coded if n not in free + named]):
        notes.append(
            f"The model reads {listing(still)} as categories, which are frozen unless free."
        )
        budget = replace(budget, frozen=[*names_in(budget, "frozen"), *still])
    if budget.integer is not True:
        is_priced = budget.norm in ("l0", "cost")
        whole = [name for name in coded if name in free or (is_priced and name not in named)]
        budget = replace(budget, integer=[*names_in(budget, "integer"), *whole])
    return table, budget, notes


def matched(model: Any, table: Table) -> Any:
    """Native models are matched to any frame. Any other is matched here, to a file's."""
    is_native = native_function(model) is not None or class_name(model).startswith("catboost.")
    if is_native or table.is_array or not hasattr(model, "classes_"):
        return model
    return Wrapped(model, match_columns(_stored(model), table.X))


def _stored(model: Any) -> Stored:
    stored = stored_columns(model)
    if hasattr(model, "classes_") or native_function(model) is not None:
        return (
            stored
            if stored.names or (stored.categorical and not stored.as_matrix)
            else replace(stored, as_matrix=not class_name(model).startswith("catboost."))
        )
    if not callable(model) and not hasattr(model, "graph_module"):
        raise ValueError(
            f"the file holds a {type(model).__name__}, which is no fitted classifier; save the "
            "model itself"
        )
    return replace(stored, as_matrix=True)
