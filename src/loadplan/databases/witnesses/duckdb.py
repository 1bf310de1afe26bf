"""DuckDB's witness: each statement's plan before it is optimized, or else its profile."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import msgspec

from loadplan.databases.errors import DatabaseError
from loadplan.databases.witnesses.base import PlanWitness
from loadplan.model.touches import Access, Table, Touch
from loadplan.sql.placeholders import literal

if TYPE_CHECKING:
    from loadplan.databases.duckdb import DuckDbClient

_OPERATORS: dict[str, tuple[str, Access]] = {  # the field that names the table, and what is done to it
    "LOGICAL_GET": ("function_data", "read"),
    "LOGICAL_INSERT": ("table_info", "append"),
    "LOGICAL_UPDATE": ("table_info", "change"),
    "LOGICAL_DELETE": ("table_info", "delete"),
    "LOGICAL_MERGE_INTO": ("table_info", "write"),
    "LOGICAL_CREATE_TABLE": ("info", "create"),
    "LOGICAL_CREATE_VIEW": ("info", "create"),
    "LOGICAL_ALTER": ("info", "alter"),
    "LOGICAL_DROP": ("info", "drop"),
}
# To plan such a statement opens its files: that is slow for remote ones, and takes the rows out of a pipe.
_READS_FILES = re.compile(r"""(?i)\b(?:read_\w+|\w+_scan)\s*\(|\b(?:from|join)\s+(?:'|"[^"]*[./])""")
_NAME_PART = re.compile(r'"((?:[^"]|"")*)"|([^."]+)')


class DuckDbWitness(PlanWitness):
    def __init__(self, client: "DuckDbClient", is_dynamic: bool) -> None:
        super().__init__(is_dynamic)
        self._client = client

    def planned(self, sql: str) -> set[Touch] | None:
        if _READS_FILES.search(sql):
            return None
        # A mistake in the statement comes back in the answer, so it does not abort the transaction.
        query = f"select json_serialize_plan({literal(sql, 'duckdb')}, skip_null := true, skip_empty := true)"
        plans = _decoded(self._client.command(query)[0][0]).get("plans")
        if not plans:
            return None
        found = set()
        for operator in _operators(plans):
            if known := _OPERATORS.get(operator.get("type", "")):
                found |= self._touch(_path(operator.get(known[0])), known[1])
        return found

    @contextmanager
    def unplanned(self) -> Iterator[None]:
        """A profile names the tables that were scanned, and no target."""
        client = self._client
        is_on = client.command("select current_setting('enable_profiling')")[0][0]
        if not is_on:
            client.command("set enable_profiling = 'no_output'")
        try:
            yield
            with client.translating(""):
                profile = _decoded(client.driver.get_profiling_information())
        finally:
            with suppress(DatabaseError):  # the statement may have aborted the transaction
                if not is_on:
                    client.command("reset enable_profiling")
        for operator in _operators(profile.get("operator", [profile])):
            if isinstance(name := operator.get("extra_info", {}).get("Table"), str):
                parts = [quoted.replace('""', '"') or plain for quoted, plain in _NAME_PART.findall(name)]
                self._found |= self._touch(parts, "read")

    def _touch(self, path: list[str], access: Access) -> set[Touch]:
        if len(path) != 3:
            return set()
        database, schema, name = (part.lower() for part in path)
        if database in ("temp", "system"):
            return set()
        if database == self._client.database.own_name.lower():
            return {Touch(Table(schema, name), access)}
        files = self._client.command(f"select path from duckdb_databases() where database_name = {_text(path[0])}")
        return {Touch(Table(schema, name, file or path[0]), access) for (file,) in files}


def _text(value: str) -> str:
    return literal(value, "duckdb")


def _decoded(text: str) -> dict[str, Any]:
    """Empty for what is not JSON, as a plan with the constant NaN is not."""
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return {}


def _operators(roots: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    stack = list(roots)
    while stack:
        yield (operator := stack.pop())
        stack += operator.get("children", ())


def _path(info: dict[str, Any] | None) -> list[str]:
    """The database, schema and name. DuckDB 1 gives them as three fields."""
    if not info:
        return []
    if path := info.get("qualified_name", {}).get("path"):
        return list(path)
    return [info[key] for key in ("catalog", "schema", "table", "view_name", "name") if isinstance(info.get(key), str)]
