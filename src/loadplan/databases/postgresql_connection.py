"""A connection to PostgreSQL that has one backend to itself, directly or through a pooler in session mode."""

import os
import re
import selectors
import time
from contextlib import suppress
from functools import partial
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus
from psycopg.sql import Literal

from loadplan.databases.base import Watcher
from loadplan.databases.pooler import require_session_mode
from loadplan.model.topology import Connection

_CONNECT_SECONDS = 15
_POLL_SECONDS = 0.25
# A pooler sets these for its client with SET, so DISCARD ALL does not bring them back.
_STARTUP_PARAMETERS = ("client_encoding", "DateStyle", "TimeZone", "standard_conforming_strings", "application_name")
_OPTION = re.compile(r"(?:^|\s)(?:-c\s*|--)([\w.-]+)=((?:\\.|[^\s\\])*)")


class _SignedCursor(psycopg.Cursor[Any]):
    connection: "SessionConnection"

    def execute(self, query: Any, *arguments: Any, **options: Any) -> Any:
        return super().execute(self.connection.signed(query), *arguments, **options)

    def copy(self, statement: Any, *arguments: Any, **options: Any) -> Any:
        return super().copy(self.connection.signed(statement), *arguments, **options)


class SessionConnection(psycopg.Connection[Any]):
    pid = 0  # of its backend
    is_pooled = False
    signature = ""  # a comment that starts each statement
    restoration = ""  # sets what the client asked for when it connected, if a reset loses that

    def signed(self, sql: str) -> str:
        return self.signature + sql if self.signature else sql

    def hand_back(self) -> None:
        """Close it, and let a pooler use the backend again."""
        super().close()

    def close(self) -> None:
        """A pooler need not reset a backend for its next client, but must end one that is left in a transaction."""
        if self.is_pooled and not self.closed:
            with suppress(psycopg.Error):
                self.pgconn.send_query(b"begin")
        super().close()


def connection_settings(connection: Connection) -> dict[str, Any]:
    settings: dict[str, Any] = {"fallback_application_name": "loadplan", "client_encoding": "utf8"}
    if "PGCONNECT_TIMEOUT" not in os.environ:
        settings["connect_timeout"] = _CONNECT_SECONDS
    return settings | conninfo_to_dict(
        connection.url, password=connection.password, sslpassword=connection.key_password
    )


def connect(connection: Connection, watcher: Watcher) -> SessionConnection:
    """Raises the driver's errors, PoolerError, or what the watcher raises when it will wait no longer."""
    # DISCARD ALL forgets prepared statements, and a script's statements run only once anyway.
    settings = {"autocommit": True, "prepare_threshold": None, **connection_settings(connection)}
    driver = SessionConnection.connect(**settings)
    try:
        driver.pid = _wait_for_backend(driver, watcher, float(settings.get("connect_timeout", _CONNECT_SECONDS)))
        if driver.pid != driver.info.backend_pid:  # a pooler makes up the number that it gives at login
            require_session_mode(connection.url, driver, partial(psycopg.connect, **settings))
            driver.is_pooled, driver.cursor_factory, driver.restoration = True, _SignedCursor, _restoration(driver)
            driver.execute("DISCARD ALL")  # what an earlier client left
            driver.execute(driver.restoration)
    except BaseException:
        driver.close()
        raise
    return driver


def _wait_for_backend(driver: SessionConnection, watcher: Watcher, seconds: float) -> int:
    """A full pool accepts a client, and then holds its first query back."""
    pgconn, deadline = driver.pgconn, time.monotonic() + seconds
    pgconn.send_query(b"select pg_catalog.pg_backend_pid()")
    with selectors.DefaultSelector() as readable:
        readable.register(pgconn.socket, selectors.EVENT_READ)
        while pgconn.is_busy():
            if readable.select(_POLL_SECONDS):
                pgconn.consume_input()
            else:  # the watcher's patience counts only after the time that connecting may take anyway
                pause = _POLL_SECONDS if time.monotonic() > deadline else 0
                watcher.wait(pause, "waits for the server, or for a free connection of its pooler")
    result, *_ = iter(pgconn.get_result, None)
    if result.status != ExecStatus.TUPLES_OK:
        raise error_from_result(result)
    return int(result.get_value(0, 0) or 0)


def _restoration(driver: SessionConnection) -> str:
    """It includes the URL's `options`, which a pooler may be told to drop without a word."""
    values = [(name, driver.info.parameter_status(name)) for name in _STARTUP_PARAMETERS]
    for name, value in _OPTION.findall(driver.info.options):
        values.append((name.replace("-", "_"), re.sub(r"\\(.)", r"\1", value)))
    calls = (
        f"pg_catalog.set_config('{name}', {Literal(value).as_string(driver)}, false)"
        for name, value in values
        if value is not None
    )
    return f"select {', '.join(calls)}"
