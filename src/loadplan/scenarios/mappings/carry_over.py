"""Gives a new version of scd2 the values of the old one in the columns that the mapping does not load."""

from collections.abc import Sequence
from uuid import uuid4

from msgspec.structs import replace

from loadplan.databases.bulk.base import Merge, Port


def merge_versions(port: Port, merge: Merge, carried: Sequence[str], start: str) -> tuple[int, int]:
    """As `Port.merge`. `carried` and `start` are quoted names. A key's first version gets the columns' defaults."""
    if not carried or not merge.differs:
        return port.merge(merge)
    table = f"_loadplan_{uuid4().hex}"
    old_values = ", ".join(f"_old.{name}" for name in carried)
    # Something else may have left a key with several current versions. It still gets only one new one.
    rank = f"row_number() over (partition by {', '.join(f'_new.{n}' for n in merge.key)} order by _old.{start} desc)"
    port.create_from(
        table,
        f"select _new.*, {old_values}, {rank} as _loadplan_rank "
        f"from ({merge.rows}) as _new join {merge.table} as _old on {merge.matches} where {merge.differs}",
    )
    port.analyze(table)
    columns = port.listed(name for name in port.names(f"select * from {table}") if name != "_loadplan_rank")
    changed = replace(
        merge,
        rows=f"select {columns} from {table} where _loadplan_rank = 1",
        names=", ".join([merge.names, *carried]),
        values=", ".join([merge.values, *(f"_new.{name}" for name in carried)]),
    )
    versions, updates = port.merge(changed)
    port.drop_temporary(table)
    first_versions, _ = port.merge(replace(merge, differs=""))
    return versions + first_versions, updates
