"""Turns a file's bytes into text."""

import io
import re
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

# The encodings that exported tables come in. If chardet may choose from all that it knows, it takes
# some Western files for Baltic or old Macintosh ones.
_ENCODINGS = [
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("iso8859-2", "koi8-r", "cp932", "euc-jp", "gb18030", "big5", "cp949"),
]
# By far the commonest encoding wins a near tie, as between "£" and the "Ł" that has the same byte.
_COMMONEST = "Windows-1252"
_ODDS: dict[str | None, float] = {_COMMONEST: 1.25}
_SAMPLED_LINES = 10_000
_WORD = re.compile(rb"[@-~\x80-\xff]+")  # the second byte of a Japanese letter may be any of these
NOT_TEXT = "it is not text; name its --format, or an --encoding such as utf-16-le"


class Decoded(NamedTuple):
    text: str
    notes: list[str]  # the encoding, if it was guessed


def decoded(data: bytes, encoding: str | None) -> Decoded:
    """Decode in the given encoding, or else as UTF-8 if that works, or else by chardet's guess."""
    notes: list[str] = []
    if encoding is None:
        with suppress(UnicodeDecodeError):
            return Decoded(data.decode("utf-8-sig"), notes)
        encoding = _guess(data)
        notes.append(f"text read as {encoding} (if that is wrong, pass --encoding)")
    try:
        return Decoded(data.decode(encoding).removeprefix("\ufeff"), notes)
    except (UnicodeError, LookupError):
        raise ValueError(f"it is not {encoding} text; check --encoding") from None


def _guess(data: bytes) -> str:
    import chardet

    is_wide = b"\0" in data  # UTF-16 and UTF-32, whose words are not runs of bytes
    sample = data if is_wide else _sample_words(data)
    if not is_wide and len({byte for byte in sample if byte >= 0x80}) == 1:
        return _COMMONEST  # one character, such as that of "m³", fits every encoding
    guesses = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_ENCODINGS)
    best = max(guesses, key=lambda guess: guess["confidence"] * _ODDS.get(guess["encoding"], 1))
    encoding = best["encoding"]
    if encoding is None:
        raise ValueError(NOT_TEXT)
    return encoding


def _sample_words(data: bytes) -> bytes:
    """The distinct words of the header and of the lines that have non-ASCII bytes.

    chardet expects prose. A table's digits and repeated cells would outweigh its few accented
    words.
    """
    file = io.BytesIO(data)
    header = file.readline()
    lines = islice((line for line in file if not line.isascii()), _SAMPLED_LINES)
    words = dict.fromkeys(_WORD.findall(header + b"".join(lines)))
    return b" " + b" ".join(words) + b" "
