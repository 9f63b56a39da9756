"""The clock that time limits run on. It stands still while kernels are compiled."""

import threading
import time


class _Clock:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pauses = 0  # how many pauses are open; they nest, as compiling does
        self._paused_at = 0.0
        self._skipped = 0.0  # the seconds that earlier pauses took

    def now(self) -> float:
        """Seconds since an arbitrary start."""
        with self._lock:
            return (self._paused_at if self._pauses else time.monotonic()) - self._skipped

    def pause(self) -> None:
        with self._lock:
            if not self._pauses:
                self._paused_at = time.monotonic()
            self._pauses += 1

    def resume(self) -> None:
        with self._lock:
            self._pauses -= 1
            if not self._pauses:
                self._skipped += time.monotonic() - self._paused_at


clock = _Clock()
