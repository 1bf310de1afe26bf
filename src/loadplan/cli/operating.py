"""stop, mark-done, abandon, enable, disable and purge."""

import click

from loadplan.cli import options
from loadplan.cli.output import emit, say


@click.command()
@click.argument("instance")
@click.option("--immediate", is_flag=True, help="Cancel statements, roll back and end processes.")
@options.project
@options.as_json
@options.in_context
def stop(instance: str, immediate: bool, project: str | None, as_json: bool) -> None:
    """Ask a run to stop.

    It starts nothing more, and lets each open transaction or command finish. The command returns at once.
    """
    report = options.open_project(project).stop(instance, immediate=immediate)
    how = (
        "Its running steps are being cancelled" if report.stop == "immediate" else "Its running steps may finish first"
    )
    emit(report) if as_json else say(f"Stopping instance {report.instance} of {report.plan}. {how}.")


@click.command("mark-done")
@click.argument("instance")
@click.argument("step")
@click.option("--force", is_flag=True, help="Although rows may be lost or appended twice without its work.")
@options.project
@options.as_json
@options.in_context
def mark_done(instance: str, step: str, force: bool, project: str | None, as_json: bool) -> None:
    """Let restarts skip a step that failed or did not run."""
    from loadplan.cli.describing import project_option

    report = options.open_project(project).mark_done(instance, step, force=force)
    going_on = f" To go on: {report.restart_command}{project_option(project)}" if report.restart_command else ""
    emit(report) if as_json else say(f"{step} is marked done for the rest of instance {report.instance}.{going_on}")


@click.command()
@click.argument("instance")
@click.option("--force", is_flag=True, help="Even if the next run would lose rows, or load them twice.")
@options.project
@options.as_json
@options.in_context
def abandon(instance: str, force: bool, project: str | None, as_json: bool) -> None:
    """Close a failed instance without finishing it.

    It then holds no run back, and needs no attention. The rows that it loaded stay.
    """
    report = options.open_project(project).abandon(instance, force=force)
    done = f"Instance {report.instance} of {report.plan} is abandoned. The rows that it loaded stay."
    emit(report) if as_json else say(done)


@click.command()
@click.argument("plan", required=False)
@click.option("--days", type=float, metavar="N", help="Keep this many days. Default: each plan's keep_log_days.")
@click.option("--dry-run", is_flag=True, help="Say what would go, and remove nothing.")
@options.project
@options.as_json
@options.in_context
def purge(plan: str | None, days: float | None, dry_run: bool, project: str | None, as_json: bool) -> None:
    """Remove old history, but not what a restart or a forecast needs."""
    from loadplan.model.errors import plural, some

    report = options.open_project(project).purge(plan, days=days, dry_run=dry_run)
    verb = "Would remove" if dry_run else "Removed"
    lines = [f"{verb} {plural(len(report.removed), 'instance')}."]
    if report.logs_removed:
        lines.append(f"{verb} only the logs of {len(report.logs_removed)}, whose times forecasts use.")
    if report.kept_for_restart:
        lines.append(f"Kept, as they can still be restarted: {some(map(str, report.kept_for_restart), 10)}.")
    emit(report) if as_json else say(*lines)


def _switch(name: str, help_text: str) -> click.Command:
    @click.command(name, help=help_text)
    @click.argument("plan")
    @click.argument("step", required=False)
    @click.option("--schedule", type=int, metavar="N", help="One of its schedules, as 'schedules' numbers them.")
    @options.project
    @options.as_json
    def switch(plan: str, step: str | None, schedule: int | None, project: str | None, as_json: bool) -> None:
        getattr(options.open_project(project), name)(plan, step, schedule=schedule)
        if as_json:
            what = {"step": step} if schedule is None else {"schedule": schedule}
            emit({"plan": plan, **what, "enabled": name == "enable"})
        elif schedule:
            say(f"Schedule {schedule} of {plan} is {name}d from now on.")
        else:
            say(f"{f'{step} in ' if step else ''}{plan} is {name}d for runs and restarts from now on.")

    return switch


enable = _switch("enable", "Switch a plan, a step or a schedule on, without changing a file.")
disable = _switch("disable", "Switch a plan, a step or a schedule off, without changing a file.")
