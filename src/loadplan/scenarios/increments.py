"""Looks at an incremental load's table before and after a statement, for rows that it doubles or passes over.

On an ordinary night the table has no rows within the load's limits, and one query shows that.
"""

import shlex
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, timedelta
from typing import Any

from loadplan.databases.base import Client, Row
from loadplan.model.errors import plural, some
from loadplan.model.increments import ColumnKey, Increment, LimitedRead
from loadplan.model.states import DOUBLED_ROWS, MISSED_ROWS, FailedCheck
from loadplan.model.values import Value, to_text
from loadplan.model.variables import mentioned, typed
from loadplan.scenarios.acceptance import fail_unless_accepted
from loadplan.scenarios.session import Session
from loadplan.scenarios.watermarks import try_query
from loadplan.sql.conditions import names_in
from loadplan.sql.placeholders import literal, parse_template, quote_identifier, render

SAMPLE = 1000  # different rows
LEAST_IF_SHARED = 10  # fewer different rows of two sources may be equal by chance


class IncrementCheck:
    """For one statement, inside its transaction. It passes over a table that it cannot read: the step may create it."""

    def __init__(
        self, table: Increment, client: Client, dialect: str, values: Mapping[str, Value], session: Session
    ) -> None:
        self.table, self._client, self._dialect, self._values, self._session = table, client, dialect, values, session
        self._before: list[Row] = []
        self._restart = f"loadplan restart {session.values['instance_id']}"

    def before(self, statement: str) -> None:
        table = self.table
        found = try_query(self._client, self._dialect, f"select * from {table.quoted} where 1 = 0", in_transaction=True)
        names = [quote_identifier(each, self._dialect) for each in found.columns] if found else []
        keys: dict[ColumnKey, str] = {name[1:-1].lower(): name for name in names}
        keys |= {at - offset: name for at, name in enumerate(names) for offset in (0, len(names))}

        def column(key: ColumnKey) -> str | None:
            return keys.get(key.lower() if isinstance(key, str) else key)

        if not (limited := next(filter(None, map(column, table.limited)), None)):
            return
        compared = {*(map(column, table.columns) if table.columns else names)} - {limited, *map(column, table.stamps)}
        self._column, self._others = limited, [name for name in names if name in compared]
        with suppress(ValueError):  # a variable has no value in this step
            terms = [f"{column(key)} = {self._constant(text)}" for key, text in table.constants.items() if column(key)]
            self._own = f"from {table.quoted} where {' and '.join(terms) or '1 = 1'}"
            if table.read and table.read.statement == statement:
                self._refuse_gap(table.read)
            if table.statement == statement:
                self._before = self._first_sample()

    def after(self, inserts: int | None) -> None:
        """Chance makes some rows equal. A repeat adds most of the rows again, each as often as it was there."""
        if not self._before or inserts == 0:
            return
        table, low, top = self.table, self._before[-1][0], self._before[0][0]
        after = self._sample(f"between {self._literal(low)} and {self._literal(top)}") or []
        counts = {repr(row[:-1]): row[-1] for row in after}
        old = [row for row in self._before if repr(row[:-1]) in counts and not (table.repeats_bound and row[0] == top)]
        added = [(row, counts[repr(row[:-1])] - row[-1]) for row in old]
        doubled = [(row[0], more) for row, more in added if more > 0 and row[-1] % more == 0]
        is_most = 2 * len(doubled) > min(len(old), inserts or len(old))
        if not is_most or (table.is_shared and len(doubled) < LEAST_IF_SHARED):
            return
        rows = "at least " * (len(after) == SAMPLE) + plural(sum(more for _, more in doubled), "row")
        first, last, name = to_text(doubled[-1][0]), to_text(doubled[0][0]), self._column[1:-1]
        cause = "That date is loaded already" if table.is_dated else "Its watermark is behind the table"
        fix = f"after you have deleted the earlier copies of its rows from {table.name}"
        if others := [each for each, doubles in table.loads.tables.items() if doubles and each != table.name]:
            fix += f", and taken out of {', '.join(others)} whatever other instances added for the same rows"
        lines = [f"  {self._restart}   # {fix}"]
        if table.watermark and not table.is_shared and (table.stagers or table.read):
            lines.append(self._from_watermark(f"to the last {name} that {table.name} has", table.stagers))
        elif table.stagers:
            lines.append(f"  {self._redo(table.stagers)}   # if another run has staged these rows")
        fail_unless_accepted(
            self._session,
            FailedCheck("no_repeat", table.name),
            f"it would double {rows} in {table.name}: equal ones were there before, with {name} "
            f"{first if first == last else f'{first} to {last}'}.",
            self._choices(f"{cause}, as after a reload, a restore or an earlier run.", lines, "If they are meant"),
            DOUBLED_ROWS,
        )

    def _choices(self, cause: str, lines: list[str], last: str) -> str:
        if committed := [step for step in self.table.loads.writers if self.table.is_done.get(step)]:
            cause += f" In this instance, {some(committed)} had already committed rows within these limits."
        return "\n".join([f"{cause} Choose:", *lines, last])

    def _from_watermark(self, where: str, steps: tuple[str, ...] = ()) -> str:
        """Each step that has gone by the wrong value has to run again."""
        table = self.table
        fix = f"after you have set {table.watermark or 'the watermark'} {where}"
        if others := [each for each in table.loads.tables if each != table.name]:
            fix += f", and brought {', '.join(others)} to that same point, with all rows up to it and no later ones"
        readers = {step: table.is_done[step] for step in table.loads.readers if step in table.is_done}
        if pending := [step for step, is_done in readers.items() if not is_done]:  # they may be running beside it
            fix += f"; add --redo for each of these that has finished meanwhile: {', '.join(pending)}"
        return f"  {self._redo((*steps, *filter(readers.get, readers)))}   # {fix}"

    def _redo(self, steps: tuple[str, ...]) -> str:
        return " ".join([self._restart, *(f"--redo {shlex.quote(step)}" for step in dict.fromkeys(steps))])

    def _first_sample(self) -> list[Row]:
        """Of the rows within the load's limits. If those are not known, a repeat still meets the latest rows."""
        table, column = self.table, self._column
        if table.window and (rows := self._sample(*map(self._render, table.window))) is not None:
            return rows
        if table.days is not None:
            day = date.fromisoformat(self._render("'${load_date:%Y-%m-%d}'").strip("'")) + timedelta(table.days)
            if (rows := self._sample(f">= '{day}'", f"< '{day + timedelta(1)}'")) is not None:
                return rows
        latest = f"select {column} {self._own} and {column} is not null order by {column} desc limit 100"
        return self._sample(f">= (select min({column}) from ({latest}) latest)") or []

    def _sample(self, *comparisons: str) -> list[Row] | None:
        """Different rows, from the highest limited value down, each with its count."""
        # Some of these databases' types, such as json, cannot be compared, and some values cannot be fetched.
        as_text = self._dialect in ("postgresql", "duckdb")
        others = [f"cast({each} as text)" if as_text else each for each in self._others]
        places = [str(at + 1) for at in range(len(others) + 1)]
        return self._rows(
            f"select {', '.join([self._column, *others])}, count(*) "
            f"{' and '.join([self._own, *map(self._comparison, comparisons)])} "
            f"group by {', '.join(places)} order by {', '.join(['1 desc', *places[1:]])} limit {SAMPLE}"
        )

    def _comparison(self, rest: str) -> str:
        """On DuckDB, a value that cannot be converted would end the transaction. TRY takes no subquery."""
        term = f"{self._column} {rest}"
        return f"try({term})" if self._dialect == "duckdb" and "select" not in names_in(rest) else term

    def _refuse_gap(self, read: LimitedRead) -> None:
        """The source must have the table's last value too, or the table may only store it with less precision."""
        table, bound, column = self.table, self._render(read.bound), self._render(read.column)
        if not (behind := self._rows(f"select m from (select max({self._column}) m {self._own}) t where m < {bound}")):
            return
        top = self._literal(behind[0][0])
        counts = f"count(case when {column} = {top} then 1 end), count(case when {column} > {top} then 1 end)"
        found = self._rows(f"select {counts} {self._render(read.rows)} and {column} >= {top} and {column} <= {bound}")
        if found and all(found[0]):
            reached = to_text(behind[0][0])
            lines = [self._from_watermark(f"back to {reached}")]
            fail_unless_accepted(
                self._session,
                FailedCheck("no_gap", table.name),
                f"it would skip {plural(found[0][1], 'row')} for {table.name}: that is loaded up to "
                f"{self._column[1:-1]} {reached}, and the watermark is beyond it.",
                self._choices("The table may have been restored alone.", lines, "If the rows are not wanted"),
                MISSED_ROWS,
            )

    def _rows(self, query: str) -> list[Row] | None:
        found = try_query(self._client, self._dialect, query, in_transaction=True)
        return found.rows if found else None

    def _constant(self, text: str) -> str:
        """To compare it with a number, DuckDB converts a text column, and a failure ends the transaction."""
        return self._render("'" + text.strip("'") + "'" if self._dialect == "duckdb" else text)

    def _literal(self, value: Any) -> str:
        return literal(value, self._dialect)

    def _render(self, text: str) -> str:
        session = self._session
        values = typed(session.variables.keys() & mentioned(text), session.values, session.variables)
        return render(parse_template(text, self._dialect), {**values, **self._values}, self._dialect)
