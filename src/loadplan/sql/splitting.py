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


_BLANK = re.compile(r"\s*")
_CLIENT_COMMAND = re.compile(r"(?:\\|\.[a-zA-Z])[^\n]*")
_COMPOUND = re.compile(r"CREATE (?:TEMP\w* )?TRIGGER .* BEGIN\b|CREATE .*\bBEGIN ATOMIC\b")
_FROM_STDIN = re.compile(r"COPY .*\bFROM STDIN\b")
_DATA = re.compile(r"[^\n]*\n?(.*?)(?:^\\\.[ \t]*$|\Z)", re.DOTALL | re.MULTILINE)


def split(text: str, dialect: str) -> Iterator[Piece]:
    at = 0
    while (at := _skip_blank(text, at, dialect)) < len(text):
        if command := _CLIENT_COMMAND.match(text, at):
            piece, at = Piece(at, command[0].rstrip(), ""), command.end()
        else:
            piece, at = _statement(text, at, dialect)
        if _FROM_STDIN.match(piece.outline) and (data := _DATA.match(text, at)):
            piece, at = piece._replace(data=data[1]), data.end()
        if piece.text:
            yield piece


def _skip_blank(text: str, at: int, dialect: str) -> int:
    while (blank := _BLANK.match(text, at)) and text.startswith(("--", "/*"), at := blank.end()):
        at = next(scan(text, dialect, at)).end
    return at


def _statement(text: str, start: int, dialect: str) -> tuple[Piece, int]:
    parts: list[str] = []
    at = start
    for token in scan(text, dialect, start):
        parts.append(text[at : token.start])
        at = token.end
        if token.kind == "semicolon":
            parts = [outline := _outline(parts)]
            if _is_complete(outline):
                return Piece(start, text[start : token.start].rstrip(), outline), at
            parts.append(";")
        elif token.kind == "backslash":
            raise SqlError("a client command cannot stand inside a statement. End the statement with ';'.", token.start)
        else:
            parts.append(" " if token.kind == "comment" else " '' " if token.kind in STRINGS else " _ ")
    parts.append(text[at:])
    return Piece(start, text[start:].rstrip(), _outline(parts)), len(text)


def _outline(parts: list[str]) -> str:
    return " ".join("".join(parts).upper().split())


def _is_complete(outline: str) -> bool:
    """Triggers, SQL routine bodies and rules hold semicolons of their own."""
    if _COMPOUND.match(outline):
        return outline.endswith(("; END", ";END", "ATOMIC END"))
    return not (
        outline.startswith(("CREATE RULE", "CREATE OR REPLACE RULE")) and outline.count("(") > outline.count(")")
    )
