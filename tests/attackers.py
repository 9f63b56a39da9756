"""Budgets mixed at random on small grids, with every allowed point listed.

The oracle shares no code with the product. For a long run: python tests/attackers.py FIRST LAST
"""

import collections
import itertools
import sys
import tempfile
import warnings
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np
import ot
import pandas as pd
import polars as pl
from lightgbm import LGBMClassifier
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import blunt

# A row is (a, b, t, g): two whole numbers, a text, and which dummy is set.
RANGES, WORDS, DUMMIES = {"a": (-2, 5), "b": (1, 4)}, ["x", "y", "z", "w"], ["g_0", "g_1", "g_2"]
FORMULAS = {
    "a / b": lambda a, b, g: a / b,
    "abs(a - 2 * b) + g_1": lambda a, b, g: abs(a - 2 * b) + (g == 1),
    "greatest(a, b)": lambda a, b, g: max(a, b),
}


@dataclass
class Case:
    rows: list
    y: np.ndarray
    options: dict
    radius: object
    formula: str | None
    dummy_type: object
    library: str

    @property
    def budget(self):
        derived = self.formula and {"d": self.formula}
        fixed = {"bounds": RANGES, "integer": ["a", "b"], "one_hot": {"g": DUMMIES}}
        return blunt.Budget(self.radius, derived=derived, **fixed, **self.options)

    def frame(self, rows):
        a, b, t, g = zip(*rows, strict=True)
        cells = {"a": np.array(a), "b": np.array(b, dtype=float), "t": list(t)}
        cells |= {name: np.equal(g, k).astype(self.dummy_type) for k, name in enumerate(DUMMIES)}
        if self.formula:
            cells["d"] = np.array(list(map(FORMULAS[self.formula], a, cells["b"], g)), dtype=float)
        return (
            pd.DataFrame(cells)
            if self.library == "pandas"
            else pl.DataFrame(cells, nan_to_null=True)
        )

    def read(self, frame):
        """The rows of a frame, once it is seen to keep its group and its formula."""
        dummies = np.column_stack([frame[name].to_numpy() for name in DUMMIES]).astype(int)
        assert dummies.sum(axis=1).max() <= 1
        g = np.where(dummies.any(axis=1), dummies.argmax(axis=1), 3).tolist()
        b = [None if v is None or v != v else v for v in frame["b"].to_list()]
        rows = list(zip(frame["a"].to_list(), b, frame["t"].to_list(), g, strict=True))
        if self.formula:
            np.testing.assert_allclose(frame["d"].to_numpy(), self.frame(rows)["d"].to_numpy())
        return rows

    def allowed(self, k, words=WORDS):
        row, movers = self.rows[k], self.options.get("movers", [0, 1])
        if self.y[k] not in movers:
            return {row}
        groups = range(3 + any(each[3] == 3 for each in self.rows))
        numbers = range(-2, 6), [None] if row[1] is None else range(1, 5)
        grid = itertools.product(*numbers, words, groups)
        return {point for point in grid if self._fits(row, point)}

    def _fits(self, row, point):
        options, spent = self.options, 0
        for name, old, new in zip("abtg", row, point, strict=True):
            if old == new or name in options.get("free", ()):
                continue
            if name in options.get("frozen", ()):
                return False
            way = None if name in "tg" else int(new > old)
            if options["norm"] == "l0":
                spent += 1
            elif options["norm"] == "linf":
                step = Fraction(str(self.radius.get(name, (0, 0))[way or 0]))
                if way is None or abs(new - old) > step * (
                    abs(old) if name in options["relative"] else 1
                ):
                    return False
            else:
                price, spelt = (
                    options["price"].get(name),
                    new if name != "g" else [*DUMMIES, None][new],
                )
                if (price is None and name not in options["fee"]) or (price and price[way] is None):
                    return False
                if spelt not in options["choices"].get(name, [spelt]):
                    return False
                spent += Fraction(str(options["fee"].get(name, 0)))
                spent += Fraction(str(price[way])) * abs(new - old) if price else 0
        return options["norm"] == "linf" or spent <= Fraction(str(self.radius))


