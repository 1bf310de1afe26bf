"""Tells which columns an insert fills from its source, and which only with a constant, a default or NULL."""

import re
from collections.abc import Iterator
from itertools import dropwhile, pairwise, takewhile

from loadplan.sql.lineage.conditions import collect_operands, predicates
from loadplan.sql.lineage.lookups import columns_of
from loadplan.sql.lineage.phrases import Phrase, is_query, split
from loadplan.sql.lineage.slices import position

# For each value: "" for a constant, or else the column's name, UNNAMED, or "*" for all columns of a table.
Shape = tuple[str, ...]
UNNAMED = "?"
Row = list[list[Phrase]]

_ENDS_LIST = {"FROM", "WHERE", "UNION", "EXCEPT", "INTERSECT", "ON", "RETURNING"}
_NO_DATA = {"default", "current_timestamp", "current_date", "current_user", "localtimestamp", "sysdate"}
_HASHES = {"MD5", "SHA1", "SHA2", "SHA256", "HASH", "DIGEST"}
# The usual names of a hub's columns. A name decides only whether to ask.
_HASH_KEY = re.compile(r"(?:^|_)(?:hk|hkey|hash_?key)(?:_|$)")
_AUDIT = re.compile(r"(?:dv_)?(?:ldts|rsrc|rec(?:ord)?_?(?:source|src)|load(?:ed)?_?(?:at|date\w*|dts?|ts|time\w*))")


def shapes(statement: list[Phrase], columns: tuple[str, ...]) -> set[Shape]:
    """`statement` is the whole INSERT or MERGE, and `columns` is its list of columns."""
    keys = [phrase.key for phrase in statement]
    constants = _constants(statement)
    found = set()
    for row in _inserted_rows(statement):
        names = tuple("".join(value[-1].name[-1:]) for value in row) if ("BY", "NAME") in pairwise(keys) else ()
        found.add(_shape(row, columns or names, constants))
    return found


