"""Follows a text column through an expression, and reports each use that is not known to be one of text."""

import re
from collections.abc import Collection, Iterator
from itertools import takewhile
from typing import Literal, NamedTuple

from loadplan.scenarios.files import normalised
from loadplan.scenarios.mappings.column_names import unquoted
from loadplan.scenarios.mappings.expression_parts import (
    ARITHMETIC,
    COMPARISONS,
    EQUALITIES,
    INEQUALITIES,
    PATTERN_MATCHES,
    SOURCE_ROW,
    TEXT_TYPES,
    in_subqueries,
    level_from,
    located_parts,
    parts_of,
    places_of,
)

# "order" is against other text, and "mixed" is a comparison with what is not text. "date" is for SQLite's functions,
# which give null for text that they cannot read. "result" means that the expression gives the value as it is.
Doubt = Literal["arithmetic", "order", "mixed", "date", "unknown", "result"]


def _set(names: str) -> frozenset[str]:
    return frozenset(names.split())


_TRIMS = _set("trim ltrim rtrim btrim")
_CHOICES = _set("coalesce ifnull nvl nullif if iif")
_EXTREMES = _set("greatest least min max")
_CASTS = _set("cast try_cast convert")
_SQLITE_DATES = _set("date time datetime julianday unixepoch strftime timediff")
_TEXT_THEN_NUMBERS = _set("substr substring mid left right lpad rpad repeat split_part substring_index")
_MAKE_TEXT = _TEXT_THEN_NUMBERS | _set(
    """upper lower ucase lcase initcap concat concat_ws replace translate reverse overlay regexp_replace regexp_extract
    regexp_substr strip_accents unaccent normalize nfc_normalize soundex quote quote_literal hex encode to_base64
    url_encode url_decode md5 sha sha1 sha2 sha224 sha256 sha384 sha512 string_agg group_concat"""
)
_READ_TEXT = re.compile(
    r"""(char_|character_|octet_|bit_|str)?len(gth)?|instr|strpos|position|locate|ascii|unicode|contains|prefix|suffix
    |(starts|ends)_with|(try_)?strptime|str_to_date|to_(date|timestamp|number|jsonb?)|(jsonb?|regexp|md5|uuid)(_\w+)?
    |(str_|string_)?split(_regex)?|string_to_array|find_in_set|field|hash(text)?|crc32|digest|decode|unhex|from_base64
    |convert_to|levenshtein|\w*similarity|typeof|count""",
    re.VERBOSE,
)
_TEXT_OPERATORS = PATTERN_MATCHES | _set("|| -> ->> similar to escape isnull notnull")
_ENDS_OF_OPERANDS = COMPARISONS | _set(", and or not in when then else select from where order group limit")
_BEFORE_BRACKETS = _ENDS_OF_OPERANDS | ARITHMETIC | _TEXT_OPERATORS | {"", "(", "case", "by", "distinct"}
_ENDS_OF_VALUES = _ENDS_OF_OPERANDS | _set("as using by for both leading trailing distinct")
_BEFORE_ARGUMENTS = _set("( , select distinct from in both leading trailing")
_AFTER_ARGUMENTS = _set(") , as from for in using")
_NUMBER_OR_DATE = re.compile(r"'(-?(0|[1-9]\d*)([.,]\d+)?|\d{4}-\d\d-\d\d.*)'")


def doubts(sql: str, names: Collection[str], is_text: dict[str, bool], dialect: str) -> Iterator[Doubt]:
    """`names` are those of the column. `is_text` has all the columns that the expression can see."""
    expression = _Expression(parts_of(sql, dialect), is_text, dialect)
    parts = expression.parts
    aliases = {parts[at + 1] for at, part in enumerate(parts) if part == "as"} if "select" in parts else ()
    for at in places_of(parts, names):
        if parts[at] not in aliases:
            yield from expression.follow(at)


