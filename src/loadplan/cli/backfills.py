"""backfill and backfills."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from loadplan.cli import options
from loadplan.cli.app import EXIT_FAILED
from loadplan.cli.output import emit, indented, local, safe, say, table
from loadplan.model.backfills import INCOMPLETE

if TYPE_CHECKING:
    from loadplan.operations.backfills.reports import BackfillReport
    from loadplan.operations.reports import Event

_number = click.argument("number", type=int, metavar="BACKFILL")
_detach = click.option("--detach", is_flag=True, help="Run in the background, and return at once.")


@click.command()
@click.argument("plan")
@click.option("--from", "first", required=True, metavar="DATE", help="The first load date.")
@click.option("--to", "last", required=True, metavar="DATE", help="The last load date.")
@click.option("--schedule", type=int, metavar="N", help="Take only this schedule's dates, and its context and values.")
@options.variables
@click.option("--jobs", "-j", type=int, metavar="N", help="Sessions at once in each run.")
@options.agent
@_detach
@click.option("--force", is_flag=True, help="Append even where something else has loaded rows of a date.")
@click.option("--dry-run", is_flag=True, help="Say which dates would run, and run nothing.")
@options.context
@options.project
@options.as_json
def backfill(plan: str, project: str | None, as_json: bool, **request: Any) -> int:
    """Run a plan for each date of a range, in order.

    It passes over the dates that are loaded, and halts at a failure. It continues once that date is restarted, or
    when this command is typed again.
    """
    opened = options.open_project(project)
    return _watch(lambda **listeners: opened.backfill(plan, **request, **listeners), project, as_json)


@click.group(invoke_without_command=True)
@options.project
@options.as_json
@options.in_context
@click.pass_context
def backfills(ctx: click.Context, /, project: str | None, as_json: bool) -> None:
    """List, stop, resume and abandon backfills."""
    if ctx.invoked_subcommand:
        options.pass_on(
            ctx, project=project, as_json=as_json, server=ctx.meta.get("server"), context=ctx.meta.get("context")
        )
    else:
        ctx.invoke(list_, project=project, as_json=as_json)


@backfills.command("list")
@click.argument("plan", required=False)
@click.option("--limit", type=int, default=50, show_default=True, metavar="N", help="How many.")
@options.project
@options.as_json
@options.in_context
def list_(plan: str | None, limit: int, project: str | None, as_json: bool) -> None:
    """List backfills, newest first."""
    found = options.open_project(project).backfills(plan, limit=limit)
    rows = [
        (
            *(str(each.backfill), each.plan, each.context or "", str(each.first), str(each.last), each.state),
            *(f"{each.loaded} of {each.dates}", local(each.start), (each.reason or "").partition("\n")[0][:100]),
        )
        for each in found
    ]
    lines = table([("BACKFILL", "PLAN", "CONTEXT", "FROM", "TO", "STATE", "LOADED", "STARTED", "WHY"), *rows])
    emit(found) if as_json else say(*lines if rows else ["There is no backfill yet."])


@backfills.command()
@_number
@options.project
@options.as_json
def show(number: int, project: str | None, as_json: bool) -> None:
    """Show a backfill, and each of its dates."""
    report = options.open_project(project).backfill_status(number)
    emit(report) if as_json else say(*map(str, report.days), "", *_state_lines(report, project))


@backfills.command()
@_number
@click.option("--immediate", is_flag=True, help="Also stop the run that is under way, as 'stop --immediate' does.")
@options.project
@options.as_json
def stop(number: int, immediate: bool, project: str | None, as_json: bool) -> None:
    """Let a backfill start no further date, until it is resumed."""
    report = options.open_project(project).stop_backfill(number, immediate=immediate)
    emit(report) if as_json else say(*_state_lines(report, project))


@backfills.command()
@_number
@options.variables
@_detach
@options.project
@options.as_json
def resume(number: int, project: str | None, as_json: bool, **request: Any) -> int:
    """Continue a backfill, restarting the date that failed."""
    opened = options.open_project(project)
    return _watch(lambda **listeners: opened.resume_backfill(number, **request, **listeners), project, as_json)


@backfills.command()
@_number
@options.project
@options.as_json
def abandon(number: int, project: str | None, as_json: bool) -> None:
    """Give up the dates that a backfill has left."""
    report = options.open_project(project).abandon_backfill(number)
    failed = [day.instance for day in report.days if day.status == "error" and day.action not in INCOMPLETE]
    notes = [f"This does not close instance {each}. See 'loadplan status {each}'." for each in failed]
    emit(report) if as_json else say(*_state_lines(report, project), *notes)


def _watch(start: Callable[..., "BackfillReport"], project: str | None, as_json: bool) -> int:
    from loadplan.operations.reports import Notice

    def tell(event: "Event") -> None:
        if isinstance(event, Notice):
            click.echo(safe(event.text), err=True)

    report = start(on_day=lambda day: click.echo(str(day), err=as_json), on_event=tell)
    if report.backfill and report.backfill.state == "error":
        click.echo(safe(f"Stopped at {report.backfill.load_date}: {report.error}"), err=as_json)
    if not (report.backfill.dates if report.backfill else report.days):
        click.echo("The schedule fires on none of these dates.", err=as_json)
    elif report.backfill:
        click.echo("\n".join(_state_lines(report, project)), err=as_json)
    if as_json:
        emit(report)
    return EXIT_FAILED if report.status == "error" else 0


def _state_lines(report: "BackfillReport", project: str | None) -> list[str]:
    from loadplan.cli.describing import backfill_lines, project_option

    assert report.backfill
    return [indented(line, 0) for line in backfill_lines(report.backfill, project_option(project))]
