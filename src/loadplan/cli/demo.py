"""demo: a load fails, is mended and restarts."""

import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from itertools import count
from typing import TYPE_CHECKING, Any

import click

from loadplan.cli import options
from loadplan.cli.output import emit, table

if TYPE_CHECKING:
    from loadplan.operations.project import Project
    from loadplan.operations.reports import RunReport

PLAN = "nightly"
SOURCES = {"customers": "customers", "products": "products", "orders": "orders", "sales": "orders"}  # table: file
TO_TRY = [
    "loadplan status 1 --run 1",
    "loadplan logs 1 stage/orders",
    'loadplan sql "select load_object, execution_result, number_of_rows_inserted from v_lastload"',
    'loadplan sql "select * from revenue" --connection warehouse',
]


@click.command()
@options.as_json
def demo(as_json: bool) -> None:
    """Watch a load fail, be mended and restart.

    It works in a new folder here, loadplan-demo or loadplan-demo-2 and so on, which is yours to explore and delete.
    """
    from loadplan.cli.running import watch
    from loadplan.model.errors import LoadplanError
    from loadplan.operations.project import Project

    def tell(heading: str, *lines: str) -> None:
        click.echo("\n".join([click.style(heading, bold=True), *lines, ""]), err=as_json)

    def show(start: Callable[[Any], "RunReport"]) -> int:
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            return watch(start, folder, as_json=False, detach=False)

    names = (f"loadplan-demo-{number}" if number > 1 else "loadplan-demo" for number in count(1))
    folder = next(name for name in names if not os.path.lexists(name))
    os.environ.pop("LOADPLAN_REPOSITORY", None)  # the demo's runs stay out of a real repository
    project = Project.init(folder, "demo")
    (project.folder / ".gitignore").write_text("*\n")

    tell(f"1. Load three files into DuckDB, in the new folder {folder}", f"$ loadplan run {PLAN}")
    show(lambda listener: project.run(PLAN, on_event=listener))
    if project.status().stop:
        raise click.Abort

    tell("\n2. Mend the file", "Order 1005 came with a decimal comma. In inbox/orders.csv, 49,90 becomes 49.90.")
    orders = project.folder / "inbox/orders.csv"
    orders.write_text(orders.read_text().replace('"49,90"', "49.90"))

    tell("3. Restart", f"$ loadplan restart {PLAN}")
    if show(lambda listener: project.restart(PLAN, on_event=listener)):
        raise LoadplanError(f"the demo's restart did not finish. See 'loadplan status --project {folder}'.")

    last, tables = project.status(), _row_counts(project)
    kept = [step.name for step in last.steps if step.is_leaf and step.status == "done_previously"]
    rows = [[str(cell) for cell in each.values()] for each in tables]
    tell(
        "\n4. Count the rows",
        f"Not repeated: {', '.join(kept)}. Each table below is only appended to.",
        *table([("TABLE", "ROWS IN ITS FILE", "ROWS LOADED", "DOUBLED"), *rows]),
    )
    tell("Now try", *(f"  {command}" for command in (f"cd {folder}", *TO_TRY)))
    if as_json:
        runs = [project.status(run=1), last]
        emit({"project": str(project.folder), "runs": runs, "not_repeated": kept, "tables": tables})


def _row_counts(project: "Project") -> list[dict[str, Any]]:
    queries = (
        f"""select '{name}' as "table", (select count(*) from read_csv('inbox/{file}.csv')) as in_file,
            count(*) as loaded, count(*) - count(distinct whole_row) as doubled from {name} as whole_row"""
        for name, file in SOURCES.items()
    )
    return project.sql(" union all ".join(queries), connection="warehouse")
