"""Scores by class. A model of two classes has a single score, which is that of class 1."""

import numpy as np

from blunt._types import Flags, Floats, Indices


def scored_classes(n_classes: int) -> Indices:
    """The class that each score belongs to."""
    return np.array([1]) if n_classes == 2 else np.arange(n_classes)


def wants_high(codes: Indices, n_classes: int) -> Flags:
    """Whether each score is that of the row's own class, as (rows, scores).

    A row's margin rises with that score, and falls with any other.
    """
    return np.asarray(codes[:, None] == scored_classes(n_classes))


def margins_of(scores: Floats, codes: Indices) -> Floats:
    """Each row's own score less its highest rival's."""
    if scores.shape[1] == 1:
        return np.where(codes == 1, scores[:, 0], -scores[:, 0])
    is_own = wants_high(codes, scores.shape[1])
    highest_rival = np.where(is_own, -np.inf, scores).max(axis=1)
    return np.asarray(scores[is_own] - highest_rival)


def scores_from_leads(leads: Floats) -> Floats:
    """Scores, as (rows, scores), from each class's lead over the row's own, as (classes, rows)."""
    return (leads[1] - leads[0])[:, None] if len(leads) == 2 else leads.T
