"""A finished step's append that has been moved into a step which the restart has yet to run."""

from collections import Counter

from loadplan.model.errors import RefusedError
from loadplan.model.states import OK
from loadplan.operations.runs.clean_ups import doubling_steps
from loadplan.operations.runs.commands import choices, restart_again
from loadplan.operations.runs.followers import tables_changed, tables_filled, tables_read
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.workloads import Workload
from loadplan.repository.repository import Repository
from loadplan.sql.conditions import without_comments


def refuse_moved_appends(repository: Repository, launch: Launch, own: Workload) -> None:
    """The finished step is gone or no longer writes the table, and the other has gained a fill from the same source."""
    doubling = doubling_steps(own.remaining, set(own.open_steps))
    sessions = {each.step: each for each in repository.sessions(own.instance.id)} if doubling else {}
    if not (ran := {name: repository.text(each.code) for name, each in sessions.items() if each.code}):
        return
    # The earlier code of a scenario that has not run is not stored, so all its statements count as gained.
    earlier = {step.name: step.code for step in repository.tree(own.instance).steps() if step.code} | ran
    for step in own.tree.steps():
        name, then = step.name, ran.get(step.name)
        if not then or name in own.open_steps or sessions[name].return_code != OK:
            continue
        scope = own.tree.scopes[step.scope]
        program = launch.reader.peek(step, scope) or launch.reader.peek_process(step, scope)
        if (now := program.text if program else "") == then:
            continue
        lost = _tables_written(then) - _tables_written(now)
        sources = tables_read(then) - lost
        for loader in (each for each in own.remaining if each.name in doubling):
            gained = _statements(loader.text) - _statements(earlier.get(loader.name, ""))
            moved = lost & _tables_written(";".join(gained))
            tables = sorted(table for table in loader.effect.repeats if table.name.lower() in moved)
            if tables and (not sources or sources & tables_read(loader.text)):
                problem = f"{name} has loaded {tables[0]}, and {loader.name} now has that work, so it would run twice."
                restart = restart_again(launch.instance, launch.options)
                lines = [
                    (restart, f"once you have taken it out of {loader.name}; move it after the restart"),
                    (f"{restart} --force", f"only after you have deleted from {tables[0]} what {name} added"),
                ]
                raise RefusedError(choices(problem, lines))


def _tables_written(text: str) -> set[str]:
    return tables_filled(text) | tables_changed(text)


def _statements(text: str) -> Counter[str]:
    return Counter(" ".join(each.split()) for each in without_comments(text).split(";"))
