"""Python sessions, run in worker processes that are reused, and can be killed."""

import marshal
import os
import select
from contextlib import suppress
from typing import Any

import msgspec

from loadplan.model.states import CANCELLED, FAILED, OK, Counts, Outcome
from loadplan.model.variables import no_value
from loadplan.scenarios.processes import Child, describe_exit, python_command
from loadplan.scenarios.program import Program
from loadplan.scenarios.session import Session


class Worker:
    def __init__(self, session: Session) -> None:
        requests, writing = os.pipe()
        self._requests = os.fdopen(writing, "wb")
        self._replies, replies = os.pipe()
        try:
            command = [*python_command("loadplan.scenarios.worker"), str(requests), str(replies)]
            self.child = Child(command, session, os.environ, pass_fds=(requests, replies))
        finally:
            os.close(requests)
            os.close(replies)
        self._poller = select.poll()
        self._poller.register(self._replies, select.POLLIN)
        self._poller.register(self.child.pipe, select.POLLIN)
        self._numbers: dict[Program, int] = {}  # of those that the process has been sent

    def call(self, program: Program, session: Session) -> dict[str, Any] | None:
        """The worker's reply, or None if it died."""
        description = None if program in self._numbers else _describe(program, session)
        number = self._numbers.setdefault(program, len(self._numbers))
        request = marshal.dumps((number, description, dict(session.values)))
        with suppress(BrokenPipeError):
            self._requests.write(len(request).to_bytes(8) + request)
            self._requests.flush()
        reply = b""
        while len(reply) < 8 or len(reply) < 8 + int.from_bytes(reply[:8]):
            ready = dict(self._poller.poll(200))
            if self.child.pipe.fileno() in ready and not self.child.read_into(session.output, most=32):
                self._poller.unregister(self.child.pipe)
            if self._replies in ready and (data := os.read(self._replies, 1 << 16)):
                reply += data
            elif self._replies in ready or self.child.process.poll() is not None:
                self.child.wait(session.output)
                return None
        found: dict[str, Any] = marshal.loads(reply[8:])
        return found

    def dismiss(self) -> None:
        with suppress(BrokenPipeError):
            self._requests.close()

    def close(self) -> None:
        """After `dismiss`. Threads that a function left running do not hold up the run."""
        poller = select.poll()
        poller.register(self._replies, select.POLLIN)
        if not poller.poll(2000):
            self.child.process.kill()
        self.child.process.wait()
        self.child.close()
        os.close(self._replies)


def _describe(program: Program, session: Session) -> dict[str, Any]:
    topology = program.topology
    return {
        "place": str(program.place),
        "function": program.function,
        "path": program.path,
        "root": program.root,
        "text": program.text if program.path else None,
        "variables": {
            name: (variable.type, None if variable.nullable else no_value(name, variable))
            for name, variable in session.variables.items()
        },
        "connections": msgspec.json.encode(topology.connections()),
        "connection": program.connection.name if program.connection else next(iter(topology.connection_names), None),
    }


class Workers:
    def __init__(self) -> None:
        self._idle: list[Worker] = []

    def run(self, program: Program, session: Session) -> Outcome:
        worker, reply = self._take(session), None
        try:
            with session.interruptible(worker.child.end):
                reply = worker.call(program, session)
        finally:
            if reply and reply["reusable"] and not session.interrupted:
                self._idle.append(worker)
            else:
                worker.dismiss()
                worker.close()
        if reply is None and not session.interrupted:
            code, words = describe_exit(worker.child.process.returncode)
            return Outcome(
                FAILED if code == OK else code,
                f"{program.place}: the Python process {words} before the function returned",
            )
        if reply is None or session.interrupted:  # it may have caught the signal and returned, half done
            return Outcome(CANCELLED)
        return Outcome(reply["code"], reply["error"], Counts.of(*reply["counts"]) if reply["counts"] else Counts())

    def _take(self, session: Session) -> Worker:
        while True:
            try:
                worker = self._idle.pop()
            except IndexError:
                return Worker(session)
            if worker.child.process.poll() is None:
                return worker
            worker.dismiss()
            worker.close()

    def close(self) -> None:
        for worker in self._idle:
            worker.dismiss()
        while self._idle:
            self._idle.pop().close()
