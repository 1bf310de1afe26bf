"""stop, mark-done, enable and disable."""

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
@options.project
@options.as_json
@options.in_context
def mark_done(instance: str, step: str, project: str | None, as_json: bool) -> None:
    """Let restarts skip a step that failed or did not run."""
    from loadplan.cli.describing import project_option

    report = options.open_project(project).mark_done(instance, step)
    going_on = f" To go on: {report.restart_command}{project_option(project)}" if report.restart_command else ""
    emit(report) if as_json else say(f"{step} is marked done for the rest of instance {report.instance}.{going_on}")


def _switch(name: str, help_text: str) -> click.Command:
    @click.command(name, help=help_text)
    @click.argument("plan")
    @click.argument("step", required=False)
    @options.project
    @options.as_json
    def switch(plan: str, step: str | None, project: str | None, as_json: bool) -> None:
        getattr(options.open_project(project), name)(plan, step)
        if as_json:
            emit({"plan": plan, "step": step, "enabled": name == "enable"})
        else:
            say(f"{f'{step} in ' if step else ''}{plan} is {name}d for runs and restarts from now on.")

    return switch


enable = _switch("enable", "Switch a plan or a step on, without changing a file.")
disable = _switch("disable", "Switch a plan or a step off, without changing a file.")
