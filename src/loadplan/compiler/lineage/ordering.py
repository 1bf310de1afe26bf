"""The edges that footprints call for, and the pairs of steps whose order the tables cannot tell."""

import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from functools import cache, cached_property
from itertools import combinations, product
from typing import Generic, Literal, NamedTuple, TypeVar

from loadplan.compiler.lineage.feedback import Feedback
from loadplan.compiler.lineage.file_patterns import is_pattern, overlap
from loadplan.compiler.lineage.footprints import FILLING_ROLES, REPLACING_ROLES, Footprint, Role
from loadplan.compiler.lineage.name_signs import is_draft_of, suggests_only_keys
from loadplan.compiler.lineage.names import ROUTINE, Key
from loadplan.compiler.lineage.old_rows import OldRows
from loadplan.compiler.lineage.slices import are_disjoint
from loadplan.model.specs import Readers
from loadplan.sql.lineage.inserts import Shape, gives_less

M = TypeVar("M", bound=Hashable)

# From strong to weak. The last four give way if they would close a cycle.
Strength = Literal[
    "stated",  # by a `readers` line, or by the order of includes
    "inferred",
    "numbers",  # by the numbers in file names
    "lifetime",  # from a plain CREATE to a plain DROP, unless the numbers say otherwise
    "default",  # for an index, a CREATE IF NOT EXISTS or a bound from a load's target, unless the numbers say otherwise
    "wish",
]

_STARTS_AFRESH = frozenset({"create", "reset", "rebuild"})
_CLEARING = frozenset({"reset", "empty", "drop_schema"})  # these go before a step that fills the table again
_MODIFYING = _CLEARING | {"change", "drop", "scratch"}  # these may belong before the readers or after them
# For each role, the roles of the writers that go after it. Clearing roles also go before those that fill the table.
_GOES_BEFORE: dict[Role, set[Role]] = {
    "ensure": {"create", "reset", "rebuild", "trigger", "empty", "reload", "append", "merge", "alter", "change"},
    "create": {"trigger", "empty", "reload", "append", "merge", "alter", "change"},
    "reset": {"trigger", "empty", "alter"},
    "rebuild": {"trigger", "append", "merge", "alter", "change"},
    "empty": {"alter"},
    "reload": {"append", "merge", "alter", "change"},
}
_BUILDING = FILLING_ROLES | {"ensure", "create", "reset"}
_STORING = FILLING_ROLES | {"change"}
_COMMUTING = frozenset({"ensure", "trigger", "append"})
_DOES: dict[Role, str] = {
    "ensure": "creates",
    "create": "creates",
    "reset": "recreates",
    "rebuild": "rebuilds",
    "trigger": "puts a trigger on",
    "empty": "empties",
    "reload": "reloads",
    "append": "appends to",
    "merge": "loads",
    "alter": "alters",
    "change": "changes",
    "drop": "drops",
    "drop_schema": "drops the schema of",
    "scratch": "fills and then clears",
}


class Edge(NamedTuple, Generic[M]):
    first: M
    then: M
    why: str
    strength: Strength = "inferred"
    blocks: bool = True
    settles: bool = True  # whether it answers the question if a writer goes before its readers
    key: Key | None = None  # the table whose rows call for it


class Ambiguity(NamedTuple, Generic[M]):
    """A writer that may belong before this reader of its table, or after it."""

    writer: M
    reader: M
    key: Key


