"""Starts a prepared run and sees it to its end, in this process."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

from loadplan.engine.nodes import Node
from loadplan.model.errors import RefusedError
from loadplan.model.states import FAILED, STOPPED, StopKind
from loadplan.model.topology import FILE_DIALECTS
from loadplan.operations import admission
from loadplan.operations.launch import Launch, NewRun, Restart, prepare_new, prepare_restart
from loadplan.operations.recovery import recover
from loadplan.operations.reports import Event, Notice, RunReport
from loadplan.operations.status import run_report, step_report
from loadplan.operations.workspace import Workspace
from loadplan.repository import owners
from loadplan.repository.records import Run
from loadplan.runner.journal import record_of
from loadplan.runner.runner import TICK_SECONDS, Runner

Listener = Callable[[Event], None]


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


class _Execution:
    def __init__(self, workspace: Workspace, launch: Launch, listener: Listener | None) -> None:
        self.workspace, self.launch, self.listener = workspace, launch, listener
        self.repository = workspace.writable_repository()
        self._signalled: list[StopKind] = []
        self._interrupts = 0

    def run(self) -> RunReport:
        launch = self.launch
        with owners.owning(self.repository.store.owners) as owner, self._stopping_on_signals():
            obstacle = self._register(owner)
            for note in launch.notes:
                self._tell(Notice(note))
            if self.listener:
                self.listener(self._report())
            if self._wait_for_turn(obstacle):
                self._carry_out()
            return self._report()

    def _carry_out(self) -> None:
        launch, folder = self.launch, self.workspace.folder
        programs = (*launch.programs.steps.values(), *launch.programs.refreshes.values())
        embedded = any(program.script and program.script.dialect in FILE_DIALECTS for program in programs)
        parts = self.repository, self._run, launch.engine, launch.programs, launch.secrets, folder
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
            slots = launch.engine.setup.slots
            self._run = Run(
                0, instance.id, number, "waiting", owner, host, os.getpid(), actor, slots, launch.log_level, time.time()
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
        told = None
        while obstacle:
            if obstacle != told:
                self._tell(Notice(f"Instance {self._run.instance_id} {(told := obstacle)}."))
            time.sleep(TICK_SECONDS)
            self._pass_on_signals()
            if self.repository.requested_stop(self._run):
                self._give_up(STOPPED, "stopped while it waited for its turn")
                return False
            recover(self.repository)
            try:
                obstacle = self._try_to_begin()
            except RefusedError as refusal:  # the run that it waited for has failed
                self._give_up(FAILED, f"refused: {refusal}")
                raise
        return True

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
                self.listener(step_report(record_of(node), [need.step for need in node.step.needs]))

    def _tell(self, event: Event) -> None:
        if self.listener:
            self.listener(event)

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


_turn = threading.Condition()
_guests: list[Path] = []  # one entry for each run that relies on the working folder


@contextmanager
def working_in(folder: Path) -> Iterator[None]:
    """Embedded databases resolve a script's relative paths from the process's folder, so projects take turns."""
    with _turn:
        _turn.wait_for(lambda: folder in _guests[1:] or not _guests)
        if not _guests:
            _guests.append(Path.cwd())
            os.chdir(folder)
        _guests.append(folder)
    try:
        yield
    finally:
        with _turn:
            _guests.pop()
            if len(_guests) == 1:
                os.chdir(_guests.pop())
                _turn.notify_all()
