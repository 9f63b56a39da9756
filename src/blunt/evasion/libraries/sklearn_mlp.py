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
    """An `MLPClassifier` that gives gradients. `flaw` is None, since they can always be taken."""

    flaw = None

    def __init__(self, network: Any, features: AdditiveFeatures) -> None:
        self._network = network
        self._features = features

    def gradient(self, rows: Indices, points: Floats, weigh: Callable[[Floats], Floats]) -> Floats:
        """The gradient at each point of its scores' weighted sum. `weigh` gives the weights."""
        *hidden_weights, output_weights = self._network.coefs_
        *hidden_biases, output_bias = self._network.intercepts_
        activation, derivative = _ACTIVATIONS[self._network.activation]

        values = self._features(rows, points)
        hidden_values = []
        for weights, bias in zip(hidden_weights, hidden_biases, strict=True):
            values = activation(values @ weights + bias)
            hidden_values.append(values)
        scores = by_class(values @ output_weights + output_bias)

        slopes = weigh(scores) @ by_class(output_weights).T
        for weights, values in zip(reversed(hidden_weights), reversed(hidden_values), strict=True):
            slopes = (slopes * derivative(values)) @ weights.T
        return np.ascontiguousarray(slopes @ self._features.slopes.T)
