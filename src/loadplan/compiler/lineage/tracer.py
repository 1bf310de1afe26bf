"""Follows a script's statements through the views, routines and triggers that they use, and fills its footprint."""

import os
from collections.abc import Iterable
from typing import cast

from msgspec.structs import replace

from loadplan.compiler.lineage.footprints import Footprint
from loadplan.compiler.lineage.names import Definition, Key, Name, Namespace, Site
from loadplan.model.errors import Place
from loadplan.sql.lineage.uses import CREATES, READS, ROW_WRITES, Purpose, Use, Verb

_WRITES = ROW_WRITES | {"alter", "drop", "trigger"}
_READS = READS | {"annotate"}
MAX_CALL_DEPTH = 60


def file_key(path: str, folder: str) -> Key:
    return Key("", "", path if "://" in path else os.path.relpath(os.path.join(folder, path), folder))  # noqa: PTH118


class Tracer:
    """Follows one script, statement by statement."""

    def __init__(self, namespace: Namespace, footprint: Footprint, site: Site) -> None:
        self.namespace, self.footprint, self.site = namespace, footprint, site
        self.place = Place("")
        self._temporary: set[str] = set()
        self._through: list[Key] = []  # the views, routines and triggers being followed
        self._followed: set[tuple[Key, str, Name, Purpose]] = set()
        self._purpose: Purpose = "read"  # of the view or function being followed

    def follow(self, uses: Iterable[Use]) -> None:
        for use in uses:
            verb, name = use.verb, use.name
            if verb in ("search_path", "attach"):
                self.site = self.namespace.after(use, self.site)
            elif verb == "unseen":
                self._unseen(name[0])
            elif verb in ("read_file", "write_file"):
                self._note(self._file(name), self._why(use.purpose) if verb == "read_file" else "create")
            elif verb in ("block", "read_all"):
                self.footprint.reads_all |= verb == "read_all"
                self.follow(use.inner)
            elif "${" in "".join(name):
                self._unseen("a variable is part of a name")
            elif verb == "temporary" or (len(name) > 1 and self._is_temporary(name[-2])):
                self._temporary.add(name[-1])
            elif verb in ("call", "function"):
                self._call(use)
            elif len(name) > 1 or name[0] not in self._temporary:
                self._use(use)
            elif verb == "drop":
                self._temporary.remove(name[0])

    def _why(self, purpose: Purpose) -> Purpose:
        return purpose if self._purpose == "read" else self._purpose

    def _is_temporary(self, schema: str) -> bool:
        """On PostgreSQL `temp` is a schema like any other."""
        return schema == ("pg_temp" if self.site.connection.dialect == "postgresql" else "temp")

    def _file(self, name: Name) -> Key:
        return file_key(name[0], str(self.namespace.survey.folder))

    def _use(self, use: Use) -> None:
        verb, namespace, footprint = use.verb, self.namespace, self.footprint
        if verb in _READS or verb in _WRITES:
            for key in namespace.candidates(use.name, self.site):
                self.touch(key, self._purpose if verb in READS and self._purpose != "read" else verb)
        elif verb == "cascade":
            for key in namespace.referrers(namespace.find(use.name, self.site)):
                self.touch(key, "empty")
        elif verb in CREATES:
            self._note(namespace.new(use.name, self.site), verb)
        elif verb == "view":
            self._create_view(namespace.new(use.name, self.site), use.inner)
        elif verb == "routine":  # scripts may each add an overload
            self._note(namespace.new(use.name, self.site, verb), "append")
        elif verb.endswith("_schema"):
            self._note(namespace.schema(use.name, self.site), verb.removesuffix("_schema"))
        elif verb in ("define", "extension"):
            footprint.defines.add(use.name[-1] if verb == "define" else "")
        elif verb in ("mention", "references"):
            footprint.mentions.add(namespace.find(use.name, self.site))
        elif verb == "foreign_key":
            footprint.wishes[namespace.find(use.name, self.site)] = f"to which {self._through[-1]} has a foreign key"

    def _create_view(self, view: Key, uses: Iterable[Use]) -> None:
        """It reads no rows, so it can go before the loads of its tables if it must."""
        self._note(view, "create")
        for use in uses:
            key = None
            if use.verb in READS:
                self.footprint.mentions.add(key := self.namespace.find(use.name, self.site))
            elif use.verb == "function":
                key = self.namespace.routine(use.name, self.site)
            elif use.verb == "read_file":
                key = self._file(use.name)
            if key:
                self.footprint.wishes[key] = f"under its view {view}"

    def touch(self, key: Key, verb: str) -> None:
        """Use a table, and with it whatever is defined on it."""
        self._note(key, verb)
        if verb in ("drop", "alter", "trigger"):
            return
        for definition in self.namespace.definitions(key):
            use = definition.use
            if use.verb == "view" and verb != "annotate":
                self._through_view(key, verb, definition)
            elif use.verb == "on_write" and verb not in _READS:
                inner = [each for each in use.inner if verb != "empty" or each.verb != "foreign_key"]
                self._inside(key, f"on {verb} {id(use)}", inner, definition.site)
            elif use.verb == "partition":
                self._through_partition(key, verb, definition)

    def _through_view(self, view: Key, verb: str, definition: Definition) -> None:
        """A write to a view lands in the tables under it, as far as we can tell. It may show only some rows."""
        purpose = cast(Purpose, verb) if verb in READS else "read"
        lands = cast(Verb, "read" if verb in READS else "delete" if verb == "empty" else verb)
        inner = [replace(use, verb=lands) if use.verb == "read" else use for use in definition.use.inner]
        temporary, self._temporary = self._temporary, set()  # they hide no table from a view
        self._inside(view, f"{verb} {id(definition)}", inner, definition.site, purpose)
        self._temporary = temporary

    def _through_partition(self, key: Key, verb: str, definition: Definition) -> None:
        """What is done to a table is done to its partitions, but one partition has nothing to do with another."""
        part, whole = definition.origin, self.namespace.find(definition.use.inner[0].name, definition.site)
        if key != part and verb not in self.footprint.verbs.get(part, ()):
            self.touch(part, verb)
        elif key == part and verb in READS:
            self._note(whole, verb)

    def _call(self, use: Use) -> None:
        name = use.name
        if key := self.namespace.routine(name, self.site):
            self._note(key, "read")
            for definition in self.namespace.definitions(key):
                self._inside(key, f"call {id(definition)}", definition.use.inner, self.site, self._why(use.purpose))
        elif use.verb == "call" and self.site.connection not in self.namespace.survey.missing:
            self._unseen(f"neither the project nor the database has the procedure {'.'.join(name)}")

    def _inside(self, key: Key, how: str, uses: Iterable[Use], site: Site, purpose: Purpose = "read") -> None:
        if (key, how, site.path, purpose) in self._followed:
            return
        if len(self._through) >= MAX_CALL_DEPTH:
            self._unseen(f"views and routines are nested over {MAX_CALL_DEPTH} deep")
            return
        self._followed.add((key, how, site.path, purpose))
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

    def _unseen(self, reason: str) -> None:
        self.footprint.unseen.append((self.place, f"in {self._through[-1]}, {reason}" if self._through else reason))
