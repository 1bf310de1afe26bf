"""Follows a script's statements through the views, routines and triggers that they use, and fills its footprint."""

import os
from collections.abc import Iterable
from typing import cast

from msgspec.structs import replace

from loadplan.compiler.lineage.footprints import FILLS, NO_TABLE, TEMPORARY, Carried, Footprint, Slice, TableObject
from loadplan.compiler.lineage.names import ROUTINE, Definition, Key, Name, Namespace, Site
from loadplan.compiler.reach import walk
from loadplan.model.errors import Place
from loadplan.sql.lineage.uses import (
    ALONE,
    COLUMN_NOTES,
    CREATES,
    NOTES,
    READS,
    ROW_WRITES,
    ColumnTest,
    ColumnUse,
    Effect,
    Purpose,
    Use,
    Verb,
)

_WRITES = ROW_WRITES | {"alter", "drop", "trigger"}
_READS = READS | {"annotate"}
_ROUTINE_VERBS = {"call", "function", "needs_routine", "routine_body", "drop_routine"}
_SESSION_VERBS = {"search_path", "attach", "commit", "rollback", "discard", "enforce_keys"}
_DEFINITIONS = {"on_write", "on_read", "key_action", "partition", "hook"}  # the namespace has learnt them
# Of writes that are declared or mapped, or land under a view. A mapping's merge changes no key.
_EFFECTS = {
    "append": Effect(("INSERT", "DEFAULT", "REFRESH")),
    "merge": Effect(("INSERT", "DEFAULT", "UPDATE"), updated=("",)),
    "delete": Effect(("DELETE",)),
    "empty": Effect(("DELETE", "TRUNCATE")),
    "change": Effect(("INSERT", "DEFAULT", "UPDATE", "DELETE", "TRUNCATE", "REFRESH")),
}
MAX_CALL_DEPTH = 60


def file_key(path: str, folder: str) -> Key:
    return Key("", "", path if "://" in path else os.path.relpath(os.path.join(folder, path), folder))  # noqa: PTH118


def _as_temporary(name: Name) -> Key:
    return Key("", TEMPORARY, name[-1])


def _keeps(key_columns: tuple[str, ...], update: Effect) -> bool:
    """Whether the update surely leaves those columns as they are."""
    is_known = update.updated == ("",) or (update.updated and key_columns)
    return bool(is_known) and set(key_columns).isdisjoint(update.updated)


