"""Rules, actions and formulas mixed at random, against a list of every point of a small grid.

    python tests/tied.py FIRST LAST

runs those cases, and prints each one that fails. Consecutive cases share a fitted model,
and force each solver in turn.
The oracle shares no code with the product: each piece of SQL has a Python twin beside it.
"""

import collections
import contextlib
import functools
import itertools
import re
import sys
import warnings
from dataclasses import dataclass
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn import ensemble, linear_model, tree
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import blunt

CASES_PER_MODEL = 25
ROWS = 20  # one of them may break a rule, which is the most that a budget accepts
SLACK = 1e-9

# A row has the numbers a, b and c, the text t, and g, which says which of three dummies is set.
# Only c can be missing, and only a can be real. The columns d and e are derived.
BOUNDS = {"a": (-2, 4), "b": (0, 3), "c": (0, 3)}
WORDS = ["x", "y", "z"]
NEW_WORD = "(a new value)"
DUMMIES = ["g_0", "g_1", "g_2"]
ARRAY_COLUMNS = ["a", "b", "c", *DUMMIES, "d", "e"]
INPUTS = "abctg"
REAL_STEP = 1 / 16


def blank_where(condition, values):
    return np.where(condition, np.nan, values)


FIRST_FORMULAS = {
    "a / (b + 1)": lambda p: p.a / (p.b + 1),
    "a / NULLIF(b, 0)": lambda p: p.a / blank_where(p.b == 0, p.b),
    "LN(a + 3)": lambda p: np.log(p.a + 3),
    "a * a - 2 * a": lambda p: p.a * p.a - 2 * p.a,
    "(a - c) / 3": lambda p: (p.a - p.c) / 3,
    "ABS(a - 2 * b) + g_1": lambda p: abs(p.a - 2 * p.b) + (p.g == 1),
    "GREATEST(a, c)": lambda p: np.fmax(p.a, p.c),
    "COALESCE(c, -1) * b": lambda p: np.nan_to_num(p.c, nan=-1) * p.b,
    "CASE WHEN t = 'y' THEN b ELSE -a END": lambda p: np.where(p.t == "y", p.b, -p.a),
    "CASE WHEN a > 0 THEN SQRT(a) END": lambda p: np.sqrt(blank_where(p.a <= 0, p.a)),
    "FLOOR(a / 3) + b % 2": lambda p: np.floor(p.a / 3) + p.b % 2,
    "CAST(a AS INT) + c": lambda p: np.trunc(p.a) + p.c,
}
SECOND_FORMULAS = {
    "2 * d + 1": lambda p: 2 * p.d + 1,
    "d - b": lambda p: p.d - p.b,
    "COALESCE(d, 5)": lambda p: np.nan_to_num(p.d, nan=5),
    "LEAST(d, c)": lambda p: np.fmin(p.d, p.c),
    "b / (c + 1)": lambda p: p.b / (p.c + 1),
    "NULLIF(b, c)": lambda p: blank_where(p.b == p.c, p.b),
}
# Each twin says where the rule is broken. A comparison with NaN is false, so NULL passes.
RULES = {
    "b <= c": lambda p: p.b > p.c,
    "a <= b + 1": lambda p: p.a > p.b + 1,
    "a + b + c < 6": lambda p: p.a + p.b + p.c >= 6,
    "b <> 2": lambda p: p.b == 2,
    "a NOT BETWEEN 0 AND 1": lambda p: (p.a >= 0) & (p.a <= 1),
    "b = 0 OR a > 0": lambda p: (p.b != 0) & (p.a <= 0),
    "(b + c) % 2 = 0": lambda p: (p.b + p.c) % 2 == 1,
    "a * b <= 4": lambda p: p.a * p.b > 4,
    "c IS NOT NULL OR b > 1": lambda p: np.isnan(p.c) & (p.b <= 1),
    "t <> 'y' OR a >= 1": lambda p: (p.t == "y") & (p.a < 1),
    "t IN ('x', 'z') OR g_0 = 0": lambda p: ~np.isin(p.t, ["x", "z"]) & (p.g == 0),
    "NOT (g_2 = 1 AND c > 1)": lambda p: (p.g == 2) & (p.c > 1),
    "CASE WHEN t = 'x' THEN b ELSE c END >= 1": lambda p: np.where(p.t == "x", p.b, p.c) < 1,
}
RULES_ON_DERIVED = {
    "d <= 1.3": lambda p: p.d > 1.3,
    "d > b - 1.7": lambda p: p.d <= p.b - 1.7,
    "d IS NOT NULL": lambda p: np.isnan(p.d),
}
EFFECTS = [
    {"set": {"a": 4}},
    {"set": {"b": 0, "c": 3}},
    {"add": {"a": -2}},
    {"add": {"a": 1, "b": 1}},
    {"add": {"c": -1}, "set": {"t": "z"}},
    {"set": {"t": "y"}},
    {"blank": ["c"]},
    {"blank": ["c"], "add": {"b": -1}},
]

