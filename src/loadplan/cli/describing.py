"""Runs and steps in words, the same in a pipe and on a terminal."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Protocol, TypeVar

import click

from loadplan.cli.output import indented, local, table
from loadplan.model.errors import plural, some
from loadplan.model.states import CANCELLED, LOST, OK, SELF_EXPLAINED, STOPPED, TIMEOUT
from loadplan.model.values import format_duration
from loadplan.operations.backfills.reports import BackfillSummary
from loadplan.operations.reports import Counted, RunReport, StepReport

FAILURES_SHOWN = 10
LOOKS = {
    "waiting": ("·", "white"),
    "queued": ("…", "cyan"),
    "running": ("▶", "cyan"),
    "done": ("✓", "green"),
    "warning": ("!", "yellow"),
    "error": ("✗", "red"),
    "done_previously": ("=", "green"),
    "skipped": ("-", "white"),
    "blocked": ("⊘", "yellow"),
    "not_run": ("·", "white"),
}


class InTree(Protocol):
    name: str
    parent: str | None


T = TypeVar("T", bound=InTree)


def in_tree_order(steps: Sequence[T]) -> Iterator[tuple[int, T]]:
    """With their depths. A handler is stored last, but shown under the step that invoked it."""
    children: dict[str | None, list[T]] = {}
    for step in steps:
        children.setdefault(step.parent, []).append(step)
    stack = [(0, step) for step in reversed(children.get(None, []))]
    while stack:
        depth, step = stack.pop()
        yield depth, step
        stack.extend((depth + 1, child) for child in reversed(children.get(step.name, [])))


def counts(counted: Counted) -> str:
    parts = {
        "inserted": counted.inserts,
        "updated": counted.updates,
        "deleted": counted.deletes,
        # A merge or an upsert does not tell which of those it did.
        "merged": max(
            (counted.rows or 0) - sum(n or 0 for n in (counted.inserts, counted.updates, counted.deletes)), 0
        ),
        "rejected": counted.errors,
    }
    known = ", ".join(f"{count:,} {verb}" for verb, count in parts.items() if count)
    return known or ("" if counted.rows is None else plural(counted.rows, "row"))


def duration(seconds: float | None) -> str:
    return "" if seconds is None else format_duration(seconds)


def forecast(end: datetime) -> str:
    left = max((end - datetime.now(UTC)).total_seconds(), 0)
    return f"expected to end at {end.astimezone():%H:%M:%S}, in {format_duration(round(left))}"


def is_origin(step: StepReport, steps_with_failed_child: set[str | None]) -> bool:
    return step.name not in steps_with_failed_child or step.return_code == TIMEOUT


def remark(step: StepReport) -> str:
    """One line: the error if the step's own work failed, else why it is as it is."""
    error = step.error.partition("\n")[0] if step.error and step.is_leaf and step.status != "done_previously" else None
    error = None if step.errors and error and error.endswith(" rejected.") else error  # the counts say so
    marked = step.marked_done_by and step.status != "done_previously" and f"marked done by {step.marked_done_by}"
    # A for_each copy has its values in its name.
    values = step.values and not step.name.endswith("]") and ", ".join(f"{n}={v}"[:80] for n, v in step.values.items())
    return "; ".join(part for part in (marked, step.reason, error, values) if part)


def title(report: RunReport) -> str:
    context = f" in {report.context}" if report.context else ""
    version = f", version {report.version}" if report.version else ""
    return f"{report.plan}{context}: instance {report.instance}, run {report.run}{version}"


def tree_lines(report: RunReport) -> list[str]:
    rows = [
        ("  " * depth + step.name, step.status, duration(step.seconds), counts(step), remark(step))
        for depth, step in in_tree_order(report.steps)
    ]
    return table([("STEP", "STATUS", "TIME", "ROWS", "WHY"), *rows])


def header_lines(report: RunReport) -> list[str]:
    lines = [f"Started {local(report.start)} by {report.started_by} on {report.agent}"]
    if report.db:
        lines.append(f"Database (--db): {report.db}")
    if report.variables:
        taken = report.steps[0].values if report.steps else {}  # by the root step's set and refresh
        values = {name: taken.get(name, value) for name, value in report.variables.items()}
        lines.append("Variables: " + ", ".join(f"{name}={'' if v is None else v}" for name, v in values.items()))
    if report.end is None and (report.reason or report.stop):
        lines.append(f"It {report.reason or f'has been asked to stop ({report.stop})'}.")
    if report.expected_end:
        lines.append(f"It is {forecast(report.expected_end)}.")
    return [indented(line, 0) for line in lines]


