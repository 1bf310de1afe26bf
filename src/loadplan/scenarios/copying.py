"""The client's end of a PostgreSQL COPY: rows in the script, a file, or a command."""

import re
import shlex
import subprocess
import threading
from collections.abc import Iterable, Mapping
from contextlib import closing
from io import BytesIO
from os.path import expanduser
from typing import Any

from loadplan.databases.base import Client, DatabaseError, Result
from loadplan.model.values import Value
from loadplan.scenarios.output import Output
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
        folders = [render(folder, values, "postgresql") for folder in statement.copy.folders]
        folder = session.host.folder.joinpath(*map(expanduser, folders))
        if statement.copy.kind == "rows":
            return _with_rows(client, sql, statement, target, session)
        if statement.copy.kind == "program":
            enter = f"cd {shlex.quote(str(folder))}\n" if folders else ""
            return _with_program(client, sql, statement, enter + target, session)
        path = folder / expanduser(target)  # noqa: PTH111
        with path.open("rb") if loads else path.open("wb") as stream, session.interruptible(client.interrupt):
            return client.copy(sql, statement, stream)
    except OSError as error:
        raise DatabaseError(
            f"cannot copy {statement.copy.direction} {error.filename or 'it'}: {error.strerror}"
        ) from None
    except ValueError as error:
        raise DatabaseError(str(error)) from None


class _Printer(BytesIO):
    """Passes rows on in blocks as they come, so that a table of any size can be printed."""

    def __init__(self, output: Output) -> None:
        self._output = output

    def writelines(self, lines: Iterable[Any]) -> None:
        block = bytearray()
        for line in lines:
            block += line
            if len(block) > 1 << 16:
                self._output.write_bytes(bytes(block))
                block.clear()
        self._output.write_bytes(bytes(block))


def _with_rows(client: Client, sql: str, statement: Statement, rows: str, session: Session) -> Result:
    stream = BytesIO(rows.encode()) if statement.action == "insert" else _Printer(session.output)
    try:
        with session.interruptible(client.interrupt):
            return client.copy(sql, statement, stream)
    except DatabaseError as error:
        if row := re.search(r"^CONTEXT: COPY .*?, line (\d+)", str(error), re.MULTILINE):
            error.line = sql.count("\n") + int(row[1])
        raise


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