class Tables(Generic[M]):
    """Who writes and who reads each thing."""

    def __init__(self, footprints: Mapping[M, Footprint]) -> None:
        self.footprints = footprints = dict(footprints)
        self.roles = {member: footprint.roles() for member, footprint in footprints.items()}
        self._note_dropped_schemas()
        self.writers: dict[Key, dict[M, Role]] = {}
        self._creators: dict[Key, dict[M, None]] = {}
        for member, roles in self.roles.items():
            for key, role in roles.items():
                self.writers.setdefault(key, {})[member] = role
            for key in footprints[member].creates():
                self._creators.setdefault(key, {})[member] = None
        self._files = [key for key in self.writers if not key.database]
        self._file_patterns = [key for key in self._files if is_pattern(key.name)]
        for member, footprint in footprints.items() if self._files else ():
            if files := self._written_names(member):
                footprints[member] = footprint.reading(files)
        self._reads = {member: footprint.reads() for member, footprint in footprints.items()}
        self._demote_careful_readers()
        self._makers = cache(self._find_makers)
        self.old_rows = OldRows(footprints, self.roles, self.writers, self.readers)
        self.ambiguities = list(self._ambiguities())
        self._ambiguous = {(each.writer, each.key) for each in self.ambiguities}
        self._fed_back = self._reads_that_feed_back()
        self.sides = self._stated_sides()

    def _note_dropped_schemas(self) -> None:
        """To drop a schema is to drop each table in it that the steps use."""
        droppers: dict[Key, list[M]] = {}
        for member, footprint in self.footprints.items():
            for key in (key for key in self.roles[member] if not key.name and "drop" in footprint.verbs[key]):
                droppers.setdefault(key, []).append(member)
        used = dict.fromkeys(key for each in self.footprints.values() for key in each.verbs) if droppers else {}
        for key in (key for key in used if key.name):
            for member in droppers.get(Key(key.database, key.schema, ""), ()):
                if self.roles[member].get(key, "drop") == "drop":
                    self.roles[member][key] = "drop_schema"

    def _demote_careful_readers(self) -> None:
        """One that says IF NOT EXISTS of a table and then reads it is just a reader, if a writer creates it too."""
        careful = {(member, key) for member, keys in self._reads.items() for key in keys if key in self.roles[member]}
        for member, key in careful:
            if any((creator, key) not in careful for creator in self._creators.get(key, ())):
                del self.roles[member][key], self.writers[key][member]

    def _written_names(self, reader: M) -> dict[Key, list[Key]]:
        """For each file that it reads, the other names under which other steps write that file."""
        found = {}
        for key in (key for key in self.footprints[reader].reads() if not key.database):
            written = [
                each for each in self._files_like(key) if each in self.writers and each not in self.roles[reader]
            ]
            if written and written != [key]:
                found[key] = list(dict.fromkeys(written))
        return found

    def writers_of(self, key: Key) -> list[tuple[M, Key]]:
        """With the name under which each writes it."""
        written = [key] if key.database else self._files_like(key)
        return [(member, each) for each in written for member in self.writers.get(each, ())]

    def _files_like(self, read: Key) -> list[Key]:
        """A file may be named by a pattern, or be part of a folder that is written as a whole."""
        folders = [Key("", "", read.name[:at]) for at, letter in enumerate(read.name) if letter == "/"]
        others = self._files if is_pattern(read.name) else self._file_patterns
        return [read, *folders, *(file for file in others if file != read and overlap(read.name, file.name))]

    @cached_property
    def readers(self) -> dict[Key, list[M]]:
        """The steps that read rows of each table, whether they also write it or not."""
        readers: dict[Key, list[M]] = {}
        for member, footprint in self.footprints.items():
            for key in filter(footprint.reads_rows, footprint.verbs):
                readers.setdefault(key, []).append(member)
        return readers

    # What the tables leave open

    def _ambiguities(self) -> Iterator[Ambiguity[M]]:
        for reader, keys in self._reads.items():
            for key in filter(self.footprints[reader].reads_rows, keys):
                for writer in self.writers.get(key, ()):
                    if writer != reader and self._is_ambiguous(writer, reader, key) and not self._is_only_shown(key):
                        yield Ambiguity(writer, reader, key)

    def _is_only_shown(self, key: Key) -> bool:
        """Whether its one writer recreates it, and its readers store nothing, so that no order loads more rows."""
        is_recreated = [*self.writers[key].values()] == ["reset"]
        readers = (reader for reader in self.readers[key] if reader not in self.writers[key])
        return is_recreated and all(self.footprints[reader].only_selects() for reader in readers)

    def _is_ambiguous(self, writer: M, reader: M, key: Key) -> bool:
        role = self.writers[key][writer]
        return role in _MODIFYING or (role in FILLING_ROLES and self.old_rows.may_be_needed(writer, reader, key))

    def _reads_that_feed_back(self) -> dict[tuple[M, M, Key], set[M]]:
        """Each load, reader and target, with the writers that use this read to decide what the load takes."""
        readers: dict[M, list[M]] = {}
        for writer, reader, key in self.ambiguities:
            if "delete" in self.footprints[writer].verbs.get(key, ()) or self.old_rows.may_be_needed(
                writer, reader, key
            ):
                readers.setdefault(writer, []).append(reader)
        feedback = Feedback(self.old_rows)
        found: dict[tuple[M, M, Key], set[M]] = {}
        for writer, own_readers in readers.items():
            for read in feedback.reads(writer, own_readers):
                found.setdefault(read, set()).add(writer)
        return found

    def only_reflects_targets(self, writer: M) -> bool:
        """Whether all that it stores comes from its readers' targets. It then loses no rows by going first."""
        footprint = self.footprints[writer]
        targets = {key for (_, step, key), writers in self._fed_back.items() if step == writer and writer in writers}
        is_computed = bool(targets) and targets.issuperset(footprint.reads())
        return is_computed and not footprint.reads_the_clock() and not footprint.may_store_null()

    def _stated_sides(self) -> dict[tuple[M, Key], Readers]:
        """A `readers` line is about the tables whose order is open. If there are none, it is about all."""
        sides: dict[tuple[M, Key], Readers] = {}
        for member, footprint in self.footprints.items():
            stated = [key for key in self.roles[member] if self._line_for(member, key)] if footprint.readers else []
            open_keys = [key for key in self._open_keys(member) if self._line_for(member, key)] if stated else []
            sides |= {(member, key): side for key in open_keys or stated if (side := self._line_for(member, key))}
        return sides

    def _open_keys(self, writer: M) -> list[Key]:
        roles = self.roles[writer]
        return [key for key in roles if (writer, key) in self._ambiguous or roles[key] in _MODIFYING - {"scratch"}]

    def _line_for(self, member: M, key: Key) -> Readers | None:
        lines = self.footprints[member].readers
        return lines.get(key) or lines.get(Key(key.database, key.schema, ""))

    def readers_moved_by_a_line(self, writer: M) -> Iterator[tuple[M, Key]]:
        """Those that a `readers` line of the writer would be about, each with its table."""
        for key in self._open_keys(writer):
            yield from ((reader, key) for reader in self.readers.get(key, ()) if reader != writer)

    def side(self, writer: M, key: Key) -> Readers | None:
        """Where the writer's `readers` line puts the readers of that table."""
        return self.sides.get((writer, key))

    # Edges

    def edges(self, idle: Collection[M] = ()) -> Iterator[Edge[M]]:
        """`idle` steps will not run, so they fill no table that another has cleared."""
        yield from self.as_stated()
        yield from self._readers_after_writers()
        yield from self._last_values_after_draws()
        yield from self._sqlite_sequence_after_inserts()
        yield from self._writers_by_role()
        yield from (edge for edge in self.clearing_edges if edge.then not in idle)
        yield from self._drops_last()
        yield from self._users_after_definitions()
        yield from self._wishes()
        yield from self._catalog_readers_last()

    def as_stated(self) -> Iterator[Edge[M]]:
        for (writer, key), side in self.sides.items():
            does = f"{self.does(writer, key)} {key}"
            for other in self.readers.get(key, ()):
                if side == "after" and other not in self.writers[key]:
                    yield Edge(writer, other, f"which {does}, and says 'readers: after'", "stated")
                elif side == "before" and self.side(other, key) != "before":
                    yield Edge(other, writer, f"which reads {key}, by 'readers: before'", "stated")

    def _readers_after_writers(self) -> Iterator[Edge[M]]:
        for member, keys in self._reads.items():
            footprint = self.footprints[member]
            for key in keys:
                through = f" (used through {footprint.via[key]})" if key in footprint.via else ""
                verb = "defines" if key.name.endswith(ROUTINE) else "writes"
                reads_rows = footprint.reads_rows(key)
                for writer, role in self.writers.get(key, {}).items():
                    why = f"which {verb} {key}{through}"
                    if not reads_rows and role == "drop":
                        yield Edge(member, writer, f"which uses {key} before it is dropped", "default")
                    elif not reads_rows and self.needs_unique_key(writer, member, key):
                        yield Edge(member, writer, f"which gives {key} a unique key")
                    elif not reads_rows or (self._is_only_shown(key) and not self.side(writer, key)):
                        yield Edge(writer, member, why, "default")
                    elif not (self.side(writer, key) or self._is_ambiguous(writer, member, key)):
                        # Only the step that is asked about may go before the load. Another one could be a report.
                        asked = self._fed_back.get((writer, member, key), set())
                        strength: Strength = "default" if member in asked else "inferred"
                        yield Edge(writer, member, why, strength, settles=not asked, key=key)

    def _last_values_after_draws(self) -> Iterator[Edge[M]]:
        """A step that reads a sequence, and has not drawn from it, gets the value that another step drew."""
        listers = [member for member, footprint in self.footprints.items() if footprint.lists_sequences]
        drawers: dict[Key, list[M]] = {}
        for member, footprint in self.footprints.items():
            for key in sorted(footprint.draws - footprint.ignored.keys()):
                drawers.setdefault(key, []).append(member)
        for key, members in drawers.items():
            why = f"which draws from {key}"
            for reader in self.readers.get(key, ()):
                footprint = self.footprints[reader]
                if key not in self.roles[reader] and (key in footprint.last_values or key not in footprint.draws):
                    yield from (Edge(drawer, reader, why) for drawer in members)
            # The text does not show which of the listed sequences it wants.
            yield from (Edge(drawer, lister, why, "default") for drawer, lister in product(members, listers))

    def _sqlite_sequence_after_inserts(self) -> Iterator[Edge[M]]:
        """SQLite keeps each table's last number there. A reader that names no table in quotes may want any."""
        for key in (key for key in self.readers if key.name == "sqlite_sequence"):
            for reader in (each for each in self.readers[key] if key not in self.roles[each]):
                code = " ".join(self.footprints[reader].scripts).lower()
                tables = [table for table in self.writers if table.database == key.database]
                for table in [table for table in tables if f"'{table.name}'" in code] or tables:
                    fillers = (each for each in self.old_rows.fillers(table) if each != reader)
                    yield from (Edge(each, reader, f"which moves {key} for {table}", "default") for each in fillers)

    def needs_unique_key(self, writer: M, other: M, key: Key) -> bool:
        """Without the key, an insert that relies on a conflict finds none, and doubles rows."""
        relies = ("on_conflict", key) in self.footprints[writer].notes and writer not in self._creators.get(key, ())
        return relies and ("unique_key", key) in self.footprints[other].notes

    def _writers_by_role(self) -> Iterator[Edge[M]]:
        for key, writers in self.writers.items():
            if len(writers) < 2 or not key.name:
                continue
            by_role: dict[Role, list[M]] = {}
            for member, role in writers.items():
                by_role.setdefault(role, []).append(member)
            for earlier, later in product(by_role, repeat=2):
                if later in _GOES_BEFORE.get(earlier, ()):
                    for first, then in product(by_role[earlier], by_role[later]):
                        if earlier in _STARTS_AFRESH | {"reload"} and self.renames(then, key):
                            continue  # it may put the new table in place, or move the old one out of the way
                        if self.side(first, key) != "before" or not self.clears(first, key):
                            strength: Strength = "default" if earlier == "ensure" else "inferred"
                            yield Edge(first, then, f"which {_DOES[earlier]} {key}", strength, key=key)
            for then in (member for member in writers if self._swaps_in(member, key)):
                builders = (member for member, role in writers.items() if role in _BUILDING and member != then)
                yield from (Edge(first, then, f"which {self.does(first, key)} {key}") for first in builders)
            yield from self._plain_inserts_first(key, by_role.get("append", []))
            yield from self._totals_last(key, by_role.get("append", []), by_role.get("merge", []))
            if by_role.keys() <= {"append", "merge"}:  # one of them may create it if it is not there
                for then in writers:
                    yield from (
                        Edge(first, then, f"which creates {key}", "wish") for first in self._makers_for(then, key)
                    )

    def renames(self, member: M, key: Key) -> bool:
        """Whether it gives another name to the table that it finds."""
        return key in self.footprints[member].renames and self.writers[key][member] in ("change", "merge")

    def _swaps_in(self, member: M, key: Key) -> bool:
        """Whether it renames a table that other steps fill only for that purpose."""
        if not self.renames(member, key) or not is_draft_of(key, self.footprints[member].renames[key]):
            return False
        is_filled = any(role in FILLING_ROLES for other, role in self.writers[key].items() if other != member)
        return is_filled and not self.has_pure_readers(key)

    def has_pure_readers(self, key: Key) -> bool:
        """Whether a step reads the table and does not write it."""
        return any(reader not in self.writers[key] for reader in self.readers.get(key, ()))

    def _totals_last(self, key: Key, appenders: list[M], others: list[M]) -> Iterator[Edge[M]]:
        """An insert of a total of its target waits for the target's rows."""
        for then in others:
            if self.footprints[then].stores_a_total(key):
                yield from (Edge(first, then, f"which appends to {key}") for first in appenders)

    def _plain_inserts_first(self, key: Key, appenders: list[M]) -> Iterator[Edge[M]]:
        """An insert that leaves out the target's rows would double those that a plain insert adds later."""
        checking = dict.fromkeys(each for each in appenders if self._skips_known_rows(each, key))
        plain = (each for each in appenders if "exclude" not in self.footprints[each].verbs[key])
        for first, then in product(plain, checking):
            yield Edge(first, then, f"which appends to {key} without checking for known rows", "default")

    @cached_property
    def clearing_edges(self) -> list[Edge[M]]:
        """A step that clears a table goes before those that fill it, unless it says that the readers go first."""
        edges: list[Edge[M]] = []
        for key, writers in self.writers.items():
            for clearer in (member for member in writers if key.name and self.clears(member, key)):
                side, does = self.side(clearer, key), f"which {self.does(clearer, key)} {key}"
                for filler in (member for member in writers if self._fills_after(member, writers[clearer], key)):
                    if side == "before" and not self._drops_input(clearer, key):
                        edges.append(Edge(filler, clearer, f"which fills {key} for its readers", "stated"))
                    else:
                        edges.append(Edge(clearer, filler, does, "stated" if side else "inferred", key=key))
        return edges

    def may_clean_up(self, member: M, key: Key) -> bool:
        """Whether the rows that it clears may have come from outside, for a load that has yet to read them."""
        roles, footprint = self.roles[member], self.footprints[member]
        if key not in roles or ("create" in self.writers[key].values() and not self._drops_input(member, key)):
            return False
        readers = [reader for reader in self.readers.get(key, ()) if reader not in self.writers[key]]
        if roles[key] not in ("empty", "reset") and not self._drops_input(member, key):
            readers = [reader for reader in readers if self.old_rows.may_discard_input(member, reader, key)]
        elif not self.old_rows.has_a_source(key):
            return bool(readers)  # which would get no rows but constants
        # A script that creates all that a load fills sets that load up.
        created = set(footprint.creates())
        return not all(created.issuperset(self.old_rows.kept_targets(reader)) for reader in readers)

    def _drops_input(self, member: M, key: Key) -> bool:
        """Whether it drops the schema of a table that no step fills."""
        fills = (role in FILLING_ROLES or self.defines(each, key) for each, role in self.writers[key].items())
        return self.writers[key][member] == "drop_schema" and not any(fills)

    def empties_input(self, pair: Ambiguity[M]) -> bool:
        return self.clears(pair.writer, pair.key) or self.old_rows.may_discard_input(*pair)

    def is_stage(self, pair: Ambiguity[M], running: Collection[M]) -> bool:
        """Whether the writer empties the table, and another step of the run brings new rows into it."""
        writer, _, key = pair
        if not self.empties_input(pair) or self.old_rows.may_back_up(*pair):
            return False
        fills = (each for each in self.writers[key] if self._fills_after(each, self.writers[key][writer], key))
        return any(each in running and self.old_rows.brings_new_rows(each, key) for each in fills)

    def _fills_after(self, member: M, clearing: Role, key: Key) -> bool:
        role, footprint = self.writers[key][member], self.footprints[member]
        if clearing == "drop_schema":
            return member in self._creators.get(key, ()) or self.defines(member, key)
        if role not in ("append", "merge") and (clearing, role) != ("reset", "reload"):
            return False
        # Dynamic SQL may only update the table, and once that is empty no witness can tell.
        if footprint.may_only_clean_up(key):
            return False
        # One that takes its rows only from the table itself has nothing to fill it with.
        return "read" not in footprint.verbs[key] or any(map(footprint.reads_rows, footprint.verbs.keys() - {key}))

    def _drops_last(self) -> Iterator[Edge[M]]:
        """A plain DROP could go before a plain CREATE only if the table exists. This order then fails at the CREATE."""
        for key, writers in self.writers.items():
            creators = list(self._creators.get(key, ()))
            droppers = [member for member in writers if "drop" in self.footprints[member].verbs.get(key, ())]
            if len(creators) != 1 or len(droppers) != 1 or writers[dropper := droppers[0]] != "drop":
                continue
            pair = (self.footprints[each] for each in (*creators, dropper))
            is_strict = all(("strict", key) in each.notes and not each.is_procedural for each in pair)
            if is_strict and self.has_pure_readers(key) and not self.side(dropper, key):
                for user in (*writers, *self.readers.get(key, ())):
                    yield Edge(user, dropper, f"which uses {key} before it is dropped", "lifetime")

    def _users_after_definitions(self) -> Iterator[Edge[M]]:
        """Schemas, tables, types and extensions must exist. Here a wrong order is loud, so these are only wishes."""
        defined = {name: member for member, footprint in self.footprints.items() for name in footprint.defines if name}
        extenders = [member for member, footprint in self.footprints.items() if "" in footprint.defines]
        has_schemas = any(not key.name for key in self.writers)
        for member, footprint in self.footprints.items():
            needed = set(footprint.mentions)
            if has_schemas:
                needed.update(Key(key.database, key.schema, "") for key in footprint.verbs | footprint.ignored)
            for key in sorted(needed):
                for maker in self._makers_for(member, key):
                    yield Edge(maker, member, f"which creates {key}", "wish")
            if defined:
                for name in sorted(defined.keys() & re.findall(r"\w+", " ".join(footprint.scripts).lower())):
                    yield Edge(defined[name], member, f"which defines {name}", "wish")
            if "" not in footprint.defines:
                yield from (Edge(extender, member, "which creates an extension", "wish") for extender in extenders)

    def _makers_for(self, member: M, key: Key) -> list[M]:
        if key.name:
            return [] if member in self._creators.get(key, ()) else self._makers(key)
        # To drop a schema undoes everything in it, also another script's IF NOT EXISTS.
        writers, makers = self.writers.get(key, {}), self._makers(key)
        if member not in writers:
            return makers
        return [maker for maker in makers if writers[member] == "ensure" != writers[maker]]

    def _find_makers(self, key: Key) -> list[M]:
        """Of the scripts that say IF NOT EXISTS, the others need only one."""
        writers, creators = self.writers.get(key, {}), self._creators.get(key, {})
        outright = [
            member for member, role in writers.items() if role in _STARTS_AFRESH or (not key.name and role != "ensure")
        ]
        ensuring = sorted(
            creators, key=lambda member: (writers.get(member) != "ensure", len(self.footprints[member].verbs))
        )
        return [*outright, *ensuring[:1]] if creators.keys().isdisjoint(outright) else outright

    def _wishes(self) -> Iterator[Edge[M]]:
        """What had better be loaded first."""
        for member, footprint in self.footprints.items():
            for key, reason in footprint.wishes.items():
                for writer, written in self.writers_of(key) if key not in self.roles[member] else ():
                    yield Edge(writer, member, f"which writes {written}, {reason}", "wish")

    def _catalog_readers_last(self) -> Iterator[Edge[M]]:
        """The catalog shows what every write and ANALYZE has done. In a cycle the earlier of these edges stay."""
        users = {member: each for member, each in self.footprints.items() if each.reads_all}
        # One that also takes rows from tables may be a load, which the others have to see.
        for member in sorted(users, key=lambda m: sum(key.name not in users[m].catalogs for key in users[m].sources())):
            stores = any(
                role in _STORING and not key.name.endswith(ROUTINE) for key, role in self.roles[member].items()
            )
            if users[member].catalogs and not users[member].unseen_verbs and (stores or not self.roles[member]):
                for other, each in self.footprints.items():
                    annotates = any("annotate" in verbs for verbs in each.verbs.values())
                    if self.roles[other] or annotates or (each.reads_all and not each.catalogs):
                        yield Edge(other, member, "as it reads the catalog", "wish")
        for member in (member for member in users if not self.roles[member]):
            writers = (other for other, roles in self.roles.items() if roles)
            yield from (Edge(writer, member, "as it works on every table", "wish") for writer in writers)

    def rivals(self, members: Iterable[M]) -> Iterator[tuple[Key, list[M]]]:
        """Each thing that several of `members` write, with those in the given order."""
        position = {member: at for at, member in enumerate(members)}
        for key, writers in self.writers.items():
            present = [each for each, role in writers.items() if each in position and (key.name or role != "ensure")]
            if len(present) > 1:
                yield key, sorted(present, key=position.__getitem__)

    @cached_property
    def conflicts(self) -> list[tuple[Key, M, M]]:
        """Pairs of writers whose order matters, although their roles alone would leave it free."""
        found: list[tuple[Key, M, M]] = []
        for key, writers in self.writers.items():
            if key.name.endswith(ROUTINE) and self.has_pure_readers(key):
                found += ((key, *pair) for pair in combinations(writers, 2) if self._define_differently(*pair, key))
            ensuring = [member for member, role in writers.items() if role == "ensure"]
            renaming = (member for member in writers if ensuring and self._rename_depends_on_existence(member, key))
            found += ((key, *pair) for pair in product(ensuring, renaming) if pair[0] != pair[1])
            alike: dict[tuple[bool, frozenset[Shape], frozenset[tuple[str, ...]]], list[M]] = {}
            for member in (member for member in writers if self._skips_known_rows(member, key)):
                shapes = frozenset(self.footprints[member].shapes.get(key, ()))
                kind = self._stores_attributes(member, key), shapes, self._literals(member, key)
                alike.setdefault(kind, []).append(member)
            for some, others in (*combinations(alike.values(), 2), *((each, each) for each in alike.values())):
                if self.may_disagree(some[0], others[0], key):
                    pairs = combinations(some, 2) if some is others else product(some, others)
                    found += ((key, *pair) for pair in pairs)
        return found

    def _define_differently(self, member: M, other: M, key: Key) -> bool:
        own, others = (self.footprints[each].versions.get(key, {}) for each in (member, other))
        return any(others.get(signature, digest) != digest for signature, digest in own.items())

    def defines(self, member: M, key: Key) -> bool:
        """Whether it defines that view or routine."""
        return key in self.footprints[member].views or key in self.footprints[member].versions

    def _rename_depends_on_existence(self, member: M, key: Key) -> bool:
        """Whether its rename leaves no table of this name, or needs the name to be free."""
        renames, verbs = self.footprints[member].renames, self.footprints[member].verbs.get(key, [])
        return (key in renames and verbs[-1:] == ["drop"]) or (key in renames.values() and verbs[:1] == ["create"])

    def _skips_known_rows(self, member: M, key: Key) -> bool:
        is_checking = self.writers[key][member] == "append" and "exclude" in self.footprints[member].verbs[key]
        return is_checking and not self.tests_target(member, key)

    def tests_target(self, member: M, key: Key) -> bool:
        """Whether one row of the table may keep many of its rows out, as with a test for a day or an empty table."""
        return self.writers[key][member] == "append" and ("tests_target", key) in self.footprints[member].notes

    def _stores_attributes(self, member: M, key: Key) -> bool:
        return ("attributes", key) in self.footprints[member].notes and not suggests_only_keys(key)

    def _literals(self, member: M, key: Key) -> frozenset[tuple[str, ...]]:
        return frozenset(self.footprints[member].literals.get(key, ()))

    def may_disagree(self, member: M, other: M, key: Key) -> bool:
        """Whether both insert only new keys, and may bring different values for the same key."""
        if not (self._skips_known_rows(member, key) and self._skips_known_rows(other, key)):
            return False
        if self._literals(member, key) != self._literals(other, key):
            return True
        pairs = ((member, other), (other, member))
        return any(self._stores_attributes(one, key) or self.gives_less(one, two, key) for one, two in pairs)

    def gives_less(self, member: M, other: M, key: Key) -> bool:
        """Whether both insert only new keys, and the first may store a placeholder where the other has data."""
        if not (self._skips_known_rows(member, key) and self._skips_known_rows(other, key)):
            return False
        shapes = (self.footprints[each].shapes.get(key, ()) for each in (member, other))
        return any(gives_less(*pair) for pair in product(*shapes))

    def is_indifferent(self, member: M, key: Key) -> bool:
        """To create a table if it is missing changes no row, whenever it happens, unless a step drops the table."""
        return self.writers[key][member] == "ensure" and key not in self._dropped

    @cached_property
    def _dropped(self) -> set[Key]:
        return {key for key, writers in self.writers.items() if "drop" in writers.values()}

    def commutes(self, member: M, key: Key) -> bool:
        """Among such writers the order makes no difference."""
        role = self.writers[key][member]
        if ("trigger_reads", key) in self.footprints[member].notes:  # it may skip or change a row by the earlier ones
            return False
        if role in _COMMUTING:
            return not self.tests_target(member, key)
        return (role == "scratch" and key in self._work_tables) or (member, key) in self._own_slices

    @cached_property
    def _own_slices(self) -> set[tuple[M, Key]]:
        """The steps that reload a slice of a table, to which no other reload of a slice and no append adds rows."""
        found = set()
        for member, footprint in self.footprints.items():
            for key in (key for key in footprint.slices if self.roles[member].get(key) == "merge"):
                others = ((self.footprints[each], role) for each, role in self.writers[key].items() if each != member)
                rivals = (
                    other for other, role in others if role == "append" or (role == "merge" and key in other.slices)
                )
                if all(are_disjoint(footprint, other, key) for other in rivals):
                    found.add((member, key))
        return found

    @cached_property
    def _work_tables(self) -> set[Key]:
        return {key for key, writers in self.writers.items() if {*writers.values()} <= {"scratch", "ensure"}}

    def clears(self, member: M, key: Key) -> bool:
        """Also if it puts no new rows back, after the readers."""
        role = self.writers[key][member]
        if role in REPLACING_ROLES and self.side(member, key) == "before":
            return not self.old_rows.brings_new_rows(member, key)
        return role in _CLEARING

    def does(self, member: M, key: Key) -> str:
        if self.defines(member, key):
            return "defines"
        if ("refresh", key) in self.footprints[member].notes and self.writers[key][member] == "append":
            return "refreshes"
        if key in self.footprints[member].declared_writes and self.writers[key][member] == "merge":
            return "writes"
        return "renames" if self.renames(member, key) else _DOES[self.writers[key][member]]
