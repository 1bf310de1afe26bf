"""What a name in a script stands for, given its schemas, its search path and what the project and catalogs define."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from loadplan.compiler.lineage.survey import Survey
from loadplan.databases.base import Row
from loadplan.model.topology import MEMORY, Connection
from loadplan.sql.lineage.phrases import fold
from loadplan.sql.lineage.uses import CREATES, READS, Use, Verb

Name = tuple[str, ...]
ROUTINE = "()"  # ends a routine's name, which may also be a table's
DEFINITIONS = ("view", "routine", "on_write", "on_read", "partition")
_ON_TABLES = ("on_write", "on_read", "key_action")
_KEY_ACTION = re.compile(r"(?i)\b(?:cascade|set\s+null|set\s+default)\b")
# What a name means depends on what exists, so schemas are learnt first, and what hangs on a table last.
_LEARNING_ORDER = {
    **dict.fromkeys(("create_schema", "ensure_schema"), 0),
    **dict.fromkeys(("create", "ensure", "view", "routine"), 1),
    **dict.fromkeys((*_ON_TABLES, "partition", "hook", "object"), 2),
}
HOOKS = "()"  # in a catalog, the name of the rows that define operators and casts
_QUERY = "select "  # starts a catalog's DDL if a query for the exact text stands before it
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


class Site(Struct, frozen=True, eq=False):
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


def database_of(connection: Connection) -> str:
    """Its identity, without the options that leave the database the same, such as a search path."""
    if connection.path:
        return connection.path if connection.path == MEMORY else os.path.realpath(connection.path)
    address, _, query = connection.identity.partition("?")
    options = (option for option in query.split("&") if option.startswith(("host", "port=", "dbname=", "service=")))
    return "&".join((address, *sorted(options)))


def _is_query(definition: Use) -> bool:
    """Of a view, materialized or not."""
    return definition.verb == "view" or (definition.effect is not None and "REFRESH" in definition.effect.events)


class Namespace:
    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self._sites: dict[Connection, Site] = {}
        self._exists: set[Key] = set()
        self._stored: dict[Key, list[tuple[str, Site]]] = {}  # the catalogs' DDL, read when it is first needed
        self._definitions: dict[Key, list[Definition]] = {}
        self._replaced: set[tuple[Key, str]] = set()  # by a script that runs in this graph
        self._homes: dict[tuple[Name, Site], list[tuple[str, str]]] = {}  # databases and schemas, by a name's prefix
        self._with_routines: set[Connection] = set()
        self._created: set[Key] = set()  # by a script that runs in this graph
        self._hooks: dict[str, dict[str, list[Definition]]] = {}  # by database and spelling
        self._with_key_actions: list[Key] = []  # stored tables whose keys may write them, until they are read
        self._users: dict[Key, list[Key]] | None = None
        self._owners: dict[Key, dict[tuple[str, Key], None]] = {}  # the kind and the table of each index or trigger
        self._with_owners: set[Connection] = set()

    def site(self, connection: Connection) -> Site:
        if connection not in self._sites:
            contents = self.survey.contents(connection)
            database = database_of(connection)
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

    def _scan(self, ddl: str, site: Site) -> list[Use]:
        return self.survey.scans.of_definition(ddl, site.connection.dialect)

    def _store(self, objects: Iterable[Row], site: Site, ending: str) -> None:
        fold = str if site.connection.dialect == "postgresql" else str.lower
        for database, schema, name, ddl in objects:
            key = Key(site.attached.get(database.lower(), str(database)), fold(schema), fold(name) + ending)
            if name == HOOKS:
                self.learn([([use for use in self._scan(ddl, site) if use.verb == "hook"], site, False)])
                continue
            self._exists.add(key)
            if ddl:
                # A stored view looks in its own schema first; a routine looks where its caller does.
                is_plain = ending or ddl.startswith(_QUERY)
                own = site if is_plain else replace(site, path=(f"{database.lower()}.{key.schema}", *site.path))
                self._stored.setdefault(key, []).append((ddl, own))
                if not ending and _KEY_ACTION.search(ddl):
                    self._with_key_actions.append(key)
        self._users = None

    def after(self, use: Use, site: Site) -> Site:
        """The site once a search path is set or a database attached."""
        if use.verb == "attach":
            return replace(
                site, attached=site.attached | {use.name[0]: os.path.realpath(self.survey.folder / use.name[-1])}
            )
        return replace(site, path=use.name or site.default_path)

    def learn(self, scripts: Iterable[tuple[Iterable[Use], Site, bool]]) -> None:
        """Note what scripts create and define. The flag says that one runs, so that it outdates the catalog."""
        found = [each for script in scripts for each in self._creations(*script)]
        for use, site, runs in sorted(found, key=lambda each: _LEARNING_ORDER[each[0].verb]):
            if use.verb.endswith("_schema"):
                self._exists.add(self.schema(use.name, site))
            elif use.verb == "object":
                action, kind, *_, name = use.name
                if action in CREATES and use.inner:
                    table = self.find(use.inner[0].name, site)
                    self._owners.setdefault(table._replace(name=name), {})[kind, table] = None
            elif use.verb == "hook":
                hooks = self._hooks.setdefault(site.database, {}).setdefault(use.name[0], [])
                hooks.append(Definition(use, site, Key(site.database, "", use.name[0])))
            elif use.verb in DEFINITIONS or use.verb in _ON_TABLES:
                self._define(use, site, runs)
            else:
                self._exists.add(key := self.new(use.name, site))
                if runs:
                    self._created.add(key)

    def _creations(self, uses: Iterable[Use], site: Site, runs: bool) -> Iterator[tuple[Use, Site, bool]]:
        lasting_path = site.path
        for use in uses:
            if use.verb in ("search_path", "attach"):
                site = self.after(use, site)
                lasting_path = lasting_path if use.until_commit or use.verb == "attach" else site.path
            elif use.verb in ("commit", "rollback") and site.path != lasting_path:
                site = replace(site, path=lasting_path)
            elif use.verb in _LEARNING_ORDER:
                yield use, site, runs
            if use.verb in ("block", "routine"):
                yield from self._creations(use.inner, site, runs and use.verb == "block")

    def _define(self, use: Use, site: Site, runs: bool) -> None:
        key = self.find(use.name, site) if use.verb in _ON_TABLES else self.new(use.name, site, use.verb)
        self._exists.add(key)
        self._definitions.setdefault(key, []).append(definition := Definition(use, site, key))
        if use.verb == "partition":
            self._definitions.setdefault(self.find(use.inner[0].name, site), []).append(definition)
        elif runs and use.verb not in _ON_TABLES:
            self._created.add(key)
            if all(each.verb != "routine_body" for each in use.inner):  # a renamed one may be an overload
                self._replaced.add((key, use.verb))

    def definitions(self, key: Key) -> list[Definition]:
        stored = self._stored.pop(key, ())
        if key.name.endswith(ROUTINE) and len(stored) > 1:  # a script may replace only one of the overloads
            self._replaced.discard((key, "routine"))
        for ddl, site in stored:
            for use in self._scan(self._exact(key, ddl, site), site):
                if use.verb == "key_action":
                    self._define(use, site, runs=False)
                elif use.verb == "unseen":  # the definition itself is not understood
                    verbs: tuple[Verb, ...] = ("routine",) if key.name.endswith(ROUTINE) else ("on_read", "on_write")
                    found = [Definition(Use(verb, (), (use,)), site, key) for verb in verbs]
                    self._definitions.setdefault(key, []).extend(found)
                elif use.verb in DEFINITIONS and (key, use.verb) not in self._replaced:
                    origin = self.find(use.name, site) if use.verb == "partition" else key
                    self._definitions.setdefault(key, []).append(Definition(use, site, origin))
        return self._definitions.get(key, [])

    def _exact(self, key: Key, ddl: str, site: Site) -> str:
        if not ddl.startswith(_QUERY):
            return ddl
        query, _, outline = ddl.partition(";")
        return outline if outline and (key, "view") in self._replaced else self.survey.ddl(site.connection, query)

    def _outlines(self, key: Key) -> list[Definition]:
        """Its definitions, as far as they name what they use. The database is not asked."""
        found = list(self._definitions.get(key, ()))
        for ddl, site in self._stored.get(key, ()):
            uses = self._scan(ddl.partition(";")[2] if ddl.startswith(_QUERY) else ddl, site)
            found += (Definition(use, site, key) for use in uses)
        return found

    def reactions(self, table: Key) -> list[Definition]:
        """Its definitions, with the actions of the foreign keys that lead to it."""
        while self._with_key_actions:
            self.definitions(self._with_key_actions.pop())
        return self.definitions(table)

    def stored_columns(self, table: Key) -> tuple[str, ...]:
        """Empty unless it is in a connection's own database."""
        for connection in (each for each, site in self._sites.items() if site.database == table.database):
            names = self.survey.column_names(connection, table.schema, table.name)
            return tuple(fold(name, connection.dialect, is_quoted=True) for name in names)
        return ()

    def unique_keys(self, table: Key) -> list[set[str]]:
        """Empty unless it is in a connection's own database."""
        own = (each for each, site in self._sites.items() if site.database == table.database)
        return next((self.survey.unique_keys(each, table.schema, table.name) for each in own), [])

    def known(self) -> set[Key]:
        """All that the scripts create, and that the catalogs read so far hold."""
        return self._exists

    def hooks(self, site: Site) -> dict[str, list[Definition]]:
        """The operators, casts and functions that are called without looking like a routine, by their spelling."""
        return self._hooks.get(site.database, {})

    def casualties(self, dropped: Key) -> list[Key]:
        """What DROP ... CASCADE takes along, or part of, and no script of the graph creates again."""
        reached = {dropped: None}
        if not dropped.name:
            reached |= dict.fromkeys(sorted(key for key in self._exists if key[:2] == dropped[:2]))
        if self._users is None:
            self._users = self._find_users()
        queue = list(reached)
        for key in queue:
            for user in (user for user in self._users.get(key, ()) if user not in reached):
                reached[user] = None
                queue += [user] if self.is_view(user) else []
        return [key for key in reached if key != dropped and key not in self._created]

    def is_created(self, key: Key) -> bool:
        """By a script of the graph."""
        return key in self._created

    def partitions(self, table: Key) -> list[Key]:
        found = (self.find(each.use.name, each.site) for each in self._outlines(table) if each.use.verb == "partition")
        return [part for part in found if part != table]

    def is_view(self, key: Key) -> bool:
        return any(_is_query(each.use) for each in self._outlines(key))

    def _find_users(self) -> dict[Key, list[Key]]:
        """The views on each table and routine, and the tables that are defined with each routine and type."""
        users: dict[Key, list[Key]] = {}
        for key in [key for key in dict.fromkeys((*self._stored, *self._definitions)) if ROUTINE not in key.name]:
            for each in self._outlines(key):
                is_recorded = each.site.connection.dialect == "postgresql"  # the others let a view outlive its tables
                for use in each.use.inner if is_recorded else ():
                    used = []
                    if use.verb in READS and _is_query(each.use):
                        used = [self.find(use.name, each.site)]
                    elif use.verb == "function":
                        used = self.routines(use.name, each.site)
                    elif use.verb == "spellings":
                        used = [Key(key.database, "", spelling) for spelling in use.name]
                    for thing in used:
                        users.setdefault(thing, []).append(key)
        return users

    def referrers(self, table: Key) -> list[Key]:
        """The tables whose foreign keys lead to it, in any number of steps."""
        children: dict[Key, list[Key]] = {}
        stored = (key for key, found in self._stored.items() if any("references" in ddl.lower() for ddl, _ in found))
        for key in dict.fromkeys((*stored, *self._definitions)):
            for each in self.definitions(key):
                for use in (use for use in each.use.inner if use.verb == "foreign_key"):
                    children.setdefault(self.find(use.name, each.site), []).append(key)
        reached = [table]
        for key in reached:
            reached += (child for child in children.pop(key, ()) if child not in reached)
        return reached[1:]

    def routines(self, name: Name, site: Site) -> list[Key]:
        """Those that the project or the catalog has. On PostgreSQL the arguments choose among the whole search path."""
        if site.connection not in self._with_routines:
            self._with_routines.add(site.connection)
            self._store(self.survey.routines(site.connection), self._sites[site.connection], ROUTINE)
        found = [key for key in self._places((*name[:-1], name[-1] + ROUTINE), site) if key in self._exists]
        if not found and len(name) > 1 and site.connection.dialect == "duckdb":  # column.function()
            return self.routines(name[-1:], site)
        return found if site.connection.dialect == "postgresql" else found[:1]

    def owners(self, name: Name, site: Site, near: Key | None) -> list[tuple[str, Key]] | None:
        """The kind and table of the objects with that name. None if the scripts lack it and no catalog can tell."""
        stored = self.survey.table_objects(site.connection)
        if site.connection not in self._with_owners:
            self._with_owners.add(site.connection)
            fold = str if site.connection.dialect == "postgresql" else str.lower
            for database, schema, own, kind, table in stored or ():
                key = Key(site.attached.get(database.lower(), str(database)), fold(schema), fold(table))
                self._owners.setdefault(key._replace(name=fold(own)), {})[kind, key] = None
        places = [near._replace(name=name[-1])] if near else self._places(name, site)
        found = [owner for place in places for owner in self._owners.get(place, ())]
        return None if stored is None and not found else found

    def find(self, name: Name, site: Site) -> Key:
        """The first place on the search path that has it, or else where it would be created."""
        return self._existing(name, site) or self.new(name, site)

    def candidates(self, name: Name, site: Site) -> Iterable[Key]:
        """A table that something unseen creates before the step runs could be anywhere on the search path."""
        if key := self._existing(name, site):
            return (key,)
        places = (key for key in self._places(name, site) if key.schema != site.user)
        return dict.fromkeys((self.new(name, site), *places))

    def new(self, name: Name, site: Site, verb: str = "create") -> Key:
        """In the first schema on the search path that exists."""
        places = self._places((*name[:-1], name[-1] + ROUTINE) if verb == "routine" else name, site)
        for key in places:
            if (key.database, key.schema, "") in self._exists:
                return key
        return places[0]

    def _existing(self, name: Name, site: Site) -> Key | None:
        for key in self._places(name, site):
            if key in self._exists:
                return key
        return None

    def schema(self, name: Name, site: Site) -> Key:
        return Key(site.attached.get(name[0], name[0]) if len(name) > 1 else site.database, name[-1], "")

    def _places(self, name: Name, site: Site) -> list[Key]:
        """Where the database looks for the name, in order."""
        if (prefix := name[:-1], site) not in self._homes:
            self._homes[prefix, site] = list(dict.fromkeys(self._schemas(prefix, site)))
        return [Key(database, schema, name[-1]) for database, schema in self._homes[prefix, site]]

    def _schemas(self, prefix: Name, site: Site) -> Iterator[tuple[str, str]]:
        if len(prefix) > 1:
            yield site.attached.get(prefix[-2], prefix[-2]), prefix[-1]
            return
        dialect = site.connection.dialect
        for entry in prefix or site.path:
            database, dot, schema = entry.rpartition(".")
            if dot and database in site.attached:
                yield site.attached[database], schema
            elif dialect == "postgresql":
                yield site.database, site.user if entry == "$user" else entry
            elif entry in site.attached and Key(site.database, entry, "") not in self._exists:
                yield site.attached[entry], "main"
            else:
                if prefix and dialect == "duckdb":  # a schema of the database in use
                    yield site.attached.get(site.path[0].partition(".")[0], site.database), entry
                yield site.database, entry
        if not prefix and dialect == "duckdb":
            yield site.database, "main"
