"""What all verbs do alike: repeated flags, exit codes, and stdout under --json."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import typer

import blunt
from blunt.cli import app

VERBS = typer.main.get_command(app).commands
TABLE = Path(__file__).parents[1] / "stored" / "payments.csv"
FLOOR = f"floor {TABLE} --label kind --loss zero-one --norm linf --json"
SCORE = f"score model.pkl {TABLE} --label kind --ignore device --budget 1 --trust --queries 20"
LIST_FLAGS = {
    *("--frozen", "--free", "--movers", "--increase-only", "--decrease-only", "--integer"),
    *("--classes", "--positive", "--ignore", "--text", "--numbers", "--missing", "--budgets"),
    "--model-classes",
}


def parsed(verb, *words):
    """What the verb is given, though required arguments are left out."""
    return VERBS[verb].make_context(verb, list(words), resilient_parsing=True).params


@pytest.mark.parametrize("verb", VERBS)
def test_no_flag_drops_a_value_in_silence(verb, recwarn):
    for option in VERBS[verb].params:
        flag = option.opts[0]
        if not flag.startswith("-") or option.is_flag:
            continue
        recwarn.clear()
        value = parsed(verb, flag, "1", f"{flag}=2")[option.name]
        if option.multiple:
            assert list(value) == ["1", "2"]
        elif flag in LIST_FLAGS or (verb, flag) == ("bound", "--loss") or value == "1,2":
            assert value == "1,2", flag
            assert not recwarn
        else:
            assert value == parsed(verb, flag, "2")[option.name]
            assert flag in str(recwarn.pop().message)


@pytest.mark.parametrize(
    ("repeated", "whole"),
    [
        ("--budget 1 --free amount --free ratio", "--budget 1 --free amount,ratio"),
        ("--budget amount=50 --radius income=500", "--budget amount=50,income=500"),
        ("--budget 9 --ignore device --ignore ratio", "--budget 9 --ignore device,ratio"),
        ("--budget 9 --scale amount=9 --scale ratio=2", "--budget 9 --scale amount=9,ratio=2"),
        (
            "--budget 9 --bounds amount=0: --bounds ratio=0:",
            "--budget 9 --bounds amount=0:,ratio=0:",
        ),
    ],
)
def test_a_repeated_list_is_the_whole_list(run, repeated, whole):
    assert run(f"{FLOOR} {repeated}") == run(f"{FLOOR} {whole}")
    assert run(f"{FLOOR} {repeated}").status == 0


def test_a_single_value_keeps_the_last_and_warns(run):
    ran = run(f"{FLOOR} --budget 1 --budget 2 --bounds 0,5000 --bounds 0,9000 --no-header --header")
    assert ran.json == run(f"{FLOOR} --budget 2 --bounds 0,9000").json
    assert "Warning: --budget was given 2 times; only the last counts: '2'" in ran.err
    assert "--bounds was given 2 times" in ran.err
    assert "only the last counts: --header" in ran.err


def test_repeats_that_contradict_each_other_are_refused(run):
    assert run(f"{FLOOR} --budget 1 --budget amount=2").refused("--budget", "all columns")
    assert run(f"{FLOOR} --budget amount=1 --budget amount=2").refused("'amount' twice")


@pytest.mark.parametrize("words", ["nothing", "floor", "floor in.csv --tol a", "floor in.csv --no"])
def test_a_misused_command_gets_one_line(run, words):
    assert run(words).refused("blunt: ")


class Raises:
    classes_ = np.array(["fraud", "honest"])

    def __init__(self, error):
        self.error = error

    def predict(self, X):
        raise self.error


@pytest.mark.parametrize(
    "error",
    [
        KeyError("the cause"),
        EOFError("the cause"),
        RuntimeError("the cause\n\nover several\nlines"),
        ValueError("the cause\nover several lines"),
        SystemExit("the cause"),
        BaseException("the cause"),
        SystemExit(0),
        MemoryError(),
    ],
    ids=repr,
)
def test_a_model_that_raises_anything_exits_with_2(run, monkeypatch, error):
    Path("model.pkl").touch()
    monkeypatch.setattr(blunt, "load_model", lambda *_, **__: Raises(error))
    words = "the cause" if "cause" in str(error) else type(error).__name__
    assert run(f"{SCORE} --fail-under 0.5").refused(words)


def test_the_traceback_is_there_on_request(run, monkeypatch):
    monkeypatch.setattr(blunt, "floor", lambda *_, **__: 1 / 0)
    monkeypatch.setenv("BLUNT_TRACEBACK", "1")
    ran = run(f"{FLOOR} --budget 1")
    assert ran.status == 2
    assert "Traceback" in ran.err


NOISY_MODEL = """
import atexit, ctypes, os, sys
import numpy as np

atexit.register(print, "at exit")

class Noisy:
    classes_ = np.array(["fraud", "honest"])

    def predict(self, X):
        print("by print")
        print("by the first stdout", file=sys.__stdout__)
        os.write(1, b"by the descriptor")
        ctypes.CDLL(None).printf(b"by C")
        return np.full(len(X), "fraud")
"""


@pytest.mark.skipif(os.name != "posix", reason="it calls the C library")
def test_only_our_json_reaches_stdout(tmp_path):
    (tmp_path / "noisy.py").write_text(NOISY_MODEL)
    (tmp_path / "model.pkl").write_bytes(b"\x80\x02cnoisy\nNoisy\n)R.")  # noisy.Noisy()
    command = [sys.executable, "-m", "blunt", *SCORE.split(), "--no-ceiling", "--json"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert json.loads(ran.stdout)["score"] == 0.5
    for words in ("at exit", "by print", "by the first stdout", "by the descriptor", "by C"):
        assert words in ran.stderr
