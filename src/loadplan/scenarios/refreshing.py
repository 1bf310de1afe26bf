"""From a refresh query's result to a variable's value. A watermark that is a little off doubles or loses rows."""

from collections.abc import Callable, Mapping

from loadplan.databases.base import Result
from loadplan.model.secrets import Secrets
from loadplan.model.topology import Connection
from loadplan.model.values import Value, canonical
from loadplan.model.variables import Variable
from loadplan.scenarios.program import Program
from loadplan.sql.placeholders import render


def refresh_again(
    query: Program,
    variable: Variable,
    values: Mapping[str, Value],
    ask: Callable[[Connection, str], Result],
    secrets: Secrets,
) -> str | None:
    """What the refresh gives now, outside a run. Raises ValueError unless it is one query that changes nothing."""
    script = query.script
    if not (script and query.connection) or script.writes or len(script.statements) != 1:
        raise ValueError("it is not one query.")
    sql = render(script.statements[0].template, {**values, **query.schemas}, script.dialect)
    return refreshed_value(ask(query.connection, sql), variable, script.dialect, secrets)


def refreshed_value(result: Result | None, variable: Variable, dialect: str, secrets: Secrets) -> str | None:
    """Raises ValueError with a message for the user."""
    if not result or len(result.columns) != 1:
        raise ValueError("its query must return one column.")
    if result.total > 1:
        raise ValueError(f"its query returned {result.total:,} rows. It must return one at most.")
    if (found := result.rows[0][0] if result.rows else None) is None:
        if variable.default is None and not variable.nullable:
            raise ValueError("its query found no value. Give the variable a default, or make it nullable.")
        return variable.default
    if variable.secret:
        secrets.add(str(found))
    elif isinstance(found, str) and secrets.holds_any(found):
        raise ValueError("its value holds a secret, and would be stored. Declare this variable secret too.")
    if result.inexact:
        raise ValueError("a value of this type does not come back exactly. Cast it to double precision or to text.")
    value = canonical(found, variable.type)
    if dialect == "sqlite" and variable.type in ("date", "timestamp") and value != found:
        raise ValueError(f"SQLite compares times as text, and '{found}' would go back as '{value}'. Use the type text.")
    return value
