"""export, import, deploy, versions, unpack and repository."""

from typing import TYPE_CHECKING

import click

from loadplan.cli import options
from loadplan.cli.output import emit, local, safe, say, table
from loadplan.model.errors import plural

if TYPE_CHECKING:
    from loadplan.operations.reports import BundleReport, Deployment, RepositoryKind


@click.command()
@click.argument("file")
@options.version
@options.project
@options.as_json
def export(file: str, version: int | None, project: str | None, as_json: bool) -> None:
    """Write the project's definitions as one bundle, without data or secrets."""
    _written(options.open_project(project).export(file, version=version), as_json)


@click.command("import")
@click.argument("file")
@options.project
@options.as_json
def import_(file: str, project: str | None, as_json: bool) -> None:
    """Store a bundle in the repository, as the current version."""
    _stored(options.open_project(project).import_bundle(file), as_json)


@click.command()
@options.project
@options.as_json
def deploy(project: str | None, as_json: bool) -> None:
    """Store the project's files in the repository, as the current version."""
    _stored(options.open_project(project).deploy(), as_json)


@click.command()
@click.option("--diff", type=int, nargs=2, metavar="A B", help="Show what changed from version A to version B.")
@click.option("--rollback", type=int, metavar="N", help="Make this version the current one.")
@options.project
@options.as_json
def versions(diff: tuple[int, int] | None, rollback: int | None, project: str | None, as_json: bool) -> None:
    """List, compare or roll back the stored versions."""
    if diff and rollback is not None:
        raise click.UsageError("--diff and --rollback do not go together. Choose one.")
    opened = options.open_project(project)
    if rollback is not None:
        _stored(opened.rollback(rollback), as_json)
        if not as_json:
            say("Runs and schedules take it until the next deploy, also where there is a checkout.")
    elif diff:
        changes = opened.compare_versions(*diff)
        lines = [safe(f"{each.change} {each.file}\n{each.diff}") for each in changes]
        emit(changes) if as_json else say(*lines or ["No file differs."])
    elif as_json:
        emit(opened.versions())
    elif found := opened.versions():
        rows = [(str(v.version), "current" * v.current, local(v.stored_at), v.stored_by, v.digest[:12]) for v in found]
        say(*table([("VERSION", "", "STORED", "BY", "DIGEST"), *rows]))
        if not any(each.runs_here for each in found):
            say("Runs from this folder take its own files, unless they use agents or --version.")
    else:
        say("There is no version yet. Store one with 'loadplan deploy' or 'loadplan import FILE'.")


@click.command()
@click.argument("source", metavar="FILE|VERSION")
@click.argument("folder")
@options.project
@options.as_json
def unpack(source: str, folder: str, project: str | None, as_json: bool) -> None:
    """Write the files of a bundle or a stored version into an empty folder."""
    is_number = source.isdecimal() and len(source) < 19
    _written(options.open_project(project).unpack(int(source) if is_number else source, folder), as_json)


@click.command()
@click.argument("kind", required=False, type=click.Choice(["development", "execution"]))
@options.project
@options.as_json
def repository(kind: "RepositoryKind | None", project: str | None, as_json: bool) -> None:
    """Show or set the repository's kind. One for execution runs only imported versions."""
    kind = options.open_project(project).repository_kind(kind)
    emit({"kind": kind}) if as_json else say(f"This repository is for {kind}.")


def _written(report: "BundleReport", as_json: bool) -> None:
    text = f"Wrote {plural(len(report.files), 'file')} of {report.project} to {report.path}."
    emit(report) if as_json else say(safe(text))


def _stored(report: "Deployment", as_json: bool) -> None:
    state = "stored and current" if report.is_new else "already current"
    if not report.is_new and report.previous != report.version:
        state = f"current again, in place of {report.previous}"
    emit(report) if as_json else say(safe(f"Version {report.version} of {report.project} is {state}."))
