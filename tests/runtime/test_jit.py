import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import blunt


@pytest.mark.skipif(sys.platform != "linux", reason="it sets the user's cache folder as Linux does")
def test_kernels_are_cached_from_a_read_only_install(tmp_path):
    package = shutil.copytree(
        Path(blunt.__file__).parent,
        tmp_path / "blunt",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    (package / "pairwise/__pycache__").touch()  # a file, since permissions do not stop root
    program = (
        "from blunt.pairwise.tiles import share_kept as k; k(1); "
        "print(sum(k.stats.cache_hits.values()))"
    )

    def ran(home):
        settings = {"PYTHONPATH": str(tmp_path), "XDG_CACHE_HOME": str(home)}
        return subprocess.run(
            [sys.executable, "-c", program],
            env=settings,
            capture_output=True,
            text=True,
            check=True,
        )

    assert [ran(tmp_path / "home").stdout for _ in range(2)] == ["0\n", "1\n"]
    assert ran(package / "pairwise/__pycache__").stderr.count("set NUMBA_CACHE_DIR") == 1


def test_a_change_in_one_file_reaches_the_compiled_code_of_another(tmp_path):
    source, package = Path(blunt.__file__).parent, tmp_path / "blunt"
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    imports = "from blunt._runtime.jit import jit\n"
    (package / "outer.py").write_text(f"{imports}from blunt.inner import f\ng = jit(lambda: f())")
    env = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    for value in "12":
        (package / "inner.py").write_text(f"{imports}f = jit(lambda: {value})")
        command = [sys.executable, "-B", "-c", "import blunt.outer as m; print(m.g())"]
        ran = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert ran.stdout.strip() == value, ran.stderr
    assert len(list(package.glob("__pycache__/outer*.nbi"))) == 1


def test_compiling_is_announced_once():
    import numba

    from blunt._runtime import jit
    from blunt.data import extent  # noqa: F401

    said = []
    with jit.announcing(lambda: said.append(1)):
        assert said == []
        assert [numba.njit(lambda: 2)(), numba.njit(lambda: 3)()] == [2, 3]
    assert said == [1]
