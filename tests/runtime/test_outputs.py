"""Outputs that cannot be written, and signals that come while one is."""

import errno
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from blunt._runtime.atomic import replacing

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs links and POSIX signals")


@on_linux
@pytest.mark.parametrize(
    ("verb", "name"),
    [("attack -o", "a.csv"), ("train -o", "a.skops"), ("report -o", "a.html")],
)
def test_an_output_is_tried_before_the_input_is_read(run, verb, name):
    Path(name).symlink_to(Path("gone", name))  # permissions would not stop root
    ran = run(f"{verb} {name} missing.csv --label kind --budget 1")
    assert ran.status == 2
    assert ran.err.startswith(f"blunt: cannot write {name}: ")


def test_a_failure_names_the_users_path_even_if_nothing_can_be_deleted(tmp_path, monkeypatch):
    def refuse(path, *_, **__):
        raise OSError(errno.EROFS, "Read-only file system", str(path))

    monkeypatch.setattr(Path, "open", refuse)
    monkeypatch.setattr(Path, "unlink", refuse)
    with pytest.raises(OSError, match=r"Read-only.*out\.csv"), replacing(tmp_path / "out.csv"):
        pass


@on_linux
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGINT"])
def test_a_signal_leaves_the_old_file_and_no_other(tmp_path, name):
    (tmp_path / "out.csv").write_text("old")
    program = f"""
import pathlib, signal, sys
from blunt._runtime.atomic import replacing
signal.signal(signal.{name}, signal.SIG_DFL)
with replacing(pathlib.Path(sys.argv[1])) as file:
    file.write(b"new")
    signal.raise_signal(signal.{name})
"""
    ran = subprocess.run([sys.executable, "-c", program, tmp_path / "out.csv"], check=False)
    assert ran.returncode == -getattr(signal, name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
