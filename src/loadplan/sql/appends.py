"""The parts of an INSERT ... SELECT, as written, so that other queries can ask which rows it would add."""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import NamedTuple

from loadplan.sql.statements import Statement
from loadplan.sql.tokens import words

_PART = r'(?:[^\W\d]\w*+|"[^"\n]++"|`[^`\n]++`)'
_TABLE = rf"(?:(?:{_PART}|\$\{{[^}}]*+\}})\.)*+({_PART})"
COLUMN = rf"(?:{_PART}\.)?{_PART}"
_HEAD = re.compile(
    rf"(?is)(?:insert\s+into|create\s+(?:or\s+replace\s+)?table)\s+({_TABLE})\s*(?:\(([^()]*)\))?\s*(?:as)?"
)
_ITEM = re.compile(
    rf"(?is)((?:{_PART}\.)?\*|{COLUMN}|'[^']*+'|\d++|\$\{{\w+\}})(?:\s+(?:as\s+)?{_PART})?",
)
_FIRST_TABLE = re.compile(
    rf"(?is){_TABLE}(?:\s+(?:as\s+)?(?!(?:inner|left|right|full|cross|natural|join)\b)({_PART}))?"
)
_CLOCK = re.compile(r"(?i)current_\w+|localtime\w*|sysdate")
# With one of these, a row of the result does not stand for a row of the source.
_OTHER_CLAUSES = frozenset({"with", "group", "having", "qualify", "union", "intersect", "except", "limit", "fetch"})


class Append(NamedTuple):
    table: str
    name: str  # of the table, in lower case and without its schema
    columns: list[str]  # in lower case; none if it does not list them
    items: list[str | None]  # each a column, a star or a constant; None for one that is computed
    source: str  # its FROM clause
    terms: list[str]  # of its WHERE clause


class FirstTable(NamedTuple):
    name: str  # in lower case, without its schema
    alias: str
    joins: str  # the rest of the FROM clause


def read_append(statement: Statement, dialect: str) -> Append | None:
    """Also of a CREATE TABLE AS. None unless its query is one SELECT that keeps its rows apart."""
    if statement.action not in ("insert", "create_as"):
        return None
    text = _without_comments(statement.text, dialect)
    (_, head), *rest = _split(text, dialect, {"select", "from", "where", "order", "returning", *_OTHER_CLAUSES})
    clauses = dict(rest)
    if not (match := _HEAD.fullmatch(head)) or not {"select", "from"} <= clauses.keys():
        return None
    if clauses.keys() & _OTHER_CLAUSES or re.match(r"(?i)distinct\s+on\b", clauses["select"]):
        return None
    selected = _split(re.sub(r"(?i)^(?:distinct|all)\b", "", clauses["select"]), dialect, {","})
    plain = (_ITEM.fullmatch(item) for _, item in selected)
    items = [item[1] if item and not _CLOCK.fullmatch(item[1]) else None for item in plain]
    condition = clauses.get("where", "")
    has_or = len(_split(condition, dialect, {"or"})) > 1
    terms = [condition] if has_or else [term for _, term in _split(condition, dialect, {"and"}) if term]
    columns = [bare(each) for each in match[3].split(",")] if match[3] else []
    return Append(match[1], bare(match[2]), columns, items, clauses["from"], terms)


def first_table(source: str) -> FirstTable | None:
    match = _FIRST_TABLE.match(source)
    return FirstTable(bare(match[1]), match[2] or match[1], source[match.end() :]) if match else None


def bare(name: str) -> str:
    """In lower case, without its qualifier and quotes."""
    return name.rpartition(".")[2].strip().strip('"`').lower()


def _without_comments(text: str, dialect: str) -> str:
    tokens = list(words(text, dialect))
    gaps = ["", *(" " if before.end < token.start else "" for before, token in pairwise(tokens))]
    return "".join(gap + token.text for gap, token in zip(gaps, tokens, strict=True))


def _split(text: str, dialect: str, separators: Collection[str]) -> list[tuple[str, str]]:
    """Each piece with the separator before it."""
    cuts = [("", 0, 0), *_separators(text, dialect, separators), ("", len(text), 0)]
    return [(word, text[start:stop].strip()) for (word, _, start), (_, stop, _) in pairwise(cuts)]


def _separators(text: str, dialect: str, separators: Collection[str]) -> Iterator[tuple[str, int, int]]:
    """Those outside brackets and CASE, but not the AND of a BETWEEN."""
    depth, previous, in_between = 0, "", False
    for token in words(text, dialect):
        word = token.text.lower()
        if previous != "." and (previous, word) != ("distinct", "from"):
            depth += (word in ("(", "[", "case")) - (word in (")", "]", "end"))
            if not depth:
                if word in separators and not (in_between and word == "and"):
                    yield word, token.start, token.end
                in_between = word == "between" or (in_between and word != "and")
        previous = word
