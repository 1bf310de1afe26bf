"""The commands that refusals suggest."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from loadplan.model.topology import storable_url
from loadplan.operations.history.status import restart_command
from loadplan.operations.runs.requests import Options, Restart
from loadplan.repository.records import Instance
from loadplan.repository.repository import Repository

ALSO = " Also: "  # between the causes of a refusal


def choices(problem: str, lines: Iterable[tuple[str, str]], lead: str = "Choose") -> str:
    """Each command with what it does, as a comment, so that the whole line can be pasted."""
    return "\n".join([f"{problem} {lead}:", *(f"  {command}   # {effect}" for command, effect in lines)])


def parts_of(refusal: str) -> tuple[str, list[tuple[str, str]]]:
    """The reverse of `choices`."""
    rows = refusal.split("\n")
    parts = {row: row.strip().partition("   # ") for row in rows if row.startswith("  loadplan ") and "   # " in row}
    cause = "\n".join(row for row in rows if row not in parts)
    lead = r"(?m)\.?(?: Choose| Or| To restart it all the same|,? (?:and |or |Or )?(?:then )?[Tt]ype)?:$(?!\n  )"
    return re.sub(lead, ".", cause), [(command.strip(), effect) for command, _, effect in parts.values()]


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


def backfill_command(instance: Instance, last: str) -> str | None:
    """From its date on. None if a backfill cannot take its arguments."""
    arguments = instance.arguments
    if arguments.select or arguments.exclude or arguments.db or arguments.version:
        return None
    variables = {name: value for name, value in arguments.variables.items() if name != "load_date"}
    command = run_command(replace(instance, arguments=replace(arguments, variables=variables)))
    return f"{command.replace('run', 'backfill', 1)} --from {instance.day} --to {last}"
