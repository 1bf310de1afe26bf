"""SQLite casts the text 12A to 12, and other text to 0. In a mapping such a cast fails, as on other databases."""

import re

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import Port
from loadplan.databases.sqlite import SqliteClient
from loadplan.scenarios.files import FILE, LINE
from loadplan.scenarios.files.columns import shown
from loadplan.scenarios.mappings.column_names import outside_subqueries
from loadplan.scenarios.mappings.sources import origin
from loadplan.sql.placeholders import literal
from loadplan.sql.tokens import words

_FUNCTION = "_loadplan_cast_input"
_WHOLE = re.compile(r"\s*([+-]?)0*(\d{1,19})(\.0*)?\s*", re.ASCII)
_NUMBER = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*", re.ASCII)
_KEEPS_TEXT = re.compile("char|clob|text|blob")


def _is_number(text: str, type_: str) -> bool:
    if "int" not in type_:
        return bool(_NUMBER.fullmatch(text))
    return bool((match := _WHOLE.fullmatch(text)) and -(2**63) <= int(match[1] + match[2]) < 2**63)


class NumberCasts:
    """The values are seen as the expression runs, so a cast that a `case` keeps from a value does not fail."""

    def __init__(self, port: Port) -> None:
        self._client = port.client
        self._problem: str | None = None

    def watched(self, sql: str) -> str:
        """The same expression. Call `check` once it has run."""
        if not isinstance(self._client, SqliteClient):
            return sql
        tokens = list(words(sql, "sqlite"))
        outer, additions = outside_subqueries(tokens), []
        opened: list[int] = []
        for at, token in enumerate(tokens):
            if token.text == "(":
                opened.append(at)
            elif token.text == ")" and opened:
                opened.pop()
            elif token.text.lower() == "as" and token in outer and opened:
                type_ = re.split(r"[()]", sql[token.end :])[0].strip().lower()
                if tokens[opened[-1] - 1].text.lower() == "cast" and not _KEEPS_TEXT.search(type_):
                    additions.append((tokens[opened[-1]].end, f"{_FUNCTION}("))
                    additions.append((token.start, f", {literal(type_, 'sqlite')}, {FILE}, {LINE}) "))
        if additions:
            self._client.driver.create_function(_FUNCTION, 4, self._see)
        for place, text in sorted(additions, reverse=True):
            sql = sql[:place] + text + sql[place:]
        return sql

    def check(self) -> None:
        if self._problem:
            raise DatabaseError(self._problem)

    def _see(
        self, value: str | float | bytes | None, type_: str, file: str | None, line: int
    ) -> str | float | bytes | None:
        if isinstance(value, str) and not self._problem and not _is_number(value, type_):
            self._problem = (
                f"{origin(file, line)}: SQLite would cast {shown(value)} as {type_} to a number that it does not "
                "spell. Nothing was loaded. Correct the value, or keep it from the cast with nullif or case. "
                "For a date or a boolean, state the type under types instead."
            )
        return value
