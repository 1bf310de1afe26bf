"""What one step of a graph reads and writes, through the views, routines and triggers that it uses."""

import os
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from loadplan.compiler.lineage.names import Key, Name, Namespace, Site
from loadplan.model.errors import Place
from loadplan.sql.lineage.uses import Use

Role = Literal["ensure", "create", "fill", "trigger", "empty", "append", "change"]
_WRITES = frozenset({"append", "change", "alter", "empty", "drop", "trigger"})
_ROWS = frozenset({"append", "change"})
MAX_CALL_DEPTH = 60


class Footprint(Struct):
    verbs: dict[Key, list[str]] = {}  # what it does to each thing, in order
    via: dict[Key, Key] = {}  # the view or routine through which it came to a table
    mentions: set[Key] = set()  # must exist
    wishes: dict[Key, str] = {}  # better loaded first, if that makes no circle; each with the reason
    defines: set[str] = set()  # types and sequences; "" for an extension
    reads_all: bool = False
    unseen: list[tuple[Place, str]] = []
    scripts: list[str] = []  # its SQL

    def reads(self) -> list[Key]:
        """What it only reads: a script that also writes a table counts as its writer."""
        return [key for key, verbs in self.verbs.items() if verbs.count("read") == len(verbs)]

    def roles(self) -> dict[Key, Role]:
        return {key: _role(verbs) for key, verbs in self.verbs.items() if verbs.count("read") < len(verbs)}


def _role(verbs: list[str]) -> Role:
    """How a step's writing must be placed among that of others. What it does first decides."""
    if verbs[0] == "ensure":
        rest = [verb for verb in verbs if verb != "ensure"]
        return "ensure" if {*rest} <= {"read", "alter", "trigger"} else _role(rest)
    if verbs[0] in ("create", "drop"):
        if verbs[-1] == "drop" and "create" in verbs:
            return "append"  # a work table: whoever uses it leaves nothing behind
        return "create" if not _ROWS.intersection(verbs) and {"create", "ensure"}.intersection(verbs) else "fill"
    if verbs[0] == "empty":
        return "empty"
    kinds = {*verbs} - {"read", "ensure"}
    return "trigger" if kinds == {"trigger"} else "append" if kinds == {"append"} else "change"


def file_key(path: str, folder: str) -> Key:
    return Key("", "", path if "://" in path else os.path.relpath(os.path.join(folder, path), folder))  # noqa: PTH118


