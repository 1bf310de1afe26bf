"""Tells why a query reads each table: for its rows, to leave other rows out, or for a limit.

A watermark taken for a plain read would be advanced first, and rows would be lost. A lookup taken for a limit only
makes loadplan ask for the order. So a case that is unclear counts as a limit.
"""

from collections.abc import Iterator
from itertools import dropwhile, takewhile

from msgspec.structs import replace

from loadplan.sql.lineage.comparisons import Comparisons
from loadplan.sql.lineage.conditions import Predicate, collect_operands, predicates
from loadplan.sql.lineage.phrases import NOTHING, Name, Phrase, is_query, split
from loadplan.sql.lineage.selects import Local, Scope, Select, Source
from loadplan.sql.lineage.uses import READS, ROW_WRITES, Purpose, Use, Verb

_CONDITIONS = {"WHERE", "ON", "HAVING", "QUALIFY", "IF", "ELSIF", "ELSEIF", "WHILE", "MATCH_CONDITION"}
_FILTERS = {"WHERE", "HAVING", "QUALIFY"}
_OUTPUTS = {"SELECT", "SET", "RETURNING", "VALUES", "GROUP", "ORDER", "WINDOW", "CONFLICT", "DUPLICATE"}
_OTHERS = {"FROM", "JOIN", "USING", "INTO", "LIMIT", "LEFT", "RIGHT", "FULL", "INNER", "CROSS", "ANTI", "WITH"}
_CLAUSES = _CONDITIONS | _OUTPUTS | _OTHERS
_STARTS_AFRESH = {"create", "temporary", "empty"}


