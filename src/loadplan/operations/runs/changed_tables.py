"""Refuses a restart if something outside loadplan has changed a table that it relies on.

What a change means depends on the table's part in the load. An operator may well correct or delete bad rows in the
input of the failed step, and others may add rows to any table that no remaining step appends to.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from loadplan.compiler.lineage.names import Key
from loadplan.databases.base import DatabaseError, Impatient
from loadplan.databases.inquiry import Inquiry
from loadplan.engine.nodes import Node
from loadplan.model.errors import RefusedError, plural, some
from loadplan.model.states import SUCCEEDED, FailedCheck
from loadplan.model.values import is_lower
from loadplan.model.variables import typed
from loadplan.operations.runs.commands import choices, mark_command, restart_again
from loadplan.operations.runs.followers import tables_filled
from loadplan.operations.runs.holds import overlaps
from loadplan.operations.runs.input_consumers import Staging
from loadplan.operations.runs.launch import Launch, inquire
from loadplan.operations.runs.offered_restarts import Offer, offer_redo
from loadplan.operations.runs.removed_rows import judged_tables
from loadplan.operations.runs.requests import CHANGED_TABLES, Restart
from loadplan.operations.runs.table_readings import Table, relied_on
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.workspace import Workspace
from loadplan.repository.readings import readings_of
from loadplan.scenarios.measuring import NULL
from loadplan.scenarios.refreshing import refresh_again
from loadplan.sql.conditions import names_in, reads_the_clock


class Change(NamedTuple):
    table: Key
    problem: str
    redo: Sequence[str] = ()
    by_hand: Sequence[str] = ()  # the remaining steps that someone may have run
    repair: str | None = None  # going on would double or lose rows unless this is done, so it cannot be accepted
    condition: str | None = None  # on which it can be accepted, if it does concern this load


def check_changed_tables(workspace: Workspace, launch: Launch) -> None:
    request = launch.options
    assert isinstance(request, Restart)
    if not launch.targets:  # it could ask no database, and a large plan is slow to read
        return
    with inquire(workspace, launch, Impatient(1)) as inquiry:
        check = _Check(workspace, launch, inquiry)
        moved = list(check.moved_bounds())
        # A new bound leaves out the rows that its table has gained.
        changes = [each for each in check.changes() if each.redo or all(each.table != b.table for b in moved)] + moved
    if CHANGED_TABLES in request.accept:
        accepted = dict(launch.engine.setup.accepted)
        for change in changes:
            step = (change.redo or change.by_hand)[-1]
            accepted[step] = (*accepted.get(step, ()), FailedCheck(CHANGED_TABLES, str(change.table)))
        launch.engine.setup.accepted = accepted
        changes = [each for each in changes if each.repair]
    if changes:
        steps = dict.fromkeys(step for each in changes for step in each.redo)
        redo = offer_redo(workspace, launch, steps, "on what the tables hold now") if steps else Offer([])
        problem = " ".join(each.problem for each in changes) + redo.obstacle
        raise RefusedError(choices(problem, _ways_on(launch, changes, redo.lines)))


def _ways_on(launch: Launch, changes: list[Change], redo: list[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    instance, restart = launch.instance, restart_again(launch.instance, launch.options)
    for step in dict.fromkeys(step for each in changes for step in each.by_hand):
        # Without --force, marking a loader is refused unless loadplan can find its rows in the target.
        yield f"{mark_command(instance, step)} --force", f"if all the rows of {step} were loaded by hand; then restart"
    yield from redo
    if repairs := [each.repair for each in changes if each.repair]:
        yield f"{restart} --force", f"only after you have {', and '.join(repairs)}"
    else:
        when = "the change was meant and does not concern this load" if redo else "none of those rows are this load's"
        when = ", and ".join(each.condition for each in changes if each.condition) or when
        yield f"{restart} --accept {CHANGED_TABLES}", f"go on, if {when}"
    if not redo:
        yield restart, "once you have deleted the rows that were loaded by hand"


class _Check:
    """It passes over a table that it cannot read, which the step that needs it will report."""

    def __init__(self, workspace: Workspace, launch: Launch, inquiry: Inquiry) -> None:
        self.workspace, self.launch, self._inquiry = workspace, launch, inquiry
        self._reader = WorkloadReader.of(workspace, launch)
        self._own, self._later = self._reader.of_launch(launch), self._reader.since(launch.instance, launch)
        self._nodes = {node.name: node for node in launch.engine.nodes}
        self._readings = readings_of(workspace.repository.store, launch.instance.id)

    @cached_property
    def _is_overtaken(self) -> bool:
        """Whether a later instance has run remaining steps, which has a refusal of its own."""
        return bool(self._later and overlaps(self._own, self._later))

    def changes(self) -> Iterator[Change]:
        own, after = self._own, self.launch.after
        assert after
        tables, explained = list(relied_on(own, self.launch)), judged_tables(own, self._later)
        needed = {each.key for each in tables if each.is_needed or each.followers}
        followed = {each.key for each in tables if each.followers}
        others = [each for other in self._later for each in other.finished]
        for effect in (each.effect for each in others):
            deleted = effect.deletes - effect.purges
            # A later instance may have loaded a table anew. Only its deletes from one that is still needed count.
            explained |= deleted if self._is_overtaken else (deleted - needed) | (effect.replaces - followed)
        fed = {key for each in others for key in each.effect.writes - each.effect.clears}
        unseen = [each for each in others if each.effect.is_unseen]
        for table in tables:
            with suppress(DatabaseError, ValueError):
                if table.writers and table.key not in explained and (table.key in needed or after.status == "error"):
                    yield from self._since_read(table) if table.readers else self._repairs(table)
                if table.appenders and table.key not in fed and not any(each.names(table.key) for each in unseen):
                    yield from self._gain(table)

    @cached_property
    def _inserts(self) -> dict[int, int | None]:
        return {each.id: each.counts.inserts for each in self.workspace.repository.sessions(self._own.instance.id)}

    def _added_by_last_writer(self, table: Table) -> int | None:
        """The session's count serves if the runner died, or if the table was changed before the run ended."""
        last, key = table.writers[-1], table.key
        is_only_target = last.effect.writes == {key} and tables_filled(last.text) <= {key.name.lower()}
        adds = is_only_target and key not in last.effect.clears | last.effect.updates
        return self._inserts.get(self._own.work[last.name].session) if adds else None

    def _kept(self, table: Table) -> list[str]:
        """Its writers that the restart will not run again."""
        return [each.name for each in table.writers if self._nodes[each.name].state.status in SUCCEEDED]

    def _highest_then(self, table: Table) -> Iterator[tuple[str, str]]:
        """Each quoted column that has a reading, with that."""
        for name, column in table.columns(self._inquiry).items():
            if (then := self._readings.get(table.reading(f"highest {name}"))) is not None:
                yield column, then

    def _rows_above(self, table: Table) -> int:
        highest = self._highest_then(table)
        above = [f"{column} is not null" if then == NULL else f"{column} > {then}" for column, then in highest]
        return table.rows(self._inquiry, where=" or ".join(above)) if above else 0

    def _gain(self, table: Table) -> Iterator[Change]:
        """Of a target. A step that has been marked done since the reading explains it."""
        if self._readings.get(table.reading("marks")) != str(table.marks):
            return
        counted = self._readings.get(table.reading("all rows"))
        gained = table.rows(self._inquiry) - int(counted) if counted else 0
        gained = gained if gained > 0 else self._rows_above(table)  # old rows may have been purged too
        if gained > 0:
            steps = [each.name for each in table.appenders]
            problem = f"{table.key} has gained {plural(gained, 'row')} since the failure"
            yield Change(table.key, f"{problem}, and {some(steps)} may append the same rows again.", by_hand=steps)

    def _since_read(self, table: Table) -> Iterator[Change]:
        """Of a staging table. Its followers have to find the rows that its finished readers have loaded."""
        counted, now = self._readings.get(table.reading("all rows")), table.rows(self._inquiry)
        is_sole = table.key in table.writers[-1].effect.replaces
        then = int(counted) if counted else (is_sole and self._added_by_last_writer(table)) or now
        has_moved = any(table.highest(self._inquiry, column) != top for column, top in self._highest_then(table))
        has_other_keys = bool(table.keys) and (now < then or self._has_other_keys(table))
        takers = (each for each in self._own.remaining if table.key in each.effect.inputs)
        is_awaited = any(
            each.name not in table.followers or each.effect.appends - each.effect.positions for each in takers
        )
        # Rows may be corrected or deleted for a loader that has failed, unless the watermark would then be wrong.
        is_harmless = is_awaited and self._may_have_failed_on(table.key)
        if table.watermarks and has_moved:
            is_harmless = is_harmless and not (self._has_appended(table) or self._rows_above(table))
        elif table.watermarks and counted:
            is_harmless = True
        if has_other_keys and self._has_appended(table):  # the clean-up would leave appended rows in the source
            is_harmless = False
        if now > then or (not is_harmless and (now < then or has_moved or has_other_keys)):
            readers, followers = some(each.name for each in table.readers), some(table.followers)
            how = f"it had {plural(then, 'row')}, and now has {now:,}" if now != then else "it has other values"
            problem = (
                f"{table.key} has changed since {readers} read it: {how}. "
                f"After {followers}, the next run may then skip rows or load them twice."
            )
            repair = f"put back in {table.key} what {readers} read"
            repair += ", or deleted the same rows from its source" if table.keys and now < then else ""
            yield Change(table.key, problem, self._kept(table), repair=repair)
        elif is_awaited:
            yield from self._repairs(table)

    def _repairs(self, table: Table) -> Iterator[Change]:
        """A staged row may be deleted or corrected. But a new key or highest value stands for other source rows."""
        yield from self._loss(table)
        if not (table.followers and (counted := self._readings.get(table.reading("all rows")))):
            return
        maxima = self._highest_then(table) if table.watermarks else ()
        has_moved = any(table.highest(self._inquiry, column) != top for column, top in maxima)
        is_whole = table.rows(self._inquiry) == int(counted)
        if (has_moved and (is_whole or self._rows_above(table))) or (is_whole and self._has_other_keys(table)):
            problem = (
                f"{table.key} has other values than were staged in a column that {some(table.followers)} goes by, "
                "so the next run may skip rows or load them twice."
            )
            yield Change(table.key, problem, self._kept(table), condition="you have made the same change in the source")

    def _has_other_keys(self, table: Table) -> bool:
        then = self._readings.get(table.reading("keys"))
        return then is not None and then != table.key_digest(self._inquiry)

    def _has_appended(self, table: Table) -> bool:
        """Whether finished steps have put its rows where another load would add them again."""
        staging = Staging(self._own.loaders)
        steps = (each for reader in table.readers for each in staging.chain(reader) if each.name in self._own.work)
        return any(each.effect.repeats - staging.tables for each in steps)

    def _loss(self, table: Table) -> Iterator[Change]:
        key, kept, counted = table.key, self._kept(table), int(self._readings.get(table.reading("rows"), 0))
        adding = (each for each in table.writers if key not in each.effect.clears | each.effect.updates)
        added = {each.name: self._inserts.get(self._own.work[each.name].session) for each in adding}
        if not (fillers := some(name for name in kept if name in added and (added[name] != 0 or table.is_replaced))):
            return
        if not (counted or self._added_by_last_writer(table)):
            return
        is_all = table.is_replaced or None in added.values()
        load = counted if is_all else min(counted, sum(filter(None, added.values())))
        if load == 1 and self._may_have_failed_on(key):
            return
        left = counted - load
        now = table.rows(self._inquiry, is_full=left > 0 or table.is_staged)
        problem = f"{key} is empty now, although {fillers} filled it."
        if now:
            problem = f"{key} has lost {plural(counted - now, 'row')} since {fillers} added {load:,} to it."
        if now <= left or (table.is_staged and counted - now > 1 and not self._may_have_failed_on(key)):
            yield Change(key, problem, kept)
        elif table.is_staged and now < counted:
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
