"""What a step risks if it runs for a date again, or after a later date. Only what its statements show is safe."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from loadplan.compiler.lineage.names import Key
from loadplan.model.variables import BUILT_IN, mentioned
from loadplan.scenarios.program import Program
from loadplan.sql.conditions import names_in, reads_the_clock
from loadplan.sql.lineage.phrases import Name, Phrase, parse_phrases
from loadplan.sql.query_rows import UNKNOWN, Select, Source, facts_of
from loadplan.sql.statements import ROW_CHANGES
from loadplan.sql.terms import LOAD_DATE, Term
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


def risks_of(workload: "Workload", dates: set[str], running: Collection[str]) -> dict["Loader", Risks]:
    """Of the steps that have run or will. Only the deletes of those that are `running` make room for rows."""
    history = _History(workload, dates)
    has_run = {*workload.open_steps, *workload.work, *workload.marked}
    steps = {each: history.run(each, each.name in running) for each in workload.loaders if each.name in has_run}
    return {each: history.judge(each, *found) for each, found in steps.items()}


_Reads = list[tuple[Hashable, float | None]]


class _History:
    """Follows a plan's statements in their order."""

    def __init__(self, workload: "Workload", dates: set[str]) -> None:
        self._dates = dates
        self._rows: dict[Hashable, list[Select]] = {}  # of the tables that have been emptied: all that they hold
        self._deletes = defaultdict[Hashable, list[Write]](list)
        self._added = defaultdict[Hashable, list[Select]](list)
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

        def source(name: Name) -> Source:
            table = _table(loader, name)
            return Source(name[-1], table, self._rows.get(table, []))

        for statement in self._statements(loader):
            reads += reads_in(statement, source)
            writes.append(write := read_write(statement, source))
            if not write:
                self._forget(effect.writes)
                continue
            table = write.table
            if write.kind == "create" or (write.kind == "delete" and not write.terms):
                self._rows[table] = write.rows
            elif write.kind == "delete":
                is_steady = all(self._is_steady(each, loader) for each in write.terms)
                self._deletes[table] += [write] if is_running and is_steady else []
            elif write.kind == "update" and table in self._rows:
                items = [*((name, UNKNOWN) for name in write.assigned), ("*", "")]
                self._rows[table] = [Select(items, [Source("", None, self._rows[table])])]
            elif table in self._rows:
                is_known = write.rows and write.kind != "upsert"
                self._rows[table] = [*self._rows[table], *(write.rows if is_known else [Select()])]
            if write.kind in ("append", "add", "upsert"):
                self._added[table] += write.rows
                appended.add(table)
                is_cleared = write.rows and all(any(d.removes([e]) for d in self._deletes[table]) for e in write.rows)
                doubled |= set() if is_cleared else {table}
        written = {each.table for each in writes if each}
        self._forget(self._rows.keys() if effect.is_unseen or loader.step.writes else effect.writes - written)
        return writes, {key for key in effect.repeats if key in doubled or key not in appended or None in writes}, reads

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
        consults = set()
        for key in effect.consults:
            own_days = {each.day[1] for each in self._deletes[key] if each.day} or {0}
            days = {day for table, day in reads if table == key}
            # A plain SELECT stores nothing. Any other read that is not found here is hidden, as by a view.
            is_harmless = len(days) == 1 and days == own_days if days else key.name.lower() in shown
            consults |= set() if is_harmless else {key}
        return Risks(doubles, overwrites, consults)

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
        self._rows |= {table: [Select()] for table in tables if table in self._rows}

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


def _table(loader: "Loader", name: Name) -> Hashable:
    """The name as it is written, unless it can stand for only one of the step's tables."""
    effect = loader.effect
    keys = {key for key in effect.writes | effect.sources | effect.consults if key.name.lower() == name[-1].lower()}
    if len(name) > 1 or len(keys) > 1:
        schemas = name[-2:-1] or ("", "main", "public")
        keys = {key for key in keys if key.schema.lower() in schemas}
    return keys.pop() if len(keys) == 1 else name
