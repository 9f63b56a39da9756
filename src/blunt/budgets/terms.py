"""The way back to a `Budget` from limits by position, as a proof records them."""

from typing import Any

import numpy as np

from blunt.budgets.budget import COLUMN_LISTS, Budget
from blunt.data.dataset import Dataset


def budget_from_terms(
    radius: float, norm: Any, scale: Any, terms: dict[str, Any] | None, data: Dataset
) -> Budget:
    """For rows with the names, labels and levels of `data`."""
    if terms is None:
        return Budget(radius, norm=norm, scale=scale)
    width, own_names = len(terms["share"]), data.names or range(len(terms["share"]))
    names, groups = data.option_names or own_names, terms.get("one_hot", [])
    implied = {k for _, members in groups for k in members[1:]}
    implied |= {k for k, _ in terms.get("derived", [])}
    lists = {name: set(terms.get(name, [])) for name in (*COLUMN_LISTS, "relative")}
    others = lists["free"] | lists["ignore"] | set(terms["text"]) | implied
    still = lists["frozen"] | {k for k, share in enumerate(terms["share"]) if share == 0} - others
    lists = {name: listed - still for name, listed in lists.items()} | {"frozen": still}
    options: dict[str, Any] = {
        name: [names[k] for k in sorted(listed)] for name, listed in lists.items()
    }
    options["one_hot"] = {name: [own_names[k] for k in members] for name, members in groups}
    options["derived"] = {names[k]: text for k, text in terms.get("derived", [])}
    if terms["staying"]:
        moving = np.setdiff1d(data.codes, data.codes[terms["staying"]])
        options["movers"] = [data.classes[code] for code in moving]
    if any(end is not None for end in terms["low"] + terms["high"]):
        options["bounds"] = terms["low"], terms["high"]
    if norm == "cost":
        options |= _prices(terms, names, data)
    shares = np.array([share * (k not in others) for k, share in enumerate(terms["share"])])
    radii: Any = radius * shares if (shares % 1).any() else radius
    if "sides" in terms:
        ways = radius * shares * terms["sides"]
        radii = {names[k]: tuple(ways[:, k]) for k in range(width) if shares[k]}
    return Budget(radii, norm=norm, scale=scale, **options)


def _prices(terms: dict[str, Any], names: Any, data: Dataset) -> dict[str, Any]:
    choices, text = dict(terms.get("choices", [])), set(terms["text"])
    paid = [k for k, fee in enumerate(terms["fee"]) if fee is not None and choices.get(k, True)]
    if not paid:  # nothing can change, and a budget has to price something
        return {"fee": 0, "frozen": _all_seen(terms, names)}
    return {
        "fee": {names[k]: terms["fee"][k] for k in paid},
        "price": {names[k]: [way[k] for way in terms["price"]] for k in paid if k not in text},
        "choices": {
            names[k]: [data.levels[k][code] for code in choices[k]] for k in paid if k in choices
        },
    }


def _all_seen(terms: dict[str, Any], names: Any) -> list[Any]:
    columns = {*terms["text"], *terms["frozen"], *np.flatnonzero(np.equal(terms["share"], 0))}
    columns -= {*terms["free"], *terms["ignore"], *(k for k, _ in terms.get("derived", []))}
    columns -= {k for _, members in terms.get("one_hot", []) for k in members[1:]}
    return [names[k] for k in sorted(columns)]
