"""variables, and its commands."""

from typing import TYPE_CHECKING

import click

from loadplan.cli import options
from loadplan.cli.options import F
from loadplan.cli.output import emit, local, safe, say, table

if TYPE_CHECKING:
    from loadplan.operations.variables import KeptVariable

_db = click.option("--db", metavar="URL", help="The values of runs with this --db.")


def _shared(command: F) -> F:
    return options.context(_db(options.project(options.as_json(command))))


@click.group(invoke_without_command=True)
@_shared
@click.pass_context
def variables(ctx: click.Context, /, **shared: object) -> None:
    """List, set, move and reset kept values, such as watermarks.

    A VARIABLE is its name, PLAN:NAME or FILE:NAME.
    """
    if ctx.invoked_subcommand:
        options.pass_on(ctx, server=ctx.meta.get("server"), **shared)
    else:
        ctx.invoke(list_, **shared)


@variables.command("list")
@_shared
def list_(context: str | None, db: str | None, project: str | None, as_json: bool) -> None:
    """List the kept variables and their values."""
    found = options.open_project(project).variables(context=context, db=db)
    rows = [
        (_name(each), each.context or "", _value(each), local(each.stored_at), str(each.instance or ""), _note(each))
        for each in found
    ]
    lines = table([("VARIABLE", "CONTEXT", "VALUE", "STORED", "INSTANCE", "NOTE"), *rows])
    emit(found) if as_json else say(*lines if rows else ["No variable has 'keep'."])


@variables.command("set")
@click.argument("variable", metavar="VARIABLE=VALUE")
@click.argument("value", required=False, metavar="")
@_shared
def set_(
    variable: str, value: str | None, context: str | None, db: str | None, project: str | None, as_json: bool
) -> None:
    """Store a value, which the next run starts from."""
    if value is None:
        variable, equals, value = variable.partition("=")
        if not equals:
            raise click.UsageError("write it as VARIABLE=VALUE.")
    _tell(options.open_project(project).set_variable(variable, value, context=context, db=db), as_json)


@variables.command()
@click.argument("old")
@click.argument("variable", metavar="NEW")
@_shared
def move(old: str, variable: str, context: str | None, db: str | None, project: str | None, as_json: bool) -> None:
    """Give a value, with its history, to a renamed variable."""
    _tell(options.open_project(project).move_variable(old, variable, context=context, db=db), as_json)


@variables.command()
@click.argument("variable")
@_shared
def reset(variable: str, context: str | None, db: str | None, project: str | None, as_json: bool) -> None:
    """Forget a value, so that the next run starts from the default."""
    _tell(options.open_project(project).reset_variable(variable, context=context, db=db), as_json)


def _tell(changed: "KeptVariable", as_json: bool) -> None:
    emit(changed) if as_json else say(safe(f"{_name(changed)} is now {_value(changed)}."))


def _name(variable: "KeptVariable") -> str:
    return f"{variable.declared_in}:{variable.name}"


def _value(variable: "KeptVariable") -> str:
    return "(default)" if not variable.stored_at else "(null)" if variable.value is None else variable.value


def _note(variable: "KeptVariable") -> str:
    notes = [f"for --db {variable.db}" if variable.db else "", "" if variable.is_declared else "no longer declared"]
    return "; ".join(filter(None, notes))
