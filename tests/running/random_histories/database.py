"""A target database, reached with its own driver, and what an operator knows about the loads into it."""

import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

from running.random_histories.shapes import TABLES, TARGETS


def _execute(url, statements):
    dialect, _, path = url.partition(":///")
    if dialect == "sqlite":
        connection = sqlite3.connect(path, isolation_level=None, timeout=60)
        connection.execute("pragma synchronous = off")
    elif dialect == "duckdb":
        import duckdb

        connection = duckdb.connect(path)
    else:
        import psycopg

        connection = psycopg.connect(url, autocommit=True)
    with closing(connection):
        for statement in statements:
            cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


class Database:
    """A batch is what one whole run loads: a date's rows, or in other loads (as None) all that are new."""

    def __init__(self, url):
        self.url = url
        self.loaded, self.unfinished = set(), set()  # batches
        self.is_half_loaded = False  # it was copied in the middle of a load, which no instance can finish here
        self.lost_instances = set()  # a restore has undone their work

    def query(self, *statements):
        return _execute(self.url, statements)

    def create_tables(self):
        tables = [f"create table {name} (id int, day date)" for name in TABLES]
        self.query(*tables, "create table faults (script text)")

    def rows(self):
        """The source's ids with their dates, and how often each target has each id."""
        parts = (f"select '{table}', id, day from {table}" for table in ("source", *TARGETS))
        found = self.query(" union all ".join(parts))
        counts = {target: Counter(key for table, key, _ in found if table == target) for target in TARGETS}
        return {key: str(day) for table, key, day in found if table == "source"}, counts

    def deliver(self, rows):
        """Those that it does not have yet."""
        present = self.rows()[0]
        if values := ", ".join(f"({key}, '{day}')" for key, day in rows.items() if key not in present):
            self.query(*(f"insert into {table} values {values}" for table in ("source", "inbox")))

    def set_faults(self, scripts):
        self.query("delete from faults", *(f"insert into faults values ('{script}')" for script in scripts))

    def sibling(self, suffix):
        return Database(f"{self.url}_{suffix}")

    def copy_to(self, other):
        if path := self._path():
            shutil.copy(path, other._path())
        else:
            drop = f"drop database if exists {other._name()} with (force)"
            self._administer(drop, f"create database {other._name()} template {self._name()}")
        other.loaded, other.unfinished = set(self.loaded), set()

    def move(self, suffix):
        moved = self.sibling(suffix)
        if path := self._path():
            path.rename(moved._path())
        else:
            self._administer(f"alter database {self._name()} rename to {moved._name()}")
        self.url = moved.url

    def _path(self):
        return Path(path) if (path := self.url.partition(":///")[2]) else None

    def _name(self):
        return self.url.rpartition("/")[2]

    def _administer(self, *statements):
        _execute(f"{self.url.rpartition('/')[0]}/postgres", statements)
