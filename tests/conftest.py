import json
import sys
from dataclasses import dataclass

import pytest

from blunt.cli import main


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def refused(self, *words):
        assert (self.status, self.out) == (2, "")
        assert self.err.count("\n") == 1
        assert all(word in self.err for word in words), self.err
        return True


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Run `blunt ...` in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(command):
        monkeypatch.setattr(sys, "argv", ["blunt", *command.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return Ran(stop.value.code, *capsys.readouterr())

    return run
