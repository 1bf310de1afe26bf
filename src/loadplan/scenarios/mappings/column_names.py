"""Column names that a database cannot keep. Mappings go by the full name, and the port stores a shorter one."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from hashlib import sha256

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import Column, Port
from loadplan.scenarios.files import normalised
from loadplan.sql.placeholders import quote_identifier
from loadplan.sql.tokens import Token, words


def unquoted(identifier: str) -> str:
    quote = identifier[:1]
    is_quoted = len(identifier) > 1 and quote in '"`' and identifier.endswith(quote)
    return identifier[1:-1].replace(quote * 2, quote) if is_quoted else identifier


def standard_quoted(token: Token) -> str:
    """Its text, with double quotes in place of SQLite's brackets."""
    return quote_identifier(token.text[1:-1]) if token.kind == "quoted" and token.text[0] == "[" else token.text


def name_in(token: Token) -> str:
    return normalised(unquoted(standard_quoted(token)))


def column_tokens(sql: str, names: Collection[str], dialect: str) -> list[Token]:
    """Those where one of the names means a column."""
    tokens = list(words(sql, dialect))
    texts = ["", "", *(token.text.lower() for token in tokens), ""]
    return [
        token
        for earlier, before, token, after in zip(texts, texts[1:], tokens, texts[3:], strict=False)
        if name_in(token) in names
        and before not in (".", ":", "as")
        and after[:1] not in ("(", ".", "'")
        and not (after == "from" and earlier == "extract")
    ]


def outside_subqueries(tokens: Iterable[Token]) -> set[Token]:
    """In a subquery, a name may mean another table's column."""
    found, is_inside = set(), [False]
    for token in tokens:
        if token.text == "(":
            is_inside.append(is_inside[-1])
        elif token.text == ")" and len(is_inside) > 1:
            is_inside.pop()
        elif token.text.lower() == "select":
            is_inside[-1] = True
        if not is_inside[-1]:
            found.add(token)
    return found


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


def with_stored_names(sql: str, port: Port, columns: Collection[str]) -> str:
    """A user's expression, which has the full names, and may quote them as the source spells them."""
    tokens = list(words(sql, port.dialect))
    own, outer = set(column_tokens(sql, columns, port.dialect)), outside_subqueries(tokens)
    following = [token.text for token in tokens[1:]] + [""]
    for token, after in reversed(list(zip(tokens, following, strict=False))):
        name, is_quoted = name_in(token), token.kind == "quoted" and token in own
        if (name in port.stored_names and after != "(") or (is_quoted and token in outer):
            sql = sql[: token.start] + port.quote(name) + sql[token.end :]
        elif token.text[0] == '"' and is_quoted and port.dialect == "sqlite":  # it would take an unknown name for text
            sql = sql[: token.start] + quote_identifier(unquoted(token.text), "mysql") + sql[token.end :]
    return sql
