"""The loss of constant models."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from blunt._types import Floats
from blunt.losses import ProperLoss

_RELATIVE_STEP = 1e-6  # for estimating a derivative by differences


def baseline(loss: ProperLoss, priors: Floats) -> float:
    """The loss of the best constant model, for classes with these shares."""
    if len(priors) == 2:
        return float(loss.bayes_risk(priors[1:])[0])

    def loss_by_class(probabilities: Floats) -> Floats:
        return priors * loss.composite(True, np.clip(probabilities, 1e-300, 1))

    def loss_and_gradient(logits: Floats) -> tuple[float, Floats]:
        probabilities = softmax(logits)
        losses = loss_by_class(probabilities)
        # Each class's derivative with respect to the logarithm of its probability.
        slopes = (losses - loss_by_class(probabilities * (1 - _RELATIVE_STEP))) / _RELATIVE_STEP
        return float(losses.sum()), slopes - probabilities * slopes.sum()

    # Only for the log loss is it best to predict the shares themselves.
    optimum = minimize(loss_and_gradient, np.log(priors), jac=True, method="L-BFGS-B", tol=1e-12)
    always_the_largest_class = np.zeros(len(priors))
    always_the_largest_class[priors.argmax()] = 1
    candidates = (priors, always_the_largest_class, softmax(optimum.x))
    return float(min(loss_by_class(candidate).sum() for candidate in candidates))


def highest_floor(loss: ProperLoss, priors: Floats) -> float:
    """The floor once every gap is closed. With two classes it equals the baseline."""
    share = priors[1] if len(priors) == 2 else max(priors.max(), 0.5)
    return float(loss.bayes_risk([share])[0])
