"""Finds the appends whose rows carry the value that limits them: an id or time above a watermark, or the load date."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from functools import cache, cached_property, partial

from msgspec.structs import replace

from loadplan.compiler.lineage.names import Key
from loadplan.model.increments import Increment, LimitedLoads, LimitedRead
from loadplan.model.variables import BUILT_IN, mentioned
from loadplan.operations.runs.dated_steps import DatedSteps, only_prints
from loadplan.operations.runs.followers import tables_emptied, tables_filled, tables_read
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.repeated_appends import whole_plans
from loadplan.operations.runs.table_readings import places_of
from loadplan.operations.runs.watermark_tables import row_keys_of
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.operations.workspace import Workspace
from loadplan.repository.unfinished import places_of_other_plans
from loadplan.scenarios.mappings.definition import Fragment, TableMapping
from loadplan.scenarios.program import Program
from loadplan.sql.appends import COLUMN, bare, read_append
from loadplan.sql.column_roles import Role, RoleReader, Roles, combined
from loadplan.sql.conditions import names_in
from loadplan.sql.lineage.phrases import parse_phrases
from loadplan.sql.query_rows import Source
from loadplan.sql.statements import Statement
from loadplan.sql.written_rows import read_write

_DIALECTS = ("duckdb", "mysql", "postgresql", "sqlite")
# A look-back takes rows again by design, and an average is no position.
_NO_WATERMARK = re.compile(r"(?i)[\w)}'] +- |[a-z)}]-\d|'-\d|\b(?:interval|date_?(?:sub|add)|avg)\b")


def increments(workspace: Workspace, launch: Launch) -> dict[str, tuple[Increment, ...]]:
    """By the steps that check them. A selection or a lone scenario is judged as a part of its plans."""
    reader, repository = WorkloadReader.of(workspace, launch), workspace.repository
    own, found = reader.of_launch(launch), defaultdict[str, dict[str, Increment]](dict)
    if not any(each.effect.repeats for each in own.remaining):
        return {}

    @cache
    def other_code() -> list[str]:
        return list(map(repository.text, {code for *_, code in places_of_other_plans(repository, launch.instance)}))

    for plan in dict.fromkeys([own, *whole_plans(reader, launch, own, {})]):
        twins = {each: [each] for each in own.loaders} if plan is own else plan.twins_in(own)
        running = [each for each, found in twins.items() if any(twin.name in own.running for twin in found)]
        for chain, table, increment in _Increments(plan, running).all():
            name, known = table.name.lower(), names_in(" ".join(each.text for each in chain))
            if not (increment.is_shared or increment.constants):
                rivals = (each for each in other_code() if name in tables_filled(each) - tables_emptied(each))
                increment = replace(increment, is_shared=any(tables_read(each) - known for each in rivals))
            if plan is not own:
                increment = replace(increment, stagers=(), read=None, loads=LimitedLoads())
            for step in (each.name for each in twins.get(chain[-1], ()) if each.name in own.open_steps):
                for each in {step, increment.read.step if increment.read else step}:
                    found[each].setdefault(f"{step} {increment.statement}", increment)
    return {name: tuple(each.values()) for name, each in found.items()}


class _Increments:
    def __init__(self, plan: Workload, running: list[Loader]) -> None:
        self._plan, self._steps, self._stages = plan, DatedSteps(plan), dict[Hashable, Roles]()
        effects = [each.effect for each in plan.loaders]
        self._positions = {key for each in effects for key in each.positions}
        self._moved = self._steps.filled - self._steps.staging | self._positions
        # A plan that deletes from its target may remove the repeated rows later.
        self._cleared = {key for each in running for key in each.effect.makes_room}
        self._collected = {key for each in effects for key in each.appends | each.upserts} - self._positions
        self._bound = {name for step in plan.tree.steps() for name in step.binds}
        self._groups: dict[frozenset[Hashable], LimitedLoads] = {}

    def all(self) -> Iterator[tuple[list[Loader], Key, Increment]]:
        found, appends = [], Counter[Hashable]()
        for loader, chain, _ in self._steps.walk():
            for key in loader.effect.replaces:
                self._stages.pop(key, None)
            for program in loader.effect.program.walk() if loader.effect.program else ():
                for statement, table, roles, sources in self._inserts(loader, program):
                    if table not in loader.effect.writes or table in self._steps.staging:
                        self._stages[table] = combined([*filter(None, [self._stages.get(table)]), roles])
                    elif isinstance(table, Key):
                        texts = [role.text for role in roles.by_column.values() if role.kind == "constant"]
                        values = {loader.values.get(name) for text in texts for name in mentioned(text)}
                        appends[label := (table, frozenset({*texts, *values}))] += 1
                        if increment := self._increment(chain, program, statement, table, roles, sources):
                            found.append((chain, table, increment, label))
        for chain, table, each, label in found:
            yield chain, table, replace(each, is_shared=each.is_shared or appends[label] > 1)

    def _inserts(self, loader: Loader, program: Program) -> Iterator[tuple[Statement, Hashable, Roles, list[Source]]]:
        """Each with its table, and the tables that it reads if it has one SELECT."""
        if not (script := program.script) or loader.effect.is_unseen or script.dialect not in _DIALECTS:
            return
        if "row_count" in names_in(program.text):  # on MySQL, a query between its statements would change that
            return
        settled = loader.values.keys() - BUILT_IN.keys() - self._steps.dates
        reader = RoleReader(self._stages, partial(self._is_watermark, loader), self._steps.dates, settled)
        for statement in script.statements:
            text = _as_insert(program) if program.bulk else statement.text
            if not (text and (program.bulk or statement.action in ("insert", "create_as"))):
                continue
            if not {"select", "from"} <= names_in(text):
                continue
            phrases = parse_phrases(text, script.dialect)
            write = read_write(phrases, lambda name: Source(name[-1], loader.effect.table(name), []))
            if not write or write.kind not in ("append", "create"):
                continue
            is_unlisted = write.kind == "append" and any(each.is_positional for each in write.rows)
            roles = reader.of_query(
                write.rows, is_unlisted and write.table in loader.effect.repeats - self._steps.staging
            )
            append = None if program.bulk else read_append(statement, script.dialect)
            for key, role in roles.by_column.items():
                terms = dict(_comparisons(append.terms, role.text)) if append else {}
                limit = next((term for term, rest in terms.items() if re.match(r">(?!=)", rest)), None)
                if append and limit and role.kind == "watermark" and loader.limits & self._moved:
                    others = " and ".join(f"({each})" for each in append.terms if each != limit) or "1 = 1"
                    parts = limit.partition(">")[0], terms[limit][1:], f"from {append.source} where {others}"
                    roles.by_column[key] = role._replace(read=LimitedRead(loader.name, statement.text, *parts))
                elif not append:
                    roles.by_column[key] = role._replace(read=None)
            sources = write.rows[0].sources if len(write.rows) == 1 else []
            yield statement, write.table, roles._replace(names=tuple(write.columns) or roles.names), sources

    def _is_watermark(self, loader: Loader, bound: str) -> bool:
        variables = self._plan.tree.scopes[loader.step.scope].variables
        used = {name: variables[name] for name in mentioned(bound) if name in variables}
        formulas = (text for step in self._plan.tree.steps() for name, text in step.set if name in used)
        code = " ".join([bound, *(each.refresh or "" for each in used.values()), *map(str, formulas)])
        is_kept = any(each.keep and name in self._bound for name, each in used.items())
        tables = {table.name.lower() for table in loader.limits & self._moved}
        is_read = tables & names_in(code) or (tables and "@" in bound)
        return bool(is_kept or is_read) and not _NO_WATERMARK.search(code)

    def _increment(
        self, chain: list[Loader], program: Program, statement: Statement, table: Key, roles: Roles, read: list[Source]
    ) -> Increment | None:
        loader, columns, steps = chain[-1], roles.by_column, self._steps
        kind = "watermark" if any(each.kind == "watermark" for each in columns.values()) else "date"
        limited = tuple(key for key, each in columns.items() if each.kind == kind)
        place = next(places_of(table, [loader]), None)
        if not (limited and place and table in loader.effect.repeats - self._cleared):
            return None
        role = columns[limited[0]]
        limited = tuple(key for key in limited if columns[key] == role)
        constants = {key: each.text for key, each in columns.items() if each.kind == "constant"}
        carried = {name for text in constants.values() for name in mentioned(text)}
        is_shared = any((each.selects_by & each.values.keys()) - steps.dates - carried for each in chain)
        tables = sorted(str(key) for each in chain for key in each.limits & self._moved - self._collected)
        stagers = tuple(each.name for each in chain[:-1] if each.limits or each.selects_by)
        is_near = role.read and any(each.name == role.read.step and _same_connection(each, program) for each in chain)
        return Increment(
            statement.text,
            str(table),
            place[1],
            limited,
            roles.names,
            frozenset(key for key, each in columns.items() if each.kind == "stamp"),
            constants,
            tuple(self._window(loader, program, statement, role, read)),
            kind == "date",
            role.days,
            role.repeats_bound,
            is_shared or (kind == "date" and any(map(steps.moves_on, chain))),
            tables[0] if tables and kind == "watermark" else None,
            stagers,
            role.read if is_near else None,
            self._loads_by(frozenset(["date"] if kind == "date" else self._watermarks(chain))),
        )

    def _watermarks(self, chain: list[Loader]) -> Iterator[Hashable]:
        """A table often has a row for each load. A step names its row by a constant that a mover has too."""
        for each in chain:
            variables = self._plan.tree.scopes[each.step.scope].variables
            yield from (("kept", n) for n in each.selects_by & self._bound & variables.keys() if variables[n].keep)
            for table in each.limits & self._moved:
                rows = () if table in self._collected else self._written_keys[table]
                yield from [(table, at) for at in row_keys_of(each).intersection(rows) or [""]]

    @cached_property
    def _written_keys(self) -> dict[Key, set[str]]:
        found = defaultdict[Key, set[str]](set)
        for each in self._plan.loaders:
            for table in each.effect.writes:
                found[table] |= row_keys_of(each)
        return found

    @cached_property
    def _limited(self) -> list[tuple[list[Loader], set[Hashable]]]:
        """Each step of the run after those that feed it, with what limits its rows."""
        steps, found = self._steps, list[tuple[list[Loader], set[Hashable]]]()
        staged: dict[Key, list[Loader]] = {}
        for loader, chain, _ in steps.walk():
            if loader.effect.is_unseen and not only_prints(loader):
                is_call = bool(loader.effect.program and loader.effect.program.script)  # it may read any table
                chain = [*(e for key, fed in staged.items() if is_call or loader.names(key) for e in fed), *chain]
            staged |= dict.fromkeys(loader.effect.writes & steps.staging, chain)
            is_dated = any(each.selects_by & steps.dates for each in chain) and not any(map(steps.moves_on, chain))
            if loader.name in self._plan.open_steps or loader.name in self._plan.work:
                found.append((chain, {*self._watermarks(chain), *["date"] * is_dated}))
        return found

    def _loads_by(self, limits: frozenset[Hashable]) -> LimitedLoads:
        if limits not in self._groups:
            tables, writers, readers = dict[str, bool](), dict[str, None](), dict[str, None]()
            for chain in (chain for chain, own in self._limited if own & limits):
                loader, effect = chain[-1], chain[-1].effect
                marks = {key for each in chain for key in each.limits} - self._collected
                lasting = effect.writes - effect.clears - self._steps.staging - marks
                lasting -= effect.positions - effect.repeats
                found = {str(key): key in effect.repeats - self._cleared for key in sorted(lasting)}
                if effect.is_unseen and not only_prints(loader):
                    found[f"the tables of {loader.name}"] = True
                if found:
                    tables |= {name: doubles or tables.get(name, False) for name, doubles in found.items()}
                    writers[loader.name] = None
                    readers |= {each.name: None for each in chain if each.limits & self._moved}
            # A lone load fails before it commits, so its advice needs no more steps.
            self._groups[limits] = LimitedLoads(tables, tuple(writers), tuple(readers) if len(tables) > 1 else ())
        return self._groups[limits]

    def _window(
        self, loader: Loader, program: Program, statement: Statement, role: Role, sources: list[Source]
    ) -> Iterator[str]:
        assert program.script
        for table in (each.table for each in sources if isinstance(each.table, Key) and each.table in self._stages):
            names = (key for key, each in self._stages[table].by_column.items() if each[:4] == role[:4])
            name = next((each for each in names if isinstance(each, str) and each.isidentifier()), None)
            if name and (place := next(places_of(table, [loader]), None)):
                yield f"between (select min({name}) from {place[1]}) and (select max({name}) from {place[1]})"
                return
        if not program.bulk and (append := read_append(statement, program.script.dialect)):
            yield from (rest for _, rest in _comparisons(append.terms, role.text))


def _comparisons(terms: list[str], column: str) -> Iterator[tuple[str, str]]:
    """The terms that start with that column, each with what follows it."""
    for term in terms:
        match = re.fullmatch(rf"(?is)({COLUMN})\s*((?:[<>=]|between\b).+)", term)
        if match and bare(match[1]) == column and "or" not in names_in(term):
            yield term, match[2]


def _same_connection(loader: Loader, program: Program) -> bool:
    return bool(loader.effect.program and loader.effect.program.connection == program.connection)


def _as_insert(program: Program) -> str | None:
    """A statement that gives its table the same columns, if it is a mapping that keeps all rows of a query."""
    mapping = program.bulk
    if not (isinstance(mapping, TableMapping) and isinstance(mapping.source, Fragment)):
        return None
    items = ", ".join(["*", *(f"{value.written}\nas {name}" for name, value in mapping.columns.items())])
    query = f"select {items} from ({mapping.source.written}\n) s"
    return f"insert into {mapping.table} by name {query}" if mapping.mode in ("append", "replace") else None
