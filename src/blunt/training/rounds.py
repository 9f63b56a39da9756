"""Robust training for a learner that is fitted afresh: rounds of attacks, all of which are kept.

This is adversarial retraining, which Kantchelian et al. (2016) call adversarial boosting for trees.
"""

from typing import Any

import numpy as np

from blunt._limits import require_size
from blunt._runtime import execution, progress
from blunt._types import Flags, Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.evasion.bracket import Bracket
from blunt.evasion.descriptions import linear
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.steps import Preprocessing
from blunt.evasion.descriptions.wrappers import unwrap
from blunt.evasion.searches.finite_differences import is_smooth
from blunt.evasion.searches.local_search import anneal
from blunt.evasion.searches.subspace import SubspaceGradientAttack
from blunt.evasion.solvers.pairs import ClassPairs
from blunt.evasion.target import Target
from blunt.training.copies import CopyFitter
from blunt.training.warm_start import best_margins, transported

# Tuned by benchmarks/robust_trees.py.
_ROUNDS = 10
_RANDOM_COPIES = 2
_ANNEALING_STEPS = 20
_DROP_BELOW_MARGIN = -0.5  # a row whose margin under attack is below this is left out of a fit
_HOPELESS_MARGIN = -0.1  # so is a row whose margin is below this even for the best of all models
_WRONG_RATES_PENALTY = 0.03  # taken off the accuracy of a model that misses the classes' rates
_ROWS_PER_STEP = 1000
_PAIRS_AT_ONCE = 20_000


def fit_in_rounds(
    fitter: CopyFitter,
    budget: FittedBudget,
    rounds: int | None,
    transport: bool,
    rng: np.random.Generator,
) -> Any:
    """Fit and attack in turn, and return the model with the best accuracy under its own attack.

    Each attack adds one more copy of the rows to those that later models are fitted on.
    """
    rounds = rounds or _ROUNDS
    everyone = np.arange(len(budget.points))
    most_rows = len(everyone) + int(budget.mobile.sum()) * (rounds + _RANDOM_COPIES + 1)
    require_size(most_rows, budget.points.shape[1])
    copies = [budget.sampler.sample(everyone, rng) for _ in range(_RANDOM_COPIES)]
    is_hopeless = np.zeros(len(everyone), dtype=bool)
    if transport:
        copies.append(transported(budget))
        is_hopeless = best_margins(budget) < _HOPELESS_MARGIN
    margins = np.full(len(everyone), np.inf)
    attack = SubspaceGradientAttack(budget, copies[-1], rng)
    best = None
    best_score = -np.inf
    for done in range(rounds + 1):
        with progress.part(f"round {done + 1} of {rounds + 1}", done, rounds + 1):
            contested = _contested(budget, np.where(is_hopeless, -np.inf, margins))
            model = fitter([budget.points, *copies], contested)
            try:
                bracket = _attack(Target(model, budget), copies[-1], attack, rng)
            except execution.OutOfTime:  # half an attack would flatter this model
                return model if best is None else best
        copies.append(bracket.points)
        if done > 0:  # the first model has not yet tried to hold the rows that it loses
            margins = bracket.margins
        # A model may learn the label from the way that its rows were moved. So it is scored on the
        # fresh attack, which it has not seen.
        score = float(budget.data.shares() @ (bracket.margins > 0))
        if fitter.update_class_weights(model):
            score -= _WRONG_RATES_PENALTY
        if score >= best_score:
            best = model
            best_score = score
        if not execution.current().seconds_left():
            break
    return best


def _contested(budget: FittedBudget, margins: Floats) -> Flags:
    """The rows to train on, which leaves out those that the attack wins by a wide margin.

    Trying to fit those bends the boundary, and loses more rows than it wins. At least half of each
    class stays, or a rare class could be given up whole.
    """
    contested = margins > _DROP_BELOW_MARGIN
    for code in range(len(budget.data.classes)):
        rows = np.flatnonzero((budget.data.codes == code) & (budget.data.weight > 0))
        safest_first = rows[np.argsort(-margins[rows], kind="stable")]
        contested[safest_first[: (len(rows) + 1) // 2]] = True
    return contested & (budget.data.weight > 0)


def _attack(
    target: Target, last: Floats, attack: SubspaceGradientAttack, rng: np.random.Generator
) -> Bracket:
    """A cheap attack on the model. `last` has the previous attack's points, to start from.

    A linear model is attacked exactly, a smooth one by estimated gradients, and any other by
    annealing.
    """
    bracket = Bracket(target, labels_only=False)
    rows = bracket.open_rows()
    if not len(rows):
        return bracket
    if _offer_exact(bracket, rows):
        return bracket
    bracket.offer(rows, last[rows])
    if is_smooth(target, rows, rng):
        for _ in range(2):
            for some in np.array_split(rng.permutation(rows), len(rows) // _ROWS_PER_STEP + 1):
                bracket.offer(some, attack.step(target, some))
    else:
        bracket.offer(rows, target.budget.sampler.sample(rows, rng))
        anneal(bracket, rows, bracket.points[rows], _ANNEALING_STEPS, rng)
    return bracket


def _offer_exact(bracket: Bracket, rows: Indices) -> bool:
    """If the model is linear and no columns are tied, offer its exact attacks and return True.

    A linear model's worst case is cheaper than a search. That of trees can take minutes.
    """
    target = bracket.target
    try:
        steps, learner = unwrap(target.model)
        model = linear.read(learner, Preprocessing(steps, target.budget))
    except Unrecognised:
        return False
    if model is None or target.budget.is_tied:
        return False
    for some in np.array_split(rows, len(rows) * target.n_classes // _PAIRS_AT_ONCE + 1):
        place, rival = np.nonzero(target.truth[some, None] != np.arange(target.n_classes))
        pairs = ClassPairs(
            rows=some[place],
            own=target.truth[some[place]],
            rival=rival,
            prune_below=np.full(len(rival), -np.inf),
            stop_at=np.zeros(len(rival)),
            with_ties=False,
        )
        found = model.solve(pairs, max_nodes=1)
        best_rival = found.bound.reshape(len(some), -1).argmax(axis=1)
        first_pair = np.arange(len(some)) * (target.n_classes - 1)
        bracket.offer(some, found.points[first_pair + best_rival])
    return True
