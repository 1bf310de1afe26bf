"""schedules."""

from typing import TYPE_CHECKING

import click

from loadplan.cli import options
from loadplan.cli.output import emit, indented, safe, say, table

if TYPE_CHECKING:
    from loadplan.operations.schedules.reports import FireReport, ScheduleReport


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
