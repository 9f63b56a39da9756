"""The options of `robust_score`, checked before any work is done."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from blunt._checks import count, is_number
from blunt._messages import message, option
from blunt.evasion.outputs import Output


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keyword arguments of `robust_score`, which documents each of them."""

    scoring: Any = "accuracy"
    sample_weight: Any = None
    threshold: float | None = None
    max_fpr: float | None = None
    pos_label: Any = None
    output: Output | None = None
    method: Literal["auto", "search"] = "auto"
    queries: int = 4000
    ceiling: bool = True
    time_limit: float | None = None
    n_jobs: int | None = None
    client: Any = None
    random_state: int | None = 0

    def __post_init__(self) -> None:
        count("queries", self.queries)
        if self.method not in ("auto", "search"):
            raise ValueError(f"method must be 'auto' or 'search'; got {self.method!r}")
        if self.threshold is not None and self.max_fpr is not None:
            raise ValueError(
                message(option("max_fpr"), " sets the threshold; give only one of the two")
            )
        if self.threshold is not None and not (
            is_number(self.threshold) and np.isfinite(self.threshold)
        ):
            raise ValueError(f"the threshold must be a finite number; got {self.threshold!r}")
        if self.max_fpr is not None and not (is_number(self.max_fpr) and 0 <= self.max_fpr < 1):
            said = f" must be a share from 0 to below 1, such as 0.01; got {self.max_fpr!r}"
            raise ValueError(message(option("max_fpr"), said))
