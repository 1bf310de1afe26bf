"""What one step of a graph reads and writes, through the views, routines and triggers that it uses."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from loadplan.compiler.lineage.names import Key
from loadplan.model.errors import Place
from loadplan.sql.lineage.uses import CREATES, READS

Role = Literal["ensure", "create", "fill", "trigger", "empty", "append", "change"]
_READS = READS | {"annotate"}
_ROWS = frozenset({"append", "merge", "change", "delete"})


class Footprint(Struct):
    verbs: dict[Key, list[str]] = {}  # what it does to each thing, in order
    via: dict[Key, Key] = {}  # the view or routine through which it came to a table
    mentions: set[Key] = set()  # must exist
    ignored: dict[Key, list[str]] = {}  # the verbs of the graph's ignore_tables
    wishes: dict[Key, str] = {}  # better loaded first, if that makes no circle; each with the reason
    defines: set[str] = set()  # types and sequences; "" for an extension
    reads_all: bool = False
    unseen: list[tuple[Place, str]] = []
    scripts: list[str] = []  # its SQL

    def reads(self) -> list[Key]:
        """A script that also writes a table counts as its writer only, unless it just makes sure that it exists."""
        return [key for key, verbs in self.verbs.items() if _READS.issuperset(verbs) or _only_ensures_to_read(verbs)]

    def roles(self) -> dict[Key, Role]:
        return {key: _role(verbs) for key, verbs in self.verbs.items() if not _READS.issuperset(verbs)}

    def creates(self) -> list[Key]:
        """What it leaves in place for others."""
        return [
            key
            for key, verbs in (self.verbs | self.ignored).items()
            if not CREATES.isdisjoint(verbs) and verbs[-1] != "drop"
        ]

    def ignore(self, is_ignored: Callable[[Key], bool]) -> None:
        """All that remains of these tables is that they must exist."""
        self.ignored = {key: self.verbs.pop(key) for key in list(self.verbs) if is_ignored(key)}
        self.mentions.update(self.ignored)
        self.wishes = {key: reason for key, reason in self.wishes.items() if not is_ignored(key)}


def _only_ensures_to_read(verbs: list[str]) -> bool:
    return verbs[0] == "ensure" and {*verbs} - {"annotate"} == {"ensure", "read"}


def _role(verbs: list[str]) -> Role:
    """How a step's writing must be placed among that of others. What it does first decides."""
    if verbs[0] == "ensure":
        rest = [verb for verb in verbs if verb not in ("ensure", "annotate")]
        return "ensure" if {*rest} <= {"read", "alter", "trigger"} else _role(rest)
    if verbs[0] in ("create", "drop"):
        if verbs[-1] == "drop" and "create" in verbs:
            return "append"  # a work table: whoever uses it leaves nothing behind
        return "create" if _ROWS.isdisjoint(verbs) and not CREATES.isdisjoint(verbs) else "fill"
    if verbs[0] == "empty":
        return "empty"
    kinds = {*verbs} - _READS - {"ensure"}
    return "trigger" if kinds == {"trigger"} else "append" if kinds == {"append"} else "change"
