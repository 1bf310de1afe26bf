"""status, runs, logs and sql."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import click

from loadplan.cli import options
from loadplan.cli.output import emit, indented, local, safe, say, table

if TYPE_CHECKING:
    from loadplan.operations.reports import SessionReport


@click.command()
@click.argument("instance", required=False)
@options.run_number
@options.project
@options.as_json
@options.in_context
def status(instance: str | None, run: int | None, project: str | None, as_json: bool) -> None:
    """Show a run's steps, and why each is as it is.

    INSTANCE is a number, or a plan's name for its latest instance. Default: the latest of all.
    """
    from loadplan.cli.describing import ending_lines, header_lines, project_option, tree_lines

    report = options.open_project(project).status(instance, run=run)
    if as_json:
        emit(report)
    else:
        say(*header_lines(report), "", *tree_lines(report), "", *ending_lines(report, project_option(project)))


@click.command()
@click.argument("plan", required=False)
@click.option("--limit", type=click.IntRange(1, 10**9), default=50, show_default=True, metavar="N", help="How many.")
@options.project
@options.as_json
@options.in_context
@options.keyword
def runs(keyword: str | None, plan: str | None, limit: int, project: str | None, as_json: bool) -> None:
    """List runs, newest first."""
    from loadplan.cli.describing import duration

    found = options.open_project(project).runs(plan, keyword=keyword, limit=limit)
    if as_json:
        emit(found)
        return
    has_db = any(r.db for r in found)
    rows = [
        (
            str(r.instance),
            str(r.run),
            r.plan,
            r.context or "",
            *[r.db or ""] * has_db,
            r.status,
            local(r.start),
            duration(r.seconds),
            (r.error or r.reason or "").partition("\n")[0][:100],
        )
        for r in found
    ]
    say(
        *table([("INSTANCE", "RUN", "PLAN", "CONTEXT", *["DB"] * has_db, "STATUS", "STARTED", "TIME", "WHY"), *rows])
        if rows
        else ["Nothing has run yet."]
    )


@click.command()
@click.argument("instance", required=False)
@click.argument("step", required=False)
@options.run_number
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the run has ended.")
@click.option("--code", is_flag=True, help="Also print the exact code that each session ran.")
@options.project
@options.as_json
@options.in_context
@options.keyword
def logs(
    keyword: str | None,
    instance: str | None,
    step: str | None,
    run: int | None,
    follow: bool,
    code: bool,
    project: str | None,
    as_json: bool,
) -> None:
    """Show sessions: their statements, row counts and output."""
    opened = options.open_project(project)
    sessions = (
        opened.follow(instance, step, run=run, keyword=keyword)
        if follow
        else opened.logs(instance, step, run=run, keyword=keyword)
    )
    if as_json:
        emit(list({session.session_id: session for session in sessions}.values()))
        return
    printed = False
    for lines in _news(sessions, code):
        say(*lines)
        printed = True
    if not printed:
        say(f"{step or 'The instance'} has no session in the log.")


def _news(sessions: Iterable["SessionReport"], with_code: bool) -> Iterator[list[str]]:
    """For each report, the lines that an earlier report of that session did not have."""
    from loadplan.cli.describing import counts, duration

    seen: dict[int, tuple[set[tuple[int, str]], int]] = {}
    current = None
    for session in sessions:
        tasks, offset = seen.get(session.session_id, (set(), 0))
        lines = [indented(session.code, 4)] if with_code and session.session_id not in seen else []
        for task in session.tasks:
            if (task.number, task.status) not in tasks:
                tasks.add((task.number, task.status))
                facts = ", ".join(filter(None, (task.status, duration(task.seconds), counts(task))))
                name, start = f"{task.name}: " if task.name else "", " ".join(task.code[:200].split())[:70]
                lines.append(indented(f"{task.place}  {name}{start}  ({facts})", 2))
        end = session.output.rfind("\n") + 1 if session.status == "running" else len(session.output)
        if end > offset:
            lines.append("\n".join(f"  | {line}" for line in indented(session.output[offset:end], 0).split("\n")))
        seen[session.session_id] = tasks, max(end, offset)
        if session.status != "running":
            code = f" ({session.return_code})" if session.status == "error" else ""
            lines.append(
                "  " + ", ".join(filter(None, (f"{session.status}{code}", duration(session.seconds), counts(session))))
            )
            lines += [indented(session.error, 2)] if session.error else []
        if session.session_id != current:
            attempt = f", attempt {session.attempt}" if session.attempt > 1 else ""
            name = click.style(session.step, bold=True)
            where = f"session {session.session_id} on {safe(session.agent)}"
            lines.insert(0, f"{name}  (run {session.run}{attempt}, {where}, {local(session.start)})")
        current = session.session_id
        if lines:
            yield lines


@click.command()
@click.argument("query")
@click.option("--connection", metavar="NAME", help="Where to run it. Default: the repository's views, read-only.")
@options.db
@options.context
@options.project
@options.as_json
def sql(
    query: str, connection: str | None, db: str | None, context: str | None, project: str | None, as_json: bool
) -> None:
    """Run a query, such as 'select * from v_lastload'."""
    from loadplan.model.errors import plural
    from loadplan.model.values import to_text

    rows = options.open_project(project).sql(query, connection=connection, context=context, db=db)
    if as_json:
        emit(rows)
        return
    cells = [[to_text(value).replace("\n", " ") for value in row.values()] for row in rows]
    say(*table([list(rows[0]), *cells] if rows else []), f"({plural(len(rows), 'row')})")
