"""Reads a script's statements, following the client commands of psql, DuckDB and SQLite that real scripts hold."""

import re
from pathlib import Path

from loadplan.model.documents import read_text
from loadplan.model.errors import Mistakes, Place
from loadplan.sql.placeholders import Hole, fill, parse_template
from loadplan.sql.splitting import Piece, split
from loadplan.sql.statements import CopyData, Statement, classify
from loadplan.sql.tokens import SqlError, words

MAX_INCLUDE_DEPTH = 32
MAX_INCLUDES = 10_000
_INCLUDES = {"\\i", "\\include", "\\ir", "\\include_relative", ".read"}
_ECHOES = {"\\echo", "\\qecho", "\\warn", ".print"}
# These change only how a terminal client shows results, or ask for what we do anyway: stop at an error.
_WITHOUT_EFFECT = re.compile(
    r"\\(?:timing|pset|[xta]|d\w*\+?|l\+?|conninfo|(?:un)?restrict)(?!\w)"
    r"|\\(?:un)?set +(?:ON_ERROR_STOP|ECHO\w*|QUIET|VERBOSITY|SHOW_CONTEXT)\b|\\encoding +'?utf-?8"
    r"|\.(?:mode|headers?|timer|echo|bail|changes|width|nullvalue|max(?:rows|width)|tables|schema|timeout)\b",
    re.IGNORECASE,
)


class ScriptReader:
    def __init__(self, folder: Path, dialect: str, mistakes: Mistakes) -> None:
        self.folder, self.dialect, self.mistakes = folder, dialect, mistakes
        self.statements: list[Statement] = []
        self.included: dict[str, str] = {}  # file to text
        self._open: list[Path] = []
        self._includes = 0

    def read(self, text: str, start: Place) -> None:
        place, at = start, 0
        try:
            for piece in split(text, self.dialect):
                place, at = place.down(text.count("\n", at, piece.start)), piece.start
                if piece.text in ("\\q", "\\quit", ".quit", ".exit"):
                    break
                try:
                    self._add(piece, place) if piece.outline else self._command(piece.text, place)
                except SqlError as error:
                    self.mistakes.add(place.down(piece.text.count("\n", 0, error.offset)), str(error))
        except SqlError as error:
            self.mistakes.add(start.down(text.count("\n", 0, error.offset)), str(error))

    def _add(self, piece: Piece, place: Place, copy: CopyData | None = None) -> None:
        if piece.data is not None:
            if self.dialect != "postgresql":
                raise SqlError("COPY FROM STDIN works only on PostgreSQL. Put the rows in a file and copy from that.")
            copy = copy or CopyData("from", "rows", [piece.data])
        template = parse_template(piece.text, self.dialect)
        action = classify(piece.outline, self.dialect)
        self.statements.append(Statement(place, piece.text, piece.outline, template, action, copy))

    def _command(self, line: str, place: Place) -> None:
        word = re.split(r"[\s(]", line, maxsplit=1)[0]
        name, argument = word.lower(), line[len(word) :].strip()
        if name in _INCLUDES:
            self._include(_unquoted(argument.rstrip("; ")), place, beside=name in ("\\ir", "\\include_relative"))
        elif name in _ECHOES:
            self.statements.append(Statement(place, line, "", fill(_unquoted(argument), 0, "text"), "echo"))
        elif name == "\\copy":
            self._copy(f"COPY {argument.rstrip('; ')}", place)
        elif not _WITHOUT_EFFECT.match(line):
            mends = {
                "\\set": "Declare a variable and write ${name}.",
                "\\c": "Name the database in a '-- loadplan: {connection: NAME}' comment.",
                "\\connect": "Name the database in a '-- loadplan: {connection: NAME}' comment.",
                ".open": "Name the database in a '-- loadplan: {connection: NAME}' comment.",
            }
            mend = mends.get(name, "Write it as SQL, or call the client from a shell step.")
            raise SqlError(f"the client command {word} is not supported. {mend}")

    def _include(self, name: str, place: Place, beside: bool) -> None:
        # Clients look in the folder they were started in, which is the script's own or one above it.
        own = (self.folder / place.file).parent
        folders = [own] if beside else [own, *(above for above in own.parents if above.is_relative_to(self.folder))]
        path = next((path for folder in (*folders, self.folder) if (path := folder / name).is_file()), None)
        if path is None:
            raise SqlError(f"cannot find {name} to include, beside this script or in a folder above it.")
        path = path.resolve()
        self._includes += 1
        if path in self._open:
            raise SqlError(f"{name} includes itself. Remove this line.")
        if len(self._open) >= MAX_INCLUDE_DEPTH or self._includes > MAX_INCLUDES:
            raise SqlError(f"too many includes: the limits are {MAX_INCLUDE_DEPTH} deep and {MAX_INCLUDES:,} in all.")
        file = str(path.relative_to(self.folder) if path.is_relative_to(self.folder) else path)
        if (text := read_text(path, file, self.mistakes)) is not None:
            self.included[file] = text
            self._open.append(path)
            self.read(text, Place(file))
            self._open.pop()

    def _copy(self, text: str, place: Place) -> None:
        """psql's \\copy is a COPY whose file is on the client. Where the database is embedded, every file is."""
        copy = None
        if self.dialect == "postgresql":
            depth = 0
            for token in words(text, self.dialect):
                depth += (token.text == "(") - (token.text == ")")
                if not depth and token.text.upper() in ("FROM", "TO"):
                    text, copy = _client_side(text, token.start)
                    break
        self._add(next(split(text, self.dialect))._replace(data=None), place, copy)


def _client_side(text: str, start: int) -> tuple[str, CopyData]:
    match = re.match(r"(from|to)\s*(program\s*)?('(?:[^']|'')*'|\S+)", text[start:], re.IGNORECASE)
    if not match or match[3].lower() in ("stdin", "pstdin"):
        raise SqlError("\\copy needs a file or a program. For rows in the script, write COPY ... FROM STDIN;")
    target = fill(_unquoted(match[3]), 0, "text")
    if match[2] and any(isinstance(part, Hole) for part in target):
        raise SqlError("a value inside a PROGRAM could become a command. Variables are in its environment: use $name.")
    loads = match[1].lower() == "from"
    copy = CopyData("from" if loads else "to", "program" if match[2] else "file", target)
    return f"{text[:start]}{'FROM STDIN' if loads else 'TO STDOUT'}{text[start + match.end() :]}", copy


def _unquoted(argument: str) -> str:
    if len(argument) > 1 and argument[0] == argument[-1] and argument[0] in "'\"":
        return argument[1:-1].replace(argument[0] * 2, argument[0])
    return argument
