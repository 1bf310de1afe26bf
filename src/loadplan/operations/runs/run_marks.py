"""A run's dealings with the marks in its databases: it looks before it begins, and leaves its own when it ends."""

from collections.abc import Iterable, Mapping
from datetime import date

from loadplan.databases.base import Database, DatabaseError, Impatient, Watcher
from loadplan.databases.folder import connecting_in
from loadplan.databases.marks import MarksLockedError, change_marks, read_marks
from loadplan.databases.receipts import NoReceiptError
from loadplan.model.errors import RefusedError, collecting
from loadplan.model.states import OK
from loadplan.operations.runs.date_order import refuse_date_out_of_order
from loadplan.operations.runs.dated_steps import DatedStep
from loadplan.operations.runs.fire_marks import FireMarks
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.load_marks import (
    CLOSED,
    DATES,
    FINISHED,
    OPEN,
    RUN,
    STEP_DATES,
    LastDates,
    LoadedDates,
    open_marks,
    read_open_work,
    series_of,
    tokens_of,
)
from loadplan.operations.runs.lost_loads import refuse_lost_loads
from loadplan.operations.runs.step_marks import (
    StepMarks,
    dated_steps_of,
    day_of,
    read_step_marks,
    refuse_consumed_date,
    refuse_loaded_date,
)
from loadplan.operations.runs.targets import TargetDatabase
from loadplan.operations.workspace import Workspace
from loadplan.repository.databases import DatabaseState, RunDatabase, RunDatabases
from loadplan.repository.records import Run
from loadplan.repository.repository import Repository


def check_open_work(
    workspace: Workspace, launch: Launch, watcher: Watcher | None = None, *, starts: bool = False
) -> None:
    """Refuses a run that would repeat a load date, a fire time or unfinished work of which a database knows.

    Without a watcher it changes nothing and waits for no file. With one, the run begins, and it does what that left.
    A launch that is only inspected, as by a backfill, has no `starts`.
    """
    fire_marks = None if launch.passes_over else FireMarks.of(workspace.repository, launch)
    has_marks = any(target.takes_marks for target in launch.targets)
    is_asked = has_marks and (watcher or starts or launch.options.once_per_date)
    steps, digests = dated_steps_of(workspace, launch) if is_asked else ([], {})
    # A run that it has waited for may have loaded the date, so that is asked both times.
    # Once an instance has begun, the rules of a restart decide.
    has_begun = launch.after and (not watcher or workspace.repository.sessions(launch.instance.id))
    is_checked = not (launch.passes_over or has_begun)
    once = [each for each in steps if each.doubled]
    if not launch.options.once_per_date:
        once = [each for each in once if is_checked and each.adds_its_date]
    may_lose = any(step.consumed for step in steps)
    for target in launch.targets:
        target.dated_steps = steps
        target.order_digests = {name: digests[name] for name in target.steps if name in digests}
        if target.takes_marks and (target.needs_second_look or steps or digests or not watcher):
            try:
                with connecting_in(workspace.folder, target.connection):
                    if fire_marks:
                        found = read_marks(
                            workspace.pool[target.connection], watcher or Impatient(), [fire_marks.prefix]
                        )
                        fire_marks.refuse_if_loaded(workspace.repository, launch, target, found)
                    if steps or digests:
                        database = workspace.pool[target.connection]
                        waiter = watcher if watcher and (once or may_lose) else Impatient(1 if watcher else 0)
                        found = read_marks(database, waiter, [DATES])
                        target.last_dates, marks = LastDates(found).days, StepMarks(target.connection, found)
                        if not (launch.after or launch.passes_over) and (not watcher or target.needs_second_look):
                            with collecting(launch.reasons):
                                refuse_lost_loads(workspace, launch, target, found, marks)
                        when = date.fromisoformat(day_of(launch))
                        if watcher or may_lose or any(each.day or marks.has_run(each, when) for each in once):
                            marks = read_step_marks(
                                workspace, launch, steps, database, waiter, stores=bool(watcher), found=found
                            )
                            refuse_consumed_date(workspace, launch, target, marks, waiter)
                            refuse_loaded_date(launch, target, once, marks)
                    is_due = target.needs_second_look or (once and launch.options.once_per_date) or not watcher
                    if is_due and launch.engine.tree.unfinished != "ignore":
                        _check_target(workspace, launch, target, watcher)
            except MarksLockedError as error:
                raise RefusedError(
                    f"cannot tell whether {target} holds an unfinished load: {error} Try again when the lock is gone."
                ) from None
            except DatabaseError:  # a file may be locked for now. A server's error is for the steps to report.
                target.needs_second_look = bool(target.connection.path)
    if watcher:
        refuse_date_out_of_order(workspace, launch)


