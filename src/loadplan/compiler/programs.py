"""Reads the code of leaves and refresh queries, and checks it against the variables and topology it will get."""

import re
from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from functools import cached_property
from typing import NamedTuple, cast

from loadplan.compiler.functions import Functions
from loadplan.compiler.routes import finish_routes, route
from loadplan.model.environment_secrets import environment_secrets
from loadplan.model.errors import Mistake, Mistakes, Place, unknown
from loadplan.model.identity import Identity
from loadplan.model.project import Catalog, Language, ProjectFiles, mapping_in_header
from loadplan.model.topology import Connection, Topology, UnresolvedError
from loadplan.model.tree import Scope, Settings, Step, Tree
from loadplan.model.variables import ROW, Variable, mentioned
from loadplan.scenarios.program import Program, Programs
from loadplan.sql.placeholders import SCHEMA_PREFIX
from loadplan.sql.script import Script, read_script

_SHELL_VARIABLE = re.compile(r"(?<!\\)\$(?:(\w+)|\{(\w+)\})")  # not ${x:-...}, which copes with no value
_SHELL_ASSIGNMENT = re.compile(r"(?<![\w$-])\w+(?==)|(?<=\bfor )\w+|(?<=\bread )[\w -]+")


class Source(NamedTuple):
    language: Language
    text: str
    place: Place
    is_composed: bool = False  # a procedure, a package or a mapping


def catalog_of(files: ProjectFiles, folder: str | None) -> Catalog:
    """The scripts of a folder that is run as a graph, or else the project's scenarios."""
    return Catalog(files, [files.folder / folder], only_scenarios=False) if folder else files.scenarios


