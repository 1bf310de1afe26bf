"""Reads workloads from the repository and from the project's present code."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import cached_property, partial
from typing import NamedTuple

from msgspec.structs import replace

from loadplan.compiler.compiler import Compiler, Target
from loadplan.compiler.lineage.declarations import is_among
from loadplan.compiler.lineage.names import Key
from loadplan.compiler.lineage.review import leaf_footprints
from loadplan.compiler.lineage.survey import Survey
from loadplan.compiler.programs import ProgramReader
from loadplan.compiler.thawing import take_current_code
from loadplan.engine.engine import Engine, Setup
from loadplan.engine.nodes import Node, in_order
from loadplan.engine.restart import Resumption, open_nodes
from loadplan.model.errors import InvalidError, Place
from loadplan.model.states import OK, UNKNOWN_OUTCOME, Progress
from loadplan.model.topology import Topology, UnresolvedError, storable_url
from loadplan.model.touches import Observation
from loadplan.model.tree import Kept, Step, Tree
from loadplan.model.values import canonical
from loadplan.model.variables import assigned, mentioned
from loadplan.operations.runs.database_identity import is_relocated, shares_database
from loadplan.operations.runs.effects import Effect, effect_of
from loadplan.operations.runs.file_clean_ups import Leaf, removed_files
from loadplan.operations.runs.hidden_appends import count_cumulative_rebuilds, count_keyless_upserts
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.present_plan import present_tree
from loadplan.operations.runs.row_filters import set_filters
from loadplan.operations.runs.signatures import code_digest
from loadplan.operations.runs.variable_roles import choosing_variables, selects_by_instance
from loadplan.operations.runs.watermarks import flow_bindings, reads
from loadplan.operations.runs.workloads import Loader, Work, Workload
from loadplan.operations.workspace import Workspace
from loadplan.repository.databases import RunDatabases
from loadplan.repository.monitoring import Monitor
from loadplan.repository.observations import Observations
from loadplan.repository.records import Arguments, Instance, SessionRecord, StepRecord
from loadplan.repository.unfinished import instances_since
from loadplan.scenarios.program import Program

Addresses = set[tuple[tuple[str, str], str]]  # a context and a connection, with its address
ValuedLeaf = tuple[Step, Mapping[str, str], list[str]]  # with the values that are known beforehand, and ignore_tables
RefreshedTables = dict[tuple[str, str], list[Key]]


class _Trace(NamedTuple):
    """What the checks need of a tree's footprints, which are too large to keep."""

    tree: Tree
    leaves: list[ValuedLeaf]
    effects: dict[str, Effect]
    refreshed: RefreshedTables


