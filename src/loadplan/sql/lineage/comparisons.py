"""Notes which tables a statement searches for differences, and which it takes only some rows or values from."""

from collections.abc import Iterable, Iterator
from itertools import islice

from loadplan.sql.lineage.conditions import Predicate, predicates
from loadplan.sql.lineage.phrases import Name, split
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
            if use.verb in verbs:
                found |= self.locals[at].reads if at in self.locals else {Use("read", use.name): None}
            elif use.verb == "read_file":
                found[Use("read_file", use.name)] = None
            if len(found) >= MAX_TABLES:
                break
        return found

    def fill(self, local: Local, span: range) -> None:
        if len(local.reads) < MAX_TABLES:
            local.reads |= self.reads([span], _FOR_ROWS)

    def subtract(self, kept: Iterable[range], lacking: Iterable[range]) -> None:
        """Note a search for the rows of `kept` that are not in `lacking`."""
        self._subtract(self.reads(kept), self.reads(lacking))

    def _subtract(self, kept: Reads, lacking: Reads) -> None:
        self._note(kept, {use: None for use in lacking if use not in kept})

    def _note(self, kept: Reads, lacking: Reads) -> None:
        if kept and lacking:
            self._notes[_pair("compare", kept, lacking)] = None

    def end_statement(self, selects: list[Select], variables: dict[str, Local]) -> None:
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
            self.uses += self._filters(select, scope)
            self.uses += self._lookups(select, tests)
        self.uses += self._notes
        self._notes.clear()
        self._known.clear()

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

    def _lookups(self, select: Select, tests: list[Predicate]) -> Iterator[Use]:
        """The first table of a FROM clause is taken to give the rows."""
        sources = [source for source in select.sources if source.span]
        if sources and not sources[0].is_optional:
            first = self.reads([sources[0].span])
            spans = [source.span for source in sources[1:]] + [query.span for test in tests for query in test.queries]
            joined = {use: None for use in self.reads(spans, _FOR_ROWS) if use not in first}
            if first and joined:
                yield _pair("lookup", first, joined)

    def _filters(self, select: Select, scope: Scope) -> Iterator[Use]:
        tested: dict[Source, dict[Name, None]] = {}
        for key, test in select.predicates:
            is_filter = key == "WHERE" and len(test.columns) == 1 and not test.queries
            if is_filter and (owner := scope.owner(test.columns[0])):
                tested.setdefault(owner, {})[test.columns[0][-1:]] = None
        for source, columns in tested.items():
            if source.name and len(source.span) == 1 and source.span[0] not in self.locals:
                yield Use("filter", tuple(name for (name,) in columns), (Use("read", source.name),))


def _pair(verb: Verb, first: Reads, second: Reads) -> Use:
    return Use(verb, (), (Use("block", (), (*first,)), Use("block", (), (*second,))))
