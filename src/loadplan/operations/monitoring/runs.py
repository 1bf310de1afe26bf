"""One run, for its page."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, NamedTuple

from msgspec import to_builtins

from loadplan.model.errors import InvalidError, unknown
from loadplan.model.secrets import MASK
from loadplan.model.states import LIVE
from loadplan.model.tree import Step, Tree
from loadplan.model.variables import BUILT_IN
from loadplan.operations.heads import folder_of
from loadplan.operations.history.status import run_summary, why_waiting
from loadplan.operations.monitoring.board import Board, board_of
from loadplan.operations.monitoring.forms import variable_report
from loadplan.operations.monitoring.lists import summary_of
from loadplan.operations.monitoring.outlook import forecast
from loadplan.operations.monitoring.overview import failure_of
from loadplan.operations.monitoring.reports import (
    Dependencies,
    Edge,
    MarkReport,
    PlanSettings,
    RunDetail,
    RunSteps,
    StepDetail,
    StepRow,
)
from loadplan.operations.reports import moment
from loadplan.operations.workspace import InstanceRef, Workspace
from loadplan.repository.fires import Fires
from loadplan.repository.monitoring import Monitor
from loadplan.repository.records import Instance, Run
from loadplan.repository.searching import Search

MOST_SESSIONS = 100  # of one step


class _Watched(NamedTuple):
    instance: Instance
    run: Run
    runs: list[Run]
    epoch: str  # changes when steps may have changed other than by the run's own, numbered writes
    board: Board


@contextmanager
def _watching(workspace: Workspace, ref: InstanceRef, number: int | None) -> Iterator[_Watched]:
    repository = workspace.repository
    with repository.transaction("read"):
        instance = workspace.instance(ref)
        run, runs = workspace.run(instance, number), Monitor(repository.store).runs_of(instance.id)
        # Recovery writes to a run that has lost its owner, and a restart settles what was in doubt.
        epoch = _digest(run.owner, instance.tree, run.disowned and run.end, len(runs))
        with (board := board_of(epoch)).lock:
            board.update(repository, instance, run)
            yield _Watched(instance, run, runs, epoch, board)


def _digest(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:16]


def detail(workspace: Workspace, ref: InstanceRef, number: int | None) -> RunDetail:
    with _watching(workspace, ref, number) as (instance, run, runs, _, board):
        tree, arguments, failure = board.tree, instance.arguments, failure_of(workspace.repository, run)
    variables = [
        variable_report(name, variable, "" if variable.secret else instance.values.get(name))
        for name, variable in tree.variables().items()
        if name not in BUILT_IN
    ]
    fire = Fires(workspace.repository.store, instance.project).of_instance(instance.id)
    return RunDetail(
        run=run_summary(instance.plan, instance.context, run),
        runs=[run_summary(instance.plan, instance.context, each) for each in runs],
        project=instance.project,
        global_id=instance.global_id,
        load_timestamp=instance.load_timestamp,
        load_date=instance.load_date,
        log_level=run.log_level,
        slots=run.slots,
        stopped_by=run.stopped_by,
        scheduled_for=moment(fire.at) if fire else None,
        deadline=moment(fire.deadline) if fire else None,
        select=list(arguments.select),
        exclude=list(arguments.exclude),
        settings=_settings(tree),
        variables=variables,
        given=[*arguments.variables, *arguments.secrets],
        failure=failure,
        abandoned_by=instance.abandoned_by,
    )


def _settings(tree: Tree) -> PlanSettings:
    own = {"folder": folder_of(tree.plan), "keywords": list(tree.root.keywords), "locks": list(tree.locks)}
    fields: dict[str, Any] = {
        key: own[key] if key in own else getattr(tree, key) for key in PlanSettings.__struct_fields__
    }
    return PlanSettings(**fields)


def steps(workspace: Workspace, ref: InstanceRef, number: int | None, since: str | None) -> RunSteps:
    """A cursor that is not understood is as good as none."""
    with _watching(workspace, ref, number) as (instance, run, runs, epoch, board):
        marks = workspace.repository.marks(instance)
        cursor = f"{epoch}.{_digest(run.stop, len(marks))}.{run.last_write}"
        write = (since or "").rpartition(".")[2]
        whole = not (since and since.startswith(epoch) and write.isdecimal() and len(write) < 19)
        rows = list(board.rows) if whole else [] if since == cursor else board.since(int(write))
        loaders = dict(+board.loaders)
    ahead = forecast(workspace, run)
    return RunSteps(
        cursor=cursor,
        changed=since != cursor,
        whole=whole,
        run=run_summary(instance.plan, instance.context, run),
        latest_run=len(runs),
        loaders=loaders,
        expected_end=ahead.expected_end,
        overdue=ahead.overdue,
        marks=[MarkReport(step, mark.by, datetime.fromtimestamp(mark.at, UTC)) for step, mark in marks.items()],
        columns=list(StepRow.__struct_fields__),
        steps=rows,
    )


def step_detail(workspace: Workspace, ref: InstanceRef, number: int | None, name: str) -> StepDetail:
    store = workspace.repository.store
    with _watching(workspace, ref, number) as (instance, run, _, _, board):
        if name not in board.ids:
            raise InvalidError(unknown("step", name, (row.name for row in board.rows)))
        row, step = board.rows[board.ids[name]], board.steps[board.ids[name]]
        reason = row.reason
        if run.status == "running" and row.parent is not None and row.status == "waiting" and not row.attempts:
            siblings = map(board.rows.__getitem__, board.children[row.parent])
            first = next(each.name for each in siblings if each.status in LIVE)
            unmet = [need.step for need in step.needs if board.rows[_sibling(board, row, need.step)].status in LIVE]
            reason = why_waiting(row, board.rows[row.parent], first, unmet)
        properties = _properties(step, board.tree)
    state = Monitor(store).state(run, row.id)  # only now, as the board may be ahead of that transaction
    sessions = Search(store).attempts(instance.project, instance.id, name, row.id, MOST_SESSIONS)
    switch = workspace.repository.switches(instance.project, instance.plan).get(name)
    return StepDetail(
        id=row.id,
        name=name,
        kind=row.kind,
        status=row.status,
        reason=reason,
        place=str(step.place),
        enabled=switch.enabled if switch else step.enabled,
        properties=properties,
        values={key: value for key, value in (state.values or {}).items() if key not in BUILT_IN},
        committed_statements=state.committed_statements,
        sessions=list(map(summary_of, sessions)),
    )


def _properties(step: Step, tree: Tree) -> dict[str, Any]:
    """Under the keys that a plan's file has for them."""
    scope, leaf, many = tree.scopes[step.scope], step.is_leaf, step.kind in ("parallel", "graph")
    plain = "scenario", "version", "enabled", "restart", "timeout", "exception", "priority", "connection", "agent"
    properties = {key: getattr(step, key) for key in (*plain, "layer", "reads", "writes", "max_parallel")} | {
        step.kind if leaf else "case": step.code if leaf else step.variable,
        "when": step.condition and str(step.condition),
        "context": scope.context,
        "retry": {"attempts": step.attempts, "delay": step.delay} if step.attempts > 1 else None,
        "on_error": "ignore" if step.ignore_error else "raise",
        "only_if": "clean" if step.only_if_clean else None,
        "set": {name: MASK if scope.variables[name].secret else value for name, value in step.set} or None,
        "refresh": step.refresh or None,
        "keywords": step.keywords or None,
        "needs": {need.step: need.why for need in step.needs} or None,
        "max_errors": step.max_errors if many else None,
        "transaction": step.transaction if leaf else None,
    }
    if wait := step.wait:
        properties["wait"] = {
            "file" if wait.is_file else "sql": step.code,
            "every": wait.every,
            "stable_for": wait.stable_for,
        }
    return {key: to_builtins(value) for key, value in properties.items() if value is not None}


def _sibling(board: Board, row: StepRow, name: str) -> int:
    """By its frozen name: the steps of a handler get others when it is invoked again."""
    if not row.in_handler:
        return board.ids[name]
    return next(each for each in board.children[row.parent] if board.steps[each].name == name)


def dependencies(workspace: Workspace, ref: InstanceRef, number: int | None) -> Dependencies:
    with _watching(workspace, ref, number) as (_, _, _, _, board):
        edges = [
            Edge(_sibling(board, row, need.step), row.id, need.why, need.blocks)
            for row, step in zip(board.rows, board.steps, strict=True)
            for need in step.needs
        ]
        return Dependencies([row.id for row in board.rows if row.kind == "graph"], edges)
