"""scikit-learn's multi-layer perceptron, which gives gradients by backpropagation."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit

from blunt._names import class_name
from blunt._types import Floats, Indices
from blunt.evasion.descriptions.additive import AdditiveFeatures
from blunt.evasion.descriptions.steps import Preprocessing
from blunt.evasion.target import by_class

# Each activation, and its derivative in terms of its value.
_ACTIVATIONS: dict[str, tuple[Any, Any]] = {
    "identity": (lambda z: z, np.ones_like),
    "logistic": (expit, lambda a: a * (1 - a)),
    "relu": (lambda z: np.maximum(z, 0), np.sign),
    "tanh": (np.tanh, lambda a: 1 - a * a),
}


def describe(learner: Any, preprocessing: Preprocessing) -> "Perceptron | None":
    is_mlp = class_name(learner) == "sklearn.MLPClassifier"
    return Perceptron(learner, AdditiveFeatures(preprocessing)) if is_mlp else None


class Perceptron:
    flaw = None

    def __init__(self, network: Any, features: AdditiveFeatures) -> None:
        self._network = network
        self._features = features

    def gradient(self, rows: Indices, points: Floats, weigh: Callable[[Floats], Floats]) -> Floats:
        network = self._network
        layers = [self._features(rows, points)]
        activation, derivative = _ACTIVATIONS[network.activation]
        for weights, bias in zip(network.coefs_[:-1], network.intercepts_[:-1], strict=True):
            layers.append(activation(layers[-1] @ weights + bias))
        scores = by_class(layers[-1] @ network.coefs_[-1] + network.intercepts_[-1])
        back = weigh(scores) @ by_class(network.coefs_[-1]).T
        for weights, values in zip(network.coefs_[-2::-1], layers[:0:-1], strict=True):
            back = (back * derivative(values)) @ weights.T
        return np.ascontiguousarray(back @ self._features.slopes.T)
