"""Moves the good rows of a stage into the target."""

from collections.abc import Mapping
from datetime import datetime

import pyarrow as pa

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import Column, Merge, Port
from loadplan.model.states import Counts, FailedCheck
from loadplan.model.values import Value
from loadplan.scenarios.acceptance import fail_unless_accepted
from loadplan.scenarios.files import normalised
from loadplan.scenarios.mappings.carry_over import merge_versions, without_equal_json
from loadplan.scenarios.mappings.date_spellings import adopt_stored_keys, differs_by_value
from loadplan.scenarios.mappings.definition import HISTORY, IS_CURRENT, VALID_FROM, VALID_TO, TableMapping
from loadplan.scenarios.mappings.key_spellings import KeySpellings
from loadplan.scenarios.mappings.merge_order import MergeOrder
from loadplan.scenarios.mappings.run_stamps import expressions_of, stamps
from loadplan.scenarios.mappings.staging import GOOD, Stage
from loadplan.scenarios.mappings.state import TargetState, entries_of, entry_for
from loadplan.scenarios.mappings.version_order import VersionOrder, moment_in
from loadplan.scenarios.session import Session
from loadplan.sql.placeholders import literal

ONE_MATCH, NEW_KEYS, WHOLE_KEYS, KEY_DEFINITION = "one_match", "new_keys", "whole_keys", "key_definition"


def _flags(column: Column) -> tuple[str, str]:
    if column.type.lower() == "boolean":
        return "true", "false"
    return ("'Y'", "'N'") if column.kind == pa.string() else ("1", "0")


def _open_end(port: Port, table: str, target: Mapping[str, Column], moment: datetime) -> str | None:
    """SQL for the valid_to that all current versions have: null, or a date such as 9999-12-31. None without any."""
    end, current = (port.quote(target[name].name) for name in (VALID_TO, IS_CURRENT))
    yes, no = _flags(target[IS_CURRENT])
    # A row that is neither current nor closed would match no key, so its key would get a second one.
    is_open = f"{end} is null or {port.text(end)} > '{moment.year + 1}'"
    is_odd = f"{current} not in ({yes}, {no}) or ({current} is null and ({is_open}))"
    if odd := port.run(f"select {current} from {table} where {is_odd} limit 1"):
        shown = "null" if odd[0][0] is None else repr(odd[0][0])
        raise DatabaseError(f"{table}.{IS_CURRENT} holds {shown}. It must hold only {yes} and {no}.")
    found = f"select distinct {end} as _end from {table} where {current} = {yes} limit 2"
    ends = [text for (text,) in port.run(f"select {port.text('_end')} from ({found}) as _ends")]
    if len(ends) > 1 or any(text is not None and text < str(moment.year + 5) for text in ends):
        raise DatabaseError(
            f"current versions in {table} have the {VALID_TO} {' and '.join(text or 'null' for text in ends)}. Nothing "
            "was changed. Close those that have ended, and give all others null, or one date such as 9999-12-31."
        )
    return literal(ends[0], port.dialect) if ends else None


def _check_definition(port: Port, merge: Merge, mapping: TableMapping, state: TargetState, session: Session) -> None:
    """Under another key, the stored rows would all come again. One that only gains a column has its own check."""
    expressions = dict(expressions_of(mapping, port.dialect))
    own = sorted(entry_for("key", repr((name, expressions.get(name)))) for name in map(normalised, mapping.key))
    stored = {f"keys of {each}": state.get(f"keys of {each}", list[list[str]]) or [] for each in entries_of(mapping)}
    if any(stored.values()) and not any(set(key) <= set(own) for known in stored.values() for key in known):
        new, old = f"({merge.rows}) as _new", f"{merge.table} as _old"
        counted = f"{new} join {old} on {merge.matches}", new, old
        matched, loaded, kept = (port.run(f"select count(*) from {rows}")[0][0] for rows in counted)
        if not loaded:  # the next load with rows decides
            return
        if matched * 10 < min(loaded, kept):
            problem = f"the key of {merge.table} has a new definition, and {matched} of {loaded} rows match by it."
            advice = "Nothing was loaded. Restore the key, or recompute it in the stored rows. If these rows are new"
            fail_unless_accepted(session, FailedCheck(KEY_DEFINITION, merge.table), problem, advice)
    for entry, known in stored.items():
        state.put(entry, known if own in known else [*known, own])


