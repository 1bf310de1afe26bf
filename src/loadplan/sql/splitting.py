"""Cuts a script into statements and client commands."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from loadplan.sql.tokens import STRINGS, SqlError, scan, unclosed


class Piece(NamedTuple):
    start: int
    text: str
    outline: str  # in capitals, without comments or what is quoted; "" for a client command
    data: str | None = None  # the rows that follow COPY ... FROM STDIN


_OUTLINES = {"comment": " ", "mark": " ", **dict.fromkeys(STRINGS, " '' ")}
_BLANK = re.compile(r"[\s\ufeff]*")  # files joined with cat keep their byte-order marks
_ODD_SPACE = re.compile(r"[^\S\x00-\x7f]|\u200b")
_TRIGGER = re.compile(r"CREATE (?:TEMP\w* )?TRIGGER\b")
_ATOMIC = re.compile(r"CREATE (?:OR REPLACE )?(?:FUNCTION|PROCEDURE) .*\bBEGIN ATOMIC\b(?! END$)")
_FROM_STDIN = re.compile(r"\\?COPY\s+[^(\s][^(']*?(?:\([^()]*\) ?)?\bFROM\s+STDIN\b", re.IGNORECASE)
_REST_OF_LINE = re.compile(r"[^\S\n]*+(?:--[^\n]*)?(?:\n|\Z)")
_END_OF_ROWS = re.compile(r"^\\\.[^\S\n]*$|\Z", re.MULTILINE)


class _Manner(NamedTuple):
    """How a database's own client cuts scripts."""

    command: str  # at the start of a statement
    whole: str = "(?!)"  # statements that keep their semicolons, and run on to the terminator
    terminator: str | None = None


_MANNERS = {
    "mysql": _Manner(
        r"(?:\\|(?:delimiter|source|quit|exit)\b)[^\n]*",
        r"(?:CREATE|ALTER) (?:OR REPLACE )?(?:DEFINER ?=.{0,200}? )?"
        r"(?:AGGREGATE )?(?:PROCEDURE|FUNCTION|TRIGGER|EVENT)\b"
        r"|(?:\w+ ?: ?)?(?:BEGIN (?!WORK$|TRANSACTION$)|(?:IF|CASE|LOOP|WHILE|REPEAT|FOR|DECLARE)\b)",
    ),
    "oracle": _Manner(
        r"(?:rem(?:ark)?|pro(?:mpt)?)\b[^\n]*|(?:@|(?:exec(?:ute)?|set(?!\s+(?:transaction|role|constraints?)\b)"
        r"|whenever|exit|quit|start|spool|show?|col(?:umn)?|[tb]title|timing|clear|break|compute|desc(?:ribe)?"
        r"|(?:un)?def(?:ine)?|var(?:iable)?|print|accept|pause|(?:dis)?conn(?:ect)?|host)\b)(?:[^\n]*-\r?\n)*[^\n]*",
        r"(?:DECLARE|BEGIN|WITH (?:FUNCTION|PROCEDURE))\b|<<|CREATE (?:OR REPLACE )?(?:AND \w+ )?(?:NOFORCE )?"
        r"(?:(?:NON)?EDITIONABLE )?(?:PROCEDURE|FUNCTION|PACKAGE|TRIGGER|TYPE|LIBRARY|JAVA)\b",
        r"^[^\S\n]*+/[^\S\n]*+$",
    ),
    # Variables last for one batch, so a batch is sent whole.
    "mssql": _Manner(r":[a-z][^\n]*", "", r"^[^\S\n]*+go[^\S\n]*+;?[^\S\n]*+(?:--.*)?$"),
    "generic": _Manner("(?!)"),
}
_PSQL = _Manner(r"(?:\\|\.[a-z])[^\n]*")
_BLOCK_WORDS = re.compile(r"(?<![\w.@$])(?:(END)\b(?: (?:CASE|(IF|LOOP|WHILE|REPEAT|FOR))\b)?|BEGIN\b|CASE\b)")


def split(text: str, dialect: str) -> Iterator[Piece]:
    if (at := text.find("\0")) >= 0:  # drivers would cut the statement short there
        raise SqlError("the script holds a NUL character. Save it with the UTF-8 encoding.", at)
    return _Splitter(text, dialect).pieces()


