"""Refuses a restart if something outside loadplan has changed a table that it relies on.

An operator may well delete bad rows before a restart. So the loss of part of a load counts only in a staging table.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from loadplan.compiler.lineage.names import Key, database_of
from loadplan.databases.base import DatabaseError, Impatient
from loadplan.databases.inquiry import Inquiry
from loadplan.engine.nodes import Node
from loadplan.model.errors import RefusedError, plural, some
from loadplan.model.states import SUCCEEDED, FailedCheck
from loadplan.model.topology import Connection
from loadplan.model.values import is_lower
from loadplan.model.variables import typed
from loadplan.operations.runs.commands import choices, restart_again
from loadplan.operations.runs.followers import tables_filled
from loadplan.operations.runs.holds import overlaps
from loadplan.operations.runs.input_consumers import Staging
from loadplan.operations.runs.launch import Launch, inquire
from loadplan.operations.runs.removed_rows import Fill, fills_of, judged_tables
from loadplan.operations.runs.requests import CHANGED_TABLES, Restart
from loadplan.operations.runs.watches import quoted_name
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.operations.workspace import Workspace
from loadplan.repository.readings import readings_of, save_readings
from loadplan.scenarios.refreshing import refresh_again
from loadplan.sql.conditions import names_in, reads_the_clock

COUNTING_SECONDS = 10  # after which a failed run begins no further count


class Filled(NamedTuple):
    """A table that holds rows of finished steps."""

    table: Key
    writers: list[Loader]
    connection: Connection
    quoted: str
    is_replaced: bool  # by the plan, so all its rows are of this load
    is_needed: bool  # a remaining step reads it
    session: int  # the last that wrote it

    @property
    def is_staged(self) -> bool:
        return self.is_replaced and self.is_needed

    @property
    def key(self) -> tuple[str, str]:
        """Of its reading, which a later session's write makes void."""
        return f"session {self.session}", f"rows of {self.connection.name} {self.table}"

    def rows(self, inquiry: Inquiry, *, is_full: bool) -> int:
        rows = self.quoted if is_full else f"(select 1 as n from {self.quoted} limit 2) q"
        return int(inquiry.rows(self.connection, f"select count(*) from {rows}")[0][0])


class Change(NamedTuple):
    table: Key
    problem: str
    redo: list[str]


def count_filled_tables(workspace: Workspace, launch: Launch) -> None:
    """When a run has failed."""
    own = WorkloadReader(workspace, launch.options.db).of_instance(workspace.instance(launch.instance.id))
    readings, deadline = {}, time.monotonic() + COUNTING_SECONDS
    with inquire(workspace, launch, Impatient(1)) as inquiry:
        tables = list(_filled_tables(own)) if own else []
        # A staging table is counted in full last, so that one that is too large still has its short count.
        counts = [(each, not each.is_replaced) for each in tables]
        for each, is_full in counts + [(each, True) for each in tables if each.is_staged]:
            if time.monotonic() < deadline:
                with suppress(DatabaseError):
                    readings[each.key] = str(each.rows(inquiry, is_full=is_full))
    if readings:
        with workspace.repository.transaction():
            save_readings(workspace.repository.store, launch.instance.id, readings)


def check_changed_tables(workspace: Workspace, launch: Launch) -> None:
    request = launch.options
    assert isinstance(request, Restart)
    if not launch.targets:  # it could ask no database, and a large plan is slow to read
        return
    with inquire(workspace, launch, Impatient(1)) as inquiry:
        check = _Check(workspace, launch, inquiry)
        changes = [*check.lost_rows(), *check.moved_bounds()]
    if CHANGED_TABLES in request.accept:
        accepted = dict(launch.engine.setup.accepted)
        for change in changes:
            step = change.redo[-1]
            accepted[step] = (*accepted.get(step, ()), FailedCheck(CHANGED_TABLES, str(change.table)))
        launch.engine.setup.accepted = accepted
    elif changes:
        steps = dict.fromkeys(step for each in changes for step in each.redo)
        keep = f"{restart_again(launch.instance, request)} --accept {CHANGED_TABLES}"
        lines = [
            (restart_again(launch.instance, request, steps), f"run {some(steps)} again, on what the tables hold now"),
            (keep, "go on, if the change was meant and does not concern this load"),
        ]
        raise RefusedError(choices(" ".join(each.problem for each in changes), lines))


