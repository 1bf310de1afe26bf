"""Arrow out of a query and into a table. Import this only when a mapping runs: pyarrow is slow to load."""

from importlib import import_module

from loadplan.databases.base import Client
from loadplan.databases.bulk.base import Port


def port_of(client: Client, dialect: str) -> Port:
    port: Port = import_module(f"loadplan.databases.bulk.{dialect}").PORT(client)
    return port