LEARNERS = {
    "lightgbm": lambda: LGBMClassifier(
        n_estimators=10, num_leaves=8, min_child_samples=3, learning_rate=0.4, n_jobs=1, verbose=-1
    ),
    "logistic": lambda: linear_model.LogisticRegression(max_iter=300),
    "xgboost": lambda: XGBClassifier(
        n_estimators=8, max_depth=3, n_jobs=1, enable_categorical=True
    ),
    "forest": lambda: ensemble.RandomForestClassifier(4, max_depth=5, random_state=0),
    "catboost": lambda: CatBoostClassifier(
        iterations=8,
        depth=3,
        learning_rate=0.5,
        thread_count=1,
        verbose=0,
        allow_writing_files=False,
    ),
    "ridge": lambda: linear_model.RidgeClassifier(),
    "hist": lambda: ensemble.HistGradientBoostingClassifier(
        max_iter=8, max_leaf_nodes=8, min_samples_leaf=3, learning_rate=0.4
    ),
    "tree": lambda: tree.DecisionTreeClassifier(max_depth=7, random_state=0),
    "boosting": lambda: ensemble.GradientBoostingClassifier(
        n_estimators=6, learning_rate=0.5, random_state=0
    ),
}
_BOXES = "blunt.evasion.descriptions.trees._MAX_NODES_BY_BOXES"
_LISTING = "blunt.budgets.blocks.listing"
SOLVERS = {
    "as chosen": {},
    "dual": {_BOXES: 0},
    "boxes": {_BOXES: 10**9},
    "regions": {f"{_LISTING}._MAX_OPTIONS": 0, f"{_LISTING}._MAX_OPTIONS_OF_REALS": 0},
}
LINEAR = ("logistic", "ridge")
NEED_IMPUTING = (*LINEAR, "boosting")
WITHOUT_TEXT = ("array", "numbers")  # containers that lack the column t
WITH_CATEGORIES = ("lightgbm", "xgboost", "hist")
# The product tests its own reading of a model with random points, which takes half of its time.
# The grid is a stricter test, so most cases do without.
WITHOUT_SELF_CHECKS = {
    "blunt.evasion.consistency.ConsistencyCheck.check_widely": lambda *_: None,
    "blunt.evasion.exact.ExactAttack.cross_check": lambda *_: None,
}


def pick(rng, options):
    options = list(options)
    return options[rng.integers(len(options))]


def some(rng, options, share):
    return [option for option in options if rng.random() < share]


def several(rng, options, count):
    options = list(options)
    return [options[k] for k in rng.choice(len(options), count, replace=False)]


