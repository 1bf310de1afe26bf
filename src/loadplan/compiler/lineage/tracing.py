"""Gives steps their footprints."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import chain
from typing import TypeVar

from msgspec.structs import replace

from loadplan.compiler.lineage.declarations import Declarations, is_among
from loadplan.compiler.lineage.footprints import Footprint
from loadplan.compiler.lineage.names import Namespace, Site
from loadplan.compiler.lineage.slices import resolve_literals, resolve_skips, resolve_slices
from loadplan.compiler.lineage.survey import Survey
from loadplan.compiler.lineage.tracer import Tracer
from loadplan.compiler.programs import ProgramReader
from loadplan.model.errors import Place
from loadplan.model.project import Catalog, ProjectFiles, Scenario
from loadplan.model.topology import Connection, UnresolvedError
from loadplan.model.tree import Scope, Step
from loadplan.scenarios.program import Program
from loadplan.sql.lineage.uses import DROPS_DATABASE, READS, Use

T = TypeVar("T")
Placed = tuple[Step, Scope]
_DEFINES = re.compile(
    r"(?i)\bcreate\s[\w\s]{0,40}?\b(?:view|procedure|function|macro|trigger|rule|schema|index)\b|\b(?:references|partition\s+of)\b"
)
_DECLARATION = re.compile(r"(?m)^(?:\W*loadplan|\s*reads|\s*writes)\s*:.*")


class Lineage:
    def __init__(self, programs: ProgramReader, survey: Survey) -> None:
        self.programs, self.survey = programs, survey
        self.inline: list[Placed] = []  # the plan's inline SQL so far, which may define what a graph uses
        self._words: set[str] = set()  # of all the project's code, once they are needed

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
        footprints, declarations = {}, Declarations(namespace)
        for name, group in own.items():
            has_tables = any(found or step.reads or step.writes for step, _, found in group)
            footprints[name] = Footprint() if has_tables else Footprint.without_tables()
            for step, scope, found in group:
                self._trace(step, scope, found, declarations, footprints[name])
        self._words.clear()
        declarations.finish(footprints.values(), lambda table: self._is_in_code(table, groups.values()))
        resolve_slices(footprints.values(), namespace.stored_columns)
        resolve_literals(footprints.values(), namespace.stored_columns)
        resolve_skips(footprints.values(), namespace)
        for each in (each for each in footprints.values() if len(each.sources()) > 1 and each.selects_only_sums()):
            each.target_columns = [name for key in each.roles() for name in namespace.stored_columns(key) or ()]
        patterns = [pattern.lower() for pattern in ignored]
        for name, footprint in footprints.items() if patterns else ():
            stated = list(footprint.readers)
            footprint.ignore(lambda key: is_among(key, patterns))
            if stated and not footprint.readers:
                problem = f"'readers' has no effect, because ignore_tables lists {stated[0]}. Remove one of the two."
                footprint.unknown.append((groups[name][0][0].place, problem))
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
        self, step: Step, scope: Scope, programs: list[Program], declarations: Declarations, footprint: Footprint
    ) -> None:
        unseen, schemas = len(footprint.unseen), self.programs.topology(scope.context).schemas
        earlier = {key: len(verbs) for key, verbs in footprint.verbs.items()} if step.readers else {}
        footprint.unseen_verbs.clear()
        footprint.names += (step.scenario or step.name).split("/")
        refreshes = [self.programs.peek_refresh(name, scope) for name in step.refresh]
        tracers: dict[Connection | None, Tracer] = {}  # a procedure's tasks share their temporary tables and settings
        for program in programs:
            before = len(footprint.unseen)
            if program.language in ("shell", "python"):
                footprint.unseen.append(_unseen(program.place, program.language))
                footprint.process_code.append(program.text)
            if _is_plain_sql(program):
                if program.connection not in tracers:
                    site = self._site(program, declarations.namespace)
                    tracers[program.connection] = Tracer(declarations.namespace, footprint, site)
                self._follow(program, tracers[program.connection], scope, is_refresh=program in refreshes)
            if program.touches:
                connection = program.connection or (self._connection(step, scope) if program.declares else None)
                place = program.place if program.declares else None
                processes = _processes(step, program)
                overwritten = {key: {*columns} for key, columns in footprint.overwritten.items()}
                declarations.add(footprint, program.touches, connection, schemas, place, processes=processes)
                if getattr(program.bulk, "mode", None) == "scd2":  # it adds versions, and only closes the old ones
                    footprint.overwritten = overwritten
            if program.declares:
                del footprint.unseen[before:]
            if program.has_needs:
                reason = "a script that it runs has 'needs' or 'readers', which count only here"
                footprint.unseen.insert(before, (program.place, reason))
        if step.is_leaf and (source := self.programs.source(step)) and (source.language != "sql" or source.is_composed):
            footprint.process_code.append(source.text)
            if source.language in ("shell", "python"):
                footprint.unseen.append(_unseen(source.place, source.language))
        self._declare(step, scope, declarations, footprint, unseen)
        footprint.readers_line = step.readers or footprint.readers_line
        for key, verbs in footprint.verbs.items() if step.readers else ():
            if step.readers and not READS.issuperset(verbs[earlier.get(key, 0) :]):
                footprint.readers[key] = step.readers

    def _follow(self, program: Program, tracer: Tracer, scope: Scope, *, is_refresh: bool) -> None:
        assert program.script
        for statement, uses in zip(program.script.statements, self._scan(program), strict=True):
            tracer.place = statement.place
            if DROPS_DATABASE in uses and len(self.programs.topology(scope.context).connection_names) == 1:
                continue  # PostgreSQL does not let a connection drop its own database
            # What a variable is used for is not traced, and it may well be a watermark.
            tracer.follow(map(_as_bound, uses) if is_refresh else uses)
        tracer.footprint.scripts.append(program.text)

    def _declare(self, step: Step, scope: Scope, declarations: Declarations, footprint: Footprint, unseen: int) -> None:
        """The step's own entries of `footprint.unseen` start at `unseen`."""
        is_unseen = len(footprint.unseen) > unseen
        if step.reads or step.writes:
            connection, schemas = self._connection(step, scope), self.programs.topology(scope.context).schemas
            reads, writes = (
                (("read", text) for text in step.reads or ()),
                (("merge", text) for text in step.writes or ()),
            )
            # Code that is seen whole tells better how it writes a table. Other code may fill it out of sight.
            known = () if is_unseen else footprint.roles()
            processes = _processes(step, self._program(step, scope)) if step.writes and step.is_leaf else []
            dynamic = list(footprint.unseen_verbs) if is_unseen and step.readers != "after" else []
            declarations.add(footprint, (*reads, *writes), connection, schemas, step.place, known, processes, dynamic)
        if is_unseen:
            is_declared = {
                "reads": step.reads is not None or self._states_needs(step),
                "writes": step.writes is not None,
            }
            footprint.undeclared.update(key for key, found in is_declared.items() if not found)
            if all(is_declared.values()):
                del footprint.unseen[unseen:]

    def _program(self, step: Step, scope: Scope) -> Program | None:
        return self.programs.peek(step, scope) or self.programs.peek_process(step, scope)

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

    def _is_in_code(self, table: str, groups: Iterable[list[Placed]]) -> bool:
        if not self._words:
            catalog = self._definers.aside[1]
            inline = (step.code or "" for group in (self.inline, *groups) for step, _ in group)
            for text in (*inline, *(catalog[name].text for name in catalog.files)):
                self._words.update(re.findall(r"\w+", _DECLARATION.sub("", text).lower()))
        return table.lower() in self._words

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
        return [program for program in found if program and _is_plain_sql(program)]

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


def _processes(step: Step, program: Program | None) -> list[Program]:
    """Its shell or Python code. A step that goes before its readers may well fill their table out of sight."""
    parts = program.walk() if program and step.readers != "after" else ()
    return [part for part in parts if part.language in ("shell", "python")]


def _unseen(place: Place, language: str) -> tuple[Place, str]:
    return place, f"it is a {language.replace('python', 'Python')} script"


def _as_bound(use: Use) -> Use:
    return replace(use, verb="bound") if use.verb == "read" else replace(use, purpose="bound")
