"""Finds the steps that write a table which limits an append. If they set it back, the next run appends rows again."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from loadplan.compiler.lineage.names import Key
from loadplan.databases.base import DatabaseError, Watcher
from loadplan.model.values import PLACEHOLDER
from loadplan.model.watermarks import Rows, WatermarkTable
from loadplan.operations.runs.clean_ups import doubling_steps
from loadplan.operations.runs.commands import restart_again
from loadplan.operations.runs.dated_steps import selects_one
from loadplan.operations.runs.input_consumers import own_inputs_consumed
from loadplan.operations.runs.launch import Launch, inquire
from loadplan.operations.runs.requests import Restart
from loadplan.operations.runs.table_readings import places_of
from loadplan.operations.runs.watermark_tables import loads_with_movers, row_keys_of
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.operations.workspace import Workspace
from loadplan.repository.readings import readings_of, save_readings
from loadplan.scenarios.watermarks import WatermarkCheck
from loadplan.sql.conditions import names_in, without_comments

_LOWER_LIMIT = re.compile(r"\b([a-z_]\w*)[\"`]?\s*(>=?)\s*(?:'?\(|\w+\s*[(.])")
_UPPER_LIMIT = re.compile(r"<(?!>)|\bbetween\b")


def watermark_tables(workspace: Workspace, launch: Launch, watcher: Watcher) -> dict[str, tuple[WatermarkTable, ...]]:
    """By the step that writes them."""
    reader, instance = WorkloadReader.of(workspace, launch), launch.instance
    own, found = reader.of_launch(launch), defaultdict[str, dict[object, WatermarkTable]](dict)
    is_forced = bool(launch.after and launch.passes_over)
    later = reader.since(instance, launch) if is_forced else []
    overtaken = {table for other in later for each in other.finished for table in each.effect.writes}
    repeated = {node.name for node in launch.engine.nodes if node.name in own.open_steps and not node.state.progress}
    restart = restart_again(instance, Restart(instance=instance.id, db=launch.options.db))
    for table, chain, movers, targets in _appending_loads(launch, own):
        code = _code(own, chain[0])
        bounds = set(_LOWER_LIMIT.findall(code))
        is_reloaded = any(targets & each.effect.makes_room for each in own.loaders)
        deleters = [each for each in own.loaders if table in each.effect.deletes]
        for step in (each for each in movers if each.name in own.open_steps):
            at, program = own.loaders.index(step), step.effect.program
            is_early = at < own.loaders.index(chain[0])
            place = next(places_of(table, [step]), None)
            if not place or (is_early and is_reloaded) or not _is_watermark(table, chain[0], step, is_early):
                continue
            quoted = {str(each): next((name for _, name in places_of(each, chain)), None) for each in sorted(targets)}
            quoted |= {str(each): None for each in targets if each.database != table.database}
            watched = WatermarkTable(
                place[0].name,
                str(table),
                place[1],
                frozenset(_names_used(code, table)),
                frozenset(key for each in chain for key in row_keys_of(each)),
                quoted,
                bound=next(iter(bounds)) if len(bounds) == 1 else None,
                restart=restart,
                has_upper_limit=bool(_UPPER_LIMIT.search(code)),
                is_overtaken=table in overtaken and step is movers[-1] and not is_early,
            )
            is_atomic = program and program.script and sum(map(program.script.changes, program.script.units())) == 1
            cut_by = [each for each in deleters if own.loaders.index(each) < at or (each is step and not is_atomic)]
            if cut_by and not is_reloaded:
                # Once one of them has committed, the table no longer shows the value.
                is_cut = any(each.name in own.work and each.name not in repeated for each in cut_by)
                watched = replace(watched, earlier=_earlier_rows(workspace, launch, watcher, watched, is_cut))
            # A rollback would not bring back the rows that an earlier transaction has deleted.
            fails = is_atomic and not cut_by and not is_forced
            found[step.name][table, chain[-1]] = replace(watched, on_fall="fail" if fails else "keep")
    return {name: tuple(tables.values()) for name, tables in found.items()}


def _appending_loads(launch: Launch, own: Workload) -> Iterator[tuple[Key, list[Loader], list[Loader], set[Key]]]:
    """Each watermark table, with the steps of a load that it limits, those that move it, and the load's targets."""
    engine = launch.engine
    optional = (node for node in engine.nodes if node.step.kind == "case" or not engine.is_enabled(node.step))
    certain = {each.name for each in own.loaders} - {each.name for node in optional for each in node.walk()}
    loads = [
        (table, chain, [own.loaders[at] for at in ats]) for table, chain, ats in loads_with_movers(own.loaders, certain)
    ]
    loads += ((table, [each], [each]) for each in own.loaders for table in own_inputs_consumed(each) & each.limits)
    for table, chain, movers in loads:
        on = certain.union(each.name for each in chain)
        if (
            movers
            and (targets := chain[-1].effect.appends - {table})
            and chain[-1].name in doubling_steps(own.loaders, on)
        ):
            yield table, chain, movers, targets


