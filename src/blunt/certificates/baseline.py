"""The loss of constant models."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from blunt._types import Floats
from blunt.losses import ProperLoss


def baseline(loss: ProperLoss, priors: Floats) -> float:
    """The loss of the best constant model, for classes with these shares."""
    if len(priors) == 2:
        return float(loss.bayes_risk(priors[1:])[0])

    def losses(p: Floats) -> Floats:
        return priors * loss.composite(True, np.clip(p, 1e-300, 1))

    def value_and_slope(logits: Floats) -> tuple[float, Floats]:
        p = softmax(logits)
        values = losses(p)
        slopes = (values - losses(p * (1 - 1e-6))) / 1e-6
        return float(values.sum()), slopes - p * slopes.sum()

    # Only for the log loss is it best to predict the shares themselves.
    found = minimize(value_and_slope, np.log(priors), jac=True, method="L-BFGS-B", tol=1e-12)
    likeliest = (np.arange(len(priors)) == priors.argmax()).astype(np.float64)
    return float(min(losses(p).sum() for p in (priors, likeliest, softmax(found.x))))


def highest_floor(loss: ProperLoss, priors: Floats) -> float:
    """The floor once every gap is closed. It is the baseline if there are two classes."""
    share = priors[1] if len(priors) == 2 else max(priors.max(), 0.5)
    return float(loss.bayes_risk([share])[0])
