"""The driver's event queue, which runs the callbacks of Ray's threads on one thread."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

_POLL_INTERVAL_S = 0.2


class EventQueue:
    """Any thread may add callbacks. They run, and raise, in `run_callbacks`."""

    def __init__(self) -> None:
        self._callbacks: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def call_soon(self, callback: Callable[..., None], *arguments: Any) -> None:
        self._callbacks.put(partial(callback, *arguments))

    def call_when_ready(self, ref: Any, callback: Callable[[Future[Any]], None]) -> None:
        """Call `callback` with the future of an `ObjectRef`, once that has resolved."""
        ref.future().add_done_callback(partial(self.call_soon, callback))

    def raise_soon(self, error: BaseException) -> None:
        failure: Future[None] = Future()
        failure.set_exception(error)
        self.call_soon(failure.result)

    def run_callbacks(self) -> None:
        """Wait briefly for a callback, and run all that are then queued."""
        with suppress(Empty):
            self._callbacks.get(timeout=_POLL_INTERVAL_S)()
            for _ in range(self._callbacks.qsize()):
                self._callbacks.get_nowait()()
