"""Whether a run may begin: the rules on concurrency and on unfinished work."""

from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from loadplan.model.errors import RefusedError, collecting
from loadplan.model.parent_runs import parent_owners
from loadplan.model.states import STOPPED, UNKNOWN_OUTCOME
from loadplan.operations.backfills.hooks import waits_for
from loadplan.operations.runs.append_history import (
    history_to_check,
    is_part,
    may_belong_to_a_plan,
    may_stage_for_others,
    run_with_more_steps,
)
from loadplan.operations.runs.date_order import refuse_date_out_of_order
from loadplan.operations.runs.garbage import uncollected
from loadplan.operations.runs.keeping import blocking_rivals, refuse_stale_values
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.requests import SCHEDULER
from loadplan.operations.workspace import Workspace
from loadplan.repository.records import Instance, Run
from loadplan.repository.repository import Repository
from loadplan.repository.unfinished import abandon, is_abandoned, unfinished_runs

if TYPE_CHECKING:
    from loadplan.operations.runs.unfinished import UnfinishedWork
    from loadplan.operations.runs.workloads import Workload


class UnfinishedError(RefusedError):
    """An unfinished instance holds the run back."""

    def __init__(self, message: str, resumable: int | None = None, instance: int | None = None) -> None:
        super().__init__(message)
        self.instance = instance
        self.resumable = resumable  # the instance, if the plan asks for it to be restarted first
        self.not_started = ""  # what to say if that restart fails


def locks(launch: Launch) -> set[str]:
    """Two runs conflict if they share one of these. Each reads after "both"."""
    tree, project, context = launch.engine.tree, launch.instance.project, launch.instance.context
    names = {
        (f"are runs of {tree.plan} in {project}", context),
        *((f"name the lock {lock}", context) for lock in tree.locks),
    }
    for step in tree.root.walk():
        program = launch.programs.steps.get(step.name) if step.scenario else None
        if program and (program.writes if step.writes is None else step.writes):
            names.add((f"run {program.place.file} of {project}", program.topology.context))
    return {f"{name} (context {context})" if context else name for name, context in names}