def gives_text(sql: str, is_text: dict[str, bool], dialect: str) -> bool:
    expression = _Expression(parts_of(f"({sql}\n)", dialect), is_text, dialect)
    return expression.is_text([1])


class Conversion(NamedTuple):
    """An operand that has a text column in it, and that the database may convert."""

    column: str
    name: slice  # where the expression has that column
    operand: slice
    type: str  # or the name of a function, which may be a type's. It is ? if any type is possible.
    reached: str  # SQL for the operand, which is null where a case or a coalesce does not come to it


def conversions(sql: str, result: str, is_text: dict[str, bool], dialect: str) -> Iterator[Conversion]:
    """From the innermost, for each text column. `result` is the type of the column that gets the expression."""
    parts, spans = located_parts(sql, dialect)
    expression, inner = _Expression(parts, is_text, dialect), in_subqueries(parts)
    columns = set(places_of(parts, is_text))

    def span(first: int, last: int) -> slice:
        is_aliased = sql[: spans[first].start].lower().endswith(f"{SOURCE_ROW}.")
        return slice(spans[first].start - len(f"{SOURCE_ROW}.") * is_aliased, spans[last].stop)

    for at in places_of(parts, {name for name in is_text if is_text[name]}):
        for first, last, type_ in expression.conversions(at, result):
            names = (each for each in range(first, last + 1) if re.match(r'[^\W\d]|["`]', parts[each]))
            if first in inner and any(each not in columns and parts[each + 1] != "(" for each in names):
                continue  # it needs the subquery's own tables
            if parts[first] == "interval" or parts[first : last + 1].count("[") != parts[first : last + 1].count("]"):
                continue  # it is no value on its own
            reached, place = sql[span(first, last)], first
            while first not in inner and parts[(left := level_from(parts, place - 1, -1))[-1]] in ("(", "case"):
                place = left[-1]
                marks = [each for each in reversed(left) if parts[each] in ("when", "then", "else", ",")]
                if parts[place] == "case" and (thens := [each for each in marks if parts[each] == "then"]):
                    starts = [place, *(each for each in marks if parts[each] == "when" and each > thens[0])]
                    tests = " null ".join(sql[span(*each)] for each in zip(starts, thens, strict=False))
                    reached = f"{tests} {'' if marks[-1] in thens else 'null else'} {reached} end"
                elif parts[place - 1] in ("coalesce", "ifnull") and marks:
                    reached = f"case when {sql[span(place - 1, marks[-1])]} null) is null then {reached} end"
            yield Conversion(normalised(unquoted(parts[at])), span(at, at), span(first, last), type_, reached)


