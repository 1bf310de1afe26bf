"""Reads procedures, packages and wait steps into programs."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from loadplan.compiler.conditions import read_condition
from loadplan.compiler.properties import can_set
from loadplan.compiler.reach import Named, named_by, reached, todos
from loadplan.compiler.scopes import ScopeBuilder, first_line
from loadplan.model.conditions import Condition
from loadplan.model.errors import Place
from loadplan.model.scenarios import PackageStepSpec, PartSpec, ScenarioSpec, SourceSpec
from loadplan.model.specs import Header
from loadplan.model.states import END, FAIL
from loadplan.model.tree import Kind, Scope, Step
from loadplan.model.values import Values
from loadplan.model.variables import ROW, Variable, mentioned
from loadplan.scenarios.flows.calling import calling
from loadplan.scenarios.flows.feeding import Feed
from loadplan.scenarios.flows.flow import Flow, Part
from loadplan.scenarios.flows.reading import FileSource
from loadplan.scenarios.program import Program, bulk_program
from loadplan.scenarios.waiting import WaitForFile, WaitForQuery
from loadplan.sql.statements import ROW_CHANGES, is_query

if TYPE_CHECKING:
    from loadplan.compiler.programs import ProgramReader

_WORK = ("run", "sql", "shell", "python")
_ON_VARIABLES = ("set", "refresh", "increment", "evaluate")
MAX_NESTING = 20
_TO_DO = "still to do: "


def read_wait(reader: "ProgramReader", step: Step, scope: Scope) -> Program | None:
    assert step.wait
    text, topology = step.code or "", reader.topology(scope.context)
    if step.wait.is_file:
        uses = reader.in_text(text, step.place, scope)
        # In a graph, whatever reads the file goes after the wait for it.
        routine = WaitForFile(text, step.wait.every, step.wait.stable_for)
        return Program(
            "wait",
            step.place,
            text,
            topology,
            None,
            uses,
            routine=routine,
            touches=(("create", text if "/" in text else f"./{text}"),),
        )
    query = read_query(reader, text, step.place, step.connection, scope)
    return query and Program(
        "wait", step.place, text, topology, None, routine=WaitForQuery(query, step.wait.every), parts=(query,)
    )


def read_query(
    reader: "ProgramReader", text: str, place: Place, connection: str | None, scope: Scope
) -> Program | None:
    """One that is run for its rows. It leaves no receipt, so it must change none."""
    query = reader.sql(text, place, connection, scope)
    for statement in query.script.statements if query and query.script else ():
        if statement.action in ROW_CHANGES and not is_query(statement):
            reader.mistakes.add(statement.place, "this query may be run again at any time, so it must not change rows.")
    return query


def read_scenario(reader: "ProgramReader", step: Step, scope: Scope, within: tuple[str, ...]) -> Program | None:
    """`within` are the scenarios that lead to this one."""
    scenario = reader.catalog[step.scenario or ""]
    if scenario.mapping:
        from loadplan.compiler.mappings import read_select

        return read_select(reader, scenario.mapping, step, scope, scenario.text)
    spec, place = cast(ScenarioSpec, scenario.header), Place(scenario.file)
    kinds = [kind for kind in ("procedure", "package", "mapping") if kind in spec.written()]
    if len(kinds) != 1 or spec.lost(*kinds):
        if not spec.flawed:
            reader.mistakes.add(place, "a .yaml scenario has exactly one of 'procedure:', 'package:' and 'mapping:'.")
        return None
    if spec.mapping:
        from loadplan.compiler.mappings import read_mapping

        return read_mapping(reader, spec.mapping, step, scope, scenario.text)
    flow = _FlowReader(reader, step, scope, (*within, scenario.name), is_package=kinds == ["package"])
    program = flow.program([*(spec.procedure or ()), *(spec.package or ())], place)
    included = dict.fromkeys(_from_other_files(program))
    return replace(program, text=scenario.text + "".join(f"\n# {part.place.file}\n{part.text}" for part in included))


def _from_other_files(program: Program) -> Iterator[Program]:
    for part in program.parts:
        yield from _from_other_files(part) if part.place.file == program.place.file else (part,)


def _with_header(program: Program, header: Header) -> Program:
    """What a scenario declares for graphs holds for whatever runs it."""
    touches = (*(("read", name) for name in header.reads or ()), *(("merge", name) for name in header.writes or ()))
    declares = header.writes is not None and (header.reads is not None or header.needs == [])
    has_needs = bool(header.needs or header.readers)
    return replace(program, touches=program.touches + touches, declares=declares, has_needs=has_needs)


class _FlowReader:
    def __init__(
        self, reader: "ProgramReader", step: Step, scope: Scope, within: tuple[str, ...], is_package: bool
    ) -> None:
        self.reader, self.step, self.scope, self.within, self.is_package = reader, step, scope, within, is_package
        self.mistakes = reader.mistakes

    def program(self, specs: list[PartSpec], place: Place) -> Program:
        flow, topology = self._read(specs), self.reader.topology(self.scope.context)
        parts = tuple(program for part in flow.parts for program in part.programs())
        return Program(
            "package" if self.is_package else "procedure", place, "", topology, None, routine=flow, parts=parts
        )

    def _read(self, specs: list[PartSpec]) -> Flow:
        names: dict[str, PartSpec] = {}
        for spec in specs:
            name = spec.name or spec.run or ""
            if name in (END, FAIL) or name in names:
                self.mistakes.add(spec.place("name"), f"the name '{name}' is taken. Choose another.")
            elif name:
                names[name] = spec
            elif not spec.flawed:
                self.mistakes.add(spec.place(), "this needs a name, by which a restart finds it. Add one.")
        following = dict(zip(names, [*list(names)[1:], END], strict=False))
        parts = [self._part(name, spec, following[name], [*names, END, FAIL]) for name, spec in names.items()]
        return Flow(tuple(parts), self.is_package)

    def _part(self, name: str, spec: PartSpec, following: str, targets: list[str]) -> Part:
        part = Part(name, spec.place(), on_success=following, log_level=spec.log_level)
        if spec.retry:
            part.attempts, part.delay = spec.retry.attempts, spec.retry.delay or 0
        if spec.on_error == "ignore":
            part.on_failure = following
        choices = (*_WORK, "procedure", *_ON_VARIABLES) if self.is_package else _WORK
        kinds = [kind for kind in choices if getattr(spec, kind) is not None]
        if spec.with_ is not None and not spec.run:
            self.mistakes.add(spec.place("with"), "'with' gives values to the scenario under 'run', and this has none.")
        if spec.todo is not None:
            self.mistakes.add(spec.place("todo"), f"{_TO_DO}{spec.todo}")
            return part
        if spec.starts:
            self._check_started(spec.starts, spec.place("starts"))
        if len(kinds) != 1:
            if not spec.flawed:
                self.mistakes.add(spec.place(), f"give it exactly one of: {', '.join(choices)}.")
        elif kinds[0] in _WORK:
            part.program = self._work(kinds[0], spec)
        elif isinstance(spec, PackageStepSpec) and spec.procedure is not None:
            part.program = self._procedure(spec)
        elif isinstance(spec, PackageStepSpec):
            self._on_variables(part, kinds[0], spec)
        if isinstance(spec, PackageStepSpec):
            self._link(part, spec, following, targets)
        return part

    def _check_started(self, plan: str, place: Place) -> None:
        """Only for todos: it runs apart, perhaps in another context, and may start this one in turn."""
        files = self.reader.files

        def leads_to(named: Named) -> list[Named]:
            kind, name = named
            if name not in (known := files.plan_files if kind == "plan" else files.scenarios.files):
                self.mistakes.add_unknown(place, kind, name, known)
                return []
            if kind == "plan":
                return named_by(files.plan(name))
            for gap in todos(header := files.scenarios[name].header):
                self.mistakes.add(Place(gap.file, gap.line), f"{_TO_DO}{gap.message}")
            return named_by(header)

        reached([("plan", plan)], leads_to)

    def _link(self, part: Part, spec: PackageStepSpec, following: str, targets: list[str]) -> None:
        fitting = ("on_true", "on_false", "on_failure") if spec.evaluate else ("on_success", "on_failure")
        for key in ("on_success", "on_failure", "on_true", "on_false"):
            if (target := getattr(spec, key)) and key not in fitting:
                self.mistakes.add(spec.place(key), f"this step's links are {' and '.join(fitting)}, not {key}.")
            elif target and target not in targets:
                self.mistakes.add_unknown(spec.place(key), "step", target, targets)
        part.on_success = spec.on_true or spec.on_success or following
        part.on_false, part.on_failure = spec.on_false or following, spec.on_failure or part.on_failure
        part.max_visits, part.retries_whole = spec.max_visits, spec.retry_from == "start"

    def _procedure(self, spec: PackageStepSpec) -> Program:
        if spec.source:
            self.mistakes.add(spec.place("source"), "a source feeds one task. Move it to one of the procedure's.")
        step = replace(self.step, connection=spec.connection or self.step.connection)
        step.transaction = step.transaction if spec.transaction is None else spec.transaction
        tasks = _FlowReader(self.reader, step, self.scope, self.within, is_package=False)
        return tasks.program(spec.procedure or [], spec.place("procedure"))

    def _work(self, kind: str, spec: PartSpec) -> Program | None:
        catalog, leaf = self.reader.catalog, Step("", cast(Kind, kind), first_line(spec, kind))
        header = catalog[spec.run].header if spec.run in catalog.files else None
        leaf.connection = spec.connection or (header and header.connection) or self.step.connection
        stated = (spec.transaction, header and header.transaction, self.step.transaction)
        leaf.transaction = next(each for each in stated if isinstance(each, bool))
        leaf.scenario, leaf.code = spec.run, None if spec.run else getattr(spec, kind)
        if spec.run and not header:
            self.mistakes.add_unknown(leaf.place, "scenario", spec.run, catalog.files)
        elif spec.run in self.within or len(self.within) > MAX_NESTING:
            chain = " runs ".join((*self.within, spec.run or ""))
            self.mistakes.add(
                leaf.place, f"scenarios cannot run themselves, nor nest over {MAX_NESTING} deep: {chain}."
            )
        elif program := self._fed(leaf, spec) if spec.source else self._leaf(leaf, spec, self.scope):
            return _with_header(program, header) if header else program
        return None

    def _leaf(self, leaf: Step, spec: PartSpec, scope: Scope) -> Program | None:
        if spec.with_ is None:
            return self.reader.leaf(leaf, scope, self.within)
        columns = [name for text in spec.with_.values() for name in mentioned(text or "") if name.startswith(ROW)]
        known = Scope(scope.context, self.scope.variables | dict.fromkeys(columns if spec.source else (), Variable()))
        given = tuple(
            pair for pair in spec.with_.items() if can_set(*pair, known, spec.place("with", pair[0]), self.mistakes)
        )
        target = self.reader.leaf(leaf, self.scope, self.within)
        return target and calling(target, given, tuple(columns), self._defaults, leaf.place)

    @cached_property
    def _defaults(self) -> Values:
        """The project's own, of the variables to which the plan has left their type."""
        alone, here = ScopeBuilder(self.reader.files).build((), self.scope.context).variables, self.scope.variables
        return {name: each.default for name, each in alone.items() if name in here and here[name].type == each.type}

    def _query(self, source: SourceSpec, connection: str | None) -> Program | None:
        if not source.sql:
            self.mistakes.add(source.place(), "a source needs 'sql:', a query for its rows.")
            return None
        return read_query(
            self.reader, source.sql, first_line(source, "sql"), source.connection or connection, self.scope
        )

    def _file(self, source: SourceSpec, columns: tuple[str, ...]) -> FileSource:
        self.reader.in_text(source.file or "", source.place("file"), self.scope)
        file = FileSource(source)
        for key, message in file.mistakes(columns):
            self.mistakes.add(source.place(*key), message)
        return file

    def _fed(self, leaf: Step, spec: PartSpec) -> Program | None:
        assert spec.source
        target = self._leaf(leaf, spec, self.reader.with_rows(self.scope))
        source: Program | FileSource | None
        if spec.source.file:
            source = self._file(spec.source, target.columns if target else ())
        else:
            source = self._query(spec.source, leaf.connection)
        if not source or not target:
            return None
        if path := spec.source.file:
            target = replace(target, touches=(*target.touches, ("read", path if "/" in path else f"./{path}")))
        feed, parts = Feed(source, target), (source, target) if isinstance(source, Program) else (target,)
        if not target.script:
            if (target.routine and spec.with_ is None) or target.bulk:
                self.mistakes.add(
                    leaf.place,
                    "a source feeds SQL, a shell script or a Python function, not a .yaml scenario without 'with:'.",
                )
            return replace(target, routine=feed, uses=(), parts=parts)
        if not target.script.statements:
            self.mistakes.add(leaf.place, "there is no statement to feed. Write one, or remove the task.")
            return None
        for statement in target.script.statements:
            if statement.action in ("begin", "commit", "rollback") or statement.copy or not leaf.transaction:
                self.mistakes.add(
                    statement.place, "a source's rows are written in one transaction. Leave that to the task."
                )
        return bulk_program(target, feed, parts=parts, statements=target.script.statements)

    def _on_variables(self, part: Part, kind: str, spec: PackageStepSpec) -> None:
        variables, place = self.scope.variables, spec.place(kind)
        for name in [*(spec.refresh or ()), *filter(None, (spec.increment, spec.evaluate))]:
            if not (variable := variables.get(name)):
                self.mistakes.add_unknown(place, "variable", name, variables, "Declare it under variables.")
            elif kind == "evaluate":
                condition = read_condition(spec, name, variable.type, self.mistakes, takes_variables=True)
                part.evaluate = name, condition or Condition("in", ())
                self.reader.in_text(" ".join(part.evaluate[1].operands), place, self.scope)
            elif kind == "increment":
                part.increment, part.by = name, spec.by
                if variable.type != "number" or not can_set(name, "0", self.scope, place, self.mistakes):
                    self.mistakes.add(
                        place, f"only a declared number that is not secret can be incremented, and '{name}' is not."
                    )
            elif spec.source:
                if len(spec.refresh or ()) > 1:
                    self.mistakes.add(place, "a source gives one value. Refresh each variable in a step of its own.")
                elif query := self._query(spec.source, spec.connection or self.step.connection):
                    part.refresh += ((name, query),)
            elif not variable.refresh or not variable.place:
                self.mistakes.add(place, f"variable '{name}' has no refresh query. Add one where it is declared.")
            elif query := self.reader.sql(variable.refresh, variable.place, variable.connection, self.scope):
                part.refresh += ((name, query),)
        for name, template in (spec.set or {}).items():
            if can_set(name, template, self.scope, spec.place("set", name), self.mistakes):
                part.set += ((name, template),)
