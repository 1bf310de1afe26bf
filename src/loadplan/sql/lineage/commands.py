"""Finds what statements use. It reads COPY, CALL, DO and maintenance itself, and says who reads the other kinds."""

from collections.abc import Iterable
from itertools import pairwise

from loadplan.sql.lineage import ddl, settings
from loadplan.sql.lineage.bodies import execute_text, read_body
from loadplan.sql.lineage.harmless import DUCKDB_CALLS
from loadplan.sql.lineage.phrases import Cursor, parse_phrases, split
from loadplan.sql.lineage.routines import string_body
from loadplan.sql.lineage.row_changes import gives_no_rows, row_writes
from loadplan.sql.lineage.scanner import Handler, Scanner, UnknownSyntaxError, is_real
from loadplan.sql.lineage.uses import ALONE, RUNS_PROGRAM, Effect, Use
from loadplan.sql.tokens import SqlError

_NO_TABLES = {"DATABASE", "TYPE", "DOMAIN", "EXTENSION", "INDEX", "ALL"}


def find_uses(sql: str, dialect: str) -> list[Use]:
    """In the order in which they happen."""
    return find_script_uses([sql], dialect)[0]


def find_script_uses(statements: Iterable[str | list[Use]], dialect: str) -> list[list[Use]]:
    """For each statement, unless they are given. A later one can show why an earlier one reads a table."""
    scanner, ends = Scanner(dialect, _HANDLERS), [0]
    for statement in statements:
        try:
            if isinstance(statement, str):
                scanner.statements(parse_phrases(statement, dialect))
            else:
                scanner.uses += statement
        except RecursionError:
            scanner.unseen("its brackets are nested too deeply")
        except SqlError as error:
            scanner.unseen(f"a body in it cannot be read ({error})")
        ends.append(len(scanner.uses))
    scanner.finish()
    return [[*filter(is_real, scanner.uses[start:end])] for start, end in pairwise(ends)]


def _on_load(scanner: Scanner, cursor: Cursor) -> None:
    if cursor.skip("DATA", "XML"):
        cursor.until("INFILE")
        scanner.note("read_file", (cursor.take().text,))
        options, name = cursor.skip("REPLACE", "IGNORE", "INTO", "TABLE"), cursor.name()
        if not name:
            raise UnknownSyntaxError
        cursor.until("SET")
        scanner.queries.walk_expression(cursor.rest())
        scanner.uses += row_writes("INSERT", name, options, [])


def _on_truncate(scanner: Scanner, cursor: Cursor) -> None:
    cursor.skip("TABLE")
    names = cursor.names()
    options = cursor.skip("RESTART", "CONTINUE", "IDENTITY", "CASCADE", "RESTRICT", "DROP", "REUSE", "STORAGE")
    if not names:
        raise UnknownSyntaxError
    effect = Effect(("TRUNCATE", "DELETE") if scanner.dialect == "duckdb" else ("TRUNCATE",))
    scanner.uses += [Use("empty", name, effect=effect) for name in names]
    if "CASCADE" in options:
        scanner.note("cascade", *names)


def _on_refresh(scanner: Scanner, cursor: Cursor) -> None:
    cursor.skip("MATERIALIZED", "VIEW", "CONCURRENTLY")
    scanner.note("mention", name := cursor.name())
    is_emptied = "NO" in cursor.skip("WITH", "NO", "DATA")
    # Like appends, refreshes follow its creation and may come in any order.
    scanner.uses[-1] = Use("empty" if is_emptied else "append", name, effect=Effect(() if is_emptied else ("REFRESH",)))


