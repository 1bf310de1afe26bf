"""A mapping, read and checked."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from importlib import import_module
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from loadplan.databases.base import Client, DatabaseError
from loadplan.model.errors import Place
from loadplan.model.files import FileOptions
from loadplan.model.mappings import Mode, NewColumns
from loadplan.model.states import Counts, Outcome
from loadplan.model.topology import Connection
from loadplan.model.values import Value
from loadplan.model.variables import typed
from loadplan.model.version_cache import VersionCache
from loadplan.scenarios.program import Program
from loadplan.scenarios.session import Session
from loadplan.sql.placeholders import quote_identifier, render, written_line
from loadplan.sql.tokens import words

if TYPE_CHECKING:
    from loadplan.scenarios.executor import Executor

VALID_FROM, VALID_TO, IS_CURRENT = HISTORY = "valid_from", "valid_to", "is_current"


class QueryError(DatabaseError):
    """In the source's query. Its line counts from the start of the mapping."""


class Fragment(Struct, frozen=True):
    """A user's SQL, read as the one statement that `prefix` makes of it."""

    program: Program
    prefix: str = ""
    line: int = 0  # of its statement, counted from the start of the mapping

    @property
    def written(self) -> str:
        """Before variables are filled in, so it is the same on every night."""
        assert self.program.script
        return self.program.script.statements[0].text.removeprefix(self.prefix)

    def sql(self, session: Session) -> str:
        script = self.program.script
        assert script
        values = self._values(session)
        try:
            text = render(script.statements[0].template, values, script.dialect)
        except ValueError as error:
            raise DatabaseError(str(error)) from None
        if self.prefix and script.dialect == "sqlite":  # which takes an unknown name in double quotes for text
            for token in reversed([token for token in words(text, "sqlite") if token.text.startswith('"')]):
                name = quote_identifier(token.text[1:-1].replace('""', '"'), "mysql")
                text = text[: token.start] + name + text[token.end :]
        return text.removeprefix(self.prefix).strip() + "\n"  # it may end in a comment

    @contextmanager
    def locating_errors(self, session: Session) -> Iterator[None]:
        """Around a statement that holds this query, with no line break before it."""
        try:
            yield
        except DatabaseError as error:
            assert self.program.script
            line = self.line + written_line(
                self.program.script.statements[0].template, self._values(session), error.line
            )
            raise QueryError(str(error), line=line, conflict=error.conflict, once=error.once, lost=error.lost) from None

    def _values(self, session: Session) -> dict[str, Value]:
        return typed(self.program.uses, session.values, session.variables) | self.program.schemas


class File(Struct, frozen=True):
    path: str
    options: FileOptions
    cache: VersionCache | None = None  # of a version, whose files go before older ones in the working folder


class Check(Struct, frozen=True):
    name: str
    place: Place
    kind: Literal["condition", "not_null", "unique", "references"]
    columns: tuple[str, ...] = ()
    condition: Fragment | None = None
    table: str = ""
    referenced: tuple[str, ...] = ()


class Rejects(Struct, frozen=True):
    table: str
    limit: Decimal
    is_percent: bool

    def allows(self, bad: int, total: int) -> bool:
        return bad <= (self.limit * total / 100 if self.is_percent else self.limit)


class TableMapping(Struct, frozen=True):
    source: File | Fragment
    connection: Connection
    table: str
    mode: Mode
    key: tuple[str, ...]
    columns: dict[str, Fragment]
    ignore: tuple[str, ...]
    checks: tuple[Check, ...]
    rejects: Rejects | None
    types: dict[str, str]
    optional: tuple[str, ...]
    new_columns: NewColumns
    needs_rows: bool
    allows_repeats: bool
    identity: str  # where it is written. It outlasts an edit of the source.

    def prepare(self, executor: "Executor", session: Session) -> Callable[[Client], Counts]:
        _need_arrow()
        from loadplan.databases.bulk import port_of
        from loadplan.scenarios.mappings.appended_files import with_emptiness
        from loadplan.scenarios.mappings.loading import load
        from loadplan.scenarios.mappings.state import provide_state_table

        database = executor.pool[self.connection]
        with session.client(database) as client, session.interruptible(client.interrupt):
            state_problem = provide_state_table(database, client, self.table)
            session.feeds = tuple(with_emptiness(each, port_of(client, self.connection)) for each in session.feeds)
        return lambda client: load(self, executor, session, client, state_problem)


class FileMapping(Struct, frozen=True):
    source: File | Fragment
    target: File
    columns: dict[str, Fragment]
    ignore: tuple[str, ...]
    needs_rows: bool
    allows_repeats: bool

    def run(self, executor: "Executor", session: Session) -> Outcome:
        _need_arrow()
        from loadplan.scenarios.mappings.exporting import export

        return export(self, executor, session)


def _need_arrow() -> None:
    try:
        import_module("pyarrow")
    except ImportError as error:
        raise DatabaseError(f"mappings need pyarrow, which cannot be loaded ({error}). Install it.") from None
