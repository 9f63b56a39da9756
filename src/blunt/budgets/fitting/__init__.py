"""Fits a budget to the rows: resolves its names and scale, and refuses what has no sound answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import issparse

from blunt._limits import require_size
from blunt._runtime.execution import Execution
from blunt.budgets.actions import columns_of
from blunt.budgets.budget import Budget, has_limits, largest_radius, names_in, require_budget
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.fitting import later_rows, options
from blunt.budgets.fitting.actions import fit_actions
from blunt.budgets.fitting.columns import refuse
from blunt.budgets.fitting.prices import fit_choices, fit_prices
from blunt.budgets.fitting.rules import parse_rules, require_mostly_kept
from blunt.budgets.fitting.scale import fit_units
from blunt.budgets.priced import PricedBudget
from blunt.data.conversion import require_same_kinds
from blunt.data.dataset import Dataset, shape_and_names, to_dataset
from blunt.data.memory import reserving
from blunt.data.schema import TableSchema
from blunt.data.sparse import can_stay_sparse, sparse_dataset
from blunt.data.structure import structured

_SPARSE_COPIES = 12  # an estimate, in float64 for each cell that is stored


@contextmanager
def fitted_within(
    execution: Execution,
    budget: Budget,
    X: Any,
    y: Any,
    weight: Any,
    copies: float = 0,
    sparsely: bool = False,
) -> Iterator[FittedBudget]:
    """For a call that has limits, and that makes so many float64 `copies` of plain rows."""
    shape, names = shape_and_names(X)
    is_here = execution.client is None and execution.device is None
    if sparsely and is_here and issparse(X) and _moves_alike(budget) and can_stay_sparse(X):
        require_size(*shape)  # a proof's hash and its checker still read every cell
        stored_shape = (shape[0], X.nnz // shape[0] + 1)
        with reserving(execution, X, stored_shape, _SPARSE_COPIES).applied():
            yield fit_to(budget, sparse_dataset(X, y, weight)).hiding_free()
        return
    if has_limits(require_budget(budget)) or names:
        copies = 3 * copies + 2
    with reserving(execution, X, shape, copies).applied():
        yield fit_budget(budget, X, y, weight)


def _moves_alike(budget: Budget) -> bool:
    """Whether it is an l2 or l0 budget that says nothing of single columns."""
    if require_budget(budget).norm not in ("l2", "l0") or budget.scale == "std":
        return False
    if budget.norm == "l0" and largest_radius(budget) < 1:
        return False
    return not has_limits(replace(budget, norm="l2", movers=None))


def fit_budget(
    budget: Budget,
    X: Any,
    y: Any,
    weight: Any = None,
    *,
    for_model: bool = False,
    min_classes: int = 2,
) -> FittedBudget:
    """The attacker on these rows. Unless it is `for_model`, its free columns are hidden.

    A budget that was fitted before keeps its attacker. Rows for a model are converted to the kinds
    of column that it knows. Other rows are refused, since a proof is checked against them as given.
    """
    if for_model:
        X = later_rows.converted_rows(require_budget(budget), X)
    fitted = fit_to(budget, dataset_for(budget, X, y, weight, for_model, min_classes))
    return fitted if for_model else fitted.hiding_free()


def dataset_for(
    budget: Budget,
    X: Any,
    y: Any,
    weight: Any,
    for_model: bool = False,
    min_classes: int = 2,
    allow_nan: bool = False,
) -> Dataset:
    """A free column is read only if it has to be, so that it may hold anything."""
    skipped = {"ignore": names_in(require_budget(budget), "ignore")}
    is_tied = budget.one_hot or budget.derived or budget.rules
    if not (for_model or budget.bounds or budget.integer or is_tied):
        skipped["free"] = names_in(budget, "free")
    data = to_dataset(X, y, weight, skipped, min_classes, allow_nan or for_model)
    ignored = later_rows.ignored_in(budget, data.container)
    one_hot = dict(budget.one_hot or {})
    derived = dict(budget.derived or {})
    schema = later_rows.schema_for(budget, data.container)
    if schema is None:
        return structured(data, one_hot, derived, ignored)
    require_same_kinds(data.container, schema, data.skipped)
    data = later_rows.with_blanks(budget, data, schema)
    data = later_rows.with_known_values(budget, data, schema)
    data = structured(data, one_hot, derived, ignored, schema.spreads)
    return later_rows.with_empty_groups(data, schema)


def fit_to(budget: Budget, data: Dataset) -> FittedBudget:
    earlier = later_rows.schema_for(budget, data.container)
    budget = later_rows.in_order_of(budget, data)
    lists = options.column_lists(budget, data)
    radius = largest_radius(budget)
    unmoved = lists.frozen | lists.free | lists.ignore | data.implied
    radius_shares = options.radius_shares(budget, data, lists)
    moving = radius_shares.any(axis=0) & ~(unmoved | data.text)
    rules = parse_rules(budget, data, lists.ignore)

    rows_as_read = data
    is_priced = budget.norm in ("l0", "cost")
    prices: dict[str, Any] = {}
    if is_priced:
        price, fee = fit_prices(budget, data, lists, unmoved)
        moving &= np.isfinite(fee)
        data, choices = fit_choices(budget, data, is_paid=np.isfinite(fee))
        prices = {"price": price, "fee": fee, "choices": choices}
    if radius:
        refuse(data, lists.relative & ~moving, "is in relative but has no radius; give one")

    data, actions, action_levels = fit_actions(budget, data, lists)
    own_numbers = moving | (lists.free & ~data.text)
    changing_numbers = own_numbers | (columns_of(actions, len(moving)).any(axis=0) & ~data.text)
    integer = own_numbers if budget.integer is True else lists.integer & changing_numbers
    options.require_whole(data, integer, actions)

    schema = _schema_of(budget, rows_as_read, lists, earlier)
    fitted = (PricedBudget if is_priced else FittedBudget)(
        given=budget,
        schema=schema,
        data=data,
        norm_name=budget.norm,
        radius=radius,
        units=fit_units(budget, data, lists.free),
        radius_shares=np.where(moving, radius_shares, 0.0),
        frozen=lists.frozen,
        free=lists.free,
        ignore=lists.ignore,
        increase_only=lists.increase_only,
        decrease_only=lists.decrease_only,
        relative=lists.relative,
        integer=integer,
        bounds=options.bounds(budget, data, changing_numbers),
        movers=options.movers(budget, data, lists.free, schema.classes),
        is_plain=not (has_limits(budget) or data.text.any() or data.has_missing.any()),
        rules=rules,
        actions=actions,
        action_levels=action_levels,
        **prices,
    )
    require_mostly_kept(fitted, accepted=earlier.rules if earlier else [])
    return fitted


def _schema_of(
    budget: Budget, data: Dataset, lists: options.ColumnLists, earlier: TableSchema | None
) -> TableSchema:
    changeable = later_rows.changeable_columns(budget, data)
    schema = TableSchema.of(data, lists.ignore, changeable, list(budget.rules))
    if (unread := data.skipped & ~lists.ignore).any():
        schema = schema.with_unread(data.container, unread)
    return schema if earlier is None else schema.including(earlier)
