"""Options that several commands share."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from loadplan.operations.project import Project

F = TypeVar("F", bound=Callable[..., Any])


def pass_on(ctx: click.Context, **shared: object) -> None:
    """Options that may also stand before a command."""
    ctx.default_map = {ctx.invoked_subcommand or "": {name: value for name, value in shared.items() if value}}


def open_project(folder: str | None) -> "Project":
    """The server's, if one is named. --project wins over LOADPLAN_SERVER."""
    ctx = click.get_current_context()
    if folder and ctx.meta.get("server"):
        raise click.UsageError("a server has one project. Leave out --project or --server.")
    if not folder and (url := ctx.meta.get("server") or os.environ.get("LOADPLAN_SERVER")):
        from loadplan.remote.client import Client

        return ctx.with_resource(Client(url, context=ctx.meta.get("context")))
    return open_local_project(folder)


def open_local_project(folder: str | None) -> "Project":
    from loadplan.operations.project import Project

    context = click.get_current_context().meta.get("context")
    if folder and "/" not in folder and not Path(folder).is_dir():
        return Project(None, context, name=folder)
    return Project(folder, context)


local_project = click.option(
    "--project", metavar="DIR|NAME", help="A project's folder, or a deployed one's name. Default: the nearest upwards."
)
_server = click.option(
    "--server",
    metavar="URL",
    expose_value=False,
    callback=lambda ctx, parameter, url: ctx.meta.update(server=url),
    help="Work through this server, with LOADPLAN_TOKEN. Default: LOADPLAN_SERVER.",
)


def project(command: F) -> F:
    return local_project(_server(command))


def _variables(ctx: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    given: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:  # not echoed: it may be a secret
            raise click.BadParameter("write it as NAME=VALUE.")
        if given.setdefault(name.strip(), value) != value:
            raise click.BadParameter(f"'{name}' is given twice. Keep one.")
    return given


variables = click.option(
    "--var", "variables", multiple=True, metavar="NAME=VALUE", callback=_variables, help="A startup value."
)
agent = click.option("--agent", metavar="NAME", help="The agent that must run it.")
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
