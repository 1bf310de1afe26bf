"""The conditions and values of a statement about one table, as written, so that another query can use them."""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import NamedTuple

from loadplan.sql.statements import Statement
from loadplan.sql.tokens import Token, words

NAME_PART = r'(?:\w++|"[^"\n]++"|`[^`\n]++`|\$\{[^}]*+\})'
_TARGET = re.compile(rf"(?is)(?:only\s+)?(?:{NAME_PART}\.)*+({NAME_PART})(?:\s+(?:as\s+)?({NAME_PART}))?")
_COMPARISON = re.compile(rf"(?is)((?:{NAME_PART}\.)?{NAME_PART})\s*(>=|>|=|\bbetween\b)\s*(.+)")
_CLOCK = re.compile(
    r"(?i)\b(?:now|today|(?:current|utc)_(?:date|timestamp)|(?:local|sys|clock_|statement_|transaction_)timestamp"
    r"|curdate|getdate|sysdate)\b|\b(?:unixepoch|unix_timestamp|datetime|get_current_timestamp)\s*\(\s*\)"
)
_STRING_OR_COMMENT = re.compile(r"(?s)('[^'\n]*')|--[^\n]*|/\*.*?\*/")
_DELETE = re.compile(r"(?i)\bdelete\b(?:'[^'\n]*'|[^;])*")
_AFTER_WHERE = frozenset({"group", "having", "order", "qualify", "window", "on", "returning"})
_COMPOUND = frozenset({"union", "intersect", "except", "limit"})


class Choice(NamedTuple):
    """The rows of one table that a statement changes or reads."""

    table: str  # in lower case, without its schema
    alias: str  # as written: the name by which the condition knows the table
    condition: str | None
    assigned: frozenset[str] = frozenset()  # the columns that an UPDATE sets, in lower case


def changed_rows(statement: Statement, dialect: str) -> Choice | None:
    """Of an UPDATE or DELETE with no join and no LIMIT."""
    if not statement.matches("UPDATE|DELETE FROM"):
        return None
    text = statement.text
    clauses = _clauses(text, dialect, {"update", "from", "using", "set", "where", "returning", "order", "limit"})
    target = clauses.pop("update" if statement.action == "update" else "from", "")
    if not (match := _TARGET.fullmatch(target)) or clauses.keys() & {"from", "using", "limit"}:
        return None
    assigned = frozenset(assignments(text, dialect))
    return Choice(_bare(match[1]), match[2] or match[1], clauses.get("where"), assigned)


def assignments(text: str, dialect: str) -> dict[str, str]:
    """Each column that a statement's outer SET clauses name, in lower case, with the text of its values."""
    tokens = list(_outer_tokens(text, dialect))
    starts = [at for at, (word, _) in enumerate(tokens) if word in ("set", "from", "where", "when", "returning")]
    found: dict[str, str] = {}
    for start, stop in pairwise([*starts, len(tokens)]):
        for each in _split(_between(text, tokens, start, stop), dialect, ",") if tokens[start][0] == "set" else ():
            columns, _, value = each.partition("=")
            found |= {name: f"{found.get(name, '')} {value}" for name in names_in(columns.split(".")[-1])}
    return found


def read_rows(statement: Statement, dialect: str) -> Choice | None:
    """Of a statement whose outer query has one table."""
    if statement.matches("WITH") or statement.action not in ("insert", "merge", "create_as"):
        return None
    clauses = _clauses(statement.text, dialect, {"from", "where", "join", *_AFTER_WHERE, *_COMPOUND})
    match = _TARGET.fullmatch(clauses.get("from", ""))
    if not match or clauses.keys() & {"join", *_COMPOUND}:
        return None
    return Choice(_bare(match[1]), match[2] or match[1], clauses.get("where"))


def lasting_terms(condition: str, dialect: str) -> Iterator[str]:
    """Terms that hold for every row that it takes now or in a later load. Upper limits rise, so they are left out."""
    for term in _split(condition, dialect, "and"):
        if "select" in names_in(term) or _CLOCK.search(term):
            continue
        if "${" not in term:
            yield term
        elif (match := _COMPARISON.fullmatch(term)) and "${" not in match[1] and len(_split(term, dialect, "or")) == 1:
            bound = _clauses(f"where {match[3]}", dialect, {"where", "and"})["where"]
            yield f"{match[1]} {'>' if match[2] == '>' else '>='} {bound}"


def without_comments(code: str) -> str:
    return _STRING_OR_COMMENT.sub(lambda match: match[1] or " ", code)


def deletes_in(code: str, table: str = "") -> list[str]:
    """The text of each DELETE, or of those that name the table. It finds those in a block or a procedure's file too."""
    return [each for each in _DELETE.findall(without_comments(code)) if table.lower() in each.lower()]


def without_deletes(code: str) -> str:
    return _DELETE.sub("", without_comments(code))


def goes_by_age(condition: str) -> bool:
    """Whether it counts back from the clock, so that it chooses more rows as time passes."""
    return bool(_CLOCK.search(condition) and re.search(r"(?i)-|\b(?:interval|date_?(?:sub|diff)|age)\b", condition))


def reads_the_clock(text: str) -> bool:
    return bool(_CLOCK.search(text))


def names_in(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def _bare(name: str) -> str:
    return name.strip('"`').lower()


def _outer_tokens(text: str, dialect: str) -> Iterator[tuple[str, Token]]:
    """Every token. Those outside brackets and CASE come with their text in lower case."""
    depth, previous = 0, ""
    for token in words(text, dialect):
        word = token.text.lower()
        is_name = previous == "." or (previous, word) == ("distinct", "from")
        depth += word in ("(", "case") and not is_name
        yield "" if depth or is_name else word, token
        depth -= word in (")", "end") and not is_name and depth > 0
        previous = word


def _clauses(text: str, dialect: str, keywords: Collection[str]) -> dict[str, str]:
    """The text after the first use of each keyword, up to the next keyword."""
    tokens = list(_outer_tokens(text, dialect))
    starts = [at for at, (word, _) in enumerate(tokens) if word in keywords]
    clauses: dict[str, str] = {}
    for start, stop in pairwise([*starts, len(tokens)]):
        clauses.setdefault(tokens[start][0], _between(text, tokens, start, stop))
    return clauses


def _split(text: str, dialect: str, separator: str) -> list[str]:
    """OR binds less tightly than AND, so a text with an outer OR is not split at AND."""
    tokens = list(_outer_tokens(text, dialect))
    if separator == "and" and any(word in ("or", "xor") for word, _ in tokens):
        return [text]
    cuts, in_between = [-1], False
    for at, (word, _) in enumerate(tokens):
        if word == separator and not (in_between and word == "and"):
            cuts.append(at)
        in_between = word == "between" or (in_between and word != "and")
    return [_between(text, tokens, start, stop) for start, stop in pairwise([*cuts, len(tokens)])]


def _between(text: str, tokens: list[tuple[str, Token]], start: int, stop: int) -> str:
    return text[tokens[start + 1][1].start : tokens[stop - 1][1].end] if start + 1 < stop else ""
