"""Writes a file whole or not at all."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from blunt._runtime import interrupts


def check_target(path: Path, suffixes: tuple[str, ...], *inputs: Path) -> None:
    """Refuse, before any work is done, a path that the result should not be written to."""
    if any(path.exists() and given.exists() and path.samefile(given) for given in inputs):
        raise ValueError(f"{path} is the input file; write the result to another path")
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"cannot write {path}: its name must end in {' or '.join(suffixes)}")
    if path.is_dir():
        raise ValueError(f"{path} is a folder; name a file to write")
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: create the folder {path.parent} first")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    target = path.resolve()
    draft = target.with_name(f".blunt-{secrets.token_hex(6)}.tmp")
    with interrupts.raising():
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
            draft.replace(target)
        except OSError as error:
            raise OSError(error.errno, error.strerror or str(error), str(path)) from error
        finally:
            draft.unlink(missing_ok=True)