class Tracer:
    """Follows one script, statement by statement."""

    def __init__(self, namespace: Namespace, footprint: Footprint, site: Site) -> None:
        self.namespace, self.footprint, self.site = namespace, footprint, site
        self.place = Place("")
        self._temporary: set[str] = set()
        self._through: list[Key] = []  # the views, routines and triggers being followed
        self._followed: set[tuple[Key, str, Name]] = set()

    def follow(self, uses: Iterable[Use]) -> None:
        for use in uses:
            verb, name = use.verb, use.name
            if verb in ("search_path", "attach"):
                self.site = self.namespace.after(use, self.site)
            elif verb == "unseen":
                self._unseen(name[0])
            elif verb in ("read_file", "write_file"):
                self._note(
                    file_key(name[0], str(self.namespace.survey.folder)), "read" if verb == "read_file" else "create"
                )
            elif verb in ("block", "read_all"):
                self.footprint.reads_all |= verb == "read_all"
                self.follow(use.inner)
            elif any("${" in part for part in name):
                self._unseen("a variable is part of a name")
            elif verb == "temporary" or (name[-2:-1] in (("temp",), ("pg_temp",)) and self._is_temporary(name)):
                self._temporary.add(name[-1])
            elif verb in ("call", "function"):
                self._call(name, must_exist=verb == "call")
            elif len(name) > 1 or name[0] not in self._temporary:
                self._use(use)
            elif verb == "drop":
                self._temporary.remove(name[0])

    def _is_temporary(self, name: Name) -> bool:
        """On PostgreSQL `temp` is a schema like any other."""
        return name[-2] == "pg_temp" or self.site.connection.dialect != "postgresql"

    def _use(self, use: Use) -> None:
        verb, namespace, footprint = use.verb, self.namespace, self.footprint
        if verb in ("create_schema", "ensure_schema"):
            self._note(namespace.schema(use.name, self.site), verb.removesuffix("_schema"))
        elif verb in ("define", "extension"):
            footprint.defines.add(use.name[-1] if verb == "define" else "")
        elif verb in ("create", "ensure", "view", "routine"):
            key = namespace.new(use.name, self.site, verb)
            self._note(key, "append" if verb == "routine" else "ensure" if verb == "ensure" else "create")
            for inner in use.inner if verb == "view" else ():
                if inner.verb == "read":
                    footprint.wishes[namespace.find(inner.name, self.site)] = f"under its view {key}"
                elif inner.verb == "function" and (routine := namespace.routine(inner.name, self.site)):
                    footprint.wishes[routine] = f"under its view {key}"
                elif inner.verb == "read_file":
                    footprint.wishes[file_key(inner.name[0], str(namespace.survey.folder))] = f"under its view {key}"
            footprint.mentions.update(
                namespace.find(each.name, self.site) for each in use.inner if verb == "view" and each.verb == "read"
            )
        elif verb in ("mention", "references"):
            footprint.mentions.add(namespace.find(use.name, self.site))
        elif verb == "foreign_key":
            footprint.wishes[namespace.find(use.name, self.site)] = f"to which {self._through[-1]} has a foreign key"
        elif verb == "read" or verb in _WRITES:
            self.touch(namespace.find(use.name, self.site), verb)

    def touch(self, key: Key, verb: str) -> None:
        self._note(key, verb)
        if verb in ("drop", "alter", "trigger"):
            return
        for definition in self.namespace.definitions(key):
            use = definition.use
            if use.verb == "view":
                # A write to a view lands in the tables under it, as far as we can tell.
                inner = (
                    use.inner
                    if verb == "read"
                    else [replace(each, verb=verb) if each.verb == "read" else each for each in use.inner]
                )
                self._inside(key, verb, inner, definition.site)
            elif use.verb == "on_write" and verb != "read":
                inner = [each for each in use.inner if verb != "empty" or each.verb != "foreign_key"]
                self._inside(key, f"on {verb} {id(use)}", inner, definition.site)
            elif use.verb == "partition" and verb == "read":
                self._read_partition(key, definition.origin, self.namespace.find(use.inner[0].name, definition.site))
            elif use.verb == "partition" and key != definition.origin:
                self.footprint.mentions.add(definition.origin)

    def _read_partition(self, key: Key, part: Key, whole: Key) -> None:
        """Rows written to a partition show in its table, and the other way round, but not in another partition."""
        if key == part:
            self._note(whole, "read")
        elif "read" not in self.footprint.verbs.get(part, ()):
            self.touch(part, "read")

    def _call(self, name: Name, must_exist: bool) -> None:
        if key := self.namespace.routine(name, self.site):
            self._note(key, "read")
            for definition in self.namespace.definitions(key):
                self._inside(key, f"call {id(definition)}", definition.use.inner, self.site)
        elif must_exist and self.site.connection not in self.namespace.survey.missing:
            self._unseen(f"neither the project nor the database has the procedure {'.'.join(name)}")

    def _inside(self, key: Key, how: str, uses: Iterable[Use], site: Site) -> None:
        if (key, how, site.path) in self._followed:
            return
        if len(self._through) >= MAX_CALL_DEPTH:
            self._unseen(f"views and routines are nested over {MAX_CALL_DEPTH} deep")
            return
        self._followed.add((key, how, site.path))
        outer, self.site = self.site, site
        self._through.append(key)
        self.follow(uses)
        self._through.pop()
        self.site = outer

    def _note(self, key: Key, verb: str) -> None:
        if self._through and key not in self.footprint.verbs:
            self.footprint.via[key] = self._through[0]
        self.footprint.verbs.setdefault(key, []).append(verb)

    def _unseen(self, reason: str) -> None:
        self.footprint.unseen.append((self.place, f"in {self._through[-1]}, {reason}" if self._through else reason))
