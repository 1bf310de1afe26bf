"""A script that only includes others states their order. Where they share a table, that beats what was inferred."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

from loadplan.compiler.lineage.ordering import Edge, Tables
from loadplan.compiler.selectors import Member

Sequences = Mapping[Member, list[Member]]  # each such script, and what it includes


def as_included(tables: Tables[Member], sequences: Sequences) -> Iterator[Edge[Member]]:
    positions = {driver: {member: at for at, member in enumerate(listed)} for driver, listed in sequences.items()}

    def says(first: Member, then: Member) -> str | None:
        """Why `first` goes first, if some script includes it first and none says otherwise."""
        votes = {at[first] < at[then]: driver for driver, at in positions.items() if first in at and then in at}
        return f"which {votes[True].place.file} includes first" if votes.keys() == {True} else None

    for edge in tables.edges():
        why = says(edge.then, edge.first) if positions else None
        yield Edge(edge.then, edge.first, why, edge.strength) if why else edge
    for listed in sequences.values():
        for key, writers in tables.rivals(listed):
            if not all(tables.commutes(writer, key) for writer in writers):
                yield from (Edge(first, then, why) for first, then in pairwise(writers) if (why := says(first, then)))