class Tracer:
    """Follows one script, statement by statement."""

    def __init__(self, namespace: Namespace, footprint: Footprint, site: Site) -> None:
        self.namespace, self.footprint, self.site = namespace, footprint, site
        self.place = Place("")
        self._temporary: dict[str, bool] = {}  # with whether a commit drops it
        self._committed_temporary: dict[str, bool] = {}
        self._lasting_path = site.path  # after the transaction
        self._enforces_keys = any("foreign_keys" in sql.lower() for sql in site.connection.on_connect)
        self._through: list[Key] = []  # the views, routines and triggers being followed
        self._followed: set[tuple[Key, str, Name, Purpose, bool]] = set()
        self._purpose: Purpose = "read"  # of the view or function being followed
        self._is_lookup = False  # whether the view being followed is only looked up
        self._is_listing = False  # for _tables_under
        self._rows_read: set[Key] = set()  # since the last write, so the next one takes its rows from these

    def follow(self, uses: Iterable[Use]) -> None:
        for use in uses:
            verb, name = use.verb, use.name
            if verb in _SESSION_VERBS:
                self._change_session(use)
            elif verb == "unseen":
                self._unseen(*name[:2])
            elif verb == "read_file":
                self._note(key := self._file(name), self._why(use.purpose))
                self.footprint.beyond_lookup.update(() if self._is_lookup or use.is_lookup else [key])
            elif verb == "write_file":
                self._write_file(self._file(name), has_rows=use.effect != ALONE)
            elif verb in ("block", "read_all"):
                self.footprint.reads_all |= verb == "read_all"
                self.footprint.catalogs.update(name[-1:] if verb == "read_all" else ())
                self.footprint.is_procedural |= verb == "block"
                self.follow(use.inner)
            elif verb in NOTES:
                self._describe(use)
            elif verb == "last_value" and not name:
                self.footprint.lists_sequences = True
            elif verb == "spellings":
                self._call_hooks(name)
            elif verb == "dependents":
                self._drop_dependents(use.inner[0])
            elif "${" in "".join(name):
                known = "append" if verb in FILLS else verb if verb in READS | ROW_WRITES else "merge"
                self._unseen("a variable is part of a name", known)
            elif verb in _ROUTINE_VERBS:
                self._use_routine(use)
            elif verb not in _DEFINITIONS and not self._use_temporary(use):
                self._use(use)

    def _describe(self, use: Use) -> None:
        if self._is_listing:
            return
        if use.verb in COLUMN_NOTES:
            self._describe_columns(use)
        elif use.verb == "object":
            self._change_object(use)
        elif use.verb == "version":
            versions = self.footprint.versions.setdefault(self.namespace.new(use.name, self.site, "routine"), {})
            versions[use.inner[0].name[0]] = use.inner[0].name[1]
        elif use.verb == "compare":
            kept, lacking = (self._tables_under(side.inner) for side in use.inner)
            self.footprint.comparisons.add((kept, lacking))
        elif use.verb == "lookup":
            first, joined = (self._tables_under(side.inner) for side in use.inner)
            for key in joined - first:
                self.footprint.lookups.setdefault(key, []).append(first)
        elif use.verb == "guard":
            self.footprint.guards.update(self._tables_under(use.inner))
        elif use.verb == "rename":
            new = self.namespace.new(use.inner[0].name, self.site)
            self.footprint.renames.update(dict.fromkeys(self.namespace.candidates(use.name, self.site), new))
        elif use.verb == "insert":
            for key in self.namespace.candidates(use.name, self.site):
                self.footprint.shapes.setdefault(key, set()).update(each.name for each in use.inner)
        elif use.verb == "literals":
            for key in self.namespace.candidates(use.name, self.site):
                self.footprint.literals.setdefault(key, set()).update(each.name for each in use.inner)
        elif use.verb == "constants":
            is_temporary = len(use.name) == 1 and use.name[0] in self._temporary
            for key in [_as_temporary(use.name)] if is_temporary else self.namespace.candidates(use.name, self.site):
                self.footprint.flows.get(key, [])[-1:] = [None]
        elif use.verb == "columns":
            self.footprint.created_columns[new := self.namespace.new(use.name, self.site)] = use.inner[0].name
            self.footprint.created_keys[new] = [{*each.name} for each in use.inner[1:]]
        elif use.verb == "skips":
            for key in walk(self.namespace.candidates(use.name, self.site), self.namespace.partitions):
                self.footprint.skips.setdefault(key, []).append({*use.inner[0].name})
        elif use.verb == "slice":
            self._describe_slice(use)
        elif use.verb == "examine":
            examined, reads = (side.inner for side in use.inner)
            under = {read: self._tables_under([read]) for read in {*examined, *reads}}
            for read in examined:
                others = [key for other in reads if other != read for key in under[other]]
                for key in under[read]:
                    self.footprint.examined.setdefault(key, set()).update(others)
        else:
            self.footprint.notes.update((use.verb, key) for key in self.namespace.candidates(use.name, self.site))

    def _change_object(self, use: Use) -> None:
        """DROP INDEX and DROP TRIGGER need not name their table, and the former does not say if the index is unique."""
        (action, kind), name = use.name[:2], use.name[2:]
        if "${" in "".join(use.inner[0].name if use.inner else name if kind != "other" else ()):
            self._unseen("a variable is part of a name")
            return
        if use.inner and self._use_temporary(Use("annotate", use.inner[0].name)):
            return
        tables = [self.namespace.find(each.name, self.site) for each in use.inner]
        table = tables[0] if tables else None
        found: list[tuple[str, Key | None]] = [(kind, table)]
        if action not in CREATES and (kind == "index" or (kind == "trigger" and not table)):
            if (owners := self.namespace.owners(name, self.site, table)) is None and not table:
                self._unseen(f"it does not name the table of the {kind} {name[-1]}")
            matching = (each for each in owners or () if (each[0] == "trigger") == (kind == "trigger"))
            found = [each for each in matching if table in (None, each[1])]
            found = found or [("constraint", table) if table else ("other", None)]
        for own_kind, key in found:
            subject = TableObject(key, own_kind, name[-1], tuple(tables[1:]))
            self.footprint.objects.setdefault(subject, []).append(action)
            if key and (action not in CREATES or kind == "switch"):
                self._note(key, "annotate")
            elif not key and action == "create" and name[-1]:
                self.footprint.defines.add(name[-1])

    def _describe_slice(self, use: Use) -> None:
        source, *columns = (each.name for each in use.inner)
        if self._temporary.keys().isdisjoint((use.name[-1], *source[-1:])):
            copied = self.namespace.find(source, self.site) if source else None
            found = Slice({column: {*values} for column, *values in columns}, copied)
            self.footprint.statement_slices.setdefault(self.namespace.find(use.name, self.site), []).append(found)

    def _describe_columns(self, use: Use) -> None:
        footprint, names = self.footprint, use.name[1:]
        if use.verb == "alias":
            footprint.aliases.setdefault(use.name[0], set()).update(names)
            return
        if use.verb in ("select", "compute"):
            (footprint.selected if use.verb == "select" else footprint.computed).update(use.name)
            return
        if use.verb == "take":
            for key in self._tables_under(use.inner):
                footprint.taken.setdefault((key, cast(ColumnUse, use.name[0])), set()).update(names)
            return
        test, view = cast(ColumnTest, use.name[0]), self._through[-1] if self._through else None
        for key in self._tables_under(use.inner):
            if use.verb == "test":
                footprint.tested.setdefault(key, set()).update((name, test) for name in names)
            elif use.verb == "carry":
                footprint.carried.setdefault(key, set()).update(Carried(name, test, view) for name in names)
            else:
                footprint.carried.setdefault(key, set()).add(Carried("", test, view, names))

    def _tables_under(self, reads: Iterable[Use]) -> frozenset[Key]:
        """What these take their rows from, through views and functions."""
        tracer = Tracer(self.namespace, Footprint(), self.site)
        tracer._is_listing, tracer._temporary = True, dict(self._temporary)
        tracer.follow(replace(use, purpose="read") for use in reads)
        return frozenset(tracer.footprint.sources())

    def _change_session(self, use: Use) -> None:
        if use.verb in ("search_path", "attach"):
            self.site = self.namespace.after(use, self.site)
            if use.verb == "search_path" and not use.until_commit and not self._through:
                self._lasting_path = self.site.path
        elif use.verb == "enforce_keys":
            self._enforces_keys = True
        elif use.verb == "discard":
            self._temporary = {}
        else:
            kept = self._temporary if use.verb == "commit" else self._committed_temporary
            self._temporary = {name: False for name, until_commit in kept.items() if not until_commit}
            self._committed_temporary = dict(self._temporary)
            if self.site.path != self._lasting_path and not self._through:
                self.site = replace(self.site, path=self._lasting_path)

    def _use_temporary(self, use: Use) -> bool:
        """Whether it is a use of a temporary table."""
        name = use.name[-1]
        is_qualified = len(use.name) > 1 and self._is_temporary(use.name[-2])
        if use.verb == "temporary" or (is_qualified and use.verb in (*CREATES, "view")):
            self._temporary[name] = use.until_commit
            self.follow(use.inner)
        elif not is_qualified and (len(use.name) > 1 or name not in self._temporary or use.verb in (*CREATES, "view")):
            return False
        elif use.verb == "drop":
            self._temporary.pop(name, None)
        if use.verb == "read":
            self._rows_read.add(_as_temporary(use.name))
        self._note_flow(_as_temporary(use.name), use.verb)
        self._rows_read = set() if use.verb in ROW_WRITES else self._rows_read
        return True

    def _note_flow(self, key: Key, verb: str) -> None:
        if verb in FILLS:
            self.footprint.flows.setdefault(key, []).append(frozenset(self._rows_read))

    def _why(self, purpose: Purpose) -> Purpose:
        return purpose if self._purpose == "read" else self._purpose

    def _is_temporary(self, schema: str) -> bool:
        """On PostgreSQL `temp` is a schema like any other."""
        return schema == ("pg_temp" if self.site.connection.dialect == "postgresql" else "temp")

    def _file(self, name: Name) -> Key:
        return file_key(name[0], str(self.namespace.survey.folder))

    def _write_file(self, key: Key, *, has_rows: bool) -> None:
        """As a table is replaced."""
        for verb in ("drop", "create", "append") if has_rows else ("drop", "create"):
            self._note(key, verb)

    def _use(self, use: Use) -> None:
        verb, namespace, footprint = use.verb, self.namespace, self.footprint
        if verb in _READS or verb in _WRITES:
            outer, self._is_lookup = self._is_lookup, self._is_lookup or use.is_lookup
            for key in namespace.candidates(use.name, self.site):
                if verb in READS and not self._is_lookup:
                    footprint.beyond_lookup.add(key)
                self._note_flow(key, verb)
                self.touch(key, self._why(cast(Purpose, verb)) if verb in READS else verb, use.effect)
            self._is_lookup, self._rows_read = outer, set() if verb in ROW_WRITES else self._rows_read
        elif verb == "cascade":
            for key in namespace.referrers(namespace.find(use.name, self.site)):
                self.touch(key, "empty", Effect(("TRUNCATE",)))
        elif verb in CREATES:
            key = namespace.new(use.name, self.site)
            if key not in footprint.verbs and "drop" in footprint.verbs.get(key._replace(name=""), ()):
                self._note(key, "drop")  # with its schema
            self._note(key, verb)
        elif verb == "view":
            self._create_view(namespace.new(use.name, self.site), use.inner)
        elif verb == "routine":  # scripts may each add an overload
            self._note(namespace.new(use.name, self.site, verb), "append")
        elif verb == "mention_schema":
            footprint.mentions.add(namespace.schema(use.name, self.site))
        elif verb.endswith("_schema"):
            self._note(namespace.schema(use.name, self.site), verb.removesuffix("_schema"))
        elif verb in ("define", "extension"):
            footprint.defines.add(use.name[-1] if verb == "define" else "")
        elif verb in ("mention", "references"):
            footprint.mentions.add(namespace.find(use.name, self.site))
        elif verb == "foreign_key":
            footprint.wishes[namespace.find(use.name, self.site)] = f"to which {self._through[-1]} has a foreign key"
        else:
            self._use_sequence(verb, namespace.find(use.name, self.site))

    def _use_sequence(self, verb: str, key: Key) -> None:
        """Setting a sequence is like filling a table anew, and drawing from it like reading."""
        if verb == "next_value":
            self._note(key, "read")
            self.footprint.draws.add(key)
        elif verb == "last_value":
            self._note(key, "read")
            if key not in self.footprint.draws:
                self.footprint.last_values.add(key)
        elif verb == "set_value":
            self._note(key, "empty")
            self._note(key, "append")
        else:
            self.footprint.mentions.add(key)
            for definition in self.namespace.definitions(key):
                for sequence in self._sequences(definition):
                    self._use_sequence("set_value", sequence)

    def _sequences(self, default: Definition) -> list[Key]:
        return [self.namespace.find(use.name, default.site) for use in default.use.inner if use.verb == "next_value"]

    def _create_view(self, view: Key, uses: Iterable[Use]) -> None:
        """It reads no rows, so it can go before the loads of its tables if it must."""
        self._note(view, "create")
        self.footprint.views.add(view)
        for use in uses:
            keys = []
            if use.verb in READS:
                self.footprint.mentions.update(keys := [self.namespace.find(use.name, self.site)])
            elif use.verb == "function":
                keys = self.namespace.routines(use.name, self.site)
            elif use.verb == "read_file":
                keys = [self._file(use.name)]
            self.footprint.wishes.update(dict.fromkeys(keys, f"under its view {view}"))

    def touch(self, key: Key, verb: str, effect: Effect | None = None) -> None:
        """Use a table, and with it whatever is defined on it."""
        if verb == "create" and not key.database:  # an export
            self._write_file(key, has_rows=True)
            return
        self._note(key, verb)
        if verb == "trigger" or effect == ALONE:
            return
        if verb in ("drop", "alter"):
            self._redefine(key, verb)
            return
        self._call_hooks(("",))
        if effect and effect.events == ("REFRESH",):
            self.footprint.notes.add(("refresh", key))
        effect = effect or _EFFECTS.get(verb)
        if effect and verb != "append":
            self._note_overwritten(key, effect)
        for definition in tuple(self.namespace.reactions(key) if effect else self.namespace.definitions(key)):
            use = definition.use
            if use.verb == "view" and verb != "annotate":
                self._through_view(key, verb, effect, definition)
            elif use.verb == "on_read" and verb in READS:
                self._inside(key, f"read {id(use)}", use.inner, definition.site, cast(Purpose, verb))
            elif use.verb in ("on_write", "key_action") and effect:
                self._react(key, verb, effect, definition)
            elif use.verb == "partition":
                self._through_partition(key, verb, effect, definition)

    def _note_overwritten(self, key: Key, effect: Effect) -> None:
        """To delete a row that is inserted again is to overwrite all of it."""
        is_listed = "DELETE" not in effect.events and effect.updated and "" not in effect.updated
        self.footprint.overwritten.setdefault(key, set()).update(effect.updated if is_listed else ["*"])

    def _redefine(self, table: Key, verb: str) -> None:
        """Its partitions go or change with it. SQLite deletes the rows of a table before it drops it."""
        for part in self.namespace.partitions(table):
            if verb not in self.footprint.verbs.get(part, ()) and not self.namespace.is_created(part):
                self.touch(part, verb)
        if verb == "drop" and self._enforces_keys and self.site.connection.dialect == "sqlite":
            for definition in self.namespace.reactions(table):
                if definition.use.verb == "key_action":
                    self._react(table, "empty", _EFFECTS["delete"], definition)

    def _react(self, table: Key, verb: str, write: Effect, definition: Definition) -> None:
        """Follow a trigger, default, check or foreign key, if the write can set it off."""
        use, inner = definition.use, definition.use.inner
        wanted = use.effect or ALONE
        if wanted.events and set(wanted.events).isdisjoint(write.events):
            return
        if wanted.events == ("UPDATE",) and use.verb == "key_action" and _keeps(wanted.updated, write):
            return
        if wanted.events == ("DEFAULT",):
            if not set(wanted.given).isdisjoint(write.given):
                return
            if not write.given:  # it may well bring its own numbers, and the sequence be set from them afterwards
                self.footprint.wishes.update(dict.fromkeys(self._sequences(definition), f"which numbers {table}"))
                self.footprint.draws.update(self._sequences(definition))
                inner = tuple(each for each in inner if each.verb != "next_value")
        if use.verb == "key_action" and verb == "empty" and inner[0].verb == "delete":
            inner = (replace(inner[0], verb="empty"),)
        self._inside(table, f"on {verb} {len(inner)} {id(use)}", inner, definition.site)

    def _through_view(self, view: Key, verb: str, effect: Effect | None, definition: Definition) -> None:
        """A write to a view lands in the tables under it, as far as we can tell. It may show only some rows."""
        purpose = cast(Purpose, verb) if verb in READS else "read"
        lands = cast(Verb, "read" if verb in READS else "delete" if verb == "empty" else verb)
        effect = effect and Effect(effect.events)  # the view may name the columns differently
        inner = [replace(use, verb=lands, effect=effect) if use.verb == "read" else use for use in definition.use.inner]
        temporary, self._temporary = self._temporary, {}  # they hide no table from a view
        self._inside(view, f"{verb} {effect} {id(definition)}", inner, definition.site, purpose)
        self._temporary = temporary

    def _through_partition(self, key: Key, verb: str, effect: Effect | None, definition: Definition) -> None:
        """What is done to a table is done to its partitions, but one partition has nothing to do with another."""
        part, whole = definition.origin, self.namespace.find(definition.use.inner[0].name, definition.site)
        if key != part and verb not in self.footprint.verbs.get(part, ()):
            self.touch(part, verb, effect)
        elif key == part and verb in READS:
            self._note(whole, verb)
            self.footprint.beyond_lookup.update([whole] if part in self.footprint.beyond_lookup else [])

    def _use_routine(self, use: Use) -> None:
        keys, survey = self.namespace.routines(use.name, self.site), self.namespace.survey
        if not keys and use.verb == "call" and self.site.connection not in survey.missing:
            self._unseen(f"neither the project nor the database has the procedure {'.'.join(use.name)}")
        for key in keys[:1] if use.verb == "drop_routine" else keys:
            if use.verb == "routine_body":
                self.footprint.wishes[key] = "which it may call"
            else:
                self._note(key, "drop" if use.verb == "drop_routine" else "read")
            if use.verb not in ("drop_routine", "needs_routine"):
                for definition in self.namespace.definitions(key):
                    self.footprint.is_procedural = True
                    self._inside(key, f"call {id(definition)}", definition.use.inner, self.site, self._why(use.purpose))

    def _call_hooks(self, spellings: Name) -> None:
        if hooks := self.namespace.hooks(self.site):
            for definition in (each for spelling in spellings for each in hooks.get(spelling, ())):
                for use in definition.use.inner:
                    for key in self.namespace.routines(use.name, definition.site):
                        self._use_routine(Use("routine_body", (key.schema, key.name.removesuffix(ROUTINE))))

    def _drop_dependents(self, drop: Use) -> None:
        namespace = self.namespace
        if drop.verb == "drop_routine":
            dropped = namespace.routines(drop.name, self.site)[:1]
        elif drop.verb == "spellings":
            dropped = [Key(self.site.database, "", drop.name[0])]
        else:
            dropped = [(namespace.schema if drop.verb == "drop_schema" else namespace.find)(drop.name, self.site)]
        for thing in dropped:
            for key in namespace.casualties(thing):
                is_whole = namespace.is_view(key) or (not thing.name and key.schema == thing.schema)
                self._note(key, "drop" if is_whole else "alter")

    def _inside(self, key: Key, how: str, uses: Iterable[Use], site: Site, purpose: Purpose = "read") -> None:
        if (key, how, site.path, purpose, self._is_lookup) in self._followed:
            return
        if len(self._through) >= MAX_CALL_DEPTH:
            self._unseen(f"views and routines are nested over {MAX_CALL_DEPTH} deep")
            return
        self._followed.add((key, how, site.path, purpose, self._is_lookup))
        outer = self.site, self._purpose
        self.site, self._purpose = site, purpose
        self._through.append(key)
        self.follow(uses)
        self._through.pop()
        self.site, self._purpose = outer

    def _note(self, key: Key, verb: str) -> None:
        if self._through and key not in self.footprint.verbs:
            self.footprint.via[key] = self._through[0]
        self.footprint.verbs.setdefault(key, []).append(verb)
        if verb in READS and key in self._through:
            self.footprint.notes.add(("trigger_reads", key))
        if verb == "read" and not key.name.endswith(ROUTINE):
            self._rows_read.add(key)

    def _unseen(self, reason: str, verb: str = "merge") -> None:
        self.footprint.unseen_verbs.append(verb)
        self.footprint.notes.add((verb, NO_TABLE))
        self.footprint.unseen.append((self.place, f"in {self._through[-1]}, {reason}" if self._through else reason))
