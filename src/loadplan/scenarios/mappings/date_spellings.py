"""SQLite compares dates and timestamps as text, and other programs spell one value in other ways."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping
from itertools import accumulate

import pyarrow as pa
from msgspec.structs import replace

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import Column, Port
from loadplan.scenarios.files import normalised
from loadplan.scenarios.mappings.column_names import by_name, column_tokens
from loadplan.scenarios.mappings.definition import Check
from loadplan.scenarios.mappings.expression_parts import INEQUALITIES
from loadplan.scenarios.mappings.lookups import Lookups, with_source_row
from loadplan.scenarios.mappings.staging import GOOD, Stage

_ISO = "glob '????-??-??*'"


def is_date_text(port: Port, column: Column) -> bool:
    kind = column.kind
    return not port.converts_times and kind is not None and (pa.types.is_date(kind) or pa.types.is_timestamp(kind))


def by_value(port: Port, value: str, column: Column) -> str:
    """SQL that compares as the value does, however it is spelled."""
    return _moment(value) if is_date_text(port, column) else value


def differs_by_value(port: Port, old: str, new: str, column: Column) -> str:
    differs = port.differs(old, new, column)
    return f"({differs} and {_moment(old)} is not {_moment(new)})" if is_date_text(port, column) else differs


def _moment(value: str) -> str:
    """In UTC if it has a zone. What is no date stays as it is. The fraction is kept apart, as datetime() drops it."""
    zone = f"ltrim(substr({value}, 21), '0123456789')"
    fraction = f"rtrim(substr({value}, 20, length({value}) - 19 - length({zone})), '.0')"
    return (
        f"coalesce(case when substr({value}, 20, 1) = '.' then datetime(substr({value}, 1, 19) || {zone}) || {fraction}"
        f" when {value} {_ISO} then datetime({value}) end, {value})"
    )


def adopt_stored_keys(stage: Stage, table: str, key: Mapping[str, Column]) -> None:
    """Gives each staged key the spelling that the table has for it. Then they match as text, and indexes apply."""
    port = stage.port
    typed = {name: column if column.type else stage.columns[name] for name, column in key.items()}
    dated = [name for name in key if is_date_text(port, typed[name])]
    old = {name: f"_old.{port.quote(column.name)}" for name, column in key.items()}
    new = {name: stage.value(name, key) for name in key}
    stored, staged = f"from {table} as _old", f"from {stage.table} where {GOOD}"
    queries = [(f"select {old[n]} as _value {stored}", f"select {new[n]} as _value {staged}") for n in dated]
    if all(_are_spelled_alike(port, *pair) for pair in queries):
        return
    for name, (values, _) in zip(dated, queries, strict=True):
        _refuse_other_formats(port, values, f"{table}.{key[name].name}")

    def compared(values: Mapping[str, str]) -> list[str]:
        return [by_value(port, sql, typed[name]) for name, sql in values.items()]

    def named(values: Mapping[str, str]) -> str:
        listed = [f"{sql} as _key_{at}" for at, sql in enumerate(compared(values))]
        listed += [f"{values[name]} as _text_{at}" for at, name in enumerate(dated)]
        return ", ".join([*listed, " || ', ' || ".join(values[name] for name in dated) + " as _spelled"])

    found = f"{stage.table}_keys"
    keys = [f"_key_{at} collate {column.collation or 'binary'}" for at, column in enumerate(key.values())]
    is_loaded = port.among(compared(old), f"select {', '.join(compared(new))} {staged}")
    port.create_from(found, f"select distinct {named(old)} {stored} where {is_loaded}")
    stage.helpers.append(found)
    for owner, rows in ((table, found), ("the source", f"(select {named(new)} {staged})")):
        if pairs := port.run(
            f"select min(_spelled), max(_spelled) from {rows} group by {', '.join(keys)} "
            "having min(_spelled) <> max(_spelled) limit 1"
        ):
            raise DatabaseError(
                f"{owner} spells one key in two ways: ({', '.join(dated)}) is {pairs[0][0]!r} and {pairs[0][1]!r}. "
                "Nothing was loaded. Delete the extra rows, or give them one spelling."
            )
    port.run(f"create index {found}_index on {found} ({', '.join(keys)})")
    # The plus drops a column's affinity, which could keep the index from being used.
    same = " and ".join(f"{name} = +{sql}" for name, sql in zip(keys, compared(new), strict=True))
    changes = (
        f"{port.quote(name)} = coalesce((select _text_{at} from {found} where {same}), {new[name]})"
        for at, name in enumerate(dated)
    )
    port.run(f"update {stage.table} set {', '.join(changes)} where {GOOD}")
    for name in dated:  # so that no cast respells them
        stage.columns[name] = replace(typed[name], is_unchecked=False)


def check_date_lookups(stage: Stage, expressions: Iterable[str]) -> None:
    """A user's SQL is not rewritten to compare by value, since its lookups would lose their indexes."""
    port, lookups = stage.port, Lookups(stage.port)
    dates = [name for name, column in stage.columns.items() if is_date_text(port, column)]
    for sql in () if port.converts_times else expressions:
        for table, column, operator, operand in lookups.comparisons(sql, stage.columns):
            value = with_source_row(operand, stage.table, port.quote, port.dialect)
            if is_date_text(port, column) or column_tokens(value, dates, port.dialect):
                advice = "Put datetime() around both sides of the comparison, or julianday() if milliseconds count."
                _refuse_misread(stage, table, column, operator, value, advice)


