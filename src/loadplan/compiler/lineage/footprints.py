"""What one step of a graph reads and writes, through the views, routines and triggers that it uses."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from loadplan.compiler.lineage.name_signs import (
    as_table,
    extends_name,
    is_older_generation,
    suggests_a_surrogate_key,
    suggests_a_template,
    suggests_old_rows,
    suggests_old_values,
    suggests_reader_first,
)
from loadplan.compiler.lineage.names import ROUTINE, Key
from loadplan.model.errors import Place
from loadplan.model.specs import Readers
from loadplan.sql.conditions import without_comments
from loadplan.sql.lineage.uses import CREATES, READS, ColumnTest, ColumnUse

T = TypeVar("T")
# All that a step does to one table, taken together.
Role = Literal[
    "ensure",  # creates it if it is missing
    "create",  # creates it empty, and would fail if it were there
    "reset",  # replaces it by an empty one
    "rebuild",  # creates or replaces it, with rows
    "trigger",
    "empty",
    "reload",  # empties it, and fills it again
    "append",  # inserts rows that do not depend on those that other steps insert
    "merge",  # adds rows in any other way
    "alter",
    "change",  # only updates or deletes, or clears it after reading it and brings in no rows from elsewhere
    "drop",
    "drop_schema",  # drops the schema that holds it
    "scratch",  # a work table: starts it afresh, and leaves no rows in it
]
FILLING_ROLES = frozenset({"rebuild", "reload", "append", "merge"})
REPLACING_ROLES = frozenset({"rebuild", "reload"})
_READS = READS | {"annotate"}
FILLS = frozenset({"append", "merge"})
TEMPORARY = "temporary"  # in place of a schema, for such a table in a footprint's flows
NO_TABLE = Key("", "", "")  # stands for a function, a variable, or a table whose name is not seen
_CLEARS = frozenset({"empty", "drop"})
_FIRST_COLUMNS = re.compile(r"(?is)\bselect\b(.{0,2000}?)\bfrom\b")
_HIGHEST = re.compile(r"(?i)\bmax\s*\(")
_DEFAULTED = re.compile(r"(?i)\b(?:coalesce|ifnull|nvl)\s*\(")
_COLUMN_IN_QUERY = re.compile(r"(?i)\b(?:in|[a-z_]\w*\s*=)\s*\(\s*(?:select|from)\b")
_MANY_ROWS = re.compile(r"(?i)\bgroup\s+by\b|\bover\b")
_GROUPS = re.compile(r"(?i)\bgroup\s+by\b")
_FILTERED = re.compile(r"(?is)\bselect\b[^;]{0,2000}?\bwhere\b")
_TOTAL = re.compile(r"(?i)\b(?:sum|count|avg|min|max)\s*\(")
_STATISTIC = re.compile(rf"{_TOTAL.pattern}|\b(?:total|median|mode|(?:stddev|var|quantile|percentile)\w*|\w+_agg)\s*\(")
_FINDS_TWINS = re.compile(r"(?i)\b(?:(?:group|partition)\s+by|distinct|rowid|ctid)\b|\.(\w+)\s*=\s*\w+\.\1\b")
_AGGREGATE = re.compile(r"\b(sum|count|avg|min|max)\s*\(\s*(?:\w+\.|1(?=\))|\*)?([^()]*)")
_WHERE = re.compile(r"(?s)\bwhere\b(.*?)(?:\bgroup\s+by\b|[;)]|\Z)")
_SUM = re.compile(r"(?i)\b(?:sum|count|avg)\s*\(")
_GROUPED_SUM = re.compile(rf"{_SUM.pattern}[^;]{{0,2000}}?\bgroup\s+by\b")
_PAST = re.compile(r"date|day|week|month|quarter|year|period|interval|now\(|\d{4}|-1\b")
PICKS_ROWS = re.compile(r"(?i)\b(?:over|case|filter|having|qualify|full|intersect|is\s+null)\b")
_CLOCK = re.compile(r"(?i)\b(?:now|current_timestamp|current_date|sysdate|load_timestamp)\b")
_VARIABLE = re.compile(r"\$\{(?!schema\.)")
_JOINS_BY_NAME = re.compile(r"(?i)\busing\s*\(|\bnatural\b")
_PLAIN_COLUMNS = r'(?:(?:\w++\.)?\*|[\w".]++(?:\s*+,\s*+[\w".]++)*+)'
_TABLE_OR_FILE = r"""(?:'[^']*+'|[\w."`]++(?:\s*+\(\s*+'[^']*+'[^()]*+\))?)"""
_WHOLE_TABLE = re.compile(
    rf"(?i)(?:\bselect\s+(?P<columns>{_PLAIN_COLUMNS})\s+from|(?:\bas\s*+\(?|\bcopy\s*+\(|\binto\s+\S+\s)\s*+(?:from|table))"
    rf"\s+(?P<source>{_TABLE_OR_FILE})(?:\s+(?:as\s+)?\w++)?(?:\s+order\s+by\s+{_PLAIN_COLUMNS})?"
    r"\s*+(?:\)\s*+to\b|\)?(?:\s|--[^\n]*+)*+(?:;|\Z))"
    rf"|\bcopy\s+(?P<copied>[\w.\"]++\s+(?:to\b|from\s+'[^']*+'))"
)


class Carried(NamedTuple):
    """A column that is filled from a lookup."""

    column: str  # empty if its name is unknown
    test: ColumnTest  # the last kind that may tell the table's old rows from its new ones
    view: Key | None  # that has the column
    others: tuple[str, ...] = ()  # the names that it does not have


class Slice(NamedTuple):
    """The rows that one statement writes."""

    values: dict[str, set[str]]  # the constants that a column is held to
    copied: Key | None  # the table whose columns those are, for `select *`


class TableObject(NamedTuple):
    """An index, constraint, trigger or the like. A role or a type has no table."""

    table: Key | None
    kind: str  # an ObjectKind
    name: str  # empty if it is not known
    parents: tuple[Key, ...] = ()  # of a foreign key

    def __str__(self) -> str:
        if self.kind == "partition":
            return f"the link of {self.table} to its parent"
        if not self.table:
            return self.name or "an object"
        return f"{self.name or ('triggers or keys' if self.kind == 'switch' else f'its {self.kind}')} on {self.table}"

    @property
    def reacts(self) -> bool:
        """Whether it acts on the rows that are written later."""
        return self.kind in ("trigger", "switch", "partition")


class Footprint(Struct):
    verbs: dict[Key, list[str]] = {}  # what it does to each thing, in order
    via: dict[Key, Key] = {}  # the view or routine through which it came to a table
    mentions: set[Key] = set()  # must exist
    ignored: dict[Key, list[str]] = {}  # the verbs of the graph's ignore_tables
    wishes: dict[Key, str] = {}  # better loaded first, if that makes no cycle; each with the reason
    defines: set[str] = set()  # types and sequences; "" for an extension
    objects: dict[TableObject, list[str]] = {}  # each with its ObjectActions, in order
    versions: dict[Key, dict[str, str]] = {}  # a digest of each routine that it defines, by signature
    views: set[Key] = set()  # those that it defines
    declared_reads: set[Key] = set()  # which its code does not show
    declared_writes: set[Key] = set()  # which may fill the table, or only change it
    reads_all: bool = False
    catalogs: set[str] = set()  # the system tables and functions that it reads, other than in an EXISTS
    readers: dict[Key, Readers] = {}  # what its `readers` line says, for each thing that the line's script writes
    readers_line: Readers | None = None  # for the tables that a database later shows it to write
    unseen: list[tuple[Place, str]] = []  # code whose tables are neither seen nor fully declared, with the reason
    unseen_verbs: list[str] = []  # what its SQL does to tables whose names it computes; "merge" if that is unknown
    undeclared: set[str] = set()  # which of "reads" and "writes" that code has yet to declare
    unknown: list[tuple[Place, str]] = []  # declarations that apply to no table, with the error
    scripts: list[str] = []  # its SQL
    process_code: list[str] = []  # its shell, Python and YAML code
    comparisons: set[tuple[frozenset[Key], frozenset[Key]]] = set()  # it looks for rows of these that those lack
    examined: dict[Key, set[Key]] = {}  # each table that is more than a lookup, and those that are read beside it
    lookups: dict[Key, list[frozenset[Key]]] = {}  # for each join of a table, those whose rows it is joined to
    carried: dict[Key, set[Carried]] = {}  # what it looks up in each table
    tested: dict[Key, set[tuple[str, str]]] = {}  # the columns of each table that it tests, each with a ColumnTest
    selected: set[str] = set()  # the columns that it takes from tables; "*" if it starts with all of a table's
    computed: set[str] = set()  # the columns of its results that are more than a copy of one column
    beyond_lookup: set[Key] = set()  # the tables with a read that is not shown to be a plain lookup
    is_procedural: bool = False  # it runs a routine or a block, where values pass from one statement to another
    taken: dict[tuple[Key, ColumnUse], set[str]] = {}  # the columns that it uses of each table; "*" for all
    overwritten: dict[Key, set[str]] = {}  # the columns that it sets in existing rows; "*" if it replaces rows
    aliases: dict[str, set[str]] = {}  # the other names under which it passes each column on
    draws: set[Key] = set()  # the sequences that it may draw from
    last_values: set[Key] = set()  # those whose last value it asks for before it draws one itself
    lists_sequences: bool = False
    guards: set[Key] = set()  # the tables that decide whether its procedural code does its work
    notes: set[tuple[str, Key]] = set()  # such as "advance" or "strict"; for NO_TABLE, the verbs of unseen SQL
    renames: dict[Key, Key] = {}  # the new name of each table
    shapes: dict[Key, set[tuple[str, ...]]] = {}  # which columns its inserts into each table have data for
    literals: dict[Key, set[tuple[str, ...]]] = {}  # each column that its inserts give constants, with those
    flows: dict[Key, list[frozenset[Key] | None]] = {}  # what each insert into a table reads; None for constants
    created_columns: dict[Key, tuple[str, ...]] = {}
    created_keys: dict[Key, list[set[str]]] = {}  # the unique keys of the tables that it creates
    skips: dict[Key, list[set[str]]] = {}  # the columns of each test by which its inserts leave out a table's rows
    statement_slices: dict[Key, list[Slice]] = {}
    slices: dict[Key, dict[str, set[str]]] = {}  # the constants that a column has in all rows which it writes there
    target_columns: list[str] = []  # of the tables that it stores only sums in
    names: list[str] = []  # of its scripts and their folders

    @classmethod
    def without_tables(cls) -> "Footprint":
        """For a step with no SQL and no declared table. It shares one empty set, which saves most of its memory."""
        return cls(**_SHARED_SETS)

    def reads(self) -> list[Key]:
        """A script that also writes a table counts as its writer only, unless it just makes sure that it exists."""
        return [key for key, verbs in self.verbs.items() if _READS.issuperset(verbs) or _only_ensures_to_read(verbs)]

    def reads_rows(self, key: Key) -> bool:
        return not READS.isdisjoint(self.verbs.get(key, ()))

    def filters_by(self, key: Key) -> bool:
        """Whether the table makes it leave other rows out. A limit is still one if it is also copied, as to a log."""
        return self.reads_rows(key) and ("read" not in self.verbs[key] or "bound" in self.verbs[key])

    def sources(self) -> list[Key]:
        """The tables and files that it takes rows from."""
        return [key for key, verbs in self.verbs.items() if "read" in verbs and not key.name.endswith(ROUTINE)]

    def stores_a_position(self, key: Key) -> bool:
        """Whether it fills the table with a highest value or the time, as a watermark is moved."""
        code, sources = "\n".join(self.scripts), self.sources()
        numbers_its_rows = key in sources and len(sources) > 1  # as max(id) does for a surrogate key
        if numbers_its_rows or _MANY_ROWS.search(code):
            return False
        if not (selected := _FIRST_COLUMNS.findall(code)):
            return not sources and self.reads_the_clock()
        # In a script that takes the rows beyond a bound, the first highest value may be that bound.
        is_bounded = any("bound" in verbs for other, verbs in self.verbs.items() if other != key)
        return all(map(_HIGHEST.search, selected if is_bounded else selected[:1]))

    def stores_a_total(self, key: Key) -> bool:
        """Whether it only adds a summary of the table to it. A second read may pick rows by what others insert."""
        verbs = [verb for verb in self.verbs[key] if verb != "ensure"]
        is_own = self.sources() == [key] and {*verbs} == {"read", "append"}
        return is_own and verbs.count("read") <= verbs.count("append") and any(map(_TOTAL.search, self.scripts))

    def selects_one_row(self, key: Key) -> bool:
        """Whether it fills the table with aggregates that have no groups. Its other statements may check or log."""
        statements = without_comments(";".join(self.scripts)).split(";")
        fills = re.compile(rf"(?i)\b(?:into|table|exists)\s+\S*\b{re.escape(key.name)}\b")
        code = ";".join(filter(fills.search, statements))
        return any(map(_STATISTIC.search, _FIRST_COLUMNS.findall(code))) and not _MANY_ROWS.search(code)

    def removes_duplicates(self, key: Key) -> bool:
        """Whether it removes rows by comparing them with the table's other rows, and with nothing else."""
        inputs = [each for each, verbs in self.verbs.items() if verbs[0] in READS]
        removes = inputs == [key] and not {"delete", *_CLEARS}.isdisjoint(self.verbs[key])
        return removes and any(_FINDS_TWINS.search(without_comments(each)) for each in self.scripts)

    def adds_only_constants(self, key: Key) -> bool:
        """Whether all rows that it adds to the table stand in its code, as a default row does."""
        fills = sum(verb in FILLS for verb in self.verbs.get(key, ()))
        return 0 < fills <= self.flows.get(key, []).count(None) and not self.uses_variables()

    def uses_variables(self) -> bool:
        return any(map(_VARIABLE.search, self.scripts))

    def may_only_clean_up(self, key: Key) -> bool:
        """Whether it is SQL that declares the write, and shows neither an insert nor a declared source of rows.

        A read in the SQL itself is no such source: dynamic SQL often reads the names of the tables that it clears.
        """
        if key not in self.declared_writes or not self.scripts or "merge" not in self.verbs.get(key, ()):
            return False
        only_inserts = {verb for verb, table in self.notes if table == NO_TABLE} - READS == {"append"}
        return not (only_inserts or key in self.flows or self.declared_reads - {key})

    def only_selects(self) -> bool:
        """Whether it is plain SQL that passes rows to no table, file or variable."""
        verbs = {verb for each in (self.verbs | self.ignored).values() for verb in each}
        is_seen = not (self.is_procedural or self.declared_reads or self.unseen)
        return bool(self.scripts) and is_seen and verbs == {"read"}

    def takes_rows_from(self, key: Key) -> bool:
        return key in self.sources() and not self.only_looks_up(key)

    def only_tests(self, key: Key) -> bool:
        """Whether it joins the table to other rows, or asks it in a condition, and takes no value from it."""
        is_taken = self.columns(key, "value") or self.columns(key, "unclear") or key in self.carried
        return not is_taken and len(self.lookups.get(key, ())) >= self.verbs.get(key, []).count("read") > 0

    def tests_as_a_flag(self, key: Key) -> bool:
        """Whether the table decides for all of its other rows at once, unlike a list that each row is looked up in."""
        is_a_list = self.columns(key, "match") or any(map(_COLUMN_IN_QUERY.search, self.scripts))
        return self.only_tests(key) and not is_a_list

    def is_controlled_by(self, key: Key) -> bool:
        """Whether the table chooses which rows it takes from others, unlike a stage, whose rows it stores."""
        if "*" in self.columns(key, "choice"):
            return key in self.lookups
        is_joined_first = self.may_match(key) and any("*" in self.columns(each, "value") for each in self.sources())
        return key in self.sources() and (self.only_looks_up(key) or (is_joined_first and self.verbs[key] == ["read"]))

    def only_requires_keys(self, key: Key) -> bool:
        """Whether it only keeps the rows whose key is in the table, by EXISTS or IN."""
        uses = {how for table, how in self.taken if table == key}
        is_semi_join = uses - {"match"} == {"choice"} and "*" not in self.columns(key, "choice")
        return is_semi_join and self.verbs[key] == ["read"] and self.only_tests(key) and not self.tests_as_a_flag(key)

    def may_match(self, key: Key) -> bool:
        """Whether it may find the table's rows by a key of other rows."""
        return (key, "match") in self.taken or any(map(_JOINS_BY_NAME.search, self.scripts))

    def reads_the_clock(self) -> bool:
        return any(map(_CLOCK.search, self.scripts))

    def may_store_null(self) -> bool:
        """Whether it takes a highest value with no default. That is NULL for an empty table, and no row is above it."""
        code = without_comments("\n".join(self.scripts))
        return bool(_HIGHEST.search(code)) and not _DEFAULTED.search(code)

    def origins_of(self, column: str) -> set[str]:
        """The columns of its sources that it may copy into this one."""
        if renamed := {name for name, aliases in self.aliases.items() if column in aliases}:
            return renamed
        return {column} if column in self.selected or self.selected == {"*"} else set()

    def summarizes(self) -> bool:
        return any(_GROUPS.search(script) or _TOTAL.search(script) for script in self.scripts)

    def appends_sums(self, key: Key) -> bool:
        """Whether it adds sums by group to the table, also for groups that are there already."""
        return "exclude" not in self.verbs[key] and any(map(_GROUPED_SUM.search, self.scripts))

    def selects_only_sums(self) -> bool:
        """Whether its result is sums, each over a table that is joined to no other, and none is named as earlier."""
        code = "\n".join(self.scripts)
        is_joined = any(how == "match" for _, how in self.taken) or re.search(r"(?i)\bjoin\b", code)
        lists = _FIRST_COLUMNS.findall(code)
        is_summed = bool(lists and _SUM.search(lists[0])) and not is_joined and not _MANY_ROWS.search(code)
        return is_summed and not suggests_old_values([*re.findall(r"\w+", code), *self.target_columns])

    def copied_table(self) -> Key | None:
        """Its only source, if it takes all rows of that as they are."""
        sources = self.sources()
        if len(sources) != 1 or self.verbs[sources[0]][0] in ("create", "drop", "empty"):  # it reads its own new rows
            return None
        return sources[0] if any(map(_WHOLE_TABLE.search, self.scripts)) else None

    def is_named_as_earlier(self, key: Key, writer: "Footprint") -> bool:
        """Whether the names of the two steps, or of what this one stores, suggest that it reads the old rows."""
        targets = self._targets_besides(key)
        is_older = self.sources() == [key] and any(is_older_generation(target, key) for target in targets)
        if is_older or (targets and self.stores_as_old_values(key)):
            return True
        names = [*self.names, *(name for _, *parts in map(as_table, targets) for name in (*parts, " ".join(parts)))]
        is_filtered = any(map(_FILTERED.search, self.scripts))
        if suggests_reader_first(names, writer.names, key, is_filtered=is_filtered):
            return True
        is_joined = len(self.sources()) > 1 and (key, "value") in self.taken
        is_named = bool(targets) and suggests_old_rows(names, key, is_filtered=is_filtered or is_joined)
        return is_named and self.takes_rows_from(key) and not any(map(_GROUPS.search, self.scripts))

    def stores_as_old_values(self, key: Key) -> bool:
        """Whether its columns name copies or totals of the table's present values as earlier ones."""
        is_alone = self.sources() == [key]
        others = set().union(*(names for use, names in self.taken.items() if use != (key, "value")))
        own = self.selected if is_alone else self.columns(key, "value") - others
        stored = {alias for name in own for alias in self.aliases.get(name, ())} - self.computed
        is_total = is_alone and not any(map(PICKS_ROWS.search, map(without_comments, self.scripts)))
        if not any(map(_MANY_ROWS.search, self.scripts)):
            stored |= {each.column for each in self.carried.get(key, ())}
        if not (suggests_old_values(stored | self.computed if is_total else stored) and key in self.reads()):
            return False
        # The earlier values may be in the table: in a column, in the rows of a past period, or in all of it.
        is_past = any(map(_PAST.search, self.filters())) or (is_alone and (key, "match") in self.taken)
        return not (is_past or suggests_old_values([key.name, *self.selected, *others]))

    def totals(self) -> set[tuple[str, ...]]:
        """Each aggregate function that it calls, with its argument."""
        return {each for script in self.scripts for each in _AGGREGATE.findall(script.lower())}

    def filters(self) -> set[str]:
        return {"".join(each.split()) for script in self.scripts for each in _WHERE.findall(script.lower())}

    def named_copies(self, key: Key) -> list[Key]:
        """Its targets that are named after the table, if it takes all rows of that as they are."""
        targets = [each for each in self._targets_besides(key) if extends_name(each, key)]
        copies = (found for script in self.scripts if targets for found in _WHOLE_TABLE.finditer(script))
        name = as_table(key).name.lower()
        is_copied = any(name in (found["source"] or found["copied"]).lower() for found in copies)
        return targets if is_copied and "read" in self.verbs[key] else []

    def copies_any(self, columns: set[str]) -> bool:
        """Whether its copy of a table has one of these columns from the original."""
        lists = (found["columns"] or "*" for found in map(_WHOLE_TABLE.search, self.scripts) if found)
        return any(each.endswith("*") or not columns.isdisjoint(re.findall(r"\w+", each.lower())) for each in lists)

    def looked_up_columns(self, key: Key) -> set[str]:
        """Under their names in the table, and under those that it gives them."""
        names = {each.column for each in self.carried.get(key, ())}
        return names | {name for name, aliases in self.aliases.items() if not names.isdisjoint(aliases)}

    def is_plain_lookup(self, key: Key) -> bool:
        """Whether its code shows that each read of the table only adds values to other rows."""
        return key not in self.beyond_lookup and key not in self.declared_reads

    def columns(self, key: Key, how: ColumnUse) -> set[str]:
        return self.taken.get((key, how), set())

    def uses_only_keys(self, key: Key) -> bool:
        """Whether it only matches the table's rows, and takes a surrogate key from them."""
        used = self.columns(key, "value") | self.columns(key, "unclear") | self.columns(key, "condition")
        taken = used - self.columns(key, "match")
        return bool(taken) and all(map(suggests_a_surrogate_key, taken))

    def may_change_what_is_used(self, key: Key, reader: "Footprint", read: Key) -> bool:
        """Whether it may change, in the table's existing rows, a column that the reader uses of the table `read`."""
        if not (changed := self.overwritten.get(key)):
            return False
        values, unclear = reader.columns(read, "value"), reader.columns(read, "unclear")
        conditions = reader.columns(read, "condition")
        # A column that only marks the current version is set from no column of that name.
        copied = self.selected | (changed if "merge" in self.verbs[key] and self.selected == {"*"} else set())
        if "*" in values or not changed.isdisjoint(values | unclear):
            return True
        if "*" not in changed:
            return not (changed & copied).isdisjoint(conditions | reader.columns(read, "match"))
        is_stored = any(not suggests_a_surrogate_key(column) for column in values - reader.columns(read, "match"))
        return is_stored or any(map(self.origins_of, unclear | conditions))

    def only_looks_up(self, key: Key) -> bool:
        """Whether each of its reads of the table adds to rows from another source, as a fact reads a dimension."""
        joins = (first for first in self.lookups.get(key, ()) if any(map(self._only_reads, first)))
        return sum(1 for _ in joins) >= self.verbs[key].count("read")

    def _targets_besides(self, key: Key) -> list[Key]:
        return [each for each in self.verbs if each != key and not self._only_reads(each)]

    def _only_reads(self, key: Key) -> bool:
        return _READS.issuperset(self.verbs.get(key, ()))

    def roles(self) -> dict[Key, Role]:
        written = [key for key, verbs in self.verbs.items() if not _READS.issuperset(verbs)]
        roles: dict[Key, Role] = {
            key: "create" if key in self.views else _role(self.verbs[key], writes_others=len(written) > 1)
            for key in written
        }
        if len(written) > 1:  # what it writes elsewhere depends on the rows that other steps insert here
            roles |= {key: "merge" for key in self.guards if roles.get(key) == "append"}
        for key in (key for key in written if roles[key] in REPLACING_ROLES and self._copies_a_template(key)):
            roles[key] = "reset" if roles[key] == "rebuild" else "empty"
        merged = (key for key, role in roles.items() if role == "merge")
        return roles | {key: "change" for key in merged if self._only_updates(key)}

    def _copies_a_template(self, key: Key) -> bool:
        """The SQL is that of any full copy, so only the original's name shows that it brings no rows."""
        sources = self.sources()
        is_named = bool(sources) and all(suggests_a_template(each, key) for each in sources)
        return is_named and any(map(_WHOLE_TABLE.search, self.scripts))

    def _only_updates(self, key: Key) -> bool:
        """Whether it replaces or upserts the table's rows by a result of those rows alone, as an UPDATE would."""
        if self.verbs[key][0] == "read" and not (_CLEARS | {"create"}).isdisjoint(self.verbs[key]):
            return not any(verbs[0] == "read" for other, verbs in self.verbs.items() if other != key)
        sources = self.sources()
        uses_old_values = ("advance", key) in self.notes or (key in sources and "merge" in self.verbs[key])
        return uses_old_values and {*sources} <= {key} and key not in self.declared_writes

    def creates(self) -> list[Key]:
        """What it leaves in place for others."""
        return [
            key
            for key, verbs in (self.verbs | self.ignored).items()
            if not CREATES.isdisjoint(verbs) and verbs[-1] != "drop"
        ]

    def reading(self, files: Mapping[Key, list[Key]]) -> "Footprint":
        """With each of these patterns and paths replaced by the files that it stands for."""

        def keys(old: Iterable[Key]) -> set[Key]:
            return {new for key in old for new in files.get(key, [key])}

        def by_key(old: Mapping[Key, T]) -> dict[Key, T]:
            return {new: value for key, value in old.items() for new in files.get(key, [key])}

        verbs: dict[Key, list[str]] = {}
        for key, own in self.verbs.items():
            for new in files.get(key, [key]):
                verbs.setdefault(new, []).extend(own)
        return replace(
            self,
            verbs=verbs,
            via=by_key(self.via),
            declared_reads=keys(self.declared_reads),
            comparisons={(frozenset(keys(kept)), frozenset(keys(lacking))) for kept, lacking in self.comparisons},
            examined={key: keys(others) for key, others in by_key(self.examined).items()},
            lookups={key: [frozenset(keys(each)) for each in firsts] for key, firsts in by_key(self.lookups).items()},
            carried=by_key(self.carried),
            tested=by_key(self.tested),
            beyond_lookup=keys(self.beyond_lookup),
            taken={(new, how): names for (key, how), names in self.taken.items() for new in files.get(key, [key])},
            guards=keys(self.guards),
        )

    def ignore(self, is_ignored: Callable[[Key], bool]) -> None:
        """All that remains of these tables is that they must exist."""
        self.ignored = {key: self.verbs.pop(key) for key in list(self.verbs) if is_ignored(key)}
        self.mentions.update(self.ignored)
        self.objects = {each: actions for each, actions in self.objects.items() if each.table not in self.ignored}
        self.readers = {key: side for key, side in self.readers.items() if key not in self.ignored}
        self.wishes = {key: reason for key, reason in self.wishes.items() if not is_ignored(key)}


