"""Lists agents, and tests one by sending it work."""

import os
import time
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from loadplan.model.agents import LOCAL, Probe, Reply
from loadplan.model.errors import InvalidError, LoadplanError, unknown
from loadplan.model.states import FAILED, Outcome
from loadplan.model.topology import Topology
from loadplan.operations.reports import ConnectionCheck, moment
from loadplan.operations.workspace import Workspace
from loadplan.repository.agents import AgentRecord, Agents
from loadplan.repository.versions import Versions

PROBE_SECONDS = 30


class AgentReport(Struct):
    name: str
    status: Literal["serving", "draining", "stopped", "lost", "never started"]
    serves: list[str]  # the logical agents that list it
    host: str | None = None
    pid: int | None = None
    sessions: int | None = None
    max_sessions: int | None = None
    start: datetime | None = None
    last_seen: datetime | None = None


class AgentTest(Struct):
    name: str
    ok: bool
    message: str
    connections: list[ConnectionCheck] = []  # as that agent's machine finds them


def listing(workspace: Workspace) -> list[AgentReport]:
    """Those that the context names, and all that have ever registered."""
    logical = Topology(workspace.files.spec, workspace.folder, workspace.context).agents
    records = Agents(workspace.repository.store).all()
    reports = []
    for name in dict.fromkeys([LOCAL, *sorted({*records, *(each for names in logical.values() for each in names)})]):
        serves = [each for each, members in logical.items() if name in members]
        if name == LOCAL:
            reports.append(AgentReport(name, "serving", serves, os.uname().nodename))
        elif record := records.get(name):
            load = record.sessions, record.max_sessions, moment(record.start), moment(record.seen_at)
            reports.append(AgentReport(name, _status(record), serves, record.host, record.pid, *load))
        else:
            reports.append(AgentReport(name, "never started", serves))
    return reports


def _status(record: AgentRecord) -> Literal["serving", "draining", "stopped", "lost"]:
    return record.state if record.is_alive or record.state == "stopped" else "lost"


def test(workspace: Workspace, name: str | None) -> list[AgentTest]:
    """A physical agent, a logical one's members, or all that the context names or that serve."""
    agents = listing(workspace)
    if name:
        chosen = [each for each in agents if name in each.serves] or [each for each in agents if each.name == name]
    else:
        chosen = [each for each in agents if each.serves or (each.status == "serving" and each.name != LOCAL)]
    if name and not chosen:
        raise InvalidError(unknown("agent", name, {word for each in agents for word in (each.name, *each.serves)}))
    return [_test(workspace, agent) for agent in chosen or agents[:1]]


def _test(workspace: Workspace, agent: AgentReport) -> AgentTest:
    if agent.status != "serving":
        state = "has never started" if agent.status == "never started" else f"is {agent.status}"
        return AgentTest(agent.name, False, f"it {state}. On its machine, type 'loadplan agent {agent.name}'.")
    began = time.monotonic()
    if agent.name == LOCAL:
        checks, message = _try_connections(workspace), "it is the process of each run"
    elif not (reply := _send_probe(workspace, agent.name)):
        busy = ": every session that it may run is taken" * (agent.sessions == agent.max_sessions)
        return AgentTest(agent.name, False, f"it did not answer within {PROBE_SECONDS} s{busy}.")
    elif reply.value is None:
        return AgentTest(agent.name, False, reply.outcome.error or "")
    else:
        checks = msgspec.json.decode(reply.value, type=list[ConnectionCheck])
        message = f"it answered in {time.monotonic() - began:.2f} s"
    failed = sum(not check.ok for check in checks)
    return AgentTest(
        agent.name, not failed, f"{message}{f', but {failed} of its connections fail' * bool(failed)}.", checks
    )


def _send_probe(workspace: Workspace, agent: str) -> Reply | None:
    from loadplan.repository.delivery import deliver

    store, token = workspace.repository.store, os.urandom(16).hex()
    book, deadline = Agents(store), time.monotonic() + PROBE_SECONDS
    with store.transaction("own"):
        book.assign(token, None, None, Probe(workspace.project, workspace.context), False, agent)
        deliver(store, [(token, agent, 2**31)])
    try:
        while not (reply := book.reply(token)) and time.monotonic() < deadline:
            time.sleep(0.02)
        return reply
    finally:
        with store.transaction("own"):
            book.drop(token)


def answer_probe(home: Path, probe: Probe) -> Reply:
    try:
        with Workspace(home, probe.context, probe.project) as workspace:
            if probe.project not in Versions(workspace.repository.store).projects():
                raise InvalidError(f"it answers, but has no code of {probe.project}. Type 'loadplan deploy'.")
            return Reply(Outcome(), msgspec.json.encode(_try_connections(workspace)).decode())
    except LoadplanError as error:
        return Reply(Outcome(FAILED, str(error)))


def _try_connections(workspace: Workspace) -> list[ConnectionCheck]:
    from loadplan.operations.inspecting.adhoc import check_named

    topology = Topology(workspace.files.spec, workspace.folder, workspace.context)
    return [check_named(workspace.folder, topology, name) for name in topology.connection_names]