def _check_one_match(port: Port, merge: Merge, session: Session, is_current: str | None = None) -> None:
    """`is_current` is scd2's condition on _old."""
    key, values = ", ".join(merge.key), [f"_old.{name}" for name in merge.key]
    is_loaded = port.among(values, f"select {key} from ({merge.rows}) as _new")
    listed = ", ".join(values)
    repeated = port.run(
        f"select count(*), {listed} from {merge.table} as _old where {is_current or 'true'} and {is_loaded} "
        f"group by {listed} having count(*) > 1 limit 1"
    )
    if repeated:
        count, *example = repeated[0]
        rows, harm, remedy, anyway = (
            ("current rows", "scd2 would close each that differs", "close", "close them")
            if is_current
            else ("rows", "the merge would give them all the same values", "delete", "update them all")
        )
        problem = (
            f"{merge.table} has {count} {rows} with the key ({key}) = ({', '.join(map(str, example))}), and {harm}."
        )
        advice = f"Nothing was changed. Add the missing columns to key, or {remedy} the extra rows. To {anyway}"
        fail_unless_accepted(session, FailedCheck(ONE_MATCH, merge.table), problem, advice)


def _check_whole_keys(port: Port, merge: Merge, session: Session, is_current: str) -> None:
    """A stored key with a null, as after `key` has gained a column, matches no row, so its row would come again.

    A key of only nulls may be a dimension's row for "unknown", and is left alone.
    """
    stored = f"from {merge.table} as _old where {is_current}"
    flags = ", ".join(f"case when _old.{name} is null then 1 else 0 end" for name in merge.key)
    has_null = " or ".join(f"_old.{name} is null" for name in merge.key)
    for pattern in port.run(f"select distinct {flags} {stored} and ({has_null})"):
        nulls = [name for name, is_null in zip(merge.key, pattern, strict=True) if is_null]
        if not (rest := [name for name in merge.key if name not in nulls]):
            continue
        names, values = ", ".join(rest), [f"_old.{name}" for name in rest]
        is_loaded = port.among(values, f"select {names} from ({merge.rows}) as _new")
        are_null = " and ".join(f"_old.{name} is null" for name in nulls)
        if found := port.run(f"select {', '.join(values)} {stored} and {are_null} and {is_loaded} limit 1"):
            problem = (
                f"{merge.table} has a row with ({names}) = ({', '.join(map(str, found[0]))}) and null in "
                f"{', '.join(nulls)}. Null matches no key, so this load would add a second row for it."
            )
            advice = (
                "Nothing was loaded. Add the column to the table if it is new, and fill it in the stored rows. "
                "To keep those rows beside the new ones this once"
            )
            fail_unless_accepted(session, FailedCheck(WHOLE_KEYS, merge.table), problem, advice)


def _check_new_keys(port: Port, table: str, key: list[str], rows: str, session: Session) -> None:
    names, values = ", ".join(key), [f"_old.{name}" for name in key]
    is_loaded = port.among(values, f"select {names} from ({rows}) as _new")
    if found := port.run(f"select {', '.join(values)} from {table} as _old where {is_loaded} limit 1"):
        problem = (
            f"{table} already has the key ({names}) = ({', '.join(map(str, found[0]))}), and append would repeat it."
        )
        advice = (
            "Nothing was loaded. To update such rows and insert the others, write 'mode: merge'.\n"
            "If the rows are distinct, add the missing columns to key. To repeat the keys this once"
        )
        fail_unless_accepted(session, FailedCheck(NEW_KEYS, table), problem, advice)


