"""Ctrl-C and its kin, as stops."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from loadplan.model.states import StopKind

STOPPING = {
    "normal": "Stopping: running steps finish their transaction or command. Press Ctrl-C again to cancel them.",
    "immediate": "Stopping now: cancelling what is running.",
}


@contextmanager
def collecting_stops(stops: list[StopKind]) -> Iterator[None]:
    """The first Ctrl-C, or a closed terminal, asks for a normal stop. The second, or SIGTERM, for an immediate one."""
    interrupts = 0

    def handle(number: int, frame: object) -> None:
        nonlocal interrupts
        interrupts += number == signal.SIGINT
        stops.append("immediate" if number == signal.SIGTERM or interrupts > 1 else "normal")

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                    stack.callback(signal.signal, number, signal.signal(number, handle) or signal.SIG_DFL)
        yield
