"""From a refresh query's result to a variable's value. A watermark that is a little off doubles or loses rows."""

from loadplan.databases.base import Result
from loadplan.model.secrets import Secrets
from loadplan.model.values import canonical
from loadplan.model.variables import Variable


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
