"""Takes a stored backfill through its dates, in this process.

Each run is claimed in the transaction that registers it, so a date is loaded once however many processes try.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NoReturn

from msgspec.structs import replace

from loadplan.model.backfills import INCOMPLETE, BackfillState
from loadplan.model.errors import InvalidError, LoadplanError, RefusedError, plural, some
from loadplan.model.schedules import Schedule
from loadplan.model.specs import AlertKind
from loadplan.model.states import StopKind, this_machine
from loadplan.model.topology import UnsetEnvError, expand_env
from loadplan.operations.backfills.alerts import add_alert
from loadplan.operations.backfills.dates import decide, earlier_load, rival_schedules
from loadplan.operations.backfills.lost_dates import DatabaseBusyError, LostDates
from loadplan.operations.backfills.reloads import Reloads
from loadplan.operations.backfills.reports import BackfillDay
from loadplan.operations.backfills.status import backfills_of, day_report, find
from loadplan.operations.history.status import status
from loadplan.operations.reports import Notice, RunReport
from loadplan.operations.runs.admission import UnfinishedError, needs_a_person
from loadplan.operations.runs.detaching import start_detached
from loadplan.operations.runs.events import Listener
from loadplan.operations.runs.requests import NewRun, Restart
from loadplan.operations.runs.running import start
from loadplan.operations.runs.signals import collecting_stops
from loadplan.operations.schedules.alerting import alert_now
from loadplan.operations.workspace import Whereabouts, Workspace
from loadplan.repository import owners
from loadplan.repository.backfills import Backfill, BackfillDate
from loadplan.repository.records import Run

POLL_SECONDS = 0.2  # while someone else's instance loads the date
ADVICE_SHOWN = 10  # dates; the next backfill has the rest


class _HaltedError(Exception):
    """The backfill is no longer this process's to run."""


class _DateTakenError(RefusedError):
    """What was decided about a date no longer holds."""


class _NoRunError(LoadplanError):
    """A background process has ended without starting a run. The backfill's state says why."""


@contextmanager
def ownership(workspace: Workspace) -> Iterator[dict[str, Any]]:
    """The fields of a backfill that this process runs until the block ends."""
    store = workspace.writable_repository().store
    with owners.owning(store.owners or workspace.state_folder() / "owners") as lock:
        try:
            yield {"owner": lock.name, "lock": str(lock), "agent": this_machine(), "lease": workspace.lease}
        finally:
            owners.forget(lock)


