"""Tells why a query reads each table: for its rows, to leave other rows out, or for a limit.

A watermark taken for a plain read would be advanced first, and rows would be lost. A lookup taken for a limit only
makes loadplan ask for the order. So a case that is unclear counts as a limit.
"""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from loadplan.sql.lineage.conditions import Predicate, collect_operands, predicates
from loadplan.sql.lineage.phrases import NOTHING, Name, Phrase, split
from loadplan.sql.lineage.uses import READS, Purpose, Use, Verb

_CONDITIONS = {"WHERE", "ON", "HAVING", "QUALIFY", "IF", "ELSIF", "ELSEIF", "WHILE", "MATCH_CONDITION"}
_OUTPUTS = {"SELECT", "SET", "RETURNING", "VALUES", "GROUP", "ORDER", "WINDOW", "CONFLICT", "DUPLICATE"}
_OTHERS = {"FROM", "JOIN", "USING", "INTO", "LIMIT", "LEFT", "RIGHT", "FULL", "INNER", "CROSS", "ANTI", "WITH"}
_CLAUSES = _CONDITIONS | _OUTPUTS | _OTHERS
_STARTS_AFRESH = {"create", "temporary", "empty"}


class Source(Struct, eq=False):
    """A table, subquery or CTE in a FROM clause."""

    alias: str
    span: range  # its uses
    columns: frozenset[str] | None = None  # if the text shows them
    name: Name = ()
    is_optional: bool = False  # on the side of an outer join that may be missing
    is_output: bool = False


class Local(Struct, eq=False):
    """A CTE, variable or temporary table. What fills it is read for the purpose that it serves."""

    columns: frozenset[str] | None = None
    readers: list[int] = []  # the places of its reads among the uses
    is_view: bool = False
    is_limit: bool = False  # a variable that rows are compared with
    inputs: "list[Local]" = []  # the variables that a variable is computed from


class _Select(Struct):
    clauses: list[tuple[str, list[Phrase]]]
    sources: list[Source]
    predicates: list[tuple[str, Predicate]]