_SHARED_SETS: dict[str, Any] = {
    name: frozenset()
    for name in Footprint.__struct_fields__
    if isinstance(getattr(Footprint(), name), set) and name not in ("mentions", "undeclared")
}


def _only_ensures_to_read(verbs: list[str]) -> bool:
    return {*verbs} - _READS == {"ensure"} and not READS.isdisjoint(verbs)


def _role(verbs: list[str], *, writes_others: bool) -> Role:
    """What the step does first tells whether it needs the old rows. What it does last tells what it leaves."""
    actions = [verb for verb in verbs if verb != "annotate"]
    writes = [verb for verb in actions if verb not in READS]
    if writes[0] == "ensure":
        if {*writes} <= {"ensure", "alter", "trigger"}:
            return "ensure"
        return _role([verb for verb in actions if verb != "ensure"], writes_others=writes_others)
    cleared = max((at + 1 for at, verb in enumerate(writes) if verb in _CLEARS), default=0)
    first, undone, lasting = actions[0], {*writes[:cleared]}, {*writes[cleared:]}
    if lasting & FILLS:
        if first in ("create", "drop", "empty"):
            return "reload" if first == "empty" else "rebuild"
        # A read after its last insert, such as a count for the log, matters only if another table gets the result.
        while actions[-1] in READS and not writes_others:
            actions.pop()
        return "append" if {*actions} <= {"append", "exclude"} else "merge"
    if first in ("create", "drop", "empty"):
        if undone & (FILLS | CREATES):
            return "scratch"
        if lasting & CREATES:
            return "reset" if undone else "create"
        return "drop" if "drop" in undone else "empty"
    if {*writes} == {"trigger"}:
        return "trigger"
    return "alter" if lasting & {"alter", "trigger"} and not undone else "change"
