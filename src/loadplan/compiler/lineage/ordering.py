"""The edges that footprints call for. Where the right order cannot be told, it says so and does not guess."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import pairwise, product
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
        for member, roles in self.roles.items():
            for key, role in roles.items():
                self.writers.setdefault(key, {})[member] = role
        self._files = [key for key in self.writers if not key.database]

    def writers_of(self, key: Key) -> Iterator[tuple[M, Key]]:
        """With the name under which each writes it: a file may be read by a pattern, or be part of a folder."""
        written = [key] if key.database else [file for file in self._files if _overlap(key.name, file.name)]
        return ((member, each) for each in written for member in self.writers.get(each, ()))

    def edges(self) -> Iterator[Edge[M]]:
        for member, footprint in self.footprints.items():
            for key in footprint.reads():
                through = f" (used through {footprint.via[key]})" if key in footprint.via else ""
                for writer, written in self.writers_of(key):
                    verb = "defines" if key.name.endswith(ROUTINE) else "writes"
                    yield Edge(writer, member, f"which {verb} {written}{through}")
        for key, writers in self.writers.items():
            ranks: dict[int, list[M]] = {}
            for member, role in writers.items() if key.name else ():
                ranks.setdefault(RANKS[role], []).append(member)
            for lower, higher in pairwise(sorted(ranks)):
                for first, then in product(ranks[lower], ranks[higher]):
                    # Emptying what another script has just filled is rarely meant, so someone must say it is.
                    if (writers[first], writers[then]) != ("fill", "empty"):
                        yield Edge(first, then, f"which {_DOES[writers[first]]} {key}")
        yield from self._wishes()

    def _wishes(self) -> Iterator[Edge[M]]:
        defined = {name: member for member, footprint in self.footprints.items() for name in footprint.defines if name}
        extenders = [member for member, footprint in self.footprints.items() if "" in footprint.defines]
        schemas = {key: self._makers(key) for key in self.writers if key.database and not key.name}
        for member, footprint in self.footprints.items():
            for schema in (
                {Key(key.database, key.schema, "") for key in footprint.verbs} & schemas.keys() if schemas else ()
            ):
                for maker in schemas[schema]:
                    if (
                        self.writers[schema].get(member) is None
                        or RANKS[self.writers[schema][maker]] > RANKS[self.writers[schema][member]]
                    ):
                        yield Edge(maker, member, f"which creates {schema}", "wish")
            for key in sorted(footprint.mentions):
                creators = (writer for writer, role in self.writers.get(key, {}).items() if RANKS[role] <= 1)
                yield from (Edge(creator, member, f"which creates {key}", "wish") for creator in creators)
            for name in (
                sorted(defined.keys() & re.findall(r"\w+", " ".join(footprint.scripts).lower())) if defined else ()
            ):
                yield Edge(defined[name], member, f"which defines {name}", "wish")
            if "" not in footprint.defines:
                yield from (Edge(extender, member, "which creates an extension", "wish") for extender in extenders)
        # Last, as what must exist matters more than what had better be loaded.
        for member, footprint in self.footprints.items():
            for key, reason in footprint.wishes.items():
                if key not in self.roles[member]:
                    yield from (
                        Edge(w, member, f"which writes {name}, {reason}", "wish") for w, name in self.writers_of(key)
                    )
            if footprint.reads_all and not self.roles[member]:
                writers = (other for other, roles in self.roles.items() if roles)
                yield from (Edge(writer, member, "as it works on every table", "wish") for writer in writers)

    def _makers(self, schema: Key) -> list[M]:
        """Scripts that say IF NOT EXISTS need not wait for each other, and the others need only one of them."""
        writers = self.writers[schema]
        outright = [member for member, role in writers.items() if role != "ensure"]
        return outright or [min(writers, key=lambda member: len(self.footprints[member].verbs))]

    def rivals(self, members: Iterable[M]) -> Iterator[tuple[Key, list[M]]]:
        """Each table that several of `members` write, with those in the given order."""
        position = {member: at for at, member in enumerate(members)}
        for key, writers in self.writers.items():
            if len(writers) > 1 and key.name:
                yield key, sorted((member for member in writers if member in position), key=position.__getitem__)

    def in_any_order(self, key: Key, a: M, b: M) -> bool:
        return self.writers[key][a] in _COMMUTE and self.writers[key][b] in _COMMUTE

    def does(self, member: M, key: Key) -> str:
        return _DOES[self.writers[key][member]]


def _overlap(read: str, written: str) -> bool:
    read, written = (re.sub(r"\$\{[^}]*\}", "*", path) for path in (read, written))
    return (
        fnmatchcase(written, read.replace("**/", "*")) or fnmatchcase(read, written) or read.startswith(f"{written}/")
    )
