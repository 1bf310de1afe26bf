"""demo: a Data Vault's load fails, is mended and restarts; the next one adds only what changed."""

import os
import re
import sys
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from loadplan.cli import options
from loadplan.cli.output import emit, table

if TYPE_CHECKING:
    from loadplan.operations.project import Project
    from loadplan.operations.reports import RunReport

VAULT, MART = "data_vault", "mart"
NIGHTS = 4
NOT_LOADED = "select load_object, execution_result from v_lastload where execution_result <> 'Success'"
ADDED = (
    "select load_object, number_of_rows_inserted from v_lastload"
    f" where plan = '{VAULT}' and number_of_rows_inserted > 0"
)
TO_TRY = [
    f"loadplan show {VAULT} --select +link/invoice_customer",
    f"loadplan report {VAULT}",
    "loadplan logs 1 stage/invoice",
    "loadplan sql \"select * from sat_customer_details where name = 'Customer 7'\" --connection warehouse",
]


@click.command()
@options.as_json
def demo(as_json: bool) -> None:
    """Watch a Data Vault's load fail, be mended and restart.

    It works in a new folder here, loadplan-demo or loadplan-demo-2 and so on, which is yours to explore and delete.
    On a terminal it ends by offering the console.
    """
    from loadplan.examples.vault import BAD_AMOUNT, BAD_INVOICE, MENDED_AMOUNT
    from loadplan.operations.project import Project

    def tell(*lines: str) -> None:
        click.echo("\n".join(lines), err=as_json)

    def chapter(heading: str) -> None:
        tell("", click.style(heading, bold=True))

    def load(command: str, plan: str, expected: str = "done") -> "RunReport":
        tell(f"$ loadplan {command} {plan}")
        start = project.run if command == "run" else project.restart
        return _load(lambda listener: start(plan, on_event=listener), expected, folder, as_json)

    def query(text: str, connection: str | None = None) -> list[dict[str, Any]]:
        rows = project.sql(text, connection=connection)
        command = f'$ loadplan sql "{text}"' + (f" --connection {connection}" if connection else "")
        tell("", command, *table([list(rows[0]), *([str(cell) for cell in row.values()] for row in rows)]))
        return rows

    names = (f"loadplan-demo-{number}" if number > 1 else "loadplan-demo" for number in count(1))
    folder = next(name for name in names if not os.path.lexists(name))
    os.environ.pop("LOADPLAN_REPOSITORY", None)  # the demo's runs stay out of a real repository
    project = Project.init(folder, "demo")
    (project.folder / ".gitignore").write_text("*\n")
    inbox = project.folder / "inbox"

    tell(f"The new folder {folder} has 105 SQL loaders for a Data Vault on DuckDB. None of them states its order.")
    chapter("1. One loader fails, and holds up only those that depend on it")
    runs = [load("run", VAULT, expected="error")]
    query(NOT_LOADED)

    chapter("2. Mend the file, and restart")
    tell(f"Invoice {BAD_INVOICE} has a decimal comma. In inbox/invoice.csv, {BAD_AMOUNT} becomes {MENDED_AMOUNT}.")
    _edit(inbox / "invoice.csv", BAD_AMOUNT, MENDED_AMOUNT)
    runs.append(load("restart", VAULT))
    kept = [step.name for step in runs[-1].steps if step.is_leaf and step.status == "done_previously"]
    tell(f"The {len(kept)} loaders that had finished were not repeated.")

    chapter("3. Build the mart")
    runs.append(load("run", MART))
    revenue = query("select * from revenue", "warehouse")

    chapter("4. The next load adds only what changed")
    tell("All 20 files come again. Customer 7 has moved to Bergen, and customer 201 is new.")
    _edit(inbox / "customer.csv", r"(?<=\n7,Customer 7,)\w+", "Bergen")
    _edit(inbox / "customer.csv", r"\Z", "201,Customer 201,Lyon,hotel,2\n")
    runs.append(load("run", VAULT))
    added = {row["load_object"]: row["number_of_rows_inserted"] for row in query(ADDED)}

    chapter("Now try")
    tell(*(f"  {command}" for command in (f"cd {folder}", *TO_TRY, "loadplan serve")))
    if as_json:
        emit({"project": str(project.folder), "runs": runs, "not_repeated": kept, "revenue": revenue, "added": added})
    elif sys.stdin.isatty() and sys.stdout.isatty() and click.confirm("\nLook at it in the console?", default=True):
        from loadplan.cli.serving import serve

        tell(f"Loading {NIGHTS} more nights. The last fails on a decimal comma in {folder}/inbox/payment.csv.")
        _make_history(project)
        tell("Find it in the console, mend the file, and restart. Ctrl-C ends the server.", "")
        click.get_current_context().invoke(serve, project=str(project.folder), port=0)


def _make_history(project: "Project") -> None:
    """Trends to look at, a failure to mend, and a schedule to come."""
    from loadplan.examples.vault import BAD_AMOUNT, MENDED_AMOUNT

    for night in range(1, NIGHTS + 1):
        amount = BAD_AMOUNT if night == NIGHTS else MENDED_AMOUNT
        _edit(project.folder / "inbox/payment.csv", r"\Z", f"{1000 + night},2027-03-{night:02},{amount},open,{night}\n")
        report = project.run(VAULT)
        if report.stop or (report.status == "done" and project.run(MART).stop):
            raise click.Abort
    for plan, schedule in ((VAULT, 'daily: "02:30", deadline: "06:00"'), (MART, f"after: {VAULT}")):
        _edit(project.folder / f"plans/{plan}.yaml", r"\Z", f"schedules:\n  - {{{schedule}}}\n")


def _load(start: Callable[[Any], "RunReport"], expected: str, folder: str, as_json: bool) -> "RunReport":
    """A terminal sees the run as it goes. Only its ending stays on the screen."""
    from loadplan.cli.describing import ending_lines
    from loadplan.cli.live import LiveProgress
    from loadplan.model.errors import LoadplanError

    stream = sys.stderr if as_json else sys.stdout
    progress = LiveProgress(stream) if stream.isatty() and os.environ.get("TERM") != "dumb" else None
    try:
        report = start(progress)
    finally:
        if progress:
            progress.close(None)
    if report.stop:
        raise click.Abort
    click.echo("\n".join(ending_lines(report, "")), stream)
    if report.status != expected:
        raise LoadplanError(f"the demo did not go as planned. See 'loadplan status --project {folder}'.")
    return report


def _edit(file: Path, pattern: str, replacement: str) -> None:
    file.write_text(re.sub(pattern, replacement, file.read_text()))
