"""What the built-in functions use that are given a file, a table, a sequence or SQL as text."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import groupby

from loadplan.sql.lineage.phrases import Cursor, Name, Phrase, parse_phrases, split
from loadplan.sql.lineage.uses import Use, Verb, setting, unseen

_READS_FILES = {
    "duckdb": r"read_\w+|(?!postgres|mysql)\w+_scan|glob|st_read|sniff_csv|parquet_(?:\w*metadata|schema)",
    "postgresql": r"pg_read_(?:binary_)?file|lo_import",
    "mysql": "load_file",
}
_RUNS_QUERY = {"duckdb": "query", "postgresql": r"query_to_xml\w*|crosstab\d?|ts_stat"}
_READS_TABLE = {"duckdb": "query_table", "postgresql": r"table_to_xml\w*|connectby"}
_UNSEEN = {
    "duckdb": r"dbgen|dsdgen|(?:postgres|mysql|sqlite)_(?:execute|query|attach)|(?:postgres|mysql)_scan\w*"
    r"|json_execute_serialized_sql",
    "postgresql": r"dblink(?:_exec|_open|_send_query)?|(?:schema|database|cursor)_to_xml\w*|lo_export|pg_file_write",
}
_KINDS = {"file": _READS_FILES, "table": _READS_TABLE, "query": _RUNS_QUERY, "unseen": _UNSEEN}
_SEQUENCES: dict[str, Verb] = {
    "nextval": "next_value",
    "setval": "set_value",
    "currval": "last_value",
    "lastval": "last_value",
    "pg_sequence_last_value": "last_value",
}


@lru_cache(4096)
def _is(kind: str, name: str, dialect: str) -> bool:
    return re.fullmatch(_KINDS[kind].get(dialect, "(?!)"), name) is not None


def built_in_uses(name: str, phrases: list[Phrase], dialect: str, run: Callable[[str], None]) -> list[Use]:
    """`run` is given the SQL that the function runs."""
    if name in _SEQUENCES:
        return [_sequence(_SEQUENCES[name], next(iter(split(phrases)), []), dialect)]
    if name in ("pragma_user_version", "pragma_application_id"):
        return [setting("read", name)]
    if name == "current_setting":
        return [setting("read", text) for text in _texts(phrases)]
    if name == "set_config":
        return _setting(split(phrases), dialect)
    if _is("file", name, dialect):
        return [Use("read_file", (path,)) for path in _texts(phrases)]
    if _is("unseen", name, dialect):
        return [unseen(f"loadplan cannot see which tables {name}() uses")]
    if _is("table", name, dialect):
        tables = [_name(text, dialect) if "*" not in text else () for text in _texts(phrases)]
        return [Use("read", table) if table else unseen(f"it computes a table's name for {name}()") for table in tables]
    if _is("query", name, dialect):
        for query in split(phrases)[: 2 if name == "crosstab" else 1]:
            if (text := _constant(query)) is None:
                return [unseen(f"it hands SQL to {name}()")]
            run(text)
    return []


def _constant(argument: list[Phrase]) -> str | None:
    """A string, with or without a cast."""
    if argument and argument[0].kind == "group":
        return _constant(argument[0].inner) if all(each.key != "|" for each in argument) else None
    is_cast = [phrase.key for phrase in argument[1:3]] == [":", ":"] and len(argument) == 4
    return argument[0].text if (len(argument) == 1 or is_cast) and argument[0].kind == "string" else None


def _name(text: str, dialect: str) -> Name:
    return (text,) if "${" in text else Cursor(parse_phrases(text, dialect)).name()


def _sequence(verb: Verb, argument: list[Phrase], dialect: str) -> Use:
    first = Cursor(argument)
    if dialect == "mysql" and (name := first.name()):
        return Use(verb, name)
    if (text := _constant(argument)) and (name := _name(text, dialect)):
        return Use(verb, name)
    if first.take().name[-1:] == ("pg_get_serial_sequence",):
        table, column = map(_constant, [*split(first.take().inner), [], []][:2])
        if table and (name := _name(table, dialect)):
            if verb == "last_value" and column:
                return Use(verb, serial_sequence(name, column))
            return Use("restart" if verb == "set_value" else "mention", name)
    # A draw from an unknown sequence changes no other step's rows.
    return unseen("it computes the name of a sequence") if verb == "set_value" else Use("read", ())


def serial_sequence(table: Name, column: str) -> Name:
    """As PostgreSQL names it."""
    return (*table[:-1], f"{table[-1]}_{column}_seq")


def _setting(arguments: list[list[Phrase]], dialect: str) -> list[Use]:
    name, path = (_constant(argument) for argument in [*arguments, [], []][:2])
    if name is None or name.lower() != "search_path":
        return []
    if path is None:
        return [unseen("it computes its search path")]
    if "${" in path:
        return [unseen("a variable is part of its search path")]
    schemas = tuple(phrase.name[0] for phrase in parse_phrases(path, dialect) if phrase.name)
    return [Use("search_path", schemas, until_commit=arguments[-1][0].key == "TRUE")]


def _texts(arguments: list[Phrase]) -> Iterator[str]:
    """What a function's first argument names. A part that is computed could be anything."""
    for first in split(arguments)[:1]:
        if first[-1].kind == "group" and (len(first) == 1 or first[0].key in ("ARRAY", "LIST_VALUE")):
            for item in split(first[-1].inner):
                yield from _texts(item)
        elif (text := _constant(first)) is not None:
            yield text
        else:
            runs = groupby((phrase for phrase in first if phrase.key != "|"), lambda phrase: phrase.kind == "string")
            yield "".join("".join(phrase.text for phrase in run) if is_text else "*" for is_text, run in runs)
