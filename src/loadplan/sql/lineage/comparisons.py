"""Notes which tables a statement searches for differences, and which it only takes values from."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec.structs import replace

from loadplan.sql.lineage.columns import ColumnNotes
from loadplan.sql.lineage.conditions import Predicate, predicates
from loadplan.sql.lineage.lookups import Lookups
from loadplan.sql.lineage.phrases import split
from loadplan.sql.lineage.selects import Local, Scope, Select, Source
from loadplan.sql.lineage.uses import READS, Use, Verb

MAX_TABLES = 32  # on one side of a comparison, so that a chain of CTEs takes linear time
_FOR_ROWS = frozenset({"read"})
Reads = dict[Use, None]


class Comparisons:
    def __init__(self, uses: list[Use]) -> None:
        self.uses = uses
        self.locals: dict[int, Local] = {}  # by the place of each read among the uses
        self._notes: dict[Use, None] = {}  # of the statement
        self._known: dict[tuple[range, frozenset[str]], Reads] = {}  # for the statement's spans
        self._lookups = Lookups()
        self._looked_up: set[int] = set()  # places among the uses
        self._fills: list[tuple[Local, range]] = []  # since the last statement
        self._start = 0  # of the statement, among the uses

    def reads(self, spans: Iterable[range], verbs: frozenset[str] = READS) -> Reads:
        """The tables and files there, also behind CTEs and temporary tables."""
        found: Reads = {}
        for span in spans:
            if (span, verbs) not in self._known:
                self._known[span, verbs] = self._reads_in(span, verbs)
            found |= self._known[span, verbs]
            if len(found) >= MAX_TABLES:
                break
        return dict.fromkeys(islice(found, MAX_TABLES))

    def _reads_in(self, span: range, verbs: frozenset[str]) -> Reads:
        found: Reads = {}
        for at in span:
            use = self.uses[at]
            if use.verb in verbs and at in self.locals:
                found |= self.locals[at].reads
            elif use.verb in verbs and use.name:  # one without a name only holds a place in the list
                found[Use("read", use.name)] = None
            elif use.verb == "read_file" and use.purpose in verbs:
                found[Use("read_file", use.name)] = None
            if len(found) >= MAX_TABLES:
                break
        return found

    def fill(self, local: Local, span: range) -> None:
        if len(local.reads) < MAX_TABLES:
            local.reads |= self.reads([span], _FOR_ROWS)
            local.examined |= self._examined(span)
        self._fills.append((local, span))

    def subtract(self, kept: Iterable[range], lacking: Iterable[range]) -> None:
        """Note a search for the rows of `kept` that are not in `lacking`."""
        self._subtract(self.reads(kept), self.reads(lacking))

    def _subtract(self, kept: Reads, lacking: Reads) -> None:
        self._note(kept, {use: None for use in lacking if use not in kept})

    def _note(self, kept: Reads, lacking: Reads) -> None:
        if kept and lacking:
            self._notes[_pair("compare", kept, lacking)] = None

    def end_statement(self, selects: list[Select], simple: list[Select], variables: dict[str, Local]) -> None:
        """The `simple` SELECTs have one source and no condition."""
        statement = range(self._start, len(self.uses))
        for select in (*simple, *selects):
            columns = ColumnNotes(select, Scope(select.sources, variables), self.reads)
            self._notes |= dict.fromkeys(columns.notes(statement))
        self._note_examined(selects, variables)
        aliases = {source.alias: source for select in selects for source in select.sources}
        for select in selects:
            scope = Scope(select.sources, variables)
            reads = self.reads(source.span for source in select.sources)
            tests = [predicate for _, predicate in select.predicates]
            if len(reads) > 1 or len(selects) > 1:
                items = (item for key, clause in select.clauses if key in ("SELECT", "SET") for item in split(clause))
                tests += [predicate for item in items for predicate in predicates(item)]
            for test in tests:
                if test.kind == "absent":
                    self._subtract(reads, self.reads(query.span for query in test.queries))
                if test.differs:
                    self._note_difference(test, scope, aliases)
            for source in (source for source in select.sources if source.is_excluded):
                own = self.reads([source.span])
                self._subtract({use: None for use in reads if use not in own}, own)
            self.uses += self._joins(select, scope, tests)
        self.uses += self._notes
        self._notes.clear()
        self._known.clear()
        self._fills.clear()
        self._start = len(self.uses)

    def _note_examined(self, selects: list[Select], variables: dict[str, Local]) -> None:
        statement = range(self._start, len(self.uses))
        if len(reads := self.reads([statement])) < 2:
            return
        tested: list[range] = []
        for select in selects:
            for source in select.sources:
                source.has_several_tables = len(self.reads([source.span])) > 1
            lookups, tests = self._lookups.sort(select, Scope(select.sources, variables))
            tested += tests
            for span in lookups:
                self._look_up(span)
        for local, span in reversed(self._fills):
            if self._looked_up.issuperset(at for at in local.readers if at not in span):
                self._look_up(span)
        for at in self._looked_up.intersection(statement).difference(*tested):
            if self.uses[at].verb in READS or self.uses[at].verb == "read_file":
                self.uses[at] = replace(self.uses[at], is_lookup=True)
        if examined := self._examined(statement) | self.reads(tested):
            self._notes[_pair("examine", examined, reads)] = None

    def _look_up(self, span: range) -> None:
        """Several tables may be compared before the result is looked up, so each needs a lookup of its own."""
        if len(self.reads([span])) == 1:
            self._looked_up.update(span)

    def _examined(self, span: range) -> Reads:
        found: Reads = {}
        for at in span:
            use = self.uses[at]
            # A CTE's reads are in the statement themselves, and a temporary table's are not.
            if use.verb in READS and use.name and at not in self._looked_up:
                found |= self.locals[at].examined if at in self.locals else {Use("read", use.name): None}
            elif use.verb == "read_file" and at not in self._looked_up:
                found[Use("read_file", use.name)] = None
            if len(found) >= MAX_TABLES:
                break
        return found

    def _note_difference(self, test: Predicate, scope: Scope, aliases: dict[str, Source]) -> None:
        """Columns that differ are a difference in both directions."""
        owners: dict[Source, None] = {}
        for column in test.columns:
            if owner := scope.owner(column) or aliases.get("".join(column[-2:-1])):  # or of a query further out
                owners[owner] = None
            elif scope.is_unclear(column):
                owners |= dict.fromkeys(scope.tables[:MAX_TABLES])
        sides = [self.reads([owner.span]) for owner in islice(owners, MAX_TABLES)]
        is_self_join = len(sides) > 1 and all(side == sides[0] for side in sides)
        reads = {use: None for side in sides for use in side}
        if len(reads) > 1 and not is_self_join:
            self._note(reads, reads)

    def _joins(self, select: Select, scope: Scope, tests: list[Predicate]) -> Iterator[Use]:
        """The rows are taken to come from the first table of a FROM clause, and from one that gives most columns."""
        sources = [source for source in select.sources if source.span]
        if sources and not sources[0].is_optional:
            first = self.reads(source.span for source in (sources[0], *_main_sources(select, scope)))
            spans = [source.span for source in sources[1:]] + [query.span for test in tests for query in test.queries]
            joined = {use: None for use in self.reads(spans, _FOR_ROWS) if use not in first}
            if first and joined:
                yield _pair("lookup", first, joined)


def _main_sources(select: Select, scope: Scope) -> list[Source]:
    """The inner-joined tables that give all their columns, or several and more than half of those selected."""
    if len(select.sources) < 2:
        return []
    items = [item for key, clause in select.clauses if key == "SELECT" for item in split(clause)]
    counts = Counter(source for item in items for source in scope.selected(item))
    whole = [source for item in items if item[-1].key == "*" for source in scope.selected(item)]
    most = [source for source, count in counts.items() if count > max(1, len(items) / 2)]
    return [source for source in whole + most if not source.is_optional]


def _pair(verb: Verb, first: Reads, second: Reads) -> Use:
    return Use(verb, (), (Use("block", (), (*first,)), Use("block", (), (*second,))))
