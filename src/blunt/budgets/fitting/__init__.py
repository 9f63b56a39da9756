"""Fits a budget to the rows: resolves its names and scale, and refuses what has no sound answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import issparse

from blunt._names import column_mask
from blunt._runtime.execution import Execution
from blunt.budgets.actions import columns_of
from blunt.budgets.budget import Budget, has_limits, largest_radius, names_in, require_budget
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.fitting import options
from blunt.budgets.fitting.actions import fit_actions
from blunt.budgets.fitting.columns import refuse
from blunt.budgets.fitting.prices import fit_choices, fit_prices
from blunt.budgets.fitting.rules import parse_rules, require_mostly_kept
from blunt.budgets.fitting.scale import fit_units
from blunt.budgets.priced import PricedBudget
from blunt.data.dataset import Dataset, shape_and_names, to_dataset
from blunt.data.memory import reserving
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
    """The attacker on these rows. Unless it is `for_model`, its free columns are hidden."""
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
    ignored = column_mask(skipped["ignore"], "ignore", data.names, len(data.text))
    return structured(data, dict(budget.one_hot or {}), dict(budget.derived or {}), ignored)


def fit_to(budget: Budget, data: Dataset) -> FittedBudget:
    lists = options.column_lists(budget, data)
    radius = largest_radius(budget)
    unmoved = lists.frozen | lists.free | lists.ignore | data.implied
    radius_shares = options.radius_shares(budget, data, lists)
    share = np.where(unmoved | data.text, 0.0, radius_shares.max(axis=0))
    rules = parse_rules(budget, data, lists.ignore)

    is_priced = budget.norm in ("l0", "cost")
    prices: dict[str, Any] = {}
    if is_priced:
        price, fee = fit_prices(budget, data, lists, unmoved)
        share[np.isinf(fee)] = 0
        data, choices = fit_choices(budget, data, is_paid=np.isfinite(fee))
        prices = {"price": price, "fee": fee, "choices": choices}
    if radius:
        refuse(data, lists.relative & (share == 0), "is in relative but has no radius; give one")

    data, actions, action_levels = fit_actions(budget, data, lists)
    own_numbers = (share > 0) | (lists.free & ~data.text)
    changing_numbers = own_numbers | (columns_of(actions, len(share)).any(axis=0) & ~data.text)
    integer = own_numbers if budget.integer is True else lists.integer & changing_numbers
    options.require_whole(data, integer, actions)

    fitted = (PricedBudget if is_priced else FittedBudget)(
        given=budget,
        data=data,
        norm_name=budget.norm,
        radius=radius,
        units=fit_units(budget, data, lists.free),
        share=share,
        sides=np.divide(radius_shares, share, out=np.ones_like(radius_shares), where=share > 0),
        frozen=lists.frozen,
        free=lists.free,
        ignore=lists.ignore,
        increase_only=lists.increase_only,
        decrease_only=lists.decrease_only,
        relative=lists.relative,
        integer=integer,
        bounds=options.bounds(budget, data, changing_numbers),
        movers=options.movers(budget, data, lists.free),
        is_plain=not (has_limits(budget) or data.text.any() or data.has_missing.any()),
        rules=rules,
        actions=actions,
        action_levels=action_levels,
        **prices,
    )
    require_mostly_kept(fitted)
    return fitted
