"""Proper losses and links.

A proper loss is given by its Bayes risk L: the least expected loss when the positive class has
probability q. Its canonical score for a predicted probability p is f = -L'(p).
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
    """Turns a probability into a model's output (`forward`), and back (`inverse`)."""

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
        for step in (1, 16, 256):
            q, values = _PROBES[::step], risk[::step]
            share = (q[1:-1] - q[:-2]) / (q[2:] - q[:-2])
            dip = values[:-2] + share * (values[2:] - values[:-2]) - values[1:-1]
            if dip.max() > rounding:
                raise ValueError(
                    f"the Bayes risk is not concave near q = {q[1 + dip.argmax()]:.4g}, so it "
                    "belongs to no proper loss; give a concave one"
                )
        if risk.min() < -rounding or self.blunt_loss <= 0:
            raise ValueError("the Bayes risk must be positive between 0 and 1; add a constant")
        chords = np.diff(risk) / np.diff(_PROBES)
        slopes, leeway = -self.score(_PROBES[1:-1]), 1e-6 * (np.abs(chords[1:]) + self.blunt_loss)
        fits = (slopes <= chords[:-1] + leeway) & (slopes >= chords[1:] - leeway)
        if self.derivative is not None and not fits[len(_TAIL) : -len(_TAIL)].all():
            raise ValueError("the derivative is not that of the Bayes risk; check its sign")

    def bayes_risk(self, q: ArrayLike) -> Floats:
        """L(q)."""
        q = np.asarray(q, dtype=np.float64)
        with np.errstate(divide="ignore", invalid="ignore"):
            risk = np.asarray(self.risk(q), dtype=np.float64)
            if np.isnan(risk).any():  # 0·log 0, at the ends
                risk = np.where(np.isnan(risk), self.risk(np.clip(q, 1e-300, 1 - 2**-53)), risk)
        return risk

    @cached_property
    def blunt_loss(self) -> float:
        """L(1/2): the loss of the blunt predictor, which always says 1/2."""
        return float(self.bayes_risk([0.5])[0])

    @cached_property
    def symmetric(self) -> bool:
        """Whether the two classes are treated alike."""
        q = np.linspace(0, 1, 4097)
        return bool(
            np.abs(self.bayes_risk(q) - self.bayes_risk(1 - q)).max() <= 1e-13 * self.blunt_loss
        )

    def score(self, p: ArrayLike) -> Floats:
        """The canonical link: -L'(p)."""
        p = np.asarray(p, dtype=np.float64)
        if self.derivative is not None:
            with np.errstate(divide="ignore"):
                return -np.asarray(self.derivative(p), dtype=np.float64)
        step = np.maximum(1e-5 * np.minimum(p, 1 - p), 1e-12)
        low, high = np.maximum(p - step, 0), np.minimum(p + step, 1)
        return np.asarray((self.bayes_risk(low) - self.bayes_risk(high)) / (high - low))

    def probability(self, score: ArrayLike) -> Floats:
        """The inverse of the canonical link: the p that maximises L(p) + p·score."""
        score = np.asarray(score, dtype=np.float64)
        low, high = np.zeros_like(score), np.ones_like(score)
        for _ in range(80):
            first, second = 0.618 * low + 0.382 * high, 0.382 * low + 0.618 * high
            gain = self.bayes_risk(second) - self.bayes_risk(first)
            rising = gain > np.clip(score, -1e300, 1e300) * (first - second)
            low, high = np.where(rising, first, low), np.where(rising, high, second)
        return np.asarray((low + high) / 2)

    def canonical(self, positive: ArrayLike, score: ArrayLike) -> Floats:
        """The loss of canonical scores, on rows that are positive (true, or +1) or not."""
        score, is_positive = np.asarray(score, dtype=np.float64), np.asarray(positive) > 0
        finite = np.clip(score, -1e300, 1e300)
        # The maximum of L(p) + (p - y)·score, which may lie at an end.
        candidates = (self.probability(score), np.zeros_like(score), np.ones_like(score))
        values = [self.bayes_risk(p) + (p - is_positive) * finite for p in candidates]
        return np.asarray(np.max(values, axis=0))

    def composite(
        self, positive: ArrayLike, output: ArrayLike, link: str | Link = "identity"
    ) -> Floats:
        """The loss of outputs that `link` turns into probabilities. By default they are those."""
        if link == "canonical":
            return self.canonical(positive, output)
        p = self.link(link).inverse(np.asarray(output, dtype=np.float64))
        return self.canonical(positive, self.score(p))

    def blunt_output(self, link: str | Link = "canonical") -> float:
        """What the blunt predictor outputs under this link."""
        return float(self.link(link).forward(np.array([0.5]))[0])

    def link(self, link: str | Link) -> Link:
        """The link of this name: canonical, identity, logit, probit or cloglog."""
        links = {"canonical": Link(self.score, self.probability), **_LINKS}
        if isinstance(link, Link):
            return link
        if not isinstance(link, str) or link not in links:
            raise ValueError(f"link must be a blunt.Link or one of {list(links)}; got {link!r}")
        return links[link]


@dataclass(frozen=True, kw_only=True, repr=False)
class _ClosedForm(ProperLoss):
    inverse: Curve
    at_margin: Curve

    def __repr__(self) -> str:
        return f"proper_loss({self.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return proper_loss, (self.name,)

    def probability(self, score: ArrayLike) -> Floats:
        return np.asarray(self.inverse(np.asarray(score, dtype=np.float64)))

    def canonical(self, positive: ArrayLike, score: ArrayLike) -> Floats:
        score = np.asarray(score, dtype=np.float64)
        return np.asarray(self.at_margin(np.where(np.asarray(positive) > 0, score, -score)))


def _matsushita_at(margin: Floats) -> Floats:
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
    """The loss called "log", "square", "matsushita" or "zero-one". A loss is returned as it is."""
    if isinstance(loss, ProperLoss):
        return loss
    if not isinstance(loss, str) or loss not in _BUILT_IN:
        raise ValueError(f"loss must be a blunt.ProperLoss or one of {list(_NAMES)}; got {loss!r}")
    return _BUILT_IN[loss]
