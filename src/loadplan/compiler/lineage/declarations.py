"""Tables and files that are named outside SQL, as in `reads` and `writes`."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import islice

from msgspec import Struct

from loadplan.compiler.lineage.embedded_sql import EmbeddedSql
from loadplan.compiler.lineage.footprints import Footprint
from loadplan.compiler.lineage.names import ROUTINE, Key, Name, Namespace, Site
from loadplan.compiler.lineage.tracer import Tracer, file_key
from loadplan.model.errors import Mistakes, Place, closest
from loadplan.model.topology import Connection
from loadplan.scenarios.program import Program
from loadplan.sql.lineage.uses import FILE, READS

_TABLE = re.compile(r'(?:(?:\w++|"[^"]++")(?:\.(?!$)|$))++')
_TABLE_GLOB = re.compile(r"[\w.]*+[*?][\w.*?]*+")
# With no database, names only have to agree with each other.
_NO_DATABASE = Site(Connection("", "sqlite", ""), "none", ("main",), ("main",), {})


class _Declaration(Struct, frozen=True):
    tracer: Tracer
    verb: str
    text: str
    place: Place
    keys: tuple[Key, ...] = ()  # none for a glob
    code: EmbeddedSql | None = None


class Declarations:
    """Those of one graph. Globs and errors have to wait for `finish`, when all of its tables are known."""

    def __init__(self, namespace: Namespace) -> None:
        self.namespace = namespace
        self._globs: list[_Declaration] = []
        self._names: list[_Declaration] = []

    def add(
        self,
        footprint: Footprint,
        touches: Iterable[tuple[str, str]],
        connection: Connection | None,
        schemas: Mapping[str, str],
        declared_at: Place | None = None,
        unless: Collection[Key] = (),
        processes: Sequence[Program] = (),
        dynamic: Sequence[str] = (),
    ) -> None:
        """Each touch is a verb and a name. Only what a user `declared_at` some place has to exist.

        `processes` are the shell or Python code whose text may show that a declared write fills nothing.
        So may the verbs of its `dynamic` SQL.
        """
        site = self.namespace.site(connection) if connection else _NO_DATABASE
        tracer = Tracer(self.namespace, footprint, site)
        code = EmbeddedSql(processes, dynamic, self.namespace, site) if processes or dynamic else None
        for verb, written in touches:
            text = re.sub(r"\$\{schema\.([\w-]+)\}", lambda match: schemas.get(match[1], ""), written)
            if declared_at and _TABLE_GLOB.fullmatch(text) and not FILE.match(text):
                self._globs.append(_Declaration(tracer, verb, text, declared_at, code=code))
                continue
            name = _table_name(text, site.connection.dialect)
            folder = str(self.namespace.survey.folder)
            keys = tuple(self.namespace.candidates(name, site)) if name else (file_key(text, folder),)
            if declared_at and name and footprint.verbs.keys().isdisjoint(keys):
                self._names.append(_Declaration(tracer, verb, text, declared_at, keys))
            for key in (key for key in keys if key not in unless):
                if declared_at:
                    _declare(tracer, key, verb, code)
                else:
                    tracer.touch(key, verb)

    def finish(self, footprints: Iterable[Footprint], is_in_code: Callable[[str], bool]) -> None:
        """`is_in_code` tells whether some script of the project names a table, which it may create out of sight."""
        if not self._globs and not self._names:
            return
        users = Counter(key for footprint in footprints for key in footprint.verbs)
        existing = self.namespace.known()
        tables = sorted(key for key in {*users, *existing} if key.database and key.name and ROUTINE not in key.name)
        for glob in self._globs:
            if not (matches := [key for key in tables if is_among(key, [glob.text.lower()])]):
                message = f"'{glob.text}' matches no table of the scripts or the database. Fix it, or leave it out."
                glob.tracer.footprint.unknown.append((glob.place, message))
            for key in matches:
                _declare(glob.tracer, key, glob.verb, glob.code)
        budget, by_name = Mistakes(), dict[str, list[Key]]()
        for key in tables:
            by_name.setdefault(key.name.lower(), []).append(key)
        for each in (each for each in self._names if not any(key in existing or users[key] > 1 for key in each.keys)):
            name = each.keys[0].name
            namesakes = [key for key in by_name.get(name.lower(), ()) if key not in each.keys]
            if not namesakes and is_in_code(name):
                continue
            others = [str(key) for key in tables if key not in each.keys] if budget.may_suggest(len(tables)) else []
            meant = str(namesakes[0]) if namesakes else closest(each.text, others)
            fix = f"Did you mean '{meant}'?" if meant else "If no other step uses it, leave it out."
            message = f"neither the scripts nor the database have the table '{each.text}'. {fix}"
            each.tracer.footprint.unknown.append((each.place, message))


def _declare(tracer: Tracer, key: Key, verb: str, code: EmbeddedSql | None) -> None:
    footprint, known = tracer.footprint, len(tracer.footprint.verbs)
    is_only_write = verb != "read" and READS.issuperset(footprint.verbs.get(key, ()))
    shown = code.clean_up(key) if code and is_only_write else []
    for each in shown or [verb]:
        tracer.touch(key, each)
    if verb == "read":  # with the tables under a view
        footprint.declared_reads.update(islice(reversed(footprint.verbs), len(footprint.verbs) - known))
    else:
        footprint.declared_writes.add(key)


def _table_name(text: str, dialect: str) -> Name:
    """Empty if the text is a file's path."""
    from loadplan.sql.lineage.phrases import parse_phrases

    return parse_phrases(text, dialect)[0].name if _TABLE.fullmatch(text) and not FILE.match(text) else ()


def is_among(key: Key, patterns: list[str]) -> bool:
    spellings = (key.name.lower(), f"{key.schema}.{key.name}".lower())
    return bool(key.name) and any(fnmatchcase(spelled, pattern) for pattern in patterns for spelled in spellings)
