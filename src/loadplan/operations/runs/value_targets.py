"""Compares a kept lower bound with the rows of the tables that it bounds, whatever has changed either of them.

The repository has each table's highest value from when it last agreed with the bound. While both are unchanged,
nothing else is asked. Otherwise only rows are evidence: those that would be appended again, or never.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from loadplan.databases.base import DatabaseError
from loadplan.databases.inquiry import Inquiry
from loadplan.databases.marks import MarksLockedError
from loadplan.model.errors import plural
from loadplan.model.tree import Kept
from loadplan.model.values import canonical, parse
from loadplan.operations.runs.value_bounds import Bounds
from loadplan.operations.runs.value_feeds import Feed, Feeds
from loadplan.repository.kept_values import Level
from loadplan.sql.appends import bare
from loadplan.sql.placeholders import literal

Levels = dict[str, Level]  # by the name of a feed


class Gap(NamedTuple):
    """Rows that a feed would append again, or never."""

    feed: Feed
    is_ahead: bool  # the table holds rows above the bound. If not, it lacks rows below it.
    rows: int
    reached: str | None  # how far the table is loaded; None if it is empty

    def __str__(self) -> str:
        key, column, rows = self.feed.key, bare(self.feed.column), plural(self.rows, "row")
        held = f"is loaded up to {column} {self.reached}" if self.reached else "is empty"
        return f"{key} {held}, so {self.feed.step} would {f'append {rows} again' if self.is_ahead else f'skip {rows}'}"


class TargetCheck:
    """For one kept value. It passes over a table that it cannot read, which the loader will create or report."""

    def __init__(self, bounds: Bounds, kept: Kept, inquiry: Inquiry) -> None:
        self.bounds, self.kept, self._inquiry = bounds, kept, inquiry
        self.launch, self.variable = bounds.launch, bounds.variable(kept)
        self._highest: dict[str, Any] = {}
        self.feeds = list(Feeds(bounds, kept, lambda connection, query: inquiry.result(connection, query).columns))

    def measure(self, bound: str | None, earlier: Levels) -> Levels:
        levels = {}
        for name, feed in {feed.name: feed for feed in self.feeds if feed.name not in self.bounds.slow}.items():
            with self._passing_over(feed):
                query, then = f"select max({feed.column}) from {feed.table}", earlier.get(name)
                # The condition lets a database leave out partitions and blocks of older rows.
                top = self._row(feed, f"{query} where {feed.column} >= {then.highest}")[0] if then else None
                self._highest[name] = top = self._row(feed, query)[0] if top is None else top
                levels[name] = Level(bound, literal(top, feed.connection.dialect))
        return levels

    def gaps(self, bound: str, earlier: Levels, now: Levels, *, is_confirmed: bool) -> list[Gap]:
        """An operator who has set the value has said that the rows up to it are loaded, or not wanted."""
        found = []
        for feed in (each for each in self.feeds if each.name in now and each.step in self.launch.programs.steps):
            if (then := earlier.get(feed.name)) == now[feed.name]:
                continue
            # A purge of old rows may leave none. So an empty table counts only if the value has moved without it.
            is_purged = self._highest[feed.name] is None and (then.bound == bound if then else not earlier)
            gap = self._gap(feed, bound)
            if gap and (gap.is_ahead or not (is_confirmed or is_purged)):
                found.append(gap)
        return found

    def value_for(self, gap: Gap) -> str | None:
        """The bound from which its feed loads each row once. None if that cannot be told."""
        feed, found = gap.feed, None
        with self._passing_over(feed), suppress(ValueError):
            if gap.reached is None:
                return self.variable.default
            value = canonical(gap.reached, self.variable.type)
            if feed.is_inclusive:
                above = f"q.{feed.column} > {self._literal(feed, value)}"
                lowest = self._row(feed, f"select min(q.{feed.column}) from ({feed.rows}) q where {above}")[0]
                value = canonical(lowest, self.variable.type)
            found = value
        return found

    def fits_all(self, bound: str) -> bool:
        return not any(self._gap(feed, bound) for feed in self.feeds if feed.name in self._highest)

    def _gap(self, feed: Feed, bound: str) -> Gap | None:
        with self._passing_over(feed), suppress(ValueError):  # the run reports a value that no longer fits its type
            column, top, value = feed.column, self._highest[feed.name], self._literal(feed, bound)
            above, columns = f"{column} {'>=' if feed.is_inclusive else '>'} ", ", ".join(feed.columns)
            # Whole rows, since another source may load the same numbers into the table.
            taken = f"select {columns} from ({feed.rows}) q where {above}{value}"
            both = f"select {columns} from {feed.table} where {above}{value} intersect {taken}"
            rows, reached = self._row(feed, f"select count(*), max({column}) from ({both}) r")
            if rows:
                return Gap(feed, True, rows, canonical(reached, "text"))
            terms = [f"not {above}{value}"]
            terms += [f"{column} > {literal(top, feed.connection.dialect)}"] if top is not None else []
            if self.variable.default is not None:
                terms.append(f"{above}{self._literal(feed, self.variable.default)}")
            skipped = f"select count(*) from ({feed.rows}) q where {' and '.join(terms)}"
            if feed.is_exact and (rows := self._row(feed, skipped)[0]):
                return Gap(feed, False, rows, canonical(top, "text"))
        return None

    def _literal(self, feed: Feed, value: str | None) -> str:
        return literal(parse(value, self.variable.type), feed.connection.dialect)

    @contextmanager
    def _passing_over(self, feed: Feed) -> Iterator[None]:
        try:
            yield
        except MarksLockedError:
            self.bounds.slow.add(feed.name)
            self.launch.notes.append(
                f"'{self.kept[2]}' was not compared with {feed.key}, as that takes too long. "
                f"Add an index on {bare(feed.column)}."
            )
        except DatabaseError:
            pass

    def _row(self, feed: Feed, query: str) -> tuple[Any, ...]:
        return tuple(self._inquiry.rows(feed.connection, query)[0])
