"""What a step risks if it runs for a date again, or after a later date. Only what its statements show is safe."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from loadplan.compiler.lineage.names import Key
from loadplan.model.tree import Step, Tree
from loadplan.model.variables import BUILT_IN, mentioned
from loadplan.scenarios.program import Program
from loadplan.sql.conditions import names_in, reads_the_clock
from loadplan.sql.dated_rows import (
    are_of_one_day,
    column_in_period,
    date_column,
    dated_subjects,
    may_differ_by_date,
    nested,
    whole_periods,
)
from loadplan.sql.lineage.phrases import Name, Phrase, parse_phrases
from loadplan.sql.query_rows import UNKNOWN, Select, Source, facts_of
from loadplan.sql.statements import ROW_CHANGES
from loadplan.sql.terms import COLUMN, DATE, EQUALS_DATE, LOAD_DATE, Term, expression
from loadplan.sql.tokens import SqlError
from loadplan.sql.written_rows import Write, read_write, reads_in

if TYPE_CHECKING:
    from loadplan.operations.runs.workloads import Loader, Workload

_CREATE = r"CREATE(?: OR REPLACE| TEMP| TEMPORARY| UNLOGGED)* TABLE"
_PLACEHOLDER = re.compile(r"\$\{ *([\w.]+) *(:name)? *\}")


class Risks(NamedTuple):
    doubles: set[Key]  # a second run for the date may add rows that no delete has removed
    overwrites: set[Key]  # it may delete or replace the rows of other dates
    consults: set[Key]  # it may read what the runs for other dates have left there
    changes: set[Key]  # it may change rows otherwise than by an insert, an upsert or a delete
    windows: set[Key]  # it adds rows that the run for another date may add too, or that the clock chooses
    undated: set[Key]  # it adds the same rows for every date, unless its input changes
    # The sources whose rows the plan takes away, though this step would need them to replace its date's rows.
    # Each has the column that holds the date, if that is known.
    consumed: dict[Key, str | None]
    columns: dict[Key, tuple[str, int]]  # of the rows that it adds, as `date_column` gives them
    recomputes: set[Key]  # it replaces the date's whole period there, such as its month, from all rows of that period


def optional_steps(step: Step, outer: tuple[str, ...] = (), is_tolerated: bool = False) -> dict[str, set[str]]:
    """For each leaf, the steps around it that the plan may go on without. A step relies only on one with no others."""
    outer += (step.name,) if is_tolerated or step.ignore_error or step.kind in ("when", "else") else ()
    inner = (optional_steps(each, outer, bool(step.max_errors)) for each in step.children)
    return {step.name: {*outer}} | {name: around for each in inner for name, around in each.items()}


def carried_variables(tree: Tree) -> set[str]:
    """Those whose value may come from an earlier run."""
    return {name for name, each in tree.variables().items() if each.keep} - {*tree.root.binds}


def risks_of(workload: "Workload", dates: set[str], running: Collection[str]) -> dict["Loader", Risks]:
    """Of the steps that have run or will. Only the deletes of those that are `running` make room for rows."""
    history = _History(workload, dates)
    has_run = {*workload.open_steps, *workload.work, *workload.marked}
    steps = {each: history.run(each, each.name in running) for each in workload.loaders if each.name in has_run}
    return {each: history.judge(each, *found) for each, found in steps.items()}


_Reads = list[tuple[Hashable, float | None, list[Term]]]


class _History:
    """Follows a plan's statements in their order."""

    def __init__(self, workload: "Workload", dates: set[str]) -> None:
        self._dates = dates = dates - carried_variables(workload.tree)
        self._optional = optional_steps(workload.tree.root)
        self._cleared_in: dict[Hashable, set[str]] = {}  # the optional steps around the one that has emptied a table
        self._changes = defaultdict[Hashable, list[Write]](list)  # all deletes and updates
        self._windows = defaultdict["Loader", set[Hashable]](set)
        self._undated = defaultdict["Loader", set[Hashable]](set)
        self._rows: dict[Hashable, list[Select]] = {}  # of the tables that have been emptied: all that they hold
        self._deletes = defaultdict[Hashable, list[tuple[Write, set[str]]]](list)
        self._added = defaultdict[Hashable, list[Select]](list)
        self._code = defaultdict["Loader", str](str)
        self._written_after = defaultdict["Loader", set[Hashable]](set)
        formulas = defaultdict[str, set[str]](set)
        for scope in workload.tree.scopes.values():
            for name in dates & scope.variables.keys():
                formulas[name] |= {re.sub(r"(?i)^\s*select\b|\bfrom dual\b|;", "", scope.variables[name].refresh or "")}
        for name, text in (each for step in workload.tree.steps() for each in step.set if each[0] in dates):
            formulas[name].add(text or "null")
        self._formulas = {name: max(texts) for name, texts in formulas.items() if len(texts - {""}) == 1}

    def run(self, loader: "Loader", is_running: bool) -> tuple[list[Write | None], set[Key], _Reads]:
        """Its writes, the tables for which no delete has made room, and what it reads."""
        effect, writes, reads = loader.effect, list[Write | None](), _Reads()
        doubled, appended = set[Hashable](), set[Hashable]()
        around = self._optional[loader.name]

        def source(name: Name) -> Source:
            table = effect.table(name)
            is_emptied = self._cleared_in.get(table, around) <= around
            return Source(name[-1], table, self._rows.get(table, []) if is_emptied else [])

        for statement in self._statements(loader):
            self._code[loader] += f"{expression(statement)} ; "
            reads += (own_reads := list(reads_in(statement, source)))
            writes.append(write := read_write(statement, source))
            if not write:
                self._forget(effect.writes)
                continue
            table = write.table
            self._changes[table] += [write] if write.kind in ("delete", "update") else []
            if write.kind == "create" or (write.kind == "delete" and not write.terms):
                self._rows[table], self._cleared_in[table] = write.rows, around
            elif write.kind == "delete":
                is_steady = all(self._is_steady(each, loader) for each in write.terms)
                self._deletes[table] += [(write, around)] if is_running and is_steady else []
            elif write.kind == "update" and table in self._rows:
                items = [*((name, UNKNOWN) for name in write.assigned), ("*", "")]
                self._rows[table] = [Select(items, [Source("", None, self._rows[table])])]
            elif table in self._rows:
                is_known = write.rows and write.kind != "upsert"
                self._rows[table] = [*self._rows[table], *(write.rows if is_known else [Select()])]
            if write.kind in ("append", "add", "upsert"):
                self._added[table] += write.rows
                appended.add(table)
                deletes = [each for each, optional in self._deletes[table] if optional <= around]
                left = [each for each in write.rows if not any(delete.removes([each]) for delete in deletes)]
                doubled |= {table} if left or not write.rows else set()
                for each in left:
                    self._note_dating(loader, table, [each])
            if write.kind != "delete" and not (write.rows or write.day) and all(day is None for _, day, _ in own_reads):
                text, staged = expression(statement), [e for key in effect.inputs for e in self._rows.get(key, ())]
                if not re.search(EQUALS_DATE, text):  # it may add to stored values
                    self._note_dating(loader, table, staged, text)
        for earlier in self._code.keys() - {loader}:
            self._written_after[earlier] |= effect.writes
        written = {each.table for each in writes if each}
        self._forget(self._rows.keys() if effect.is_unseen or loader.step.writes else effect.writes - written)
        return writes, {key for key in effect.repeats if key in doubled or key not in appended or None in writes}, reads

    def _note_dating(self, loader: "Loader", table: Hashable, rows: list[Select], condition: str = "") -> None:
        terms = [(f"{term.subject} {term.fact.value}", term.fact.kind) for each in nested(rows) for term in each.terms]
        if any(kind != "to" and (reads_the_clock(text) or "${load_timestamp" in text) for text, kind in terms):
            self._windows[loader].add(table)
        elif not are_of_one_day(rows):
            if DATE in condition or any(self._dates.intersection(mentioned(text)) for text, _ in terms):
                self._windows[loader].add(table)
            elif not any(map(may_differ_by_date, nested(rows))):
                self._undated[loader].add(table)

    def _consumed(self, writes: list[Write]) -> Iterator[tuple[Key, str | None]]:
        for write in writes:
            deletes = (each for each in self._changes[write.table] if each.kind == "delete" and each.terms)
            if not any(all(t.fact.kind != "in" for t in each.terms) and each.removes(write.rows) for each in deletes):
                continue
            for select, key in ((each, source.table) for each in nested(write.rows) for source in each.sources):
                if isinstance(key, Key) and not self._added[key]:
                    tested = {name for term in select.terms for _, name in COLUMN.findall(term.subject)}
                    columns = (COLUMN.fullmatch(each) for each, day in dated_subjects(select).items() if day == 0)
                    is_date = any(term.fact.value == LOAD_DATE for term in select.terms)
                    if any(tested.intersection(each.assigned) for each in self._changes[key]):
                        yield key, None
                    elif any(each.kind == "delete" for each in self._changes[key]):
                        yield key, next((each[2] for each in columns if each and is_date), None)

    def judge(self, loader: "Loader", writes: list[Write | None], doubles: set[Key], reads: _Reads) -> Risks:
        """After all steps have been followed."""
        effect, known = loader.effect, [each for each in writes if each]
        is_mapping = bool(effect.program and effect.program.language == "mapping")  # it checks the order itself
        changed = (effect.deletes - effect.purges) | (set() if is_mapping else effect.upserts)
        overwrites = changed - ({each.table for each in known} if None not in writes else set())
        for key in effect.writes:
            kinds = {"delete", "upsert"} | ({"update"} if effect.inputs and key not in effect.appends else set())
            own = (each for each in known if each.table == key and each.kind in kinds)
            overwrites |= set() if all(map(self._keeps_to_its_date, own)) else {key}
        scripts = [part.script for part in effect.program.walk() if part.script] if effect.program else []
        shown = names_in(" ".join(e.text for each in scripts for e in each.statements if e.action == "read"))
        consults, whole = (
            set(),
            self._read_by_period(loader, known, reads) if None not in writes and not doubles else set(),
        )
        for key in effect.consults - {key for key in whole if date_column(self._added[key])}:
            _, added_day = date_column(self._added[key]) or ("", 0)
            own_days = {each.day[1] for each, _ in self._deletes[key] if each.day} or {added_day}
            days = {day for table, day, _ in reads if table == key}
            # A plain SELECT stores nothing. Any other read that is not found here is hidden, as by a view.
            is_harmless = len(days) == 1 and days == own_days if days else key.name.lower() in shown
            consults |= set() if is_harmless else {key}
        windows, undated = doubles & self._windows[loader], doubles & self._undated[loader]
        loaded = effect.appends | {each.table for each in known if each.kind in ("add", "upsert")}
        loaded -= {each.table for each in known if each.kind == "update"}
        changes = effect.writes - (set() if None in writes else loaded)
        columns = {}
        for key in effect.writes & loaded if None not in writes else ():
            rows = [row for each in known if each.table == key and each.kind != "delete" for row in each.rows]
            if (found := date_column(rows)) and all(found[0] not in each.assigned for each in self._changes[key]):
                columns[key] = found
        consumed, recomputes = dict(self._consumed(known)), effect.writes if whole else set()
        return Risks(doubles, overwrites, consults, changes, windows, undated, consumed, columns, recomputes)

    def _read_by_period(self, loader: "Loader", writes: list[Write], reads: _Reads) -> set[Hashable]:
        """The tables whose rows of one whole period it turns into that period's rows, on whichever of its dates."""
        periods = [whole_periods(each.terms) for each in writes if each.kind != "append"]
        if not periods or not (value := min(set(periods[0]).intersection(*periods), default=None)):
            return set()
        if DATE in self._code[loader].replace(value, "") or loader.reads & self._dates - self._formulas.keys() - {
            "load_date"
        }:
            return set()
        found = set[Hashable]()
        for table in {each for each, _, _ in reads} - loader.effect.writes - self._written_after[loader]:
            names = {column_in_period(terms, value) for other, _, terms in reads if other == table}
            dated_by = date_column(self._added[table]) if self._added[table] else (min(names, key=str), 0)
            is_kept = all(each.day for each in self._changes[table])  # a purge would leave only a part of the period
            if is_kept and None not in names and {(name, 0) for name in names} == {dated_by}:
                found.add(table)
        return found

    def _keeps_to_its_date(self, write: Write) -> bool:
        """Or it only deletes rows that are older than those which the plan adds."""
        added = self._added[write.table]
        if write.kind != "delete":
            return bool(write.day)
        if not write.day:
            is_purge = any(each.fact.kind == "to" for each in write.terms)
            is_purge &= all(each.fact.kind != "from" and "( select" not in each.subject for each in write.terms)
            return is_purge and not any(write.removes([each]) for each in added)
        subject, days = write.day
        facts = facts_of(subject, added, by_position=True)
        return days <= max((each.days for each in facts if each[:2] == ("from", LOAD_DATE)), default=0)

    def _forget(self, tables: Collection[Hashable]) -> None:
        self._rows |= {table: [*self._rows[table], Select()] for table in tables if table in self._rows}

    def _is_steady(self, term: Term, loader: "Loader") -> bool:
        """Whether it means the same rows in another run for the date."""
        text = f"{term.subject} {term.fact.value}"
        names = set(mentioned(text)) - self._dates
        return not reads_the_clock(text) and names <= loader.values.keys() - BUILT_IN.keys()

    def _statements(self, loader: "Loader") -> Iterator[list[Phrase]]:
        for part in loader.effect.program.walk() if loader.effect.program else ():
            dialect = part.script.dialect if part.script else ""
            for text in _texts(part):
                phrases: list[Phrase] = []
                with suppress(SqlError):
                    phrases = parse_phrases(self._filled_in(text, part, loader), dialect)
                yield phrases

    def _filled_in(self, text: str, part: Program, loader: "Loader", outer: tuple[str, ...] = ()) -> str:
        """With the names of schemas and tables, and with the formulas of the variables that go by the date."""

        def value(match: re.Match[str]) -> str:
            name = match[1]
            if name in part.schemas or match[2]:
                return part.schemas.get(name) or loader.values.get(name) or match[0]
            if name in self._formulas and name not in outer and name != "load_date":
                return f"({self._filled_in(self._formulas[name], part, loader, (*outer, name))})"
            return f"${{{name}}}"

        return _PLACEHOLDER.sub(value, re.sub(r"'(\$\{\w+\})'", r"\1", text))


def _texts(part: Program) -> list[str]:
    """Its statements that may change rows. A mapping is read as the statement that it amounts to."""
    if part.language == "mapping":
        from loadplan.scenarios.mappings.definition import Fragment, TableMapping

        if not isinstance(mapping := part.bulk, TableMapping) or mapping.mode not in ("append", "replace"):
            return []
        values = "".join(f'{each.written}\n as "{name}", ' for name, each in mapping.columns.items())
        source = f"from ({mapping.source.written}\n) q" if isinstance(mapping.source, Fragment) else ""
        insert = f"insert into {mapping.table} by name select {values} * {source}"
        return [f"delete from {mapping.table}", insert] if mapping.mode == "replace" else [insert]
    statements = part.script.statements if part.script and not part.bulk else []
    writing = (each for each in statements if each.action in ROW_CHANGES or each.matches(_CREATE))
    return [each.text for each in writing if not each.matches(f"{_CREATE} IF NOT EXISTS")]
