"""Reads the statements that change what the names in later statements mean."""

import re
from hashlib import sha256
from pathlib import PurePath

from msgspec.structs import replace

from loadplan.sql.lineage.harmless import DUCKDB_CALLS
from loadplan.sql.lineage.phrases import Cursor, split
from loadplan.sql.lineage.scanner import Scanner
from loadplan.sql.lineage.uses import Use, setting, unseen

_CHECKS_ALL_TABLES = {"foreign_key_check", "integrity_check", "quick_check", "optimize", "table_list", "show_tables"}


def search_path(cursor: Cursor, dialect: str) -> Use:
    path: list[str] = []
    while (phrase := cursor.take()).key not in ("DEFAULT", "FROM"):
        if phrase.kind == "name":
            path.append(".".join(phrase.name))
        elif dialect == "duckdb":  # one string holds the whole list
            path += (schema.strip().replace('"', "") for schema in phrase.text.lower().split(","))
        else:
            path.append(phrase.text)
        if not cursor.follows(","):
            break
    if any("${" in schema for schema in path):
        return unseen("a variable is part of its search path")
    return Use("search_path", tuple(path))


def on_use(scanner: Scanner, cursor: Cursor) -> None:
    scanner.uses.append(search_path(cursor, scanner.dialect))


def on_set(scanner: Scanner, cursor: Cursor) -> None:
    if cursor.peek().key in ("GLOBAL", "PERSIST", "PERSIST_ONLY", "PASSWORD"):
        scanner.change("alter", "other", ())
    is_local = "LOCAL" in cursor.skip("SESSION", "LOCAL", "GLOBAL")
    if scanner.dialect != "mysql" and cursor.skip("SEARCH_PATH", "SCHEMA", "CURRENT_SCHEMA"):
        cursor.skip("TO", "=")
        scanner.uses.append(replace(search_path(cursor, scanner.dialect), until_commit=is_local))
        cursor.follows("CURRENT")
    elif cursor.skip("FILE_SEARCH_PATH"):
        scanner.unseen("it sets the folders in which files are looked for")
        cursor.rest()
    elif cursor.follows("STATEMENT"):
        cursor.until("FOR")
        scanner.statement(cursor)
    elif cursor.follows("VARIABLE"):
        variables = [f"@{name}" for name in cursor.name()]
        scanner.queries.walk_statement(cursor.rest(), variables)
    else:
        for assignment in split(cursor.rest()):
            scanner.queries.walk_statement(assignment[1:], [*assignment[0].name[:1]] * (scanner.dialect == "mysql"))


def on_reset(scanner: Scanner, cursor: Cursor) -> None:
    cursor.skip("SESSION", "LOCAL", "GLOBAL")
    if cursor.skip("SEARCH_PATH", "SCHEMA", "ALL"):
        scanner.uses.append(Use("search_path", ()))
    cursor.rest()


def on_discard(scanner: Scanner, cursor: Cursor) -> None:
    what = cursor.take().key
    if what in ("ALL", "TEMP", "TEMPORARY"):
        scanner.uses.append(Use("discard", ()))
    if what == "ALL":
        scanner.uses.append(Use("search_path", ()))


def on_commit(scanner: Scanner, cursor: Cursor) -> None:
    is_undone = cursor.peek(-1).key in ("ROLLBACK", "ABORT")
    if all(phrase.key != "TO" for phrase in cursor.rest()):  # a savepoint
        scanner.uses.append(Use("rollback" if is_undone else "commit", ()))


def on_pragma(scanner: Scanner, cursor: Cursor) -> None:
    if scanner.dialect == "duckdb" and cursor.peek(1).key == "=":
        on_set(scanner, cursor)
        return
    name, rest = "".join(cursor.name()[-1:]), cursor.rest()
    if name == "foreign_keys" and rest:
        scanner.uses.append(Use("enforce_keys", ()))
    elif name in ("user_version", "application_id"):
        scanner.uses.append(setting("change" if rest else "read", f"pragma_{name}"))
        if rest:
            scanner.change("alter", "other", ())
    elif name in _CHECKS_ALL_TABLES:
        scanner.uses.append(Use("read_all", ()))
    elif name == "writable_schema" or (scanner.dialect != "sqlite" and not DUCKDB_CALLS.fullmatch(name)):
        scanner.unseen(f"loadplan does not know which tables the pragma {name} uses")


def on_attach(scanner: Scanner, cursor: Cursor) -> None:
    cursor.skip("DATABASE", "IF", "NOT", "EXISTS", "OR", "REPLACE")
    file = cursor.take().text
    alias = cursor.name() if cursor.follows("AS") else (PurePath(file).stem.lower(),)
    cursor.at += cursor.peek().kind == "group"
    # Uses are cached on disk, and another server's address may hold a password.
    scanner.uses.append(
        Use("attach", (*alias, sha256(file.encode()).hexdigest() if re.search("=|://", file) else file))
    )