@dataclass
class World:
    """A table's layout, a model fitted to it, and that model's answer at every point."""

    learner: str
    is_real: bool
    has_missing: bool
    derived: dict
    container: str  # "pandas" and "polars" go through an encoder
    model: object = None
    labels: np.ndarray = None  # of the grid's shape, as is everything below
    predictions: np.ndarray = None
    probabilities: np.ndarray = None  # of class 1, if there are two classes

    def __str__(self):
        kind = "real" if self.is_real else "whole"
        return f"{self.learner}, {self.labels.max() + 1} classes, {kind}, {self.container}"

    @functools.cached_property
    def grid(self):
        """Each input along an axis of its own."""
        words = {"array": WORDS[:1], "numbers": WORDS[:1], "categorical": WORDS}
        axes = np.ix_(
            np.arange(-2, 4 + SLACK, REAL_STEP if self.is_real else 1.0),
            np.arange(4.0),
            np.array([0, 1, 2, 3, np.nan]),
            np.array(words.get(self.container, [*WORDS, NEW_WORD])),
            np.arange(3),
        )
        return self.complete(dict(zip(INPUTS, axes, strict=True)))

    @functools.cached_property
    def shape(self):
        return tuple(getattr(self.grid, name).size for name in INPUTS)

    def complete(self, inputs):
        points = SimpleNamespace(**inputs)
        for name, text in self.derived.items():
            setattr(points, name, (FIRST_FORMULAS | SECOND_FORMULAS)[text](points))
        return points

    def at(self, places):
        """The points at these places of the flattened grid."""
        indices = np.unravel_index(places, self.shape)
        axes = [getattr(self.grid, name).ravel() for name in INPUTS]
        cells = [axis[index] for axis, index in zip(axes, indices, strict=True)]
        return self.complete(dict(zip(INPUTS, cells, strict=True)))

    def can_be_a_row(self):
        allowed = (self.grid.t != NEW_WORD) & (self.has_missing | ~np.isnan(self.grid.c))
        return np.broadcast_to(allowed, self.shape)

    def frame(self, points):
        columns = {"a": points.a, "b": points.b.astype(int), "c": points.c, "t": points.t.tolist()}
        columns |= {name: (points.g == k).astype(int) for k, name in enumerate(DUMMIES)}
        columns |= {name: getattr(points, name).astype(float) for name in self.derived}
        if self.container in WITHOUT_TEXT:
            del columns["t"]
        if self.container == "array":
            return np.column_stack(list(columns.values()))
        if self.container in ("numbers", "polars"):
            return pl.DataFrame(columns, nan_to_null=True)
        if self.container == "categorical":
            columns["t"] = pd.Categorical(columns["t"], WORDS)
        return pd.DataFrame(columns)

    def read(self, frame):
        """The points of a frame, once it is seen to keep its group and its formulas."""
        if self.container == "array":
            frame = pl.DataFrame(frame, ARRAY_COLUMNS[: frame.shape[1]], orient="row")
        inputs = {name: frame[name].to_numpy().astype(float) for name in "abc"}
        dummies = np.column_stack([frame[name].to_numpy() for name in DUMMIES])
        assert (np.sort(dummies, axis=1) == [0, 0, 1]).all(), "a group is not one-hot"
        inputs["t"] = np.array(frame["t"].to_list() if "t" in frame else WORDS[:1] * len(frame))
        inputs["g"] = dummies.argmax(axis=1)
        points = self.complete(inputs)
        for name in self.derived:
            stored = frame[name].to_numpy().astype(float)
            np.testing.assert_allclose(stored, getattr(points, name), 1e-12, 1e-12, err_msg=name)
        return points


def usable(options, container):
    """Those that do not name the column t, if the table lacks it."""
    if container not in WITHOUT_TEXT:
        return list(options)
    return [each for each in options if not re.search(r"\bt\b", str(each))]


def by_position(value):
    """A budget's option for an array, in which each column's name becomes its number."""
    if isinstance(value, dict):
        return {by_position(key): by_position(each) for key, each in value.items()}
    if isinstance(value, list):
        return [by_position(each) for each in value]
    if value in ARRAY_COLUMNS:
        return ARRAY_COLUMNS.index(value)
    if isinstance(value, str):
        return re.sub(r"\b([a-e]|g_\d)\b", lambda name: f'"{by_position(name[0])}"', value)
    return value


@functools.lru_cache(maxsize=1)
def world_of(seed):
    rng = np.random.default_rng([0, seed])
    learner = list(LEARNERS)[seed % len(LEARNERS)]
    # A frame makes a case twice as slow, and an encoder twice again.
    container = rng.choice(["array", "numbers", "polars", "pandas"], p=[0.8, 0.05, 0.12, 0.03])
    if learner in WITH_CATEGORIES and rng.random() < 0.4:
        container = "categorical"
    formulas = [pick(rng, usable(FIRST_FORMULAS, container)), pick(rng, SECOND_FORMULAS)]
    world = World(
        learner=learner,
        is_real=rng.random() < 0.25,
        has_missing=rng.random() < 0.5,
        derived=dict(zip("de", formulas[: pick(rng, [0, 1, 1, 2, 2])], strict=False)),
        container=container,
    )
    everywhere = world.at(np.arange(np.prod(world.shape)))
    labels = noisy_labels(everywhere, pick(rng, [2, 2, 3]), rng)
    training = rng.choice(np.flatnonzero(world.can_be_a_row()), 150)
    world.model = new_model(world, rng).fit(world.frame(world.at(training)), labels[training])
    X = world.frame(everywhere)
    world.labels = labels.reshape(world.shape)
    world.predictions = world.model.predict(X).reshape(world.shape)
    if labels.max() == 1 and learner != "ridge":
        world.probabilities = world.model.predict_proba(X)[:, 1].reshape(world.shape)
    return world


