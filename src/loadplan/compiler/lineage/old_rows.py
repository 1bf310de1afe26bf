"""Tells which readers may need a table's rows as they were before a step fills it."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import cache, cached_property
from itertools import chain
from typing import Generic, TypeVar

from loadplan.compiler.lineage.footprints import FILLING_ROLES, PICKS_ROWS, REPLACING_ROLES, Footprint, Role
from loadplan.compiler.lineage.name_signs import suggests_rejects
from loadplan.compiler.lineage.names import ROUTINE, Key
from loadplan.compiler.lineage.new_rows import NewRows
from loadplan.compiler.lineage.passed_columns import PassedColumns
from loadplan.compiler.lineage.write_backs import WriteBacks
from loadplan.compiler.reach import walk
from loadplan.sql.conditions import without_comments

M = TypeVar("M", bound=Hashable)
_DIFFERENCE = re.compile(r"(?i)[\w)]\s*-\s*[a-z_(]|<>|!=|\)\s*[<>=]|[<>=]\s*\(|\b(?:except|minus|distinct\s+from)\b")
_COMBINES = re.compile(r"(?i)-\s*[a-z_(]|\bintersect|\bunion(?!\s+all)|\b(?:in|exists|any|from)\s*\(\s*(?:sel|from)")
_SUBTRACTS = re.compile(r"(?i)\b(\w+)\s*=\s*(?:\w+\.)?\1\s*-")
_CHANGING_ROLES = FILLING_ROLES | {"change"}


class OldRows(Generic[M]):
    def __init__(
        self,
        footprints: Mapping[M, Footprint],
        roles: Mapping[M, Mapping[Key, Role]],
        writers: Mapping[Key, Mapping[M, Role]],
        readers: Mapping[Key, list[M]],
    ) -> None:
        self.footprints, self.roles, self.writers, self.readers = footprints, roles, writers, readers
        self._sources = cache(lambda member: footprints[member].sources())
        self._totals, self._filters = cache(lambda m: footprints[m].totals()), cache(lambda m: footprints[m].filters())
        self._keeps_a_copy = cache(self._find_whether_it_keeps_a_copy)
        self._savers = WriteBacks(footprints, writers).savers
        self.keeps_rows = cache(self._find_whether_it_keeps_rows)
        self._feeds_a_load = cache(self._find_whether_it_feeds_a_load)
        self._stores_a_position = cache(lambda writer, key: footprints[writer].stores_a_position(key))
        self._adds_only_constants = cache(lambda writer, key: footprints[writer].adds_only_constants(key))
        new_rows = NewRows(footprints, writers)
        self.brings_new_rows, self._advances = new_rows.come_from, new_rows.advances
        self._holds_a_position = cache(self._find_whether_it_holds_a_position)
        self.copied_table = cache(lambda writer: footprints[writer].copied_table())
        self._summarizes = cache(lambda writer: footprints[writer].summarizes())
        self._selects_one_row = cache(lambda writer, key: footprints[writer].selects_one_row(key))
        self._is_tested_later = cache(PassedColumns(footprints, roles, writers).are_tested)
        self._deletes_staged_rows = cache(self._find_whether_it_deletes_staged_rows)

    def may_be_needed(self, writer: M, reader: M, key: Key) -> bool:
        """Whether new rows in the table may make the reader miss rows that no later run makes up for."""
        if self.writers[key][writer] in REPLACING_ROLES and self.lists_rejects(writer, reader, key):
            return self.is_meant_to_go_first(writer, reader, key)
        return (
            self._changes_a_control_table(writer, reader, key)
            or self._moves_a_watermark(writer, reader, key)
            or self.only_changes_state(writer, reader, key)
            or self.is_meant_to_go_first(writer, reader, key)
            or self._discards_backed_up_values(writer, reader, key)
            or self._deletes_staged_rows(reader)
            or self._compares_with_source(writer, reader, key)
            or self.retries_rows(writer, reader, key)
            or self.totals_its_input(writer, reader, key)
            or self._reads_copy_and_original(writer, reader, key)
        )

    def _changes_a_control_table(self, writer: M, reader: M, key: Key) -> bool:
        """Whether it overwrites values by which the reader chooses the rows that it keeps."""
        own, footprint = self.footprints[writer], self.footprints[reader]
        if not (footprint.is_controlled_by(key) and self._overwrites(writer, key) and self.keeps_rows(reader)):
            return False
        choice, match, condition = (footprint.columns(key, how) for how in ("choice", "match", "condition"))
        changed = own.overwritten.get(key, {"*"}) if self._is_kept(key) else {"*"}
        if self._adds_only_constants(writer, key):  # only_changes_state tells a list of constants from a flag
            return False
        if "*" in choice:
            return True
        if footprint.only_requires_keys(key) and self._is_a_stage(writer, key):
            return False
        if self._is_a_dimension(writer, reader, key):
            sets_a_status = "merge" in own.verbs[key] and not condition.isdisjoint(changed - own.selected)
            return sets_a_status and not footprint.uses_only_keys(key)
        return "*" in changed or not changed.isdisjoint(choice | match | condition)

    def _is_a_stage(self, writer: M, key: Key) -> bool:
        """Whether it is reloaded with rows that a load stores."""
        loads = (each for each in self.readers[key] if each != writer and self.keeps_rows(each))
        is_reloaded = self.writers[key][writer] in REPLACING_ROLES and self.brings_new_rows(writer, key)
        return is_reloaded and any(self.footprints[each].takes_rows_from(key) for each in loads)

    def _is_a_dimension(self, writer: M, reader: M, key: Key) -> bool:
        """Whether the table gives the reader values, or only keys that come from the reader's own input."""
        own, footprint = self.footprints[writer], self.footprints[reader]
        if footprint.columns(key, "value") - footprint.columns(key, "match"):
            return True
        # A column with no qualifier is the table's only if the writer may have it too.
        names = footprint.columns(key, "unclear") | footprint.looked_up_columns(key)
        is_given = any(own.origins_of(name) or name in own.computed or self.copied_table(writer) for name in names)
        if own.sources() and not self.has_other_origins(writer, reader, key):
            return bool(names) or not footprint.columns(key, "condition")
        return is_given and not (self._summarizes(writer) and len(own.selected) < 2)

    def _moves_a_watermark(self, writer: M, reader: M, key: Key) -> bool:
        """Here even an insert makes the reader miss rows. Where its code does not show that, the writer's may."""
        is_a_watermark = (
            (self.footprints[reader].filters_by(key) and not self._is_the_new_side(writer, reader, key))
            or self._stores_a_position(writer, key)
            or self.stores_a_counter(writer, reader, key)
        )
        is_direct = is_a_watermark and self._misses_rows_for_good(reader, key)
        return is_direct or (writer, reader, key) in self._indirect_watermarks

    def lists_rejects(self, writer: M, reader: M, key: Key) -> bool:
        """Rejects that are found by way of the load's target may be all the rows that it has yet to load."""
        own, footprint = self.footprints[writer], self.footprints[reader]
        if not (suggests_rejects(key) and {*footprint.verbs[key]} == {"exclude"} and own.tested):
            return False
        is_alike = any(tests & footprint.tested.get(table, set()) for table, tests in own.tested.items())
        seeks_new_rejects = is_alike or any(map(suggests_rejects, self.roles[reader]))
        inputs = walk(own.reads(), lambda table: (k for w in self.fillers(table) for k in self.footprints[w].reads()))
        return not seeks_new_rejects and {*self.kept_targets(reader), *self.roles[reader]}.isdisjoint(inputs)

    def has_a_source(self, key: Key) -> bool:
        """Whether a step brings new rows into the table. If none does, its rows may come from outside."""
        return any(self.brings_new_rows(filler, key) for filler in self.fillers(key))

    def only_changes_state(self, writer: M, reader: M, key: Key) -> bool:
        """Whether its inserts bring no new rows, and so act as an UPDATE or a DELETE does. A seed list is exempt."""
        own, footprint, role = self.footprints[writer], self.footprints[reader], self.writers[key][writer]
        if role not in FILLING_ROLES or self._is_new(writer, key):
            return False
        if (own.may_only_clean_up(key) or self._advances(writer, reader, key)) and self.keeps_rows(reader):
            return True
        is_seed, sets_a_flag = self._adds_only_constants(writer, key), footprint.tests_as_a_flag(key)
        if not is_seed and not (sets_a_flag and own.scripts and not own.sources()):
            if self.brings_new_rows(writer, key):
                return False
            # An append and the reader that supplies its rows are asked about as a cycle.
            return role != "append" or self.roles[reader].keys().isdisjoint(self.origins(writer, key))
        overwrites = key in own.overwritten and key not in own.slices  # a slice holds only the rows that it put there
        discards = overwrites or not {"empty", "drop"}.isdisjoint(own.verbs[key])
        return (sets_a_flag or (discards and footprint.takes_rows_from(key))) and self.keeps_rows(reader)

    def may_discard_input(self, writer: M, reader: M, key: Key) -> bool:
        """Whether the writer clears the reader's input, and puts no new rows back."""
        return self.writers[key][writer] in REPLACING_ROLES and self.only_changes_state(writer, reader, key)

    def stores_a_counter(self, writer: M, reader: M, key: Key) -> bool:
        """Whether it copies a value that each run advances, such as the next business date, for use with other rows."""
        own, footprint = self.footprints[writer], self.footprints[reader]
        if len(self._sources(reader)) < 2:
            return False
        for source in (source for source in self._sources(writer) if source != key):
            for member, role in self.writers.get(source, {}).items():
                if role == "change" and ("advance", source) in self.footprints[member].notes:
                    # An update that cleans a source goes before the read, and the reader wants its values.
                    is_after_read = member == writer and own.verbs[source][0] == "read"
                    if is_after_read or not (footprint.takes_rows_from(key) or key in footprint.carried):
                        return True
        return False

    def totals_its_input(self, writer: M, reader: M, key: Key) -> bool:
        """Whether it stores one row of totals of the reader's input, which may be meant as the next run's offset."""
        if key not in self._sources(reader) or not self._selects_one_row(writer, key) or self._is_new(writer, key):
            return False
        inputs = {*self._sources(reader)} - {key}
        return self.keeps_rows(reader) and not inputs.isdisjoint(self._sources(writer))

    def _reads_copy_and_original(self, writer: M, reader: M, key: Key) -> bool:
        """A full copy of a table that the plan loads equals that table, unless it is older."""
        original = self.copied_table(writer)
        if not (original and self.fillers(original) and self.footprints[reader].reads_rows(original)):
            return False
        is_only_a_copy = {*self.writers[key].values()} - {"ensure"} <= REPLACING_ROLES and not self._is_new(writer, key)
        return is_only_a_copy and original not in self.roles[reader] and self.footprints[writer].copies_any(set())

    def may_back_up(self, writer: M, reader: M, key: Key) -> bool:
        is_a_copy = self._keeps_a_copy(reader, key) or reader in self._savers(key)
        return is_a_copy or self.is_meant_to_go_first(writer, reader, key)

    def is_meant_to_go_first(self, writer: M, reader: M, key: Key) -> bool:
        """Whether names, or the later use of its result, suggest that the reader goes before the writer."""
        own, footprint = self.footprints[writer], self.footprints[reader]
        if key.name.endswith(ROUTINE) or not footprint.reads_rows(key) or self._is_new(writer, key):
            return False
        end, is_start = re.subn(r"(?<![a-z])(?:start|begin)(?![a-z])", "end", "/".join(footprint.names).lower())
        siblings = chain(self.readers[key], *map(self.writers.__getitem__, self.roles[reader])) if is_start else ()
        if any(end == "/".join(self.footprints[each].names).lower() for each in siblings):
            return True
        if self._subtracts_what_another_adds(reader, key) or self._reverses_rows(writer, reader, key):
            return True
        return footprint.is_named_as_earlier(key, own) or any(self._comparers_of_equal_totals(reader, key))

    def _subtracts_what_another_adds(self, reader: M, key: Key) -> bool:
        """With the same rows of the table, the two updates of a running total would cancel out."""
        own = self.footprints[reader]
        totals = {note for note in own.notes if note[0] == "accumulate"}
        if not totals or not any(map(_SUBTRACTS.search, own.scripts)):
            return False
        others = (self.footprints[each] for each in self.readers[key] if each != reader)
        return any(totals & each.notes and not any(map(_SUBTRACTS.search, each.scripts)) for each in others)

    def _reverses_rows(self, writer: M, reader: M, key: Key) -> bool:
        """Whether it keeps the negated values of rows that are overwritten, or that another step books as well."""
        if (key, "negated") not in self.footprints[reader].taken or not self.keeps_rows(reader):
            return False
        if self._is_kept(key):
            return key in self.footprints[writer].overwritten
        others = {each for target in self.roles[reader] for each in self.fillers(target)} - {reader}
        return not {key, *self.origins(writer, key)}.isdisjoint(self._direct_origins(others))

    def _comparers_of_equal_totals(self, reader: M, key: Key) -> Iterator[bool]:
        """For each later step that has the reader's totals of the table twice, whether it may compare them."""
        totals = self._totals(reader) if self._sources(reader) == [key] and key not in self.roles[reader] else set()
        filters = self._filters(reader)
        for later in {*self.readers_of_its_rows(reader)} - {reader} if totals else ():
            others = {each for table in self._sources(later) for each in self.fillers(table)} - {reader}
            twins = (each for each in others if self._sources(each) == [key] and self._totals(each) == totals)
            repeats = key in self._sources(later) and totals & self._totals(later) and filters <= self._filters(later)
            if repeats or any(self._filters(each) == filters for each in twins):
                yield any(_DIFFERENCE.search(without_comments(each)) for each in self.footprints[later].scripts)

    def _find_whether_it_keeps_a_copy(self, reader: M, key: Key) -> bool:
        """Whether it copies the table under a longer name, and no other step reads the copy."""
        return any({*self.readers.get(copy, ())} <= {reader} for copy in self.footprints[reader].named_copies(key))

    def _overwrites(self, writer: M, key: Key) -> bool:
        """Whether the table's old values may be gone after this load."""
        return not self._is_new(writer, key) and (not self._is_kept(key) or key in self.footprints[writer].overwritten)

    def _is_new(self, writer: M, key: Key) -> bool:
        """A plain CREATE finds no old rows."""
        own = self.footprints[writer]
        return ("strict", key) in own.notes and own.verbs.get(key, [])[:1] == ["create"]

    def _discards_backed_up_values(self, writer: M, reader: M, key: Key) -> bool:
        """Whether it overwrites a table of which the reader keeps a copy, or values that a third step writes back."""
        if self._overwrites(writer, key) and self._keeps_a_copy(reader, key):
            return True
        restorers = self._savers(key).get(reader)
        if not restorers or writer in restorers:
            return False
        return not self._is_kept(key) or key in self.footprints[writer].overwritten

    def equal_table(self, writer: M, reader: M, key: Key) -> Key | None:
        """The table that the writer copies whole, if the reader may look for differences between the two."""
        original = self.copied_table(writer)
        beside = self._compared_with(reader, key) | self._read_alike(reader, key)
        is_compared = original in beside or self._looks_up_a_copy(writer, reader, key)
        return original if is_compared or self._reads_copy_and_original(writer, reader, key) else None

    def other_copiers(self, writer: M, reader: M, key: Key) -> list[M]:
        """Those that copy the same table as the writer, if the reader may look for differences between the copies."""
        original = self.copied_table(writer)
        tables = self._read_alike(reader, key) | self._subtracted(reader, key)
        fillers = chain.from_iterable(map(self.fillers, tables - {key}))
        return [each for each in fillers if original and each != writer and self.copied_table(each) == original]

    def _read_alike(self, reader: M, key: Key) -> set[Key]:
        """The tables of which it takes a column that it also takes of this one."""
        footprint = self.footprints[reader]
        values = footprint.columns(key, "value")
        return {other for other in self._sources(reader) if not values.isdisjoint(footprint.columns(other, "value"))}

    def retries_rows(self, writer: M, reader: M, key: Key) -> bool:
        """Whether the writer keeps only the rows that a table lacks, and the reader loads those that it has."""
        footprint = self.footprints[reader]
        if self.writers[key][writer] not in REPLACING_ROLES or not self.footprints[writer].comparisons:
            return False
        lacking = {table for _, tables in self.footprints[writer].comparisons for table in tables}
        for other in (other for other in self._sources(reader) if other != key and other not in self.roles[reader]):
            joins = ((key, other), (other, key))
            if any(a in first for a, b in joins for first in footprint.lookups.get(b, ())):
                origins = {other}.union(*(self.origins(filler, other) for filler in self.fillers(other)))
                # A table that is loaded from these rows has them by the time the reader runs.
                if key not in origins and not lacking.isdisjoint(origins) and self._feeds_a_load(reader):
                    return True
        return False

    def _looks_up_a_copy(self, writer: M, reader: M, key: Key) -> bool:
        """Beside its original, a column of a full copy tells nothing new unless the copy is older."""
        footprint = self.footprints[reader]
        if key not in footprint.carried or self.writers[key][writer] not in REPLACING_ROLES:
            return False
        original = self.copied_table(writer)
        is_beside = original in self._sources(reader)
        return is_beside and self.footprints[writer].copies_any(footprint.looked_up_columns(key))

    def _is_the_new_side(self, writer: M, reader: M, key: Key) -> bool:
        """Whether the table is a fresh stage, from which another step fills a table that the reader reads too."""
        footprint = self.footprints[reader]
        others = (other for other in footprint.verbs if other != key and footprint.reads_rows(other))
        return self.writers[key][writer] in REPLACING_ROLES and any(
            key in self.origins(filler, other)
            for other in others
            for filler in self.fillers(other)
            if filler not in (reader, writer)
        )

    def _compares_with_source(self, writer: M, reader: M, key: Key) -> bool:
        """Whether it stores a result of both the table and its source, and is not shown to be a harmless lookup."""
        footprint = self.footprints[reader]
        beside = {each for each, verbs in footprint.verbs.items() if footprint.reads_rows(each) or "change" in verbs}
        if not self.roles[reader] or beside == {key}:
            return False
        if self._looks_up_a_copy(writer, reader, key):
            return True
        is_doubtful = self._follows_any(writer, reader, key, beside) and not self._is_harmless(writer, reader, key)
        if is_doubtful or self._derives_from_changed_rows(writer, reader, key, beside - {key}):
            return not self._is_a_report(writer, reader, key)
        # A table that is derived in other ways is expected to differ from its source, so it takes a plain sign.
        subtracted = self._subtracted(reader, key)
        return bool(subtracted) and not subtracted.isdisjoint(self.origins(writer, key))

    def _is_a_report(self, writer: M, reader: M, key: Key) -> bool:
        """Whether it stores totals that decide nothing: of each table apart, or by the groups of a rebuilt table."""
        own, code = self.footprints[reader], without_comments("\n".join(self.footprints[reader].scripts))
        is_hidden = own.is_procedural or own.declared_reads or key in own.via
        if is_hidden or own.comparisons or own.filters_by(key) or _COMBINES.search(code):
            return False
        if own.selects_only_sums():
            return not any(self.roles[each] for each in self.readers_of_its_rows(reader) if each != reader)
        is_tested = PICKS_ROWS.search(code) or any(test != "filter" for _, test in own.tested.get(key, ()))
        is_compared = self._read_alike(reader, key) - {key} or any(self._is_tested_later(reader, k) for k in own.verbs)
        is_rebuilt = self.writers[key][writer] in REPLACING_ROLES and not self.keeps_rows(reader)
        return is_rebuilt and own.appends_sums(key) and not (is_tested or is_compared)

    def _derives_from_changed_rows(self, writer: M, reader: M, key: Key, beside: set[Key]) -> bool:
        """The rule for a kept table beside its source also holds for the tables that are rebuilt from it."""
        if self._is_kept(key):
            return False

        def rebuilt_from(table: Key) -> Iterator[Key]:
            if table not in beside and not self._is_kept(table):
                yield from self._direct_origins([writer] if table == key else self.fillers(table))

        way = [table for table in walk([key], rebuilt_from) if table not in beside]
        loads = [
            (load, table)
            for table in filter(self._is_kept, way)
            for load in self.fillers(table)
            if not self._with_originals(beside, table).isdisjoint(self.origins(load, table))
        ]
        if not loads:
            return False
        footprint = self.footprints[reader]
        if not footprint.is_plain_lookup(key) or self._is_tested_later(reader, key):
            return True
        builders = [self.footprints[each] for table in way if not self._is_kept(table) for each in self.fillers(table)]
        if any(each.summarizes() for each in builders):
            return not footprint.uses_only_keys(key)
        used = footprint.columns(key, "value") | footprint.columns(key, "unclear")
        names = set(walk(used, lambda name: chain.from_iterable(each.origins_of(name) for each in builders)))
        return any(
            self._changes_what_is_used(load, table, reader, key)
            or not names.isdisjoint(self.footprints[load].overwritten.get(table, ()))
            for load, table in loads
        )

    def _changes_what_is_used(self, load: M, table: Key, reader: M, key: Key) -> bool:
        """Whether the load of a kept table changes what the reader finds in `key`, which has that table's columns."""
        footprint, own = self.footprints[reader], self.footprints[load]
        adds_sums = self.writers[table][load] == "append" and own.appends_sums(table)
        if (adds_sums or (key, "ranked") in footprint.taken) and not footprint.uses_only_keys(key):
            return True
        return own.may_change_what_is_used(table, footprint, key)

    def _is_harmless(self, writer: M, reader: M, key: Key) -> bool:
        """Whether it is a plain lookup of columns that the writer leaves alone, and nothing tests what it finds."""
        footprint, own = self.footprints[reader], self.footprints[writer]
        is_insert_only = self._is_kept(key) and {*self.writers[key].values()} <= {"append", "ensure"}
        if is_insert_only and "exclude" in own.verbs[key] and footprint.only_requires_keys(key):
            return self.keeps_rows(reader) and not footprint.summarizes()
        is_examined = self._follows_any(writer, reader, key, footprint.examined.get(key, set()))
        if is_examined or self._is_tested_later(reader, key):
            return False
        # A work table may also be read apart from its source, by a statement that passes nothing on to the next.
        if not footprint.is_plain_lookup(key) and (self._is_kept(key) or footprint.is_procedural):
            return False
        if self.writers[key][writer] not in REPLACING_ROLES:
            return not self._changes_what_is_used(writer, key, reader, key)
        # A rebuilt table keeps no old value, unless it is a copy that is stored beside its original.
        copied = {origin for column in footprint.columns(key, "value") - {"*"} for origin in own.origins_of(column)}
        others = (footprint.columns(other, "value") for other in self._sources(reader) if other != key)
        return len(self._sources(writer)) > 1 or all(map(copied.isdisjoint, others))

    def _follows_any(self, writer: M, reader: M, key: Key, tables: set[Key]) -> bool:
        """Whether the writer brings the table in line with one of these."""
        is_kept = self._is_kept(key)
        copied = self.origins(writer, key, lambda member, table: is_kept or self._mirrors(member, table, reader))
        return not self._with_originals(tables, key).isdisjoint(copied)

    def _compared_with(self, reader: M, key: Key) -> set[Key]:
        return self._subtracted(reader, key) | self.footprints[reader].examined.get(key, set())

    def _subtracted(self, reader: M, key: Key) -> set[Key]:
        pairs = self.footprints[reader].comparisons
        return {table for pair in pairs for own, other in (pair, pair[::-1]) if key in own for table in other}

    def _mirrors(self, writer: M, key: Key, reader: M) -> bool:
        """Whether the table follows its source. A summary, a delta, or a join that only reports use does not."""
        if self.writers[key][writer] not in REPLACING_ROLES:
            return True
        if self.writers[key][writer] == "reload" and self._stores_a_position(writer, key):
            return True
        footprint = self.footprints[writer]
        if self._summarizes(writer) or any(
            footprint.filters_by(each) for each in footprint.verbs if each in self.writers
        ):
            return False
        return len(self._sources(writer)) == 1 or self._feeds_a_load(reader)

    def _with_originals(self, tables: set[Key], key: Key) -> set[Key]:
        """A fresh copy stands for its original, unless it is made by way of `key`."""

        def originals(table: Key) -> Iterator[Key]:
            fresh = (each for each, role in self.writers.get(table, {}).items() if role in REPLACING_ROLES)
            return (original for each in fresh if (original := self.copied_table(each)) and original != key)

        return set(walk(tables - {key}, originals))

    def origins(self, writer: M, key: Key, counts: Callable[[M, Key], bool] = lambda *_: True) -> Iterator[Key]:
        """Where the table's rows come from, by way of the writers that count."""

        def sources(members: Iterable[M], table: Key) -> Iterator[Key]:
            counting = (member for member in members if counts(member, table))
            return (each for each in self._direct_origins(counting) if each != key)

        return walk(sources([writer], key), lambda table: sources(self.fillers(table), table))

    def _direct_origins(self, members: Iterable[M]) -> Iterator[Key]:
        for member in members:
            yield from (each for each in self._sources(member) if not self.footprints[member].only_looks_up(each))

    def has_other_origins(self, writer: M, reader: M, key: Key) -> bool:
        """Whether the writer takes its rows from other tables than all of the reader's other rows come from."""

        def upstream(table: Key) -> Iterator[Key]:
            fillers = (filler for filler in self.fillers(table) if filler != reader and table != key)
            return chain.from_iterable(map(self._sources, fillers))

        inputs = walk((other for other in self.footprints[reader].verbs if other != key), upstream)
        origins = set(self.origins(writer, key))
        return bool(origins) and origins.isdisjoint(inputs)

    def passes_on_a_limit(self, writer: M, reader: M, key: Key) -> bool:
        """Whether a later step may leave rows out by what the reader takes from the table."""
        return (writer, reader, key) in self._indirect_watermarks or self._is_tested_later(reader, key)

    @cached_property
    def _indirect_watermarks(self) -> set[tuple[M, M, Key]]:
        """Each writer, reader and table, where the reader computes from the table what a load leaves rows out by."""
        found: set[tuple[M, M, Key]] = set()
        for key in self.writers:
            readers = (each for each in self.readers.get(key, ()) if key not in self.roles[each])
            filtering = (each for each in readers if self.footprints[each].filters_by(key))
            if loads := [each for each in filtering if self._misses_rows_for_good(each, key)]:
                found.update(self._watermarks_behind(key, loads))
        return found

    def _misses_rows_for_good(self, member: M, key: Key) -> bool:
        """If the table makes it leave them out. A rebuild makes up for them, unless it is skipped or is an extract."""
        return key in self.footprints[member].guards or self._feeds_a_load(member) or self._is_an_extract(member, key)

    def _is_an_extract(self, member: M, key: Key) -> bool:
        """Whether it stores the rows beyond a bound that an earlier run may have left in the table."""
        verbs = self.footprints[member].verbs[key]
        if not self.roles[member] or "bound" not in verbs:
            return False
        # A report may limit a table's rows by that table's own highest value.
        return (self._is_kept(key) and "read" not in verbs) or self._holds_a_position(key)

    def _find_whether_it_holds_a_position(self, key: Key) -> bool:
        """Also by way of tables that are rebuilt from only one other."""

        def only_source(table: Key) -> list[Key]:
            sources = [] if self._is_kept(table) else [each for w in self.fillers(table) for each in self._sources(w)]
            return sources if len(sources) == 1 else []

        tables = walk([key], only_source)
        return any(self._stores_a_position(writer, table) for table in tables for writer in self.fillers(table))

    def _is_kept(self, key: Key) -> bool:
        """Whether no step starts it afresh, so that it keeps its rows between runs."""
        return {*self.writers.get(key, {}).values()}.isdisjoint({"create", "reset", "empty", *REPLACING_ROLES})

    def _watermarks_behind(self, limit: Key, loads: list[M]) -> Iterator[tuple[M, M, Key]]:
        # A step that takes its values from the rows being loaded moves a watermark, and has to wait for those rows.
        loaded = (key for load in loads for key in self._sources(load) if key != limit)
        inputs = set(walk(loaded, lambda key: chain.from_iterable(map(self._sources, self.fillers(key)))))
        later = set(walk(loads, lambda member: self.readers_of_its_rows(member, but=limit)))
        is_bound = any("bound" in self.footprints[load].verbs[limit] for load in loads)
        agenda, seen = [limit], {limit}
        for table in agenda:
            for reader, role in self.writers.get(table, {}).items():
                if self.footprints[reader].readers.get(table) == "before" or not (is_bound or role in REPLACING_ROLES):
                    continue
                for key in (key for key in self._sources(reader) if key not in inputs):
                    writers = [writer for writer in self.fillers(key) if writer not in later]
                    for writer in writers:
                        # A list of rows to skip often has a stage of its own, which holds no earlier run's rows.
                        is_stage = self.writers[key][writer] in REPLACING_ROLES
                        if is_bound or not is_stage or not inputs.isdisjoint(self._sources(writer)):
                            yield writer, reader, key
                    if writers and key not in seen:
                        seen.add(key)
                        agenda.append(key)

    def fillers(self, key: Key) -> list[M]:
        return [member for member, role in self.writers.get(key, {}).items() if role in FILLING_ROLES]

    def readers_of_its_rows(self, member: M, but: Key | None = None) -> Iterator[M]:
        for key, role in self.roles[member].items():
            if role in FILLING_ROLES and key != but:
                yield from self.readers.get(key, ())

    def _find_whether_it_deletes_staged_rows(self, member: M) -> bool:
        """Whether it deletes from a table that another step fills afresh for a load. Its reads then leave rows out."""
        return any(
            role in REPLACING_ROLES and self._feeds_a_load(filler)
            for key, own_role in self.roles[member].items()
            if own_role == "change" and "delete" in self.footprints[member].verbs[key]
            for filler, role in self.writers[key].items()
        )

    def _find_whether_it_keeps_rows(self, member: M) -> bool:
        """Whether its rows end in a table that no step starts afresh, so that it gets only one chance to load them."""
        return any(self.kept_targets(member))

    def kept_targets(self, member: M) -> Iterator[Key]:
        """The tables with rows from earlier runs that its results go into, by an insert, an update or a delete."""

        def changed(step: M) -> list[Key]:
            roles = self.roles[step].items()
            return [key for key, role in roles if role in _CHANGING_ROLES and not key.name.endswith(ROUTINE)]

        steps = walk([member], lambda step: (each for key in changed(step) for each in self.readers.get(key, ())))
        return (key for step in steps for key in changed(step) if self._is_kept(key))

    def _find_whether_it_feeds_a_load(self, member: M) -> bool:
        """Whether it appends or merges, or fills a table from which such a step takes its rows."""
        roles = (each for step in walk([member], self.readers_of_its_rows) for each in self.roles[step].items())
        return any(role in ("append", "merge") and not key.name.endswith(ROUTINE) for key, role in roles)
