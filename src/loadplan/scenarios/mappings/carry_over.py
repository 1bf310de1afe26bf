"""Makes the versions of scd2, which keep the old values in the columns that the mapping does not load."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import compress
from uuid import uuid4

import pyarrow as pa
from msgspec.structs import replace

from loadplan.databases.bulk.base import Column, Merge, Port
from loadplan.scenarios.files import FILE, LINE
from loadplan.scenarios.mappings.staging import Stage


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


def without_equal_json(stage: Stage, merge: Merge, differs: Mapping[str, str], target: Mapping[str, Column]) -> Merge:
    """Leaves out the rows that differ only in the spelling of JSON. `differs` has each column's condition."""
    port, place = stage.port, stage.port.concat(f"coalesce({FILE}, '')", "':'", stage.port.text(LINE))
    texts = {n: port.quote(target[n].name) for n in differs if target[n].kind in (pa.string(), None)}
    counts = ", ".join(f"sum(case when substr({port.text(e)}, 1, 1) in ('{{', '[') then 1 end)" for e in texts.values())
    new = f"(select {place} as _place, {merge.rows.removeprefix('select')}) as _new"
    if not texts or not (nested := list(compress(texts, port.run(f"select {counts} from {new}")[0]))):
        return merge
    pairs = ", ".join(port.text(f"{side}.{texts[name]}") for name in nested for side in ("_old", "_new"))
    others = " or ".join(sql for name, sql in differs.items() if name not in nested) or "false"
    changed = f"{new} join {merge.table} as _old on {merge.matches} where ({merge.differs}) and not ({others})"
    rows = port.run(f"select _new._place, {pairs} from {changed}")
    same = [row[0] for row in rows if list(map(_value, row[1::2])) == list(map(_value, row[2::2]))]
    stage.helpers.append(table := f"{stage.table}_json")
    port.create(table, [("_place", "text")], temporary=True)
    port.write(table, ["_place"], [pa.record_batch([pa.array(same, pa.string())], ["_place"])])
    return replace(merge, rows=f"{merge.rows} and {port.lacks(table, [place], ['_place'])}")


def _value(text: str | None) -> object:
    with suppress(ValueError, ArithmeticError, RecursionError):
        if text and text[0] in "{[":  # numbers go into tuples, since true would equal 1
            return json.loads(text, parse_int=lambda n: (Decimal(n),), parse_float=lambda n: (Decimal(n),))
    return text
