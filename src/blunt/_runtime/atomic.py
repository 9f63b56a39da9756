"""Writes a file whole or not at all."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from blunt._runtime import interrupts


def check_target(path: Path, suffixes: tuple[str, ...], *inputs: Path) -> None:
    """Refuse, before any work is done, a path that the result should not or cannot go to."""
    if any(path.exists() and given.exists() and path.samefile(given) for given in inputs):
        raise ValueError(f"{path} is the input file; write the result to another path")
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"cannot write {path}: its name must end in {' or '.join(suffixes)}")
    if path.is_dir():
        raise ValueError(f"{path} is a folder; name a file to write")
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is a device or a pipe; name a file to write")
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: create the folder {path.parent} first")
    try:
        # Only a trial is sure: permissions say nothing of a full disk, or of what root may do.
        with _draft_for(path) as draft:
            draft.write_bytes(b"\0")
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror}; choose another path") from None


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """An open file that takes the place of `path` once the block ends without an error."""
    with _draft_for(path) as draft:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
        draft.replace(path.resolve())


@contextmanager
def _draft_for(path: Path) -> Iterator[Path]:
    """A temporary path beside `path`, which is deleted afterwards.

    An OSError inside the block is raised again with the name of `path`.
    """
    draft = path.resolve().with_name(f".blunt-{secrets.token_hex(6)}.tmp")

    def delete() -> None:
        with suppress(OSError):
            draft.unlink()

    with interrupts.before_ending(delete):
        try:
            yield draft
        except OSError as error:
            raise OSError(error.errno, error.strerror or str(error), str(path)) from error
        finally:
            delete()
