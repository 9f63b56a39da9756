"""Classes of models that the paper's theorem can bound."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from blunt._checks import non_negative
from blunt._public import public
from blunt._types import Floats
from blunt.data.dataset import Dataset
from blunt.data.restore import copy_of
from blunt.losses import Link, ProperLoss
from blunt.pairwise.mmd import checked_kernel


@public
@dataclass(frozen=True)
class Lipschitz:
    """Every model whose canonical score changes by at most K per unit of Euclidean distance.

    Args:
        K: The Lipschitz constant.

    Example:
        >>> import blunt
        >>> round(blunt.bound([[0.0], [1.0]], [0, 1], blunt.Lipschitz(2)).lower, 3)
        0.193
    """

    K: float

    def __post_init__(self) -> None:
        non_negative("the Lipschitz constant K", self.K)


@public
@dataclass(frozen=True)
class RKHSBall:
    """Every model whose canonical score is a constant plus a function of RKHS norm at most R.

    Args:
        kernel: "linear" (x·x'), "gaussian" or "rbf" (exp(-gamma·‖x - x'‖₂²)), or "laplacian"
            (exp(-gamma·‖x - x'‖₁)).
        R: The radius of the ball.
        gamma: The kernel's inverse width. By default it is 1 / columns.

    Example:
        >>> import blunt
        >>> round(blunt.bound([[0.0], [1.0]], [0, 1], blunt.RKHSBall("linear", R=2)).lower, 3)
        0.193
    """

    kernel: str
    R: float = 1.0
    _: KW_ONLY
    gamma: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "kernel", checked_kernel(self.kernel, self.gamma))
        non_negative("the ball's radius R", self.R)


def canonical_scores(
    model: Any, data: Dataset, loss: ProperLoss, link: str | Link | None
) -> Floats:
    """The model's canonical score for each row.

    That is -L'(p), where L is the loss's Bayes risk and p is the model's probability of the
    positive class.
    """
    name = type(model).__name__
    output = _output(model, data, link)
    if output.shape != data.codes.shape or np.isnan(output).any():
        raise ValueError(f"the model {name} must give one number, not NaN, for each row")
    if link == "canonical":
        return np.clip(output, -1e150, 1e150)
    probability = np.asarray(loss.link(link or "identity").inverse(output), dtype=np.float64)
    if not ((probability >= 0) & (probability <= 1)).all():
        raise ValueError(
            f"the model {name} gives values that are not probabilities; name its link, such as "
            "link='logit'"
        )
    # A probability of 0 or 1 has an infinite score. A very large one still gives a true bound.
    return loss.score(np.clip(probability, 2**-53, 1 - 2**-53))


def _output(model: Any, data: Dataset, link: str | Link | None) -> Floats:
    """What the model returns for the positive class, by whichever method suits the link."""
    X = copy_of(data.container)  # the model may write to its input
    if hasattr(model, "classes_") and np.asarray(model.classes_).tolist() != data.classes:
        raise ValueError(
            f"the model {type(model).__name__} has the classes {list(model.classes_)} but y has "
            f"{data.classes}; fit it on the same labels"
        )
    if link in (None, "identity") and hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(X), dtype=np.float64)[:, -1]
    if link is not None and hasattr(model, "decision_function"):
        return np.asarray(model.decision_function(X), dtype=np.float64).ravel()
    if callable(model):
        return np.asarray(model(X), dtype=np.float64).ravel()
    raise ValueError(
        f"the model {type(model).__name__} needs predict_proba, or decision_function with link=, "
        "or to be a function of X; a class of models is blunt.Lipschitz(K), not in a list"
    )
