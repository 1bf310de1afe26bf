"""report."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from loadplan.cli import options
from loadplan.cli.output import emit, say, table

if TYPE_CHECKING:
    from loadplan.operations.reports import WindowReport


@click.command()
@click.argument("instance", required=False)
@options.run_number
@options.project
@options.as_json
@options.in_context
def report(instance: str | None, run: int | None, project: str | None, as_json: bool) -> None:
    """Show where a run's time went, and what would shorten it."""
    found = options.open_project(project).report(instance, run=run)
    emit(found) if as_json else say(*_lines(found))


def _lines(found: "WindowReport") -> Iterator[str]:
    from loadplan.model.errors import plural
    from loadplan.model.values import format_duration as took

    def section(heading: str, rows: list[tuple[str, ...]], most: int = 10) -> list[str]:
        lines = [*table(rows[:most]), *[f"and {len(rows) - most:,} more; --json has all"] * (len(rows) > most)]
        return ["", click.style(heading, bold=True), *(f"  {line}" for line in lines)] if rows else []

    length = "" if found.seconds is None else f" after {took(found.seconds)}"
    yield f"{found.plan}: instance {found.instance}, run {found.run}: {found.status}{length}."
    yield f"The whole load is {took(found.work_seconds)} of work, on {plural(found.slots, 'slot')}."
    path = [(step.name, took(step.seconds)) for step in found.critical_path]
    yield from section(f"Critical path: {took(found.critical_seconds)}, which no number of slots can beat", [*path], 40)
    queued = [(step.name, took(step.queued_seconds)) for step in found.most_queued]
    yield from section(f"Time spent queued: {took(found.queued_seconds)} over all steps", [*queued])
    yield from section("Slower than usual", [(s.name, took(s.value), f"usually {took(s.usual)}") for s in found.slower])
    yield from section(
        "Fewer rows than usual", [(s.name, f"{s.value:,}", f"usually {s.usual:,}") for s in found.fewer_rows]
    )
    options = [(f"with {plural(slots, 'slot')}", took(seconds)) for slots, seconds in found.seconds_with_slots.items()]
    if found.seconds_as_graph is not None:
        options.append((f"as one graph, with {plural(found.slots, 'slot')}", took(found.seconds_as_graph)))
    yield from section("If each step took as long as it did, the load would take", [*options])
