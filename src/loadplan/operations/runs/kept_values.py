"""A run's kept values: found when it is its turn, and marked in its databases before and after its steps."""

import time
from contextlib import suppress

from msgspec.structs import replace

from loadplan.databases.base import DatabaseError, Impatient, Watcher
from loadplan.model.errors import InvalidError, Mistakes, RefusedError
from loadplan.model.states import OK, UNKNOWN_OUTCOME
from loadplan.model.tree import Kept, Scope
from loadplan.model.values import canonical
from loadplan.model.variables import not_given
from loadplan.operations.runs.keeping import value_key
from loadplan.operations.runs.launch import Launch, inquire
from loadplan.operations.runs.lone_loaders import refuse_lone_loaders
from loadplan.operations.runs.value_bounds import Bounds
from loadplan.operations.runs.value_lag import find_lag
from loadplan.operations.runs.value_lookup import Finding, ValueLookup
from loadplan.operations.runs.value_marks import LaterRows, publish
from loadplan.operations.runs.value_origins import declared_variables, has_same_code
from loadplan.operations.runs.value_sharing import refuse_storing_copies
from loadplan.operations.runs.value_targets import TargetCheck
from loadplan.operations.workspace import Workspace
from loadplan.repository.kept_values import KeptValues, StoredValue
from loadplan.repository.records import Run


