"""A finished step's append that has been moved into a step which the restart has yet to run."""

from loadplan.model.errors import RefusedError
from loadplan.model.states import OK
from loadplan.operations.runs.clean_ups import doubling_steps
from loadplan.operations.runs.commands import choices, restart_again
from loadplan.operations.runs.followers import tables_changed, tables_filled, tables_read
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.workloads import Workload
from loadplan.repository.repository import Repository


def refuse_moved_appends(repository: Repository, launch: Launch, own: Workload) -> None:
    """The finished step is gone or no longer writes the table, and the other now fills that from the same source."""
    doubling = doubling_steps(own.remaining, set(own.open_steps))
    present = {each.name: each.effect.program for each in own.loaders if not each.is_gone}
    sessions = {each.step: each for each in repository.sessions(own.instance.id)} if doubling else {}
    ran = {name: repository.text(each.code) for name, each in sessions.items() if each.code}
    for name, then in ran.items():
        now = program.text if (program := present.get(name)) else ""
        if now == then or name in own.open_steps or sessions[name].return_code != OK:
            continue
        lost = (tables_filled(then) | tables_changed(then)) - tables_filled(now) - tables_changed(now)
        sources = tables_read(then) - lost
        for loader in (each for each in own.remaining if each.name in doubling and each.text != ran.get(each.name)):
            tables = sorted(table for table in loader.effect.repeats if table.name.lower() in lost)
            if tables and (not sources or sources & tables_read(loader.text)):
                problem = f"{name} has loaded {tables[0]}, and {loader.name} now has that work, so it would run twice."
                restart = restart_again(launch.instance, launch.options)
                lines = [
                    (restart, f"once you have taken it out of {loader.name}; move it after the restart"),
                    (f"{restart} --force", f"only after you have deleted from {tables[0]} what {name} added"),
                ]
                raise RefusedError(choices(problem, lines))
