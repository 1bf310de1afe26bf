"""Tells which columns an insert fills from its source, and which only with a constant, a default or NULL."""

from collections.abc import Iterator
from itertools import dropwhile, pairwise, takewhile

from loadplan.sql.lineage.conditions import collect_operands
from loadplan.sql.lineage.lookups import columns_of
from loadplan.sql.lineage.phrases import Phrase, is_query, split

# For each value: "" for a constant, or else the column's name, UNNAMED, or "*" for all columns of a table.
Shape = tuple[str, ...]
UNNAMED = "?"
Row = list[list[Phrase]]

_ENDS_LIST = {"FROM", "WHERE", "UNION", "EXCEPT", "INTERSECT", "ON", "RETURNING"}
_NO_DATA = {"default", "current_timestamp", "current_date", "current_user", "localtimestamp", "sysdate"}


def shapes(statement: list[Phrase], columns: tuple[str, ...]) -> set[Shape]:
    """`statement` is the whole INSERT or MERGE, and `columns` is its list of columns."""
    keys = [phrase.key for phrase in statement]
    nested = list(_nested_rows(statement))
    constants = {name for row in nested for value in row if _is_constant(value, set()) for name in value[-1].name}
    own = statement[keys.index("INSERT") :] if "INSERT" in keys else statement
    found = set()
    for row in list(_rows(own)) or [[[Phrase("symbol", "*")]]]:
        is_star = len(row) == 1 and row[0][-1].key == "*"
        for each in (nested or [row]) if is_star else [row]:
            names = tuple("".join(value[-1].name[-1:]) for value in each) if ("BY", "NAME") in pairwise(keys) else ()
            found.add(_shape(each, columns or names, constants))
    return found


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
    marks = ["*" if value[-1].key == "*" else "" if _is_constant(value, constants) else UNNAMED for value in row]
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
