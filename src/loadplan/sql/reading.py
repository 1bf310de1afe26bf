"""Reads a script's statements, following the client commands of psql, SQL*Plus and others that real scripts hold."""

import re
from os.path import isfile, relpath
from pathlib import Path

from loadplan.model.documents import read_text
from loadplan.model.errors import Mistakes, Place
from loadplan.sql.placeholders import Hole, Template, fill, parse_template
from loadplan.sql.psql import Constants
from loadplan.sql.splitting import Piece, split
from loadplan.sql.statements import CopyData, Statement, classify, top_level
from loadplan.sql.tokens import SqlError, words

MAX_INCLUDE_DEPTH = 32
MAX_INCLUDES = 10_000
_INCLUDES = {"\\i", "\\include", "\\ir", "\\include_relative", ".read", "source", "\\.", ":r"}
_SQLPLUS_INCLUDES = {"@", "@@", "start"}
_ECHOES = {"\\echo", "\\qecho", "\\warn", ".print", "prompt", "pro"}
_QUIT = re.compile(r"\\q(?:uit)?|\.quit|\.exit|(?i:(?:exit|quit)(?: +(?:success|0|sql\.sqlcode|commit))* *;?)")
# These change only how a terminal client shows results, or ask for what we do anyway: stop at an error.
_WITHOUT_EFFECT = re.compile(
    r"\\(?:timing|pset|[xta]|d\w*\+?|l\+?|conninfo|(?:un)?restrict)(?!\w)"
    r"|\\(?:un)?set +(?:ON_ERROR_STOP|ECHO\w*|QUIET|VERBOSITY|SHOW_CONTEXT)\b|\\encoding +'?utf-?8"
    r"|\.(?:mode|headers?|timer|echo|bail|changes|width|nullvalue|max(?:rows|width)|tables|schema|timeout)\b"
    r"|(?:rem(?:ark)?|spool|show?|col(?:umn)?|[tb]title|timing|clear|break|compute|desc(?:ribe)?|undef(?:ine)?)\b"
    r"|set ++(?!auto(?:commit)? ++(?!off)|exitc)|whenever +\w+ +exit\b|:on +error +exit",
    re.IGNORECASE,
)