class WorkloadReader:
    """Errors in the code are not raised: a step that cannot be read counts as one whose tables cannot be seen."""

    def __init__(self, workspace: Workspace, db: str | None = None) -> None:
        """`db` has the password that an instance's stored --db lacks."""
        self.workspace, self._db = workspace, db
        self._compilers: dict[Hashable, Compiler] = {}
        self._launch_trace: _Trace | None = None
        self._has_moved: dict[int, bool] = {}
        self._stored: dict[Hashable, Workload | None] = {}

    @classmethod
    def of(cls, workspace: Workspace, launch: Launch) -> "WorkloadReader":
        """The one that all checks of a launch share, so each script is read once. A missing catalog is asked again."""
        if not isinstance(launch.workloads, cls) or launch.workloads._survey.missing:
            launch.workloads = cls(workspace, launch.options.db)
        return launch.workloads

    @cached_property
    def _survey(self) -> Survey:
        return self.workspace.survey()

    def of_launch(self, launch: Launch) -> Workload:
        engine, instance = launch.engine, launch.instance
        records = self.workspace.repository.steps(launch.after) if launch.after else []
        arguments = replace(instance.arguments, db=storable_url(self._db)) if self._db else instance.arguments
        compiler = self._compiler(replace(instance, arguments=arguments))
        compiler.programs.take_parsed(launch.reader)
        return self._read(instance, compiler, engine, records, is_launch=True)

    def beside(self, launch: Launch, instance: Instance) -> Workload | None:
        """None if its connections led to other databases than they do for the launch."""
        repository = self.workspace.repository
        then, now = self._addresses(instance), {(target.key, target.address) for target in launch.targets}
        if _are_apart(then, now):
            if instance.id not in self._has_moved:
                self._has_moved[instance.id] = shares_database(repository, instance, launch)
            if not self._has_moved[instance.id]:
                return None
        elif not (then and then <= now):
            return self.of_instance(instance)
        # Its tables are the launch's, by whatever address it reached them.
        arguments = replace(instance.arguments, db=storable_url(self._db) if self._db else launch.instance.arguments.db)
        return self.of_instance(instance, arguments if instance.context == launch.instance.context else None)

    def of_instance(self, instance: Instance, arguments: Arguments | None = None) -> Workload | None:
        """As a restart would find it. None if its context or version is gone."""
        repository = self.workspace.repository
        run, marks = repository.latest_run(instance), repository.marks(instance)
        if (key := (run.id, run.last_write, run.end, len(marks), bool(arguments))) not in self._stored:
            self._stored[key] = None
            tree, records = repository.tree(instance), repository.steps(run)
            switches = repository.switches(instance.project, instance.plan)
            setup = Setup({}, switches={step: switch.enabled for step, switch in switches.items()})
            with suppress(InvalidError):
                compiler = self._compiler(replace(instance, arguments=arguments or instance.arguments))
                if current := present_tree(repository, compiler, instance, tree, setup.switches):
                    take_current_code(tree, current.tree, current.renamed)
                engine = Engine(tree, setup)
                states = {record.name: replace(record.state) for record in records}
                engine.resume(states, Resumption("default", "", dict.fromkeys(marks, "")))
                present = {*(step.name for step in current.tree.steps()), *current.renamed} if current else ()
                gone = {step.name for step in tree.steps()}.difference(present)
                self._stored[key] = self._read(instance, compiler, engine, records, frozenset(gone))
        return self._stored[key]

    def of_present_plan(self, instance: Instance) -> Workload | None:
        """As a new run with the instance's arguments would find it. None if the plan is gone."""
        repository = self.workspace.repository
        switches = {step: each.enabled for step, each in repository.switches(instance.project, instance.plan).items()}
        with suppress(InvalidError):
            compiler = self._compiler(instance)
            if present := present_tree(repository, compiler, instance, repository.tree(instance), switches):
                return self._read(instance, present.compiler, Engine(present.tree, Setup({}, switches=switches)), [])
        return None

    def of_whole_plan(self, launch: Launch, target: Target, *, having: str | None = None) -> Workload | None:
        """With no selection, and the launch's values. None if it is gone, or lacks the scenario `having`."""
        own, repository = launch.instance, self.workspace.repository
        arguments = replace(own.arguments, kind=target.kind, folder=target.folder, select=(), exclude=())
        instance = replace(own, plan=target.name, arguments=arguments)
        switches = {step: each.enabled for step, each in repository.switches(own.project, target.name).items()}
        with suppress(InvalidError):
            compiler = self._compiler(instance)
            tree = compiler.tree(own.context, switches=switches, order_matters=False) if compiler.exists() else None
            if tree and (not having or any(each.scenario == having for each in tree.steps())):
                return self._read(instance, compiler, Engine(tree, Setup({}, switches=switches)), [])
        return None

    def since(self, instance: Instance, launch: Launch | None = None) -> list[Workload]:
        """Of the instances that have worked in its databases since it began. `launch` is about to restart it."""
        repository = self.workspace.repository
        others = [each for each in map(repository.instance, instances_since(repository, instance)) if each]
        own = self._addresses(instance) if others else set()
        own |= {(target.key, target.address) for target in launch.targets} if launch else set()
        found = (self.of_instance(other) for other in others if not _are_apart(own, self._addresses(other)))
        return [workload for workload in found if workload]

    def _addresses(self, instance: Instance) -> Addresses:
        """A file that has moved is given by its present path."""
        repository, files, found = self.workspace.repository, self.workspace.files, Addresses()
        for row in RunDatabases(repository.store).of(instance.id):
            now = ""
            with suppress(UnresolvedError, InvalidError):
                now = Topology(files.spec, files.home, row.context or None).connection(row.connection).identity
            found.add(((row.context, row.connection), now if is_relocated(repository, row, now) else row.address))
        return found

    def _compiler(self, instance: Instance) -> Compiler:
        stored = instance.arguments.db
        return self.compiler(instance, self._db if self._db and storable_url(self._db) == stored else stored)

    def compiler(self, instance: Instance, db: str | None) -> Compiler:
        """It has parsed the code of the workloads that were read with it."""
        target = Target(instance.arguments.kind, instance.plan, instance.arguments.folder)
        if (target, db) not in self._compilers:
            self._compilers[target, db] = Compiler(self.workspace.files.again(), target, self._survey, db)
        return self._compilers[target, db]

    def _read(
        self,
        instance: Instance,
        compiler: Compiler,
        engine: Engine,
        records: list[StepRecord],
        gone: frozenset[str] = frozenset(),
        *,
        is_launch: bool = False,
    ) -> Workload:
        repository, tree, reader = self.workspace.repository, engine.tree, compiler.programs
        history = repository.sessions(instance.id) if records else []
        sessions = _sessions_with_work(history, records)
        runs = {run.number: run.id for run in Monitor(repository.store).runs_of(instance.id)} if sessions else {}
        work = {name: Work(runs[each.run_number], each.id, each.return_code == OK) for name, each in sessions.items()}
        startup = _startup_values(instance, tree)
        leaves = list(_leaves(engine.root, tree, startup, {*instance.arguments.variables}, ()))
        texts = {name: repository.text(session.code) for name, session in sessions.items()}
        steps = {step.name: _readable(step, reader, sessions.get(step.name), texts) for step, _, _ in leaves}
        trace = self._launch_trace
        if not (trace and trace.tree is tree and trace.leaves == leaves):  # a check may have added to the order
            trace = _trace(compiler, tree, leaves, steps)
        if is_launch:
            self._launch_trace = trace
        observations = Observations(repository.store).of_instance(instance.id) if records else []
        committed = _hidden_writes(seen for seen, stands in observations if stands)
        attempted = _hidden_writes(seen for seen, _ in observations)
        loaders, limits = [], trace.refreshed
        nodes = {node.name: node for node in engine.root.walk()} if limits else {}
        for step, values, ignored in leaves:
            scope, effect, source = tree.scopes[step.scope], trace.effects[step.name], reader.source(step)
            program = effect.program
            hidden = committed if effect.loads else attempted  # a write that was rolled back still shows a loader
            if any(not is_among(key, ignored) for key in hidden.get(step.name, ())):
                effect = replace(effect, is_unseen=True)
            if not effect.loads:
                continue
            code = {code_digest(step, program.text)} if program else set()
            code |= {code_digest(step, texts[step.name])} if step.name in texts else set()
            file = source.place.file if source and step.scenario else None
            is_gone = not source if step.scenario else step.name in gone
            calls = frozenset(part.place.file for part in program.walk()) - {program.place.file} if program else None
            site = _site(reader, step, tree)
            loaders.append(loader := Loader(step, effect, code, file, site, values, is_gone, calls or frozenset()))
            if program:
                loader.reads = frozenset(reads(program))
                loader.varying = loader.reads - (values.keys() - {"load_date", *instance.arguments.variables})
                loader.selects_by, loader.chooses_by = choosing_variables(program, scope)
                loader.selects_by_instance = selects_by_instance(program)
                if (effect.appends & effect.updates) - effect.upserts and not step.writes:
                    loader.selects_by = loader.chooses_by  # an UPDATE's conditions choose the rows that it adds up
                if effect.is_unseen:
                    loader.words = frozenset(re.findall(r"\w+", " ".join(p.text for p in program.walk()).lower()))
            is_whole = step.name in work and work[step.name].is_whole
            loader.text = texts[step.name] if is_whole else program.text if program else ""
            above = nodes[step.name].ancestors() if limits else ()
            tables = [key for each in above for name in loader.selects_by for key in limits.get((each.name, name), ())]
            loader.limits = effect.limits.union(key for key in tables if not is_among(key, ignored))
            if limits:
                loader.refreshed_limits = frozenset(_refreshed_limits(loader, nodes[step.name], limits))
        marks = repository.marks(instance) if records else {}
        marked = {each.name for node in engine.nodes if node.name in marks for each in node.walk()}
        remaining = [node.step for node in open_nodes(engine.root, engine.setup.switches)]
        databases = {_site(reader, step, tree)[0] for step in (tree.root, *steps.values())}
        uses, advances = _kept_variables(reader, tree, remaining)
        names = {step.name for step in remaining}
        advanced, handlers = _advanced(engine), _handler_work(compiler, engine, history)
        workload = Workload(
            instance, tree, loaders, names, work, marked, startup, databases, uses, advances, advanced, handlers
        )
        set_filters(workload, records)
        return workload


