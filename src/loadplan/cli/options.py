"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from loadplan.operations.project import Project


def open_project(folder: str | None) -> "Project":
    from loadplan.operations.project import Project

    context = click.get_current_context().meta.get("context")
    if folder and "/" not in folder and not Path(folder).is_dir():
        return Project(None, context, name=folder)
    return Project(folder, context)


project = click.option(
    "--project", metavar="DIR|NAME", help="A project's folder, or a deployed one's name. Default: the nearest upwards."
)
version = click.option("--version", type=int, metavar="N", help="Use this stored version.")
context = click.option("--context", metavar="NAME", help="The context, such as prod.")
in_context = click.option(
    "--context",
    metavar="NAME",
    expose_value=False,
    callback=lambda ctx, parameter, name: ctx.meta.update(context=name),
    help="Look only at instances in this context.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document; all else goes to stderr.")
db = click.option("--db", metavar="URL", help="A database to use as the default connection.")
select = click.option("--select", multiple=True, metavar="SELECTOR", help="Of a graph, take only these steps.")
exclude = click.option("--exclude", multiple=True, metavar="SELECTOR", help="Of a graph, leave out these steps.")
run_number = click.option("--run", type=int, metavar="N", help="One run of the instance.")
keyword = click.option("--keyword", metavar="WORD", help="Only those with a session that has this keyword.")
