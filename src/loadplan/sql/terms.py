"""The terms of a condition in one spelling, so that those of two statements can be compared.

An expression is a text of words with single spaces between them. A column is written `@qualifier.name`.
"""

import math
import re
from collections.abc import Collection, Iterator
from itertools import accumulate
from typing import Literal, NamedTuple

from loadplan.sql.conditions import reads_the_clock
from loadplan.sql.lineage.phrases import NOTHING, Phrase, is_query

LOAD_DATE = "${load_date}"
DATE = "${load_date"  # with any format
EQUALS_DATE = r"(?<![<>!]) = \$\{load_date\}(?! [-+])"
COLUMN = re.compile(r"@(\S*)\.(\S+)")
_INSTANT = 0.25  # what sets `<` apart from `<=`; any part of a day would do
_KEYWORDS = {"AND", "OR", "NOT", "IS", "NULL", "TRUE", "FALSE", "IN", "LIKE", "BETWEEN", "AS", "FROM", "INTERVAL"}
_KEYWORDS |= {"CASE", "WHEN", "THEN", "ELSE", "END", "SELECT", "DISTINCT", "WHERE"}
_DAY_OF = [
    r"date \( (?P<of>.+) \)",
    r"cast \( (?P<of>.+) as date \)",
    r"(?P<of>.+) : : date",
    r"date_trunc \( 'day' , (?P<of>.+) \)",
]
_DAYS = r"(?:interval )?'?(?P<days>\d+)(?:_days?)?'?(?: days?)?"
_FROM_DATE = [
    *_DAY_OF,
    r"\( (?P<of>.+) \)",
    r"'(?P<of>\$\{load_date\})(?:_00:00:00|(?P<end>_23:59:59[.9]*))?'",
    r"(?:date|timestamp) (?P<of>.+)",
    r"(?:datetime|to_date) \( (?P<of>.+?)(?: , '(?i:yyyy-mm-dd)')? \)",
    r"cast \( (?P<of>.+) as (?:timestamp|timestamptz|datetime|text) \)",
    r"(?P<of>.+) : : (?:timestamp|timestamptz|text)",
    rf"(?P<of>.+) (?P<sign>[-+]) {_DAYS}",
    r"date(?:time)? \( (?P<of>.+) , '(?P<sign>[-+]?)(?P<days>\d+)_days?' \)",
    rf"date_(?:add|(?P<sign>sub)) \( (?P<of>.+) , {_DAYS} \)",
    r"dateadd \( \S*day'? , (?:(?P<sign>-) )?(?P<days>\d+) , (?P<of>.+) \)",
]
_FULL_FORMAT = r"(?:%Y[-/]?%m[-/]?%d|(?i:yyyy[-/]?mm[-/]?dd))"
_DATE_KEY = re.compile(
    rf"(?:cast \( )?(?:'?\$\{{load_date:{_FULL_FORMAT}\}}'?|replace \( \S+ , '-' , '' \)"
    rf"|\w+ \( '{_FULL_FORMAT}' , [^,]+ \)|\w+ \( [^,]+ , '{_FULL_FORMAT}' \))(?: as \w+ \)| : : \w+)?"
)


class Fact(NamedTuple):
    """What is known of an expression: a bound, that it is true, or that its values come from a column."""

    kind: Literal["from", "to", "true", "in"]
    value: object = ""
    days: float = 0  # that a bound lies after its value
    where: "frozenset[Term]" = frozenset()  # which rows of that column

    def implies(self, other: "Fact") -> bool:
        is_within = self.days >= other.days if self.kind == "from" else self.days <= other.days
        return self[:2] == other[:2] and is_within and other.where <= self.where


class Term(NamedTuple):
    subject: str
    fact: Fact


def expression(phrases: list[Phrase]) -> str:
    words, around = [], [NOTHING, NOTHING, *phrases, NOTHING]
    for earlier, before, each, after in zip(around, around[1:], phrases, around[3:], strict=False):
        is_word = each.key in _KEYWORDS or before.key in (":", "AS") or earlier.key == "INTERVAL"
        is_word |= after.kind in ("group", "string") or after.key == "FROM" or after.key.startswith("${")
        if each.kind == "group":
            words.append(f"( {expression(each.inner)} )")
        elif each.kind == "string":
            words.append("'" + re.sub(r"[\s@()]", "_", each.text) + "'")
        elif not each.name or is_word or each.name[0][:1].isdigit() or reads_the_clock(each.key):
            words.append(".".join(each.name) or each.key)
        else:
            words.append(column(each.name[-1], "".join(each.name[-2:-1])))
    return " ".join(words)


def column(name: str, qualifier: str = "") -> str:
    return f"@{qualifier}.{name}".replace(" ", "_")


def unqualified(text: str) -> str:
    return COLUMN.sub(r"@.\2", text)


