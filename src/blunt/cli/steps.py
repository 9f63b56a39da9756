"""Writes a report's next steps as shell commands, with the page's own budget and options."""

import csv
import io
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from blunt._messages import flag_for
from blunt.budgets.budget import Budget, names_in
from blunt.io.table import split_list
from blunt.reporting.findings import Findings

Flags = dict[str, Any]  # values by Python name. A flag whose value is None is left out.

# A draft is suggested only if the user gave no other budget flags, since it would drop them.
_MEASURE_FLAGS = {"norm", "scale", "movers"}


@dataclass(frozen=True, kw_only=True)
class CommandSteps:
    """The `Steps` of a page that was made on the command line.

    No command's output is a file that already exists, or the page itself.
    """

    words: list[str]  # the arguments of the command that made the page
    file: Path  # the data
    page: Path
    reading: Flags  # the flags that were given for reading the file
    budget_flags: Flags
    report_flags: Flags  # the flags that belong to `blunt report` itself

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
            "balanced": self.report_flags["balanced"],
            "random_state": self.report_flags["random_state"],
            "output": self._unused_path("hardened", ".txt" if hardened.is_certified else ".skops"),
        }
        return _command(["train", self.file], flags)

    def report(self, found: Findings, budget: Budget, name: str) -> str:
        flags = self._rows_and_budget(found, budget) | self._page_flags(found)
        return _command(["report", self.file], flags | {"output": self._unused_path(name, ".html")})

    def balance(self, found: Findings) -> str:
        flags = self._rows_and_budget(found, found.budget) | self._page_flags(found)
        flags |= {"balanced": True, "output": self._unused_path("balanced", ".html")}
        return _command(["report", self.file], flags)

    def draft(self, found: Findings) -> str | None:
        if self.budget_flags.keys() - _MEASURE_FLAGS:
            return None
        drafted = self._unused_path("attacker", ".toml")
        draft = _command(["budget", self.file], self._reading_flags(found) | {"output": drafted})
        flags = self._reading_flags(found) | self._page_flags(found)
        flags |= {
            "movers": _comma_list(names_in(found.budget, "movers")),
            "budget_file": drafted,
            "output": self._unused_path("attacker", ".html"),
        }
        return f"{draft}\n{_command(['report', self.file], flags)}"

    def check(self, found: Findings, fpr: float) -> str:
        return _command(["verify", "proof.npz", self.file], _operating_point(found, fpr))

    def _reading_flags(self, found: Findings) -> Flags:
        """The flags for reading the file, with the id columns that the report found ignored too."""
        ignored = [*split_list(self.reading.get("ignore")), *found.choices.ids]
        return self.reading | {"ignore": _comma_list(ignored)}

    def _page_flags(self, found: Findings) -> Flags:
        """The report's own flags, with the false-positive rate and positive class that it used."""
        return self.report_flags | _operating_point(found, found.study.max_fpr)

    def _rows_and_budget(self, found: Findings, budget: Budget) -> Flags:
        """The flags for the file and the budget, with all of the report's choices spelt out."""
        flags = self._reading_flags(found) | self.budget_flags
        flags["norm"] = budget.norm
        if isinstance(budget.scale, str):
            flags["scale"] = budget.scale
        flags["budget"] = _radius_text(budget)
        flags["movers"] = _comma_list(names_in(budget, "movers"))
        flags["frozen"] = _comma_list(names_in(budget, "frozen"))
        return flags

    def _unused_path(self, stem: str, suffix: str) -> Path:
        """The first of stem.suffix, stem-2.suffix and so on that would overwrite nothing."""
        path = Path(stem + suffix)
        number = 1
        while path.exists() or path.resolve() == self.page.resolve():
            number += 1
            path = Path(f"{stem}-{number}{suffix}")
        return path


def _operating_point(found: Findings, fpr: float | None) -> Flags:
    """--max-fpr and --pos-label if the report judges by recall, and otherwise no flags."""
    if found.study.positive is None:
        return {}
    return {"max_fpr": fpr, "pos_label": found.study.pos_label}


def _radius_text(budget: Budget) -> str | None:
    """The budget's radius as --budget takes it."""
    radius: Any = budget.radius
    if isinstance(radius, float):
        return _size_text(radius)
    if isinstance(radius, dict):
        return _comma_list(f"{column}={_size_text(own)}" for column, own in radius.items())
    return _comma_list(_size_text(own) for own in radius)


def _size_text(size: Any) -> str:
    """A number as text, or a pair of them as DOWN:UP."""
    if isinstance(size, tuple):
        return ":".join(map(_size_text, size))
    return str(float(size)).removesuffix(".0")


def _comma_list(names: Iterable[Any]) -> str | None:
    """The names joined by commas and quoted as in CSV, or None if there are none."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(names)
    return line.getvalue() or None


def _command(start: list[Any], flags: Flags) -> str:
    """A shell command from the verb and its arguments in `start`, followed by the flags."""
    words = ["blunt", *map(str, start)]
    for name, given in flags.items():
        values = given if isinstance(given, list) else [given]
        for value in values:
            # A boolean is a switch, unless it is the label of the positive class.
            if isinstance(value, bool) and name != "pos_label":
                words.append(flag_for(name if value else f"no_{name}"))
            elif value is not None:
                words += [flag_for(name), str(value)]
    return shlex.join(words)
