"""odi import, report and delegate, and the commands that imported tasks call."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from loadplan.cli import options
from loadplan.cli.output import emit, safe, say
from loadplan.model.errors import plural, some

if TYPE_CHECKING:
    from loadplan.odi.readiness import PlanReadiness, Readiness, ScenarioReadiness

_project = click.option(
    "--project",
    metavar="DIR",
    type=click.Path(file_okay=False),
    help="The project's folder. Default: the nearest upwards, or this one.",
)
_parent = click.option("--parent", required=True, metavar="NAME", help="Names the session whose children these are.")
_GAPS_SHOWN = 5


@click.group()
@click.pass_context
def odi(ctx: click.Context) -> None:
    """Move off Oracle Data Integrator."""
    options.pass_on(ctx, **ctx.default_map or {})


@odi.command("import")
@click.argument("paths", metavar="FILE|FOLDER|ZIP...", nargs=-1, required=True, type=click.Path(path_type=Path))
@_project
@options.as_json
def import_(paths: tuple[Path, ...], project: str | None, as_json: bool) -> None:
    """Turn ODI's exports into a project, or add them to one. Edited files are kept."""
    from msgspec.structs import asdict

    from loadplan.odi.importing.importer import import_exports
    from loadplan.odi.readiness import readiness

    done = import_exports(folder := _folder(project), paths)
    found = readiness(folder)
    found.notes += done.notes
    if as_json:
        emit(asdict(done) | asdict(found))
    else:
        kept = (f"Kept {file}, which was edited." for file in done.files.kept)
        read = (
            f"Read {plural(done.exports, 'export')}, and wrote {plural(len(done.files.written), 'file')} in {folder}."
        )
        say(*map(safe, [read, *kept, "", *_described(found)]))


@odi.command()
@_project
@options.as_json
def report(project: str | None, as_json: bool) -> None:
    """List the imported plans and scenarios as ready or not, with the reasons."""
    from loadplan.odi.readiness import readiness

    found = readiness(_folder(project))
    emit(found) if as_json else say(*map(safe, _described(found)))


@odi.command()
@click.argument("names", metavar="SCENARIO...", nargs=-1)
@click.option("--all", "every", is_flag=True, help="Each scenario that has a gap; with --undo, each delegated one.")
@click.option("--startscen", metavar="COMMAND", help="ODI's startscen.sh, with any arguments that come first.")
@click.option("--url", metavar="URL", help="ODI's agent, such as http://host:20910/oraclediagent.")
@click.option("--work-repository", metavar="NAME", help="With --url.")
@click.option("--user", metavar="NAME", help="With --url. The password is read from ODI_PASSWORD at each run.")
@click.option("--undo", is_flag=True, help="Take them back.")
@_project
@options.as_json
def delegate(
    names: tuple[str, ...], every: bool, undo: bool, project: str | None, as_json: bool, **way: str | None
) -> None:
    """Let ODI's own agent run these scenarios, until they are translated."""
    from loadplan.odi import delegating

    if bool(names) == every:
        raise click.UsageError("name the scenarios, or give --all.")
    if undo:
        changed = delegating.take_back(_folder(project), names or None)
    else:
        agent = delegating.way_to_odi(way["startscen"], way["url"], way["work_repository"], way["user"])
        changed = delegating.delegate(_folder(project), names or None, agent)
    text = f"{'Took back' if undo else 'Delegated'} {some(changed, 10) or 'nothing'}."
    emit({"taken_back" if undo else "delegated": changed}) if as_json else say(safe(text))


@odi.command(context_settings={"allow_interspersed_args": False})
@click.argument("name")
@click.argument("parameters", metavar="[-PARAMETER=VALUE]...", nargs=-1)
def tool(name: str, parameters: tuple[str, ...]) -> None:
    """Do what OdiSleep, OdiFileWait or OdiSendMail does."""
    from loadplan.odi.tools import run_tool

    run_tool(name, parameters)


@odi.command()
@click.argument("plan")
@_parent
@options.context
@click.option("--var", "values", multiple=True, metavar="NAME=VALUE", help="A startup value.")
def start(plan: str, parent: str, context: str | None, values: tuple[str, ...]) -> None:
    """Start a child session, as an asynchronous OdiStartScen does."""
    from loadplan.odi.children import start_child

    instance = start_child(_folder(None), parent, plan, context, dict(each.partition("=")[::2] for each in values))
    say(safe(f"Started {plan} as instance {instance}."))


@odi.command()
@_parent
@click.option("--fail-at", type=click.IntRange(1), metavar="N", help="Fail if this many have. Default: if all have.")
def wait(parent: str, fail_at: int | None) -> None:
    """Wait for child sessions, as OdiWaitForChildSession does."""
    from loadplan.odi.children import wait_for_children

    wait_for_children(_folder(None), parent, fail_at)


def _folder(project: str | None) -> Path:
    from loadplan.model.project import find_project

    return Path(project).resolve() if project else find_project(Path.cwd()) or Path.cwd()


def _described(found: "Readiness") -> list[str]:
    lines = [line for each in found.plans for line in _entry("plan", each)]
    lines += [line for each in found.scenarios for line in _entry("scenario", each)]
    lines += [f"Note: {note}" for note in found.notes]
    lines += [f"To merge, and then delete: {file}" for file in found.unmerged]
    for context in dict.fromkeys(each.context for each in found.unset):
        names = [each.name for each in found.unset if each.context == context]
        where = f" for the context {context}" if context else ""
        lines.append(f"loadplan.yaml needs from the environment{where}: {some(names, 3 if context else 40)}")
    plans, scenarios = (Counter(each.status for each in group) for group in (found.plans, found.scenarios))
    share = f" ({found.tasks_ready * 100 // found.tasks}%)" if found.tasks else ""
    lines += [
        "",
        f"Ready: {plans['ready']:,} of {plural(plans.total(), 'plan')}, {scenarios['ready']:,} of "
        f"{plural(scenarios.total(), 'scenario')}, {found.tasks_ready:,} of {plural(found.tasks, 'task')}{share}."
        + f" Delegated: {plural(scenarios['delegated'], 'scenario')}."
        * bool(scenarios["delegated"]),
    ]
    return lines + ["Fill in each 'todo', or see 'loadplan odi delegate --help'."] * bool(
        scenarios["not ready"] or plans["not ready"]
    )


def _entry(kind: str, entry: "PlanReadiness | ScenarioReadiness") -> list[str]:
    details = [str(gap) for gap in entry.gaps[:_GAPS_SHOWN]]
    details += [f"and {len(entry.gaps) - _GAPS_SHOWN} more, which --json lists"] * (len(entry.gaps) > _GAPS_SHOWN)
    details += [f"waits for {some(entry.waits_for)}"] * bool(entry.waits_for)
    details += [f"note: {note}" for note in entry.notes if entry.status != "delegated"]
    return [f"{entry.status:9}  {kind:8}  {entry.name}", *(f"    {line}" for line in details)]
