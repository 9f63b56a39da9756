"""Checks that a UBJSON file is whole. XGBoost reads past the end of one that is cut short."""

_SIZES = {b"Z": 0, b"T": 0, b"F": 0, b"C": 1, b"d": 4, b"D": 8}
_INTEGER_SIZES = {b"i": 1, b"U": 1, b"I": 2, b"l": 4, b"L": 8}
_CLOSING = {b"[": b"]", b"{": b"}"}


def is_ubjson(content: bytes) -> bool:
    """Whether this is UBJSON, whose first key starts with a length where JSON has a quote."""
    return content[1:2] in _INTEGER_SIZES


def require_whole(content: bytes) -> None:
    """Raises a ValueError unless every length in the file ends within it."""
    reader = _Reader(content)
    reader.skip_value(reader.take(1))


class _Reader:
    """Walks through UBJSON without decoding it, and raises a ValueError at the first fault."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._position = 0

    def take(self, size: int) -> bytes:
        start = self._position
        self._position += size
        if self._position > len(self._content):
            raise ValueError("it is cut short")
        return self._content[start : self._position]

    def skip_value(self, marker: bytes) -> None:
        if marker in _CLOSING:
            self._skip_container(marker)
        elif marker in (b"S", b"H"):
            self.take(self._length())
        else:
            self.take(_size_of(marker))

    def _skip_container(self, opening: bytes) -> None:
        """Skip an array or an object, which may declare one type ("$") and a count ("#")."""
        shared_type = self.take(1) if self._accept(b"$") else None
        if not self._accept(b"#"):
            while not self._accept(_CLOSING[opening]):
                self._skip_item(opening)
        elif shared_type is not None:
            self.take(self._length() * _size_of(shared_type))
        else:
            for _ in range(self._length()):
                self._skip_item(opening)

    def _skip_item(self, opening: bytes) -> None:
        if opening == b"{":
            self.take(self._length())  # its key
        self.skip_value(self.take(1))

    def _length(self) -> int:
        """Read a length. It is taken as unsigned, so that a negative one runs past the end."""
        return int.from_bytes(self.take(_size_of(self.take(1))), "big")

    def _accept(self, marker: bytes) -> bool:
        """Consume the marker if it comes next, and return whether it did."""
        is_next = self._content.startswith(marker, self._position)
        if is_next:
            self._position += 1
        return is_next


def _size_of(marker: bytes) -> int:
    size = _INTEGER_SIZES.get(marker, _SIZES.get(marker))
    if size is None:
        raise ValueError("part of it is damaged")
    return size
