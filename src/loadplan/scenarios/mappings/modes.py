"""Moves the good rows of a stage into the target."""

from collections.abc import Mapping

import pyarrow as pa

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import Column, Merge
from loadplan.model.states import Counts
from loadplan.scenarios.files import normalised
from loadplan.scenarios.mappings.carry_over import merge_versions
from loadplan.scenarios.mappings.definition import HISTORY, IS_CURRENT, VALID_FROM, TableMapping
from loadplan.scenarios.mappings.staging import GOOD, Stage
from loadplan.scenarios.mappings.state import TargetState
from loadplan.scenarios.mappings.version_order import VersionOrder
from loadplan.scenarios.session import Session


def _flags(column: Column) -> tuple[str, str]:
    if column.type.lower() == "boolean":
        return "true", "false"
    return ("'Y'", "'N'") if column.kind == pa.string() else ("1", "0")


def apply(
    mapping: TableMapping,
    stage: Stage,
    loaded: list[str],
    target: Mapping[str, Column],
    moment: str,
    state: TargetState,
    session: Session,
) -> Counts:
    """`moment` is SQL for the load's timestamp."""
    port, table = stage.port, mapping.table
    own = {name: port.quote(column.name) for name, column in target.items()}
    values = ", ".join(f"{stage.value(name, target)} as {own[name]}" for name in loaded)
    rows, names = f"select {values} from {stage.table} where {GOOD}", port.listed(target[name].name for name in loaded)
    if mapping.mode in ("append", "replace"):
        deletes = port.change(f"delete from {table}") if mapping.mode == "replace" else 0
        return Counts.of(inserts=port.change(f"insert into {table} ({names}) {rows}"), deletes=deletes)

    key = [normalised(name) for name in mapping.key]
    others = [name for name in loaded if name not in key]
    matches = " and ".join(f"_old.{own[name]} = _new.{own[name]}" for name in key)
    differs = " or ".join(port.differs(f"_old.{own[name]}", f"_new.{own[name]}", target[name]) for name in others)
    changes = [f"{own[name]} = _new.{own[name]}" for name in others]
    fresh = ", ".join(f"_new.{own[name]}" for name in loaded)
    if mapping.mode == "scd2":
        start, end, current = (own[name] for name in HISTORY)
        yes, no = _flags(target[IS_CURRENT])
        if odd := port.run(f"select {current} from {table} where {current} not in ({yes}, {no}) limit 1"):
            raise DatabaseError(f"{table}.{IS_CURRENT} holds {odd[0][0]!r}. It must hold only {yes} and {no}.")
        matches += f" and _old.{current} = {yes}"
        changes = [f"{end} = {moment}", f"{current} = {no}"]
        names, fresh = f"{names}, {start}, {current}", f"{fresh}, {moment}, {yes}"
    merge = Merge(table, rows, [own[name] for name in key], matches, differs, changes, names, fresh)
    if mapping.mode == "scd2":
        order = VersionOrder(port, merge, target, state, session)
        order.check_timestamp(moment)
        order.check_and_store_date()
        unloaded = [column for name, column in target.items() if name not in (*loaded, *HISTORY)]
        excluded = port.per_row_columns(table) if unloaded else set()
        carried = [port.quote(column.name) for column in unloaded if column.name not in excluded]
        inserts, updates = merge_versions(port, merge, carried, own[VALID_FROM])
    else:
        inserts, updates = port.merge(merge)
    return Counts.of(inserts=inserts, updates=updates)