def check_date_references(stage: Stage, checks: Iterable[Check], loaded: Mapping[str, Column]) -> None:
    port, own = stage.port, {**stage.columns, **loaded}
    for check in (check for check in checks if check.kind == "references" and not port.converts_times):
        parent = by_name(port.columns(check.table) or ())
        for name, other in zip(map(normalised, check.columns), map(normalised, check.referenced), strict=True):
            if name in own and other in parent and any(is_date_text(port, c) for c in (own[name], parent[other])):
                advice = f"Write the check {check.name} as a subquery, with datetime() around both sides."
                _refuse_misread(stage, check.table, parent[other], "=", stage.value(name, loaded), advice)


def _refuse_misread(stage: Stage, table: str, column: Column, operator: str, value: str, advice: str) -> None:
    """Fails if `column OPERATOR value` has another result as text than by value, for any stored and staged row."""
    port, place = stage.port, f"{table}.{column.name}"
    stored = f"select {port.quote(column.name)} as _value from {table}"
    staged = f"select * from (select {value} as _value from {stage.table}) where _value {_ISO}"
    if not port.run(f"{staged} limit 1") or _are_spelled_alike(port, stored, staged):
        return
    if is_date_text(port, column):
        _refuse_other_formats(port, stored, place)
    pairs = f"select _value, {_moment('_value')} from"
    old, new = (
        sorted((text, moment) for text, moment in port.run(f"{pairs} (select distinct * from ({rows}))"))
        for rows in (f"select * from ({stored}) where _value {_ISO}", staged)
    )
    if pair := _misread_pair(old, operator, new):
        raise DatabaseError(
            f"{place} has {pair[0]!r}, and the mapping compares it with {pair[1]!r}. SQLite compares them as text, "
            f"which gives another result than their values do. Nothing was loaded.\n{advice}"
        )


def _misread_pair(old: list[tuple[str, str]], operator: str, new: list[tuple[str, str]]) -> tuple[str, str] | None:
    """Both lists have texts with their values, in the order of the texts."""
    if operator not in INEQUALITIES:
        lowest, highest = ({value: text for text, value in each} for each in (old[::-1], old))
        pairs = ((each.get(value, text), text) for text, value in new for each in (lowest, highest))
        return next((pair for pair in pairs if pair[0] != pair[1]), None)
    texts, values = [text for text, _ in old], [(value, text) for text, value in old]
    latest, earliest = list(accumulate(values, max)), list(accumulate(values[::-1], min))[::-1]
    is_strict = operator in ("<", ">=")
    for text, value in new:
        # The text divides the stored rows in two. The value must divide the two extremes in the same way.
        cut = (bisect_left if is_strict else bisect_right)(texts, text)
        for extremes, is_below in ((latest[max(cut - 1, 0) : cut], True), (earliest[cut : cut + 1], False)):
            for moment, spelled in extremes:
                if (moment < value if is_strict else moment <= value) != is_below:
                    return spelled, text
    return None


def _are_spelled_alike(port: Port, *queries: str) -> bool:
    """Whether the text of all their values, under _value, compares as the values do."""
    own = "_value glob '????-??-?? ??:??:??' or "
    own += "_value glob '????-??-?? ??:??:??.?????[0-9]' and _value not like '%000000'"
    zone = "case when _value glob '*:*[+-]*' then substr(_value, -6) else _value glob '*Z' end"
    other = f"length(_value) || (_value {_ISO}) || substr(_value, 11, 1) || {zone}"
    form = f"case when length(_value) = 10 then _value {_ISO} when {own} then '' else {other} end"
    rows = " union all ".join(queries)
    return len(port.run(f"select distinct {form} from ({rows}) where _value is not null limit 2")) < 2


def _refuse_other_formats(port: Port, stored: str, place: str) -> None:
    """Such as Unix time or 31.01.2024. A placeholder such as -1 or 'unknown' has too few digits to be a date."""
    is_read = f"_value {_ISO} and datetime(_value) is not null"
    if odd := port.run(
        f"select _value from ({stored}) where not ({is_read}) and _value glob '*[1-9]{'*[0-9]' * 4}*' limit 1"
    ):
        raise DatabaseError(
            f"{place} has {odd[0][0]!r}, which cannot be compared with a date. Nothing was loaded.\n"
            "Convert the stored values to a spelling such as '2024-01-31' or '2024-01-31 10:00:00'."
        )