class Driver:
    def __init__(
        self,
        where: Whereabouts,
        backfill: Backfill,
        secrets: Mapping[str, Any],
        *,
        is_automatic: bool = False,
        stands_in: bool = False,
    ) -> None:
        """`backfill` is as the caller read it. `is_automatic` means that no person asked for it to continue."""
        folder, _, name, actor = where
        self.where: Whereabouts = folder, None, name, backfill.started_by if is_automatic else actor
        self.backfill, self.is_automatic, self.stands_in = backfill, is_automatic, stands_in
        self.secrets = {name: secrets[name] for name in backfill.arguments.secrets if name in secrets}
        self._listener: Listener | None = None
        self._on_day: Callable[[BackfillDay], None] | None = None
        self._is_detached = False
        self._schedules: list[Schedule] = []
        self._stops: list[StopKind] = []
        self._advice: dict[str, str] = {}  # for the dates that are loaded in part

    def detach(self) -> None:
        """Run in a process of its own. Returns once that has a run under way, or has halted."""
        with suppress(_NoRunError):
            start_detached(self.where, self._run_detached, None)

    def _run_detached(self, listener: Listener) -> None:
        self._is_detached = True
        self.run(None, lambda event: listener(event) if isinstance(event, RunReport) else None)
        raise _NoRunError

    def run(self, on_day: Callable[[BackfillDay], None] | None, listener: Listener | None) -> None:
        """Does nothing if another process has taken the backfill. A refusal or a mistake is recorded, and raised."""
        self._on_day, self._listener = on_day, listener
        error: LoadplanError | None = None
        with Workspace(*self.where) as workspace, ownership(workspace) as fields, collecting_stops(self._stops):
            if not (taken := backfills_of(workspace).take(self.backfill, **fields)):
                return
            self.backfill = taken
            with suppress(_HaltedError):
                try:
                    self._load_all(workspace)
                except UnfinishedError as refusal:
                    error = refusal
                    self._halt(workspace, "blocked", str(refusal), "refused", instance_id=refusal.instance)
                except (InvalidError, RefusedError) as refusal:
                    error = refusal
                    self._halt(workspace, "error", str(refusal), "refused")
        if error:
            raise error

    def _load_all(self, workspace: Workspace) -> None:
        stored = backfills_of(workspace)
        days = [each.load_date for each in stored.dates(self.backfill) if self._is_due(workspace, each)]
        for day in days:
            entry = None
            while not entry:
                with Workspace(*self.where) as current:  # each run takes the files as they are then
                    entry = self._load(current, day)
            if self._on_day:
                self._on_day(day_report(entry))
            if entry.status == "error" and entry.action not in INCOMPLETE:
                return
        dates = stored.dates(self.backfill)
        if gaps := [each.load_date for each in dates if each.action in INCOMPLETE]:
            reason = (
                f"only a part of the work is done for {some(gaps)}. Look at the data. Run the missing steps with "
                "--var load_date=DATE, or delete that date's rows and run the whole plan with it."
            )
            reason = "\n".join([reason, *[self._advice[day] for day in gaps if day in self._advice][:ADVICE_SHOWN]])
            self._halt(workspace, "incomplete", reason, "warning", load_date=None, instance_id=None)
        left = sum(each.action == "leave" for each in dates)
        note = f"it left {plural(left, 'date')} to a schedule" if left else None
        self._move(workspace, "done", reason=note, load_date=None, instance_id=None)

    def _is_due(self, workspace: Workspace, entry: BackfillDate) -> bool:
        """Unasked, it goes back only to the dates that a database may have lost while it was halted."""
        if not self.is_automatic or entry.load_date >= (self.backfill.load_date or ""):
            return True
        try:
            lost = LostDates(workspace, self.backfill.context)
            return bool(entry.instance_id and lost.lacking(entry.instance_id, entry.load_date))
        except DatabaseBusyError:
            return True

    def _load(self, workspace: Workspace, day: str) -> BackfillDate | None:
        """None if the date has to be looked at again."""
        if self._stops:
            self._halt(workspace, "stopped", "its process was asked to stop", "error")
        entry = earlier_load(workspace, self.backfill, day)
        if not entry or entry.action == "restart":
            self._move(workspace, load_date=day, instance_id=entry.instance_id if entry else None)
            self._schedules = rival_schedules(workspace, self.backfill)  # anew, as they may have been edited
        parts = Reloads(workspace, self.backfill, partial(self._new_run, workspace, day))
        entry = decide(parts, day, self._schedules)
        self._advice |= parts.advice
        if entry.action == "wait":
            self._wait(workspace, entry)
            return None
        if entry.action in ("run", "restart"):
            with suppress(_DateTakenError):
                return self._start(parts, entry)
            return None
        self._record(workspace, entry)
        return entry

    def _secrets(self) -> dict[str, Any]:
        secrets = dict(self.secrets)
        for name, written in self.backfill.arguments.secrets.items():
            with suppress(UnsetEnvError):
                secrets |= {name: expand_env(written)} if written and name not in secrets else {}
        if missing := [f"--var {name}=..." for name in self.backfill.arguments.secrets if name not in secrets]:
            command = f"loadplan backfills resume {self.backfill.id} {' '.join(missing)}"
            raise RefusedError(f"secrets are never stored, so the backfill needs them again. Type '{command}'.")
        return secrets

    def _wait(self, workspace: Workspace, entry: BackfillDate) -> None:
        number, repository = entry.instance_id or 0, workspace.repository
        reason = f"waits for instance {number}, which is loading {entry.load_date}"
        self._tell(f"Backfill {self.backfill.id} {reason}.")
        if self._listener and self._is_detached:  # the caller waits to hear of a run
            self._listener(status(workspace, number))
        while not self._stops and (run := repository.run(number)) and run.end is None:
            self._move(workspace, reason=f"it {reason}", load_date=entry.load_date, instance_id=number)
            time.sleep(POLL_SECONDS)
            workspace.recover()

    def _new_run(self, workspace: Workspace, day: str) -> NewRun:
        arguments = self.backfill.arguments
        return NewRun(
            target=str(workspace.folder / arguments.folder) if arguments.folder else self.backfill.plan,
            context=self.backfill.context,
            variables={**arguments.variables, **self._secrets(), "load_date": day},
            jobs=arguments.jobs,
            agent=arguments.agent,
        )

    def _start(self, parts: Reloads, entry: BackfillDate) -> BackfillDate:
        workspace, day, arguments, secrets = parts.workspace, entry.load_date, self.backfill.arguments, self._secrets()
        request: NewRun | Restart = self._new_run(workspace, day)
        if instance := workspace.repository.instance(entry.instance_id):
            if instance.admitted:
                self._check_restartable(workspace, entry, workspace.repository.latest_run(instance))
            secrets = {name: secrets[name] for name in instance.arguments.secrets if name in secrets}
            request = Restart(instance=instance.id, variables=secrets, jobs=arguments.jobs, agent=arguments.agent)
        claim = partial(self._claim, parts, entry)
        request = replace(request, backfill=claim, once_per_date=True, stands_in=self.stands_in)
        try:
            ended = start(workspace, request, self._listener)
        except RefusedError:
            if instance and decide(parts, day, self._schedules).action in ("wait", "skip", "partial"):
                return self._look_again()  # someone else has just restarted it
            raise
        finally:  # only the repository knows whether the claim was committed
            self.backfill = replace(self.backfill, instance_id=find(workspace, self.backfill.id).instance_id)
        if ended.instance != self.backfill.instance_id:  # the plan had it resumed first
            raise UnfinishedError(
                f"instance {ended.instance} is unfinished, and its restart failed.", instance=ended.instance
            )
        entry = replace(entry, instance_id=ended.instance, status=ended.status)
        with workspace.repository.transaction():
            backfills_of(workspace).save_date(self.backfill, entry)
            if ended.status == "error":  # the run's error may quote data, which a reason must not
                reason = f"instance {ended.instance}, for {day}, {'was stopped' if ended.stop else 'failed'}"
                backfills_of(workspace).move(self.backfill, "error", reason=reason)
        if ended.stop and ended.status != "error":  # asked too late for the run, but not for the dates after it
            self._stops.append(ended.stop)
        return entry

    def _look_again(self) -> NoReturn:
        raise _DateTakenError("someone else has started this date meanwhile.")

    def _check_restartable(self, workspace: Workspace, entry: BackfillDate, run: Run) -> None:
        repository, number, day = workspace.repository, run.instance_id, entry.load_date
        if needs_a_person(repository, run):
            raise RefusedError(
                f"instance {number}, for {day}, was stopped or has a step whose outcome is unknown. "
                f"Look at it, and then type 'loadplan restart {number}'. The backfill continues after that."
            )
        # Unasked, only a first run is made good: a load that kills its process would otherwise do so for ever.
        if self.is_automatic and run.number > 1 and run.disowned:
            raise RefusedError(
                f"the process of instance {number}, for {day}, has died again. Type 'loadplan restart {number}'."
            )

    def _claim(self, parts: Reloads, entry: BackfillDate, run: Run) -> None:
        """In the transaction that registers the run, before the run itself is stored."""
        new = run.instance_id if entry.action == "run" else None
        holds = decide(parts, entry.load_date, self._schedules, new) == entry
        begun = replace(entry, instance_id=run.instance_id)
        if not (holds and backfills_of(parts.workspace).begin_date(self.backfill, begun, run.start)):
            self._look_again()

    def _record(self, workspace: Workspace, entry: BackfillDate) -> None:
        with workspace.repository.transaction():
            self._move(workspace, load_date=entry.load_date, instance_id=entry.instance_id)
            backfills_of(workspace).save_date(self.backfill, entry)

    def _move(self, workspace: Workspace, state: BackfillState = "running", **changes: Any) -> None:
        if not (moved := backfills_of(workspace).move(self.backfill, state, **changes)):
            raise _HaltedError
        self.backfill = moved

    def _halt(
        self, workspace: Workspace, state: BackfillState, reason: str, kind: AlertKind, **changes: Any
    ) -> NoReturn:
        self._move(workspace, state, reason=reason, **changes)
        alert_now(workspace, self.backfill.plan, partial(add_alert, backfill=self.backfill, kind=kind), self._tell)
        raise _HaltedError

    def _tell(self, text: str) -> None:
        if self._listener:
            self._listener(Notice(text))
