"""The constants to which a DELETE or an INSERT confines the rows that it writes, as in `where region = 'eu'`."""

import re

from loadplan.sql.lineage.phrases import Cursor, Name, Phrase, is_query, split
from loadplan.sql.lineage.uses import Use

Values = dict[str, set[str]]  # by column

_NOT_PLAIN = {"OR", "XOR", "|", "CASE", "USING", "UNION", "EXCEPT", "INTERSECT", "MINUS"}
_PLAIN_TEXT = re.compile(r"[\w -]+", re.ASCII)


def position(at: int, count: int) -> str:
    """Stands for a column of an insert that lists none."""
    return f"{at} of {count}"


def slice_notes(write: Use, statement: list[Phrase], rest: list[Phrase], columns: Name) -> list[Use]:
    """`rest` stands after the target, and `columns` are those that an insert lists."""
    keys = [phrase.key for phrase in rest]
    start = next((at for at, key in enumerate(keys) if key in ("SELECT", "VALUES")), len(keys))
    copied: Name = ()
    if write.verb == "delete" and _NOT_PLAIN.isdisjoint(keys):
        values = _where(rest)
    elif write.verb != "append" or not _NOT_PLAIN.isdisjoint(keys) or "NAME" in keys[:start]:
        return []
    elif keys[start : start + 3] == ["SELECT", "*", "FROM"] and keys[start + 4 : start + 5] == ["WHERE"]:
        is_plain = not columns and all(phrase.key != "WITH" for phrase in statement)
        values, copied = _where(rest) if is_plain else {}, rest[start + 3].name
        values = values if copied else {}
    else:
        values = _inserted(rest[start:], columns)
    inner = [Use("block", (column, *sorted(found))) for column, found in values.items()]
    return [Use("slice", write.name, (Use("block", copied), *inner))] if inner else []


def _inserted(query: list[Phrase], columns: Name) -> Values:
    cursor, known = Cursor(query), _where(query)
    if cursor.follows("VALUES"):
        rows = [split(phrase.inner) for phrase in cursor.rest() if phrase.key != ","]
    else:
        cursor.skip("SELECT", "DISTINCT")
        rows = [split(cursor.until("FROM"))]
    # A star stands for any number of columns.
    if len({len(row) for row in rows}) != 1 or any(value[-1].key == "*" for value in rows[0]):
        return {}
    names = columns or [position(at, len(rows[0])) for at in range(len(rows[0]))]
    found = {name: [_value(row[at], known) for row in rows] for at, name in enumerate(names[: len(rows[0])])}
    return {name: set().union(*values) for name, values in found.items() if all(values)}


def _value(item: list[Phrase], known: Values) -> set[str]:
    has_alias = [phrase.key for phrase in item[1:-1]] in ([], ["AS"]) and item[-1].kind == "name"
    if len(item) > 1 and not has_alias:
        return set()
    return known.get(".".join(item[0].name), set()) or _constants([item[:1]])


def _where(statement: list[Phrase]) -> Values:
    cursor, found = Cursor(statement), Values()
    cursor.until("WHERE")
    for term in split(Cursor(cursor.rest()).until("GROUP"), "AND"):
        is_test = len(term) == 3 and term[0].name and term[1].key in ("=", "IN") and not is_query(term[2].inner)
        if is_test and (values := _constants(split(term[2].inner) if term[1].key == "IN" else [term[2:]])):
            found[".".join(term[0].name)] = values
    return found


def _constants(items: list[list[Phrase]]) -> set[str]:
    """Empty unless all are. Spellings that a collation or a type may take as equal become one."""
    found = set()
    for first, *more in items:
        text = first.text if first.kind == "string" else first.key if first.key.isdecimal() else ""
        if more or not _PLAIN_TEXT.fullmatch(text):
            return set()
        found.add(re.sub(r"[ -]|(?<!\d)0+", "", text.lower()))
    return found
