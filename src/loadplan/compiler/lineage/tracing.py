"""Gives steps their footprints."""

import re
from collections.abc import Container, Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import chain
from typing import TypeVar

from loadplan.compiler.lineage.footprints import Footprint
from loadplan.compiler.lineage.names import Key, Name, Namespace, Site
from loadplan.compiler.lineage.survey import Survey
from loadplan.compiler.lineage.tracer import Tracer, file_key
from loadplan.compiler.programs import ProgramReader
from loadplan.model.errors import Place
from loadplan.model.project import Catalog, ProjectFiles, Scenario
from loadplan.model.topology import Connection, UnresolvedError
from loadplan.model.tree import Scope, Step
from loadplan.scenarios.program import Program
from loadplan.sql.lineage.uses import FILE, Use

T = TypeVar("T")
Placed = tuple[Step, Scope]
_DEFINES = re.compile(
    r"(?i)\bcreate\s[\w\s]{0,40}?\b(?:view|procedure|function|macro|trigger|rule|schema)\b|\b(?:references|partition\s+of)\b"
)


class Lineage:
    def __init__(self, programs: ProgramReader, survey: Survey) -> None:
        self.programs, self.survey = programs, survey
        self.inline: list[Placed] = []  # the plan's inline SQL so far, which may define what a graph uses

    def footprints(
        self, groups: Mapping[T, list[Placed]], here: Placed, ignored: Iterable[str] = ()
    ) -> dict[T, Footprint]:
        """Each group's steps run in order. Scripts elsewhere in the project are taken to run where `here` does."""
        namespace = Namespace(self.survey)
        own = {name: [(step, scope, self._sql(step, scope)) for step, scope in group] for name, group in groups.items()}
        programs = dict.fromkeys(
            program for group in own.values() for _, _, found in group for program in found if _is_plain_sql(program)
        )
        if programs:
            inside = {step.scenario for group in groups.values() for step, _ in group}
            namespace.learn(
                (chain.from_iterable(self._scan(program)), self._site(program, namespace), program in programs)
                for program in (*self._elsewhere(inside, here), *programs)
            )
        footprints, patterns = {}, [pattern.lower() for pattern in ignored]
        for name, group in own.items():
            footprints[name] = footprint = Footprint()
            for step, scope, found in group:
                self._trace(step, scope, found, namespace, footprint)
            if patterns:
                footprint.ignore(lambda key: is_among(key, patterns))
        return footprints

    def _scan(self, program: Program) -> list[list[Use]]:
        assert program.script
        return self.survey.scans.of(program, program.script)

    def _site(self, program: Program, namespace: Namespace) -> Site:
        assert program.connection
        return namespace.site(program.connection)

    def _sql(self, step: Step, scope: Scope) -> list[Program]:
        """Its refresh queries, and its own program with all its parts."""
        found = [self.programs.peek_refresh(name, scope) for name in step.refresh]
        found.append(self.programs.peek(step, scope) if step.is_leaf else None)
        return [part for program in found if program for part in program.walk()]

    def _trace(
        self, step: Step, scope: Scope, programs: list[Program], namespace: Namespace, footprint: Footprint
    ) -> None:
        unseen = len(footprint.unseen)
        tracers: dict[Connection | None, Tracer] = {}  # a procedure's tasks share their temporary tables and settings
        for program in programs:
            if program.has_needs:
                footprint.unseen.append((program.place, "a script that it runs has 'needs', which count only here"))
            elif program.language in ("shell", "python") and not program.declares:
                footprint.unseen.append(_unseen(program.place, program.language))
            if program.touches:
                connection = program.connection or (self._connection(step, scope) if program.declares else None)
                self._touch(program.touches, connection, scope, namespace, footprint)
            if not program.script or program.bulk:
                continue
            if program.connection not in tracers:
                tracers[program.connection] = Tracer(namespace, footprint, self._site(program, namespace))
            tracer = tracers[program.connection]
            for statement, uses in zip(program.script.statements, self._scan(program), strict=True):
                tracer.place = statement.place
                tracer.follow(uses)
            footprint.scripts.append(program.text)
        if step.reads is not None or step.writes is not None:
            del footprint.unseen[unseen:]
            self._declared(step, scope, namespace, footprint)
        elif step.is_leaf and (source := self.programs.source(step)) and source.language in ("shell", "python"):
            footprint.unseen.append(_unseen(source.place, source.language))
        if len(footprint.unseen) > unseen and self._states_needs(step):
            del footprint.unseen[unseen:]

    def _states_needs(self, step: Step) -> bool:
        catalog = self.programs.at_version(step.version).catalog
        return bool(
            step.scenario and step.scenario in catalog.files and catalog[step.scenario].header.needs is not None
        )

    def _connection(self, step: Step, scope: Scope) -> Connection | None:
        try:
            return self.programs.topology(scope.context).connection(step.connection)
        except UnresolvedError:
            return None

    def _declared(self, step: Step, scope: Scope, namespace: Namespace, footprint: Footprint) -> None:
        connection = self._connection(step, scope)
        touches = [*(("read", text) for text in step.reads or ()), *(("change", text) for text in step.writes or ())]
        self._touch(touches, connection, scope, namespace, footprint, unless=footprint.roles())

    def _touch(
        self,
        touches: Iterable[tuple[str, str]],
        connection: Connection | None,
        scope: Scope,
        namespace: Namespace,
        footprint: Footprint,
        unless: Container[Key] = (),
    ) -> None:
        """Tables and files that are named outside SQL. With no database, names only have to agree with each other."""
        site = (
            namespace.site(connection)
            if connection
            else Site(Connection("", "sqlite", ""), "none", ("main",), ("main",), {})
        )
        tracer, schemas = Tracer(namespace, footprint, site), self.programs.topology(scope.context).schemas
        for verb, text in touches:
            spelled = re.sub(r"\$\{schema\.([\w-]+)\}", lambda match: schemas.get(match[1], ""), text)
            name = _table_name(spelled, site.connection.dialect)
            for key in namespace.candidates(name, site) if name else [file_key(spelled, str(self.survey.folder))]:
                if key not in unless:
                    tracer.touch(key, verb)

    def _elsewhere(self, inside: set[str | None], here: Placed) -> list[Program]:
        """Scripts outside the graph that define views, routines or keys. Their mistakes are not the graph's."""
        step, scope = here
        placed = list(self.inline)
        for scenario in self._definers.outside(inside):
            connection = scenario.header.connection or step.connection
            placed.append(
                (Step(scenario.name, "run", step.place, scenario=scenario.name, connection=connection), scope)
            )
        found = (self._quiet.peek(*each) for each in placed if each[0].scenario or _DEFINES.search(each[0].code or ""))
        return [program for program in found if program]

    @property
    def _definers(self) -> "Definers":
        if (catalog := self.programs.catalog) not in self.survey.definers:
            self.survey.definers[catalog] = Definers(self.programs.files, catalog)
        return self.survey.definers[catalog]

    @cached_property
    def _quiet(self) -> ProgramReader:
        return ProgramReader(*self._definers.aside, self.programs.db)


