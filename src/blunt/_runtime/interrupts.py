"""Ctrl-C and SIGTERM. Python sees them only between statements, and a kernel can take seconds."""

import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, TypeVar

_Result = TypeVar("_Result")
_ENDING = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def ending_at_once() -> AbstractContextManager[None]:
    """For the command line: Ctrl-C ends the process, whatever it is doing."""
    return _swapped(signal.SIGINT, signal.default_int_handler, signal.SIG_DFL)


def raising() -> AbstractContextManager[None]:
    """Inside `ending_at_once`, let Ctrl-C raise KeyboardInterrupt again for one block."""
    return _swapped(signal.SIGINT, signal.SIG_DFL, signal.default_int_handler)


@contextmanager
def before_ending(clean_up: Callable[[], None]) -> Iterator[None]:
    """Clean up when a signal would end the process on the spot, and then let the signal end it."""

    def handle(number: int, _: object) -> None:
        clean_up()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    with ExitStack() as handlers:
        for number in _ENDING:
            handlers.enter_context(_swapped(number, signal.SIG_DFL, handle))
        yield


@contextmanager
def _swapped(number: int, usual: Any, wanted: Any) -> Iterator[None]:
    """Give a signal the `wanted` handler inside the block, if it now has the `usual` one.

    Any other handler is the user's own, and is kept. Only the main thread can set handlers.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(number) != usual:
        yield
        return
    signal.signal(number, wanted)
    try:
        yield
    finally:
        signal.signal(number, usual)


def run_interruptibly(call: Callable[..., _Result], *arguments: Any) -> _Result:
    """Run a long call on another thread and wait for its result, so that Ctrl-C works at once.

    After Ctrl-C, the call runs on in the background until it ends.
    """
    outcome: Future[_Result] = Future()

    def work() -> None:
        try:
            outcome.set_result(call(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return outcome.result()