def _check_target(workspace: Workspace, launch: Launch, target: TargetDatabase, watcher: Watcher | None) -> None:
    if found := read_open_work(workspace.pool[target.connection], watcher or Impatient()):
        from loadplan.operations.runs.unrecorded_work import UnrecordedWork

        work = UnrecordedWork(workspace, launch, target, watcher or Impatient())
        closing = work.check(found)
        target.needs_second_look = bool(closing)
        if watcher and closing:
            work.close(closing)


def record_targets(repository: Repository, run: Run, launch: Launch) -> None:
    rows = [(*target.key, target.address, target.is_override) for target in launch.targets]
    RunDatabases(repository.store).add(run, rows)


class EndMarks:
    """Of a run that has ended. `signatures` are those of its sessions, by step."""

    def __init__(self, workspace: Workspace, run: Run, launch: Launch, signatures: Mapping[str, str]) -> None:
        self.workspace, self.run, self.launch, self.signatures = workspace, run, launch, signatures
        self.records, engine = RunDatabases(workspace.repository.store), launch.engine
        self.instance = workspace.instance(run.instance_id)
        self.has_succeeded = engine.root.state.status != "error" and not engine.stopped
        self.is_done = self.has_succeeded and engine.root.state.status != "warning"
        states = {node.name: node.state for node in engine.nodes if node.state.status != "done_previously"}
        self.worked = {
            name
            for name, state in states.items()
            if state.session_id and (state.return_code == OK or state.progress or state.counts.rows)
        }

    def leave(self, *, tidies: bool) -> bool:
        """Returns whether its receipts may go, which they do not unless it `tidies`."""
        rows = self.records.of(self.instance.id) if self.launch.after else []
        may_prune = tidies
        for target in self.launch.targets:
            earlier = [row for row in rows if (row.context, row.connection) == target.key and row.run < self.run.number]
            has_worked = not self.worked.isdisjoint(target.steps)
            if not self.is_done:
                may_prune &= self._mark_run(target, has_worked)
            has_work = has_worked or any(row.state != "unchanged" for row in earlier)
            if self.has_succeeded and has_work and (target.is_certain or earlier):
                origin = self._mark_success(target, earlier) if tidies and target.takes_marks else ""
                self.records.set_dates_origin(self.run, *target.key, origin)
        return may_prune

    def _mark_run(self, target: TargetDatabase, has_worked: bool) -> bool:
        """For a run that can be restarted. False if its receipts must stay in place of the mark."""
        state: DatabaseState = "unmarked" if has_worked else "unchanged"
        if has_worked and target.takes_marks:
            marks = {RUN + self.run.owner: self._description()}
            if not self.has_succeeded:
                steps = self.worked.intersection(target.steps, self.signatures)
                marks |= open_marks(self.run.owner, (self.signatures[name] for name in steps))

            def change(found: dict[str, str]) -> tuple[dict[str, str], Iterable[str]]:
                last, replaced = self._last_dates(target, found)
                return marks | last, [*replaced, *(found.keys() & marks.keys())]

            try:
                change_marks(self._database(target), Impatient(1), [""], change)
                state = "marked"
            except NoReceiptError:
                pass
            except DatabaseError:
                return False
        if state != "unmarked" or target.is_certain:
            self.records.set_state(self.run, *target.key, state)
        return True

    def _description(self) -> str:
        instance = self.instance
        text = f"run {self.run.number} of instance {instance.id} of {instance.plan}, in {self.workspace.files.folder}"
        return text.encode("ascii", "replace").decode()[:500]  # as MariaDB's table is

    def _mark_success(self, target: TargetDatabase, earlier: list[RunDatabase]) -> str:
        """One transaction swaps the signs of unfinished work for the load date. Returns its origin, or "" for none."""
        owner, day, series, origin = self.run.owner, self.instance.day, series_of(self.instance), ""
        old, closed, is_whole = [owner], {}, self._is_whole()
        fire_marks = FireMarks.of(self.workspace.repository, self.launch)
        lasting: tuple[str, ...] = (series, fire_marks.prefix) if fire_marks else (series,)
        if (steps := self._dated_steps(target)) or target.order_digests:
            lasting += (STEP_DATES,)
        for row in earlier:
            if self.is_done:
                old += tokens_of(row.owner)
            else:  # a restart of its tolerated failures looks for their marks and receipts
                old += OPEN + row.owner, CLOSED + row.owner
                closed[CLOSED + row.owner] = FINISHED

        def change(found: dict[str, str]) -> tuple[dict[str, str], Iterable[str]]:
            nonlocal origin
            marks, replaced = fire_marks.adding(found, owner) if fire_marks else ({}, [])
            replaced += [token for token in found if not token.startswith(lasting)]
            if day:
                dates = LoadedDates(series, found)
                origin, added, merged = dates.adding(date.fromisoformat(day), owner, is_whole=is_whole)
                of_steps, outdated = StepMarks(target.connection, found).adding(steps, date.fromisoformat(day), owner)
                last, former = self._last_dates(target, found)
                marks |= added | of_steps | last
                replaced += [*merged, *outdated, *former]
            return marks | closed, replaced

        try:
            database = self._database(target)
            change_marks(database, Impatient(1), [*lasting, *old], change)
        except (DatabaseError, NoReceiptError):
            return ""
        database.receipts.used.clear()  # nothing is left to prune
        return origin

    def _last_dates(self, target: TargetDatabase, found: dict[str, str]) -> tuple[dict[str, str], list[str]]:
        """The steps of an earlier run count too, as that run may have crashed, but they set no date back."""
        dates, day, digests = LastDates(found), self.instance.day or "", set[str]()
        earlier = {node.name for node in self.launch.engine.nodes if node.state.status == "done_previously"}
        for name, own in target.order_digests.items() if day else ():
            digests |= {e for e in own if name in self.worked or (name in earlier and dates.days.get(e, "") < day)}
        return dates.setting(digests, day, self.run.owner)

    def _dated_steps(self, target: TargetDatabase) -> list[tuple[DatedStep, bool]]:
        """Those that have succeeded in any of its runs, each with whether it may have written rows."""
        earlier = self.workspace.repository.sessions(self.instance.id) if self.launch.after else []
        ended = [(each.step, each.return_code, each.counts) for each in earlier]
        ended += [
            (n.name, n.state.return_code, n.state.counts) for n in self.launch.engine.nodes if n.name in self.worked
        ]
        succeeded = {name for name, code, _ in ended if code == OK}
        with_rows = {name for name, code, counts in ended if code == OK and counts.rows != 0}
        return [(each, each.loader.name in with_rows) for each in target.dated_steps if each.loader.name in succeeded]

    def _is_whole(self) -> bool:
        """Whether no step that may write was lost to a failure, or switched off by an operator."""
        engine, writers = self.launch.engine, self.launch.programs.steps
        for node in engine.nodes:
            is_off = node.step.enabled and not engine.is_enabled(node.step)
            if is_off or node.state.absorbed in ("ignored", "tolerated"):
                missed = (each.name for each in node.walk() if each is node or each.state.return_code != OK)
                if any(name in writers and writers[name].writes for name in missed):
                    return False
        return True

    def _database(self, target: TargetDatabase) -> Database:
        return self.workspace.pool[target.connection]