def _on_copy(scanner: Scanner, cursor: Cursor) -> None:
    if cursor.follows("FROM", "DATABASE"):
        scanner.unseen("it copies a whole database")
        cursor.rest()
        return
    cursor.skip("BINARY")
    query = cursor.take().inner if cursor.peek().kind == "group" else []
    table = () if query else cursor.name()
    columns = [cursor.take()] if cursor.peek().kind == "group" else []
    direction, file = cursor.take().key, cursor.take()
    is_stream = file.key in ("STDIN", "STDOUT", "PSTDIN", "PSTDOUT")
    if not (query or table) or direction not in ("FROM", "TO"):
        raise UnknownSyntaxError
    if file.key == "PROGRAM":
        scanner.uses.append(RUNS_PROGRAM)
    elif not is_stream and (file.key or not file.text):
        scanner.unseen("it computes the name of its file")
    effect = ALONE if query and gives_no_rows(query) else None  # an empty file
    path = [] if file.key else [Use("read_file" if direction == "FROM" else "write_file", (file.text,), effect=effect)]
    cursor.until("WHERE")
    scanner.queries.walk_expression(query or cursor.rest())
    if direction == "FROM":
        scanner.uses += [*path, *row_writes("INSERT", table, set(), columns)]
    else:
        scanner.uses += [Use("read", table), *path]


def _on_call(scanner: Scanner, cursor: Cursor) -> None:
    if scanner.dialect == "duckdb":  # which calls table functions
        name, start = ".".join(cursor.peek().name), len(scanner.uses)
        scanner.queries.walk_expression(cursor.rest())
        if not DUCKDB_CALLS.fullmatch(name) and scanner.uses[start:][:1] == [Use("function", tuple(name.split(".")))]:
            scanner.uses[start] = Use("call", scanner.uses[start].name)  # it must be a macro
    else:
        name_parts = cursor.name()
        scanner.queries.walk_expression(cursor.rest())
        scanner.note("call", name_parts)


def _on_do(scanner: Scanner, cursor: Cursor) -> None:
    if scanner.dialect == "mysql":
        scanner.queries.walk_expression(cursor.rest())
    else:
        scanner.uses.append(Use("block", (), string_body(scanner, Cursor(cursor.rest()), "plpgsql")[1]))


def _on_compound(scanner: Scanner, cursor: Cursor) -> None:
    """MariaDB runs compound statements outside routines too."""
    if scanner.dialect == "mysql":
        cursor.at -= 1
        read_body(body := scanner.nested(in_body=True), cursor.remainder())
        scanner.uses.append(Use("block", (), body.finish()))


def _on_prepare(scanner: Scanner, cursor: Cursor) -> None:
    """It counts as run where it is prepared."""
    scanner.prepared.add(cursor.name())
    cursor.at += cursor.peek().kind == "group"
    if cursor.follows("FROM"):
        execute_text(scanner, cursor)
    elif cursor.follows("AS"):
        scanner.statement(cursor)


def _on_execute(scanner: Scanner, cursor: Cursor) -> None:
    if cursor.peek().name in scanner.prepared:
        scanner.queries.walk_expression([phrase for phrase in cursor.rest()[1:] if phrase.key != "USING"])
    else:
        execute_text(scanner, cursor)


def _on_declare(scanner: Scanner, cursor: Cursor) -> None:
    if any(phrase.key == "CURSOR" for phrase in cursor.until("FOR")):
        scanner.statement(cursor)
    else:
        raise UnknownSyntaxError


def _on_explain(scanner: Scanner, cursor: Cursor) -> None:
    has_options = cursor.peek().kind == "group" and cursor.peek(1).kind == "name" and cursor.peek(1).key != "UNION"
    options = {phrase.key for phrase in cursor.take().inner} if has_options else set()
    options |= cursor.skip("ANALYZE", "ANALYSE", "VERBOSE", "QUERY", "PLAN", "EXTENDED", "FORMAT", "=", "JSON", "TREE")
    start = len(scanner.uses)
    if len(cursor.clause()) == 1 and cursor.peek().name:  # MySQL describes a table
        scanner.note("mention", cursor.name())
    scanner.statement(cursor)
    if options.isdisjoint(("ANALYZE", "ANALYSE")):
        scanner.only_mention(start)


def _on_import(scanner: Scanner, cursor: Cursor) -> None:
    scanner.unseen("it imports or exports a whole database or schema")
    cursor.rest()


