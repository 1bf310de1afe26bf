"""schedules and backfill."""

from typing import TYPE_CHECKING, Any

import click

from loadplan.cli import options
from loadplan.cli.app import EXIT_FAILED
from loadplan.cli.output import emit, indented, safe, say, table

if TYPE_CHECKING:
    from loadplan.operations.schedules.reports import BackfillDay, FireReport, ScheduleReport


@click.command()
@click.argument("plan", required=False)
@click.option("--from", "start", metavar="TIME", help="Preview from this time. Default: now.")
@click.option("--count", type=int, default=10, metavar="N", help="How many fire times. Default: 10.")
@options.project
@options.as_json
@options.in_context
def schedules(plan: str | None, start: str | None, count: int, project: str | None, as_json: bool) -> None:
    """List schedules, and preview their fire times."""
    opened = options.open_project(project)
    times, timetable = opened.fire_times(plan, start=start, count=count), opened.schedules(plan)
    if as_json:
        emit(times)
    elif timetable.schedules:
        rows = [(each.plan, str(each.number), _state(each), _when(each)) for each in timetable.schedules]
        say(*table([("PLAN", "N", "STATE", "WHEN"), *rows]))
        if last := [_last(each.last) for each in timetable.schedules if each.last]:
            say("", *table([("LAST", "PLAN", "N", "RESULT"), *last]))
        coming = [(each.at.isoformat(" "), each.plan, str(each.schedule)) for each in times]
        say("", *(table([("NEXT", "PLAN", "N"), *coming]) if coming else ["No fire time lies ahead."]))
    elif not timetable.broken:
        say(f"{plan or 'The project'} has no schedule. Add 'schedules: [{{daily: \"02:30\"}}]' to a plan.")
    if timetable.version:
        click.echo(f"\nSchedules run version {timetable.version}. An edit counts only once it is deployed.", err=True)
    for broken in timetable.broken:
        mistakes = indented("\n".join(map(str, broken.mistakes)), 2)
        click.echo(f"\n{safe(broken.plan)} has mistakes, and does not run as scheduled:\n{mistakes}", err=True)


def _state(schedule: "ScheduleReport") -> str:
    state = "active" if schedule.active else "inactive" if schedule.plan_enabled else "plan disabled"
    return f"{state}, by {schedule.switched_by}" if schedule.switched_by else state


def _when(schedule: "ScheduleReport") -> str:
    where = {"context": schedule.context, "agent": schedule.agent}
    return schedule.description + "".join(f"; {key} {value}" for key, value in where.items() if value)


def _last(fire: "FireReport") -> tuple[str, ...]:
    instance = f"instance {fire.instance} {fire.status}" if fire.instance and fire.state != "refused" else None
    result = (instance or f"{fire.state}: {fire.reason}".removesuffix(": None")).splitlines()[0]
    return fire.at.isoformat(" ", "seconds"), fire.plan, str(fire.schedule), "late, " * bool(fire.late_since) + result


@click.command()
@click.argument("plan")
@click.option("--from", "first", required=True, metavar="DATE", help="The first load date.")
@click.option("--to", "last", required=True, metavar="DATE", help="The last load date.")
@click.option("--schedule", type=int, metavar="N", help="Take only this schedule's dates, and its context and values.")
@options.variables
@click.option("--jobs", "-j", type=int, metavar="N", help="Sessions at once in each run.")
@options.agent
@click.option("--dry-run", is_flag=True, help="Say which dates would run, and run nothing.")
@options.context
@options.project
@options.as_json
def backfill(plan: str, project: str | None, as_json: bool, **request: Any) -> int:
    """Run a plan for each date of a range, in order.

    It stops at a failure. Typed again, it passes over the dates that are loaded and restarts the one that failed.
    """

    def show(day: "BackfillDay") -> None:
        result = "loaded before" if day.action == "skip" else day.status or f"would {day.action}"
        click.echo(f"{day.date}  {result}{f'  (instance {day.instance})' * bool(day.instance)}", err=as_json)

    report = options.open_project(project).backfill(plan, on_day=show, **request)
    if report.status == "error":
        failed = report.days[-1]
        mend = f"See 'loadplan status {failed.instance}'. Once it is mended, type this command again."
        click.echo(safe(f"Stopped at {failed.date}: {report.error}\n{mend}"), err=as_json)
    elif not report.days:
        click.echo("The schedule fires on none of these dates.", err=as_json)
    if as_json:
        emit(report)
    return EXIT_FAILED if report.status == "error" else 0
