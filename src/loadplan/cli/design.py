"""init, check, show and schema."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from loadplan.cli import options
from loadplan.cli.output import emit, safe, say, table

if TYPE_CHECKING:
    from loadplan.operations.reports import StepOutline


@click.command()
@click.argument("folder", required=False)
@click.option(
    "--example", default="starter", metavar="NAME", help="Start from this example. An unknown name lists them."
)
@options.local_project
@options.as_json
def init(folder: str | None, example: str, project: str | None, as_json: bool) -> None:
    """Write a new project, here or in FOLDER."""
    from loadplan.operations.scaffold import init

    where = folder or project or "."
    files = init(Path(where).resolve(), example)
    if as_json:
        emit({"project": str(Path(where).resolve()), "files": files})
        return
    plan = next(file for file in files if file.startswith("plans/")).removeprefix("plans/").removesuffix(".yaml")
    description = options.open_project(where).show(plan).description
    # A plan that needs more than its name says so in a comment.
    stated = re.search(r"(?m)^# +(loadplan run .* --var \S+)$", Path(where, "plans", f"{plan}.yaml").read_text())
    listed = files if len(files) < 20 else [*files[:15], f"and {len(files) - 15} more"]
    say(
        "Wrote:",
        *(f"  {file}" for file in listed),
        "",
        f"{plan}: {description}",
        f"Try it:  {f'cd {where} && ' if where != '.' else ''}{stated[1] if stated else f'loadplan run {plan}'}",
    )


@click.command()
@click.argument("plan", required=False)
@click.option("--connect", is_flag=True, help="Also connect to each database, and test the right to write.")
@options.select
@options.exclude
@options.context
@options.db
@options.version
@options.project
@options.as_json
def check(plan: str | None, project: str | None, as_json: bool, **request: Any) -> None:
    """Find every mistake in a plan, or in the whole project."""
    from loadplan.model.errors import plural

    report = options.open_project(project).check(plan, **request)
    if as_json:
        emit(report)
        return
    lines = [f"plan {name}: {plural(size, 'step')}" for name, size in report.plans.items()]
    lines += [f"connection {each.name} ({each.url}): {each.message}" for each in report.connections]
    lines += [*report.notes, *(f"warning: {warning}" for warning in report.warnings)]
    verdict = (
        f"No mistakes, but {plural(len(report.warnings), 'warning')}." if report.warnings else "No mistakes found."
    )
    say(*map(safe, lines), verdict)


@click.command()
@click.argument("plan", metavar="PLAN|FOLDER")
@click.option("--mermaid", is_flag=True, help="Draw it as a Mermaid flowchart.")
@options.select
@options.exclude
@options.context
@options.db
@options.version
@options.project
@options.as_json
def show(plan: str, mermaid: bool, project: str | None, as_json: bool, **request: Any) -> None:
    """Show the tree that a run of a plan would have."""
    from loadplan.cli.describing import in_tree_order

    outline = options.open_project(project).show(plan, **request)
    if as_json:
        emit(outline)
        return
    if mermaid:
        from loadplan.cli.mermaid import flowchart

        say(*flowchart(outline))
        return
    rows: list[tuple[str, str, str]] = []
    for depth, step in in_tree_order([*outline.steps, *outline.exceptions]):
        rows.append(("  " * depth + step.name, step.kind, _properties(step)))
        rows += [("", "", f"after {name}, {why}") for name, why in step.why.items()]
    say(
        f"{outline.plan}: {outline.description}" if outline.description else outline.plan,
        *table(rows),
        *map(safe, outline.notes),
    )


def _properties(step: "StepOutline") -> str:
    def words(value: object) -> str:
        if isinstance(value, dict):
            return " ".join(f"{key}={words(each)}" for key, each in value.items())
        if isinstance(value, tuple | list):
            return " ".join(value)
        if not isinstance(value, float):
            return str(value)
        units = (("d", 86400), ("h", 3600), ("m", 60))
        return next((f"{value / size:.0f}{unit}" for unit, size in units if value and not value % size), f"{value:g}s")

    return ", ".join(
        [*["switched off"] * (not step.enabled), *(f"{key}: {words(v)}" for key, v in step.properties.items())]
    )


@click.command()
@click.argument("kind", type=click.Choice(["plan", "project", "scenario"]), default="plan")
@options.as_json
def schema(kind: Literal["plan", "project", "scenario"], as_json: bool) -> None:
    """Print the JSON Schema of plans, of .yaml scenarios or of loadplan.yaml."""
    from loadplan.model.schema import json_schema

    emit(json_schema(kind))
