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

_SPARSE_COPIES = 12  # about how many float64 values a call needs for each stored sparse cell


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
    """Fit the budget, and apply a call's limits on time and memory while the block runs.

    Args:
        execution: The call's limits.
        budget: The budget to fit. Its free columns are hidden, as transport and the floor need.
        X: The rows.
        y: Their labels.
        weight: Their weights, or None.
        copies: How many float64 copies of the rows the caller makes. That memory is set aside, and
            more if the rows have named columns or the budget has limits.
        sparsely: Whether the caller can work on rows that stay sparse.
    """
    shape, names = shape_and_names(X)
    on_threads = execution.client is None and execution.device is None
    if sparsely and on_threads and issparse(X) and _moves_alike(budget) and can_stay_sparse(X):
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
    """Whether the budget is l2 or l0, and has no option that singles out some columns."""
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
    """Read the rows, and fit the budget to them.

    With `for_model`, the result is for attacking a model. Otherwise it is for transport or a floor,
    and its free columns are hidden.

    A budget that was fitted before keeps its attacker. If a column now has another kind, rows for a
    model are converted. Other rows are refused, since a proof is checked against them as given.
    """
    if for_model:
        X = later_rows.converted_rows(require_budget(budget), X)
    data = dataset_for(budget, X, y, weight, for_model=for_model, min_classes=min_classes)
    fitted = fit_to(budget, data)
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
    """The rows as a `Dataset`, with the budget's one-hot groups and derived columns folded away.

    If the budget was fitted before, the result also allows the values and blanks that it saw then.
    """
    skipped = {"ignore": names_in(require_budget(budget), "ignore")}
    is_tied = budget.one_hot or budget.derived or budget.rules
    # A free column is read only if it has to be, so that otherwise it may hold anything.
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
    """The budget, with each option checked against these rows and resolved to arrays."""
    earlier = later_rows.schema_for(budget, data.container)
    budget = later_rows.in_order_of(budget, data)
    lists = options.column_lists(budget, data)
    radius = largest_radius(budget)
    unmoved = lists.frozen | lists.free | lists.ignore | data.implied
    radius_shares = options.radius_shares(budget, data, lists)
    moving = radius_shares.any(axis=0) & ~(unmoved | data.text)  # the numbers that the norm moves
    rules = parse_rules(budget, data, lists.ignore)

    rows_as_read = data  # before choices and actions add levels to it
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
    set_by_actions = columns_of(actions, len(moving)).any(axis=0)
    changing_numbers = own_numbers | (set_by_actions & ~data.text)
    integer = own_numbers if budget.integer is True else lists.integer & changing_numbers
    options.require_whole(data, integer, actions)

    schema = _schema_of(budget, rows_as_read, lists, earlier)
    fitted_type = PricedBudget if is_priced else FittedBudget
    fitted = fitted_type(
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
    """What each column can hold, in these rows and in those of any earlier fit."""
    changeable = later_rows.changeable_columns(budget, data)
    schema = TableSchema.of(data, lists.ignore, changeable, list(budget.rules))
    if (unread := data.skipped & ~lists.ignore).any():
        schema = schema.with_unread(data.container, unread)
    return schema if earlier is None else schema.including(earlier)
