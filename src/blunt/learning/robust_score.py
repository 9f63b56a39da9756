"""A fitted model's score when every row is attacked within the budget."""

import warnings
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import check_scoring
from sklearn.neural_network import MLPClassifier

from blunt._checks import count
from blunt._display import Readable
from blunt.certificates.floor import Floor, floors
from blunt.certificates.problem import FloorProblem
from blunt.geometry.budget import Budget
from blunt.geometry.pair import LINF
from blunt.learning.evasion import networks
from blunt.learning.evasion.affine import look_inside
from blunt.learning.evasion.black_box import attack_by_search
from blunt.learning.evasion.linear import attack_linear, is_linear
from blunt.learning.evasion.room import Room
from blunt.learning.evasion.target import Target, as_classifier, is_torch_module
from blunt.learning.evasion.verifier import Verifier
from blunt.learning.evasion.worst import WorstSoFar
from blunt.learning.folds import scoring_name

# Scores that can only fall as rows go from right to wrong, or, for two classes, as margins fall.
_BY_LABEL = ("accuracy", "balanced_accuracy", "recall_macro")
_BY_LABEL_OF_TWO = ("f1", "jaccard", "precision", "recall")
_BY_MARGIN_OF_TWO = ("neg_log_loss", "neg_brier_score", "roc_auc")
_LOSS_BEHIND = {
    "accuracy": "zero-one",
    "balanced_accuracy": "zero-one",
    "neg_log_loss": "log",
    "neg_brier_score": "square",
}
_QUICK_STEPS, _VERIFIER_STEPS_A_QUERY = 400, 2


@dataclass(frozen=True, eq=False, kw_only=True)
class RobustScore(Readable):
    """What is left of a model's score under attack. Higher is better.

    Attributes:
        score: The score on `X`.
        exact: Whether no attack within the budget gives less. Otherwise `score` is only an upper
            estimate: a better attack may lower it.
        clean_score: The score on the rows as they came.
        ceiling: No model scores more on these rows under its worst attack. None if the floor
            says nothing of this score, or was not asked.
        scoring: The name of the score.
        method: "linear", "trees", "gradient" or "search".
        unsettled: How many rows the tree verifier gave up on. They count as the search left them.
        budget: The budget, with the units that it had on these rows.
        X: The attacking rows, one for each row, in the container that came in.
    """

    score: float
    exact: bool
    clean_score: float
    ceiling: float | None
    scoring: str
    method: str
    unsettled: int
    budget: Budget = field(repr=False)
    X: Any = field(repr=False)

    def __str__(self) -> str:
        kind = "exact" if self.exact else "an upper estimate"
        text = (
            f"{self.scoring} {self.clean_score:.4f} clean, {self.score:.4f} under attack ({kind})"
        )
        return text if self.ceiling is None else f"{text}; no model passes {self.ceiling:.4f}"


