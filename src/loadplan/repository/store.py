"""The database under the repository: transactions, named statements and migrations."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar

from msgspec import Struct

from loadplan.model.errors import InvalidError, LoadplanError, RefusedError
from loadplan.model.tree import LEAF_KINDS

Parameters = Mapping[str, Any] | Sequence[Any]
Access = Literal["read", "own", "exclusive"]  # "own" writes only the rows of one run
T = TypeVar("T")
HERE = Path(__file__).parent
FORMAT = 2  # the number of the last migration
ONLY_READ = "the repository can only be read"
_WORDS = {  # of our SQL files, which all stores spell alike
    "is_leaf": f"{{}}.kind in {tuple(sorted(LEAF_KINDS))}",
    "odi_status": (
        "case {} when 'done' then 'D' when 'error' then 'E' when 'warning' then 'M' when 'running' then 'R' "
        "when 'queued' then 'Q' when 'done_previously' then 'A' else 'W' end"
    ),
    "is_in_doubt": (  # a task whose session has ended without learning whether it committed
        "({0}.uncommitted is not null and (select ended_at from lp_sessions where id = {0}.session_id) is not null)"
    ),
    "is_mark": "m.instance_id = r.instance_id and m.step = s.name and m.from_run <= r.number",  # of step s in run r
    "is_passed": "(m.step is not null and s.status = 'done_previously')",  # by its mark, so it has no result of its own
    "is_spared": (  # a last load, by a purge. Of the databases that --db has named, only the latest counts.
        "({0}.db = '' or {0}.db = (select n.db from lp_latest_runs n where n.project = {0}.project "
        "and n.plan = {0}.plan and n.context = {0}.context order by n.run_id desc limit 1))"
    ),
    "odi_code": "replace({}, 'STOPPED', 'ODI-1530')",
    "outline_of": (  # a session
        "lp_runs r join lp_outlined o on o.instance_id = r.instance_id join lp_steps s on s.run_id = r.id "
        "left join lp_outlines d on d.outline = o.outline and d.prefix = substr(s.name, 1, 200) and d.step = s.name "
        "where r.id = {0}.run_id and s.position = {0}.position"
    ),
}


class RepositoryError(LoadplanError):
    """The repository cannot be read or written."""


class OutageError(RepositoryError):
    """For now: it may come back."""


class UnmetError(Exception):
    """A statement that had to change a row found none. Its transaction is rolled back."""


class QueryLimits(Struct, frozen=True):
    """On a query that comes from someone who could not open the repository."""

    seconds: float
    size: int  # of the answer, in characters
    hidden: frozenset[str]  # views, and the tables under them


@cache
def _views() -> str:
    return _sql_in("views")


def view_names() -> list[str]:
    return re.findall(r"create view (\w+)", _views())


def _sql_in(folder: str) -> str:
    return "\n".join(file.read_text() for file in sorted((HERE / folder).glob("*.sql")))


@cache
def _named_statements() -> dict[str, str]:
    _, *named = re.split(r"^-- name: (\w+)\n", _sql_in("statements"), flags=re.MULTILINE)
    assert len(set(named[::2])) == len(named) / 2, "a statement's name is repeated"
    return dict(zip(named[::2], named[1::2], strict=True))


class _Statements(dict[str, str]):
    """In a store's own spelling, which is worked out only for those that are used."""

    def __init__(self, store: "Store") -> None:
        self._store = store

    def __missing__(self, name: str) -> str:
        sql = self[name] = self._store.bind_style(self._store.spell(_named_statements()[name]))
        return sql