def _filled_tables(own: Workload) -> Iterator[Filled]:
    """Without those whose readers have all finished and that the plan replaces, or that a remaining step replaces."""
    fills, replaced = defaultdict[Key, list[Fill]](list), Staging(own.loaders).tables
    for fill in fills_of(own, replaced):
        fills[fill.table].append(fill)
    for table, found in sorted(fills.items()):
        steps, is_needed = [each.loader for each in found], any(each.is_needed for each in found)
        # A step without a source, such as one that writes a log, has no rows to miss.
        lasting = (each.loader.effect for each in found if not each.is_spent)
        is_loaded = any(each.sources and table not in each.clears for each in lasting)
        parts = [part for each in steps if each.effect.program for part in each.effect.program.walk()]
        part = next(
            (each for each in parts if each.connection and database_of(each.connection) == table.database), None
        )
        if part and part.connection and (is_needed or is_loaded):
            quoted, last = quoted_name(table, part, part.connection), max(each.session for each in found)
            yield Filled(table, steps, part.connection, quoted, table in replaced, is_needed, last)


class _Check:
    """It passes over a table that it cannot read, which the step that needs it will report."""

    def __init__(self, workspace: Workspace, launch: Launch, inquiry: Inquiry) -> None:
        self.workspace, self.launch, self._inquiry = workspace, launch, inquiry
        self._reader = WorkloadReader.of(workspace, launch)
        self._own, self._later = self._reader.of_launch(launch), self._reader.since(launch.instance, launch)
        self._nodes = {node.name: node for node in launch.engine.nodes}

    @cached_property
    def _is_overtaken(self) -> bool:
        """Whether a later instance has run remaining steps, which has a refusal of its own."""
        return bool(self._later and overlaps(self._own, self._later))

    def lost_rows(self) -> Iterator[Change]:
        own, repository, after = self._own, self.workspace.repository, self.launch.after
        assert after
        readings = readings_of(repository.store, own.instance.id)
        inserts = {each.id: each.counts.inserts for each in repository.sessions(own.instance.id)}
        tables, explained = list(_filled_tables(own)), judged_tables(own, self._later)
        needed = {each.table for each in tables if each.is_needed}
        for effect in (each.effect for other in self._later for each in other.finished):
            deleted = effect.deletes - effect.purges
            # A later instance may have loaded a table anew. Only its deletes from one that is still needed count.
            explained |= deleted if self._is_overtaken else (deleted - needed) | effect.replaces
        for filled in tables:
            if filled.table not in explained and (filled.is_needed or after.status == "error"):
                with suppress(DatabaseError):
                    yield from self._loss(filled, int(readings.get(filled.key, 0)), inserts)

    def _loss(self, filled: Filled, counted: int, inserts: Mapping[int, int | None]) -> Iterator[Change]:
        """`counted` is the table's size when the run failed, or 0. `inserts` are those of each session."""
        table, last = filled.table, filled.writers[-1]
        adding = (each for each in filled.writers if table not in each.effect.clears | each.effect.updates)
        added = {each: inserts.get(self._own.work[each.name].session) for each in adding}
        kept = [each for each in filled.writers if self._nodes[each.name].state.status in SUCCEEDED]
        if not (fillers := some(e.name for e in kept if e in added and (added[e] != 0 or filled.is_replaced))):
            return
        # The session's count serves if the runner died, or if the table was emptied before the run ended.
        is_only_target = last.effect.writes == {table} and tables_filled(last.text) <= {table.name.lower()}
        if not (counted or (is_only_target and added.get(last))):
            return
        is_all = filled.is_replaced or None in added.values()
        load = counted if is_all else min(counted, sum(filter(None, added.values())))
        if load == 1 and self._may_have_failed_on(table):
            return
        left = counted - load
        now = filled.rows(self._inquiry, is_full=left > 0 or filled.is_staged)
        problem = f"{table} is empty now, although {fillers} filled it."
        if now:
            problem = f"{table} has lost {plural(counted - now, 'row')} since {fillers} added {load:,} to it."
        if now <= left or (filled.is_staged and counted - now > 1 and not self._may_have_failed_on(table)):
            yield Change(table, problem, [each.name for each in kept])
        elif filled.is_staged and now < counted:
            self.launch.notes.append(f"{problem} The restart goes on with the rest.")

    def _may_have_failed_on(self, table: Key) -> bool:
        """Then the rows that it has lost may have been bad rows."""
        assert self.launch.after
        records, programs = self.workspace.repository.steps(self.launch.after), self.launch.programs.steps
        failed = (programs[each.name] for each in records if each.state.status == "error" and each.name in programs)
        return any(table.name.lower() in names_in(part.text) for program in failed for part in program.walk())

    def moved_bounds(self) -> Iterator[Change]:
        """A container keeps the value that it has refreshed from a table which only its remaining steps move."""
        own, staging = self._own, Staging(self._own.loaders)
        done = {table for each in own.finished for table in each.effect.writes}
        awaited = {table for each in own.remaining for table in each.effect.writes - each.effect.clears} - done
        found: dict[tuple[Node, str], tuple[Key, bool]] = {}
        for loader in own.loaders:
            chain = [each for each in staging.chain(loader) if each.name in own.open_steps]
            doubles = any(each.effect.repeats - each.effect.makes_room - staging.tables for each in chain)
            for container, table in sorted(loader.refreshed_limits) if chain else ():
                node = self._nodes[container]
                variables = own.tree.scopes[node.step.scope].variables
                is_bound = table in awaited and table not in loader.effect.inputs
                for name in sorted(loader.selects_by.intersection(node.step.refresh)) if is_bound else ():
                    if name in (node.state.values or ()) and table.name.lower() in names_in(
                        variables[name].refresh or ""
                    ):
                        found[node, name] = table, doubles or found.get((node, name), (table, False))[1]
        if not found or self._is_overtaken:
            return
        for (node, name), (table, doubles) in found.items():
            then, kind = (node.state.values or {})[name], own.tree.scopes[node.step.scope].variables[name].type
            with suppress(DatabaseError, ValueError):
                now = self._refreshed(node, name)
                if (has_fallen := is_lower(now, then or "", kind)) or (doubles and is_lower(then, now or "", kind)):
                    problem = (
                        f"{table} has changed since '{name}' was refreshed from it: the value was {then} and would "
                        f"now be {now}, so the restart may {'skip rows' if has_fallen else 'load rows twice'}."
                    )
                    yield Change(table, problem, [node.name])

    def _refreshed(self, node: Node, name: str) -> str | None:
        """Raises ValueError unless its query can be asked again, and goes only by the tables."""
        launch, scope = self.launch, self._own.tree.scopes[node.step.scope]
        query = launch.reader.peek_refresh(name, scope)
        if not query or reads_the_clock(query.text):
            raise ValueError(name)
        if name in launch.engine.setup.given or name in query.uses or scope.variables[name].secret:
            raise ValueError(name)
        values: Mapping[str, str | None] = launch.values
        for each in reversed([node, *node.ancestors()]):
            values = {**values, **(each.state.values or {})}
        known = typed(query.uses, values, scope.variables)
        return refresh_again(query, scope.variables[name], known, self._inquiry.result, launch.secrets)
