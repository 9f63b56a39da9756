"""Ctrl-C. Python sees it only between statements, and one compiled call can take many seconds."""

import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

_Result = TypeVar("_Result")


def ending_at_once() -> AbstractContextManager[None]:
    """For the command line: Ctrl-C ends the process, whatever it is doing."""
    return _swapped(signal.default_int_handler, signal.SIG_DFL)


def raising() -> AbstractContextManager[None]:
    """Undoes that, where there is something to clean up."""
    return _swapped(signal.SIG_DFL, signal.default_int_handler)


@contextmanager
def _swapped(usual: Any, wanted: Any) -> Iterator[None]:
    ours = threading.current_thread() is threading.main_thread()
    if not ours or signal.getsignal(signal.SIGINT) != usual:
        yield
        return
    signal.signal(signal.SIGINT, wanted)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)


def run_interruptibly(call: Callable[..., _Result], *arguments: Any) -> _Result:
    """Wait for a long kernel on another thread. After Ctrl-C it runs to its end unwatched."""
    outcome: Future[_Result] = Future()

    def work() -> None:
        try:
            outcome.set_result(call(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return outcome.result()
