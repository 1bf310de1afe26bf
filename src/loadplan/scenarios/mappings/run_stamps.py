"""Finds the columns that tell when or by which run a row was loaded, such as ${load_timestamp} or now()."""

import re
from collections.abc import Iterator

from loadplan.scenarios.files import normalised
from loadplan.scenarios.mappings.column_names import unquoted
from loadplan.scenarios.mappings.definition import Fragment, TableMapping
from loadplan.scenarios.mappings.expression_parts import level_from, parts_of

RUN_VARIABLES = {"load_timestamp", "instance_id", "run_number", "session_id"}
_CHANGING = {
    *("now", "current_timestamp", "localtimestamp", "clock_timestamp", "utc_timestamp", "sysdate", "'now'"),
    *("nextval", "random", "rand", "randomblob", "uuid", "uuidv4", "uuidv7", "gen_random_uuid"),
}
_DAILY = {"current_date", "curdate", "today"}
_DATED = {*_DAILY, "load_date"}
_KEYWORDS = {"current_timestamp", "localtimestamp", "current_date", "as"}


def changing_columns(mapping: TableMapping, dialect: str) -> set[str]:
    """Those that may get another value from the same SQL, by a clock or a lookup."""
    return {name for name, parts in expressions_of(mapping, dialect) if {*_CHANGING, *_DAILY, "select"} & {*parts}}


def stamps(mapping: TableMapping, dialect: str) -> set[str]:
    """Those that depend only on the run or its date. A value such as `due < now()` also tells of its row."""
    return {
        name
        for name, parts in expressions_of(mapping, dialect)
        if (_CHANGING | _DATED) & {*parts} and not any(_may_be_column(parts, at) for at in range(len(parts)))
    }


def _may_be_column(parts: list[str], at: int) -> bool:
    is_name = bool(re.match(r'[^\W\d]|["`]', parts[at])) and parts[at] not in _KEYWORDS
    return is_name and parts[at - 1] not in ("as", "::") and parts[at + 1][:1] not in ("(", "'")


def expressions_of(mapping: TableMapping, dialect: str) -> Iterator[tuple[str, list[str]]]:
    """Those under `columns`, and the items that the source's query names with `as`, unless it is a compound one."""
    given = {normalised(name): _parts(each, dialect) for name, each in mapping.columns.items()}
    yield from given.items()
    parts = _parts(mapping.source, dialect) if isinstance(mapping.source, Fragment) else [""] * 2
    level = level_from(parts, 1, 1)
    if len(selects := [at for at in level if parts[at] == "select"]) != 1:
        return
    start = selects[0] + 1 + (parts[selects[0] + 1] == "distinct")
    for end in [at for at in level if at > start and parts[at] in (",", "from")] + [parts.index("", 1)]:
        if parts[end - 2] == "as" and (name := normalised(unquoted(parts[end - 1]))) not in given:
            yield name, ["", *parts[start : end - 2], ""]
        if parts[end] != ",":
            return
        start = end + 1


def _parts(fragment: Fragment, dialect: str) -> list[str]:
    """A variable of the run, with any string around it, is replaced by a function that changes as often."""

    def replaced(match: re.Match[str]) -> str:
        used = set(re.findall(r"\$\{\s*(\w+)", match[0]))
        return " now() " if used & RUN_VARIABLES else " load_date() " if "load_date" in used else match[0]

    sql = re.sub(r"'[^'\n]*'|\$\{[^}]*\}", replaced, fragment.written)
    return parts_of(re.sub(r"(?i)\b(?:at|with|without)\s+time\s+zone\b", " ", sql), dialect)  # which names no column
