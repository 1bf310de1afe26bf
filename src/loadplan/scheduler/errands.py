"""Slow work in threads, so that the loop keeps time. Results come back to the loop's own thread."""

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable
from functools import partial
from typing import TypeVar

from loadplan.repository.store import RepositoryError

T = TypeVar("T")


class Errands:
    def __init__(self) -> None:
        self.wake = threading.Event()
        self._threads: dict[tuple[str, Hashable], threading.Thread] = {}
        self._ended: deque[tuple[tuple[str, Hashable], Callable[[], object]]] = deque()

    def has_room(self, kind: str, name: Hashable, most: int) -> bool:
        return (kind, name) not in self._threads and sum(key[0] == kind for key in self._threads) < most

    def start(self, kind: str, name: Hashable, work: Callable[[], T], then: Callable[[T | Exception], object]) -> None:
        def errand() -> None:
            result: T | Exception
            try:
                result = work()
            except Exception as error:
                result = error
            self._ended.append(((kind, name), partial(then, result)))
            self.wake.set()

        thread = threading.Thread(target=errand, name=f"scheduler {kind}", daemon=True)
        thread.start()
        self._threads[kind, name] = thread

    def collect(self) -> bool:
        """Whether any had ended. A result that meets an outage of the repository is kept for the next call."""
        self.wake.clear()
        found = bool(self._ended)
        while self._ended:
            key, then = ended = self._ended.popleft()
            try:
                then()
            except RepositoryError:
                self._ended.append(ended)
                raise
            except Exception:
                del self._threads[key]
                raise
            del self._threads[key]
        return found

    def wait(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        for thread in self._threads.values():
            thread.join(max(end - time.monotonic(), 0))
