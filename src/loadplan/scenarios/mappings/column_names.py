"""Column names that a database cannot keep. Mappings go by the full name, and the port stores a shorter one."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from hashlib import sha256

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import Column, Port
from loadplan.scenarios.files import normalised
from loadplan.sql.tokens import words


def unquoted(identifier: str) -> str:
    quote = identifier[:1]
    is_quoted = len(identifier) > 1 and quote in '"`' and identifier.endswith(quote)
    return identifier[1:-1].replace(quote * 2, quote) if is_quoted else identifier


def by_name(columns: Iterable[Column], stored_names: Mapping[str, str] = {}) -> dict[str, Column]:
    full = {stored: name for name, stored in stored_names.items()}
    found = {normalised(column.name): column for column in columns}
    return {full.get(name, name): column for name, column in found.items()}


def choose_stored_names(port: Port, names: Collection[str]) -> dict[str, str]:
    """For those that the database cannot keep. Names that would become equal end in a hash instead."""
    fitted = {name: port.storable_name(name) for name in names}
    counts = Counter(fitted.values())
    return {
        name: stored if counts[stored] == 1 else f"{stored[:-9]}_{sha256(name.encode()).hexdigest()[:8]}"
        for name, stored in fitted.items()
        if stored != name
    }


def refuse_unclear_names(port: Port, loaded: Iterable[str], columns: Iterable[Column], table: str) -> None:
    """Each loaded name must mean one column of the table, whichever other columns the source has that night."""
    spellings: dict[str, list[str]] = {}
    for column in columns:
        spellings.setdefault(normalised(column.name), []).append(column.name)
    for name in loaded:
        stored = port.storable_name(name)
        if port.stored_names.get(name, name) != stored:
            spelled = '"' + name.replace('"', '""').replace("'", "''") + '"'
            raise DatabaseError(
                f"this database shortens the column name '{name}' to '{stored}', which also stands for another "
                f"column. Rename it, as with: columns: {{NEW_NAME: '{spelled}'}}"
            )
        if len(alike := spellings.get(stored, [])) > 1:
            raise DatabaseError(
                f"{table} has the columns '{alike[0]}' and '{alike[1]}', and '{name}' may mean either. "
                "Rename one in the table."
            )


def with_stored_names(sql: str, port: Port) -> str:
    """A user's expression, which has the full names."""
    tokens = list(words(sql, port.dialect)) if port.stored_names else []
    following = [token.text for token in tokens[1:]] + [""]
    for token, after in reversed(list(zip(tokens, following, strict=False))):
        if (name := normalised(unquoted(token.text))) in port.stored_names and after != "(":
            sql = sql[: token.start] + port.quote(name) + sql[token.end :]
    return sql