class Store(ABC):
    driver: Any
    location: str  # for messages
    dialect: str
    owners: Path | None = None  # the folder of all live runners' lock files, if they are all on one machine
    spellings: Mapping[str, str]  # of the {words} in our SQL files
    beginnings: Mapping[Access, str]

    def __init__(self) -> None:
        self._statements = _Statements(self)
        self._depth = 0
        self._closes_all = False
        self.query_limits: QueryLimits | None = None
        self.on_outage: Callable[[OutageError], None] | None = None  # pauses, or raises to give up

    @abstractmethod
    def translating(self) -> AbstractContextManager[None]:
        """Turns the driver's errors into RepositoryError."""

    @abstractmethod
    def format(self) -> int:
        """0 if nothing is there yet."""

    @abstractmethod
    def query(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        """Run a user's statement. It cannot write, and reads only the views and the tables that they show."""

    @property
    def _hidden(self) -> frozenset[str]:
        return self.query_limits.hidden if self.query_limits else frozenset()

    @property
    def open_views(self) -> list[str]:
        return [view for view in view_names() if view not in self._hidden]

    @contextmanager
    def all_tables_closed(self) -> Iterator[None]:
        """Inside the block, `query` refuses a statement that reads any table or view."""
        self._closes_all = True
        try:
            yield
        finally:
            self._closes_all = False

    @abstractmethod
    def without_source(self, view: str, columns: list[str]) -> str:
        """A query with that view's columns, which reads no table."""

    def past_stand_in(self, view: str) -> str:
        """How a WITH query of the same name refers to the view."""
        return view

    def query_error(self, cause: str) -> InvalidError:
        views = ", ".join(self.open_views)
        return InvalidError(f"{cause}\nThe repository's views are {views}. For your own tables, add --connection NAME.")

    def _check_readable(self, tables: Iterable[str]) -> None:
        readable = {*map(str.lower, view_names()), *re.findall(r"\blp_\w+", _views())} - self._hidden
        if closed := sorted(set(tables) - (set() if self._closes_all else readable)):
            raise self.query_error(f"{closed[0]} is not open to queries.")

    def _within_limits(self, rows: Iterable[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
        kept, size = [], 0
        for row in rows:
            kept.append(row)
            if self.query_limits and (size := size + len(repr(row)) + 20 * len(row)) > self.query_limits.size:
                raise InvalidError("the answer is too large for a server. Ask for fewer rows or columns.")
        return kept

    def _too_slow(self) -> InvalidError:
        seconds = f" after {self.query_limits.seconds:g} s, which is a server's limit" if self.query_limits else ""
        return InvalidError(f"the query was cancelled{seconds}. Narrow it with a where clause.")

    def bind_style(self, sql: str) -> str:
        return sql

    def spell(self, sql: str) -> str:
        words = {**self.spellings, **_WORDS}
        return re.sub(r"\{(\w+) ?([\w.]*)\}", lambda word: words[word[1]].format(word[2]), sql)

    def rows(self, name: str, parameters: Parameters = ()) -> list[Any]:
        if self._depth:
            self.flush()
            return list(self.driver.execute(self._statements[name], parameters))

        def read() -> list[Any]:
            with self.translating():
                return list(self.driver.execute(self._statements[name], parameters))

        return self.patiently(read)

    def patiently(self, attempt: Callable[[], T]) -> T:
        """Sit out an outage. `attempt` must be safe to repeat."""
        while True:
            try:
                return attempt()
            except OutageError as outage:
                if self._depth or not self.on_outage:
                    raise
                self.on_outage(outage)

    def change(self, name: str, parameters: Parameters) -> int:
        """Inside a transaction. Returns how many rows it changed."""
        self.flush()
        count: int = self.driver.execute(self._statements[name], parameters).rowcount
        return count

    # A server's store keeps these back, so that a run's whole transaction travels as one message.

    def send(self, name: str, row: Sequence[Any]) -> None:
        """A change whose count nobody needs."""
        self.send_many(name, (row,))

    def send_many(self, name: str, rows: Iterable[Sequence[Any]]) -> None:
        self.driver.executemany(self._statements[name], rows)

    def require(self, name: str, row: Sequence[Any]) -> None:
        """A change that must find its row, or else the transaction raises UnmetError."""
        if not self.driver.execute(self._statements[name], row).rowcount:
            raise UnmetError

    def insert(self, name: str, number: int | None, row: Sequence[Any]) -> int:
        """A row whose first column is its id: `number`, which came from `reserve`."""
        found: int = self.driver.execute(self._statements[name], (number, *row)).lastrowid
        return found

    def _begin(self, access: Access) -> None:
        self.driver.execute(self.beginnings[access])

    def _commit(self) -> None:
        self.driver.commit()

    def _roll_back(self) -> None:
        self.driver.rollback()

    def flush(self) -> None:  # noqa: B027
        """Carry out what has been kept back."""

    def reserve(self, table: str) -> int | None:
        """An id for `insert`, if this store needs it beforehand. Ids ascend, but may have gaps."""
        return None

    @contextmanager
    def transaction(self, access: Access = "exclusive") -> Iterator[None]:
        """One inside another is part of it."""
        if self._depth:
            yield
            return
        with self.translating():
            self._begin(access)
            self._depth = 1
            try:
                yield
                self._commit()
            except BaseException:
                with suppress(Exception):  # the first error is the one that tells
                    self._roll_back()
                raise
            finally:
                self._depth = 0

    def migrate(self) -> None:
        if self.format() == FORMAT:
            return
        with self.transaction():
            found = self.format()  # another process may have migrated while we waited for the lock
            if found > FORMAT:
                message = f"the repository {self.location} has format {found}, and this loadplan knows up to {FORMAT}."
                raise RefusedError(f"{message} Upgrade loadplan.")
            views = _views()
            drops = [f"drop view if exists {view};" for view in reversed(view_names())]
            migrations = [_sql_in(f"migrations/{number:03}") for number in range(found + 1, FORMAT + 1)]
            stamp = "create table if not exists lp_format (version integer not null);\ndelete from lp_format;\n"
            stamp += f"insert into lp_format values ({FORMAT});"
            for statement in re.split(
                r";$", self.spell("\n".join([*drops, *migrations, views, stamp])), flags=re.MULTILINE
            ):
                if statement.strip():
                    self.driver.execute(statement)

    def close(self) -> None:
        if self.driver:
            self.driver.close()