def robust_score(
    model: Any,
    X: Any,
    y: Any,
    budget: Budget,
    *,
    scoring: Any = "accuracy",
    sample_weight: ArrayLike | None = None,
    method: Literal["auto", "search"] = "auto",
    queries: int = 4000,
    ceiling: bool = True,
    random_state: int | None = 0,
) -> RobustScore:
    """Attack a fitted model on each row, with the strongest method that suits it, and score it.

    Args:
        model: A fitted scikit-learn-style classifier, a torch module, or a function from rows to
            logits. The last two take the labels 0, 1, ...
        X: The rows, as the model takes them.
        y: Their labels. One class is enough.
        budget: How far a row may move. A scale of "range" or "std" is taken from these rows.
        scoring: As in scikit-learn.
        sample_weight: Each row's weight in the score.
        method: "search" asks the model for nothing but predictions, whatever it is.
        queries: About how many predictions the search may spend on a row. The tree verifier's
            limit grows in proportion.
        ceiling: Whether to work out the ceiling.
        random_state: Seeds the search and the random starts.
    """
    if method not in ("auto", "search"):
        raise ValueError(f"method must be 'auto' or 'search'; got {method!r}")
    count("queries", queries)
    room = Room(X, y, sample_weight, budget, least_classes=1)
    target = Target(as_classifier(model, room), room)
    scoring = "accuracy" if scoring is None else scoring
    if isinstance(scoring, list | tuple | set | dict):
        raise ValueError("scoring takes one score, since each has its own worst case; give one")
    scorer = check_scoring(scoring=scoring)
    weighted = {} if sample_weight is None else {"sample_weight": room.data.weight}
    everyone, labels = np.arange(len(room.points)), np.asarray(target.model.classes_)[target.truth]

    def score(points: Any) -> tuple[float, Any]:
        rows = room.as_input(everyone, points, indexed=True)
        return float(scorer(target.model, rows, labels, **weighted)), rows

    clean_score, _ = score(room.points.copy())
    two = target.classes == 2
    labels_only = scoring in _BY_LABEL or (two and scoring in _BY_LABEL_OF_TWO)
    worst = WorstSoFar(target, labels_only=labels_only)
    floor = _floor(room, scoring, two) if ceiling else None
    if floor is not None:  # at each pair's meeting point the model is wrong on one of the two
        rows, partners = np.concatenate([floor.pairs, floor.pairs[:, ::-1]]).T.copy()
        worst.offer(rows, room.towards(rows, partners))
    rng = np.random.default_rng(random_state)
    used, proved, unsettled = _attack(model if method == "auto" else None, worst, queries, rng)
    attacked_score, attacking_rows = score(worst.points)
    return RobustScore(
        score=attacked_score,
        exact=proved and (labels_only or (two and scoring in _BY_MARGIN_OF_TWO)),
        clean_score=clean_score,
        ceiling=None if floor is None else (floor.loss == "zero-one") - floor.lower,
        scoring=scoring_name(scoring),
        method=used,
        unsettled=unsettled,
        budget=room.ball.as_budget(),
        X=attacking_rows,
    )


def _floor(room: Room, scoring: Any, two: bool) -> Floor | None:
    loss = _LOSS_BEHIND.get(scoring) if isinstance(scoring, str) else None
    if (
        loss is None
        or room.rounds_moves
        or len(room.data.classes) < 2
        or (loss == "square" and not two)
    ):
        return None
    problem = FloorProblem(room.data, room.ball, loss, None, scoring == "balanced_accuracy", 1e-4)
    return floors(problem, [room.ball.budget])[0]


def _attack(
    model: Any, worst: WorstSoFar, queries: int, rng: np.random.Generator
) -> tuple[str, bool, int]:
    """The method used, whether it found every row's worst case, and the rows left unsettled."""
    target, room = worst.target, worst.target.room
    if is_torch_module(model):
        networks.attack_by_gradient(worst, networks.torch_gradient(target, model), rng)
        return "gradient", not worst.open.any(), 0
    inside = look_inside(model, room) if hasattr(model, "classes_") and worst.open.any() else None
    if inside and is_linear(inside.learner):
        return "linear", attack_linear(worst, inside), 0
    if inside and type(inside.learner) is MLPClassifier:
        networks.attack_by_gradient(worst, networks.mlp_gradient(target, inside), rng)
        return "gradient", not worst.open.any(), 0
    verifier = Verifier.of(inside) if inside and room.ball.norm == LINF else None
    if verifier and not find_spec("veritas"):
        warnings.warn(
            "these trees can be attacked exactly, which needs a package: pip install dtai-veritas",
            stacklevel=3,
        )
    elif verifier:
        # The verifier is quick on most rows, and the search on most of the others that can be lost.
        if unsettled := verifier.settle(worst, _QUICK_STEPS):
            attack_by_search(worst, queries, rng)
            unsettled = verifier.settle(worst, _VERIFIER_STEPS_A_QUERY * queries)
        return "trees", not unsettled and not room.holed[room.free].any(), unsettled
    attack_by_search(worst, queries, rng)
    return "search", not worst.open.any(), 0
