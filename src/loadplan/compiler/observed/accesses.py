"""Between a database's account of what was done to a table, and a footprint's."""

import os
from collections.abc import Collection, Iterable
from typing import get_args

from loadplan.compiler.lineage.footprints import Footprint
from loadplan.compiler.lineage.names import Key
from loadplan.model.touches import Access, Table, Touch

Allowed = dict[Key, frozenset[Access]]

ANY_ACCESS: frozenset[Access] = frozenset(get_args(Access))
_REMOVING = ANY_ACCESS - {"append"}
# A database reports more than a verb says: an UPDATE reads its target, and a mapping may create its own.
_ALLOWED_BY: dict[str, Collection[Access]] = {
    "read": {"read"},
    "exclude": {"read"},
    "bound": {"read"},
    "annotate": {"read", "alter"},
    "ensure": {"create", "alter"},
    "trigger": {"alter"},
    "alter": {"read", "alter", "create", "drop"},  # a table that is renamed goes and comes
    "create": {"read", "alter", "create", "drop"},
    "append": {"read", "append", "write", "create", "alter"},
    "change": _REMOVING,
    "delete": _REMOVING,
    "empty": _REMOVING,
    "drop": _REMOVING,
    "merge": ANY_ACCESS,
}
# A database does not tell what came first. A step that fills a table is taken to clear it beforehand.
_IF_FILLED: tuple[Access, ...] = ("drop", "create", "empty", "read", "delete", "change", "append", "write", "alter")
_OTHERWISE: tuple[Access, ...] = ("read", "delete", "change", "drop", "create", "empty", "alter")


def allowed_by(footprint: Footprint) -> Allowed:
    """What the step may do to each table without any effect on its place in the order."""
    allowed: Allowed = dict.fromkeys(footprint.mentions - footprint.wishes.keys(), frozenset({"read", "alter"}))
    for key, verbs in footprint.verbs.items():
        allowed[key] = frozenset(access for verb in set(verbs) for access in _ALLOWED_BY.get(verb, ()))
    return allowed | dict.fromkeys(footprint.ignored, ANY_ACCESS)


def by_table(touches: Iterable[Touch], database: str) -> dict[Key, set[Access]]:
    """What is done to a partition counts for its table too, where it commutes with work on other partitions."""
    found: dict[Key, set[Access]] = {}
    for touch in touches:
        found.setdefault(key_of(touch.table, database), set()).add(touch.access)
        if touch.whole and touch.access in ("read", "append", "write"):
            found.setdefault(key_of(touch.whole, database), set()).add("read" if touch.access == "read" else "append")
    return found


def key_of(table: Table, database: str) -> Key:
    return Key(os.path.realpath(table.database) if table.database else database, table.schema, table.name)


def table_of(key: Key, database: str) -> Table:
    return Table(key.schema, key.name, "" if key.database == database else key.database)


def as_verbs(accesses: Collection[Access]) -> list[str]:
    order = _IF_FILLED if "append" in accesses or "write" in accesses else _OTHERWISE
    return ["merge" if access == "write" else access for access in order if access in accesses]
