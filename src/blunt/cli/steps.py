"""A report's next steps, as whole commands that mean what the page means."""

import csv
import io
import itertools
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from blunt.budgets.budget import Budget, names_in
from blunt.io.table import split_list
from blunt.reporting.findings import Findings

Flags = dict[str, Any]  # by name. One that is None is left out.

# A draft can keep these, but would drop any other limit that the user has given.
_MEASURE_FLAGS = {"norm", "scale", "movers"}


@dataclass(frozen=True, kw_only=True)
class CommandSteps:
    """As `Steps`. No command names a file that exists, or the page itself, as its output."""

    words: list[str]  # of the command that made the page
    file: Path
    page: Path
    reading: Flags
    limits: Flags
    terms: Flags  # the report's own

    def again(self) -> str:
        return shlex.join(["blunt", *self.words])

    def train(self, found: Findings) -> str:
        hardened = found.hardened
        flags = self._rows_and_budget(found, found.budget)
        if hardened.is_certified:
            flags["learner"] = "certified"
            flags |= _operating_point(found, hardened.max_fpr)
        else:
            flags |= {"learner": found.learner, "robust": True}
        flags |= {
            "rounds": hardened.rounds,
            "balanced": self.terms["balanced"],
            "random_state": self.terms["random_state"],
            "output": self._unused("hardened", ".txt" if hardened.is_certified else ".skops"),
        }
        return _command(["train", self.file], flags)

    def report(self, found: Findings, budget: Budget, name: str) -> str:
        flags = self._rows_and_budget(found, budget) | self._terms(found)
        return _command(["report", self.file], flags | {"output": self._unused(name, ".html")})

    def balance(self, found: Findings) -> str:
        flags = self._rows_and_budget(found, found.budget) | self._terms(found)
        flags |= {"balanced": True, "output": self._unused("balanced", ".html")}
        return _command(["report", self.file], flags)

    def draft(self, found: Findings) -> str | None:
        if self.limits.keys() - _MEASURE_FLAGS:
            return None
        drafted = self._unused("attacker", ".toml")
        draft = _command(["budget", self.file], self._reading(found) | {"output": drafted})
        flags = self._reading(found) | self._terms(found)
        flags |= {
            "movers": _listed(names_in(found.budget, "movers")),
            "budget_file": drafted,
            "output": self._unused("attacker", ".html"),
        }
        return f"{draft}\n{_command(['report', self.file], flags)}"

    def check(self, found: Findings, fpr: float) -> str:
        return _command(["verify", "proof.npz", self.file], _operating_point(found, fpr))

    def _reading(self, found: Findings) -> Flags:
        ignored = [*split_list(self.reading.get("ignore")), *found.choices.ids]
        return self.reading | {"ignore": _listed(ignored)}

    def _terms(self, found: Findings) -> Flags:
        return self.terms | _operating_point(found, found.study.max_fpr)

    def _rows_and_budget(self, found: Findings, budget: Budget) -> Flags:
        """Other verbs choose nothing, so all that the report chose is spelt out."""
        flags = self._reading(found) | self.limits
        flags["norm"] = budget.norm
        if isinstance(budget.scale, str):
            flags["scale"] = budget.scale
        flags["budget"] = _radius(budget)
        flags["movers"] = _listed(names_in(budget, "movers"))
        flags["frozen"] = _listed(names_in(budget, "frozen"))
        return flags

    def _unused(self, stem: str, suffix: str) -> Path:
        numbered = (Path(f"{stem}-{number}{suffix}") for number in itertools.count(2))
        paths = itertools.chain([Path(stem + suffix)], numbered)
        return next(
            path for path in paths if not path.exists() and path.resolve() != self.page.resolve()
        )


def _operating_point(found: Findings, fpr: float | None) -> Flags:
    if found.study.positive is None:
        return {}
    return {"max_fpr": fpr, "pos_label": found.study.pos_label}


def _radius(budget: Budget) -> str | None:
    radius: Any = budget.radius
    if isinstance(radius, float):
        return _size(radius)
    if isinstance(radius, dict):
        return _listed(f"{column}={_size(own)}" for column, own in radius.items())
    return _listed(_size(own) for own in radius)


def _size(size: Any) -> str:
    """A number, or DOWN:UP."""
    if isinstance(size, tuple):
        return ":".join(map(_size, size))
    return str(float(size)).removesuffix(".0")


def _listed(names: Iterable[Any]) -> str | None:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(names)
    return line.getvalue() or None


def _command(start: list[Any], flags: Flags) -> str:
    words = ["blunt", *map(str, start)]
    for name, given in flags.items():
        flag = name.replace("_", "-")
        for value in given if isinstance(given, list) else [given]:
            if isinstance(value, bool) and name != "pos_label":
                words.append(f"--{flag}" if value else f"--no-{flag}")
            elif value is not None:
                words += [f"--{flag}", str(value)]
    return shlex.join(words)