def literals(statement: list[Phrase], columns: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Each column that gets no data from a source, with the constants in its value. A position may stand for it."""
    keys, constants = [phrase.key for phrase in statement], _constants(statement)
    nested = [value for row in _nested_rows(statement) for value in row if _is_constant(value, set())]
    listed = statement[keys.index("VALUES") + 2 :] if "VALUES" in keys else []
    more_rows = [split(each.inner) for each in takewhile(lambda each: each.key in ("", ","), listed) if each.inner]
    for row in (*_inserted_rows(statement), *more_rows):
        aliases = tuple("".join(value[-1].name[-1:]) for value in row) if ("BY", "NAME") in pairwise(keys) else ()
        names = aliases or (columns if len(columns) == len(row) else [position(at, len(row)) for at in range(len(row))])
        for name, value in zip(names, row, strict=True):
            if _is_constant(value, constants) or _is_made_up(value, row):
                used = {each[-1:] for each in columns_of(value)}
                sources = (phrase for each in nested if each[-1].name[-1:] in used for phrase in each)
                if found := tuple(_literals([*value, *sources])):
                    yield name, *found


def _literals(value: list[Phrase]) -> Iterator[str]:
    for phrase in value:
        text = ".".join(phrase.name) or phrase.key
        if phrase.kind == "string":
            yield f"'{phrase.text}'"
        elif text[:1].isdigit() or text.startswith("${") or text in ("true", "false", "null", "-"):
            yield text
        yield from _literals(phrase.inner)


def is_audit_column(name: str, *, in_hub: bool) -> bool:
    """Whether it is named as a record source or a load stamp."""
    return bool(_AUDIT.fullmatch(name) or (in_hub and re.fullmatch(r"(?:source|src)(?:_?sys(?:tem)?)?|loaded", name)))


def is_hash_key(name: str) -> bool:
    return bool(_HASH_KEY.search(name))


def insert_columns(rest: list[Phrase]) -> tuple[str, ...]:
    """The columns that an INSERT or MERGE lists. `rest` is what stands after the target."""
    keys = [phrase.key for phrase in rest]
    start = keys.index("INSERT") + 1 if "INSERT" in keys else 2 if keys[:1] == ["AS"] else 0
    columns = rest[start].inner if rest[start:] else []
    return () if is_query(columns) else tuple(phrase.name[0] for phrase in columns if phrase.name)


def adds_only_constants(statement: list[Phrase]) -> bool:
    """A WHERE may still read tables, as to add a default row only once."""
    sources = [after for phrase, after in pairwise(statement) if phrase.key in ("FROM", "USING")]
    if any(not is_query(each.inner) or not adds_only_constants(each.inner) for each in sources if each.key != "DUAL"):
        return False
    rows, constants = list(_inserted_rows(statement)), _constants(statement)
    return all(value and _is_constant(value, constants) for row in rows for value in row)


def stores_attributes(statement: list[Phrase]) -> bool:
    """Whether its rows may hold more than a key, values computed from that, constants, a load date and a source."""
    constants, matched = _constants(statement), set(_matched_columns(statement))
    for row in _inserted_rows(statement):
        if any(value[-1].key == "*" for value in row):
            return True
        names = {name[-1] for value in row if not _is_constant(value, constants) for name in columns_of(value)}
        names = {name for name in names if not _AUDIT.fullmatch(name) and not is_hash_key(name)}
        hashed = {name[-1] for value in row if _is_hash(value) for name in columns_of(value)}
        if len(names) > 1 and not (names <= matched or names <= hashed):
            return True
    return False


def _inserted_rows(statement: list[Phrase]) -> Iterator[Row]:
    keys = [phrase.key for phrase in statement]
    own = statement[keys.index("INSERT") :] if "INSERT" in keys else statement
    own = list(takewhile(lambda each: each.key != "DUPLICATE", own))  # after it, VALUES names the new row
    for row in list(_rows(own)) or [[[Phrase("symbol", "*")]]]:
        is_star = len(row) == 1 and row[0][-1].key == "*"
        yield from (list(_nested_rows(statement)) or [row]) if is_star else [row]


def _constants(statement: list[Phrase]) -> set[str]:
    values = (value for row in _nested_rows(statement) for value in row)
    return {name for value in values if _is_constant(value, set()) for name in value[-1].name}


def _matched_columns(statement: list[Phrase]) -> Iterator[str]:
    """Those by which it tells the rows that its target has."""
    keys = [phrase.key for phrase in statement]
    for at, phrase in enumerate(statement):
        before = keys[max(at - 2, 0) : at]
        if before[-1:] == ["CONFLICT"] or (before[-1:] == ["USING"] and "ANTI" in keys[max(at - 6, 0) : at]):
            yield from (name[-1] for name in columns_of(phrase.inner, may_have_alias=False))
        elif before == ["NOT", "EXISTS"]:
            yield from _equated(phrase.inner)
        elif phrase.key == "ON" and ("MERGE" in keys or "ANTI" in keys[max(at - 5, 0) : at]):
            yield from _equated(list(takewhile(lambda each: each.key not in ("WHEN", "JOIN"), statement[at + 1 :])))


def _equated(condition: list[Phrase]) -> Iterator[str]:
    for predicate in predicates(next(reversed(split(condition, "WHERE")), [])):
        if predicate.kind == "equal" and len(predicate.columns) > 1:
            yield from (name[-1] for name in predicate.columns)


def _is_hash(value: list[Phrase]) -> bool:
    return any(phrase.key in _HASHES or _is_hash(phrase.inner) for phrase in value)


def _has_text(value: list[Phrase]) -> bool:
    return any(phrase.kind == "string" or _has_text(phrase.inner) for phrase in value)


def _is_made_up(value: list[Phrase], row: Row) -> bool:
    """Whether it only adds text to columns that the row also stores without it, as in `'unknown ' || id`."""
    if not _has_text(value) or _is_hash(value):
        return False
    stored = {name[-1] for each in row if not _has_text(each) for name in columns_of(each)}
    subqueries: list[Phrase] = []
    collect_operands(value, [], subqueries)
    names = {name[-1] for name in columns_of(value)}
    return not subqueries and names <= stored


def gives_less(shape: Shape, other: Shape) -> bool:
    """Whether it may have no data for a column that the other has data for."""
    if "*" in shape or "*" in other:
        if shape == ("*",):  # the table that it copies may hold constants
            return {*other} == {UNNAMED}
        return shape != other and {*shape} != {UNNAMED}
    if UNNAMED in shape or UNNAMED in other:
        return any(name and not any(shape[at : at + 1]) for at, name in enumerate(other))
    return not {*other} <= {*shape, ""}


def _shape(row: Row, columns: tuple[str, ...], constants: set[str]) -> Shape:
    marks = [
        "*" if value[-1].key == "*" else "" if _is_constant(value, constants) or _is_made_up(value, row) else UNNAMED
        for value in row
    ]
    if marks.count("*") == 1 and len(columns) >= len(marks):
        at = marks.index("*")
        marks[at : at + 1] = [UNNAMED] * (len(columns) - len(marks) + 1)
    if len(columns) != len(marks):
        return tuple(marks)
    return tuple(mark and (name or mark) for mark, name in zip(marks, columns, strict=True))


def _is_constant(value: list[Phrase], constants: set[str]) -> bool:
    subqueries: list[Phrase] = []
    collect_operands(value, [], subqueries)
    is_computed = value[-1].key == "*" or any(phrase.kind == "group" for phrase in subqueries)
    return not is_computed and all(name[-1] in constants or name[-1] in _NO_DATA for name in columns_of(value))


def _rows(query: list[Phrase]) -> Iterator[Row]:
    """The values of each SELECT, and of the first row of each VALUES."""
    for at, phrase in enumerate(query[:-1]):
        if phrase.key == "SELECT":
            values = (query[each] for each in range(at + 1, len(query)))
            values_only = dropwhile(lambda each: each.key in ("DISTINCT", "ALL", "ON"), values)
            yield split(list(takewhile(lambda each: each.key not in _ENDS_LIST, values_only)))
        elif phrase.key == "VALUES":
            yield split(query[at + 1].inner)


def _nested_rows(query: list[Phrase]) -> Iterator[Row]:
    """Of the CTEs and subqueries that it takes rows from."""
    for before, group in pairwise(query):
        if before.key not in ("EXISTS", "IN", "=") and is_query(group.inner):
            yield from (row for row in _rows(group.inner) if row and row[0][-1].key != "*")
            yield from _nested_rows(group.inner)