def ending_lines(report: RunReport, project_option: str) -> list[str]:
    """How the run stands; for a failed one also what failed, and what to type next."""
    leaves = [step for step in report.steps if step.is_leaf and not step.in_handler]
    tally = ", ".join(
        f"{count:,} {status.replace('_', ' ')}" for status, count in Counter(s.status for s in leaves).items()
    )
    code = f" ({report.return_code})" if report.status == "error" else ""
    verdict = click.style(f"{report.status}{code}", fg=LOOKS[report.status][1], bold=True)
    rows = counts(report.steps[0]).removesuffix(" rows").removesuffix(" row")
    lines = [
        f"{title(report)}: {verdict} after {format_duration(report.seconds)}. Steps: {tally or 'none'}."
        + (f" Rows: {rows}." if rows else "")
    ]
    # Scripts take its 0 to mean that all is loaded, so a run that failed in another way does not print one.
    is_telling = report.failed_or_blocked or report.status != "error"
    if report.end and is_telling and any(step.kind == "graph" for step in report.steps):
        lines.append(f"NUMBER_OF_FAILED_OR_DISABLED_LOADERS: {report.failed_or_blocked}")
    passing_on = {step.parent for step in report.steps if step.status == "error" and step.kind != "exception"}
    failed = [s for s in report.steps if s.status in ("error", "warning") and s.error and is_origin(s, passing_on)]
    failed.sort(key=lambda step: (step.return_code in (CANCELLED, STOPPED), step.status == "warning"))
    for step in failed[:FAILURES_SHOWN]:
        how = (
            "ended with a warning"
            if step.return_code == OK
            else "failed, and was ignored"
            if step.status == "warning"
            else "failed"
            if step.return_code not in (CANCELLED, STOPPED)
            else "did not finish"
        )
        attempts = f" after {step.attempts} attempts" if step.attempts > 1 and step.is_leaf and step.session_id else ""
        lines += [
            "",
            f"{click.style(step.name, bold=True)} {how}{attempts}"
            + f" ({step.return_code})" * (step.return_code != OK),
            indented(step.error or "", 2),
        ]
        if step.committed_statements and step.return_code != LOST:  # whose error says it
            lines.append(f"  Its first {plural(step.committed_statements, 'statement')} had committed.")
    if len(failed) > FAILURES_SHOWN:
        lines += ["", f"Also failed: {some((step.name for step in failed[FAILURES_SHOWN:]), 20)}"]
    if blocked := [step.name for step in leaves if step.status == "blocked"]:
        lines += ["", f"Blocked by that: {some(blocked, 8)}"]
    if report.error and (not failed or report.return_code in (STOPPED, LOST)):
        lines += ["", indented(report.error[0].upper() + report.error[1:], 0)]
    if report.abandoned_at:
        lines += ["", indented(f"Abandoned {local(report.abandoned_at)} by {report.abandoned_by}.", 0)]
    if report.restart_command:
        with_log = next((step for step in failed if step.session_id), None)
        lines.append("")
        if with_log:
            lines.append(
                f"To see its log:  loadplan logs {report.instance} {shlex.quote(with_log.name)}{project_option}"
            )
        if all(step.return_code not in SELF_EXPLAINED for step in failed):
            lines.append(f"To go on:        {report.restart_command}{project_option}")
    if report.unfinished_dates:
        lines.append("")
    for day, command in report.unfinished_dates.items():
        lines.append(f"The load for {day} failed, and is still unfinished. To load it:  {command}{project_option}")
    if report.backfill:
        lines += ["", *backfill_lines(report.backfill, project_option)]
    return lines


def backfill_lines(backfill: BackfillSummary, project_option: str) -> list[str]:
    """How it stands, and what to type next."""
    context, number = f" in {backfill.context}" if backfill.context else "", backfill.backfill
    lines = [
        f"Backfill {number} of {backfill.plan}{context}, from {backfill.first} to {backfill.last}: {backfill.state}. "
        f"Loaded: {backfill.loaded:,} of {plural(backfill.dates, 'date')}."
    ]
    if backfill.reason:
        lines.append(
            backfill.reason[0].upper()
            + backfill.reason[1:]
            + "." * (backfill.reason[-1] not in ".?" and "\n" not in backfill.reason)
        )
    if backfill.state == "error" and backfill.instance:
        lines.append(
            f"It continues once that date is loaded. See 'loadplan status {backfill.instance}{project_option}'."
        )
    elif backfill.state in ("error", "stopped", "interrupted"):
        lines.append(f"To continue it:  loadplan backfills resume {number}{project_option}")
    if backfill.state == "blocked":
        lines.append(f"It continues once instance {backfill.instance} has succeeded or is abandoned.")
    return [indented(line, 0) for line in lines]


def project_option(folder: str | None) -> str:
    if server := click.get_current_context().meta.get("server"):
        return f" --server {shlex.quote(server)}"
    return f" --project {shlex.quote(folder)}" if folder else ""
