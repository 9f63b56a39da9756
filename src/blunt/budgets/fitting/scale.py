"""The unit of each column."""

import numpy as np

from blunt._messages import warn
from blunt._names import about_columns
from blunt._types import Flags, Floats
from blunt.budgets.budget import Budget
from blunt.budgets.fitting.columns import named_in, per_column
from blunt.data.dataset import Dataset
from blunt.errors import InputWarning

# Squared distances have to fit in a float64.
_WIDEST = 1e150
_NARROWEST = 1e-150


def fit_units(budget: Budget, data: Dataset, free: Flags) -> Floats:
    """The unit of each column under the budget's `scale`.

    Text always has the unit 1. Under "range" and "std", so do constant and free columns.
    """
    low, high = data.extent
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        varies = (high > low) & ~data.text & ~free
        spans = np.where(varies, high - low, 0)
        units: Floats = np.where(varies, spans, 1.0)
        if budget.scale is None:
            units = np.ones_like(spans)
        elif budget.scale == "std":
            # The values are first mapped to [0, 1], so that their squares cannot overflow.
            units[varies] *= np.nanstd(((data.points - low) / units)[:, varies], axis=0)
        elif budget.scale != "range":
            units = _given_units(budget, data)
        widths = spans * (1 / units)
    widest = int(np.argmax(widths))
    if varies.any() and not _NARROWEST <= widths[widest] <= _WIDEST:
        raise ValueError(
            f"the widest column, {data.title(widest)}, spans {widths[widest]:.3g} units, outside "
            f"the limits {_NARROWEST:g} to {_WIDEST:g}; change its units, or scale by range"
        )
    return units


def _given_units(budget: Budget, data: Dataset) -> Floats:
    """The units from a list or a mapping. A mapping that scales text gives a warning."""
    units = per_column(budget.scale, "scale", data, 1.0)
    unused = named_in(budget.scale, "scale", data) & data.text & (units != 1)
    if unused.any():
        said = about_columns(data.names_of(unused), singular="is text", plural="are text")
        warn(
            f"{said}, whose values are always 1 apart, so a scale has no effect. "
            "Leave text out of scale.",
            InputWarning,
        )
    return np.where(data.text, 1.0, units)
