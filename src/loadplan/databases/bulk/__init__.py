"""Arrow out of a query and into a table. Import this only when a mapping runs: pyarrow is slow to load."""

from importlib import import_module

from loadplan.databases.base import Client
from loadplan.databases.bulk.base import Port, Source
from loadplan.model.topology import Connection


def port_of(client: Client, connection: Connection) -> Port:
    port: Port = import_module(f"loadplan.databases.bulk.{connection.dialect}").PORT(client, connection.dialect)
    return port


def source_of(client: Client, connection: Connection) -> Source:
    if connection.takes_mappings:
        return port_of(client, connection)
    from loadplan.databases.bulk.dbapi import CursorSource, OracleSource

    return (OracleSource if connection.dialect == "oracle" else CursorSource)(client, connection.dialect)
