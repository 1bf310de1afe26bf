"""Writes a run down as it goes. One commit carries everything that is ready."""

import time
from collections.abc import Collection, Iterable
from threading import Event
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from loadplan.engine.engine import Engine, Start
from loadplan.engine.nodes import Node
from loadplan.model.agents import Route
from loadplan.model.secrets import Secrets
from loadplan.model.states import OK, STOPPED, SWITCHED_OFF, Checkpoint, Outcome, RunStatus
from loadplan.repository.readings import Readings, save_readings
from loadplan.repository.records import Run, SessionRecord, StepRecord
from loadplan.repository.repository import Repository
from loadplan.repository.writer import RunWriter
from loadplan.runner.reviews import Reviews
from loadplan.scenarios.program import Program, Programs
from loadplan.scenarios.session import Session

if TYPE_CHECKING:
    from loadplan.runner.dispatch import Dispatcher


class Work(Struct, eq=False):
    """A session or a refresh that holds a slot."""

    start: Start
    program: Program
    session: Session
    id: int | None = None  # a refresh is not recorded as a session
    is_remote: bool = False
    route: tuple[Route, str] | None = None  # with its token, while it is checked before it goes to an agent
    measure: tuple[str | None, str] | None = None  # it is only this query, on the connection of that name


def record_of(node: Node) -> StepRecord:
    parent = node.parent.name if node.parent else None
    return StepRecord(node.position, node.name, node.step.kind, parent, node.in_handler, node.state)


