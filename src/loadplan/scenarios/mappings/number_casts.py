"""SQLite and MySQL cast the text 12A to 12, and other text to 0. In a mapping such a cast fails, as elsewhere.

SQLite's date functions give null for text that they cannot read. In a mapping that makes the row bad.
"""

import re
from collections.abc import Iterator, Mapping
from functools import partial

from loadplan.databases.bulk.base import Column, Port
from loadplan.databases.sqlite import SqliteClient
from loadplan.scenarios.files import FILE, LINE, PROBLEM
from loadplan.scenarios.files.columns import shown
from loadplan.scenarios.mappings.column_names import column_tokens, outside_subqueries
from loadplan.scenarios.mappings.expression_parts import inserted
from loadplan.scenarios.mappings.sources import origin
from loadplan.sql.placeholders import literal
from loadplan.sql.tokens import words

_FUNCTION = "_loadplan_cast_input"
_DATE_FUNCTIONS = {"date", "time", "datetime", "julianday", "unixepoch", "strftime"}
_WHOLE = re.compile(r"\s*([+-]?)0*(\d{1,19})(\.0*)?\s*", re.ASCII)
_NUMBER = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*", re.ASCII)
_KEEPS_TEXT = re.compile("char|clob|text|blob")
_BEFORE_NUMBER = re.compile(r"(?i)([-+*/%]|\b(cast|convert|coalesce|ifnull|nullif|round|abs)\s*\()\s*$")
_AFTER_NUMBER = re.compile(r"\s*[-+*/%]")


def _is_number(text: str, type_: str) -> bool:
    if "int" not in type_:
        return bool(_NUMBER.fullmatch(text))
    return bool((match := _WHOLE.fullmatch(text)) and -(2**63) <= int(match[1] + match[2]) < 2**63)


def _casts(sql: str, dialect: str) -> Iterator[tuple[int, int, str]]:
    """Where the value of each cast outside subqueries starts and ends, and its type."""
    tokens = list(words(sql, dialect))
    outer, opened = outside_subqueries(tokens), list[int]()
    for at, token in enumerate(tokens):
        if token.text == "(":
            opened.append(at)
        elif token.text == ")" and opened:
            opened.pop()
        elif token in outer and opened:
            call = tokens[opened[-1] - 1].text.lower()
            if (call, token.text.lower()) in (("cast", "as"), ("convert", ",")):
                yield tokens[opened[-1]].end, token.start, re.split(r"[()]", sql[token.end :])[0].strip().lower()


def with_mysql_warnings(sql: str, columns: Mapping[str, Column], dialect: str) -> str:
    """A warning fails the step. MySQL gives one when it cuts a function's text to a double.

    It gives none for a TEXT column, or for a cast to a decimal.
    """
    if dialect != "mysql":
        return sql
    texts = [name for name, each in columns.items() if re.match(r"\w*text\b", each.type) and not each.constrained_type]
    outer = outside_subqueries(words(sql, dialect))
    for token in reversed(column_tokens(sql, texts, dialect)):
        before, after = sql[: token.start], sql[token.end :]
        # Only there, since elsewhere a name such as day may be a keyword.
        is_number = _BEFORE_NUMBER.search(before) or (before.rstrip()[-1:] in "(," and _AFTER_NUMBER.match(after))
        if is_number and token in outer and not after.lstrip().startswith("->"):
            sql = f"{before}concat({token.text}){after}"
    additions = []
    for start, end, type_ in _casts(sql, dialect):
        if type_.startswith("dec") and column_tokens(value := sql[start:end], columns, dialect):
            additions += [(start, f"if(({value}) + 0e0 > 1e308, null, "), (end, ") ")]
    return inserted(sql, additions)


def with_checked_casts(sql: str, port: Port) -> str:
    """The values are seen as the expression runs, so a cast that a `case` keeps from a value does not fail."""
    if not isinstance(port.client, SqliteClient):
        return sql
    additions = []
    for start, end, type_ in _casts(sql, "sqlite"):
        if not _KEEPS_TEXT.search(type_):
            additions += [(start, f"{_FUNCTION}("), (end, f", {literal(type_, 'sqlite')}, {FILE}, {LINE}) ")]
    if additions:
        port.client.driver.create_function(_FUNCTION, 4, partial(_cast_input, port.client))
    return inserted(sql, additions)


def _cast_input(
    client: SqliteClient, value: str | float | bytes | None, type_: str, file: str | None, line: int
) -> str | float | bytes | None:
    if isinstance(value, str) and not _is_number(value, type_):
        client.fail(
            f"{origin(file, line)}: SQLite would cast {shown(value)} as {type_} to a number that it does not "
            "spell. Nothing was loaded. Correct the value, or keep it from the cast with nullif or case. "
            "For a date or a boolean, state the type under types instead."
        )
    return value


class UnreadDates:
    """The rows in which a date function of SQLite has made null of values that are not null."""

    def __init__(self, port: Port) -> None:
        self._port, self._reasons = port, dict[tuple[str | None, int], str]()

    def watched(self, sql: str) -> str:
        """Calls that the expression tests for null, or follows with an alternative in coalesce, stay as they are."""
        if not isinstance(self._port.client, SqliteClient):
            return sql
        tokens = list(words(sql, "sqlite"))
        texts, outer = [*(token.text.lower() for token in tokens), ""], outside_subqueries(tokens)
        additions, opened = [], list[int]()
        for at, token in enumerate(tokens):
            if token.text == "(":
                opened.append(at)
            elif token.text == ")" and opened:
                start, after = opened.pop(), texts[at + 1]
                has_alternative = after == "," and opened and texts[opened[-1] - 1] in ("coalesce", "ifnull")
                is_handled = has_alternative or after in ("is", "isnull", "notnull") or at == start + 1
                if texts[start - 1] in _DATE_FUNCTIONS and tokens[start - 1] in outer and not is_handled:
                    inputs = f"{FILE}, {LINE}, '{texts[start - 1]}', {sql[tokens[start].end : token.end]}"
                    additions += [(tokens[start - 1].start, "coalesce("), (token.end, f", _loadplan_unread({inputs})")]
        if additions:
            self._port.client.driver.create_function("_loadplan_unread", -1, self._note)
        return inserted(sql, additions)

    def _note(self, file: str | None, line: int, function: str, *inputs: object) -> None:
        if all(each is not None and str(each).strip() for each in inputs):
            reason = f"SQLite's {function}({', '.join(map(shown, inputs))}) is null, since it reads only ISO dates"
            self._reasons.setdefault((file, line), reason)

    def mark(self, table: str) -> None:
        if self._reasons:
            self._port.client.driver.create_function("_loadplan_reason", 2, lambda *row: self._reasons.get(row))
            self._port.run(f"update {table} set {PROBLEM} = _loadplan_reason({FILE}, {LINE}) where {PROBLEM} is null")
