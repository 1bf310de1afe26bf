"""The client's end of a PostgreSQL COPY: rows in the script, a file, or a command."""

import subprocess
import threading
from collections.abc import Mapping
from contextlib import closing
from io import BytesIO

from loadplan.databases.base import Client, DatabaseError, Result
from loadplan.model.values import Value
from loadplan.scenarios.processes import Child, describe_exit, environment
from loadplan.scenarios.session import Session
from loadplan.scenarios.shell import STRICT_SHELL
from loadplan.sql.placeholders import render
from loadplan.sql.statements import Statement


def client_copy(
    client: Client, sql: str, statement: Statement, values: Mapping[str, Value], session: Session
) -> Result:
    assert statement.copy
    loads = statement.copy.direction == "from"
    try:
        target = render(statement.copy.target, values, "postgresql")
        if statement.copy.kind == "program":
            return _with_program(client, sql, statement, target, session)
        path = session.host.folder / target if statement.copy.kind == "file" else None
        stream = (path.open("rb") if loads else path.open("wb")) if path else BytesIO(target.encode())
        with stream, session.interruptible(client.interrupt):
            return client.copy(sql, statement, stream)
    except OSError as error:
        raise DatabaseError(
            f"cannot copy {statement.copy.direction} {error.filename or 'it'}: {error.strerror}"
        ) from None
    except ValueError as error:
        raise DatabaseError(str(error)) from None


def _with_program(client: Client, sql: str, statement: Statement, command: str, session: Session) -> Result:
    loads = statement.action == "insert"
    streams = {"stderr": subprocess.PIPE} if loads else {"stdin": subprocess.PIPE}
    with closing(Child([*STRICT_SHELL, "-c", command], session, environment(session.values), **streams)) as child:
        stream = child.process.stdout if loads else child.process.stdin
        assert stream
        waiter = threading.Thread(target=child.wait, args=(session.output,))
        waiter.start()

        def interrupt() -> None:
            client.interrupt()
            child.end()

        def check() -> None:
            """Before the COPY ends: a command that died halfway must not load half a file."""
            waiter.join()
            if child.process.returncode:
                raise DatabaseError(f"the program {describe_exit(child.process.returncode)[1]}")

        try:
            with session.interruptible(interrupt):
                with stream:
                    result = client.copy(sql, statement, stream, check if loads else None)
                check()
                return result
        finally:
            if waiter.is_alive():
                child.end()
            waiter.join()
