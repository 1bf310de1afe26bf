"""Starts a prepared run and sees it to its end, in this process."""

import os
import time
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from loadplan.databases.base import DatabaseError, Watcher
from loadplan.databases.folder import working_in
from loadplan.model.errors import InvalidError, RefusedError
from loadplan.model.states import FAILED, REFUSED, STOPPED, StopKind, this_machine
from loadplan.operations.history.forecast import Replay, freeze_claims
from loadplan.operations.history.status import run_report, status
from loadplan.operations.reports import Notice, RunReport
from loadplan.operations.runs import admission
from loadplan.operations.runs.agent_marks import AgentMarks
from loadplan.operations.runs.all_reasons import showing_all_reasons
from loadplan.operations.runs.append_history import may_belong_to_a_plan
from loadplan.operations.runs.database_files import bind_local_files
from loadplan.operations.runs.dated_steps import date_variables
from loadplan.operations.runs.events import Events, Listener
from loadplan.operations.runs.followers import may_have_followers, may_take_rows
from loadplan.operations.runs.garbage import uncollected
from loadplan.operations.runs.keeping import run_values, value_locks, wait_for_values
from loadplan.operations.runs.launch import Launch, order_again, other_database
from loadplan.operations.runs.outlining import outline
from loadplan.operations.runs.requests import NewRun, Options, Restart
from loadplan.operations.runs.run_marks import EndMarks, check_open_work, record_targets
from loadplan.operations.runs.signals import STOPPING, collecting_stops
from loadplan.operations.runs.signatures import Signer
from loadplan.operations.runs.site_locks import site_locks
from loadplan.operations.runs.skipped_loaders import guard_skipped_loaders
from loadplan.operations.runs.spreading import refuse_files_of_others
from loadplan.operations.runs.starting import prepare_new
from loadplan.operations.workspace import Workspace
from loadplan.repository import owners
from loadplan.repository.readings import readings_of
from loadplan.repository.records import Instance, Run
from loadplan.repository.replacement import RepositoryFile
from loadplan.repository.store import OutageError, RepositoryError
from loadplan.repository.unfinished import unfinished_in_newer_projects, unfinished_runs
from loadplan.repository.writer import RunWriter
from loadplan.runner.journal import record_of
from loadplan.runner.runner import Runner
from loadplan.scenarios.program import Program

if TYPE_CHECKING:
    from loadplan.runner.arrivals import ArrivalCheck

POLL_SECONDS = 0.2  # of a run that waits for its turn, or for the repository


def start(workspace: Workspace, request: NewRun | Restart, listener: Listener | None) -> RunReport:
    try:
        if report := _started_before(workspace, request):
            return report
        with showing_all_reasons(workspace, request):
            return _Execution(workspace, prepare(workspace, request, starts=True), listener).run()
    except RefusedError as refusal:
        if report := _started_before(workspace, request):  # just now, by another process
            return report
        if not isinstance(refusal, admission.UnfinishedError) or not refusal.resumable:
            raise
        if isinstance(request, Restart) or request.fire:  # a scheduler resumes it in a process of its own
            raise
        earlier, not_started = refusal.resumable, refusal.not_started
    if listener:
        listener(Notice(f"Instance {earlier} is unfinished, and the plan says to resume it first."))
    resumed = start(workspace, _resumption(workspace, earlier, request), listener)
    if resumed.status != "error":
        return start(workspace, request, listener)
    if listener:
        listener(Notice(not_started))
    return resumed


def _resumption(workspace: Workspace, number: int, request: NewRun) -> Restart:
    """The instance keeps its own arguments, and takes only the secrets that were not stored."""
    instance = workspace.instance(number)
    variables = workspace.repository.tree(instance).variables()
    secrets = {name: value for name, value in request.variables.items() if name in variables and variables[name].secret}
    db = request.db if instance.arguments.db_has_password else None
    options = {key: getattr(request, key) for key in ("jobs", "agent", "log_level")}
    return Restart(instance=number, variables=secrets, db=db, precedes_run=True, **options)


