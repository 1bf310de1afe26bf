"""SQL as nested phrases: dotted names joined, and brackets holding what is inside them."""

from itertools import groupby
from typing import Literal

from msgspec import Struct

from loadplan.sql.tokens import STRINGS, words

Name = tuple[str, ...]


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


def parse_phrases(sql: str, dialect: str) -> list[Phrase]:
    """Raises SqlError for an unclosed quote or comment. Unbalanced brackets are left for the database to report."""
    levels: list[list[Phrase]] = [[]]
    phrases = levels[0]
    for kind, text, _ in words(sql, dialect):
        if kind in ("word", "quoted"):
            part = text if kind == "word" else text[1:-1].replace(text[-1] * 2, text[-1])
            folded = part if kind == "quoted" and dialect == "postgresql" else part.lower()
            if len(phrases) > 1 and phrases[-1].key == "." and phrases[-2].kind == "name":
                phrases.pop()
                phrases[-1].key, phrases[-1].name = "", (*phrases[-1].name[-8:], folded)  # no table has more
            elif dialect == "mysql" and phrases and phrases[-1].key == "@":
                phrases[-1] = Phrase("name", "", (f"@{folded}",), part)
            else:
                phrases.append(Phrase("name", text.upper() if kind == "word" else "", (folded,), part))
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
        return self.peek(-1)

    def skip(self, *keys: str) -> set[str]:
        """Pass over any of these words, in any order, and say which were there."""
        seen = set()
        while self.peek().key in keys:
            seen.add(self.take().key)
        return seen

    def skip_past(self, key: str) -> None:
        while self and self.take().key != key:
            pass

    def follows(self, *keys: str) -> bool:
        """Pass over exactly these words, if they come next."""
        if found := all(self.peek(ahead).key == key for ahead, key in enumerate(keys)):
            self.at += len(keys)
        return found

    def name(self) -> Name:
        return self.take().name if self.peek().kind == "name" else ()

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
