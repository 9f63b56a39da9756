"""Compiling: what is built, what is kept on disk, and what the clock does meanwhile."""

import errno
import gc
import os
import pickle
import subprocess
import sys
import types
from pathlib import Path

import numba
import numpy as np
import pytest

import blunt
from blunt._runtime import jit, kernel_cache
from blunt._runtime.compiler import Kernel
from blunt._runtime.execution import Execution
from blunt.pairwise.tiles import share_kept

SOURCE = """
from typing import NamedTuple

class Pair(NamedTuple):
    first: int
    second: int

HELP = "some words"
STEP = 1

@kernel
def inner(value):
    return value + STEP

@kernel
def outer(pair):
    return inner(pair.first) + inner(0)
"""


@pytest.fixture
def load(monkeypatch, tmp_path):
    """Imports the source anew, as another process would, with a cache of this test's own."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    kernel_cache._warn_once.cache_clear()

    def load(source=SOURCE):
        module = types.ModuleType("kernels")
        module.kernel = lambda function: Kernel(function, {})
        monkeypatch.setitem(sys.modules, "kernels", module)
        exec(source, vars(module))
        return module

    return load


def called(module):
    """The result, and whether it came from the cache."""
    result = module.outer(module.Pair(10, 20))
    return result, bool(module.outer.stats.cache_hits)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('"some words"', '"other words"\n\n', (12, True)),
        ("STEP = 1", "STEP = 2", (14, False)),
        ("value + STEP", "value - STEP", (8, False)),
        ("first: int\n    second: int", "second: int\n    first: int", (22, False)),
    ],
)
def test_a_kernel_is_compiled_again_only_if_what_it_uses_has_changed(load, old, new, expected):
    assert called(load()) == (12, False)
    assert called(load(SOURCE.replace(old, new))) == expected


def test_a_helper_is_built_once_and_python_can_still_call_it(load):
    module = load()
    called(module)
    assert len(module.inner._helper.overloads) == 1
    assert not module.inner.overloads
    assert module.inner(1.5) == 2.5
    assert gc.isenabled()


def test_a_cache_that_cannot_be_written_is_read_and_then_done_without(load, monkeypatch):
    called(load())

    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(kernel_cache, "replacing", refuse)
    assert called(load()) == (12, True)
    edited = load(SOURCE.replace("STEP = 1", "STEP = 2"))
    with pytest.warns(UserWarning, match="No space left.*NUMBA_CACHE_DIR") as said:
        results = called(edited), edited.inner(1)
    assert results == ((14, False), 3)
    assert len(said) == 1


def test_a_damaged_file_is_replaced(load, tmp_path):
    called(load())
    (path,) = tmp_path.rglob("*.kernel")
    path.write_bytes(path.read_bytes()[:-100])
    assert [called(load()), called(load())] == [(12, False), (12, True)]


@pytest.mark.parametrize("is_read_only", [False, True])
def test_kernels_are_kept_in_the_package_or_else_in_the_users_cache(
    load, monkeypatch, tmp_path, is_read_only
):
    own, users = tmp_path / "own", tmp_path / "users"
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(kernel_cache, "_OWN_FOLDER", own)
    monkeypatch.setattr(kernel_cache, "user_cache_dir", lambda *_, **__: users)
    if is_read_only:
        own.touch()  # a file, since permissions do not stop root
    called(load(SOURCE.replace("STEP = 1", "STEP = 2")))
    assert [called(load()), called(load())] == [(12, False), (12, True)]
    # The older version is deleted only where no other install can need it.
    kept = [path.parent for path in tmp_path.rglob("*.kernel")]
    assert kept == ([users, users] if is_read_only else [own])


def test_the_cache_serves_another_process_in_another_folder(tmp_path):
    program = (
        "from blunt.pairwise.tiles import share_kept as k; k(1); print(len(k.stats.cache_hits))"
    )

    def hits(cache):
        settings = {"PYTHONPATH": str(Path(blunt.__file__).parents[1]), "NUMBA_CACHE_DIR": cache}
        command = [sys.executable, "-c", program]
        return int(subprocess.check_output(command, env=os.environ | settings))

    assert hits(tmp_path / "built") == 0
    assert hits((tmp_path / "built").rename(tmp_path / "restored")) == 1


def test_a_kernel_is_pickled_by_name():
    assert pickle.loads(pickle.dumps(share_kept)).py_func is share_kept.py_func


def test_compiling_is_announced_once():
    said = []
    with jit.announcing(lambda: said.append(1)):
        assert said == []
        assert [numba.njit(lambda: 2)(), numba.njit(lambda: 3)()] == [2, 3]
    assert said == [1]


def test_only_compiling_stops_the_clock(load, monkeypatch):
    seconds = [0.0]

    def wait(more):
        seconds[0] += more

    monkeypatch.setattr(
        "blunt._runtime.clock.time", types.SimpleNamespace(monotonic=lambda: seconds[0])
    )
    limits = Execution.of(time_limit=10)
    with jit.announcing(lambda: wait(60)):
        called(load())
    wait(3)
    assert seconds == [63]
    assert limits.seconds_left() == pytest.approx(7)


HELPERS = """
import numpy as np

@kernel
def reads(rows):
    total = 0.0
    for row in rows[1:]:
        total += row[0]
    return total

@kernel
def returns_a_view(rows):
    return rows[0]

@kernel
def allocates(rows):
    return len(np.empty(len(rows)))

@kernel
def is_given_an_array(rows):
    return returns_a_view(rows)[0]

@kernel
def outer(rows):
    return reads(rows) + is_given_an_array(rows) + allocates(rows)
"""


def test_only_helpers_that_borrow_go_without_reference_counts(load):
    module = load(HELPERS)
    rows = np.ones((3, 2))
    references = sys.getrefcount(rows)
    assert module.outer(rows) == 6
    assert sys.getrefcount(rows) == references

    def counts(name):
        (built,) = getattr(module, name)._helper.overloads.values()
        return built.target_context.enable_nrt

    assert not counts("reads")
    assert all(map(counts, ["returns_a_view", "allocates", "is_given_an_array"]))