def _key(workspace: Workspace, request: Options) -> str | None:
    return request.key and f"{workspace.project} {request.key}"


def _started_before(workspace: Workspace, request: Options) -> RunReport | None:
    run = workspace.repository.run_by_key(key) if (key := _key(workspace, request)) else None
    return status(workspace, run.instance_id, run.number) if run else None


@uncollected()
def prepare(workspace: Workspace, request: NewRun | Restart, *, starts: bool = False) -> Launch:
    if isinstance(request, NewRun):
        launch = prepare_new(workspace, request)
    else:
        from loadplan.operations.runs.restarting import prepare_restart

        launch = prepare_restart(workspace, request)
    if request.stands_in:
        refuse_files_of_others(launch)
    check_open_work(workspace, launch, starts=starts)
    if not (launch.after or launch.passes_over or launch.engine.tree.unfinished == "ignore"):
        _refuse_work_of_former_project(workspace, launch)
    return launch


def _refuse_work_of_former_project(workspace: Workspace, launch: Launch) -> None:
    if found := unfinished_in_newer_projects(workspace.repository, workspace.project, launch.instance.plan):
        from loadplan.operations.runs.former_projects import refuse_work_of_former_project

        refuse_work_of_former_project(workspace, launch, found)


def _maps_a_file(program: Program) -> bool:
    return bool(program.bulk) and any(verb == "read" for verb, _ in program.touches)


def _uses_date(launch: Launch) -> bool:
    dates = date_variables(launch.engine.tree)
    return any(name in program.text for program in launch.programs.all() for name in dates)


class _StoppedError(Exception):
    pass


