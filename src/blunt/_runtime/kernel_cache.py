"""Keeps compiled kernels on disk, in one file for each kernel and types of its arguments.

Numba's own cache watches only a function's file, and not what it takes from other files. It also
passes over a folder that it cannot write, and fails when the disk is full.
"""

import hashlib
import pickle
import sys
import warnings
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching, compiler, serialize, sigutils
from numba.misc.appdirs import user_cache_dir

from blunt._runtime import dependencies
from blunt._runtime.atomic import replacing

_OWN_FOLDER = Path(__file__).parents[1] / "__pycache__"
_DIGEST_BYTES = hashlib.sha256().digest_size


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """One kernel's cache. Each file holds a checksum, and then Numba's pickle of the kernel."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self._name = f"{kernel.py_func.__module__}.{kernel.py_func.__name__}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        name = self._file_name(sig)
        for folder in _folders():
            if (content := _read(folder / name)) is not None:
                return compiler.CompileResult._rebuild(target_context, *pickle.loads(content))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # addresses that hold only in this process
            return
        name = self._file_name(sig)
        content = serialize.dumps(cres._reduce())
        for folder in _folders():
            try:
                _write(folder / name, content)
            except OSError as error:
                reason = error.strerror
            else:
                if folder == _OWN_FOLDER:  # other folders may serve several installs
                    self._delete_stale_files()
                return
        _warn_once(reason)

    @cached_property
    def _prefix(self) -> str:
        """The start of the kernel's file names: its name, and a digest of all that it uses.

        This is computed at the first call, when everything that the kernel uses has been defined.
        """
        return f"{self._name}-{_digest(dependencies.of_kernel(self._kernel))}"

    def _file_name(self, signature: Any) -> str:
        arguments, _ = sigutils.normalize_signature(signature)
        build = [
            [dependencies.of_type(argument) for argument in arguments],
            sys.implementation.cache_tag,
            numba.__version__,
            np.__version__,
            numba.config.OPT,
            numba.config.BOUNDSCHECK,
            self._kernel.targetctx.codegen().magic_tuple(),  # the processor
        ]
        return f"{self._prefix}-{_digest(build)}.kernel"

    def _delete_stale_files(self) -> None:
        """Delete the files of this kernel's earlier versions from the package's own folder."""
        for path in _OWN_FOLDER.glob(f"{self._name}-*.kernel"):
            if not path.name.startswith(self._prefix):
                with suppress(OSError):
                    path.unlink()


def _folders() -> list[Path]:
    """The cache's folders. All are read, and new files go to the first that can be written."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR) / "blunt"]
    return [_OWN_FOLDER, Path(user_cache_dir("blunt", appauthor=False))]


def _read(path: Path) -> bytes | None:
    """A file's content without its checksum, or None if the file is missing or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum = stored[:_DIGEST_BYTES]
    content = stored[_DIGEST_BYTES:]
    return content if hashlib.sha256(content).digest() == checksum else None


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(hashlib.sha256(content).digest() + content)


def _digest(description: list[Any]) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()[:16]


@cache
def _warn_once(reason: str | None) -> None:
    warnings.warn(
        f"compiled kernels cannot be kept ({reason}), so the next run compiles them again; set "
        "NUMBA_CACHE_DIR to a folder that can hold them",
        stacklevel=1,
    )
