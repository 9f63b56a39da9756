"""Projected gradient descent on the margin of a torch module or of scikit-learn's MLP."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy.special import expit

from blunt import _progress
from blunt._types import Floats, Indices
from blunt.learning.evasion.affine import Inside
from blunt.learning.evasion.noise import jumps
from blunt.learning.evasion.target import Target, by_class
from blunt.learning.evasion.worst import WorstSoFar

# Of (rows, points, each row's rival class): the direction in which the rival gains on the row.
Gradient = Callable[[Indices, Floats, Indices], Floats]

_STEPS = 40
_RANDOM_STARTS = 4
_MOST_RIVALS = 9
_ROWS_A_BATCH = 512
# Each activation, and its slope in terms of its value.
_ACTIVATIONS: dict[str, tuple[Any, Any]] = {
    "identity": (lambda z: z, np.ones_like),
    "logistic": (expit, lambda a: a * (1 - a)),
    "relu": (lambda z: np.maximum(z, 0), np.sign),
    "tanh": (np.tanh, lambda a: 1 - a * a),
}


def attack_by_gradient(worst: WorstSoFar, gradient: Gradient, rng: np.random.Generator) -> None:
    """Run against each of the nearest rivals, and then from random starts."""
    target, room = worst.target, worst.target.room
    rivals = min(target.classes - 1, _MOST_RIVALS)
    for run in range(runs := rivals + _RANDOM_STARTS):
        waiting = worst.open_rows()
        for start in range(0, len(waiting), _ROWS_A_BATCH):
            _progress.report("following the gradient", (run + start / len(waiting)) / runs)
            rows = waiting[start : start + _ROWS_A_BATCH]
            scores = target.scores(rows, room.points[rows])
            scores[np.arange(len(rows)), target.truth[rows]] = -np.inf
            rival = np.argsort(-scores, axis=1)[:, run % rivals]
            points, pace = room.points[rows], 1.0
            if run >= rivals:  # shorter steps, or all runs would leap to the same place
                inwards, pace = rng.random((len(rows), 1)), 0.25
                points = room.confine(
                    rows, points + inwards**0.25 * (jumps(room, rows, rng) - points)
                )
            for step in range(_STEPS):
                # The longest move in the budget's own norm, of which a falling share is taken.
                move = room.furthest(rows, gradient(rows, points, rival)) - room.points[rows]
                share = 0.02 + pace * (1 + np.cos(np.pi * step / _STEPS)) / 2
                points = room.confine(rows, points + share * np.nan_to_num(move))
                worst.offer(rows, points)
                left = worst.open[rows]
                rows, points, rival = rows[left], points[left], rival[left]
                if not len(rows):
                    break


def mlp_gradient(target: Target, inside: Inside) -> Gradient:
    network = inside.learner
    activation, slope = _ACTIVATIONS[network.activation]

    def gradient(rows: Indices, points: Floats, rival: Indices) -> Floats:
        layers = [inside.features(rows, points)]
        for weights, bias in zip(network.coefs_[:-1], network.intercepts_[:-1], strict=True):
            layers.append(activation(layers[-1] @ weights + bias))
        last = by_class(network.coefs_[-1]).T
        back = last[rival] - last[target.truth[rows]]
        for weights, values in zip(network.coefs_[-2::-1], layers[:0:-1], strict=True):
            back = (back * slope(values)) @ weights.T
        return np.ascontiguousarray(back @ inside.slopes.T if inside.steps else back)

    return gradient


def torch_gradient(target: Target, module: Any) -> Gradient:
    import torch

    def gradient(rows: Indices, points: Floats, rival: Indices) -> Floats:
        with _evaluating(module), torch.enable_grad():
            given = _tensor(module, target.room.as_input(rows, points)).requires_grad_()
            logits = module(given).reshape(len(rows), -1)
            if logits.shape[1] == 1:
                logits = torch.cat([torch.zeros_like(logits), logits], dim=1)
            each = np.arange(len(rows))
            gain = (logits[each, rival] - logits[each, target.truth[rows]]).sum()
            found = torch.autograd.grad(gain, given)[0] if gain.requires_grad else 0 * given
        return np.asarray(found.nan_to_num().cpu().double().reshape(len(rows), -1))

    return gradient


def torch_logits(module: Any, X: Any) -> Floats:
    import torch

    with _evaluating(module), torch.no_grad():
        batches = _tensor(module, X).split(_ROWS_A_BATCH)
        return np.asarray(torch.cat([module(batch) for batch in batches]).cpu().double())


def _tensor(module: Any, X: Any) -> Any:
    import torch

    like = next((p for p in module.parameters() if p.is_floating_point()), torch.zeros(0))
    rows = np.array(X.toarray() if hasattr(X, "toarray") else X, dtype=np.float64)
    return torch.as_tensor(rows, dtype=like.dtype, device=like.device)


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    """Dropout and batch statistics are off for the attack, and as they were afterwards."""
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for part, training in modes:
            part.training = training