class ProgramReader:
    def __init__(
        self,
        files: ProjectFiles,
        catalog: Catalog,
        db: str | None,
        agent: str | None = None,
        *,
        may_delegate: bool = False,
    ) -> None:
        """`agent` takes the place of the plan's own."""
        self.agent, self._may_delegate = agent, may_delegate
        self.files, self.catalog, self.db, self.mistakes = files, catalog, db, files.mistakes
        self._functions = Functions(files, self.mistakes)
        self._topologies: dict[str | None, Topology] = {}
        self._programs: dict[object, Program] = {}
        self._scripts: dict[object, tuple[Program | None, set[Mistake]]] = {}
        self._row_scopes: dict[Identity, Scope] = {}
        self._pinned: dict[int, ProgramReader] = {}

    def at_version(self, version: int | None) -> "ProgramReader":
        """The reader of a pinned step's code. Raises InvalidError if there is no such version."""
        if version is None or version == self.files.version:
            return self
        if version not in self._pinned:
            files = self.files.at_version(version)
            reader = self._pinned[version] = ProgramReader(files, files.scenarios, self.db)
            reader._topologies, reader._may_delegate = self._topologies, self._may_delegate
            self._scripts.clear()  # Python that was read so far does not expect to share a worker with a version
        return self._pinned[version]

    def take_parsed(self, other: "ProgramReader") -> None:
        """Spares parsing again what that reader has, if it sees the same code and connections."""
        if (self.db, self._may_delegate, self.files.version) == (other.db, other._may_delegate, other.files.version):
            self._scripts |= other._scripts

    def topology(self, context: str | None) -> Topology:
        if context not in self._topologies:
            if context and self.files.spec.lost("contexts"):
                self.mistakes.raise_any()  # which say why the context cannot be found
            self._topologies[context] = Topology(
                self.files.spec, self.files.home, context, self.db, may_delegate=self._may_delegate
            )
        return self._topologies[context]

    def secrets(self) -> list[str | None]:
        """The passwords of the connections in use, and all that the project takes from the environment."""
        connections = (each for topology in self._topologies.values() for each in topology.connections().values())
        return [*(secret for each in connections for secret in each.secrets), *self._environment_secrets]

    @cached_property
    def _environment_secrets(self) -> list[str]:
        return environment_secrets(self.files)

    def read(self, tree: Tree, steps: Iterable[Step]) -> Programs:
        """The programs of these steps. Steps that cannot run need none, so their mistakes hold nothing up."""
        programs, steps = Programs(), list(steps)
        programs.refreshes[tree.root.scope, "load_timestamp"] = self._clock(tree.scopes[tree.root.scope])
        for step in steps:
            scope = tree.scopes[step.scope]
            for name in step.refresh:
                if (step.scope, name) not in programs.refreshes and (program := self.program(step, scope, name)):
                    programs.refreshes[step.scope, name] = program
            if step.is_leaf and (program := self.leaf(step, scope)):
                programs.steps[step.name] = program
            agent = self.agent if self.agent and step.agent == tree.root.agent else step.agent
            if agent and (sent := route(agent, self.topology(scope.context), step.place, self.mistakes)):
                programs.routes[step.name, None] = sent
        if self._may_delegate:
            finish_routes(tree, steps, programs, self.mistakes)
        return programs

    def program(self, step: Step, scope: Scope, refresh: str | None) -> Program | None:
        """A leaf's, or that of one of a step's refreshes."""
        if refresh is None:
            return self.leaf(step, scope)
        if refresh == "load_timestamp":
            return self._clock(scope)
        variable = scope.variables[refresh]
        return self.sql(variable.refresh or "", variable.place or step.place, variable.connection, scope)

    def _clock(self, scope: Scope) -> Program:
        topology, connection = self.topology(scope.context), None
        with suppress(UnresolvedError):
            connection = topology.connection()
        return Program("sql", Place("load_timestamp"), "", topology, connection)

    def source(self, step: Step) -> Source | None:
        """None if its scenario is not there."""
        if step.scenario is None:
            return Source(cast(Language, step.kind), step.code or "", step.place)
        if step.scenario in (catalog := self.at_version(step.version).catalog).files:
            scenario = catalog[step.scenario]
            is_composed = scenario.language == "yaml" or scenario.mapping is not None
            return Source(scenario.language, scenario.text, Place(scenario.file), is_composed)
        return None

    def leaf(self, step: Step, scope: Scope, within: tuple[str, ...] = ()) -> Program | None:
        """`within` are the procedures and packages that lead to it."""
        if (reader := self.at_version(step.version)) is not self:
            return reader.leaf(step, scope, within)
        if not (source := self.source(step)):
            return None
        if step.wait or source.is_composed:
            program, mistakes = self._composed(step, scope, within)
            self.mistakes.found |= mistakes
            return program
        if source.language == "sql":
            if not step.scenario and mapping_in_header(source.text, source.place.file):
                problem = "inline SQL cannot be a mapping. Move it to a .sql scenario, and name that under 'run'."
                self.mistakes.add(source.place, problem)
            return self.sql(source.text, source.place, step.connection, scope, step.transaction, step.settings)
        # Thousands of steps may call one function.
        key = source if step.kind != "python" else source.text, step.connection, Identity(scope)
        if key not in self._programs:
            path = str(self.files.folder / source.place.file) if step.scenario else None
            self._programs[key] = self._process(
                source.language, source.text, source.place, path, step.connection, scope
            )
        return self._programs[key]

    def peek(self, step: Step, scope: Scope) -> Program | None:
        """The program of a step that has SQL, for lineage. Its mistakes are left for `read`, as it may not run."""
        if (reader := self.at_version(step.version)) is not self:
            return reader.peek(step, scope)
        source = self.source(step)
        if source and (step.wait or source.is_composed):
            return self._composed(step, scope, ())[0]
        if not source or source.language != "sql":
            return None
        return self._parsed(source.text, source.place, step.connection, scope, step.transaction, step.settings)[0]

    def peek_process(self, step: Step, scope: Scope) -> Program | None:
        """Like `peek`, for a shell or Python step."""
        if (reader := self.at_version(step.version)) is not self:
            return reader.peek_process(step, scope)
        if not (source := self.source(step)) or source.language not in ("shell", "python"):
            return None
        key = "process", source.language, source.text, Identity(scope)
        if key not in self._scripts:
            self._scripts[key] = self._aside().leaf(step, scope), set()
        return self._scripts[key][0]

    def _aside(self) -> "ProgramReader":
        """A reader that keeps its mistakes apart."""
        aside = copy(self)
        aside.mistakes, aside._programs = self.mistakes.aside(), {}
        aside._functions = Functions(self.files, aside.mistakes)
        return aside

    def _composed(self, step: Step, scope: Scope, within: tuple[str, ...]) -> tuple[Program | None, set[Mistake]]:
        from loadplan.compiler.flows import read_scenario, read_wait

        key = step.scenario or (step.code, step.place, step.wait), step.connection, step.settings, Identity(scope)
        if key not in self._scripts:
            aside = self._aside()
            program = read_wait(aside, step, scope) if step.wait else read_scenario(aside, step, scope, within)
            self._scripts[key] = program, aside.mistakes.found
        return self._scripts[key]

    def with_rows(self, scope: Scope) -> Scope:
        """For a task that a source feeds."""
        return self._row_scopes.setdefault(Identity(scope), Scope(scope.context, scope.variables | {ROW: Variable()}))

    def in_text(self, text: str, place: Place, scope: Scope) -> tuple[str, ...]:
        """The variables in a path or other plain text."""
        for name in mentioned(text):
            if name not in scope.variables:
                self.mistakes.add_unknown(place, "variable", name, scope.variables, "Declare it under variables.")
        return tuple(name for name in mentioned(text) if name in scope.variables)

    def peek_refresh(self, name: str, scope: Scope) -> Program | None:
        if not (variable := scope.variables.get(name)) or not variable.refresh or not variable.place:
            return None
        return self._parsed(variable.refresh, variable.place, variable.connection, scope, True, ())[0]

    def sql(
        self,
        text: str,
        place: Place,
        connection: str | None,
        scope: Scope,
        atomic: bool = True,
        settings: Settings = (),
    ) -> Program | None:
        program, mistakes = self._parsed(text, place, connection, scope, atomic, settings)
        if not program:
            self._connection(self.topology(scope.context), connection, place)
        self.mistakes.found |= mistakes
        return program

    def _parsed(
        self, text: str, place: Place, connection: str | None, scope: Scope, atomic: bool, settings: Settings
    ) -> tuple[Program | None, set[Mistake]]:
        key = text, place, connection, Identity(scope), atomic, settings
        if key not in self._scripts:
            mistakes, topology = self.mistakes.aside(), self.topology(scope.context)
            try:
                physical = topology.connection(connection)
            except UnresolvedError:
                return None, set()
            script = read_script(text, place, physical.dialect, self.files.folder, mistakes, atomic, settings)
            text = "".join(f"{setting}; -- from {at}\n" for at, setting in settings) + text
            text += "".join(f"\n-- included: {file}\n{body}" for file, body in script.included.items())
            for file, body in script.included.items():
                if mapping := mapping_in_header(body, file):
                    problem = f"{place.file} includes this mapping, which would load nothing there."
                    mistakes.add(mapping.place(), f"{problem} Remove the include, and run it as a step.")
            uses, schemas = self._placeholders(script, scope, mistakes)
            columns = (
                tuple({hole.name for _, hole in script.holes() if hole.name.startswith(ROW)})
                if ROW in scope.variables
                else ()
            )
            program = Program("sql", place, text, topology, physical, uses, script, schemas, columns)
            self._scripts[key] = program, mistakes.found
        return self._scripts[key]

    def _placeholders(self, script: Script, scope: Scope, mistakes: Mistakes) -> tuple[tuple[str, ...], dict[str, str]]:
        """The variables that a script uses, and its schemas."""
        topology = self.topology(scope.context)
        uses: dict[str, None] = {}
        schemas = {}
        for statement, hole in script.holes():
            at = statement.place.down(statement.text.count("\n", 0, hole.offset))
            variable = scope.variables.get(hole.name)
            if hole.name.startswith(SCHEMA_PREFIX):
                try:
                    schemas[hole.name] = topology.schema(hole.name.removeprefix(SCHEMA_PREFIX))
                except UnresolvedError as error:
                    mistakes.add(error.place or at, str(error))
            elif hole.name.startswith(ROW):
                if ROW not in scope.variables:
                    mistakes.add(at, f"${{{hole.name}}} is a column of a task's 'source:', and this has none.")
            elif hole.name.startswith("env."):
                mistakes.add(
                    at, f"SQL does not read the environment. Declare a variable whose default is ${{{hole.name}}}."
                )
            elif not variable:
                mend = f"Declare it under variables, or write $${{{hole.name}}} to send the text as it is."
                mistakes.add_unknown(at, "variable", hole.name, scope.variables, mend)
            elif hole.format and variable.type not in ("date", "timestamp"):
                mistakes.add(at, f"only a date or timestamp takes a format, and '{hole.name}' is a {variable.type}.")
            else:
                uses[hole.name] = None
        return tuple(uses), schemas

    def _process(
        self, language: Language, text: str, place: Place, path: str | None, connection_name: str | None, scope: Scope
    ) -> Program:
        topology = self.topology(scope.context)
        connection = self._connection(topology, connection_name, place) if connection_name else None
        function = None
        if language == "shell":
            code = re.sub(r"(?m)(?:^|\s)#.*", "", text)
            assigned = set(re.findall(r"\w+", " ".join(_SHELL_ASSIGNMENT.findall(code))))
            named = [name for names in _SHELL_VARIABLE.findall(code) if (name := "".join(names)) not in assigned]
        else:
            function = None if path else text.strip()
            found = self._functions.find(function, place) if function else self._functions.main(text, place)
            text, place, named = found.text, found.place, list(found.parameters)
            for name in found.required:
                if (
                    name != "session"
                    and name not in scope.variables
                    and not (ROW in scope.variables and name.startswith("row_"))
                ):
                    message = unknown("variable", name, scope.variables, "Declare it, or give the parameter a default.")
                    self.mistakes.add(place, f"the function asks for an {message}")
        uses = tuple(name for name in dict.fromkeys(named) if name in scope.variables)
        return Program(
            "shell" if language == "shell" else "python",
            place,
            text,
            topology,
            connection,
            uses,
            path=path,
            function=function,
            root=str(self.files.folder),
            cache=self.files.cache,
        )

    def _connection(self, topology: Topology, name: str | None, place: Place) -> Connection | None:
        try:
            return topology.connection(name)
        except UnresolvedError as error:
            if error.place or (str(error) and self.mistakes.is_new("connection", name)):
                self.mistakes.add(error.place or place, str(error))
            return None
