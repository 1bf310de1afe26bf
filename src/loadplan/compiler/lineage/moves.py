"""Finds the readers that would get rows twice if they ran after a copy of those rows and before their deletion."""

import re
from collections.abc import Hashable, Iterator
from typing import Generic, NamedTuple, TypeVar

from loadplan.compiler.lineage.footprints import FILLING_ROLES, Footprint
from loadplan.compiler.lineage.names import Key
from loadplan.compiler.lineage.ordering import Tables
from loadplan.sql.conditions import without_comments

M = TypeVar("M", bound=Hashable)
_COMPARES_TOTALS = re.compile(r"(?i)\)\s*(?:[-<>=]|<>|!=|[<>]=)\s*\(\s*select\b")
_POOLS = re.compile(r"(?is)\bunion\b|\b(?:sum|count|total)\s*\(.*\(\s*select\b")
_ADDS_UP = re.compile(r"(?i)\+|\bfrom\s*\(|\bwith\b")


class Move(NamedTuple, Generic[M]):
    copier: M
    deleter: M
    reader: M  # of both tables
    source: Key
    target: Key


def moves(tables: Tables[M]) -> Iterator[Move[M]]:
    for deleter, copier, source in tables.ambiguities:
        own, role = tables.footprints[deleter], tables.writers[source][deleter]
        deletes = role not in FILLING_ROLES and not {"delete", "empty", "drop"}.isdisjoint(own.verbs.get(source, ()))
        if not (deletes and tables.footprints[copier].takes_rows_from(source)):
            continue
        for target in (key for key, each in tables.roles[copier].items() if each in FILLING_ROLES):
            for reader in tables.readers.get(target, ()):
                footprint, written = tables.footprints[reader], tables.roles[reader]
                # A step that writes either table, or what the deleter reads, is part of the move.
                is_apart = {source, target, *own.reads()}.isdisjoint(written)
                reads_both = is_apart and {source, target} <= {*footprint.sources()}
                if reads_both and not _may_check(footprint, source, target, is_cleared=role != "change"):
                    yield Move(copier, deleter, reader, source, target)


def _may_check(reader: Footprint, source: Key, target: Key, *, is_cleared: bool) -> bool:
    """Whether it compares the two, or lists a landing table's totals beside its target's. That belongs in between."""
    code = without_comments("\n".join(reader.scripts))
    pairs = {(first, frozenset([key])) for key in (source, target) for first in reader.lookups.get(key, ())}
    pairs |= reader.comparisons
    is_matched = any((source in a and target in b) or (target in a and source in b) for a, b in pairs)
    is_listed = is_cleared and reader.summarizes() and source not in reader.via and not _ADDS_UP.search(code)
    # A second load of the source's rows may give each of them a value from the target.
    flows = [flow for each in reader.flows.values() for flow in each if flow and target in flow]
    is_lookup = bool(flows) and all(source in each for each in flows) and not (reader.via or _POOLS.search(code))
    return bool(not code or is_matched or is_lookup or is_listed or _COMPARES_TOTALS.search(code))
