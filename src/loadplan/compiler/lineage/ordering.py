"""The edges that footprints call for. Where the right order cannot be told, it says so and does not guess."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cache
from itertools import combinations, pairwise, product
from typing import Generic, Literal, NamedTuple, TypeVar

from loadplan.compiler.lineage.footprints import Footprint, Role
from loadplan.compiler.lineage.names import ROUTINE, Key

M = TypeVar("M", bound=Hashable)

# Writers of one table go in this order. Those of one rank take turns, if their order makes no difference.
RANKS: dict[Role, int] = {"ensure": 0, "create": 1, "fill": 1, "trigger": 2, "empty": 3, "append": 4, "change": 4}
_COMMUTE = {"ensure", "trigger", "append"}
_DOES: dict[Role, str] = {
    "ensure": "creates",
    "create": "creates",
    "fill": "rebuilds",
    "trigger": "puts a trigger on",
    "empty": "empties",
    "append": "appends to",
    "change": "changes",
}


class Edge(NamedTuple, Generic[M]):
    first: M
    then: M
    why: str
    strength: Literal["must", "wish"] = "must"  # a wish gives way if it would close a circle


class Tables(Generic[M]):
    """Who writes and who reads each thing."""

    def __init__(self, footprints: Mapping[M, Footprint]) -> None:
        self.footprints = footprints
        self.roles = {member: footprint.roles() for member, footprint in footprints.items()}
        self.writers: dict[Key, dict[M, Role]] = {}
        self._creators: dict[Key, dict[M, None]] = {}
        for member, roles in self.roles.items():
            for key, role in roles.items():
                self.writers.setdefault(key, {})[member] = role
            for key in footprints[member].creates():
                self._creators.setdefault(key, {})[member] = None
        self._reads = {member: footprint.reads() for member, footprint in footprints.items()}
        self._demote_careful_readers()
        self._makers = cache(self._find_makers)
        self._files = [key for key in self.writers if not key.database]
        self._file_patterns = [key for key in self._files if _is_pattern(key.name)]

    def _demote_careful_readers(self) -> None:
        """One that says IF NOT EXISTS of a table and then reads it is just a reader, if a writer creates it too."""
        careful = {(member, key) for member, keys in self._reads.items() for key in keys if key in self.roles[member]}
        for member, key in careful:
            if any((creator, key) not in careful for creator in self._creators[key]):
                del self.roles[member][key], self.writers[key][member]

    def writers_of(self, key: Key) -> list[tuple[M, Key]]:
        """With the name under which each writes it."""
        written = [key] if key.database else self._files_like(key)
        return [(member, each) for each in written for member in self.writers.get(each, ())]

    def _files_like(self, read: Key) -> list[Key]:
        """A file may be named by a pattern, or be part of a folder that is written as a whole."""
        folders = [Key("", "", read.name[:at]) for at, letter in enumerate(read.name) if letter == "/"]
        others = self._files if _is_pattern(read.name) else self._file_patterns
        return [read, *folders, *(file for file in others if file != read and _overlap(read.name, file.name))]

    def edges(self) -> Iterator[Edge[M]]:
        yield from self._readers_after_writers()
        yield from self._writers_by_rank()
        yield from self._users_after_definitions()
        yield from self._wishes()

    def _readers_after_writers(self) -> Iterator[Edge[M]]:
        for member, keys in self._reads.items():
            via = self.footprints[member].via
            for key in keys:
                through = f" (used through {via[key]})" if key in via else ""
                verb = "defines" if key.name.endswith(ROUTINE) else "writes"
                for writer, written in self.writers_of(key):
                    yield Edge(writer, member, f"which {verb} {written}{through}")

    def _writers_by_rank(self) -> Iterator[Edge[M]]:
        for key, writers in self.writers.items():
            if len(writers) < 2 or not key.name:
                continue
            ranks: dict[int, list[M]] = {}
            for member, role in writers.items():
                ranks.setdefault(RANKS[role], []).append(member)
            # Emptying what another script has just filled is rarely meant, so someone must say it is.
            in_doubt = {"fill", "empty"} <= {*writers.values()}
            for lower, higher in combinations(sorted(ranks), 2) if in_doubt else pairwise(sorted(ranks)):
                for first, then in product(ranks[lower], ranks[higher]):
                    if not (in_doubt and writers[then] == "empty" and writers[first] in ("fill", "trigger")):
                        yield Edge(first, then, f"which {_DOES[writers[first]]} {key}")
            if {*writers.values()} == {"append"}:  # one of them may create it if it is not there
                for then in writers:
                    yield from (
                        Edge(first, then, f"which creates {key}", "wish") for first in self._makers_for(then, key)
                    )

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
        outright = [member for member, role in writers.items() if RANKS[role] == RANKS["create"]]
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
            if footprint.reads_all and not self.roles[member]:
                writers = (other for other, roles in self.roles.items() if roles)
                yield from (Edge(writer, member, "as it works on every table", "wish") for writer in writers)

    def rivals(self, members: Iterable[M]) -> Iterator[tuple[Key, list[M]]]:
        """Each thing that several of `members` write, with those in the given order."""
        position = {member: at for at, member in enumerate(members)}
        for key, writers in self.writers.items():
            present = [each for each, role in writers.items() if each in position and (key.name or role != "ensure")]
            if len(present) > 1:
                yield key, sorted(present, key=position.__getitem__)

    def commutes(self, member: M, key: Key) -> bool:
        """Among such writers the order makes no difference."""
        return self.writers[key][member] in _COMMUTE

    def does(self, member: M, key: Key) -> str:
        only_drops = {*self.footprints[member].verbs[key]} == {"drop"}
        return "drops" if only_drops else _DOES[self.writers[key][member]]


def _is_pattern(path: str) -> bool:
    return any(mark in path for mark in ("*", "?", "[", "${"))


def _overlap(read: str, written: str) -> bool:
    read, written = (re.sub(r"\$\{[^}]{0,200}+\}", "*", path) for path in (read, written))
    as_read = fnmatchcase(written, read.replace("**/", "*"))
    return as_read or fnmatchcase(read, written) or fnmatchcase(read, f"{written}/*") or _may_meet(read, written)


def _may_meet(a: str, b: str) -> bool:
    """Two patterns match a common name if what comes before their first * agrees, and what comes after their last."""
    heads, tails = (a.partition("*")[0], b.partition("*")[0]), (a.rpartition("*")[2], b.rpartition("*")[2])
    agree = heads[0].startswith(heads[1]) or heads[1].startswith(heads[0])
    return "*" in a and "*" in b and agree and (tails[0].endswith(tails[1]) or tails[1].endswith(tails[0]))
