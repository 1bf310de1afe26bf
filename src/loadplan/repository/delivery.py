"""How an agent hears of an assignment, and a run of a reply.

Procrastinate's job carries only the assignment's token. Who owns the work, and how it ended, stay in our own row, so a
job that is lost or delivered twice does no harm.
"""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Iterable
from contextlib import ExitStack, suppress
from hashlib import sha256
from typing import Any

import procrastinate
import psycopg
from procrastinate.jobs import Job
from procrastinate.manager import JobManager
from procrastinate.schema import SchemaManager
from procrastinate.types import JSONDict

from loadplan.databases.postgresql_connection import connection_settings
from loadplan.repository.postgresql import PostgresqlStore
from loadplan.repository.records import Run
from loadplan.repository.store import RepositoryError, Store

_TASK = "loadplan.assignment"
_PAUSE_SECONDS = 0.5  # before connecting again
_WORKER_CONNECTIONS = 2  # and one more that listens
_jobs = JobManager(procrastinate.SyncPsycopgConnector())
log = logging.getLogger("loadplan.agent")


def _queue(agent: str) -> str:
    # It becomes part of a channel's name, which PostgreSQL holds to 63 bytes.
    return f"loadplan_{sha256(agent.encode()).hexdigest()[:16]}"


def require_connections(store: Store) -> None:
    """Behind a pooler with too few, the worker would wait for them without a word."""
    assert isinstance(store, PostgresqlStore)
    with store.translating(), ExitStack() as held:
        for _ in range(_WORKER_CONNECTIONS + 1 if store.driver.is_pooled else 0):
            held.enter_context(store.new_connection())


def open_queue(store: Store, agent: str) -> None:
    """Inside an exclusive transaction. A killed worker's jobs would stay for ever, so the queue starts empty."""
    if not store.rows("has_delivery_tables")[0][0]:
        store.driver.execute(SchemaManager.get_schema(), prepare=False)
    store.change("drop_jobs", {"queue": _queue(agent)})


def deliver(store: Store, assignments: Iterable[tuple[str, str, int]]) -> None:
    """Each token to its agent with its priority, as part of the open transaction."""
    jobs = []
    for token, agent, priority in assignments:
        arguments: JSONDict = {"token": token}
        priority = max(-(2**31), min(priority, 2**31 - 1))
        jobs.append(
            Job(
                queue=_queue(agent),
                lock=None,
                queueing_lock=None,
                task_name=_TASK,
                task_kwargs=arguments,
                priority=priority,
            )
        )
    if jobs:
        store.flush()
        try:
            _jobs.batch_defer_jobs(jobs, connection=store.driver)
        except procrastinate.exceptions.ConnectorException as error:
            raise error.__cause__ or error from None  # the store knows which of the driver's errors will pass


async def receive(store: Store, agent: str, at_once: int, take: Callable[[str], Awaitable[None]]) -> None:
    """Until it is cancelled. Procrastinate's worker ends when it loses the server, and is then made anew."""
    assert isinstance(store, PostgresqlStore)
    for chatty in ("procrastinate", "psycopg"):  # the agent reports an outage itself, once
        logging.getLogger(chatty).setLevel(logging.CRITICAL)
    asyncio.get_running_loop().set_exception_handler(lambda loop, fault: log.debug("delivery: %s", fault))
    is_pooled, restoration = store.driver.is_pooled, store.driver.restoration

    async def configure(connection: psycopg.AsyncConnection[Any]) -> None:
        autocommit = connection.autocommit
        await connection.set_autocommit(True)
        if is_pooled:  # the backend has had other clients, and will have more
            connection.prepare_threshold = None
            await connection.execute("DISCARD ALL")
            await connection.execute(restoration)
        else:  # jobs need not outlive a crash of the server: their runs deliver them again
            await connection.execute("set synchronous_commit = off")
        await connection.set_autocommit(autocommit)

    while True:
        connector = procrastinate.PsycopgConnector(
            kwargs=connection_settings(store.connection),
            configure=configure,
            min_size=1,
            max_size=_WORKER_CONNECTIONS,
            timeout=2,
        )
        app = procrastinate.App(connector=connector)
        app.task(name=_TASK)(take)
        try:
            async with app.open_async():
                await app.run_worker_async(
                    queues=[_queue(agent)],
                    concurrency=at_once,
                    delete_jobs="always",
                    install_signal_handlers=False,
                    shutdown_graceful_timeout=0,
                    fetch_job_polling_interval=2,
                )
        except (procrastinate.exceptions.ProcrastinateException, psycopg.Error) as error:
            log.debug("delivery broke off: %s", error)
        await asyncio.sleep(_PAUSE_SECONDS)


def listen_for_replies(store: Store, run: Run, heard: Callable[[], None], stop: threading.Event) -> None:
    """A notice is not repeated for a listener that was away, so the run also looks by itself."""
    assert isinstance(store, PostgresqlStore)
    while not stop.is_set():
        with suppress(psycopg.Error, RepositoryError), store.new_connection() as listener:
            listener.execute(f"listen loadplan_run_{run.id}")
            heard()
            while not stop.is_set():
                if list(listener.notifies(timeout=_PAUSE_SECONDS, stop_after=1)):
                    heard()
        stop.wait(_PAUSE_SECONDS)
