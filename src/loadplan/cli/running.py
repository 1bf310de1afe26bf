"""run and restart."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from loadplan.cli import options
from loadplan.cli.app import EXIT_FAILED
from loadplan.cli.output import emit, say, table

if TYPE_CHECKING:
    from loadplan.operations.reports import Preview, RunReport


def _one_target(ctx: click.Context, parameter: click.Parameter, extra: tuple[str, ...]) -> None:
    if not extra or ctx.resilient_parsing:
        return
    if any("=" in word or "://" in word for word in extra):  # not echoed: it may be a secret
        raise click.UsageError("a value goes after --var, as --var NAME=VALUE, and a database's URL after --db.")
    raise click.UsageError(
        "run takes one plan, scenario or folder. For several scripts, name their folder, and narrow it with "
        "--select 'PATTERN', in quotes."
    )


def _run_options(command: Callable[..., int]) -> Callable[..., int]:
    for option in (
        options.as_json,
        options.project,
        click.option("--dry-run", is_flag=True, help="Say what would run and why, and run nothing."),
        click.option("--detach", is_flag=True, help="Run in the background, and return at once."),
        click.option("--log-level", type=int, metavar="1-5", help="Which tasks to keep in the log. 5 keeps all."),
        options.agent,
        options.version,
        options.db,
        click.option("--jobs", "-j", type=int, metavar="N", help="Sessions at once. Default: max_sessions, or 8."),
        options.variables,
    ):
        command = option(command)
    return command


@click.command()
@click.argument("target", metavar="PLAN|SCENARIO|FOLDER")
@options.context
@options.select
@options.exclude
@click.option("--fresh", is_flag=True, help="Abandon the unfinished instances that hold it back.")
@_run_options
@click.argument("extra", nargs=-1, expose_value=False, callback=_one_target, metavar="")
def run(target: str, project: str | None, as_json: bool, dry_run: bool, detach: bool, **request: Any) -> int:
    """Start a new instance of a plan, a scenario or a folder of scripts.

    \b
    loadplan run nightly --var region=US
    loadplan run sql --db postgresql://etl@localhost/dw --exclude 'setup/*'
    """
    opened = options.open_project(project)
    if dry_run:
        return _show_preview(opened.preview_run(target, **request), as_json)
    return watch(
        lambda listener: opened.run(target, detach=detach, on_event=listener, **request), project, as_json, detach
    )


@click.command()
@click.argument("instance")
@click.option("--failed-only", is_flag=True, help="Repeat nothing that finished, and retry tolerated failures.")
@click.option("--repeat", is_flag=True, help="Run partly committed scripts again from their start.")
@click.option("--redo", multiple=True, metavar="SELECTOR", help="Run finished steps again, with their dependents.")
@click.option("--accept", multiple=True, metavar="CHECK", help="Let a check that failed pass, in this run only.")
@click.option("--force", is_flag=True, help="Restart although that may load rows twice.")
@_run_options
@options.in_context
def restart(instance: str, project: str | None, as_json: bool, dry_run: bool, detach: bool, **request: Any) -> int:
    """Do what a failed instance has not done yet.

    INSTANCE is a number, or a plan's name for its latest instance.
    """
    opened = options.open_project(project)
    if dry_run:
        return _show_preview(opened.preview_restart(instance, **request), as_json)
    return watch(
        lambda listener: opened.restart(instance, detach=detach, on_event=listener, **request), project, as_json, detach
    )


def watch(start: Callable[[Any], "RunReport"], project: str | None, as_json: bool, detach: bool) -> int:
    """Show a run as it goes, and how it ended. Returns the exit code."""
    from loadplan.cli.describing import ending_lines, project_option, title
    from loadplan.cli.progress import PlainProgress

    stream, report = sys.stderr if as_json else sys.stdout, None
    if stream.isatty() and not detach and os.environ.get("TERM") != "dumb":
        from loadplan.cli.live import LiveProgress

        progress: LiveProgress | PlainProgress = LiveProgress(stream)
    else:
        progress = PlainProgress(stream)
    try:
        report = start(progress)
    finally:
        progress.close(report)
    follow = (
        f"{title(report)}: started in the background. See 'loadplan status {report.instance}{project_option(project)}'."
    )
    with suppress(OSError):  # the exit code is the run's, whether or not anyone still reads
        click.echo(follow if detach else "\n".join(ending_lines(report, project_option(project))), stream)
        if as_json:
            emit(report)
    # A restart goes on with the backfill that waited for it, and exit code 0 would hide the dates that are missing.
    backfill = report.backfill
    has_halted = backfill and backfill.state != "done" and backfill.end and report.end and backfill.end > report.end
    return EXIT_FAILED if report.status == "error" or has_halted else 0


def _show_preview(preview: "Preview", as_json: bool) -> int:
    from loadplan.cli.describing import in_tree_order
    from loadplan.model.errors import plural

    if as_json:
        emit(preview)
        return 0
    rows = [("  " * depth + step.name, step.action, step.reason or "") for depth, step in in_tree_order(preview.steps)]
    what = (
        f"Run {preview.run} of instance {preview.instance}" if preview.instance else f"A new instance of {preview.plan}"
    )
    maybe = sum(step.is_leaf and step.action == "maybe" for step in preview.steps)
    total = f"{what} would run {plural(len(preview.will_run), 'step')}{f', and perhaps {maybe} more' if maybe else ''}."
    say(*preview.notes, *table([("STEP", "ACTION", "WHY"), *rows]), "", f"{total} Nothing has run.")
    return 0