class _Expression:
    """An operand is a list of places, without those inside its brackets."""

    def __init__(self, parts: list[str], is_text: dict[str, bool], dialect: str) -> None:
        self.parts, self._dialect = parts, dialect
        self._texts = set(places_of(parts, {name for name in is_text if is_text[name]}))
        self._columns = set(places_of(parts, is_text))

    def follow(self, at: int) -> Iterator[Doubt]:
        """Outwards, for as long as what is around the value gives text."""
        parts, first, last, is_made = self.parts, at, at, False
        while True:
            before, after = parts[first - 1], parts[last + 1]
            if after == "collate":
                last += 2
                continue
            if after in ("::", "[") or {before, after} & _TEXT_OPERATORS or after + parts[last + 2] == "!~":
                return
            if {before, after} & ARITHMETIC:
                yield "arithmetic"
                return
            if comparison := self._comparison(first, last):
                yield from self._compare(*comparison, is_made)
                return
            if not before and not after:
                if not is_made:
                    yield "result"
                return
            left, right = level_from(parts, first - 1, -1), level_from(parts, last + 1, 1)
            opener, call = left[-1], parts[left[-1] - 1]
            is_argument = before in _BEFORE_ARGUMENTS and after in _AFTER_ARGUMENTS and parts[opener] == "("
            is_first = all(parts[place] != "," for place in left)
            is_branch = before in ("then", "else") and after in ("when", "else", "end")
            if is_branch or (is_argument and call in _BEFORE_BRACKETS):
                first, last = opener, right[-1]
                continue
            if is_argument and (call in _CASTS or _READ_TEXT.fullmatch(call)):
                return
            if is_argument and call in _SQLITE_DATES and self._dialect == "sqlite":
                if not is_made:
                    yield "date"
                return
            if is_argument and (call == "nullif" or call in _EXTREMES):
                others = [each for each in self._items(opener) if first not in each]
                yield from self._compare(call != "nullif", others or [[at]], is_made)
            elif is_argument and call in _MAKE_TEXT and (is_first or call not in _TEXT_THEN_NUMBERS):
                is_made = True
            elif not is_argument or call not in _CHOICES | _TRIMS or (is_first and call in ("if", "iif")):
                is_grouped = before == "by" and parts[first - 2] != "order"
                if not is_made and not is_grouped:
                    yield "order" if before == "by" else "unknown"
                return
            first, last = opener - 1, right[-1]

    def conversions(self, at: int, result: str) -> Iterator[tuple[int, int, str]]:
        """The first and the last place of each operand around a column that may be converted, and the type."""
        parts, first, last, size = self.parts, at, at, self.parts.index("", at)
        takes_any_text = self._dialect in ("sqlite", "mysql")
        while True:
            while parts[last + 1] in ("::", "["):
                if parts[last + 1] == "[":
                    last = parts.index("]", last)
                    continue
                yield first, last, " ".join(parts[last + 2 : last + 9])
                last += 2
                last = level_from(parts, last + 2, 1)[-1] if parts[last + 1] == "(" else last
                last += 3 * (parts[last + 1] in ("with", "without")) + (parts[last + 1] == "precision")
            if takes_any_text and {parts[first - 1], parts[last + 1]} & ARITHMETIC:
                yield first, last, "?"
            left, right = level_from(parts, first - 1, -1), level_from(parts, last + 1, 1)
            first = next((each for each in left if parts[each] in _ENDS_OF_VALUES | {"(", "case"}), 0) + 1
            last = next((each for each in right if parts[each] in _ENDS_OF_VALUES | {")", "end"}), size) - 1
            call = parts[left[-1] - 1] if parts[left[-1]] == "(" else ""
            is_call = call not in _BEFORE_BRACKETS | _ENDS_OF_VALUES
            if self._dialect != "postgresql" and (comparison := self._comparison(first, last)):
                yield from [(first, last, "?")] * (not all(map(self.is_text, comparison[1])))
            elif call in _CASTS and parts[first - 1] == "(":
                yield first, last, " ".join(parts[last + 2 : right[-1]])
            elif is_call and not takes_any_text:
                yield first, last, call
            elif is_call and call not in _MAKE_TEXT | _TRIMS | _CHOICES and not _READ_TEXT.fullmatch(call):
                yield first, last, "?"
            if parts[left[-1]] not in ("(", "case") or not parts[right[-1]]:
                yield 1, size - 1, result
                return
            first, last = left[-1] - is_call, right[-1]

    def _comparison(self, first: int, last: int) -> tuple[bool, list[list[int]]] | None:
        """Whether the value is ordered rather than tested for equality, and the operands on the other side."""
        parts = self.parts
        before, after = parts[first - 1], parts[last + 1]
        left, right = level_from(parts, first - 1, -1), level_from(parts, last + 1, 1)
        if after in EQUALITIES | INEQUALITIES:
            return after in INEQUALITIES, [self._operand(last + 2, 1)]
        if before in EQUALITIES | INEQUALITIES:
            return before in INEQUALITIES, [self._operand(first - 2, -1)]
        if after == "between":
            bounds = [last + 1, *[at for at in right if parts[at] == "and"][:1]]
            return True, [self._operand(at + 1, 1) for at in bounds]
        if before in ("between", "and"):
            earlier = [at for at in left[before == "and" :] if parts[at] in ("and", "between")]
            if earlier and parts[earlier[0]] == "between":
                return True, [self._operand(earlier[0] - 1, -1)]
        if after == "in" and parts[last + 2] == "(":
            return False, [] if parts[last + 3] == "select" else self._items(last + 2)
        if before in ("(", ",") and after in (")", ",") and parts[left[-1] - 1] == "in":
            return False, [self._operand(left[-1] - 2, -1)]
        if (before, after) == ("case", "when"):
            return False, [self._operand(at + 1, 1) for at in right if parts[at] == "when"]
        if (before, after) == ("when", "then") and parts[left[-1] + 1] != "when":
            return False, [self._operand(left[-1] + 1, 1)]
        return None

    def _compare(self, is_order: bool, others: list[list[int]], is_made: bool) -> Iterator[Doubt]:
        """`is_made` if a text function gave the value. Only SQLite then compares it with a number without a word."""
        for other in others:
            if not self.is_text(other):
                if not is_made or self._dialect == "sqlite":
                    yield "mixed"
            elif is_order and not is_made:
                part = self.parts[other[0]]
                if not part.startswith("'") or _NUMBER_OR_DATE.fullmatch(part):
                    yield "order"

    def _operand(self, start: int, step: int) -> list[int]:
        parts, end = self.parts, ("", ")", "end") if step > 0 else ("", "(", "case")
        level = level_from(parts, start, step)
        found = list(takewhile(lambda at: parts[at] not in _ENDS_OF_OPERANDS and parts[at] not in end, level))
        if step > 0 or not found:
            return found
        begin = found[-1]
        if parts[begin] in (")", "end"):
            begin = level_from(parts, begin - 1, -1)[-1]
        return self._operand(begin, 1)

    def _items(self, opener: int) -> list[list[int]]:
        commas = [at for at in level_from(self.parts, opener + 1, 1) if self.parts[at] == ","]
        return [self._operand(at + 1, 1) for at in (opener, *commas)]

    def is_text(self, operand: list[int]) -> bool:
        """Null counts as text, and so does a column of a table that a subquery looks in."""
        parts = self.parts
        pending = [operand]
        while pending:
            operand = pending.pop()
            texts = [parts[at] for at in operand]
            texts = texts[: texts.index("collate")] if "collate" in texts else texts
            if not texts:
                return False
            at, head = operand[0], texts[0]
            if {"||", "->>"} & {*texts} or (texts[-2:-1] == ["::"] and texts[-1] in TEXT_TYPES):
                continue
            if texts == ["("]:
                pending += [] if parts[at + 1] == "select" else self._items(at)
            elif texts == ["case"]:
                branches = [each for each in level_from(parts, at + 1, 1) if parts[each] in ("then", "else")]
                pending += [self._operand(each + 1, 1) for each in branches]
            elif texts[1:] == ["("] and head in _CHOICES | _EXTREMES:
                pending += self._items(at + 1)[head in ("if", "iif") :]
            elif texts[1:] == ["("] and head in _CASTS:
                if not any(parts[each] in TEXT_TYPES for each in level_from(parts, at + 2, 1)):
                    return False
            elif not (self._is_text_value(at, texts) or (texts[1:] == ["("] and head in _MAKE_TEXT | _TRIMS)):
                return False
        return True

    def _is_text_value(self, at: int, texts: list[str]) -> bool:
        head = texts[0]
        if at in self._columns:
            return len(texts) == 1 and at in self._texts
        if len(texts) == 1 and (head.startswith("'") or head == "null"):
            return True
        is_name = re.match(r'[^\W\d]|["`]', head) and all(each == "." for each in texts[1::2])
        return bool(is_name) and "select" in self.parts