class RunValues:
    def __init__(self, workspace: Workspace, launch: Launch) -> None:
        self.workspace, self.launch = workspace, launch
        self._bound: list[Finding] = []
        self._last_bounds = Bounds(workspace, launch)

    @property
    def _bounds(self) -> Bounds:
        if self._last_bounds.launch is not self.launch:  # which has been ordered again
            self._last_bounds = Bounds(self.workspace, self.launch)
        return self._last_bounds

    def look_ahead(self) -> list[Finding]:
        """Before the run is stored. It waits for nothing: `begin` asks again."""
        if self.launch.instance.load_timestamp is not None:
            self._follow_renames()
        elif not self.launch.after:
            refuse_lone_loaders(self.workspace, self.launch)
            for kept in self.launch.kept:
                refuse_storing_copies(self._bounds, kept)
        with suppress(DatabaseError):
            findings = ValueLookup(self.workspace, self.launch, Impatient(), self._bounds).findings()
            self._check_required(findings)
            return findings
        return []

    def preview(self) -> None:
        findings = self.look_ahead()
        self.launch.notes += map(_note, (each for each in findings if each.source))
        self._take(findings)

    def begin(self, run: Run, watcher: Watcher) -> list[str]:
        """Once it is the run's turn: the run before it may have moved a watermark at its very end. Returns notes.

        Raises DatabaseError if a database that has a mark cannot be used now.
        """
        repository, launch = self.workspace.repository, self.launch
        told = len(launch.notes)
        findings = ValueLookup(self.workspace, launch, watcher, self._bounds).findings()
        self._check_required(findings)
        self._take(findings)
        for finding in (each for each in findings if each.use.is_bound):
            tracking, use = finding.value.tracking, finding.use
            if not (launch.after and tracking.code):
                tracking.code, tracking.tables = use.code, use.tables
            tracking.writer, tracking.loading, tracking.is_confirmed = run.owner, run.instance_id, False
            tracking.lower_bound = self._bounds.lower_bound(finding.kept)
            self._bound.append(finding)
        if learned := [each for each in findings if each.source]:
            repository.write(run, lambda writer: self._store_all(learned), "exclusive")
        bound = [each.value for each in self._bound]
        for name, problem in publish(repository, bound, self.workspace.pool, watcher, takes_over=True).items():
            raise DatabaseError(f"cannot write the mark of a kept value to '{name}': {launch.secrets.mask(problem)}")
        return [*launch.notes[told:], *map(_note, learned)]

    def end(self) -> bool:
        """Returns whether the databases have their new marks."""
        engine = self.launch.engine
        has_worked = self.launch.after or any(
            node.state.return_code in (OK, UNKNOWN_OUTCOME) or node.state.progress or node.state.counts.rows
            for node in engine.nodes
            if node.step.is_leaf and node.state.session_id
        )
        is_unfinished = has_worked and (engine.root.state.status == "error" or engine.stopped)
        for finding in self._bound:
            if is_unfinished:
                finding.value.later_rows = self._later_rows(finding)
                continue
            finding.value.tracking.loading = None
            if engine.root.state.status != "error" and not engine.stopped:
                finding.value.tracking.lag = find_lag(
                    self.workspace, self.launch, finding, engine, self.launch.instance
                )
                self._measure_targets(finding)
        bound = [each.value for each in self._bound]
        return not publish(self.workspace.repository, bound, self.workspace.pool, Impatient(5), takes_over=False)

    def _measure_targets(self, finding: Finding) -> None:
        stored, tracking = KeptValues(self.workspace.repository.store).value(finding.value.key), finding.value.tracking
        with inquire(self.workspace, self.launch, Impatient(5)) as inquiry:
            check = TargetCheck(self._bounds, finding.kept, inquiry)
            bound = stored.value if stored else check.variable.default
            tracking.levels |= check.measure(None if self._is_doubted(finding, bound) else bound, tracking.levels)

    def _is_doubted(self, finding: Finding, bound: str | None) -> bool:
        """A value from a --var in place of a query may be above the source's rows, until a run moves it on."""
        variables, name = self.launch.engine.tree.variables(), finding.value.key.name
        if finding.stored and finding.stored.value == bound:
            return any(each.bound is None for each in finding.value.tracking.levels.values())
        given = (self._bounds.derivations.inputs([name]) - {name}) & self.launch.instance.arguments.variables.keys()
        return any(variables[each].refresh for each in given if each in variables)

    def _later_rows(self, finding: Finding) -> LaterRows:
        launch, stored = self.launch, KeptValues(self.workspace.repository.store).value(finding.value.key)
        if not finding.use.readers or (stored and stored.instance == launch.instance.id):
            return "unknown"
        readers = {node.name: node.state for node in launch.engine.nodes if node.name in finding.use.readers}
        if any(state.return_code == OK or state.progress for state in readers.values()):
            return "some"
        # Only a SQL script that fails is known to have left nothing.
        begun = [name for name, state in readers.items() if state.session_id]
        is_clean = all(
            readers[name].return_code != UNKNOWN_OUTCOME
            and readers[name].attempt <= 1
            and launch.programs.steps[name].script
            for name in begun
            if name in launch.programs.steps
        )
        return "none" if is_clean and not launch.after else "unknown"

    def _store_all(self, findings: list[Finding]) -> None:
        for finding in findings:
            self._store(finding)

    def _store(self, finding: Finding) -> None:
        repository, instance, key = self.workspace.repository, self.launch.instance, finding.value.key
        kept = KeptValues(repository.store)
        if finding.moved_from:
            kept.move(finding.moved_from, key)
        if not finding.stored:
            kept.drop(key)
        elif finding.stored != kept.value(key):
            stored = StoredValue(finding.stored.value, 0, time.time())
            kept.add(key, stored, f"taken from {finding.source}", keeps_history=finding.use.keeps_history)
        kept.track(key, finding.value.tracking)
        repository.audit(
            self.workspace.actor, "variables take", key.project, instance.plan, instance.id, _note(finding)
        )

    def _check_required(self, findings: list[Finding]) -> None:
        launch, mistakes, tree = self.launch, Mistakes(), self.launch.engine.tree
        for name, variable in tree.variables().items() if not launch.after else ():
            is_needed = variable.required or (variable.unset_env and any(key[2] == name for key in launch.kept))
            if variable.keep and is_needed and launch.values[name] is None:
                places = (scope.kept(name) for scope in tree.scopes.values())
                if not any(self._stored(findings, kept) for kept in places):
                    mistakes.add(variable.place or tree.root.place, not_given(name, variable))
        mistakes.raise_any()

    def _stored(self, findings: list[Finding], kept: Kept) -> StoredValue | None:
        """A variable that the run does not use has no finding."""
        key = value_key(self.launch, kept)
        for finding in (each for each in findings if each.value.key == key):
            return finding.stored
        return KeptValues(self.workspace.repository.store).value(key)

    def _take(self, findings: list[Finding]) -> None:
        """Make the stored values the defaults of an instance that has done nothing yet."""
        launch, instance, tree = self.launch, self.launch.instance, self.launch.engine.tree
        if instance.load_timestamp is not None:
            return
        given = launch.engine.setup.given
        for scope in tree.scopes.values():
            for name, variable in scope.variables.items():
                if variable.keep and (stored := self._stored(findings, scope.kept(name))):
                    try:
                        scope.variables[name] = replace(variable, default=canonical(stored.value, variable.type))
                    except ValueError as error:
                        if name not in given:
                            cause = f"{variable.place}: the kept value of '{name}' no longer fits: {error}"
                            raise InvalidError(f"{cause} Give it once with --var {name}=VALUE.") from None
        for name, variable in tree.variables().items():
            if variable.keep and name not in given:
                launch.values[name] = variable.default
                instance.values.pop(name, None)
                instance.values |= {} if variable.default is None else {name: variable.default}

    def _follow_renames(self) -> None:
        """A restart takes today's code, which may use a kept variable that the instance did not begin with."""
        launch, kept = self.launch, KeptValues(self.workspace.repository.store)
        frozen, scopes = self.workspace.repository.tree(launch.instance).scopes, launch.engine.tree.scopes
        needed = {name for (_, _, name), use in launch.kept.items() if use.steps & launch.programs.steps.keys()}
        for key, scope in scopes.items():
            for name in [n for n, each in scope.variables.items() if each.keep and n not in frozen[key].variables]:
                new = scope.kept(name)
                if name in needed and (old := self._earlier_name(new, frozen[key])):
                    value = (
                        launch.values[old[2]]
                        if old[2] in launch.engine.setup.given
                        else scope.variables[old[2]].default
                    )
                    launch.programs.readers[old] = launch.programs.readers.get(new, [])
                    del launch.kept[new]
                elif stored := kept.value(value_key(launch, new)):
                    value = stored.value
                else:
                    if name not in needed:
                        launch.kept.pop(new, None)
                    continue
                scope.variables[name], launch.values[name] = replace(scope.variables[name], default=value), value

    def _earlier_name(self, new: Kept, frozen: Scope) -> Kept | None:
        launch, kept = self.launch, KeptValues(self.workspace.repository.store)
        declared = {name for _, name in declared_variables(self.workspace.files)}
        gone = [frozen.kept(n) for n, each in frozen.variables.items() if each.keep and n not in declared]
        if not gone or not (use := launch.kept.get(new)):
            return None
        for old in gone:
            tracking, binders = kept.tracking(value_key(launch, old)), launch.engine.tree.steps()
            sees_new_value = any(
                each.name in use.steps for step in binders if old[2] in step.binds for each in step.walk()
            )
            is_plain = not (sees_new_value or use.is_bound or frozen.variables[old[2]].hand_on)
            if tracking and has_same_code(use, tracking) and is_plain:
                return old
        raise RefusedError(
            f"instance {launch.instance.id} began with the kept variable '{gone[0][2]}', and its remaining steps "
            f"now use '{new[2]}', which has no value there. Put the old name back until the instance is finished."
        )


def _note(finding: Finding) -> str:
    value = f"the value {finding.stored.value}" if finding.stored else "its default"
    return f"{finding.value.key} takes {value} from {finding.source}."
