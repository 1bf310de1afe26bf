"""Reads runs and their steps."""

import shlex
import time
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from loadplan.model.errors import InvalidError, some, unknown
from loadplan.model.secrets import MASK
from loadplan.model.states import LIVE
from loadplan.model.tree import Tree
from loadplan.model.values import Values, parse
from loadplan.model.variables import BUILT_IN, Variables
from loadplan.operations.backfills.status import backfills_of, summary_beside
from loadplan.operations.monitoring.reports import StepRow
from loadplan.operations.reports import Counted, RunReport, RunSummary, StepReport, moment
from loadplan.operations.workspace import InstanceRef, Workspace
from loadplan.repository.records import Instance, Run, StepRecord
from loadplan.repository.unfinished import unfinished_runs

if TYPE_CHECKING:
    from loadplan.engine.restart import Mode


def status(workspace: Workspace, ref: InstanceRef, number: int | None = None) -> RunReport:
    instance, repository = workspace.instance(ref), workspace.repository
    with repository.transaction("read"):
        run = workspace.run(instance, number)
        records = repository.steps(run)
        report = run_report(workspace, instance, run, repository.tree(instance), records)
    if run.status == "running":
        from loadplan.operations.history.forecast import Replay

        report.expected_end = moment(Replay(repository, instance, run).expected_end(records, time.time()))
        _explain_waiting({step.name: step for step in report.steps})
    return report


def runs(workspace: Workspace, plan: str | None, keyword: str | None, limit: int) -> list[RunSummary]:
    from loadplan.repository.searching import Filter, Search

    wanted = Filter(workspace.project, plan=plan, context=workspace.context, keyword=keyword)
    found = Search(workspace.repository.store).runs(wanted, None, limit)
    if (
        plan
        and not found
        and plan not in (plans := workspace.files.plan_files)
        and plan not in workspace.files.scenarios.files
    ):
        raise InvalidError(unknown("plan", plan, {*workspace.repository.plans(workspace.project), *plans}))
    return [run_summary(*each) for each in found]


def run_summary(plan: str, context: str | None, run: Run) -> RunSummary:
    return RunSummary(**_summary(plan, context, run))


def _summary(plan: str, context: str | None, run: Run) -> dict[str, Any]:
    fields = {
        key: getattr(run, key)
        for key in ("status", "return_code", "error", "reason", "stop", "started_by", "agent", "version")
    }
    times = {"start": moment(run.start), "end": moment(run.end)}
    fields["db"] = run.db or None
    return {"instance": run.instance_id, "run": run.number, "plan": plan, "context": context, **fields, **times}


def run_report(workspace: Workspace, instance: Instance, run: Run, tree: Tree, records: list[StepRecord]) -> RunReport:
    needs = {step.name: [need.step for need in step.needs] for step in tree.steps() if step.needs}
    steps = {record.name: step_report(record, needs.get(record.name, [])) for record in records}
    for step in reversed(steps.values()):
        if step.parent and step.kind != "exception" and (step.rows is not None or step.inserts is not None):
            _add_counts(steps[step.parent], step)
    marks = workspace.repository.marks(instance)
    for name, mark in workspace.repository.marked_steps(run).items():
        if name in steps:
            steps[name].marked_done_by, steps[name].marked_done_at = mark.by, moment(mark.at)
            if steps[name].status == "done_previously" and not steps[name].error:
                steps[name].return_code = None
    is_latest = run.status == "error" and workspace.repository.latest_run(instance).id == run.id
    return RunReport(
        **_summary(instance.plan, instance.context, run),
        global_id=instance.global_id,
        project=instance.project,
        load_timestamp=instance.load_timestamp,
        load_date=instance.load_date,
        log_level=run.log_level,
        failed_or_blocked=sum(record.state.status in ("error", "blocked") and record.is_loader for record in records),
        variables=shown_values(instance.values, tree.variables()),
        steps=list(steps.values()),
        backfill=summary_beside(backfills_of(workspace), instance),
        restart_command=restart_command(instance, tree, records, marks)
        if is_latest and not instance.abandoned_by
        else None,
        abandoned_by=instance.abandoned_by,
        abandoned_at=moment(instance.abandoned_at),
        unfinished_dates=dict(sorted(_unfinished_dates(workspace, instance, run))),
    )