class ScriptReader:
    def __init__(self, folder: Path, dialect: str, mistakes: Mistakes) -> None:
        self.folder, self.dialect, self.mistakes = folder, dialect, mistakes
        self.statements: list[Statement] = []
        self.included: dict[str, str] = {}  # file to text
        self.repeated: set[str] = set()
        self.cut_short: set[str] = set()  # the files that quit before their end
        self.constants = Constants()
        self._open: list[Path] = []
        self._includes = 0
        self._has_quit = False
        self._folders: list[Template] = []  # of each \cd so far

    def read(self, text: str, start: Place) -> None:
        place, at = start, 0
        try:
            for piece in split(text, self.dialect):
                place, at = place.down(text.count("\n", at, piece.start)), piece.start
                if self._has_quit or (not piece.outline and _QUIT.fullmatch(piece.text)):
                    self._has_quit = self.dialect == "oracle"  # other clients leave only the included file
                    if text[at + len(piece.text) :].strip():
                        self.cut_short.add(start.file)
                    break
                try:
                    for each in self._with_constants(piece):
                        self._add(each, place) if each.outline else self._command(each, place)
                except SqlError as error:
                    self.mistakes.add(place.down(piece.text.count("\n", 0, error.offset)), str(error))
        except SqlError as error:
            self.mistakes.add(start.down(text.count("\n", 0, error.offset)), str(error))

    def _with_constants(self, piece: Piece) -> list[Piece]:
        # psql leaves \copy as it is, and \set reads its own arguments.
        if not self.constants or piece.text.lower().startswith(("\\copy", "\\set")):
            return [piece]
        text = self.constants.fill(piece.text)
        if not piece.outline or piece.data is not None or text == piece.text:
            return [piece._replace(text=text)]
        return list(split(text, self.dialect))

    def _add(self, piece: Piece, place: Place, copy: CopyData | None = None) -> None:
        if piece.data is not None:
            if self.dialect != "postgresql":
                raise SqlError("COPY FROM STDIN works only on PostgreSQL. Put the rows in a file and copy from that.")
            copy = copy or CopyData("from", "rows", [piece.data])
        elif not copy and self.dialect == "postgresql" and piece.outline.startswith("COPY"):
            copy = CopyData("to", "rows", []) if re.search(r"\bTO STDOUT\b", top_level(piece.outline)) else None
        template = parse_template(piece.text, self.dialect)
        action = classify(piece.outline, self.dialect)
        self.statements.append(Statement(place, piece.text, piece.outline, template, action, copy))

    def _command(self, piece: Piece, place: Place) -> None:
        line = piece.text
        word = re.split(r"[\s(;]|(?<=^@)(?!@)|(?<=^@@)", line, maxsplit=1)[0]
        name, argument = word.lower(), line[len(word) :].strip()
        if name in _INCLUDES:
            self._include(_path(argument), place, beside=name in ("\\ir", "\\include_relative"))
        elif name in _SQLPLUS_INCLUDES:
            if not re.fullmatch(r"('[^']*'|\"[^\"]*\"|[^\s;]++)[\s;]*+(?:--.*)?", argument):
                raise SqlError(f"{word} takes one file and no arguments here. Declare variables and write ${{name}}.")
            path = _path(argument)
            self._include(path if Path(path).suffix else f"{path}.sql", place, beside=name == "@@")
        elif name in ("exec", "execute"):
            call = re.sub(r"(?<!-)-(?=\r?\n)", "", argument)  # a hyphen continues the line
            last = max((token.end for token in words(call, self.dialect) if token.text != ";"), default=0)
            self._add(next(split(f"BEGIN {call[:last]}; END;", self.dialect)), place)
        elif name in _ECHOES:
            self.statements.append(Statement(place, line, "", fill(_unquoted(argument), 0, "text"), "echo"))
        elif name == "\\copy":
            self._copy(f"COPY {argument.rstrip('; ')}", place, piece.data)
        elif name == "\\cd" and self.dialect == "postgresql":
            self._folders = [*self._folders, fill(_path(argument), 0, "text")]
            if len(self._folders) > MAX_INCLUDE_DEPTH:
                self._folders = []
                raise SqlError(
                    f"a script can change its folder at most {MAX_INCLUDE_DEPTH} times. Name the files' paths."
                )
        elif _WITHOUT_EFFECT.match(line):
            return
        elif name == "\\set" and self.dialect == "postgresql":
            self.constants.set(argument)
        elif name == "\\unset" and self.dialect == "postgresql":
            self.constants[argument] = None
        else:
            mends = {
                "\\set": "Declare a variable and write ${name}.",
                "\\c": "Name the database in a '-- loadplan: {connection: NAME}' comment.",
                "\\connect": "Name the database in a '-- loadplan: {connection: NAME}' comment.",
                ".open": "Name the database in a '-- loadplan: {connection: NAME}' comment.",
                **dict.fromkeys(
                    ("conn", "connect"), "Name the database in a '-- loadplan: {connection: NAME}' comment."
                ),
                **dict.fromkeys(("def", "define", "accept", ":setvar"), "Declare a variable and write ${name}."),
                "whenever": "A script always stops at an error. Catch it in a PL/SQL block.",
                "set": "To commit each statement, add '-- loadplan: {transaction: false}'.",
                "delimiter": "It needs the new delimiter after it, without a backslash.",
            }
            mend = mends.get(name, "Write it as SQL, or call the client from a shell step.")
            raise SqlError(f"the client command {word} is not supported. {mend}")

    def _include(self, name: str, place: Place, beside: bool) -> None:
        # Clients look in the folder they were started in, which is the script's own or one above it.
        own = (self.folder / place.file).parent
        folders = [own] if beside else [own, *(above for above in own.parents if above.is_relative_to(self.folder))]
        if self._folders and not beside:
            if any(len(folder) > 1 for folder in self._folders):
                raise SqlError("after a \\cd to a variable, the file cannot be known before the run. Use \\ir.")
            folders = [self.folder.joinpath(*(str(folder[0]) for folder in self._folders))]
        path = next((path for folder in (*folders, self.folder) if isfile(path := folder / name)), None)  # noqa: PTH113
        if path is None:
            raise SqlError(f"cannot find {name} to include, beside this script or in a folder above it.")
        file, path = relpath(path, self.folder), path.resolve()
        self._includes += 1
        if path in self._open:
            raise SqlError(f"{name} includes itself. Remove this line.")
        if len(self._open) >= MAX_INCLUDE_DEPTH or self._includes > MAX_INCLUDES:
            raise SqlError(f"too many includes: the limits are {MAX_INCLUDE_DEPTH} deep and {MAX_INCLUDES:,} in all.")
        if (text := read_text(path, file, self.mistakes)) is not None:
            if file in self.included:
                self.repeated.add(file)
            self.included[file] = text
            self._open.append(path)
            self.read(text, Place(file))
            self._open.pop()

    def _copy(self, text: str, place: Place, data: str | None) -> None:
        """psql's \\copy is a COPY whose file is on the client. Where the database is embedded, every file is."""
        copy = None
        if self.dialect == "postgresql" and data is None:
            depth = 0
            for token in words(text, self.dialect):
                depth += (token.text == "(") - (token.text == ")")
                if not depth and token.text.upper() in ("FROM", "TO"):
                    text, copy = _client_side(text, token.start, self._folders)
                    break
        self._add(next(split(text, self.dialect))._replace(data=data), place, copy)


def _client_side(text: str, start: int, folders: list[Template]) -> tuple[str, CopyData]:
    match = re.match(r"(from|to)\s*(program\b\s*)?('(?:[^']++|'')*+'|[^\s;]+)", text[start:], re.IGNORECASE)
    if not match or match[3].lower() in ("stdin", "pstdin"):
        raise SqlError("\\copy needs a file, a program, or stdin with the rows on the lines below.")
    if match[1].lower() == "to" and match[3].lower() in ("stdout", "pstdout"):
        return f"{text[:start]}TO STDOUT{text[start + match.end() :]}", CopyData("to", "rows", [])
    target = fill(_unquoted(match[3]), 0, "text")
    if match[2] and any(isinstance(part, Hole) for part in target):
        raise SqlError("a value inside a PROGRAM could become a command. Variables are in its environment: use $name.")
    loads = match[1].lower() == "from"
    copy = CopyData("from" if loads else "to", "program" if match[2] else "file", target, folders)
    return f"{text[:start]}{'FROM STDIN' if loads else 'TO STDOUT'}{text[start + match.end() :]}", copy


def _path(argument: str) -> str:
    """A client command's first argument."""
    if variable := re.match(r":['\"]?(\w+)", argument):
        raise SqlError(
            f"no \\set gives :{variable[1]} a value. Declare it as a variable, and write ${{{variable[1]}}}."
        )
    if not (first := re.match(r"'(?:[^']++|'')*+'|\"[^\"]*+\"|[^\s;]+", argument)):
        raise SqlError("this command needs a path after it.")
    return _unquoted(first[0])


def _unquoted(argument: str) -> str:
    if len(argument) > 1 and argument[0] == argument[-1] and argument[0] in "'\"":
        return argument[1:-1].replace(argument[0] * 2, argument[0])
    return argument
