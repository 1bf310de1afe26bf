"""Finds where strings, comments and placeholders begin and end, which is all that splitting and rendering need."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple


class Token(NamedTuple):
    kind: str
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class SqlError(ValueError):
    """A mistake at an offset of the text being read."""

    def __init__(self, message: str, offset: int = 0) -> None:
        super().__init__(message)
        self.offset = offset


STRINGS = frozenset({"string", "escaped_string", "dollar_string", "bracketed_string"})

_COMMON = {
    "comment": r"--[^\n\r]*",
    "string": r"'(?:[^']++|'')*+'",
    "quoted": r'"(?:[^"]++|"")*+"',
    # $${1,2}$$ and $${a}$$ are dollar-quoted arrays, not escaped placeholders.
    "placeholder": r"\$\{ *[^\W\d][^}\n'\"]{0,200}+\}|\$\$\{ *[^\W\d][\w.]*+(?::%[^}\n]{0,200}+)? *\}(?!\$\$)",
    "semicolon": ";",
}
_ESCAPED = r"'(?:[^'\\]++|\\.|'')*+'"
_POSTGRESQL = {
    # A string on the next line continues it, escapes and all.
    "escaped_string": rf"(?<=[eE])(?<![\w$]\w){_ESCAPED}(?:[ \t]*+\n\s*+{_ESCAPED})*+",
    **_COMMON,
    "nested_comment": r"/\*",
    "dollar_string": r"(?<![\w$])(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag)",
    "backslash": r"\\",
    "unclosed": r"['\"]|(?<![\w$])\$(?:[^\W\d]\w*)?\$",
}
_SQLITE = {
    **_COMMON,
    "comment": r"--[^\n]*|/\*.*?\*/",
    "quoted": _COMMON["quoted"] + r"|`(?:[^`]++|``)*+`|\[[^\]]*\]",
    "backslash": r"\\",
    "unclosed": r"['\"`\[]|/\*",
}
_MYSQL = {
    "placeholder": _COMMON["placeholder"],
    "semicolon": ";",
    # What stands between these is code, unless the server is older than the number. Dumps open with a client command.
    "mark": r"/\*M?!\d*+(?!\\)|\*/(?!\*)",
    "comment": r"(?:--(?![^\x00-\x20\x7f])|#)[^\n]*|/\*.*?\*/",
    "escaped_string": _ESCAPED,
    "double": r'"(?:[^"\\]++|\\.|"")*+"',  # a string, or with ANSI_QUOTES a name
    "quoted": r"`(?:[^`]++|``)*+`",
    "backslash": r"\\(?!N)",
    "unclosed": r"['\"`]|/\*",
}
_STANDARD = {**_COMMON, "comment": r"--[^\n]*|/\*.*?\*/", "unclosed": r"['\"]|/\*"}
_AFTER_Q = r"(?<=[qQ])(?<![\w$#]\w)|(?<=[nN][qQ])(?<![\w$#]\w\w)"
_ORACLE = {
    "bracketed_string": f"(?:{_AFTER_Q})"
    r"'(?:\[.*?\]|\{.*?\}|\(.*?\)|<.*?>|(?P<edge>[^\s\[{(<]).*?(?P=edge))'",
    **_STANDARD,
    "string": f"(?!{_AFTER_Q}){_COMMON['string']}",
}
_MSSQL = {
    **_STANDARD,
    "comment": _COMMON["comment"],
    "nested_comment": r"/\*",
    "quoted": _COMMON["quoted"] + r"|\[(?:[^\]]++|\]\])*+\]",
    "unclosed": r"['\"\[]",
}
_SYNTAX = {
    "postgresql": _POSTGRESQL,
    "duckdb": _POSTGRESQL,
    "sqlite": _SQLITE,
    "mysql": _MYSQL,
    "oracle": _ORACLE,
    "mssql": _MSSQL,
    # Standard SQL, and two common kinds of quoting that have no other meaning anywhere.
    "generic": {
        "dollar_string": _POSTGRESQL["dollar_string"].replace(r"(?<![\w$])", r"(?<![\w$])(?!\$\$\{[^\W\d])"),
        **_STANDARD,
        "quoted": _COMMON["quoted"] + r"|`[^`]*`",
    },
}
_WORDS = {"word": r"\w+(?:\$(?!\$?\{)\w*)*", "symbol": r"\S"}
_COMMENT_MARKS = re.compile(r"/\*|\*/")


@cache
def _pattern(dialect: str, words: bool) -> re.Pattern[str]:
    rules = _SYNTAX[dialect] | _WORDS if words else _SYNTAX[dialect]
    choices = "|".join(f"(?P<{kind}>{rule})" for kind, rule in rules.items())
    return re.compile(choices if words else rf"(?=[-/'\"`\[$;\\#*])(?:{choices})", re.DOTALL)


def scan(text: str, dialect: str, start: int = 0, *, words: bool = False, lenient: bool = False) -> Iterator[Token]:
    """The tokens from `start` on. Plain words and symbols are left out unless asked for, which is much faster.

    If `lenient`, an unclosed quote is a token: it may stand in a client command beyond the caller's statement.
    """
    search = _pattern(dialect, words).search
    while match := search(text, start):
        kind, begin, start = match.lastgroup or "", match.start(), match.end()
        if kind == "nested_comment":
            kind, start = "comment", _end_of_comment(text, begin)
        elif kind == "unclosed" and not lenient:
            raise unclosed(Token(kind, match[0], begin))
        yield Token(kind, text[begin:start], begin)


def unclosed(token: Token) -> SqlError:
    return SqlError(f"the {token.text} that opens here is never closed. Close it.", token.start)


def words(text: str, dialect: str) -> Iterator[Token]:
    """Every token but the comments."""
    return (token for token in scan(text, dialect, words=True) if token.kind not in ("comment", "mark"))


def dollar_tag(token: Token) -> str:
    return token.text[: token.text.index("$", 1) + 1]


def _end_of_comment(text: str, start: int) -> int:
    depth = 0
    for mark in _COMMENT_MARKS.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    raise SqlError("the /* that opens here is never closed. Comments nest in this database: each /* needs a */.", start)