class Definers:
    """The scripts that define what others use. Each is searched once, however many plans a command compiles."""

    def __init__(self, files: ProjectFiles, catalog: Catalog) -> None:
        self._files, self._folders, self._unread = files, catalog.folders, set(catalog.files)
        self._found: dict[str, Scenario] = {}

    @cached_property
    def aside(self) -> tuple[ProjectFiles, Catalog]:
        files = self._files.again()
        return files, Catalog(files, self._folders)

    def outside(self, inside: set[str | None]) -> list[Scenario]:
        for name in self._unread - inside:
            if (scenario := self.aside[1][name]).language == "sql" and _DEFINES.search(scenario.text):
                self._found[name] = scenario
        self._unread &= inside
        return [self._found[name] for name in sorted(self._found) if name not in inside]


def _is_plain_sql(program: Program) -> bool:
    return bool(program.script) and not program.bulk


def _unseen(place: Place, language: str) -> tuple[Place, str]:
    return place, f"it is a {language.replace('python', 'Python')} script"


def _table_name(text: str, dialect: str) -> Name:
    """Empty if the text is a file's path."""
    from loadplan.sql.lineage.phrases import parse_phrases

    is_table = re.fullmatch(r'(?:(?:\w++|"[^"]++")(?:\.(?!$)|$))++', text) and not FILE.match(text)
    return parse_phrases(text, dialect)[0].name if is_table else ()


def is_among(key: Key, patterns: list[str]) -> bool:
    spellings = (key.name.lower(), f"{key.schema}.{key.name}".lower())
    return bool(key.name) and any(fnmatchcase(spelled, pattern) for pattern in patterns for spelled in spellings)