def _trace(compiler: Compiler, tree: Tree, leaves: list[ValuedLeaf], steps: Mapping[str, Step]) -> _Trace:
    """`steps` are the leaves as they can be read."""
    footprints, traced = leaf_footprints(compiler.lineage, tree, list(steps.values())), []
    for step, values, ignored in leaves:
        if ignored:
            footprints[step.name].ignore(partial(is_among, patterns=ignored))
        program = compiler.programs.leaf(steps[step.name], tree.scopes[step.scope])
        traced.append(Leaf(step, program, footprints[step.name], ignored, values))
    removed = removed_files(tree.root, traced)
    effects = {}
    for step, program, footprint, _, _ in traced:
        read = partial(effect_of, step, program, footprint, removed.get(step.name, {}))
        effects[step.name] = read() if count_keyless_upserts(compiler.survey, effect := read(), footprint) else effect
    count_cumulative_rebuilds(compiler.survey, list(effects.values()))
    return _Trace(tree, leaves, effects, _refreshed_tables(compiler, tree))


def _refreshed_tables(compiler: Compiler, tree: Tree) -> RefreshedTables:
    """By a container and a variable that it refreshes: the tables that the query reads."""
    containers = (step for step in tree.root.walk() if not step.is_leaf)
    queries = [(step, name) for step in containers for name in step.refresh]
    steps = [replace(step, name=str(at), refresh=(name,)) for at, (step, name) in enumerate(queries)]
    footprints = leaf_footprints(compiler.lineage, tree, steps) if steps else {}
    return {(step.name, name): footprints[str(at)].reads() for at, (step, name) in enumerate(queries)}


