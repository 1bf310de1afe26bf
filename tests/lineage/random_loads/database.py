"""A load's database, reached with its own driver."""

import sqlite3
from collections import Counter
from contextlib import contextmanager

from support.workbench import connect_to_mysql


class Database:
    def __init__(self, load, url):
        self.load, self.url = load, url
        self.names = [table.name for table in load.tables]
        self._connection = self._cursor = None

    @contextmanager
    def connected(self):
        """Only for the block, since a DuckDB file has one user at a time."""
        self._connection = self._connect()
        self._cursor = self._connection if self.load.dialect == "duckdb" else self._connection.cursor()
        try:
            yield self
        finally:
            self._connection.close()

    def _connect(self):
        path = self.url.partition(":///")[2]
        if self.load.dialect == "duckdb":
            import duckdb

            return duckdb.connect(path, config={"threads": 1})
        if self.load.dialect == "postgresql":
            import psycopg

            return psycopg.connect(self.url, autocommit=True, prepare_threshold=None)
        if self.load.dialect == "mariadb":
            return connect_to_mysql(self.url)
        connection = sqlite3.connect(path, isolation_level=None)
        connection.executescript("pragma foreign_keys = on; pragma synchronous = off")
        return connection

    def execute(self, *statements):
        for statement in statements:
            self._cursor.execute(statement)

    def create(self):
        """Yesterday's state. A server's database is used again and again, and a file is new."""
        if self.load.dialect == "postgresql":
            self.execute("drop schema public cascade", "create schema public")
        elif self.load.dialect == "mariadb":
            name = self.url.rpartition("/")[2]
            self.execute(f"drop database {name}", f"create database {name}", f"use {name}")
        for table in self.load.tables:
            self.execute(f"create table {table.name} ({table.columns})")
            self._insert(table.name, table.rows)
        self.execute(*self.load.definitions)

    def contents(self, names=None):
        """The rows of each table, with their counts."""
        found = {name: Counter() for name in names or self.names}
        self.execute(" union all ".join(f"select '{name}', id, v from {name}" for name in found))
        for name, key, value in self._cursor.fetchall():
            found[name][int(key), int(value)] += 1
        return found

    def replace(self, contents):
        for name, rows in contents.items():
            self.execute(f"delete from {name}")
            self._insert(name, rows)

    def restore(self, contents):
        """Table by table, so that what triggers and cascades do on the way is undone too."""
        for name in self.names:
            if self.contents([name])[name] != contents[name]:
                self.replace({name: list(contents[name].elements())})

    def _insert(self, name, rows):
        if rows:
            self.execute(f"insert into {name} values {', '.join(map(str, rows))}")