class Journal:
    def __init__(self, repository: Repository, run: Run, engine: Engine, secrets: Secrets, programs: Programs) -> None:
        self.repository, self.run, self.engine, self.secrets = repository, run, engine, secrets
        self.running: list[Work] = []  # whose tasks and output so far are due to be written
        self.ended: list[tuple[Work, Outcome]] = []
        self.checkpoints: list[tuple[Work, Checkpoint, Event]] = []
        self.readings: list[tuple[Readings, Event]] = []
        self.dispatcher: Dispatcher | None = None
        self.reviews: Reviews | None = None
        self.all_settled = True
        instance = repository.instance(run.instance_id)
        self._keywords = instance.arguments.keywords if instance else ()
        self._steps = len(engine.nodes)
        leaves = {node.name: node for node in engine.nodes} if programs.readers else {}
        self._readers = {kept: [leaves[name] for name in names] for kept, names in programs.readers.items()}
        self._code: dict[Program, str] = {}
        self._clock_saved = False
        self._written = time.monotonic()

    def commit(self, now: float, changed: Collection[Node], starting: list[Work]) -> None:
        sessions = [*self.running, *(work for work, _ in self.ended), *(work for work, _, _ in self.checkpoints)]
        self.running = []
        logs = [
            (work.id, work.session.take_tasks(self.run.log_level), work.session.output.take())
            for work in sessions
            if work.id
        ]
        logs = [log for log in logs if log[1] or log[2]]
        is_due = time.monotonic() > self._written + self.run.lease / 4  # an empty write renews the lease
        dispatcher = self.dispatcher if self.dispatcher and self.dispatcher.has_changes else None
        reviews = self.reviews if self.reviews and self.reviews.has_changes else None
        has_news = dispatcher or reviews or changed or logs or self.ended or self.checkpoints or self.readings
        if not (has_news or self.engine.ended or is_due):
            return
        code: dict[Program, str] = {}
        opening = [(work, self.repository.reserve_session()) for work in starting if not work.start.refresh]

        def write(writer: RunWriter) -> None:
            """It is called again after an outage, so it keeps no note of what it has written."""
            code.clear()
            for number, tasks, output in logs:
                writer.save_tasks(number, tasks)
                if output:
                    writer.add_output(number, output)
            for work, checkpoint, _ in self.checkpoints:
                writer.save_checkpoint(work.id or 0, checkpoint)
            for readings, _ in self.readings:
                save_readings(writer.store, self.run.instance_id, readings)
            for work, outcome in self.ended:
                self._close(writer, work.id or 0, outcome, now)
            for work, number in opening:
                if not (digest := self._code.get(work.program) or code.get(work.program)):
                    digest = code[work.program] = writer.add_code(self.secrets.mask(work.program.text))
                work.id = work.start.node.state.session_id = self._open(writer, work, number, digest, now)
            if dispatcher:
                dispatcher.write(writer)
            if reviews:
                reviews.write()
            self._write_steps(writer, changed, now)

        self.repository.write(self.run, write)
        if dispatcher:
            dispatcher.written()
        if reviews:
            reviews.written()
        self._code |= code
        self._steps, self._written = len(self.engine.nodes), time.monotonic()
        self._clock_saved = bool((self.engine.root.values or {}).get("load_timestamp"))
        for durable in [entry[-1] for entry in self.checkpoints] + [entry[-1] for entry in self.readings]:
            durable.set()
        self.ended.clear()
        self.checkpoints.clear()
        self.readings.clear()

    def _close(self, writer: RunWriter, session: int, outcome: Outcome, now: float) -> None:
        writer.end_session(session, outcome, now)
        self.all_settled &= not outcome.unsettled
        kept, tree = ("always", "errors") if outcome.return_code != OK else ("always",), self.engine.tree
        if tree.log_sessions not in kept or tree.log_steps not in kept:
            writer.drop_log(session, only_tasks=tree.log_sessions in kept)

    def _open(self, writer: RunWriter, work: Work, number: int, code: str, now: float) -> int:
        node, program = work.start.node, work.program
        return writer.open_session(
            SessionRecord(
                id=number,
                run_number=self.run.number,
                position=node.position,
                step=node.name,
                attempt=node.state.attempt,
                place=str(program.place),
                code=code,
                connection=program.connection.name if program.connection else None,
                keywords=",".join(dict.fromkeys((*node.step.keywords, *self._keywords))) or None,
                start=now,
                checkpoint=work.session.checkpoint,
            )
        )

    def _write_steps(self, writer: RunWriter, changed: Iterable[Node], now: float) -> None:
        engine, root = self.engine, self.engine.root.state
        if len(engine.nodes) > self._steps:  # a handler was invoked
            writer.add_steps(map(record_of, engine.nodes[self._steps :]))
        writer.save_steps((node.position, node.state) for node in changed)
        for node in changed:
            if node.state.values and node.state.status != "done_previously" and _has_loaded_all(node):
                self._keep_values(writer, node)
        for node in engine.nodes if engine.ended and self.run.number > 1 and root.status != "error" else ():
            if node.state.values and node.state.status == "done_previously" and _has_loaded_all(node):
                self._keep_values(writer, node)
        if not self._clock_saved and (values := engine.root.values) and values.get("load_timestamp"):
            writer.save_clock(values["load_timestamp"], values.get("load_date"))
        if engine.stopped and engine.ended:
            stopped_by = (self.repository.run(self.run.instance_id, self.run.number) or self.run).stopped_by
            writer.end("error", STOPPED, f"stopped by {stopped_by}", now)
        elif engine.ended:
            status: RunStatus = root.status if root.status in ("warning", "error") else "done"
            writer.end(
                status,
                (root.return_code or OK) if status == "error" else OK,
                root.error if status == "error" else None,
                now,
            )

    def _keep_values(self, writer: RunWriter, node: Node) -> None:
        """Except those whose loaders were passed over. A restart that makes up for one stores what it held back."""
        scope, values = self.engine.tree.scopes[node.step.scope], {}
        for name, value in (node.state.values or {}).items():
            readers = self._readers.get(scope.kept(name), ())
            if not any(self._was_passed_over(each) for each in readers if each is not node):
                values[name] = value
        writer.keep_values(scope, node.name, replace(node.state, values=values))

    def _was_passed_over(self, leaf: Node) -> bool:
        line = (leaf, *leaf.ancestors())
        if leaf.state.return_code == OK and not leaf.state.absorbed:
            return False
        if self.engine.is_left_unloaded(leaf):
            return True
        return not any(each.state.absorbed == "marked done" for each in line) and any(
            each.state.absorbed
            or not self.engine.is_enabled(each.step)
            or (each.state.reason or "").startswith(SWITCHED_OFF)
            for each in line
        )


def _has_loaded_all(node: Node) -> bool:
    """A watermark must not move past the rows of a step whose failure was ignored or tolerated."""
    if node.state.status not in ("done", "warning", "done_previously") or node.state.return_code != OK:
        return False
    states = (each.state for each in node.walk() if each.state.absorbed != "marked done")
    return all(state.return_code in (None, OK) and not state.absorbed for state in states)
