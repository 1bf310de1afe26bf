"""Reads the procedural code of routines, triggers and blocks: PL/pgSQL, MySQL's compound statements and PL/SQL."""

import re
from copy import copy

from loadplan.sql.lineage.guards import Guards
from loadplan.sql.lineage.phrases import Cursor, Phrase
from loadplan.sql.lineage.queries import STARTS_STATEMENT
from loadplan.sql.lineage.scanner import Scanner
from loadplan.sql.lineage.uses import Use

# What ends the condition that follows each word.
_HEADS = {
    **dict.fromkeys(("IF", "ELSIF", "ELSEIF", "WHEN"), ("THEN",)),
    **dict.fromkeys(("WHILE", "FOR", "FOREACH"), ("LOOP", "DO")),
    "CASE": ("WHEN",),
    "UNTIL": ("END",),
}
_EVALUATES = {"RETURN", "RAISE", "ASSERT", "EXIT", "CONTINUE", "SIGNAL", "RESIGNAL", "PERFORM"}
_USES_NO_TABLE = {"END", "NULL", "GET", "CLOSE", "MOVE", "LEAVE", "ITERATE", "GOTO"}


def read_body(scanner: Scanner, phrases: list[Phrase]) -> None:
    cursor, is_declaring = Cursor(phrases), False
    is_mysql = scanner.dialect == "mysql"
    guards = Guards(scanner.queries.purposes)
    while cursor:
        key = cursor.peek().key
        if cursor.skip(";"):
            continue
        if cursor.follows("<", "<") or key == "#":  # a label, or an option of the compiler
            cursor.at += 3
        elif is_mysql and cursor.peek(1).key == ":" and cursor.peek(2).key != "=":  # a label
            cursor.at += 2
        elif key == "BEGIN":
            cursor.skip("BEGIN", "NOT", "ATOMIC")
            is_declaring = False
        elif is_mysql and key == "DECLARE":
            cursor.take()
            _handler_conditions(cursor) if cursor.peek(1).key == "HANDLER" else _declaration(scanner, cursor)
        elif key in ("DECLARE", "IS", "AS"):
            cursor.take()
            is_declaring = True
        elif is_declaring:
            _declaration(scanner, cursor)
        elif key in ("ELSE", "LOOP", "REPEAT", "EXCEPTION"):
            cursor.take()
        elif key in _HEADS:
            _head(scanner, cursor, guards)
        else:
            statement, first = cursor.clause(), len(scanner.uses)
            _statement(scanner, cursor)
            guards.statement(statement, range(first, len(scanner.uses)))
    guards.finish()


def _handler_conditions(cursor: Cursor) -> None:
    """Pass over `CONTINUE HANDLER FOR ...`, up to the handler's statement."""
    cursor.at += 3
    while True:
        cursor.skip("SQLSTATE", "VALUE", "NOT")
        cursor.take()
        if not cursor.follows(","):
            return


def _declaration(scanner: Scanner, cursor: Cursor) -> None:
    cursor.skip("CURSOR")
    variable, rest = cursor.name(), cursor.rest()
    scanner.queries.walk_statement(rest, [*variable[:1]])


def _head(scanner: Scanner, cursor: Cursor, guards: Guards) -> None:
    start, ends, depth = cursor.at, _HEADS[cursor.take().key], 0
    while cursor and (depth or cursor.peek().key not in ends) and cursor.peek().key != ";":
        depth += {"CASE": 1, "END": -1}.get(cursor.take().key, 0)
    head = Cursor(cursor.phrases[start : cursor.at])
    cursor.skip("THEN", "DO")
    if head.follows("FOR"):
        variables = [name[0] for name in head.names()]
        head.skip("IN")
        _query(scanner, head, variables)
    else:
        first = len(scanner.uses)
        scanner.queries.walk_statement(head.phrases)
        guards.condition(head.phrases, range(first, len(scanner.uses)), copy(cursor))


def _query(scanner: Scanner, cursor: Cursor, variables: list[str]) -> None:
    """What a loop, a cursor or RETURN QUERY takes its rows from."""
    if cursor.follows("EXECUTE"):
        execute_text(scanner, cursor)
    elif cursor.peek().key in ("EXPLAIN", "SHOW", "CALL"):
        scanner.statement(cursor)
    else:
        scanner.queries.walk_statement(cursor.rest(), variables)


def _statement(scanner: Scanner, cursor: Cursor) -> None:
    cursor.skip(":")  # of Oracle's :new
    first = cursor.peek()
    after = cursor.peek(1 + (cursor.peek(1).kind == "group" and first.key not in STARTS_STATEMENT))
    if first.kind == "name" and after.key in (":", "=", ".") and first.key not in _EVALUATES:
        scanner.queries.walk_statement(cursor.rest()[1:], [first.name[0]])
    elif cursor.follows("RETURN", "QUERY"):
        _query(scanner, cursor, [])
    elif cursor.follows("OPEN"):
        variable = cursor.name()
        cursor.skip("NO", "SCROLL", "FOR")
        _query(scanner, cursor, [*variable[:1]])
    elif cursor.follows("FETCH"):
        scanner.queries.walk_statement([phrase for phrase in cursor.rest() if phrase.key != "FROM"])
    elif first.key in _EVALUATES:
        rest = cursor.rest()[1:]
        if first.key == "PERFORM":
            scanner.queries.walk_statement([Phrase("name", "SELECT", ("select",)), *rest])
        else:
            scanner.queries.walk_statement([phrase for phrase in rest if phrase.key != "USING"])
    elif first.key in _USES_NO_TABLE:
        cursor.rest()
    else:
        scanner.statement(cursor)


def execute_text(scanner: Scanner, cursor: Cursor) -> None:
    """Of EXECUTE and PREPARE, which can be read if they are given a constant."""
    cursor.skip("IMMEDIATE")
    text, *rest = cursor.rest() or [cursor.peek()]
    if text.kind == "string" and (not rest or rest[0].key in ("INTO", "USING")) and "${" not in text.text:
        scanner.queries.walk_expression([phrase for phrase in rest if phrase.key != "USING"])
        scanner.text(text.text)
    else:
        scanner.uses.append(Use("unseen", ("it builds SQL as it runs (EXECUTE)", *_shown_verb([text, *rest]))))


def _shown_verb(expression: list[Phrase]) -> list[str]:
    """The verb, if the expression builds one TRUNCATE, DELETE or INSERT."""
    parts = expression[1].inner if expression[0].key in ("FORMAT", "CONCAT") and expression[1:] else expression
    text = " ".join(each.text for each in parts if each.kind == "string")
    found = re.fullmatch(r"(?i)\s*(truncate|delete|insert)\s[^;]*[;\s]*", text)
    verbs = {"truncate": "empty", "delete": "delete", "insert": "append"}
    return [verbs[found[1].lower()]] if found and parts[0].kind == "string" else []