def _refreshed_limits(
    loader: Loader, node: Node, tables: Mapping[tuple[str, str], list[Key]]
) -> Iterator[tuple[str, Key]]:
    """Only the innermost step that binds a variable gives the loader its value."""
    for name in loader.selects_by:
        if binder := next((each for each in (node, *node.ancestors()) if name in each.step.binds), None):
            yield from ((binder.name, key) for key in tables.get((binder.name, name), ()) if key in loader.limits)


def _advanced(engine: Engine) -> set[Kept]:
    found = set()
    for node in (node for node in engine.nodes if node.state.status == "done_previously"):
        scope = engine.tree.scopes[node.step.scope]
        for name in node.state.values or ():
            if (variable := scope.variables.get(name)) and variable.keep and not variable.hand_on:
                found.add(scope.kept(name))
    return found


def _handler_work(compiler: Compiler, engine: Engine, history: list[SessionRecord]) -> list[tuple[str, Effect, int]]:
    tree, size = engine.tree, sum(1 for _ in engine.root.walk()) if engine.tree.handlers else 0
    leaves = {step.name: step for top in tree.handlers.values() for step in top.walk() if step.is_leaf}
    ran = [
        (step, session.id)
        for session in history
        if session.position >= size and (session.return_code in (OK, UNKNOWN_OUTCOME) or session.counts.rows)
        if (step := leaves.get(session.step) or leaves.get(session.step.rpartition("#")[0]))  # invoked again
    ]
    footprints = leaf_footprints(compiler.lineage, tree, [step for step, _ in ran]) if ran else {}
    programs = {step.name: compiler.programs.leaf(step, tree.scopes[step.scope]) for step, _ in ran}
    return [(step.name, effect_of(step, programs[step.name], footprints[step.name], {}), at) for step, at in ran]


def _are_apart(ours: Addresses, theirs: Addresses) -> bool:
    """Whether they use a connection of the same name, but no address in common."""
    has_both = dict(ours).keys() & dict(theirs).keys()
    return bool(has_both) and {address for _, address in ours}.isdisjoint(address for _, address in theirs)