def _is_watermark(table: Key, reader: Loader, writer: Loader, is_early: bool) -> bool:
    """Other tables that limit a load may fall: a list of keys, a threshold, or the source's rows of last night."""
    if table in reader.effect.limits - reader.effect.consults or selects_one(reader, "load_date"):
        return False
    if table in writer.effect.positions:
        return True
    if writer is not reader and not names_in(writer.text).isdisjoint({"avg", "sum"}):
        return "load_date" in writer.reads - writer.selects_by
    if is_early:
        return table in writer.effect.updates and "load_date" in writer.reads
    is_copy = writer is not reader and not writer.reads and "max" not in names_in(writer.text)
    return not (is_copy and set(writer.effect.inputs) & set(reader.effect.inputs) - {table})


def _code(own: Workload, reader: Loader) -> str:
    """In lower case, with the queries of its variables in their places."""
    variables = own.tree.scopes[reader.step.scope].variables

    def query(hole: re.Match[str]) -> str:
        return f"({variables[hole['name']].refresh})" if getattr(variables.get(hole["name"]), "refresh", None) else "?"

    return without_comments(PLACEHOLDER.sub(query, reader.text)).lower()


def _names_used(code: str, table: Key) -> set[str]:
    """Only those of its subqueries, if nothing else reads the table. A value that is an upper limit may fall."""
    name = rf"(?:\S+\.)?[\"`]?{re.escape(table.name.lower())}\b"
    inner = r"(?:(?!\b(?:select|from|join)\b)[^;])*"
    found = re.findall(rf"(<=?\s*(?:\w*\(\s*)*)?\bselect\b({inner}\bfrom\s+{name}[^;,()]*)(?:\)|;|$)", code)
    reads = len(re.findall(rf"(?:\b(?:from|join|using)\s|,)\s*{name}(?!\.)", code))
    if reads and len(found) == reads and not any("*" in text or "join" in names_in(text) for _, text in found):
        return names_in(" ".join(text for is_upper, text in found if not is_upper))
    return names_in(code) if reads else {"*"}  # a view or a routine reads it


def _earlier_rows(
    workspace: Workspace, launch: Launch, watcher: Watcher, table: WatermarkTable, is_cut: bool
) -> Rows | None:
    """The instance stores them, for its restarts."""
    store, key = workspace.repository.store, (table.name, f"rows for {', '.join(table.targets)}")
    if is_cut:
        return msgspec.json.decode(readings_of(store, launch.instance.id).get(key, "[]"), type=Rows)
    connection = launch.reader.topology(launch.instance.context).connection(table.connection)
    with suppress(DatabaseError), inquire(workspace, launch, watcher) as inquiry, inquiry.client(connection) as client:
        rows = WatermarkCheck(table, connection.dialect).rows(client)
        with workspace.repository.transaction():
            save_readings(store, launch.instance.id, {key: msgspec.json.encode(rows).decode()})
        return rows
    return None
