"""The sources of a SELECT, and which of them its columns belong to."""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from loadplan.sql.lineage.conditions import Predicate, collect_operands
from loadplan.sql.lineage.phrases import Name, Phrase, split
from loadplan.sql.lineage.uses import Purpose, Use


class Source(Struct, eq=False):
    """A table, subquery or CTE in a FROM clause."""

    alias: str
    span: range  # its uses
    columns: frozenset[str] | None = None  # if the text shows them
    name: Name = ()
    is_optional: bool = False  # on the side of an outer join that may be missing
    is_output: bool = False
    is_excluded: bool = False  # joined only to leave rows out
    has_several_tables: bool = False


class Local(Struct, eq=False):
    """A CTE, variable or temporary table. What fills it is read for the purpose that it serves."""

    columns: frozenset[str] | None = None
    readers: list[int] = []  # the places of its reads among the uses
    is_view: bool = False
    is_limit: bool = False  # a variable that rows are compared with
    inputs: "list[Local]" = []  # the variables that a variable is computed from
    reads: dict[Use, None] = {}  # the tables and files that it has its rows from
    examined: dict[Use, None] = {}  # those of them that it does not just look values up in
    names: list[str] = []  # the variables that a value is assigned to
    is_count: bool = False


class Select(Struct):
    clauses: list[tuple[str, list[Phrase]]]
    sources: list[Source]
    predicates: list[tuple[str, Predicate]]


class Scope:
    """Which source a column belongs to, as far as the text shows."""

    def __init__(self, sources: list[Source], variables: dict[str, Local]) -> None:
        self.sources, self.variables = sources, variables
        self.by_alias = {source.alias: source for source in sources}
        self.by_column = {column: source for source in sources for column in source.columns or ()}
        self.tables = [source for source in sources if source.columns is None]
        self.has_joined_subquery = any(source.has_several_tables for source in sources)

    def owner(self, column: Name) -> Source | None:
        if len(column) > 1:
            return self.by_alias.get(column[-2]) or self.by_alias.get(column[0])
        only_table = self.tables[0] if len(self.tables) == 1 and column[0] not in self.variables else None
        return self.by_column.get(column[0]) or self.by_alias.get(column[0]) or only_table

    def is_unclear(self, column: Name) -> bool:
        return len(column) == 1 and column[0] not in self.variables and not self.owner(column)

    def selected(self, clause: list[Phrase]) -> set[Source]:
        if any(item[0].key == "*" for item in split([each for each in clause if each.key != "DISTINCT"])):
            return set(self.sources)
        columns: list[Name] = []
        collect_operands(clause, columns, None)
        return {source for column in columns if (source := self.owner(column))}

    def purposes(self, found: list[tuple[str, Predicate]], outputs: set[Source]) -> Iterator[tuple[Source, Purpose]]:
        limits: set[Source | None] = set()
        absent: set[Source | None] = set()
        missing: set[Source | None] = set()  # in every row, so that its columns carry nothing
        unclear: Counter[str] = Counter()
        for key, predicate in found:
            owners = {self.owner(column) for column in predicate.columns}
            guesses = sum(map(self.is_unclear, predicate.columns))
            if predicate.kind == "limit" and (len(owners) > 1 or guesses > 1):
                # The condition of an outer join leaves no row out.
                is_outer = key == "ON" and any(owner and owner.is_optional for owner in owners)
                limits |= set() if is_outer else owners
                unclear["limit"] += 0 if is_outer else guesses
            elif predicate.kind == "absent" and key != "ON":
                absent |= owners
                missing |= owners if predicate.is_required else set()
                unclear["absent"] += guesses
            elif predicate.kind == "equal" and len(predicate.columns) > 1:
                unclear["key"] += guesses
        # Where tables are joined by keys with no qualifier, such columns in a comparison are no sign of a watermark.
        limits.update(self.tables if unclear["limit"] and not unclear["key"] else ())
        absent.update(self.tables if unclear["absent"] else ())
        for source in self.sources:
            if source.is_optional and source in missing:
                yield source, "exclude"
            elif source in limits and source not in outputs:
                yield source, "bound"
            elif source.is_optional and source in absent and source not in outputs:
                yield source, "exclude"
