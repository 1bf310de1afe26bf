"""Cuts a script into statements and client commands."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from loadplan.sql.tokens import STRINGS, SqlError, scan


class Piece(NamedTuple):
    start: int
    text: str
    outline: str  # in capitals, without comments or what is quoted; "" for a client command
    data: str | None = None  # the rows that follow COPY ... FROM STDIN


_OUTLINES = {"comment": " ", "mark": " ", **dict.fromkeys(STRINGS, " '' ")}
_BLANK = re.compile(r"[\s\ufeff]*")  # files joined with cat keep their byte-order marks
_CLIENT_COMMAND = re.compile(r"(?:\\|\.[a-zA-Z])[^\n]*")
_TRIGGER = re.compile(r"CREATE (?:TEMP\w* )?TRIGGER\b")
_ATOMIC = re.compile(r"CREATE (?:OR REPLACE )?(?:FUNCTION|PROCEDURE) .*\bBEGIN ATOMIC\b(?! END$)")
_FROM_STDIN = re.compile(r"\\?COPY\s+[^(\s][^(']*?(?:\([^()]*\) ?)?\bFROM\s+STDIN\b", re.IGNORECASE)
_REST_OF_LINE = re.compile(r"[^\S\n]*+(?:--[^\n]*)?(?:\n|\Z)")
_END_OF_ROWS = re.compile(r"^\\\.[^\S\n]*$|\Z", re.MULTILINE)


def split(text: str, dialect: str) -> Iterator[Piece]:
    if (at := text.find("\0")) >= 0:  # drivers would cut the statement short there
        raise SqlError("the script holds a NUL character. Save it with the UTF-8 encoding.", at)
    at = 0
    while (at := _skip_blank(text, at, dialect)) < len(text):
        if command := _CLIENT_COMMAND.match(text, at):
            piece, at = Piece(at, command[0].rstrip(), ""), command.end()
        else:
            piece, at = _statement(text, at, dialect)
        if _FROM_STDIN.match(piece.outline or " ".join(piece.text.split())):
            if not (line := _REST_OF_LINE.match(text, at)):
                raise SqlError("the rows of COPY ... FROM STDIN start on the next line. Move this after them.", at)
            end = next(_END_OF_ROWS.finditer(text, line.end()))
            piece, at = piece._replace(data=text[line.end() : end.start()]), end.end()
        if piece.text:
            yield piece


def _skip_blank(text: str, at: int, dialect: str) -> int:
    while (blank := _BLANK.match(text, at)) and text.startswith(("--", "/*"), at := blank.end()):
        at = next(scan(text, dialect, at)).end
    return at


def _statement(text: str, start: int, dialect: str) -> tuple[Piece, int]:
    """Triggers, SQL routine bodies and rules hold semicolons of their own."""
    clauses: list[str] = []
    compound, rule, depth, end = False, False, 0, start
    for clause, end in _clauses(text, start, dialect):  # noqa: B007
        if not clauses:
            compound = bool((_TRIGGER if dialect == "sqlite" else _ATOMIC).match(clause))
            rule = clause.startswith(("CREATE RULE", "CREATE OR REPLACE RULE"))
        clauses.append(clause)
        if rule:
            depth += clause.count("(") - clause.count(")")
        if clause == "END" if compound else depth <= 0:
            break
    else:
        raise SqlError(f"this statement's body is never closed. Add {'END' if compound else ')'}.", start)
    return Piece(start, text[start:end].rstrip(), "; ".join(clauses)), min(end + 1, len(text))


def _clauses(text: str, at: int, dialect: str) -> Iterator[tuple[str, int]]:
    """The outline of what stands before each semicolon and before the end, and where it stops."""
    parts: list[str] = []
    for token in scan(text, dialect, at):
        parts.append(text[at : token.start])
        at = token.end
        if token.kind == "semicolon":
            yield _outline(parts), token.start
            parts.clear()
        elif token.kind == "backslash":
            raise SqlError("a client command cannot stand inside a statement. End the statement with ';'.", token.start)
        else:
            parts.append(_OUTLINES.get(token.kind, " _ "))
    yield _outline([*parts, text[at:]]), len(text)


def _outline(parts: list[str]) -> str:
    return " ".join("".join(parts).upper().split())