def case_of(seed):
    rng = np.random.default_rng(seed)

    def pick(*values):
        return values[rng.integers(len(values))]

    def some(names, share):
        return [name for name in names if rng.random() < share]

    formula, missing, none = pick(None, None, None, *FORMULAS), pick(0, 0, 0.15), pick(3, 4)
    missing *= formula is None
    size = pick(16, 24)
    rows = [
        (
            int(rng.integers(-2, 6)),
            None if rng.random() < missing else int(rng.integers(1, 5)),
            pick(*WORDS[:3]),
            int(rng.integers(none)),
        )
        for _ in range(size)
    ]
    score = [a + (b or 2) + 2 * (t == "y") - 2 * (g == 1) for a, b, t, g in rows] + rng.normal(
        size=size
    )
    y = 1 * (np.argsort(np.argsort(score)) >= size // 2)
    options = {"norm": pick("l0", "cost", "linf"), "free": some("atg", 0.15)}
    open_columns = [name for name in "abtg" if name not in options["free"]]
    if movers := pick(None, [0], [1]) or pick(None, [1]):
        options["movers"] = movers
    if options["norm"] == "l0":
        radius, options["frozen"] = pick(0, 1, 1, 2), some(open_columns, 0.2)
    elif options["norm"] == "linf":
        numbers = [name for name in "ab" if name in open_columns]
        options["relative"] = some(numbers, 0.5)
        steps = {True: (0, 0.3, 0.5, 1, 1.5), False: (0, 1, 1.5, 2)}
        radius = {
            name: (pick(*(ways := steps[name in options["relative"]])), pick(*ways[1:]))
            for name in numbers
        }
        radius = {name: ways[:: pick(1, -1)] for name, ways in radius.items()}
    else:
        radius = pick(0, 0.3, 1, 2.5, 4)
        options["fee"] = {name: pick(0, 0.1, 1, 2) for name in some(open_columns, 0.7) or ["b"]}
        priced = some([name for name in "ab" if name in open_columns], 0.7)
        options["price"] = {
            name: (pick(None, 0, 0.1, 1), pick(None, 0.1, 0.5, 1)) for name in priced
        }
        lists = {"t": some(WORDS, 0.5) or ["w"], "g": some(DUMMIES, 0.5) or ["g_1"]}
        options["choices"] = {
            name: lists[name] for name in some("tg", 0.6) if name in options["fee"]
        }
    return Case(
        rows, y, options, radius, formula, pick(int, bool, np.float32), pick("pandas", "polars")
    )


def check_floor(case):
    """The error that no model beats is a largest matching of the rows that can meet."""
    X, y, budget = case.frame(case.rows), case.y, case.budget
    reach = [case.allowed(k) for k in range(len(y))]
    meets = [[bool(reach[i] & reach[j]) for j in np.flatnonzero(y)] for i in np.flatnonzero(1 - y)]
    matched = (maximum_bipartite_matching(csr_array(meets)) >= 0).sum() / len(y)
    found = blunt.floor(X, y, budget, loss="zero-one", tol=1e-6)
    assert matched - 1e-6 <= found.lower <= matched + 1e-12, (found.lower, matched)
    with tempfile.TemporaryDirectory() as folder:
        found.save(Path(folder) / "proof.npz")
        claim = blunt.verify(Path(folder) / "proof.npz", X, y)
    assert abs(blunt.floor(X, y, claim.budget, loss="zero-one", tol=1e-6).lower - matched) < 2e-6
    return matched


def check_attack(case, adversary):
    X, y = case.frame(case.rows), case.y
    moved = blunt.attack(X, y, case.budget, adversary=adversary)
    for source, row in zip(moved.source, case.read(moved.X), strict=True):
        assert row in case.allowed(source), (case.rows[source], row)
    return moved


def least_cost(case):
    """W2² after the best attack, from the nearest two allowed points of each pair of rows."""

    def squared(p, q):
        apart = [
            (x != z) if name in "tg" or None in (x, z) else (x - z) ** 2
            for name, x, z in zip("abtg", p, q, strict=True)
            if name not in case.options["free"]
        ]
        return sum(apart)

    def near(k, other):  # no other value brings them nearer
        cells = [(x, z) for x, z in zip(case.rows[k], case.rows[other], strict=True)]
        return reach[k] & set(itertools.product(*cells))

    reach = [case.allowed(k) for k in range(len(case.y))]
    cost = [
        [min(squared(p, q) for p in near(i, j) for q in near(j, i)) for j in np.flatnonzero(case.y)]
        for i in np.flatnonzero(1 - case.y)
    ]
    return ot.emd2([], [], np.array(cost, dtype=float))


def model_for(case, kind, X):
    numbers = [name for name in X.columns if name != "t"]
    columns = make_column_transformer(
        (OneHotEncoder(categories=[WORDS], handle_unknown="ignore", sparse_output=False), ["t"]),
        (SimpleImputer(), ["b"]),
        ("passthrough", [name for name in numbers if name != "b"]),
    )
    learner = {
        "linear": LogisticRegression(),
        "forest": RandomForestClassifier(5, max_depth=4, random_state=0),
        "boosted": LGBMClassifier(
            n_estimators=8, min_child_samples=1, min_data_in_bin=1, verbose=-1, n_jobs=1
        ),
    }[kind]
    return make_pipeline(columns, learner).fit(X, case.y)


def check_score(case, kind, scoring="accuracy", **options):
    X, y = case.frame(case.rows), case.y
    model = model_for(case, kind, X)
    words = [*WORDS, "(a new value)"]
    reach = [list(case.allowed(k, words)) for k in range(len(y))]
    owner, points = (
        np.repeat(np.arange(len(y)), list(map(len, reach))),
        case.frame([*itertools.chain(*reach)]),
    )
    if scoring == "accuracy":
        each = 1.0 * (model.predict(points) == y[owner])
    else:
        each = -((model.predict_proba(points)[:, 1] - y[owner]) ** 2)
    truth = pd.Series(each).groupby(owner).min().mean()
    result = blunt.robust_score(model, X, y, case.budget, scoring=scoring, queries=300, **options)
    for k, row in enumerate(case.read(result.X)):
        assert row in reach[k], (case.rows[k], row)
    assert result.score >= truth - 1e-7, (result.score, truth)
    assert result.certified is None or result.certified <= truth + 1e-7, (result.certified, truth)
    assert result.ceiling is None or result.ceiling >= truth - 1e-7
    if not options:
        assert result.certified is not None, result.reason
        assert result.exact or case.formula, result.reason
    return result, truth


def run(seed):
    case, kind = case_of(seed), ("linear", "forest", "boosted")[seed % 3]
    try:
        if case.options["norm"] != "cost" or "movers" in case.options:
            check_floor(case)
            check_attack(case, (blunt.Worst(), blunt.Mixup("random"), blunt.Monge())[seed % 3])
            moved = check_attack(case, blunt.Monge(split=True))
            if case.options["norm"] == "l0":
                assert abs(moved.cost - least_cost(case)) <= 1e-5 * moved.cost + 1e-12
        return check_score(case, kind, "neg_brier_score" if seed % 4 == 0 else "accuracy")
    except Exception as error:
        error.add_note(f"seed {seed}, {kind}: {case.budget}")
        raise


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    counts = collections.Counter()
    for seed in range(*map(int, sys.argv[1:])):
        try:
            result, truth = run(seed)
            counts[f"exact={result.exact}, reached={result.score <= truth + 1e-7}"] += 1
        except Exception as error:
            counts["failed"] += 1
            print(repr(error)[:300], *getattr(error, "__notes__", []), flush=True)
    print(dict(counts))
