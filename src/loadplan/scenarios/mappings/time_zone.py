"""DuckDB takes the machine's time zone unless the connection states one. No value of a mapping may depend on that.

Setting UTC would change what existing mappings give, so the step stops where the machine's zone and UTC disagree.
"""

from contextlib import suppress

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import Port
from loadplan.sql.placeholders import literal
from loadplan.sql.tokens import words

_UTC = {"UTC", "Etc/UTC"}
_CLOCKS = {"current_timestamp", "current_date", "current_time", "localtime", "localtimestamp"}
_CHANGING = "select distinct function_name from duckdb_functions() where stability <> 'CONSISTENT'"


def _machine_zone(port: Port) -> str | None:
    """None unless the session has taken it."""
    if port.dialect != "duckdb":
        return None
    from loadplan.databases.duckdb import DuckDbClient

    assert isinstance(port.client, DuckDbClient)
    return None if port.client.database.states_zone else str(port.run("select current_setting('TimeZone')")[0][0])


def refuse_machine_zone(port: Port, sql: str, rows: str, identity: str) -> None:
    """`rows` is a FROM clause in which `identity` tells rows apart. Outside UTC, it costs two passes."""
    if (zone := _machine_zone(port)) is None or zone in _UTC:
        return
    query = f"select sum(hash(_row, _value)) from (select hash({identity}) as _row, ({sql}\n) as _value {rows})"
    used = {token.text.lower() for token in words(query, port.dialect)}
    if used & {"nextval", *_CLOCKS}:  # a trial would use up a sequence, and a clock's result depends on the hour
        return
    local = port.run(query)
    port.run("set session timezone = 'UTC'")
    try:
        in_utc = port.run(query)
    finally:
        with suppress(DatabaseError):  # after a failure, the session ends anyway
            port.run(f"set session timezone = {literal(zone, port.dialect)}")
    if local != in_utc and not used.intersection(name for (name,) in port.run(_CHANGING)):
        raise DatabaseError(
            f"{sql.strip()} depends on the time zone, and DuckDB would take this machine's. Nothing was loaded.\n"
            "State the zone under the connection in loadplan.yaml. This line keeps what this machine gives:\n"
            f'on_connect: "set timezone = {literal(zone, port.dialect)}"'
        )
