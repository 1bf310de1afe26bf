"""Reads a watermark table before and after a step's work, so that the step does not set it back."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from loadplan.databases.base import Client, DatabaseError, Result
from loadplan.model.errors import Place
from loadplan.model.values import is_lower, to_text
from loadplan.model.watermarks import Rows, WatermarkTable
from loadplan.sql.placeholders import literal, quote_identifier
from loadplan.sql.statements import Statement

MOST_ROWS = 10_000  # a larger table is not compared
_POLICY = "current_transaction_invalidation_policy"


class Fall(NamedTuple):
    column: str
    key: dict[str, str]
    old: str
    new: str


class WatermarkCheck:
    """One session's."""

    def __init__(self, table: WatermarkTable, dialect: str) -> None:
        self.table, self._dialect, self._before = table, dialect, Rows()
        self._targets = ", ".join(table.targets)
        self.note: str | None = None  # once it has kept a higher value

    def before_work(self, client: Client) -> None:
        self._before = self.table.earlier or self.rows(client)

    def after_work(self, client: Client, *, in_transaction: bool) -> None:
        """If a value has fallen, it raises DatabaseError for a rollback, or else stores the higher one again."""
        if not (falls := self._harmful_falls(client, in_transaction)):
            return
        name, higher = self.table.name, _text(falls[0].old)
        fall = f"set {name} back from {higher} to {_text(falls[0].new) or 'null'}"
        harm = f"the next run would append rows to {self._targets} again"
        if not _text(falls[0].new):  # no row is above null
            harm = f"the next run would skip all rows, or with a default for null append rows to {self._targets} again"
        if in_transaction and self.table.on_fall == "fail":
            raise DatabaseError(
                f"it would {fall}, so {harm}. Its transaction was rolled back. Type:\n"
                f"  {self.table.restart} --force   # finish this instance, and keep {higher}\n"
                f"To load those rows again, then delete them from {self._targets}, and set {name} back by hand."
            )
        for column, key, old, new in falls:
            terms = (
                f"{name} {'is' if value == 'NULL' else '='} {value}" for name, value in (key | {column: new}).items()
            )
            client.command(f"update {self.table.quoted} set {column} = {old} where {' and '.join(terms)}")
        if self._harmful_falls(client, in_transaction):
            raise DatabaseError(f"it has {fall}, so {harm}. Restore the value by hand, and mark this step done.")
        self.note = f"It did not {fall}, since {harm}."

    def after_success(self, client: Client) -> None:
        """Raises DatabaseError if a target has rows beyond all of the readers' values."""
        if not (self.table.is_overtaken or (self.note and not self.table.has_upper_limit)):
            return
        rows = [[_text(value) for value in row.values()] for row in self.rows(client)]
        own = [row for row in rows if self.table.constants.intersection(row)] or rows
        values = [value for row in own for value in row if value]
        for target, top in self._highest(client, in_transaction=False):
            if top and any(is_lower(v, top, "text") for v in values) and not any(self._covers(v, top) for v in values):
                raise DatabaseError(
                    f"its work has committed, but {target} has rows up to {top}, beyond the value in "
                    f"{self.table.name}. The next run would append them again. Set it by hand to the last row "
                    "that this load has added, and then mark this step done with --force."
                )

    def rows(self, client: Client, *, in_transaction: bool = False) -> Rows:
        """Empty if the table cannot be read: a step may create it."""
        result = self._query(client, f"select * from {self.table.quoted} limit {MOST_ROWS + 1}", in_transaction)
        if not result or len(result.rows) > MOST_ROWS:
            return []
        return [
            {
                quote_identifier(name, self._dialect): self._literal(value)
                for name, value in zip(result.columns, row, strict=True)
                if name.lower() in self.table.names or "*" in self.table.names
            }
            for row in result.rows
        ]

    def _literal(self, value: object) -> str:
        """A database reads a quoted date as the column's type."""
        return literal(value if value is None or isinstance(value, int) else to_text(value), self._dialect)

    def _harmful_falls(self, client: Client, in_transaction: bool) -> list[Fall]:
        """A fall does no harm if the targets are known to have no rows beyond the new value."""
        falls = list(_falls(self._before, self.rows(client, in_transaction=in_transaction))) if self._before else []
        tops = [top for _, top in self._highest(client, in_transaction)] if falls else []
        return [fall for fall in falls if not all(top and self._covers(_text(fall.new), top) for top in tops)]

    def _highest(self, client: Client, in_transaction: bool) -> Iterator[tuple[str, str | None]]:
        """Each target that may have rows, with its highest value of the limited column if that can be read."""
        for name, quoted in self.table.targets.items():
            first = self._query(client, f"select 1 from {quoted} limit 1", in_transaction) if quoted else None
            if not first or first.rows:
                query = first and self.table.bound and f"select max({self.table.bound[0]}) from {quoted}"
                found = self._query(client, query, in_transaction) if query else None
                yield name, to_text(found.rows[0][0]) if found else None

    def _covers(self, value: str, top: str) -> bool:
        return is_lower(top, value, "text") or (top == value and bool(self.table.bound and self.table.bound[1] == ">"))

    def _query(self, client: Client, query: str, in_transaction: bool) -> Result | None:
        return try_query(client, self._dialect, query, in_transaction=in_transaction)


def try_query(client: Client, dialect: str, query: str, *, in_transaction: bool) -> Result | None:
    """None if the database rejects it. Unguarded, that would end a transaction on PostgreSQL and DuckDB."""
    has_savepoint, result = in_transaction and dialect == "postgresql", None
    has_policy = in_transaction and dialect == "duckdb"
    if has_savepoint:
        client.command("SAVEPOINT loadplan_query")
    if has_policy:
        with suppress(DatabaseError):  # older versions lack the setting, and always go on after such errors
            client.command(f"SET {_POLICY} = 'SYNTACTIC_ERRORS_DO_NOT_INVALIDATE'")
    try:
        result = client.execute(query, Statement(Place("", 0), query, "SELECT", [query], "read"), None)
    except DatabaseError as error:
        if error.lost or error.conflict:
            raise
        client.watcher.raise_if_cancelled()
    if has_savepoint:  # which also gives up its locks, so the witness does not take it for the step's read
        client.command("ROLLBACK TO SAVEPOINT loadplan_query")
        client.command("RELEASE SAVEPOINT loadplan_query")
    if has_policy:
        with suppress(DatabaseError):
            client.command(f"RESET {_POLICY}")
    return result


def _falls(before: Rows, after: Rows) -> Iterator[Fall]:
    """A column holds the watermark if it has both lost and gained a value. The other columns are the row's key."""
    columns = [name for name in before[0] if after and name in after[0]]
    counts = {name: [Counter(row[name] for row in rows) for rows in (before, after)] for name in columns}
    moved = [name for name, (old, new) in counts.items() if old - new and new - old]
    keys = [name for name in columns if name not in moved]
    for column in moved:
        olds, news = (_highest_by_key(rows, keys, column) for rows in (before, after))
        for key in (key for key in olds if key in news and is_lower(_text(news[key]), _text(olds[key]), "text")):
            yield Fall(column, dict(zip(keys, key, strict=True)), olds[key], news[key])


def _highest_by_key(rows: Rows, keys: list[str], column: str) -> dict[tuple[str, ...], str]:
    found: dict[tuple[str, ...], str] = {}
    for row in rows:
        key = tuple(row[name] for name in keys)
        if key not in found or is_lower(_text(found[key]), _text(row[column]), "text"):
            found[key] = row[column]
    return found


def _text(value: str) -> str:
    """Of a literal."""
    return "" if value == "NULL" else value.strip("'()")