def _hidden_writes(observations: Iterable[Observation]) -> dict[str, set[Key]]:
    """The tables that the witness saw each step write, although its code and declarations do not say so."""
    found: dict[str, set[Key]] = {}
    for seen in observations:
        tables = (touch.table for touch in seen.touches if touch.access not in ("read", "alter"))
        found.setdefault(seen.step, set()).update(Key(seen.connection, each.schema, each.name) for each in tables)
    return found


def _sessions_with_work(sessions: list[SessionRecord], records: list[StepRecord]) -> dict[str, SessionRecord]:
    """For each leaf, the last session that changed something or may have. A restart forgets none of them."""
    leaves = {record.position: record for record in records if record.is_loader}
    return {
        session.step: session
        for session in sessions
        if (leaf := leaves.get(session.position))
        and (
            session.return_code in (OK, UNKNOWN_OUTCOME, None)
            or session.counts.rows
            or (leaf.state.session_id == session.id and _has_worked(leaf.state.progress))
        )
    }


def _has_worked(progress: Progress | None) -> bool:
    return bool(progress and (not progress.at or progress.has_worked or _has_worked(progress.inner)))


def _startup_values(instance: Instance, tree: Tree) -> dict[str, str]:
    variables, given = tree.variables(), instance.arguments.variables
    values = {n: v for n, v in instance.values.items() if n in given or (n in variables and not variables[n].keep)}
    # A new run asks its database for the date. Near midnight that may be on another day than this machine.
    today = date.today()
    day = instance.day or (today.isoformat() if today == datetime.now(UTC).date() else None)
    return values | ({"load_date": day} if day else {})


def _leaves(
    node: Node, tree: Tree, values: Mapping[str, str], given: set[str], ignored: tuple[str, ...]
) -> Iterator[ValuedLeaf]:
    """Each after those that it waits for."""
    step, variables = node.step, tree.scopes[node.step.scope].variables
    ignored += tuple(pattern.lower() for pattern in step.ignore_tables)
    if step.defaults or step.binds:
        known: dict[str, str | None] = dict(values)
        known |= {name: variables[name].default for name in step.defaults if name not in given}
        for name, template in step.set:
            try:
                known[name] = canonical(assigned(template, known, variables), variables[name].type)
            except ValueError:  # it comes from a refresh
                known[name] = None
        known |= {name: None for name in step.refresh if name not in given or variables[name].refresh_wins}
        values = {name: value for name, value in known.items() if value is not None}
    if step.is_leaf:
        yield step, values, list(ignored)
    for child in in_order(node.children):
        yield from _leaves(child, tree, values, given, ignored)


def _readable(step: Step, reader: ProgramReader, session: SessionRecord | None, texts: Mapping[str, str]) -> Step:
    """A SQL script that is no longer there is read as its session recorded it."""
    if not step.scenario or not session or reader.source(step):
        return step
    file = session.place.rpartition(":")[0]
    if not file.lower().endswith(".sql"):
        return step
    return replace(step, kind="sql", scenario=None, code=texts[step.name], place=Place(file))


def _site(reader: ProgramReader, step: Step, tree: Tree) -> tuple[Hashable, Hashable]:
    """Its database, or its context if that has none; and the schemas that its names stand for."""
    topology = reader.topology(tree.scopes[step.scope].context)
    try:
        database: Hashable = topology.connection(step.connection).identity
    except UnresolvedError:
        database = ("context", topology.context)
    return database, frozenset(topology.schemas.items())


def _kept_variables(reader: ProgramReader, tree: Tree, steps: Iterable[Step]) -> tuple[set[Kept], set[Kept]]:
    """Those that these steps use, and those to which they give a value."""
    uses: set[Kept] = set()
    advances: set[Kept] = set()
    for step in steps:
        scope = tree.scopes[step.scope]
        if not (kept := {name for name, variable in scope.variables.items() if variable.keep}):
            continue
        found = [reader.peek_refresh(name, scope) for name in step.refresh]
        found.append(reader.leaf(step, scope) if step.is_leaf else None)
        programs: list[Program] = [program for program in found if program]
        bound = {*step.binds, *(name for program in programs for name in flow_bindings(program))}
        read = {step.variable, *mentioned(str(step.set)), *(name for program in programs for name in reads(program))}
        advances.update(map(scope.kept, kept & bound))
        uses.update(map(scope.kept, kept & (bound | read)))
    return uses, advances
