"""Running the tools, which block, in threads that stop when their caller has gone."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from ..inputs.cancellation import cancelled_by

T = TypeVar("T")

_THREADS = 40
_LONGEST_STOP_S = 5.0  # A write that has begun may finish. Ending it sooner would be safe too.


class Workers:
    """The threads of one server. The SDK's own would run a cancelled tool to its end."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_THREADS, "ruflo-flywheel tool")
        self._running: dict[Future[Any], threading.Event] = {}

    async def run(self, action: Callable[[], T]) -> T:
        """Run an action in a thread. If this is cancelled, the action stops at its next wait."""
        cancelled = threading.Event()

        def cancellable() -> T:
            with cancelled_by(cancelled):
                return action()

        future = self._pool.submit(cancellable)
        self._running[future] = cancelled
        try:
            return await asyncio.wrap_future(future)
        finally:
            cancelled.set()
            del self._running[future]

    def exit_on_signals(self) -> None:
        """Have Ctrl-C, SIGTERM and SIGHUP stop every action, and then end the process."""
        if sys.platform == "win32":
            return
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # As it is under nohup.
                asyncio.get_running_loop().add_signal_handler(number, self._exit, number)

    def _exit(self, signal_number: int) -> None:
        for cancelled in self._running.values():
            cancelled.set()
        wait(self._running, _LONGEST_STOP_S)
        os._exit(128 + signal_number)  # An ordinary exit would wait for the next line of input.
