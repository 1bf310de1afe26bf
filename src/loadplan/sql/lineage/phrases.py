"""SQL as nested phrases: dotted names joined, and brackets holding what is inside them."""

from itertools import groupby
from string import ascii_lowercase, ascii_uppercase
from typing import Literal

from msgspec import Struct

from loadplan.sql.tokens import STRINGS, SqlError, words

Name = tuple[str, ...]
_ASCII_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)
_POSTGRESQL_BYTES = 63
_LONGEST = 1000  # of a name, on any database


class Phrase(Struct, gc=False):
    kind: Literal["name", "string", "group", "symbol"]
    key: str = ""  # a lone unquoted word in capitals, or a symbol
    name: Name = ()  # folded as the database folds it
    text: str = ""  # a string's content
    inner: "list[Phrase]" = []
    span: range = range(0)  # where the uses that were found in it stand


NOTHING = Phrase("symbol")
STARTS_QUERY = {"SELECT", "WITH", "VALUES", "FROM", "TABLE", "PIVOT", "UNPIVOT", "SUMMARIZE", "DESCRIBE"}


def is_query(phrases: list[Phrase]) -> bool:
    if len(phrases) > 1 and phrases[1].key in ("UNION", "EXCEPT", "INTERSECT"):
        return True
    return bool(phrases) and phrases[0].key in STARTS_QUERY


def split(phrases: list[Phrase], separator: str = ",") -> list[list[Phrase]]:
    parts = groupby(phrases, lambda phrase: phrase.key == separator)
    return [list(part) for is_separator, part in parts if not is_separator]


def fold(name: str, dialect: str, is_quoted: bool = False) -> str:
    """PostgreSQL folds only ASCII, and cuts a name to 63 bytes. Elsewhere names that differ in case count as one."""
    if dialect != "postgresql":
        return name.lower()
    if not is_quoted:
        name = name.lower() if name.isascii() else name.translate(_ASCII_LOWER)
    if (len(name) <= _POSTGRESQL_BYTES and name.isascii()) or "${" in name:
        return name
    return name.encode(errors="replace")[:_POSTGRESQL_BYTES].decode(errors="ignore")


def parse_phrases(sql: str, dialect: str) -> list[Phrase]:
    """Raises SqlError for an unclosed quote or comment. Unbalanced brackets are left for the database to report."""
    levels: list[list[Phrase]] = [[]]
    phrases = levels[0]
    word_end = -1
    for kind, text, start in words(sql, dialect):
        if kind in ("word", "quoted") or (kind == "symbol" and not text.isascii()):
            part = text[1:-1].replace(text[-1] * 2, text[-1]) if kind == "quoted" else text
            if start == word_end and kind != "quoted":  # any character outside ASCII is a letter
                last = phrases[-1]
                last.key, last.name = "", (*last.name[:-1], fold(last.name[-1][:_LONGEST] + part, dialect))
                word_end = start + len(text)
                continue
            folded, word_end = fold(part, dialect, kind == "quoted"), -1 if kind == "quoted" else start + len(text)
            if len(phrases) > 1 and phrases[-1].key == "." and phrases[-2].kind == "name":
                phrases.pop()
                phrases[-1].key, phrases[-1].name = "", (*phrases[-1].name[-8:], folded)  # no table has more
            elif phrases and phrases[-1].key == "@" and dialect == "mysql":
                phrases[-1] = Phrase("name", "", (f"@{folded}",), part)
            elif kind == "quoted" and sql[start - 2 : start] in ("U&", "u&"):
                raise SqlError("a name is written with Unicode escapes", start)
            else:
                phrases.append(Phrase("name", "" if kind == "quoted" else text.upper(), (folded,), part))
        elif kind in STRINGS or kind == "double":
            if kind == "escaped_string" and dialect != "mysql":
                phrases.pop()  # its E
            mark = text.index("$", 1) + 1 if kind == "dollar_string" else 1
            phrases.append(Phrase("string", text=text[mark:-mark] if mark > 1 else text[1:-1].replace("''", "'")))
        elif text in ("(", "["):
            phrases.append(Phrase("group"))
            levels.append(phrases := phrases[-1].inner)
        elif text in (")", "]") and len(levels) > 1:
            levels.pop()
            phrases = levels[-1]
        else:
            phrases.append(Phrase("symbol", text))
    return levels[0]


class Cursor:
    """A place in a list of phrases. Past the end there is NOTHING."""

    def __init__(self, phrases: list[Phrase]) -> None:
        self.phrases, self.at = phrases, 0

    def __bool__(self) -> bool:
        return self.at < len(self.phrases)

    def peek(self, ahead: int = 0) -> Phrase:
        at = self.at + ahead
        return self.phrases[at] if 0 <= at < len(self.phrases) else NOTHING

    def take(self) -> Phrase:
        self.at += 1
        return self.phrases[self.at - 1] if self.at <= len(self.phrases) else NOTHING

    def skip(self, *keys: str) -> set[str]:
        """Pass over any of these words, in any order, and say which were there."""
        seen = set()
        while self.peek().key in keys:
            seen.add(self.take().key)
        return seen

    def until(self, key: str) -> list[Phrase]:
        """Pass over the word and return what stood before it. Without the word, that is the rest of the statement."""
        start = self.at
        while self and self.peek().key not in (key, ";"):
            self.at += 1
        before = self.phrases[start : self.at]
        self.follows(key)
        return before

    def follows(self, *keys: str) -> bool:
        """Pass over exactly these words, if they come next."""
        for ahead, key in enumerate(keys):
            if self.peek(ahead).key != key:
                return False
        self.at += len(keys)
        return True

    def name(self) -> Name:
        """Some databases take a string for a name."""
        if self.peek().kind == "string":
            return (self.take().text.lower(),)
        return self.take().name if self.peek().kind == "name" else ()

    def new_name(self, old: Name, qualified: bool = False) -> Name:
        """After RENAME TO or SET SCHEMA. Unless it is `qualified`, a renamed thing stays in its schema."""
        if self.follows("SET", "SCHEMA"):
            return (*self.name(), *old[-1:])
        if self.follows("RENAME", "TO") or self.follows("RENAME", "AS"):
            return self.name() if qualified else (*old[:-1], *self.name()[-1:])
        return self.name() if len(self.phrases) == 2 and self.follows("RENAME") else ()

    def names(self) -> list[Name]:
        """A list with commas, such as TRUNCATE takes."""
        names = []
        while True:
            self.skip("ONLY")
            names.append(self.name())
            self.at += self.peek().kind == "group" or self.peek().key == "*"
            if not self.follows(","):
                return [name for name in names if name]

    def clause(self) -> list[Phrase]:
        """What is left of the statement, without moving."""
        end = self.at
        while end < len(self.phrases) and self.phrases[end].key != ";":
            end += 1
        return self.phrases[self.at : end]

    def rest(self) -> list[Phrase]:
        """What is left of the statement."""
        rest = self.clause()
        self.at += len(rest)
        return rest

    def remainder(self) -> list[Phrase]:
        """All that is left, also beyond a semicolon."""
        remainder, self.at = self.phrases[self.at :], len(self.phrases)
        return remainder
