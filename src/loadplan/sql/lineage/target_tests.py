"""Finds the columns by which an insert tells the rows that its target has. A test that is not listed here has none."""

from collections.abc import Iterator
from itertools import takewhile

from loadplan.sql.lineage.inserts import adds_only_constants
from loadplan.sql.lineage.lookups import columns_of
from loadplan.sql.lineage.phrases import Name, Phrase, is_query, split

WHOLE_KEY = ("*",)  # the database finds the conflict, or whole rows are compared
_ENDS_CONDITION = {"JOIN", "LEFT", "INNER", "CROSS", "ANTI", "WHERE", "WHEN", "UNION", "EXCEPT", "ORDER", "LIMIT"}
_SIGNS = {"=", "<", ">", "!", "IS", "NOT", "DISTINCT", "FROM"}
_EQUALS = {"=", "= =", "IS", "< = >", "DISTINCT FROM IS NOT"}  # sorted, since a term is read from both ends


def target_tests(statement: list[Phrase], table: Name) -> Iterator[Name]:
    """For each test of the table that matches rows by equal values, the table's columns in it."""
    keys, names = [phrase.key for phrase in statement], {table[-1]}
    names.update(a.name[-1] for a, b in zip(statement, statement[2:], strict=False) if a.name and _selects(b, names))
    is_one_row = adds_only_constants(statement)

    def search(query: list[Phrase], context: str) -> Iterator[Name]:
        for at, phrase in enumerate(query):
            before = query[at - 1].key if at else ""
            context = before if before in ("EXCEPT", "MINUS", "UNION") else context
            is_table = (phrase.name and phrase.name[-1] in names) or _selects(phrase, names)
            if not is_table or before not in ("FROM", "JOIN", "INTO" if "MERGE" in keys else "JOIN"):
                yield from search(phrase.inner, context if before in ("EXCEPT", "MINUS") else before)
            elif before != "FROM" or context == "EXISTS":
                yield _equated(query[at:], "WHERE" if before == "FROM" else "ON", is_one_row=is_one_row)
            elif context in ("EXCEPT", "MINUS") and query is statement:
                yield WHOLE_KEY
            elif context in ("EXCEPT", "MINUS", "IN"):
                listed = split([each for each in split(query[:at], "SELECT")[-1][:-1] if each.key != "DISTINCT"])
                yield tuple("".join(item[0].name[-1:]) or item[0].key for item in listed if len(item) == 1)

    yield from filter(None, search(statement, ""))
    if "IGNORE" in keys[:4] or ("NOTHING" in keys and "CONFLICT" in keys):
        yield WHOLE_KEY


def _selects(group: Phrase, names: set[str]) -> bool:
    """Whether it is a query of only plain columns of one of those tables."""
    *columns, table = group.inner or [group]
    is_plain = is_query(columns) and columns[-1].key == "FROM" and not any(each.inner for each in columns)
    return is_plain and not names.isdisjoint(table.name[-1:])


def _equated(rest: list[Phrase], word: str, *, is_one_row: bool) -> Name:
    """`rest` starts with the table. A test of constants alone decides for all of the insert's rows at once."""
    keys = [phrase.key for phrase in rest]
    owners = {(), *(phrase.name[-1:] for phrase in rest[: 3 if keys[1:2] == ["AS"] else 2])}
    listed = rest[keys.index("USING") + 1].inner if "USING" in keys[:-1][:4] else []
    if listed and not is_query(listed):
        return tuple(name[-1] for name in columns_of(listed, may_have_alias=False))
    condition = rest[keys.index(word) + 1 :] if word in keys else []
    condition = list(takewhile(lambda each: each.key not in _ENDS_CONDITION, condition))
    condition = condition[0].inner if len(condition) == 1 else condition
    found: dict[str, bool] = {}  # with whether it is matched with a column
    for term in split(condition, "AND") if all(each.key != "OR" for each in condition) else ():
        for column, *other in (term, term[::-1]):
            signs = sorted(takewhile(_SIGNS.__contains__, (each.key for each in other)))
            if " ".join(signs) in _EQUALS and columns_of([column]) and column.name[-2:-1] in owners:
                found[column.name[-1]] = len(columns_of(term, may_have_alias=False)) > 1
    return tuple(found) if is_one_row or any(found.values()) else ()
