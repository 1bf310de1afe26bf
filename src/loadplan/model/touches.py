"""What a database reports of a step's work, and what the order of its graph expects."""

from collections.abc import Collection
from typing import Literal

from msgspec import Struct

# "write" changes rows in a way that the database does not tell.
Access = Literal["read", "append", "change", "delete", "write", "empty", "create", "alter", "drop"]


def adds_no_rows(accesses: Collection[Access]) -> bool:
    """Whether this work on one table updated or removed rows, and surely put none in."""
    found = set(accesses)
    return not found.isdisjoint(("change", "delete", "empty", "drop")) and found.isdisjoint(("append", "write"))


class Table(Struct, frozen=True, order=True, array_like=True, gc=False):
    """Spelled as the catalog does on PostgreSQL, and in lower case elsewhere."""

    schema: str
    name: str
    database: str = ""  # the file of an attached one


class Touch(Struct, frozen=True, array_like=True, gc=False):
    table: Table
    access: Access
    whole: Table | None = None  # of a partition


class Expected(Struct, frozen=True, omit_defaults=True):
    """What a step may do without a new look at the order. Agents are sent it."""

    tables: dict[str, tuple[tuple[Table, frozenset[Access]], ...]] = {}  # by connection
    is_dynamic: bool = False  # the step declares its tables, so its text may not show them
    objection: str | None = None  # why the step must not start
    fills: tuple[Table, ...] = ()  # a declared write counts as filling its table, so only to remove rows is unexpected
    reads: tuple[Table, ...] = ()  # only a declaration says so, and they give order, so not to read one is unexpected


class Observation(Struct, frozen=True):
    """What a step did beyond what was expected. Its instance stores it."""

    step: str
    connection: str
    touches: tuple[Touch, ...]
    is_committed: bool = False  # a rollback may not undo the work
    unread: tuple[Table, ...] = ()  # although the step declares them under `reads`
