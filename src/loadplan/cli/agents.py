"""agent and agents."""

import os
import re
import signal
import threading

import click

from loadplan.cli import options
from loadplan.cli.app import EXIT_FAILED
from loadplan.cli.logs_setup import log_format, set_up_logs
from loadplan.cli.output import emit, indented, local, say, table

SHUTDOWN_SECONDS = 15  # for a scheduler to stop; one that waits for the repository must not keep the agent alive


@click.command()
@click.argument("name")
@click.option("--max-sessions", type=click.IntRange(1, 512), default=8, show_default=True, metavar="N", help="At once.")
@click.option(
    "--lease",
    type=click.FloatRange(1, 86400),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="How long it may be silent before its work is taken over.",
)
@click.option("--project", metavar="DIR", help="The folder that its steps work in. Default: the current one.")
@log_format
def agent(name: str, max_sessions: int, lease: float, log_format: str, project: str | None) -> None:
    """Serve sessions for runs on other machines, and fire schedules.

    It needs a PostgreSQL repository, named by LOADPLAN_REPOSITORY, and takes its code from there.
    """
    from loadplan.model.agents import LOCAL
    from loadplan.model.errors import InvalidError
    from loadplan.operations.project import Project
    from loadplan.operations.workspace import Workspace
    from loadplan.scheduler.scheduler import Scheduler

    if name == LOCAL or not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise InvalidError(f"an agent's name is letters, digits, '.', '-' and '_', and not '{LOCAL}'.")
    set_up_logs(log_format)
    home, schedulers, stop = Project(project).folder, dict[str, threading.Thread](), threading.Event()
    os.environ["LOADPLAN_AGENT"] = name  # the runs that its schedules start are known by it

    def fire_schedules(projects: list[str]) -> None:
        for each in projects - schedulers.keys():
            scheduler = Scheduler(Project(home, name=each), agent=name)
            schedulers[each] = threading.Thread(target=scheduler.run, args=(stop,), daemon=True)
            schedulers[each].start()

    def drain(*signal_and_frame: object) -> None:
        stop.set()
        served.drain()

    with Workspace(home) as workspace:
        if not workspace.is_on_postgresql:
            raise InvalidError(
                "an agent needs a PostgreSQL repository. Set LOADPLAN_REPOSITORY=postgresql://USER@HOST/DATABASE. "
                "On one machine, 'loadplan serve' needs no agent."
            )
        from loadplan.agent.agent import Agent

        served = Agent(workspace, name, max_sessions, lease)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, drain)
        try:
            served.serve(fire_schedules)
        finally:
            stop.set()
            for thread in schedulers.values():  # each finishes its alerts and closes its connection
                thread.join(SHUTDOWN_SECONDS)


@click.command()
@click.argument("name", required=False)
@click.option("--test", is_flag=True, help="Have each agent try the connections from its own machine.")
@options.context
@options.project
@options.as_json
def agents(name: str | None, test: bool, context: str | None, project: str | None, as_json: bool) -> int:
    """List agents, or test them. NAME is a physical or a logical agent."""
    opened = options.open_project(project)
    if test:
        results = opened.test_agents(name, context=context)
        lines = []
        for result in results:
            lines.append(indented(f"{result.name}: {'ok' if result.ok else 'FAILED'}: {result.message}", 0))
            lines += [indented(f"{each.name}: {each.message}", 2) for each in result.connections]
        emit(results) if as_json else say(*lines)
        return 0 if all(result.ok for result in results) else EXIT_FAILED
    found = [each for each in opened.agents(context=context) if name in (None, each.name, *each.serves)]
    rows = [
        (
            each.name,
            each.status,
            ", ".join(each.serves),
            f"{each.sessions} of {each.max_sessions}" if each.max_sessions else "",
            each.host or "",
            local(each.last_seen),
        )
        for each in found
    ]
    emit(found) if as_json else say(*table([("AGENT", "STATUS", "SERVES", "SESSIONS", "HOST", "LAST SEEN"), *rows]))
    return 0
