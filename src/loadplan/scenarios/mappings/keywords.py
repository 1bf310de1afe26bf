"""Columns named like SQL's functions without parentheses. Written bare, such a name silently means the function.

On MariaDB and MySQL, a name in double quotes silently means text.
"""

from collections.abc import Collection

from loadplan.databases.base import DatabaseError
from loadplan.scenarios.mappings.column_names import name_in
from loadplan.sql.placeholders import quote_identifier
from loadplan.sql.tokens import words

_CLOCKS = {"current_date", "current_time", "current_timestamp"}
_ON_SERVERS = _CLOCKS | {"localtime", "localtimestamp", "current_user", "current_role"}
# DuckDB takes the column.
_KEYWORDS = {
    "sqlite": _CLOCKS,
    "mysql": _ON_SERVERS | {"utc_date", "utc_time", "utc_timestamp"},
    "postgresql": _ON_SERVERS | {"user", "session_user", "system_user", "current_catalog", "current_schema"},
}


def refuse_bare_keywords(sql: str, columns: Collection[str], dialect: str) -> None:
    for token in words(sql, dialect):
        if token.kind == "double" and (name := name_in(token)) in columns:
            raise DatabaseError(
                f"'{name}' is a column, but in {sql.strip()} the database may take {token.text} for text. "
                f"For the column, write {quote_identifier(name, dialect)}. For text, use single quotes."
            )
    if not (names := _KEYWORDS.get(dialect, set()).intersection(columns)):
        return
    texts = ["", *(token.text.lower() for token in words(sql, dialect)), ""]
    for before, name, after in zip(texts, texts[1:], texts[2:], strict=False):
        if name in names and before != "." and after != "(":
            raise DatabaseError(
                f"'{name}' is a column, but in {sql.strip()} the database takes it for its own function. "
                f"For the column, write {quote_identifier(name, dialect)} with the quotes."
            )
