"""Finds out whether a pooler in front of PostgreSQL leaves each client its own backend.

Settings, temporary tables, prepared statements, LISTEN and the lock by which recovery finds a session all live in the
backend. A pooler in transaction or statement mode hands them to other clients, so it is refused.
"""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from itertools import count
from queue import Empty, SimpleQueue
from typing import Any

from loadplan.databases.errors import DatabaseError

SHARED_BACKENDS = (
    "a pooler there shares server connections between clients, as PgBouncer does in transaction and statement mode. "
    "Settings such as search_path would reach other clients, and rows could go to the wrong tables. "
    "Give this database or user pool_mode=session in the pooler, or connect to PostgreSQL directly."
)
_ROUNDS = 12  # in a busy pool, one round can look like session mode by chance
_ANSWER_SECONDS = 0.02
_VALID_SECONDS = 60  # a pooler can be reconfigured under a long-lived process
_passed: dict[str, float] = {}  # by URL: when the result expires
_lock = threading.Lock()
_numbers = count()


class PoolerError(DatabaseError):
    """The pooler's settings rule it out, so waiting does not help."""


def require_session_mode(url: str, own: Any, connect: Callable[[], Any]) -> None:
    """`own` is an idle DB-API connection that has had an answer, and `connect` makes another like it."""
    with _lock:
        if _passed.get(url, 0) > time.monotonic():
            return
    if _shares_backends(own, connect()):
        raise PoolerError(SHARED_BACKENDS)
    with _lock:
        _passed[url] = time.monotonic() + _VALID_SECONDS


def _shares_backends(own: Any, other: Any) -> bool:
    """Two clients ask in turn which backend they have. Nothing is set or locked, so nothing is left for others.

    One client would not do: an idle pool gives it the same backend every time. But that pool gives it to the other too.
    A full pool in session mode never answers the other, while one that shares would not let `own` pass it in the queue.
    """
    questions, answers = SimpleQueue[bool](), SimpleQueue[int]()

    def answer() -> None:
        with suppress(Exception), closing(other):  # a pooler may drop a client that waits
            while questions.get():
                answers.put(backend_pid(other))

    threading.Thread(target=answer, daemon=True).start()
    try:
        first, is_waiting = backend_pid(own), False
        for _ in range(_ROUNDS):
            if not is_waiting:
                questions.put(True)
            try:
                theirs = answers.get(timeout=_ANSWER_SECONDS)
            except Empty:
                theirs = None
            is_waiting = theirs is None
            # Twice, since a pool that uses two backends in turn would give each client the same one every round.
            if theirs == first or backend_pid(own) != first or backend_pid(own) != first:
                return True
        return False
    finally:
        questions.put(False)


def backend_pid(connection: Any) -> int:
    with closing(connection.cursor()) as cursor:
        # A driver would prepare a text that it sees repeatedly.
        cursor.execute(f"select pg_catalog.pg_backend_pid(), {next(_numbers)}")
        pid: int = cursor.fetchall()[0][0]
    connection.rollback()
    return pid