def _on_maintenance(scanner: Scanner, cursor: Cursor) -> None:
    if cursor.peek().key in ("SELECT", "INSERT", "UPDATE", "DELETE", "FORMAT"):  # MariaDB's ANALYZE runs it
        cursor.skip("FORMAT", "=", "JSON")
        scanner.statement(cursor)
        return
    cursor.at += cursor.peek().kind == "group"
    cursor.skip("FULL", "FREEZE", "VERBOSE", "ANALYZE", "ANALYSE", "LOCAL", "NO_WRITE_TO_BINLOG", "TABLE", "TABLES")
    if cursor.follows("INDEX"):
        cursor.skip("CONCURRENTLY")
        scanner.change("alter", "index", cursor.name())
        return
    is_whole = cursor.skip("CONCURRENTLY", "SCHEMA", "DATABASE", "SYSTEM") - {"CONCURRENTLY"}
    if not is_whole and cursor.peek().key != "INTO" and (names := cursor.names()) and cursor.peek().key != "INTO":
        scanner.note("annotate", *names)
    elif cursor.follows("INTO"):
        scanner.unseen("it copies a whole database")
    else:
        scanner.uses.append(Use("read_all", ()))
    cursor.rest()


def _on_lock(scanner: Scanner, cursor: Cursor) -> None:
    cursor.skip("TABLE", "TABLES", "ONLY")
    scanner.note("mention", *(Cursor(part).name() for part in split(cursor.rest())))


def _on_show(scanner: Scanner, cursor: Cursor) -> None:
    if "TABLES" in cursor.skip("ALL", "FULL", "TABLES"):
        scanner.uses.append(Use("read_all", ()))
    elif cursor.skip("CREATE", "TABLE", "VIEW", "COLUMNS", "FROM") and (name := cursor.name()):
        scanner.note("mention", name)
    cursor.rest()


def _on_grant(scanner: Scanner, cursor: Cursor) -> None:
    if any(phrase.key == "TABLES" for phrase in cursor.clause()):  # ON ALL TABLES IN SCHEMA
        scanner.uses.append(Use("read_all", ()))
    cursor.until("ON")
    if cursor.peek().key in ("CONSTRAINT", "TRIGGER", "POLICY", "RULE"):
        cursor.until("ON")
    if cursor.follows("SCHEMA"):
        scanner.note("mention_schema", *cursor.names())
        scanner.change("alter", "other", ())
    elif cursor.skip("FUNCTION", "PROCEDURE", "ROUTINE"):
        scanner.uses += [Use("needs_routine", name) for name in cursor.names()]
        scanner.change("alter", "other", ())
    elif cursor.peek().key not in _NO_TABLES:
        is_column = "COLUMN" in cursor.skip("TABLE", "VIEW", "MATERIALIZED", "FOREIGN", "COLUMN", "SEQUENCE")
        names = (name[:-1] if is_column else name for name in cursor.names())
        scanner.uses += [Use("annotate", name) for name in names if name]
    cursor.rest()


_MAINTENANCE = ("ANALYZE", "ANALYSE", "VACUUM", "CLUSTER", "REINDEX", "OPTIMIZE", "REPAIR", "CHECK", "CHECKSUM")
_HANDLERS: dict[str, Handler] = {
    "CREATE": ddl.on_create,
    "ALTER": ddl.on_alter,
    "DROP": ddl.on_drop,
    "RENAME": ddl.on_rename,
    "SET": settings.on_set,
    "RESET": settings.on_reset,
    "USE": settings.on_use,
    "DISCARD": settings.on_discard,
    "PRAGMA": settings.on_pragma,
    "ATTACH": settings.on_attach,
    **dict.fromkeys(("COMMIT", "END", "ROLLBACK", "ABORT"), settings.on_commit),
    "LOAD": _on_load,
    "TRUNCATE": _on_truncate,
    "REFRESH": _on_refresh,
    "COPY": _on_copy,
    "CALL": _on_call,
    "DO": _on_do,
    **dict.fromkeys(("BEGIN", "IF", "CASE", "WHILE", "LOOP", "REPEAT", "FOR"), _on_compound),
    "PREPARE": _on_prepare,
    "EXECUTE": _on_execute,
    "DECLARE": _on_declare,
    **dict.fromkeys(("EXPLAIN", "DESC"), _on_explain),
    **dict.fromkeys(("IMPORT", "EXPORT"), _on_import),
    **dict.fromkeys(_MAINTENANCE, _on_maintenance),
    "LOCK": _on_lock,
    "SHOW": _on_show,
    **dict.fromkeys(("GRANT", "REVOKE", "COMMENT"), _on_grant),
}
