"""Starts a prepared run and sees it to its end, in this process."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext

from loadplan.databases.base import Watcher
from loadplan.databases.folder import working_in
from loadplan.engine.nodes import Node
from loadplan.model.errors import InvalidError, RefusedError
from loadplan.model.states import FAILED, STOPPED, StopKind
from loadplan.model.topology import FILE_DIALECTS
from loadplan.operations import admission
from loadplan.operations.forecast import Replay, freeze_claims
from loadplan.operations.launch import Launch, NewRun, Restart, order_again, prepare_new, prepare_restart
from loadplan.operations.recovery import recover
from loadplan.operations.reports import Event, Forecast, Notice, RunReport, moment
from loadplan.operations.status import run_report, step_report
from loadplan.operations.workspace import Workspace
from loadplan.repository import owners
from loadplan.repository.records import Run
from loadplan.runner.journal import record_of
from loadplan.runner.runner import TICK_SECONDS, Runner

Listener = Callable[[Event], None]
FORECAST_SECONDS = 1


def start(workspace: Workspace, request: NewRun | Restart, listener: Listener | None) -> RunReport:
    try:
        return _Execution(workspace, prepare(workspace, request), listener).run()
    except admission.UnfinishedError as refusal:
        if refusal.resumable is None or isinstance(request, Restart):
            raise
        earlier = refusal.resumable
    if listener:
        listener(Notice(f"Instance {earlier} is unfinished, and the plan says to resume it first."))
    options = {key: getattr(request, key) for key in ("variables", "jobs", "db", "agent", "log_level")}
    resumed = start(workspace, Restart(instance=earlier, **options), listener)
    return resumed if resumed.status == "error" else start(workspace, request, listener)


def prepare(workspace: Workspace, request: NewRun | Restart) -> Launch:
    return prepare_new(workspace, request) if isinstance(request, NewRun) else prepare_restart(workspace, request)


class _StoppedError(Exception):
    pass


class _Execution(Watcher):
    def __init__(self, workspace: Workspace, launch: Launch, listener: Listener | None) -> None:
        self.workspace, self.launch, self.listener = workspace, launch, listener
        self._listener_fault: Exception | None = None
        self.repository = workspace.writable_repository()
        self._signalled: list[StopKind] = []
        self._interrupts = 0
        self._told: str | None = None
        self._replay: Replay | None = None

    def run(self) -> RunReport:
        launch = self.launch
        with owners.owning(self.repository.store.owners) as owner, self._stopping_on_signals():
            obstacle = self._register(owner)
            for note in launch.notes:
                self._tell(Notice(note))
            self._announce()
            if self._wait_for_turn(obstacle) and self._settle_order(waited=bool(obstacle)):
                self._carry_out()
            if self._listener_fault:
                raise self._listener_fault
            return self._report()

    def _announce(self) -> None:
        if self.listener:
            self._tell(self._report())

    def _settle_order(self, waited: bool) -> bool:
        """False if it was stopped meanwhile."""
        launch = self.launch
        if not (launch.engine.tree.provisional or (waited and launch.used_catalog and not launch.after)):
            return True
        try:
            self.launch = launch = order_again(self.workspace, launch, self)
        except _StoppedError:
            return False
        except InvalidError as error:
            self._give_up(FAILED, str(error))
            raise
        with self.repository.writing(self._run) as writer:
            writer.replace_tree(launch.engine.tree, map(record_of, launch.engine.nodes), self._claims())
            writer.explain(None)
        if waited or self._told:
            self._announce()
        return True

    def _claims(self) -> str:
        engine = self.launch.engine
        leaves = (node.step for node in engine.nodes if node.name in self.launch.programs.steps)
        return freeze_claims({step.name: engine.setup.claims(step, None) for step in leaves})

    def _carry_out(self) -> None:
        launch, folder = self.launch, self.workspace.folder
        programs = (*launch.programs.steps.values(), *launch.programs.refreshes.values())
        embedded = any(program.script and program.script.dialect in FILE_DIALECTS for program in programs)
        parts = self.repository, self._run, launch.engine, launch.programs, self.workspace.pool, launch.secrets, folder
        self._next_forecast = time.monotonic() + max(FORECAST_SECONDS / 2, len(launch.engine.nodes) / 200)
        with working_in(folder) if embedded else nullcontext():
            Runner(*parts, self._changed, self._pass_on_signals).run()

    def _register(self, owner: str) -> str | None:
        """One transaction, so a refused run leaves no trace."""
        launch, instance, actor = self.launch, self.launch.instance, self.workspace.actor
        with self.repository.transaction():
            if not launch.after:
                self.repository.add_instance(instance, launch.engine.tree)
            elif self.repository.latest_run(instance).id != launch.after.id:
                raise RefusedError(
                    f"someone else has just restarted instance {instance.id}. See 'loadplan status {instance.id}'."
                )
            number, host = launch.after.number + 1 if launch.after else 1, os.uname().nodename
            settings = launch.engine.setup.slots, launch.options.log_level or launch.engine.tree.log_level
            claims = self.repository.add_text(self._claims())
            self._run = Run(
                0, instance.id, number, "waiting", owner, host, os.getpid(), actor, *settings, claims, time.time()
            )
            self.repository.add_run(self._run, map(record_of, launch.engine.nodes), admission.locks(launch))
            self.repository.audit(
                actor, "restart" if launch.after else "run", instance.project, instance.plan, instance.id
            )
            launch.values |= {"instance_id": str(instance.id), "run_number": str(number)}
            return self._try_to_begin()

    def _try_to_begin(self) -> str | None:
        with self.repository.writing(self._run) as writer:
            obstacle = admission.obstacle(self.repository, self.launch, self._run)
            writer.explain(obstacle) if obstacle else writer.admit()
        return obstacle

    def _wait_for_turn(self, obstacle: str | None) -> bool:
        """False if it was stopped meanwhile."""
        while obstacle:
            self.workspace.pool.let_go()  # or the run ahead could be waiting for us
            try:
                self.wait(TICK_SECONDS, obstacle)
                recover(self.repository)
                obstacle = self._try_to_begin()
            except _StoppedError:
                return False
            except RefusedError as refusal:  # the run that it waited for has failed
                self._give_up(FAILED, f"refused: {refusal}")
                raise
        return True

    def wait(self, seconds: float, reason: str) -> None:
        if reason != self._told:
            self._told = reason
            with self.repository.writing(self._run) as writer:
                writer.explain(reason)
            self._tell(Notice(f"Instance {self._run.instance_id} {reason}."))
        time.sleep(seconds)
        self._pass_on_signals()
        if self.repository.requested_stop(self._run):
            self._give_up(STOPPED, "stopped while it waited for its turn")
            raise _StoppedError

    def _give_up(self, return_code: str, error: str) -> None:
        nodes = [node for node in self.launch.engine.nodes if node.state.status == "waiting"]
        for node in nodes:
            node.state.status, node.state.reason = "not_run", "the run never began"
        with self.repository.writing(self._run) as writer:
            writer.save_steps((node.position, node.state) for node in nodes)
            writer.end("error", return_code, error, time.time())

    def _report(self) -> RunReport:
        engine, instance = self.launch.engine, self.workspace.instance(self.launch.instance.id)
        run = self.workspace.run(instance, self._run.number)
        return run_report(self.workspace, instance, run, engine.tree, [record_of(node) for node in engine.nodes])

    def _changed(self, nodes: Iterable[Node]) -> None:
        if self.listener:
            for node in nodes:
                self._tell(step_report(record_of(node), [need.step for need in node.step.needs]))

            if time.monotonic() > self._next_forecast and not self.launch.engine.ended:
                self._forecast()

    def _forecast(self) -> None:
        began = time.monotonic()
        self._replay = self._replay or Replay(
            self.repository, self.workspace.instance(self._run.instance_id), self._run
        )
        if end := moment(self._replay.expected_end(list(map(record_of, self.launch.engine.nodes)), time.time())):
            self._tell(Forecast(end))
        # However large the plan, forecasts get a hundredth of the time at most.
        self._next_forecast = began + max(FORECAST_SECONDS, 100 * (time.monotonic() - began))

    def _tell(self, event: Event) -> None:
        try:
            if self.listener:
                self.listener(event)
        except Exception as fault:  # raised again once the run has been stopped in good order
            self.listener, self._listener_fault = None, fault
            self._signalled.append("immediate")

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        def handle(number: int, frame: object) -> None:
            self._interrupts += number == signal.SIGINT
            self._signalled.append("immediate" if number == signal.SIGTERM or self._interrupts > 1 else "normal")

        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                    if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                        stack.callback(signal.signal, number, signal.signal(number, handle) or signal.SIG_DFL)
            yield

    def _pass_on_signals(self) -> None:
        while self._signalled:
            stop, instance = self._signalled.pop(0), self.launch.instance
            with self.repository.transaction():
                self.repository.request_stop(self._run, stop, self.workspace.actor)
                self.repository.audit(
                    self.workspace.actor, f"stop {stop}", instance.project, instance.plan, instance.id
                )
            normal = "Stopping: running steps finish their transaction or command. Press Ctrl-C again to cancel them."
            self._tell(Notice(normal if stop == "normal" else "Stopping now: cancelling what is running."))