def noisy_labels(points, classes, rng):
    """Labels that depend on every column, and most of all on the derived ones."""
    features = [points.a, points.b, points.c, points.t == "y", points.t == "z", points.g == 1]
    score = rng.normal(0, 0.5, len(points.a))
    for feature in features:
        score += rng.normal() * standardised(feature)
    for name in sorted(vars(points).keys() & {"d", "e"}):
        score += pick(rng, [-2, 2]) * standardised(getattr(points, name))
    return np.digitize(score, np.quantile(score, np.arange(1, classes) / classes))


def standardised(feature):
    values = np.nan_to_num(feature.astype(float), nan=-1)
    return (values - values.mean()) / (values.std() or 1)


def new_model(world, rng):
    learner = LEARNERS[world.learner]()
    if world.container == "categorical":
        return learner
    numbers = "passthrough"
    if world.learner in NEED_IMPUTING or rng.random() < 0.2:
        numbers = make_pipeline(SimpleImputer(add_indicator=rng.random() < 0.5), StandardScaler())
    if world.container in WITHOUT_TEXT:
        return learner if numbers == "passthrough" else make_pipeline(numbers, learner)
    words = OneHotEncoder(categories=[WORDS], handle_unknown="ignore", sparse_output=False)
    return make_pipeline(make_column_transformer((words, ["t"]), remainder=numbers), learner)


def random_options(world, rng):
    """The arguments of a budget."""
    norm = pick(rng, ["cost", "cost", "cost", "l0", "l1", "l2", "linf"])
    free = some(rng, usable("btg", world.container), 0.08)
    others = [name for name in usable(INPUTS, world.container) if name not in free]
    rules = usable(RULES | RULES_ON_DERIVED if world.derived else RULES, world.container)
    options = {
        "norm": norm,
        "free": free,
        "bounds": BOUNDS,
        "integer": ["b", "c"] if world.is_real else ["a", "b", "c"],
        "one_hot": {"g": DUMMIES},
        "derived": world.derived or None,
        "movers": pick(rng, [None, None, [0], [1]]),
    }
    if free and world.labels.max() > 1:  # a budget refuses this with one moving class
        options["movers"] = None
    if chosen := several(rng, rules, pick(rng, [0, 1, 1, 2, 3])):
        options["rules"] = chosen
    if norm == "cost":
        return options | random_costs(others, rng)
    options["radius"] = pick(rng, [1, 1, 2] if norm == "l0" else [1, 1.5, 2, 3])
    options["frozen"] = some(rng, others, 0.2)
    if norm == "linf" and "a" not in options["frozen"]:
        options[pick(rng, ["increase_only", "decrease_only"])] = some(rng, "a", 0.3)
    return options


def random_costs(columns, rng):
    fee = {name: pick(rng, [0, 0.1, 1, 2]) for name in some(rng, columns, 0.5) or ["c"]}
    priced = some(rng, [name for name in columns if name in BOUNDS], 0.7)
    prices = [None, 0.1, 0.5, 1, 1, 2]
    options = {
        "radius": pick(rng, [0.3, 1, 2, 2.5, 4]),
        "fee": fee,
        "price": {name: (pick(rng, prices), pick(rng, prices)) for name in priced},
    }
    if "t" in fee and rng.random() < 0.5:
        options["choices"] = {"t": several(rng, WORDS, 2)}
    possible = [effect for effect in EFFECTS if set(cells_of(effect)) <= set(columns)]
    if effects := several(rng, possible, pick(rng, [0, 1, 2, 3])):
        options["actions"] = {
            f"action_{k}": {"fee": pick(rng, [0, 0.3, 1, 1, 2]), **effect}
            for k, effect in enumerate(effects)
        }
    return options


def cells_of(action):
    return [*action.get("set", ()), *action.get("add", ()), *action.get("blank", ())]


def is_same(old, new):
    return (old == new) | ((old != old) & (new != new))