class Purposes:
    """Rewrites the reads in a list of uses."""

    def __init__(self, uses: list[Use]) -> None:
        self.uses = uses
        self.variables: dict[str, Local] = {}
        self.temporary: dict[str, Local] = {}
        self._fills: list[tuple[Local, range]] = []
        self._selects: list[_Select] = []  # of the statement, the inner ones first
        self._fresh: set[Name] = set()  # the tables that the first `_checked` uses create or empty
        self._checked = 0

    def mark(self, span: range, purpose: Purpose) -> None:
        for at in span:
            use = self.uses[at]
            if use.verb == "read":
                self.uses[at] = replace(use, verb=purpose)
            elif use.verb in ("function", "read_file") and use.purpose == "read":
                self.uses[at] = replace(use, purpose=purpose)

    def read(self, local: Local, name: Name = ()) -> None:
        """A read with no name only holds a purpose, and is no use of a table."""
        local.readers.append(len(self.uses))
        self.uses.append(Use("read", name))

    def fill(self, local: Local, span: range) -> None:
        self._fills.append((local, span))

    def delete(self, table: Name, inputs: range) -> None:
        """To delete from a table that the script has just filled afresh is to leave those rows out."""
        self._fresh.update(use.name for use in self.uses[self._checked :] if use.verb in _STARTS_AFRESH)
        self._checked = len(self.uses)
        if table in self._fresh:
            self.mark(inputs, "exclude")

    def assign(self, names: list[str], span: range, expression: list[Phrase]) -> None:
        columns: list[Name] = []
        collect_operands(expression, columns, [])
        value = Local(inputs=[self.variables[name[0]] for name in columns if name[0] in self.variables])
        self.fill(value, span)
        for name in names:
            self.variables.setdefault(name, Local()).inputs.append(value)

    def resolve(self) -> None:
        """Pass the purposes of CTEs, variables and temporary tables on to their sources."""
        limits = [variable for variable in self.variables.values() if variable.is_limit]
        for variable in limits:
            for each in variable.inputs:
                if not each.is_limit:
                    each.is_limit = True
                    limits.append(each)
        verbs: dict[Local, set[Verb]] = {}
        for local, span in reversed(self._fills):
            if local not in verbs:  # a recursive CTE's read of itself says nothing
                verbs[local] = {self.uses[at].verb for at in local.readers if at not in span} & READS
            if local.is_limit or (verbs[local] and "read" not in verbs[local]):
                self.mark(span, "exclude" if verbs[local] == {"exclude"} else "bound")

    def analyze(self, phrases: list[Phrase], sources: list[Source], gives_columns: bool) -> None:
        """Mark what one SELECT, UPDATE, DELETE or MERGE reads only for its conditions."""
        if len(sources) < 2 and not self._selects and _CONDITIONS.isdisjoint([phrase.key for phrase in phrases]):
            return
        clauses = list(_clauses(phrases))
        found = [(key, each) for key, clause in clauses if key in _CONDITIONS for each in predicates(clause)]
        self._selects.append(_Select(clauses, sources, found))
        for _, predicate in found:
            if predicate.kind in ("limit", "absent"):
                self._mark_operands(predicate)
        if not any(predicate.kind in ("limit", "absent") and predicate.columns for _, predicate in found):
            return
        scope = _Scope(sources, self.variables)
        outputs = {source for source in sources if source.is_output}
        for key, clause in clauses:
            if key in _OUTPUTS and (gives_columns or key != "SELECT"):
                outputs |= scope.selected(clause)
        if len(sources) == 1 and gives_columns:
            return
        for source, purpose in scope.purposes(found, outputs):
            self.mark(source.span, purpose)

    def end_statement(self) -> None:
        """Mark the joined tables whose columns are selected only for a query further out to test them."""
        tested: dict[str, Purpose] = {}
        for select in reversed(self._selects):
            if tested:
                self._mark_passed_on(select, tested)
            for key, predicate in select.predicates:
                is_outer = key == "ON" and any(source.is_optional for source in select.sources)
                if predicate.kind in ("limit", "absent") and not is_outer:
                    purpose: Purpose = "bound" if predicate.kind == "limit" else "exclude"
                    tested.update((column[-1], purpose) for column in predicate.columns)
        self._selects.clear()

    def _mark_passed_on(self, select: _Select, tested: dict[str, Purpose]) -> None:
        scope = _Scope(select.sources, self.variables)
        purposes: dict[Source, set[Purpose]] = {}
        for item in (item for key, clause in select.clauses if key == "SELECT" for item in split(clause)):
            if item[0].key == "*":
                return
            purpose = tested.get("".join(item[-1].name[-1:]), "read")
            for source in scope.selected(item):
                purposes.setdefault(source, set()).add(purpose)
            queries: list[Phrase] = []
            if purpose != "read":
                collect_operands(item, [], queries)
            for query in queries:
                self.mark(query.span, purpose)
        for source, found in purposes.items() if len(select.sources) > 1 else ():
            if found == {"bound"} or (found == {"exclude"} and source.is_optional):
                self.mark(source.span, found.pop())

    def _mark_operands(self, predicate: Predicate) -> None:
        for query in predicate.queries:
            self.mark(query.span, "bound" if predicate.kind == "limit" else "exclude")
        for name in predicate.columns if predicate.kind == "limit" else ():
            if name[0] in self.variables:
                self.variables[name[0]].is_limit = True


class _Scope:
    """Which source a column belongs to, as far as the text shows."""

    def __init__(self, sources: list[Source], variables: dict[str, Local]) -> None:
        self.sources, self.variables = sources, variables
        self.by_alias = {source.alias: source for source in sources}
        self.by_column = {column: source for source in sources for column in source.columns or ()}
        self.tables = [source for source in sources if source.columns is None]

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


def _clauses(phrases: list[Phrase]) -> Iterator[tuple[str, list[Phrase]]]:
    key, start = "SELECT", 0
    if not any(phrase.key in ("SELECT", "UPDATE", "DELETE", "MERGE", "PERFORM") for phrase in phrases):
        yield key, [Phrase("symbol", "*")]  # DuckDB's query of only a FROM clause, or a join in brackets
    for at, phrase in enumerate(phrases):
        if phrase.key in _CLAUSES:
            before = phrases[at - 1].key if at else ""
            is_call = (
                phrase.key in ("LEFT", "RIGHT", "IF") and at and phrases[at + 1 : at + 2] and phrases[at + 1].inner
            )
            if is_call or (before == "DISTINCT" and phrase.key in ("ON", "FROM")):
                continue
            yield "" if not start else key, phrases[start:at]
            key, start = phrase.key, at + 1
    yield key, phrases[start:]


def output_columns(query: list[Phrase]) -> frozenset[str] | None:
    """None if a star hides them."""
    selected = next((clause for key, clause in _clauses(query) if key == "SELECT"), [NOTHING])
    items = split(selected)
    if any(phrase.key == "*" for item in items for phrase in (item[0], item[-1])):
        return None
    return frozenset(name for item in items for name in (item[-1].name or item[0].name)[-1:])
