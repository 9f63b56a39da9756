"""The floor and the paper's bound for smooth models, which cannot learn rows by heart."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from blunt._runtime import progress
from blunt._types import Floats
from blunt.reporting.study import Study
from blunt.solvers.costs import Cost
from blunt.solvers.transport.solve import transport


@dataclass(frozen=True)
class Smooth:
    """Class-balanced log losses on two classes, for scores that are K-Lipschitz."""

    study: Study
    lipschitz: float  # K
    floor: Floats  # the floor at each radius
    paper: Floats  # the bound of Cranko et al. (2019) at each radius

    @property
    def classes(self) -> list[Any]:
        return self.study.data.classes


def smooth_curves(pair: Study, radii: Floats) -> Smooth:
    """The floor and the paper's bound for a study of two classes, at radii that start from 0.

    The bound is log 2 - K·W1 / 4. K is chosen so that it is about 0 on the clean rows, and rises as
    the attack brings the classes closer.
    """
    pair = replace(pair, balanced=True)
    distances = []
    for done, radius in enumerate(radii):
        with progress.part(f"radius {radius:g}", done, len(radii)):
            # W1 after the best attack. A plan's cost is never below it, so the bound stays true.
            distances.append(transport(pair.at(radius).budget, cost=Cost(1), tol=1e-3).cost)
    clean_distance = distances[0]
    lipschitz = 1.0
    if clean_distance > 0:
        lipschitz = float(f"{4 * math.log(2) / clean_distance:.2g}")  # to two digits
    problem = pair.problem("log", lipschitz)
    floor = np.array([problem.solve(radius).lower for radius in radii])
    paper = np.maximum(math.log(2) - lipschitz * np.array(distances) / 4, 0)
    return Smooth(study=pair, lipschitz=lipschitz, floor=floor, paper=paper)