class Purposes:
    """Rewrites the reads in a list of uses."""

    def __init__(self, uses: list[Use]) -> None:
        self.uses = uses
        self.variables: dict[str, Local] = {}
        self.temporary: dict[str, Local] = {}
        self.comparisons = Comparisons(uses)
        self.guards: set[Local] = set()  # values that decide whether procedural code does its work
        self.last_value: Local | None = None  # the latest that was assigned
        self._fills: list[tuple[Local, range]] = []
        self._selects: list[Select] = []  # of the statement, the inner ones first
        self._simple: list[Select] = []  # those with one source and no condition, of which only the columns matter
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
        self.comparisons.locals[len(self.uses)] = local
        self.uses.append(Use("read", name))

    def fill(self, local: Local, span: range) -> None:
        self._fills.append((local, span))
        self.comparisons.fill(local, span)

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
        value.names, value.is_count = names, any(map(_counts, expression))
        self.last_value = value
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
        written = {use.name for use in self.uses if use.verb in ROW_WRITES} if self.guards else set()
        for local, span in reversed(self._fills):
            if local not in verbs:  # a recursive CTE's read of itself says nothing
                verbs[local] = {self.uses[at].verb for at in local.readers if at not in span} & READS
            if local.is_limit or (verbs[local] and "read" not in verbs[local]):
                self.mark(span, "exclude" if verbs[local] == {"exclude"} else "bound")
            if local in self.guards:
                self._note_guard(span, written)

    def _note_guard(self, span: range, written: set[Name]) -> None:
        calls = (self.uses[at] for at in span if self.uses[at].verb == "function")
        if tested := (*self.comparisons.reads([span]), *calls):
            self.uses.append(Use("guard", (), tested))
        for at in span:  # a write that depends on its whole target does not commute, as one that skips known rows does
            if self.uses[at].name not in written:
                self.mark(range(at, at + 1), "exclude")

    def analyze(self, phrases: list[Phrase], sources: list[Source], gives_columns: bool) -> None:
        """Mark what one SELECT, UPDATE, DELETE or MERGE reads only for its conditions."""
        after_from = dropwhile(lambda each: each.key != "FROM", phrases)
        if counts := [*dropwhile(lambda each: each.key not in ("LIMIT", "OFFSET", "FETCH"), after_from)]:
            limit = Predicate("limit", [], [], is_required=True)
            collect_operands(counts, limit.columns, limit.queries)
            self._mark_operands(limit)
        if len(sources) < 2 and not self._selects and _CONDITIONS.isdisjoint([phrase.key for phrase in phrases]):
            if sources:
                self._simple.append(Select(list(_clauses(phrases)), sources, []))
            return
        clauses = list(_clauses(phrases))
        found = [(key, each) for key, clause in clauses if key in _CONDITIONS for each in predicates(clause)]
        self._selects.append(Select(clauses, sources, found))
        for _, predicate in found:
            if predicate.kind in ("limit", "absent"):
                self._mark_operands(predicate)
        for clause in (clause for key, clause in clauses if key in _FILTERS):
            self._mark_calls(clause)
        if not any(predicate.kind in ("limit", "absent") and predicate.columns for _, predicate in found):
            return
        scope = Scope(sources, self.variables)
        outputs = {source for source in sources if source.is_output}
        for key, clause in clauses:
            if key in _OUTPUTS and (gives_columns or key != "SELECT"):
                outputs |= scope.selected(clause)
        if len(sources) == 1 and gives_columns:
            return
        for source, purpose in scope.purposes(found, outputs):
            self._mark_source(source, purpose)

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
        self.comparisons.end_statement(self._selects, self._simple, self.variables)
        self._simple.clear()
        self._selects.clear()

    def _mark_passed_on(self, select: Select, tested: dict[str, Purpose]) -> None:
        scope = Scope(select.sources, self.variables)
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
                self._mark_source(source, found.pop())

    def _mark_source(self, source: Source, purpose: Purpose) -> None:
        self.mark(source.span, purpose)
        source.is_excluded |= purpose == "exclude"

    def _mark_calls(self, condition: list[Phrase]) -> None:
        """What a function reads to answer a filter may leave rows out in any way."""
        for phrase in condition:
            if phrase.kind == "name":
                self.mark(phrase.span, "bound")
            elif not is_query(phrase.inner):
                self._mark_calls(phrase.inner)

    def _mark_operands(self, predicate: Predicate) -> None:
        for query in predicate.queries:
            self.mark(query.span, "bound" if predicate.kind == "limit" else "exclude")
        for name in predicate.columns if predicate.kind == "limit" else ():
            if name[0] in self.variables:
                self.variables[name[0]].is_limit = True


def _counts(phrase: Phrase) -> bool:
    return phrase.key in ("COUNT", "EXISTS") or any(map(_counts, phrase.inner))


def _clauses(phrases: list[Phrase]) -> Iterator[tuple[str, list[Phrase]]]:
    key, start = "SELECT", 0
    if not any(phrase.key in ("SELECT", "UPDATE", "DELETE", "MERGE", "PERFORM") for phrase in phrases):
        yield key, [Phrase("symbol", "*")]  # DuckDB's query of only a FROM clause, or a join in brackets
    for at, phrase in enumerate(phrases):
        if key == "SET" and phrase.key == "WHEN" and any(each.key == "MATCHED" for each in phrases[at + 1 : at + 3]):
            yield key, phrases[start:at]  # a MERGE's next branch is no part of the last value
            key, start = "ON", at
        elif phrase.key in _CLAUSES:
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
    items = _selected_items(query)
    if any(phrase.key == "*" for item in items for phrase in (item[0], item[-1])):
        return None
    return frozenset(name for item in items for name in (item[-1].name or item[0].name)[-1:])


def output_names(query: list[Phrase]) -> list[str]:
    """In order, as far as the first star. They are the names under which its columns are followed."""
    items = takewhile(lambda item: item[-1].key != "*", _selected_items(query))
    return ["".join(item[-1].name[-1:]) or item[-1].key for item in items]


def _selected_items(query: list[Phrase]) -> list[list[Phrase]]:
    return split(next((clause for key, clause in _clauses(query) if key == "SELECT"), [NOTHING]))
