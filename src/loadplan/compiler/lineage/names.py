"""What a name in a script stands for, given its schemas, its search path and what the project and catalogs define."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from loadplan.compiler.lineage.survey import Survey
from loadplan.databases.base import Row
from loadplan.model.topology import Connection
from loadplan.sql.lineage.uses import Use

Name = tuple[str, ...]
ROUTINE = "()"  # ends a routine's name, which may also be a table's
DEFAULT_SCHEMAS = {"postgresql": "public"}


class Key(NamedTuple):
    """A table, view or routine. A schema has no name; a file has no database."""

    database: str
    schema: str
    name: str

    def __str__(self) -> str:
        if not self.name:
            return f"the schema {self.schema}"
        return self.name if self.schema in ("", "main", "public") else f"{self.schema}.{self.name}"


class Site(Struct, frozen=True):
    """Where a statement runs: all that decides what its names mean."""

    connection: Connection
    database: str  # the same for all connections to it
    default_path: Name
    path: Name
    attached: dict[str, str]  # a database's name there, and its identity
    user: str = ""


class Definition(Struct, frozen=True):
    """What using a view, routine or table also uses."""

    use: Use
    site: Site
    origin: Key  # what it was defined on


class Namespace:
    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self._sites: dict[Connection, Site] = {}
        self._exists: set[Key] = set()
        self._stored: dict[Key, list[tuple[str, Site]]] = {}  # the catalogs' DDL, read when it is first needed
        self._definitions: dict[Key, list[Definition]] = {}
        self._replaced: set[tuple[Key, str]] = set()  # by a script that runs in this graph
        self._with_routines: set[Connection] = set()

    def site(self, connection: Connection) -> Site:
        if connection not in self._sites:
            contents = self.survey.contents(connection)
            database = connection.identity
            own = Path(connection.path).stem if connection.dialect == "duckdb" and connection.path else "main"
            own = next(iter(contents.databases), own)
            attached = {
                name.lower(): os.path.realpath(file) if file else name for name, file in contents.databases.items()
            }
            path = tuple(contents.search_path) or (DEFAULT_SCHEMAS.get(connection.dialect, "main"),)
            self._sites[connection] = Site(
                connection, database, path, path, attached | {own.lower(): database}, contents.user
            )
            self._store(contents.objects, self._sites[connection], "")
        return self._sites[connection]

    def _store(self, objects: Iterable[Row], site: Site, ending: str) -> None:
        fold = str if site.connection.dialect == "postgresql" else str.lower
        for database, schema, name, ddl in objects:
            key = Key(site.attached.get(database.lower(), str(database)), fold(schema), fold(name) + ending)
            self._exists.add(key)
            if ddl:
                # A stored view looks in its own schema first; a routine looks where its caller does.
                own = site if ending else replace(site, path=(f"{database.lower()}.{key.schema}", *site.path))
                self._stored.setdefault(key, []).append((ddl, own))

    def after(self, use: Use, site: Site) -> Site:
        """The site once a search path is set or a database attached."""
        if use.verb == "attach":
            return replace(
                site, attached=site.attached | {use.name[0]: os.path.realpath(self.survey.folder / use.name[-1])}
            )
        return replace(site, path=use.name or site.default_path)

    def learn(self, uses: Iterable[Use], site: Site, *, replaces: bool) -> Site:
        """Note what a script creates and defines. If it `replaces`, the catalog's older definitions no longer count."""
        for use in uses:
            if use.verb in ("search_path", "attach"):
                site = self.after(use, site)
            elif use.verb in ("create_schema", "ensure_schema"):
                self._exists.add(self.schema(use.name, site))
            elif use.verb in ("create", "ensure"):
                self._exists.add(self.new(use.name, site))
            elif use.verb == "block":
                self.learn(use.inner, site, replaces=replaces)
            elif use.verb in ("view", "routine", "on_write", "partition"):
                key = self.find(use.name, site) if use.verb == "on_write" else self.new(use.name, site, use.verb)
                self._exists.add(key)
                self._definitions.setdefault(key, []).append(definition := Definition(use, site, key))
                if replaces and use.verb != "on_write":
                    self._replaced.add((key, use.verb))
                if use.verb == "partition":
                    self._definitions.setdefault(self.find(use.inner[0].name, site), []).append(definition)
                elif use.verb == "routine":
                    self.learn(use.inner, site, replaces=False)
        return site

    def definitions(self, key: Key) -> list[Definition]:
        for ddl, site in self._stored.pop(key, ()):
            from loadplan.sql.lineage.commands import find_uses

            for use in find_uses(ddl, site.connection.dialect):
                if use.verb in ("view", "routine", "on_write", "partition") and (key, use.verb) not in self._replaced:
                    origin = self.find(use.name, site) if use.verb == "partition" else key
                    self._definitions.setdefault(key, []).append(Definition(use, site, origin))
        return self._definitions.get(key, [])

    def routine(self, name: Name, site: Site) -> Key | None:
        """None if neither the project nor the catalog has it."""
        if site.connection not in self._with_routines:
            self._with_routines.add(site.connection)
            self._store(self.survey.routines(site.connection), self._sites[site.connection], ROUTINE)
        key = self.find((*name[:-1], name[-1] + ROUTINE), site)
        return key if key in self._exists else None

    def exists(self, key: Key) -> bool:
        return key in self._exists

    def find(self, name: Name, site: Site) -> Key:
        """The first place on the search path that has it, or else where it would be created."""
        return next((key for key in self._places(name, site) if key in self._exists), None) or self.new(name, site)

    def new(self, name: Name, site: Site, verb: str = "create") -> Key:
        places = list(self._places((*name[:-1], name[-1] + ROUTINE) if verb == "routine" else name, site))
        return next((key for key in places if key._replace(name="") in self._exists), places[0])

    def schema(self, name: Name, site: Site) -> Key:
        return Key(site.attached.get(name[0], name[0]) if len(name) > 1 else site.database, name[-1], "")

    def _places(self, name: Name, site: Site) -> Iterator[Key]:
        if len(name) > 2:
            yield Key(site.attached.get(name[-3], name[-3]), name[-2], name[-1])
            return
        embedded = site.connection.dialect != "postgresql"
        for entry in name[:-1] or site.path:
            database, dot, schema = entry.rpartition(".")
            if dot and database in site.attached:
                yield Key(site.attached[database], schema, name[-1])
            elif embedded and entry in site.attached and Key(site.database, entry, "") not in self._exists:
                yield Key(site.attached[entry], "main", name[-1])
            elif len(name) > 1 and embedded:  # a schema of the database in use
                in_use = site.path[0].partition(".")[0] if site.connection.dialect == "duckdb" else ""
                yield Key(site.attached.get(in_use, site.database), entry, name[-1])
                yield Key(site.database, entry, name[-1])
            else:
                yield Key(site.database, site.user if entry == "$user" else entry, name[-1])
        if len(name) == 1 and site.connection.dialect == "duckdb":
            yield Key(site.database, "main", name[0])
