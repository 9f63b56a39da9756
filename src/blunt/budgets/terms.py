"""A budget's limits as a proof records them, and the way back to a `Budget`.

These "terms" are plain lists that give columns by position, so that they can be stored as JSON.
"""

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from blunt._types import Flags, Floats
from blunt.budgets.budget import COLUMN_LISTS, Budget
from blunt.data.dataset import Dataset

if TYPE_CHECKING:  # checking a proof must not load the compiler
    from blunt.budgets.limits import MoveLimits, PricedLimits

Terms = dict[str, Any]


def terms_of(limits: "MoveLimits") -> Terms | None:
    """The terms of these limits, or None if every cell of every row moves alike."""
    if limits.is_plain:
        return None
    data = limits.data
    terms: Terms = {name: _positions(getattr(limits, name)) for name in COLUMN_LISTS}
    terms["text"] = _positions(data.text)
    # "share" is each column's share of the radius in the direction where it moves further, and
    # "sides" is the part of that share which it has downwards and upwards.
    share = limits.radius_shares.max(axis=0)
    divisor = np.where(limits.moving, share, 1)
    sides = np.where(limits.moving, limits.radius_shares / divisor, 1.0)
    terms["share"] = share.tolist()
    # A class that does not move is given by its first row, since a proof does not hold the labels.
    terms["staying"] = [int(np.argmax(data.codes == code)) for code in _positions(~limits.movers)]
    terms["low"] = _finite_or_none(limits.bounds[0])
    terms["high"] = _finite_or_none(limits.bounds[1])
    if limits.relative.any():
        terms["relative"] = _positions(limits.relative)
    if (sides != 1).any():
        terms["sides"] = sides.tolist()
    if data.structure and data.structure.groups:
        groups = data.structure.groups.values()
        terms["one_hot"] = [[group.name, group.members.tolist()] for group in groups]
    if data.structure and data.structure.derived:
        formulas = data.structure.derived.items()
        terms["derived"] = [[column, formula.text] for column, formula in formulas]
    if limits.rules:
        terms["rules"] = [rule.text for rule in limits.rules]
    if limits.actions:
        terms["actions"] = [[action.name, action.fee, action.changes] for action in limits.actions]
    if limits.norm_name == "cost":
        terms |= _price_terms(cast("PricedLimits", limits))
    return terms


def _price_terms(limits: "PricedLimits") -> Terms:
    """The terms that only `cost` has. None stands for a change that is forbidden."""
    can_change = np.isfinite(limits.fees)
    return {
        "price": [_finite_or_none(prices) for prices in limits.prices],
        "fee": _finite_or_none(limits.fees),
        "choices": [[k, codes.tolist()] for k, codes in limits.choices.items() if can_change[k]],
    }


def _positions(mask: Flags) -> list[int]:
    return [int(position) for position in np.flatnonzero(mask)]


def _finite_or_none(numbers: Floats) -> list[float | None]:
    return [None if np.isinf(number) else number for number in numbers.tolist()]


def budget_from_terms(
    radius: float, norm: Any, scale: Any, terms: Terms | None, data: Dataset
) -> Budget:
    """The budget that these terms state, for rows with the names, labels and levels of `data`."""
    if terms is None:
        return Budget(radius, norm=norm, scale=scale)
    own_names = data.names or list(range(len(terms["share"])))
    names = data.option_names or own_names
    options: dict[str, Any] = {
        option: [names[k] for k in sorted(columns)]
        for option, columns in _column_lists(terms).items()
    }
    options["one_hot"] = {
        group: [own_names[k] for k in members] for group, members in terms.get("one_hot", [])
    }
    options["derived"] = {names[k]: text for k, text in terms.get("derived", [])}
    options["rules"] = terms.get("rules", [])
    options["actions"] = {
        name: {
            "fee": fee,
            "set": {names[k]: value for k, value in changes["set"]},
            "add": {names[k]: amount for k, amount in changes["add"]},
            "blank": [names[k] for k in changes["blank"]],
        }
        for name, fee, changes in terms.get("actions", [])
    }
    if terms["staying"]:
        moving_codes = np.setdiff1d(data.codes, data.codes[terms["staying"]])
        options["movers"] = [data.classes[code] for code in moving_codes]
    if any(end is not None for end in terms["low"] + terms["high"]):
        options["bounds"] = (terms["low"], terms["high"])
    if norm == "cost":
        options |= _price_options(terms, names, data)
    return Budget(_radii(radius, terms, names), norm=norm, scale=scale, **options)


def _outside_the_norm(terms: Terms) -> set[int]:
    """The columns that take no radius and cannot be frozen: free, ignored and implied ones."""
    in_groups = {k for _, members in terms.get("one_hot", []) for k in members[1:]}
    derived = {k for k, _ in terms.get("derived", [])}
    return {*terms["free"], *terms["ignore"], *in_groups, *derived}


def _set_by_actions(terms: Terms) -> set[int]:
    columns: set[int] = set()
    for _, _, changes in terms.get("actions", []):
        columns.update(changes["blank"], (k for k, _ in changes["set"] + changes["add"]))
    return columns


def _without_share(terms: Terms) -> set[int]:
    """The columns whose share of the radius is 0."""
    return {k for k, share in enumerate(terms["share"]) if share == 0}


def _column_lists(terms: Terms) -> dict[str, set[int]]:
    """The positions for each option that lists columns. A number that cannot change is frozen."""
    exempt = _outside_the_norm(terms) | _set_by_actions(terms) | set(terms["text"])
    frozen = set(terms["frozen"]) | (_without_share(terms) - exempt)
    lists = {name: set(terms.get(name, [])) - frozen for name in (*COLUMN_LISTS, "relative")}
    return lists | {"frozen": frozen}


def _radii(radius: float, terms: Terms, names: list[Any]) -> Any:
    """The `radius` argument: one number if that is enough, or else an entry for each column."""
    shares = np.array(terms["share"], dtype=np.float64)
    shares[list(_outside_the_norm(terms) | set(terms["text"]))] = 0
    if "sides" in terms:
        down, up = radius * shares * terms["sides"]
        return {names[k]: (down[k], up[k]) for k in np.flatnonzero(shares)}
    return radius if np.isin(shares, (0, 1)).all() else radius * shares


def _price_options(terms: Terms, names: list[Any], data: Dataset) -> dict[str, Any]:
    """The `fee`, `price` and `choices` arguments of a `Budget` under `cost`."""
    choices = dict(terms.get("choices", []))
    # A column with no fee cannot change, and neither can one with an empty list of choices.
    paid = [k for k, fee in enumerate(terms["fee"]) if fee is not None and choices.get(k) != []]
    if not paid and "actions" not in terms:
        # Nothing can change, but a budget has to price something.
        frozen = {*terms["text"], *terms["frozen"], *_without_share(terms)} - _outside_the_norm(
            terms
        )
        return {"fee": 0, "frozen": [names[k] for k in sorted(frozen)]}
    down, up = terms["price"]
    return {
        "fee": {names[k]: terms["fee"][k] for k in paid},
        "price": {names[k]: (down[k], up[k]) for k in paid if k not in terms["text"]},
        "choices": {
            names[k]: [data.levels[k][code] for code in choices[k]] for k in paid if k in choices
        },
    }
