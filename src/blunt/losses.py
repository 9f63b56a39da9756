"""Proper losses and links.

A proper loss is given by its Bayes risk L: the least expected loss when the positive class has
probability q. Its canonical score for a predicted probability p is f = -L'(p).
The terms are those of Reid and Williamson (2010), "Composite binary losses".
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from blunt._public import public
from blunt._types import Floats

Curve = Callable[[Floats], Any]


@public
@dataclass(frozen=True)
class Link:
    """The relation between a probability and a model's output.

    Args:
        forward: Turns an array of probabilities into outputs.
        inverse: Turns an array of outputs into probabilities.

    Example:
        >>> import blunt
        >>> percent = blunt.Link(forward=lambda p: 100 * p, inverse=lambda output: output / 100)
        >>> blunt.proper_loss("log").blunt_output(percent)
        50.0
    """

    forward: Curve
    inverse: Curve


_LINKS = {
    "identity": Link(lambda p: p, lambda v: v),
    "logit": Link(special.logit, special.expit),
    "probit": Link(special.ndtri, special.ndtr),
    "cloglog": Link(lambda p: np.log(-np.log1p(-p)), lambda v: -np.expm1(-np.exp(v))),
}


@public
@dataclass(frozen=True)
class ProperLoss:
    """A proper loss, from its Bayes risk.

    Args:
        risk: L, as a function of a NumPy array of probabilities. It must be concave and not
            negative, and need not be symmetric. The positive class is the label that sorts last.
        derivative: L'. It is estimated by differences unless given.
        name: What results and proofs call the loss.

    Example:
        >>> import blunt
        >>> brier = blunt.ProperLoss(lambda q: 2 * q * (1 - q), name="brier")
        >>> brier.blunt_loss, brier.symmetric
        (0.5, True)
    """

    risk: Curve = field(repr=False)
    _: KW_ONLY
    derivative: Curve | None = field(default=None, repr=False)
    name: str = "custom"

    def __post_init__(self) -> None:
        if self.name in _NAMES and not isinstance(self, _ClosedForm):
            raise ValueError(f"{self.name!r} is a built-in loss; give yours another name")
        try:
            risk = self.bayes_risk(_PROBES)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"the Bayes risk must accept an array ({error}); wrap it in numpy.vectorize"
            ) from None
        if risk.shape != _PROBES.shape or not np.isfinite(risk).all():
            raise ValueError("the Bayes risk must give one finite number for each probability")
        rounding = 1e-12 * np.abs(risk).max()
        _require_concave(risk, rounding)
        if risk.min() < -rounding or self.blunt_loss <= 0:
            raise ValueError("the Bayes risk must be positive between 0 and 1; add a constant")
        if self.derivative is not None:
            self._check_derivative(risk)

    def _check_derivative(self, risk: Floats) -> None:
        """Refuse a derivative that does not fit the risk, which is given at `_PROBES`.

        A concave function's slope lies between the slopes of the chords on either side.
        """
        chords = np.diff(risk) / np.diff(_PROBES)
        slopes = -self.score(_PROBES[1:-1])
        leeway = 1e-6 * (np.abs(chords[1:]) + self.blunt_loss)
        fits = (slopes <= chords[:-1] + leeway) & (slopes >= chords[1:] - leeway)
        # Very near 0 and 1, the chords are mostly rounding error.
        if not fits[len(_TAIL) : -len(_TAIL)].all():
            raise ValueError("the derivative is not that of the Bayes risk; check its sign")

    def bayes_risk(self, q: ArrayLike) -> Floats:
        """L(q), the least expected loss when the positive class has probability q.

        Args:
            q: Probabilities.

        Returns:
            L at each of them.

        Example:
            >>> import blunt
            >>> blunt.proper_loss("square").bayes_risk([0, 0.5]).tolist()
            [0.0, 0.25]
        """
        q = np.asarray(q, dtype=np.float64)
        with np.errstate(divide="ignore", invalid="ignore"):
            risk = np.asarray(self.risk(q), dtype=np.float64)
            if np.isnan(risk).any():  # a formula may give 0·log 0 at the ends
                just_inside = np.clip(q, 1e-300, 1 - 2**-53)
                risk = np.where(np.isnan(risk), self.risk(just_inside), risk)
        return risk

    @cached_property
    def blunt_loss(self) -> float:
        """L(1/2): the loss of the blunt predictor, which always says 1/2.

        Example:
            >>> import blunt
            >>> blunt.proper_loss("square").blunt_loss
            0.25
        """
        return float(self.bayes_risk([0.5])[0])

    @cached_property
    def symmetric(self) -> bool:
        """Whether the two classes are treated alike, so that L(q) equals L(1 - q).

        Example:
            >>> import blunt
            >>> blunt.proper_loss("log").symmetric
            True
        """
        q = np.linspace(0, 1, 4097)
        asymmetry = np.abs(self.bayes_risk(q) - self.bayes_risk(1 - q)).max()
        return bool(asymmetry <= 1e-13 * self.blunt_loss)

    def score(self, p: ArrayLike) -> Floats:
        """The canonical link, -L'(p). For the log loss it is the logit.

        Args:
            p: Predicted probabilities of the positive class.

        Returns:
            Their canonical scores.

        Example:
            >>> import blunt
            >>> blunt.proper_loss("square").score([0.25, 1]).tolist()
            [-0.5, 1.0]
        """
        p = np.asarray(p, dtype=np.float64)
        if self.derivative is not None:
            with np.errstate(divide="ignore"):
                return -np.asarray(self.derivative(p), dtype=np.float64)
        step = np.maximum(1e-5 * np.minimum(p, 1 - p), 1e-12)
        low = np.maximum(p - step, 0)
        high = np.minimum(p + step, 1)
        return np.asarray((self.bayes_risk(low) - self.bayes_risk(high)) / (high - low))

    def probability(self, score: ArrayLike) -> Floats:
        """The inverse of the canonical link: the p that maximises L(p) + p·score.

        Args:
            score: Canonical scores.

        Returns:
            The probabilities of the positive class that they stand for.

        Example:
            >>> import blunt
            >>> blunt.proper_loss("square").probability([-0.5, 1]).tolist()
            [0.25, 1.0]
        """
        score = np.asarray(score, dtype=np.float64)
        finite_score = np.clip(score, -1e300, 1e300)
        low = np.zeros_like(score)
        high = np.ones_like(score)
        for _ in range(80):  # a golden-section search, which needs no derivative
            first = 0.618 * low + 0.382 * high
            second = 0.382 * low + 0.618 * high
            gain = self.bayes_risk(second) - self.bayes_risk(first)
            is_rising = gain > finite_score * (first - second)
            low = np.where(is_rising, first, low)
            high = np.where(is_rising, high, second)
        return np.asarray((low + high) / 2)

    def canonical(self, positive: ArrayLike, score: ArrayLike) -> Floats:
        """The loss of canonical scores.

        Args:
            positive: For each row, true or +1 if it is positive, and otherwise false, 0 or -1.
            score: Each row's canonical score.

        Returns:
            Each row's loss.

        Example:
            >>> import blunt
            >>> blunt.proper_loss("square").canonical([True, False], [1, 1]).tolist()
            [0.0, 1.0]
        """
        score = np.asarray(score, dtype=np.float64)
        y = np.where(np.asarray(positive) > 0, 1.0, 0.0)
        finite_score = np.clip(score, -1e300, 1e300)
        # The loss is the maximum over p of L(p) + (p - y)·score, which may lie at 0 or at 1.
        candidates = (self.probability(score), np.zeros_like(score), np.ones_like(score))
        values = [self.bayes_risk(p) + (p - y) * finite_score for p in candidates]
        return np.asarray(np.max(values, axis=0))

    def composite(
        self, positive: ArrayLike, output: ArrayLike, link: str | Link = "identity"
    ) -> Floats:
        """The loss of a model's outputs, which a link turns into probabilities.

        Args:
            positive: As in `canonical`.
            output: The model's output for each row.
            link: As in `link`. By default the outputs are probabilities.

        Returns:
            Each row's loss.

        Example:
            >>> import blunt
            >>> blunt.proper_loss("square").composite([True, False], [0.75, 0.75]).tolist()
            [0.0625, 0.5625]
        """
        if link == "canonical":
            return self.canonical(positive, output)
        p = self.link(link).inverse(np.asarray(output, dtype=np.float64))
        return self.canonical(positive, self.score(p))

    def blunt_output(self, link: str | Link = "canonical") -> float:
        """What the blunt predictor outputs.

        Args:
            link: As in `link`.

        Returns:
            The output that stands for the probability 1/2.

        Example:
            >>> import blunt
            >>> round(blunt.proper_loss("log").blunt_output("cloglog"), 3)
            -0.367
        """
        return float(self.link(link).forward(np.array([0.5]))[0])

    def link(self, link: str | Link) -> Link:
        """Look up a link by its name.

        Args:
            link: "canonical", "identity", "logit", "probit" or "cloglog", or a `Link`.

        Returns:
            The link of that name. A `Link` is returned as it is.

        Example:
            >>> import blunt
            >>> float(blunt.proper_loss("log").link("probit").inverse(0.0))
            0.5
        """
        links = {"canonical": Link(self.score, self.probability), **_LINKS}
        if isinstance(link, Link):
            return link
        if not isinstance(link, str) or link not in links:
            raise ValueError(f"link must be a blunt.Link or one of {list(links)}; got {link!r}")
        return links[link]


def _require_concave(risk: Floats, rounding: float) -> None:
    """Refuse a risk, given at `_PROBES`, that dips below one of its chords."""
    for step in (1, 16, 256):  # a slight dip shows only under a long chord
        q = _PROBES[::step]
        values = risk[::step]
        along = (q[1:-1] - q[:-2]) / (q[2:] - q[:-2])
        on_chord = values[:-2] + along * (values[2:] - values[:-2])
        dip = on_chord - values[1:-1]
        if dip.max() > rounding:
            raise ValueError(
                f"the Bayes risk is not concave near q = {q[1 + dip.argmax()]:.4g}, so it "
                "belongs to no proper loss; give a concave one"
            )


@dataclass(frozen=True, kw_only=True, repr=False)
class _ClosedForm(ProperLoss):
    """A built-in loss, which has formulas where `ProperLoss` has to search."""

    inverse: Curve  # the inverse of the canonical link
    at_margin: Curve  # the loss of a positive row with this score

    def __repr__(self) -> str:
        return f"proper_loss({self.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return proper_loss, (self.name,)

    def probability(self, score: ArrayLike) -> Floats:
        return np.asarray(self.inverse(np.asarray(score, dtype=np.float64)))

    def canonical(self, positive: ArrayLike, score: ArrayLike) -> Floats:
        score = np.asarray(score, dtype=np.float64)
        margin = np.where(np.asarray(positive) > 0, score, -score)
        return np.asarray(self.at_margin(margin))


def _matsushita_at(margin: Floats) -> Floats:
    """(√(1 + m²) - m) / 2, in a form that loses no digits when m is large."""
    length = np.hypot(1, margin) + np.abs(margin)
    return np.where(margin > 0, 1 / length, length) / 2


# Where a user's risk is checked: evenly, and ever closer to 0 and 1.
_TAIL = 2.0 ** np.arange(-40, -12)
_PROBES = np.unique(np.concatenate([np.linspace(0, 1, 4097), _TAIL, 1 - _TAIL]))
_NAMES = ("log", "square", "matsushita", "zero-one")
_BUILT_IN = {
    loss.name: loss
    for loss in (
        _ClosedForm(
            lambda q: special.entr(q) - special.xlog1py(1 - q, -q),
            name="log",
            derivative=lambda p: -special.logit(p),
            inverse=special.expit,
            at_margin=lambda m: np.logaddexp(0, -m),
        ),
        _ClosedForm(
            lambda q: q * (1 - q),
            name="square",
            derivative=lambda p: 1 - 2 * p,
            inverse=lambda f: np.clip((1 + f) / 2, 0, 1),
            at_margin=lambda m: np.where(m < -1, -m, (1 - np.clip(m, -1, 1)) ** 2 / 4),
        ),
        _ClosedForm(
            lambda q: np.sqrt(q * (1 - q)),
            name="matsushita",
            derivative=lambda p: (0.5 - p) / np.sqrt(p * (1 - p)),
            inverse=lambda f: (1 + np.sin(np.arctan(f))) / 2,
            at_margin=_matsushita_at,
        ),
        _ClosedForm(
            lambda q: np.minimum(q, 1 - q),
            name="zero-one",
            derivative=lambda p: np.sign(0.5 - p),
            inverse=lambda f: np.clip((1 + f) / 2, 0, 1),
            at_margin=lambda m: np.maximum(np.maximum((1 - m) / 2, -m), 0),
        ),
    )
}


def proper_loss(loss: str | ProperLoss) -> ProperLoss:
    """Look up a built-in loss by its name.

    Args:
        loss: "log", "square", "matsushita" or "zero-one", or a `ProperLoss`.

    Returns:
        The loss of that name. A `ProperLoss` is returned as it is.

    Example:
        >>> import blunt
        >>> round(blunt.proper_loss("log").blunt_loss, 3)
        0.693
    """
    if isinstance(loss, ProperLoss):
        return loss
    if not isinstance(loss, str) or loss not in _BUILT_IN:
        raise ValueError(f"loss must be a blunt.ProperLoss or one of {list(_NAMES)}; got {loss!r}")
    return _BUILT_IN[loss]
