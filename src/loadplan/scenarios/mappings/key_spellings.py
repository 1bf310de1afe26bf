"""Keeps another spelling of a number, such as 123 after 00123, from silently becoming a second text key."""

import re
from collections.abc import Mapping

import pyarrow as pa

from loadplan.databases.bulk.base import Column, Port
from loadplan.model.states import FailedCheck
from loadplan.scenarios.acceptance import fail_unless_accepted
from loadplan.scenarios.files import FILE, LINE
from loadplan.scenarios.mappings.sources import origin
from loadplan.scenarios.mappings.staging import GOOD, Stage
from loadplan.scenarios.session import Session
from loadplan.sql.placeholders import literal

KEY_SPELLINGS = "key_spellings"
_SHORTENED = re.compile(r"(?<![^\W_])[1-9](?:[.,]\d+)?E\+(?:1[1-9]|[2-9]\d)(?![^\W_])")  # from 12 digits


def _as_number(port: Port, text: str) -> str:
    """Equal for all spellings of one number. Zeros become spaces, since every database can trim those."""
    pointed = f"case when {text} like '%.%' then {text} else {port.concat(text, literal('.', port.dialect))} end"
    return (
        f"case when {port.is_numeral(text)} then trim(replace(replace({pointed}, '+', ''), '0', ' ')) else {text} end"
    )


def _is_text(column: Column, staged: Column) -> bool:
    return bool(re.search("(?i)char|text|clob", column.type)) if column.type else staged.kind == pa.string()


def check_key_spellings(stage: Stage, table: str, key: Mapping[str, Column], session: Session) -> None:
    """Two spellings within the table, or within one file, are distinct codes. Each such pair allows one new pair."""
    port = stage.port
    texts = [name for name, column in key.items() if _is_text(column, stage.columns[name])]
    old = {name: f"_old.{port.quote(column.name)}" for name, column in key.items()}
    new = {name: stage.value(name, key) for name in key}
    old, new = ({n: port.text(sql) if n in texts else sql for n, sql in each.items()} for each in (old, new))
    stored, staged = f"from {table} as _old where true", f"from {stage.table} where {GOOD}"

    def has(rows: str, values: Mapping[str, str], condition: str) -> bool:
        anywhere = " or ".join(f"({condition.replace('{}', values[name])})" for name in texts)
        return bool(port.run(f"select 1 {rows} and ({anywhere}) limit 1"))

    for name in texts:
        suspects = port.run(
            f"select {FILE}, {LINE}, {new[name]} {staged} and {new[name]} like '%E+__%' "
            f"and {new[name]} not in (select {old[name]} {stored} and {old[name]} like '%E+__%') order by 1, 2"
        )
        if shortened := [row for row in suspects if _SHORTENED.search(row[2])]:
            file, line, own = shortened[0]
            problem = (
                f"{origin(file, line)}: the key ({name}) is {own!r}, as a spreadsheet writes a long number without "
                f"its last digits. Such rows: {len(shortened)}."
            )
            advice = "Nothing was loaded. Load the file as it was before a spreadsheet saved it.\nIf the keys are right"
            fail_unless_accepted(session, FailedCheck(KEY_SPELLINGS, table), problem, advice)

    padded = "{} like '0_%' or {} like '+%' or {} like '%.%0'"
    if not (
        texts and has(staged, new, port.is_numeral("{}")) and (has(staged, new, padded) or has(stored, old, padded))
    ):
        return

    def numbers(values: Mapping[str, str]) -> list[str]:
        return [_as_number(port, sql) if name in texts else sql for name, sql in values.items()]

    def named(values: Mapping[str, str]) -> str:
        return ", ".join(f"{sql} as _key_{at}" for at, sql in enumerate(numbers(values)))

    def spelled(values: Mapping[str, str]) -> str:
        return port.concat(*[part for name in texts for part in ("', '", values[name])][1:])

    def pairs(condition: str) -> list[tuple[str, str, int]]:
        """Two spellings of each number that has several, and whether the table or one file has two by itself."""
        group = ", ".join(f"_key_{at}" for at in range(len(key)))
        found = port.run(
            "select min(_low), max(_high), max(case when _low <> _high then 1 else 0 end) "
            f"from (select {group}, min(_spelled) as _low, max(_spelled) as _high from ("
            f"select {named(old)}, {spelled(old)} as _spelled, '' as _place {stored} and {condition} union all "
            f"select {named(new)}, {spelled(new)}, coalesce({FILE}, 'the query') {staged}"
            f") as _keys group by {group}, _place) as _places group by {group} having min(_low) <> max(_high)"
        )
        return [(low, high, is_in_use) for low, high, is_in_use in found]

    near = pairs(port.among(numbers(old), f"select {named(new)} {staged}"))
    doubtful = sorted((low, high) for low, high, is_in_use in near if not is_in_use)
    if not doubtful or len(doubtful) <= sum(is_in_use for _, _, is_in_use in pairs("true")):
        return
    both = ", ".join(literal(each, port.dialect) for each in doubtful[0])
    [(file, line, own)] = port.run(
        f"select {FILE}, {LINE}, {spelled(new)} {staged} and {spelled(new)} in ({both}) order by 1 desc, 2 limit 1"
    )
    other = doubtful[0][own == doubtful[0][0]]
    problem = (
        f"{origin(file, line)}: the key ({', '.join(texts)}) is {own!r}, but {table} or an earlier file spells that "
        f"number {other!r}. As text, they would be two keys. Such keys: {len(doubtful)}."
    )
    advice = (
        "Nothing was loaded. If they are one key, correct the source, or restore the spelling under columns.\n"
        "If they are distinct codes"
    )
    fail_unless_accepted(session, FailedCheck(KEY_SPELLINGS, table), problem, advice)