class _Splitter:
    def __init__(self, text: str, dialect: str) -> None:
        manner = _MANNERS.get(dialect, _PSQL)
        self.text, self.dialect = text, dialect
        self._command, self._whole = re.compile(manner.command, re.IGNORECASE), re.compile(manner.whole)
        self._end_at(manner.terminator)
        self._plain_until = 0  # no token starts before it, so the search for one need not be repeated

    def _end_at(self, terminator: str | None) -> None:
        self._terminator = re.compile(terminator, re.IGNORECASE | re.MULTILINE) if terminator else None
        self._next = -1, -1  # where it stands next: searching anew for each statement would take quadratic time

    def pieces(self) -> Iterator[Piece]:
        text, at = self.text, 0
        while (at := self._skip_blank(at)) < len(text):
            if command := self._command.match(text, at):
                piece, at = Piece(at, command[0].rstrip(), ""), command.end()
                if delimiter := re.fullmatch(r"(?i)delimiter\s+(['\"`]?)([^\s\\]+)\1(?:\s.*)?", piece.text):
                    self._end_at(None if delimiter[2] == ";" else re.escape(delimiter[2]))
                    continue
            else:
                piece, at = self._statement(at)
            if _FROM_STDIN.match(piece.outline or " ".join(piece.text.split())):
                if not (line := _REST_OF_LINE.match(text, at)):
                    raise SqlError("the rows of COPY ... FROM STDIN start on the next line. Move this after them.", at)
                end = next(_END_OF_ROWS.finditer(text, line.end()))
                piece, at = piece._replace(data=text[line.end() : end.start()]), end.end()
            if piece.text and (command or piece.outline):
                yield piece

    def _skip_blank(self, at: int) -> int:
        while blank := _BLANK.match(self.text, at):
            start, stop = self._next_terminator(at)
            if start <= (at := blank.end()) < len(self.text):
                at = stop
            elif (
                self.text.startswith(("--", "/*", "#"), at)
                and (token := next(scan(self.text, self.dialect, at, words=True))).kind == "comment"
            ):
                at = token.end
            else:
                break
        return at

    def _next_terminator(self, at: int) -> tuple[int, int]:
        if self._next[0] < at:
            found = self._terminator.search(self.text, at) if self._terminator else None
            self._next = found.span() if found else (len(self.text), len(self.text))
        return self._next

    def _statement(self, start: int) -> tuple[Piece, int]:
        """Triggers, routine bodies, blocks and rules hold semicolons of their own."""
        clauses: list[str] = []
        compound = rule = whole = False
        depth = 0
        for clause, end, after in self._clauses(start):  # noqa: B007
            if not clauses:
                compound = bool((_TRIGGER if self.dialect == "sqlite" else _ATOMIC).match(clause))
                rule = clause.startswith(("CREATE RULE", "CREATE OR REPLACE RULE"))
                whole = bool(self._whole.match(clause))
            clauses.append(clause)
            if whole and self._terminator:
                continue
            if whole:
                depth += sum(0 if other else -1 if ends else 1 for ends, other in _BLOCK_WORDS.findall(clause))
            elif rule:
                depth += clause.count("(") - clause.count(")")
            if clause == "END" if compound and not whole else depth <= 0:
                break
        else:
            if not (whole and self._terminator):
                mend = "Add END, or set a DELIMITER." if whole else "Add END." if compound else "Add )."
                raise SqlError(f"this statement's body is never closed. {mend}", start)
        return Piece(start, self.text[start:end].rstrip(), "; ".join(filter(None, clauses))), after

    def _clauses(self, at: int) -> Iterator[tuple[str, int, int]]:
        """The outline of what stands before each semicolon and the terminator, where it stops, and what is next."""
        text = self.text
        parts: list[str] = []
        end, after = self._next_terminator(at)
        for token in scan(text, self.dialect, max(at, self._plain_until), lenient=True):
            if token.start >= end:
                self._plain_until = token.start
                break
            parts.append(self._code(at, token.start))
            if (at := token.end) > end:
                end, after = self._next_terminator(at)
            if token.kind == "semicolon":
                yield _outline(parts), token.start, at
                parts.clear()
            elif token.kind == "unclosed":
                raise unclosed(token)
            elif token.kind == "backslash":
                mend = "End the statement with ';'."
                raise SqlError(f"a client command cannot stand inside a statement. {mend}", token.start)
            else:
                parts.append(_OUTLINES.get(token.kind, " _ "))
        else:
            self._plain_until = len(text)
        yield _outline([*parts, self._code(at, end)]), end, after

    def _code(self, start: int, end: int) -> str:
        """Joined by a pasted space, `where old` is an alias to these databases, and the statement takes every row."""
        code = self.text[start:end]
        if (
            not code.isascii()
            and self.dialect in ("postgresql", "sqlite", "mysql")
            and (odd := _ODD_SPACE.search(code))
        ):
            cause = f"the line holds a typographic space (U+{ord(odd[0]):04X}), which the database reads as a letter."
            raise SqlError(f"{cause} Type a plain one.", start + odd.start())
        return code


def _outline(parts: list[str]) -> str:
    return " ".join("".join(parts).upper().split())
