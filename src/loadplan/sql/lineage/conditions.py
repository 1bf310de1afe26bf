"""Splits WHERE and ON clauses into predicates, and finds the operands of each."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from loadplan.sql.lineage.phrases import NOTHING, Name, Phrase, is_query, split

_SEPARATORS = {"AND", "OR", "WHEN", "THEN", "ELSE"}
_NO_COLUMN = set(
    """AND OR NOT IS NULL TRUE FALSE IN BETWEEN SYMMETRIC LIKE ILIKE CASE WHEN THEN ELSE END AS DISTINCT FROM INTERVAL
    AT TIME ZONE BY ASC DESC ALL SELECT WHERE YEAR MONTH WEEK HOUR MINUTE SECOND""".split()  # noqa: SIM905
)
_OPERATOR_SIGNS = frozenset("<>=!@")
_INEQUALITIES = {"<", ">", "<=", ">=", "BETWEEN"}
_QUANTIFIERS = {"EXISTS", "IN", "ANY", "ALL", "SOME"}
_NOT_FUNCTIONS = _NO_COLUMN | _QUANTIFIERS | {"USING", "ON", "OVER", "FILTER", "VALUES"}


class Predicate(NamedTuple):
    kind: Literal["limit", "absent", "equal", "other"]  # `absent` holds where its operands have no row or no value
    columns: list[Name]  # and variables
    queries: list[Phrase]  # subqueries, and calls that read or may read tables
    is_required: bool  # no OR offers another way
    differs: bool = False  # it looks for a difference between its columns


def predicates(condition: list[Phrase], negated: bool = False, required: bool = True) -> Iterator[Predicate]:
    required = required and not any(phrase.key == ("AND" if negated else "OR") for phrase in condition)
    term: list[Phrase] = []
    in_between = False
    for phrase in (*condition, NOTHING):
        if phrase is NOTHING or (phrase.key in _SEPARATORS and not in_between):
            yield from _term(term, negated, required)
            term = []
        else:
            in_between = phrase.key == "BETWEEN" or (in_between and phrase.key != "AND")
            term.append(phrase)


def _term(term: list[Phrase], negated: bool, required: bool) -> Iterator[Predicate]:
    keys = [phrase.key for phrase in term]
    negated ^= (keys.count("NOT") + keys.count("FALSE") + keys.count("NOTNULL")) % 2 == 1
    operator = _operator(term)
    if columns := _differing(term, operator, negated):
        yield Predicate("other", columns, [], is_required=False, differs=True)
    if operator in ("", "IS"):
        groups = [phrase for phrase in term if phrase.kind == "group" and not is_query(phrase.inner)]
        if groups and not {"NULL", "ISNULL", "NOTNULL"} & {*keys}:  # brackets, or a call such as coalesce(a > b, true)
            for part in (part for group in groups for part in split(group.inner)):
                yield from predicates(part, negated, required)
            return
    columns = []
    queries: list[Phrase] = []
    collect_operands(term, columns, queries)
    is_equal = operator in (("<>", "!=") if negated else ("=", "=="))
    if operator in ("EXISTS", "IN") or (operator in ("=", "<>", "!=") and not _QUANTIFIERS.isdisjoint(keys)):
        yield Predicate("absent" if negated == (operator not in ("<>", "!=")) else "other", [], queries, required)
    elif not negated and (keys[-2:] == ["IS", "NULL"] or keys[-1:] in (["ISNULL"], ["NOTNULL"])):
        yield Predicate("absent", columns, queries, required)
    elif is_equal and len(columns) == 1 and _holds_for_null(term):
        yield Predicate("absent", columns, queries, is_required=False)
    elif (is_equal and "0" in keys[:1] + keys[-1:] and queries) or (keys[-2:] == ["<", "1"] and queries):
        yield Predicate("absent", [], queries, required)  # a count of none
    elif operator in _INEQUALITIES or (is_equal and queries and _takes_next(term, queries)):
        yield Predicate("limit" if len(columns) + len(queries) > 1 else "other", columns, queries, required)
    elif (operator in ("<>", "!=") or (operator == "IS" and "DISTINCT" in keys)) and not negated:
        # Two columns that differ may be a row and its copy in a snapshot. Such a test can hold for a joined row too.
        yield Predicate("absent", columns if len(columns) > 1 else [], queries, is_required=False)
    else:
        yield Predicate("equal" if is_equal else "other", columns, queries, required)


def _differing(term: list[Phrase], operator: str, negated: bool) -> list[Name]:
    """The columns of a test for inequality, or of a subtraction or comparison of one column of two tables."""
    keys = {phrase.key for phrase in term}
    is_distinct = operator in ("<>", "!=") or (operator == "IS" and "DISTINCT" in keys)
    is_same = not is_distinct and operator in ("=", "==", "<=>", "IS") and "NULL" not in keys
    is_unequal = is_same if negated else is_distinct
    if not is_unequal and operator not in ("<", ">") and "-" not in keys:
        return []
    columns: list[Name] = []
    collect_operands(term, columns, [])
    distinct = dict.fromkeys(columns)
    if is_unequal:
        return columns if len(distinct) > 1 else []
    names = Counter(column[-1] for column in distinct)
    return [column for column in distinct if names[column[-1]] > 1]


def _holds_for_null(term: list[Phrase]) -> bool:
    """As `count(x) = 0` and `coalesce(x, -1) = -1` do."""
    if len(term) < 4 or term[1].kind != "group":
        return False
    if term[0].key == "COUNT":
        return [phrase.key for phrase in term[2:]] == ["=", "0"]
    if term[0].key not in ("COALESCE", "IFNULL", "ISNULL", "NVL") or not term[1].inner:
        return False
    default = split(term[1].inner)[-1]
    return [(each.key, each.text) for each in default] == [(each.key, each.text) for each in term[3:]]


def _takes_next(term: list[Phrase], queries: list[Phrase]) -> bool:
    """As in `day = (select last_day + 1 from watermark)`."""
    return any(phrase.key == "+" for phrases in (term, *(query.inner for query in queries)) for phrase in phrases)


def _operator(term: list[Phrase]) -> str:
    signs, before = "", NOTHING
    for phrase in term:
        if phrase.key in _OPERATOR_SIGNS:
            signs += "-" + phrase.key if before.key in ("-", "#") else phrase.key
        elif signs and not signs.startswith("-"):  # -> and #> look into JSON
            break
        elif phrase.key in ("BETWEEN", "EXISTS", "IN", "IS"):
            return phrase.key
        else:
            signs = ""
        before = phrase
    return signs


def collect_operands(phrases: list[Phrase], columns: list[Name], queries: list[Phrase] | None) -> None:
    """With no list for `queries`, the columns inside subqueries are collected too, if they are qualified."""
    for at, phrase in enumerate(phrases):
        before = phrases[at - 1] if at else NOTHING
        after = phrases[at + 1] if at + 1 < len(phrases) else NOTHING
        if phrase.kind == "group":
            if before.key == "GETVARIABLE":
                columns += [(f"@{each.text.lower()}",) for each in phrase.inner[:1]]
            elif not is_query(phrase.inner):
                collect_operands(phrase.inner, columns, queries)
            elif queries is not None:
                queries.append(phrase)
            else:
                inner: list[Name] = []
                collect_operands(phrase.inner, inner, None)
                columns += [name for name in inner if len(name) > 1]
        elif phrase.kind != "name" or phrase.name[0][:1].isdigit():
            continue
        elif after.kind == "group":
            if queries is not None and phrase.span and phrase.key not in _NOT_FUNCTIONS:
                queries.append(phrase)
        elif after.key == ".":
            columns.append((*phrase.name, "*"))
        elif (
            phrase.key not in _NO_COLUMN and before.key not in ("AS", ":") and "string" not in (before.kind, after.kind)
        ):
            columns.append(phrase.name)