def own_cost(options, name, old, new):
    """What it costs to change one cell with no action, or infinity."""
    norm = options["norm"]
    is_text = name not in BOUNDS
    distance = np.where(is_same(old, new), 0.0, 1.0) if is_text else abs(new - old)
    if name in options["free"]:
        cost = 0 * distance
    elif name in options.get("frozen", ()):
        cost = np.inf
    elif norm == "l0":
        cost = 1 + 0 * distance
    elif norm == "cost":
        cost = price_and_fee(options, name, old, new)
    elif is_text:
        cost = np.inf
    elif name in options.get("increase_only", ()):
        cost = np.where(new > old, distance, np.inf)
    elif name in options.get("decrease_only", ()):
        cost = np.where(new < old, distance, np.inf)
    else:
        cost = distance
    # NaN comes from a missing number, which neither goes nor comes.
    return np.where(is_same(old, new), 0.0, np.where(np.isnan(cost), np.inf, cost))


def price_and_fee(options, name, old, new):
    if name not in options["price"] and name not in options["fee"]:
        return np.inf
    fee = options["fee"].get(name, 0)
    if name in options.get("choices", ()):
        return np.where(np.isin(new, options["choices"][name]), fee, np.inf)
    if name not in BOUNDS:
        return fee
    down, up = (np.nan if each is None else each for each in options["price"].get(name, (0, 0)))
    return fee + np.where(new > old, up, down) * abs(new - old)


def result_of(action, name, old):
    if name in action.get("set", ()):
        return np.array(action["set"][name])
    if name in action.get("add", ()):
        return old + action["add"][name]
    return np.array(np.nan)


def least_spend(options, origin, points):
    """Over every set of actions. The arrays of `origin` and of `points` broadcast together."""
    own = {
        name: own_cost(options, name, getattr(origin, name), getattr(points, name))
        for name in INPUTS
    }
    if options["norm"] == "linf":
        return functools.reduce(np.maximum, own.values())
    if options["norm"] == "l2":
        return np.sqrt(sum(cost**2 for cost in own.values()))
    actions = list(options.get("actions", {}).values())
    least = np.inf
    for is_taken in itertools.product([False, True], repeat=len(actions)):
        taken = list(itertools.compress(actions, is_taken))
        changed = [name for action in taken for name in cells_of(action)]
        if len(set(changed)) < len(changed):
            continue
        costs = dict(own)
        for action in taken:
            for name in cells_of(action):
                result = result_of(action, name, getattr(origin, name))
                costs[name] = np.where(is_same(result, getattr(points, name)), 0.0, np.inf)
        fees = sum(action["fee"] for action in taken)
        least = np.minimum(least, sum(costs.values(), fees))
    return least


def is_allowed(options, origin, labels, points):
    spend = least_spend(options, origin, points)
    allowed = spend <= options["radius"] + SLACK
    for text in options.get("rules", ()):
        is_broken = (RULES | RULES_ON_DERIVED)[text]
        allowed = allowed & (is_broken(origin) | ~is_broken(points))
    stays = functools.reduce(
        np.logical_and, [is_same(getattr(origin, name), getattr(points, name)) for name in INPUTS]
    )
    return allowed & (stays | np.isin(labels, options["movers"] or [0, 1, 2]))


def random_rows(world, options, rng):
    """Places in the grid. All but one keep the rules. None if too few points do."""
    keeps_rules = world.can_be_a_row()
    for text in options.get("rules", ()):
        keeps_rules = keeps_rules & ~(RULES | RULES_ON_DERIVED)[text](world.grid)
    classes = range(world.labels.max() + 1)
    by_class = [np.flatnonzero(keeps_rules & (world.labels == label)) for label in classes]
    if not all(len(places) for places in by_class):
        return None
    one_of_each = [rng.choice(places) for places in by_class]
    rest = rng.choice(np.flatnonzero(keeps_rules), ROWS - len(one_of_each) - 1)
    anywhere = rng.choice(np.flatnonzero(world.can_be_a_row()))
    return rng.permutation([*one_of_each, *rest, anywhere])


@dataclass
class Case:
    world: World
    options: dict
    places: np.ndarray
    scoring: str

    @property
    def budget(self):
        is_array = self.world.container == "array"
        return blunt.Budget(**(by_position(self.options) if is_array else self.options))

    @functools.cached_property
    def origin(self):
        return self.world.at(self.places)

    @property
    def X(self):
        return self.world.frame(self.origin)

    @property
    def y(self):
        return self.world.labels.ravel()[self.places]

    @functools.cached_property
    def reach(self):
        """(rows, points of the grid) whether the row may move there."""
        shape = (-1, *[1] * len(INPUTS))
        origin = {name: cells.reshape(shape) for name, cells in vars(self.origin).items()}
        labels = self.y.reshape(shape)
        allowed = is_allowed(self.options, SimpleNamespace(**origin), labels, self.world.grid)
        return allowed.reshape(ROWS, -1)

    def check_rows(self, frame, source):
        """The points of a frame, once each is seen to be allowed for the row that it came from."""
        points = self.world.read(frame)
        origin = self.world.at(self.places[source])
        allowed = is_allowed(self.options, origin, self.y[source], points)
        for name, (low, high) in BOUNDS.items():
            cells = getattr(points, name)
            allowed &= ~((cells < low) | (cells > high))
            if name in self.options["integer"]:
                allowed &= ~(cells % 1 > 0)
        assert allowed.all(), f"rows {source[~allowed]} were moved to where they may not go"
        return points