def apply(
    mapping: TableMapping,
    stage: Stage,
    loaded: list[str],
    target: Mapping[str, Column],
    moment: Value,
    state: TargetState,
    session: Session,
) -> Counts:
    """`moment` is the load's timestamp, which only scd2 needs."""
    port, table = stage.port, mapping.table
    key = [normalised(name) for name in mapping.key]
    if mapping.mode != "replace" and key:
        adopt_stored_keys(stage, table, {name: target[name] for name in key})
        spellings = KeySpellings(stage, table, {name: target[name] for name in key}, state, session)
        spellings.check()
    own = {name: port.quote(column.name) for name, column in target.items()}
    values = ", ".join(f"{stage.value(name, target)} as {own[name]}" for name in loaded)
    rows, names = f"select {values} from {stage.table} where {GOOD}", port.listed(target[name].name for name in loaded)
    if mapping.mode == "replace" or not key:
        deletes = port.change(f"delete from {table}") if mapping.mode == "replace" else 0
        return Counts.of(inserts=port.change(f"{port.insert_into(table)} ({names}) {rows}"), deletes=deletes)

    others = [name for name in loaded if name not in key]
    matches = " and ".join(f"_old.{own[name]} = _new.{own[name]}" for name in key)
    differences = {n: differs_by_value(port, f"_old.{own[n]}", f"_new.{own[n]}", target[n]) for n in others}
    uncompared = stamps(mapping, port.dialect) if mapping.mode == "scd2" else set()
    compared = {name: sql for name, sql in differences.items() if name not in uncompared}
    differs, changes = " or ".join(compared.values()), [f"{own[name]} = _new.{own[name]}" for name in others]
    fresh = ", ".join(f"_new.{own[name]}" for name in loaded)
    if mapping.mode == "scd2":
        assert isinstance(moment, datetime)
        start, end, current = (own[name] for name in HISTORY)
        yes, no = _flags(target[IS_CURRENT])
        matches += f" and _old.{current} = {yes}"
        changes = [f"{end} = {moment_in(port, moment, target[VALID_TO])}", f"{current} = {no}"]
        names += f", {start}, {current}"
        fresh += f", {moment_in(port, moment, target[VALID_FROM])}, {yes}"
        if open_end := _open_end(port, table, target, moment):
            names, fresh = f"{names}, {end}", f"{fresh}, {open_end}"
    merge = Merge(table, rows, [own[name] for name in key], matches, differs, changes, names, fresh)
    dates = MergeOrder(port, merge, {name: target[name] for name in key}, differences, state, session)
    if len(key) > 1 and not all(target[name].required for name in key):
        _check_whole_keys(port, merge, session, f"_old.{current} = {yes}" if mapping.mode == "scd2" else "true")
    _check_definition(port, merge, mapping, state, session)
    if mapping.mode == "scd2":
        assert isinstance(moment, datetime)
        _check_one_match(port, merge, session, f"_old.{current} = {yes}")
        order = VersionOrder(port, merge, f"_old.{current} = {no}", target, state, session)
        order.check_timestamp(moment)
        order.check_and_store_date(dates.later_keys)
        unloaded = [column for name, column in target.items() if name not in (*loaded, *HISTORY)]
        excluded = port.per_row_columns(table) if unloaded else set()
        carried = [port.quote(column.name) for column in unloaded if column.name not in excluded]
        merge = without_equal_json(stage, merge, compared, target)
        inserts, updates = merge_versions(port, merge, carried, own[VALID_FROM])
        dates.save(inserts - updates)
    elif mapping.mode == "append":
        _check_new_keys(port, table, [own[name] for name in key], rows, session)
        inserts = port.change(f"{port.insert_into(table)} ({names}) {rows}")
        dates.save(inserts)
        spellings.save()
        return Counts.of(inserts=inserts, deletes=0)
    else:
        _check_one_match(port, merge, session)
        dates.check()
        inserts, updates = port.merge(merge)
        dates.save(inserts)
    spellings.save()
    return Counts.of(inserts=inserts, updates=updates)