def _unfinished_dates(workspace: Workspace, own: Instance, own_run: Run) -> Iterator[tuple[str, str]]:
    """A run for another date may go ahead of a failed one, and must not hide it."""
    repository = workspace.repository
    for plan, context, run in unfinished_runs(repository, own.project):
        is_earlier = (plan, context, run.db) == (own.plan, own.context, own_run.db) and run.instance_id < own.id
        if is_earlier and (other := repository.instance(run.instance_id)) and other.day and other.day != own.day:
            marks = repository.marks(other)
            yield other.day, restart_command(other, repository.tree(other), repository.steps(run), marks)


def step_report(record: StepRecord, needs: list[str]) -> StepReport:
    state, counts = record.state, record.state.counts
    return StepReport(
        record.name,
        record.kind,
        record.parent,
        state.status,
        state.reason,
        needs,
        record.in_handler,
        state.attempt,
        state.session_id,
        state.return_code,
        state.error,
        state.committed_statements,
        {name: value for name, value in state.values.items() if name not in BUILT_IN} if state.values else {},
        start=moment(state.start),
        end=moment(state.end),
        rows=counts.rows,
        inserts=counts.inserts,
        updates=counts.updates,
        deletes=counts.deletes,
        errors=counts.errors,
    )


def shown_values(values: Values, variables: Variables) -> dict[str, Any]:
    """Typed, and with secrets masked."""
    declared = ((name, variable) for name, variable in variables.items() if name not in BUILT_IN)
    return {name: MASK if variable.secret else parse(values.get(name), variable.type) for name, variable in declared}


def _add_counts(total: Counted, part: Counted) -> None:
    for key in Counted.__struct_fields__:
        if (count := getattr(part, key)) is not None:
            setattr(total, key, (getattr(total, key) or 0) + count)


def why_waiting(step: StepReport | StepRow, parent: StepReport | StepRow, first: str, unmet: list[str]) -> str:
    """It follows from the tree, so it is not stored. `first` is the parent's first child that has not ended."""
    if parent.status != "running":
        return f"waits for {parent.name} to start"
    if parent.kind not in ("parallel", "graph") and first != step.name:
        return f"waits for {first}"
    return f"waits for {some(unmet) or f'a place under the max_parallel of {parent.name}'}"


def _explain_waiting(steps: dict[str, StepReport]) -> None:
    first: dict[str | None, str] = {}
    for step in steps.values():
        if step.status in LIVE:
            first.setdefault(step.parent, step.name)
        if step.parent and step.status == "waiting" and not step.attempts:
            unmet = [need for need in step.needs if steps[need].status in LIVE]
            step.reason = why_waiting(step, steps[step.parent], first[step.parent], unmet)


def restart_command(instance: Instance, tree: Tree, records: list[StepRecord], marked: Collection[str]) -> str:
    """What to type next: a restart, unless that would end where this run did."""
    from loadplan.engine.engine import NOT_CLEAN, Engine, Setup
    from loadplan.engine.restart import Resumption

    def resume(mode: "Mode") -> tuple[Engine, Resumption]:
        engine, resumption = Engine(tree, Setup({})), Resumption(mode, "", dict.fromkeys(marked, ""))
        engine.resume({record.name: replace(record.state) for record in records}, resumption)
        return engine, resumption

    def is_clean_after(mode: "Mode", name: str) -> bool:
        engine, _ = resume(mode)
        return not engine.absorbed_outside(next(node for node in engine.nodes if node.name == name))

    words, failed = [f"loadplan restart {instance.id}"], _causes(records, marked)
    if any(record.state.progress for record in records) and resume("default")[1].undecided:
        words.append("--failed-only")
    elif failed and all((record.state.error or "").startswith(NOT_CLEAN) for record in failed):
        name = failed[0].name
        if not is_clean_after("default", name):
            if not is_clean_after("failed_only", name):
                return f"loadplan mark-done {instance.id} {shlex.quote(name)}"
            words.append("--failed-only")
    words += [f"--var {name}=..." for name in instance.arguments.secrets]
    return " ".join([*words, "--db URL"] if instance.arguments.db_has_password else words)


def _causes(records: list[StepRecord], marked: Collection[str]) -> list[StepRecord]:
    """The steps where the failures that ended the run began, less those marked done since."""
    failed: dict[str | None, StepRecord] = {}
    for record in records:
        if record.state.status == "error" and not record.in_handler and (not record.parent or record.parent in failed):
            failed[record.name] = record
    passing_on = {record.parent for record in failed.values()}
    settled: set[str | None] = set(marked)
    for record in failed.values():
        if record.parent in settled:
            settled.add(record.name)
    return [record for name, record in failed.items() if name not in passing_on and name not in settled]