def case_of(number):
    world = world_of(number // CASES_PER_MODEL)
    rng = np.random.default_rng([1, number])
    places = None
    while places is None:
        options = random_options(world, rng)
        places = random_rows(world, options, rng)
    is_soft = world.probabilities is not None and rng.random() < 0.1
    return Case(world, options, places, "neg_brier_score" if is_soft else "accuracy")


def check(case, must_settle=True, **options):
    """Score a case, and hold the result against the grid. Returns it, and the grid's score."""
    world = case.world
    y = case.y
    options = {"ceiling": False, "n_jobs": 1, "scoring": case.scoring} | options
    result = blunt.robust_score(world.model, case.X, y, case.budget, **options)

    points = case.check_rows(result.X, np.arange(ROWS))
    spend = least_spend(case.options, case.origin, points)
    np.testing.assert_allclose(result.spent, spend, 1e-9, 1e-9, err_msg="spent")

    is_missed = world.predictions.ravel()[case.places] != y
    is_fooled = world.model.predict(result.X).ravel() != y
    can_be_fooled = (case.reach & (world.predictions.ravel() != y[:, None])).any(axis=1)
    status = np.asarray(result.status)
    np.testing.assert_array_equal(status == "missed", is_missed, "missed")
    np.testing.assert_array_equal(status == "fooled", is_fooled & ~is_missed, "fooled")
    wrongly_safe = np.flatnonzero((status == "safe") & can_be_fooled)
    assert not len(wrongly_safe), f"rows {wrongly_safe} are called safe, but can be fooled"

    if case.scoring == "accuracy":
        truth = 1 - can_be_fooled.mean()
        assert abs(result.score - (1 - is_fooled.mean())) < SLACK, "the score is not that of X"
    else:
        errors = (world.probabilities.ravel() - y[:, None]) ** 2
        truth = -np.where(case.reach, errors, 0).max(axis=1).mean()
    tolerance = 1e-6
    # With a real column the grid holds only some of the points, so an attack may beat it.
    assert world.is_real or result.score >= truth - tolerance, ("score", result.score, truth)
    if result.certified is not None:
        assert result.certified <= min(truth, result.score) + tolerance, "certified is overstated"
    if result.ceiling is not None and not world.is_real:
        assert result.ceiling >= truth - tolerance, "the model beats the ceiling"
    if result.exact:
        assert result.score <= truth + tolerance, ("not the worst", result.score, truth)
        assert case.scoring != "accuracy" or "open" not in status, "exact, but a row is open"
    # A linear model's least margin along a curve is only ever closed in on.
    is_curved = world.learner in LINEAR and world.is_real and case.scoring != "accuracy"
    assert result.exact or is_curved or not must_settle, f"not exact: {result.reason}"
    return result, truth


def run(number, **options):
    case = case_of(number)
    solver = list(SOLVERS)[number % len(SOLVERS)]
    replaced = SOLVERS[solver]
    if case.scoring == "accuracy" and number % CASES_PER_MODEL > 1:
        replaced = replaced | WITHOUT_SELF_CHECKS
    try:
        with contextlib.ExitStack() as patches:
            for name, value in replaced.items():
                patches.enter_context(mock.patch(name, value))
            return check(case, **options)
    except Exception as error:
        error.add_note(f"case {number} ({case.world}, {case.scoring}, {solver}): {case.options}")
        raise


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    counts = collections.Counter()
    for number in range(*map(int, sys.argv[1:])):
        try:
            result, _ = run(number)
            counts[f"{result.method}, exact={result.exact}"] += 1
        except Exception as error:
            counts["failed"] += 1
            print(" ".join(repr(error).split())[:300], *getattr(error, "__notes__", []), flush=True)
    print(dict(counts))
    sys.exit(counts["failed"] > 0)