class _Execution(Watcher):
    def __init__(self, workspace: Workspace, launch: Launch, listener: Listener | None) -> None:
        self.workspace, self.launch = workspace, launch
        self.repository = workspace.writable_repository()
        workspace.mask_password(launch.secrets)
        self._stops: list[StopKind] = []  # asked of this process, and not yet in the repository
        self._events = Events(listener, lambda: self._stops.append("immediate"))
        self._told: str | None = None
        self._quiet_until = 0.0
        self._values = run_values(workspace, launch)
        self._doubt: RefusedError | None = None  # about a kept value. Any other reason to refuse comes first.
        try:
            if self._values:
                self._values.look_ahead()
        except RefusedError as doubt:
            self._doubt = doubt
        self._admission = admission.Admission(workspace, launch)

    def run(self) -> RunReport:
        store = self.repository.store
        self._admission.read_ahead()
        with (
            owners.owning(store.owners or self.workspace.state_folder() / "owners") as lock,
            collecting_stops(self._stops),
        ):
            try:
                obstacle = self._register(lock)
            except RefusedError:
                owners.forget(lock)
                raise
            store.on_outage, file = self._sit_out, RepositoryFile(store)
            for note in self.launch.notes:
                self._events.tell(Notice(note))
            self._announce()
            with self._alerting(), suppress(_StoppedError):
                self._wait_for_turn(obstacle)
                for passed in self._admission.abandoned:
                    self._events.tell(
                        Notice(f"Instance {passed.id} of {passed.plan} was unfinished, and is abandoned.")
                    )
                self._bring_up_to_date(waited=bool(obstacle))
                self._carry_out()
                if file.was_replaced():
                    raise RepositoryError(
                        f"the repository {store.location} was deleted or replaced during the run, so it has no "
                        f"record of it. {self.launch.instance.plan} ended {self.launch.engine.root.state.status}. "
                        "Look at the data before you run it again."
                    )
            owners.forget(lock)
            report = self._report()
        if self.launch.after and report.status in ("done", "warning"):
            from loadplan.operations.runs.stale_followers import fire_again

            for note in fire_again(self.workspace, self.workspace.run(self.launch.instance, self._run.number)):
                self._events.tell(Notice(note))
        store.on_outage = None
        if self._events.fault:
            raise self._events.fault
        self._purge()
        return report

    @uncollected()
    def _register(self, lock: Path) -> str | None:
        """One transaction, so a refused run leaves no trace."""
        launch, instance, actor = self.launch, self.launch.instance, self.workspace.actor
        key = _key(self.workspace, launch.options)
        with self.repository.transaction():
            if key and self.repository.run_by_key(key):
                raise RefusedError("a run with this key has started.")
            if not launch.after:
                self.repository.add_instance(instance, launch.engine.tree)
                outline(self.workspace, launch)
            elif self.repository.latest_run(instance).id != launch.after.id:
                raise RefusedError(
                    f"someone else has just restarted instance {instance.id}. See 'loadplan status {instance.id}'."
                )
            self._run = Run(
                id=0,
                instance_id=instance.id,
                number=launch.after.number + 1 if launch.after else 1,
                status="waiting",
                owner=lock.name,
                lock=str(lock),
                lease=self.workspace.lease,
                agent=this_machine(),
                pid=os.getpid(),
                started_by=actor,
                slots=launch.engine.setup.slots,
                log_level=launch.options.log_level or launch.engine.tree.log_level,
                claims=self.repository.add_text(self._claims()),
                start=time.time(),
                version=self.workspace.files.version,
                key=key,
                db=other_database(self.workspace, launch),
            )
            if launch.options.fire:
                self._begin_fire()
            if launch.options.backfill:
                launch.options.backfill(self._run)
            locks = admission.locks(launch) | value_locks(launch)
            if self.workspace.files.spec.contexts:
                locks |= site_locks(launch)
            self.repository.add_run(self._run, map(record_of, launch.engine.nodes), locks)
            self.repository.drop_marks(instance, launch.unmarked)
            record_targets(self.repository, self._run, launch)
            self.repository.audit(
                actor, "restart" if launch.after else "run", instance.project, instance.plan, instance.id
            )
            for step, checks in launch.engine.setup.accepted.items():
                for name in sorted({check.name for check in checks}):
                    self.repository.audit(actor, f"accept {name}", instance.project, instance.plan, instance.id, step)
            bind_local_files(self.workspace, launch, self._run)
            launch.values |= {"instance_id": str(instance.id), "run_number": str(self._run.number)}
            if not (obstacle := self._try_to_begin()) and self._doubt:
                raise self._doubt
            return obstacle

    def _begin_fire(self) -> None:
        from loadplan.repository.fires import Fires

        fires = Fires(self.repository.store, self.workspace.project)
        if not fires.begin(self.launch.options.key or "", self._run.instance_id, self._run.start):
            raise RefusedError("its fire time has been settled meanwhile.")

    def _claims(self) -> str:
        engine = self.launch.engine
        leaves = (node.step for node in engine.nodes if node.name in self.launch.programs.steps)
        return freeze_claims({step.name: engine.setup.claims(step, None) for step in leaves})

    def _try_to_begin(self) -> str | None:
        obstacle = None

        def decide(writer: RunWriter) -> None:
            nonlocal obstacle
            obstacle = wait_for_values(self.repository, self.launch, self._run)
            obstacle = obstacle or self._admission.obstacle(self._run)
            writer.explain(obstacle) if obstacle else writer.admit()

        self.repository.write(self._run, decide, "exclusive")
        return obstacle

    def _wait_for_turn(self, obstacle: str | None) -> None:
        while obstacle:
            self.workspace.pool.let_go()  # or the run ahead could be waiting for us
            self._pause(POLL_SECONDS, obstacle)
            try:
                self.repository.store.patiently(self.workspace.recover)
                obstacle = self._try_to_begin()
            except RefusedError as refusal:  # the run that it waited for has failed
                self._give_up(FAILED, f"{REFUSED}{refusal}")
                raise

    def _bring_up_to_date(self, waited: bool) -> None:
        if waited:  # the run ahead may have changed the catalogs
            self.launch.workloads = None
        try:
            self._settle_order(waited)
            self._take_kept_values()
            check_open_work(self.workspace, self.launch, self)
        except InvalidError as error:
            self._give_up(FAILED, str(error))
            raise
        except RefusedError as refusal:
            self._give_up(FAILED, f"{REFUSED}{refusal}")
            raise
        except DatabaseError as error:
            self._give_up(FAILED, str(error))
            raise _StoppedError from None

    def _settle_order(self, waited: bool) -> None:
        launch = self.launch
        if launch.engine.tree.provisional or (waited and launch.used_catalog and not launch.after):
            self.launch = order_again(self.workspace, launch, self)
            guard_skipped_loaders(self.workspace, self.launch)
        elif launch.lacks_catalog:
            from loadplan.operations.runs.restarting import order_restart_again

            self.launch = order_restart_again(self.workspace, launch, self)
        if self.launch is not launch or launch.is_reordered:
            launch = self.launch
            steps, claims = list(map(record_of, launch.engine.nodes)), self._claims()
            self.repository.write(self._run, lambda writer: writer.replace_tree(launch.engine.tree, steps, claims))
            self.repository.store.patiently(lambda: outline(self.workspace, launch))
            if self._told:
                self._announce()

    def _take_kept_values(self) -> None:
        launch = self.launch

        def store(writer: RunWriter) -> None:
            writer.replace_tree(launch.engine.tree, map(record_of, launch.engine.nodes), self._claims())
            writer.replace_startup_values(launch.instance.values)

        if self._values:
            self._values.launch = launch  # which ordering may have replaced
            for note in self._values.begin(self._run, self):
                self._events.tell(Notice(note))
            if launch.instance.load_timestamp is None:
                self.repository.write(self._run, store)

    def _carry_out(self) -> None:
        launch, run, workspace = self.launch, self._run, self.workspace
        opens_files = any(
            each.script and each.connection and each.connection.opens_files for each in launch.programs.all()
        )
        replay = cache(lambda: Replay(self.repository, workspace.instance(run.instance_id), run))
        parts = self.repository, run, launch.engine, launch.programs, workspace.pool, launch.secrets, workspace.folder
        signer = Signer(workspace.project, launch.engine.tree)
        agent_marks = AgentMarks(workspace, launch, run)
        agent_marks.leave()
        if len(launch.programs.steps) > 1 and any(map(_maps_a_file, launch.programs.steps.values())):
            from loadplan.operations.runs.file_feeds import FileFeeds

            launch.engine.setup.feeds = self.repository.store.patiently(
                lambda: FileFeeds(workspace, launch).by_mapping()
            )
        with working_in(workspace.folder) if opens_files else nullcontext():
            report = self._events.of_steps(launch.engine, replay)
            runner = Runner(*parts, report, self._pass_on_stops, signer.sign_session, self._arrival_check())
            if launch.after or launch.workloads or _uses_date(launch):  # other plans are spared their lineage
                from loadplan.operations.runs.falling_watermarks import watermark_tables
                from loadplan.operations.runs.increments import increments

                launch.engine.setup.increments = self.repository.store.patiently(lambda: increments(workspace, launch))
                launch.engine.setup.watermarks = self.repository.store.patiently(
                    lambda: watermark_tables(workspace, launch, self)
                )
            runner.run(partial(self._leave_marks, signer, agent_marks))

    def _arrival_check(self) -> "ArrivalCheck | None":
        launch, store = self.launch, self.repository.store
        earlier = store.patiently(lambda: readings_of(store, launch.instance.id)) if launch.after else {}
        unfinished = store.patiently(self._other_unfinished_instances)
        has_marks = any(node.state.absorbed == "marked done" for node in launch.engine.nodes)
        has_history = earlier or unfinished or has_marks or (launch.after and may_take_rows(launch.programs))
        is_part = store.patiently(lambda: may_belong_to_a_plan(self.workspace, launch.instance))
        if not (has_history or is_part or may_have_followers(launch.engine.tree, launch.programs)):
            return None
        from loadplan.operations.runs.arrivals import Arrivals

        return store.patiently(lambda: Arrivals(self.workspace, launch).check(earlier, unfinished))

    def _other_unfinished_instances(self) -> list[Instance]:
        own = self.launch.instance
        numbers = (each.run.instance_id for each in unfinished_runs(self.repository, own.project))
        return [other for number in numbers if number != own.id and (other := self.repository.instance(number))]

    def _leave_marks(self, signer: Signer, agent_marks: AgentMarks, are_settled: bool) -> bool:
        agent_marks.remove()
        are_marked = not self._values or self._values.end()
        marks = EndMarks(self.workspace, self._run, self.launch, signer.of_sessions)
        may_prune = marks.leave(tidies=are_marked and are_settled)
        if self.launch.targets and not (marks.has_succeeded or self.launch.engine.stopped):
            from loadplan.operations.runs.table_readings import take_readings

            with suppress(RepositoryError):  # the restart then goes by the sessions' counts
                take_readings(self.workspace, self.launch)
        return may_prune

    def _alerting(self) -> AbstractContextManager[None]:
        if not self.launch.alerts:
            return nullcontext()
        from loadplan.operations.schedules.alerting import alerting

        return alerting(self.workspace, self._run, self.launch, lambda text: self._events.tell(Notice(text)))

    def _purge(self) -> None:
        if (days := self.launch.engine.tree.keep_log_days) is not None:
            from loadplan.operations.history.purging import purge_older

            try:
                purge_older(self.workspace, {self.launch.instance.plan: days}, spare=self._run.instance_id)
            except RepositoryError as error:  # the load's own result stands
                self._events.tell(Notice(f"Old history was not purged: {error}"))

    # Waiting before the first step

    def wait(self, seconds: float, reason: str) -> None:
        """For a database whose catalog is needed. Each write also renews the lease."""
        self.repository.write(self._run, lambda writer: writer.explain(reason))
        self._pause(seconds, reason)

    def _pause(self, seconds: float, reason: str) -> None:
        if reason != self._told:
            self._told = reason
            self._events.tell(Notice(f"Instance {self._run.instance_id} {reason}."))
        time.sleep(seconds)
        self.raise_if_cancelled()

    def raise_if_cancelled(self) -> None:
        self._pass_on_stops()
        if self.repository.requested_stop(self._run):
            self._give_up(STOPPED, "stopped while it waited for its turn")
            raise _StoppedError

    def _give_up(self, return_code: str, error: str) -> None:
        nodes = [node for node in self.launch.engine.nodes if node.state.status == "waiting"]
        for node in nodes:
            node.state.status, node.state.reason = "not_run", "the run never began"

        def end(writer: RunWriter) -> None:
            writer.save_steps((node.position, node.state) for node in nodes)
            writer.end("error", return_code, error, time.time())

        self.repository.write(self._run, end)
        owners.forget(self._run.lock)

    # At any time

    def _sit_out(self, outage: OutageError) -> None:
        """Running steps go on, and nothing new starts. An immediate stop leaves the run to recovery."""
        if "immediate" in self._stops:
            raise outage
        if time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + 60
            self._events.tell(Notice(f"Paused until the repository is back: {outage}"))
        time.sleep(POLL_SECONDS)

    def _pass_on_stops(self) -> None:
        instance, actor = self.launch.instance, self.workspace.actor

        def record(writer: RunWriter) -> None:
            self.repository.request_stop(self._run, self._stops[0], actor)
            self.repository.audit(actor, f"stop {self._stops[0]}", instance.project, instance.plan, instance.id)

        while self._stops:
            self.repository.write(self._run, record)
            self._events.tell(Notice(STOPPING[self._stops.pop(0)]))

    def _announce(self) -> None:
        if self._events.listener:
            self._events.tell(self._report())

    @uncollected()
    def _report(self) -> RunReport:
        engine, instance = self.launch.engine, self.workspace.instance(self.launch.instance.id)
        run = self.workspace.run(instance, self._run.number)
        return run_report(self.workspace, instance, run, engine.tree, [record_of(node) for node in engine.nodes])
