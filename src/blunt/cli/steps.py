"""A report's next steps, as whole commands that mean what the page means."""

import csv
import io
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from blunt.budgets.budget import names_in
from blunt.reporting.findings import Findings


@dataclass(frozen=True)
class CommandSteps:
    file: Path
    reading: dict[str, Any]  # flags by name, and so are the next two
    limits: dict[str, Any]
    terms: dict[str, Any]  # the report's own
    ids: list[Any]

    def _command(self, verb: list[Any], found: Findings, **more: Any) -> str:
        """Other verbs choose nothing, so all that the report chose is spelt out."""
        budget, flags = found.ceilings.floor.budget, self._reading() | self.limits
        flags["norm"] = budget.norm
        if isinstance(budget.scale, str):
            flags["scale"] = budget.scale
        if found.radius_chosen:
            flags["budget"] = f"{found.study.budget.radius:g}"
        if budget.movers:
            flags["movers"] = _listed(names_in(budget, "movers"))
        return _words([*verb, self.file], flags | more)

    def _reading(self) -> dict[str, Any]:
        ignored = ",".join(filter(None, [self.reading.get("ignore"), _listed(self.ids)]))
        return self.reading | {"ignore": ignored or None}

    def _operating_point(self, found: Findings, fpr: float) -> dict[str, Any]:
        if (positive := found.study.positive) is None:
            return {}
        return {"max_fpr": fpr, "pos_label": found.study.data.classes[positive]}

    def train(self, found: Findings) -> str:
        is_certified = found.hardened.is_certified
        saved = "hardened.txt" if is_certified else "hardened.skops"
        how = (
            {"learner": "certified"} if is_certified else {"robust": True, "learner": found.learner}
        )
        return self._command(["train"], found, **how, balanced=self.terms["balanced"], output=saved)

    def freeze(self, found: Findings, column: Any) -> str:
        frozen = _listed([*names_in(found.ceilings.floor.budget, "frozen"), column])
        return self._command(["report"], found, **self.terms, frozen=frozen, output="frozen.html")

    def budget(self, found: Findings) -> str:
        draft = _words(["budget", self.file], self._reading() | {"output": "attacker.toml"})
        again = (
            self.reading
            | {"ignore": None}
            | self.terms
            | {"budget_file": "attacker.toml", "output": "attacker.html"}
        )
        return f"{draft}\n{_words(['report', self.file], again)}"

    def check(self, found: Findings) -> str:
        return _words(
            ["verify", "proof.npz", self.file], self._operating_point(found, found.ceilings.fpr)
        )


def _listed(names: Iterable[Any]) -> str:
    csv.writer(line := io.StringIO(), lineterminator="").writerow(names)
    return line.getvalue()


def _words(start: list[Any], flags: dict[str, Any]) -> str:
    words = ["blunt", *map(str, start)]
    for name, given in flags.items():
        flag = name.replace("_", "-")
        for value in given if isinstance(given, list) else [given]:
            if isinstance(value, bool):
                words.append(f"--{flag}" if value else f"--no-{flag}")
            elif value is not None:
                words += [f"--{flag}", str(value)]
    return shlex.join(words)