def are_same(one: str, other: str) -> bool:
    pairs = zip(COLUMN.findall(one), COLUMN.findall(other), strict=False)
    return unqualified(one) == unqualified(other) and all(a == b or not (a and b) for (a, _), (b, _) in pairs)


def conjuncts(condition: list[Phrase]) -> Iterator[list[Phrase]]:
    """The parts that must all hold. BETWEEN gives two."""
    keys = [each.key for each in condition]
    if len(condition) == 1 and condition[0].inner and not is_query(condition[0].inner):
        yield from conjuncts(condition[0].inner)
    elif "AND" not in keys or not {"OR", "XOR", "CASE"}.isdisjoint(keys):
        yield from [] if keys in ([], ["TRUE"], ["1", "=", "1"]) else [condition]
    elif "BETWEEN" not in keys[: (end := keys.index("AND"))]:
        yield from conjuncts(condition[:end])
        yield from conjuncts(condition[end + 1 :])
    else:
        at, equal = keys.index("BETWEEN"), Phrase("symbol", "=")
        yield [*condition[:at], Phrase("symbol", ">"), equal, *condition[at + 1 : end]]
        yield from conjuncts([*condition[:at], Phrase("symbol", "<"), equal, *condition[end + 1 :]])


def comparison(term: list[Phrase]) -> tuple[list[Phrase], str, list[Phrase]]:
    """The operator is empty unless the term is one plain comparison."""
    keys = [each.key for each in term]
    at = [at for at, key in enumerate(keys) if key in ("<", ">", "=", "!", "IN")]
    operator = "".join(keys[at[0] : at[-1] + 1]) if at else ""
    if operator not in ("=", "<", ">", "<=", ">=", "IN") or not {"OR", "XOR", "NOT", "CASE", "IS"}.isdisjoint(keys):
        return term, "", []
    return term[: at[0]], operator, term[at[-1] + 1 :]


def terms_of(term: list[Phrase]) -> list[Term]:
    left, operator, right = comparison(term)
    subject, value = expression(left), expression(right)
    if operator == "IN":
        operator = "=" if _from_date(value) else ""
    if _is_constant(subject):
        subject, value, operator = value, subject, operator.translate(str.maketrans("<>", "><"))
    if not operator or not _is_constant(value):
        return [Term(expression(term), Fact("true"))]
    (low, high), gap = sorted(bounds_of(value)), 0 if "=" in operator else _INSTANT
    low, high = low._replace(days=low.days + gap), high._replace(days=high.days - gap)
    if low.value == LOAD_DATE and (moment := day_of(subject)):
        subject, low = moment, low._replace(days=math.ceil(low.days))
        high = high._replace(days=math.floor(high.days) + 1 - _INSTANT)
    return [Term(subject, fact) for fact, other in ((low, "<"), (high, ">")) if other not in operator]


def bounds_of(value: str) -> set[Fact]:
    """Those of an expression that is the same for all rows. None for any other."""
    if not _is_constant(value):
        return set()
    base, days = _from_date(value) or (value, 0)
    return {Fact("from", base, days), Fact("to", base, days)}


def day_of(subject: str) -> str | None:
    """What it cuts the time off."""
    return next((match["of"] for match in _matches(_DAY_OF, subject)), None)


def one_day(facts: Collection[Fact]) -> float | None:
    """If they confine a value to one day that goes with the load date: how many days after that date."""
    for low in (each for each in facts if each.kind == "from" and "${load_date" in str(each.value)):
        is_by_day = low.value == LOAD_DATE or _DATE_KEY.fullmatch(str(low.value))
        if is_by_day and any(each[:2] == ("to", low.value) and each.days - low.days < 1 for each in facts):
            return low.days
    return None


def _is_constant(value: str) -> bool:
    return "@" not in value or bool(_from_date(value))


def _from_date(value: str) -> tuple[str, float] | None:
    """If it is the load date, give or take a number of days."""
    if value == LOAD_DATE:
        return value, 0
    for match in _matches(_FROM_DATE, value) if LOAD_DATE in value else ():
        if inner := _from_date(match["of"]):
            parts = match.groupdict()
            days = 1 - _INSTANT if parts.get("end") else int(parts.get("days") or 0)
            return inner[0], inner[1] + (-days if parts.get("sign") in ("-", "sub") else days)
    return None


def _matches(patterns: list[str], text: str) -> Iterator[re.Match[str]]:
    """Those whose group `of` is one whole expression."""
    for match in filter(None, (re.fullmatch(pattern, text) for pattern in patterns)):
        words = match["of"].split()
        depths = list(accumulate((word == "(") - (word == ")") for word in words))
        if min(depths) == depths[-1] == 0 and (",", 0) not in zip(words, depths, strict=True):
            yield match