class Admission:
    def __init__(self, workspace: Workspace, launch: Launch) -> None:
        self.workspace, self.launch = workspace, launch
        self.abandoned: list[Instance] = []  # by letting the run begin

    @cached_property
    def _rules(self) -> "UnfinishedWork":
        from loadplan.operations.runs.unfinished import UnfinishedWork

        return UnfinishedWork(self.workspace, self.launch)

    @cached_property
    def _workload(self) -> "Workload":
        return self._rules.reader.of_launch(self.launch)

    def read_ahead(self) -> None:
        """Code and catalogs are slow to read, and others wait while the repository's transaction is open."""
        with suppress(RefusedError):
            self._table_rival()
            self.check_earlier_work()

    def _table_rival(self) -> tuple[str, str, int] | None:
        """Like a lock, for a running instance that loads by way of a table which the other would replace."""
        repository, own = self.workspace.repository, self.launch.instance
        for run in repository.live_runs() if self.launch.engine.tree.concurrency != "allow" else ():
            # A run that starts this one has put it in order itself, and may be waiting for it.
            is_rival = run.status == "running" and run.owner not in parent_owners()
            other = repository.instance(run.instance_id) if is_rival else None
            is_other = other and other.project == own.project and other.id != own.id
            if other and is_other and (table := self._rules.contested_table(other)):
                return f"use {table}, which one replaces while the other loads from it", other.plan, other.id
        return None

    def obstacle(self, run: Run) -> str | None:
        """What the run has to wait for, if anything. Raises if it is refused. Call it inside a transaction."""
        repository, concurrency = self.workspace.repository, self.launch.engine.tree.concurrency
        rivals = blocking_rivals(repository, self.launch, run) if concurrency != "allow" else []
        if rival := next(iter(rivals), None) or self._table_rival():
            lock, plan, instance = rival
            if concurrency == "wait" or waits_for(self.workspace, self.launch.options, instance):
                return f"waits for instance {instance} of {plan}: both {lock}"
            raise RefusedError(
                f"instance {instance} of {plan} is still running, and both {lock}. "
                f"Wait for it, type 'loadplan stop {instance}', or give the plan 'concurrency: wait'."
            )
        self.abandoned = self.check_earlier_work()
        for passed in self.abandoned:
            abandon(repository, passed, self.workspace.actor)
        return None

    @uncollected()
    def check_earlier_work(self) -> list[Instance]:
        """Raises if the run is refused. Returns the unfinished instances that it would abandon."""
        passed = self._check_instances()
        with collecting(self.launch.reasons):
            refuse_date_out_of_order(self.workspace, self.launch)
        return passed

    def _check_instances(self) -> list[Instance]:
        launch, repository, instance = self.launch, self.workspace.repository, self.launch.instance
        if launch.after and launch.passes_over:
            return []
        failed = (each.run for each in unfinished_runs(repository, instance.project))
        others = [run for run in failed if run.instance_id != instance.id]
        if launch.after:
            with collecting(launch.reasons):
                self._rules.check_restart(others if instance.admitted else [])
            with collecting(launch.reasons):
                refuse_stale_values(repository, launch)
            with collecting(launch.reasons):
                self._rules.check_overlaps()
            with collecting(launch.reasons):
                self._rules.check_written_tables()
            from loadplan.operations.runs.moved_statements import refuse_moved_appends

            with collecting(launch.reasons):
                refuse_moved_appends(repository, launch, self._workload)
        passed = []
        for run in () if instance.admitted else others:
            with collecting(launch.reasons):
                passed += self._rules.check_new_run([run])
        stands_alone = instance.arguments.kind == "scenario" and not may_belong_to_a_plan(self.workspace, instance)
        if instance.admitted or launch.passes_over or stands_alone:
            return passed
        if history := history_to_check(repository, launch):
            from loadplan.operations.runs.repeated_appends import refuse_repeated_appends

            with collecting(launch.reasons):
                refuse_repeated_appends(self._rules.reader, launch, self._workload, history)
        self._check_absent_loaders()
        if may_stage_for_others(self.workspace, launch):
            from loadplan.operations.runs.unread_stages import refuse_unread_stage

            with collecting(launch.reasons):
                refuse_unread_stage(self._rules.reader, launch, self._workload)
        return passed

    def _check_absent_loaders(self) -> None:
        launch, repository = self.launch, self.workspace.repository
        engine = launch.engine
        is_partial = is_part(launch.instance) or not all(engine.is_enabled(node.step) for node in engine.nodes)
        if not (is_partial or run_with_more_steps(repository, launch.instance, engine.tree)):
            return
        from loadplan.operations.runs.last_runs import LastRuns
        from loadplan.operations.runs.omitted_preparations import refuse_omitted_preparations
        from loadplan.operations.runs.removed_loaders import refuse_removed_loaders
        from loadplan.operations.runs.unloaded_rows import refuse_omitted_loaders

        runs = LastRuns(self._rules.reader, launch, self._workload)
        for plan, on in runs.plans():
            if is_part(launch.instance):
                with collecting(launch.reasons):
                    refuse_omitted_loaders(self._rules.reader, launch, plan, on, runs)
            with collecting(launch.reasons):
                refuse_removed_loaders(self._rules.reader, launch, self._workload, plan, on)
            if is_partial:
                with collecting(launch.reasons):
                    refuse_omitted_preparations(launch, plan, on, runs)


def needs_a_person(repository: Repository, run: Run, *, asks_receipts: bool = False) -> bool:
    """Whether a failed run may be restarted only by one: it was stopped or abandoned, or an outcome is unknown.

    With `asks_receipts`, not for a receipt that is yet to be read: whoever closed the run may have lacked a password.
    """
    if is_abandoned(repository, run.instance_id):
        return True
    unknown = {
        step.name for step in repository.steps(run) if step.is_loader and step.state.return_code == UNKNOWN_OUTCOME
    }
    if unknown and asks_receipts:
        sessions = repository.sessions(run.instance_id, run.number)
        unknown -= {each.step for each in sessions if each.checkpoint and not each.checkpoint.doubt}
    return bool(unknown) or (run.return_code == STOPPED and run.stopped_by != SCHEDULER)
