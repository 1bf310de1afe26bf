"""The commands that refusals suggest."""

import shlex
from collections import defaultdict
from collections.abc import Iterable

from loadplan.model.topology import storable_url
from loadplan.operations.history.status import restart_command
from loadplan.operations.runs.requests import Options, Restart
from loadplan.repository.records import Instance
from loadplan.repository.repository import Repository


def choices(problem: str, lines: Iterable[tuple[str, str]], lead: str = "Choose") -> str:
    """Each command with what it does, as a comment, so that the whole line can be pasted."""
    return "\n".join([f"{problem} {lead}:", *(f"  {command}   # {effect}" for command, effect in lines)])


def listed(names: Iterable[object]) -> str:
    """Each once, and none left out: a repair by hand has to cover them all."""
    return ", ".join(dict.fromkeys(map(str, names)))


def added_rows(appends: Iterable[tuple[str, Iterable[object]]], did: str = "added") -> str:
    """What to delete before these steps, each with its tables, run again."""
    steps = defaultdict(list)
    for step, tables in appends:
        steps[listed(sorted(map(str, tables))) or "their targets"].append(step)
    return ", and ".join(f"from {tables} what {listed(names)} {did}" for tables, names in steps.items())


def finish_command(repository: Repository, instance: Instance) -> str:
    steps = repository.steps(repository.latest_run(instance))
    return restart_command(instance, repository.tree(instance), steps, repository.marks(instance))


def restart_again(instance: Instance, request: Options, redo: Iterable[str] = ()) -> str:
    """The restart that was asked for, with these selectors more."""
    assert isinstance(request, Restart)
    words = ["loadplan", "restart", str(instance.id)]
    words += [flag for flag, is_on in (("--failed-only", request.failed_only), ("--repeat", request.repeat)) if is_on]
    given = [("--redo", selector) for selector in (*request.redo, *redo)]
    given += [("--accept", name) for name in request.accept]
    given += [("--var", f"{name}=...") for name in instance.arguments.secrets]
    if request.db:
        given.append(("--db", request.db if request.db == storable_url(request.db) else "URL"))
    if request.version:
        given.append(("--version", str(request.version)))
    return shlex.join([*words, *(word for option in given for word in option)])


def mark_command(instance: Instance, step: str) -> str:
    return f"loadplan mark-done {instance.id} {'-- ' if step.startswith('-') else ''}{shlex.quote(step)}"


def run_command(instance: Instance) -> str:
    """With all its arguments: pasted without its context, it would load another database."""
    arguments, words = instance.arguments, ["loadplan", "run", instance.arguments.folder or instance.plan]
    given = [f"{name}={value or ''}" for name, value in arguments.variables.items()]
    given += [f"{name}=..." for name in arguments.secrets]
    single = {"--context": instance.context, "--db": "URL" if arguments.db_has_password else arguments.db}
    single["--version"] = str(arguments.version or "")
    several = {"--var": given, "--select": arguments.select, "--exclude": arguments.exclude}
    words += [word for option, value in single.items() if value for word in (option, value)]
    return shlex.join(
        [*words, *(word for option, values in several.items() for value in values for word in (option, value))]
    )
