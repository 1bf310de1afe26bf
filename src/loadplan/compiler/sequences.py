"""Orders that authors show without a header: by a script that includes the others, and by numbers in file names."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise

from loadplan.compiler.lineage.names import Key
from loadplan.compiler.lineage.ordering import Edge, Strength, Tables
from loadplan.compiler.lineage.table_objects import TableObjects
from loadplan.compiler.numbered_names import NumberedNames, Sign, may_be_numbered, split_name
from loadplan.compiler.selectors import Member
from loadplan.sql.lineage.uses import READS

Sequences = Mapping[Member, list[Member]]  # each script that only includes others, and what it includes
Says = Callable[[Member, Member], str | None]  # why the first goes before the second, if it does

_LOWER = "which has the lower number"
# What each role does to a table's rows: Define, Clear, Fill or Update. A step with no role Reads them.
_ACTIONS = {"ensure": "D", "create": "C", "reset": "C", "empty": "C", "drop": "C", "change": "U"}
_ACTIONS |= {"append": "F", "merge": "F", "reload": "CF", "rebuild": "CF"}
_ROUNDS = re.compile(r"D*(?:(?:C+F[FU]*R+)+C*|(?:F[FU]*R+C+)+)")


class IncludeOrder:
    def __init__(self, sequences: Sequences) -> None:
        self._sequences = sequences
        self._positions = {
            driver: {member: at for at, member in enumerate(listed)} for driver, listed in sequences.items()
        }

    def says(self, first: Member, then: Member) -> str | None:
        """Some script must include `first` first, and none may say otherwise."""
        votes = {at[first] < at[then]: driver for driver, at in self._positions.items() if first in at and then in at}
        return f"which {votes[True].place.file} includes first" if votes.keys() == {True} else None

    def applied_to(self, edges: Iterable[Edge[Member]]) -> Iterator[Edge[Member]]:
        """Where two included scripts share a table, their order beats what was inferred."""
        for edge in edges:
            if not self._positions or edge.strength == "stated":
                yield edge
                continue
            strength: Strength = "stated" if edge.strength == "inferred" else "wish"
            if why := self.says(edge.then, edge.first):
                yield Edge(edge.then, edge.first, why, strength)
            else:
                yield edge._replace(strength=strength) if self.says(edge.first, edge.then) else edge

    def edges(self, tables: Tables[Member], objects: TableObjects[Member]) -> Iterator[Edge[Member]]:
        return _open_pairs(tables, objects, list(self._sequences.values()), self.says, "stated")


class NumberOrder:
    def __init__(self, members: Iterable[Member]) -> None:
        split = cache(split_name)
        paths = {member: tuple(map(split, _path(member).split("/"))) for member in members}
        self._names = NumberedNames(paths.values())
        self._paths = {member: path for member, path in paths.items() if may_be_numbered(path)}

    def _sign(self, first: Member, then: Member) -> Sign | None:
        return self._names.sign(self._paths.get(first, ()), self._paths.get(then, ()))

    def says(self, first: Member, then: Member) -> str | None:
        return _LOWER if self._sign(first, then) in ("step", "date") else None

    def expects(self, first: Member, then: Member) -> bool:
        """Whether the other order needs a line to confirm it."""
        return self._sign(first, then) in ("step", "hint")

    def applied_to(self, edges: Iterable[Edge[Member]], tables: Tables[Member]) -> Iterator[Edge[Member]]:
        has_rounds = cache(lambda key: self._has_rounds(tables, key))
        for edge in edges:
            if self._sign(edge.then, edge.first) != "step":
                yield edge
            elif edge.strength in ("lifetime", "default"):
                yield Edge(edge.then, edge.first, _LOWER, "default")
            elif edge.strength == "wish":
                yield Edge(edge.then, edge.first, _LOWER, "default", blocks=False)
            elif edge.strength == "inferred" and edge.key and has_rounds(edge.key):
                yield Edge(edge.then, edge.first, f"{_LOWER} and also uses {edge.key}", "numbers")
            else:
                yield edge

    def _has_rounds(self, tables: Tables[Member], key: Key) -> bool:
        """Whether the numbers have a table filled, read and cleared in turn, or a view or routine defined and used."""
        roles = tables.writers.get(key, {})
        users = {*roles, *tables.readers.get(key, ())}
        if not users <= self._paths.keys():
            return False
        listed = sorted(users, key=self._paths.__getitem__)
        actions = "".join(_ACTIONS.get(roles[user], "?") if user in roles else "R" for user in listed)
        first_defined = next((at for at, user in enumerate(listed) if tables.defines(user, key)), None)
        is_in_turn = _ROUNDS.fullmatch(actions) if first_defined is None else "R" not in actions[:first_defined]
        return all(self.says(*pair) for pair in pairwise(listed)) and bool(is_in_turn)

    def edges(self, tables: Tables[Member], objects: TableObjects[Member]) -> Iterator[Edge[Member]]:
        if listed := sorted(self._paths, key=self._paths.__getitem__):
            yield from _open_pairs(tables, objects, [listed], self.says, "numbers")
            yield from self._between_sharers(tables, listed)

    def _between_sharers(self, tables: Tables[Member], listed: list[Member]) -> Iterator[Edge[Member]]:
        """Steps that share anything which one of them changes keep to their numbers, also if no rows call for it."""
        users: dict[Key | None, list[tuple[Member, bool]]] = {}
        for member in listed:
            footprint = tables.footprints[member]
            # Any step may depend on a role, a collation or the like, and ANALYZE may work on any table.
            is_global = footprint.reads_all or any(not each.table for each in footprint.objects)
            users.setdefault(None, []).append((member, is_global))
            for key in dict.fromkeys((*footprint.verbs, *sorted(footprint.mentions), *footprint.wishes)):
                changes = key in footprint.draws or not READS.issuperset(footprint.verbs.get(key, ()))
                users.setdefault(key, []).append((member, changes and key not in footprint.ignored))
        for steps in users.values():
            open_ends: list[Member] = []  # every earlier step is one of these, or ends before one of them
            changers: list[Member] = []  # those of them that change it
            for then, changes in steps:
                firsts = {each: why for each in (open_ends if changes else changers) if (why := self.says(each, then))}
                yield from (Edge(first, then, why, "default", blocks=False) for first, why in firsts.items())
                if changes:
                    open_ends = [each for each in open_ends if each not in firsts]
                    changers = [each for each in changers if each not in firsts] + [then]
                open_ends.append(then)


def _path(member: Member) -> str:
    return member.step.scenario if member.step and member.step.scenario else member.name


def _open_pairs(
    tables: Tables[Member], objects: TableObjects[Member], listings: list[list[Member]], says: Says, strength: Strength
) -> Iterator[Edge[Member]]:
    """Edges for what the tables leave open: a writer and a reader that could go either way, and several writers."""
    for writer, reader, key in tables.ambiguities if listings else ():
        for first, then in ((writer, reader), (reader, writer)) if not tables.side(writer, key) else ():
            if why := says(first, then):
                yield Edge(first, then, f"{why} and also uses {key}", strength)
    for key, *pair in tables.conflicts if listings else ():
        for first, then in (pair, pair[::-1]):
            if why := says(first, then):
                yield Edge(first, then, f"{why} and also writes {key}", strength)
    for change, other in objects.pairs if listings else ():
        for first, then in ((change.step, other), (other, change.step)):
            if why := says(first, then):
                yield Edge(first, then, f"{why} and also uses {change.subject.table}", strength)
    for listed in listings:
        for key, writers in tables.rivals(listed):
            yield from _between_writers(tables, key, writers, says, strength)


def _between_writers(
    tables: Tables[Member], key: Key, writers: Sequence[Member], says: Says, strength: Strength
) -> Iterator[Edge[Member]]:
    open_ends: list[Member] = []  # every earlier writer is one of these, or is sure to end before one of them
    exclusive: list[Member] = []  # those of them that commute with no other
    for at, then in enumerate(writers):
        commutes = tables.commutes(then, key)
        earlier = {first: why for first in (exclusive if commutes else open_ends) if (why := says(first, then))}
        yield from (Edge(first, then, f"{why} and also writes {key}", strength) for first, why in earlier.items())
        if not commutes:
            open_ends = [first for first in open_ends if first not in earlier or not _covers(writers, at, says)]
            exclusive = [first for first in open_ends if not tables.commutes(first, key)] + [then]
        elif at and tables.commutes(writers[at - 1], key) and (why := says(writers[at - 1], then)):
            # If it went past a failure, it would take the keys that the earlier script has yet to insert.
            skips_known = "exclude" in tables.footprints[then].verbs[key]
            yield Edge(writers[at - 1], then, f"{why} and also writes {key}", "default", blocks=skips_known)
        open_ends.append(then)


def _covers(writers: Sequence[Member], at: int, says: Says) -> bool:
    """Whether the next writer waits for this one, so that the earlier ones need no edges of their own."""
    return at + 1 < len(writers) and bool(says(writers[at], writers[at + 1]))
