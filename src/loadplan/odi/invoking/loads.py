"""ODI's requests as our operations, for the scripts and the web service alike."""

from collections.abc import Callable, Iterator
from importlib.metadata import version

from msgspec.structs import asdict, replace

from loadplan.model.errors import InvalidError, LoadplanError, RefusedError, unknown
from loadplan.model.states import LIVE, StopKind
from loadplan.odi.invoking import messages as m
from loadplan.odi.manifest import LATEST
from loadplan.odi.names import Names
from loadplan.operations.reports import RunReport
from loadplan.operations.runs import control
from loadplan.operations.runs.detaching import start_detached
from loadplan.operations.runs.requests import NewRun, Restart
from loadplan.operations.workspace import MissingError, Workspace
from loadplan.repository.outlines import Outlines, Result

Answer = m.Part | str  # text says what there is to wait for


class Loads:
    """Every run is a process of its own. `key` makes a repeated start harmless."""

    def __init__(self, workspace: Callable[[], Workspace], key: str | None = None) -> None:
        self._workspace, self._key = workspace, key

    def answers(self, asked: m.Part) -> Iterator[Answer]:
        """The last is the response. The caller pauses between them, and so needs no thread while a load runs."""
        match asked:
            case m.StartPlan():
                yield _plan_started(self._start(self._new_plan(asked.request)))
            case m.RestartPlan():
                with self._workspace() as workspace:
                    _plan_run(workspace, number := asked.request.load_plan_instance_id, 0)
                level = _level(asked.request.log_level)
                yield _plan_started(self._start(Restart(instance=number, log_level=level, key=self._key)))
            case m.StopPlan():
                yield self._stop_plan(asked.request)
            case m.AskPlans():
                with self._workspace() as workspace:
                    runs = [
                        _plan_run(workspace, each.load_plan_instance_id, each.load_plan_run_number)
                        for each in asked.load_plans
                    ]
                yield m.PlanStatuses(statuses=runs)
            case m.StartScenario():
                yield from self._session_of(self._start(self._new_scenario(asked.request)), asked.request.synchronous)
            case m.RestartSession():
                yield from self._session_of(self._start(self._resumed(asked.request)), asked.request.synchronous)
            case m.AskSessions():
                with self._workspace() as workspace:
                    sessions = [_session_status(workspace, number) for number in asked.session_ids]
                yield m.SessionStatuses(statuses=sessions)
            case m.AskVersion():
                yield m.Version(version=f"loadplan {version('loadplan')}")

    def _start(self, request: NewRun | Restart) -> RunReport:
        with self._workspace() as workspace:
            where = workspace.folder, None, workspace.name, workspace.actor
        return start_detached(where, request, None)

    # Load plans

    def _new_plan(self, asked: m.PlanStart) -> NewRun:
        with self._workspace() as workspace:
            names, plans = _names(workspace), workspace.files.plan_files
        if (plan := names.plan(asked.load_plan_name.strip())) not in plans:
            raise MissingError(unknown("load plan", asked.load_plan_name, map(names.odi_plan, plans)))
        return self._new_run(names, plan, asked, asked.load_plan_startup_parameters)

    def _new_run(
        self, names: Names, target: str, asked: m.PlanStart | m.ScenarioStart, variables: list[m.Variable]
    ) -> NewRun:
        if not (code := asked.context.strip()):  # an unset variable in a script must not load the default database
            raise InvalidError(f"the context is empty. The project's own is {names.odi_context(None)}.")
        values: dict[str, str] = {}
        for each in variables:
            if values.setdefault(names.variable(each.name.strip()), each.value) != each.value:
                raise InvalidError(f"'{each.name}' is given twice. Keep one.")
        return NewRun(
            target=target,
            context=names.context(code),
            variables=values,
            keywords=[asked.keywords or ""],
            log_level=_level(asked.log_level),
            key=self._key,
        )

    def _stop_plan(self, asked: m.PlanStop) -> m.PlanStopped:
        if (level := asked.stop_level.strip().lower()) not in ("normal", "immediate"):
            raise InvalidError(unknown("stop level", asked.stop_level, ("NORMAL", "IMMEDIATE")))
        instance = asked.load_plan_instance_id
        with self._workspace() as workspace:
            run = _plan_run(workspace, instance, asked.load_plan_instance_run_count).load_plan_run_number
        self.stop(instance, "immediate" if level == "immediate" else "normal", run)
        return m.PlanStopped(info=m.StoppedRun(run=m.RunInformation(odi_load_plan_instance_id=instance, run_count=run)))

    def stop(self, instance: int, kind: StopKind, run: int | None = None) -> None:
        with self._workspace() as workspace:
            control.stop(workspace, instance, kind, run)

    # Scenarios

    def _new_scenario(self, asked: m.ScenarioStart) -> NewRun:
        name, wanted = asked.scenario_name.strip(), asked.scenario_version.strip()
        with self._workspace() as workspace:
            names, files = _names(workspace), workspace.files.scenarios.files
        if (scenario := names.scenario(name, wanted)) not in files:
            known = {theirs for theirs, _ in map(names.odi_scenario, files)}
            if versions := [v for each in known if each.lower() == name.lower() for v in names.manifest.versions(each)]:
                raise MissingError(f"{name} has no version '{wanted}'. Choose from: {', '.join([*versions, LATEST])}.")
            raise MissingError(unknown("scenario", name, known))
        # ODI's scenarios overlap, and ignore earlier failures. A delegated one that came back here would never end.
        is_imported, is_delegated = names.odi_scenario(scenario)[1] is not None, files[scenario].endswith(".py")
        return replace(
            self._new_run(names, files[scenario], asked, asked.variables),  # by its file, as a plan may have its name
            session_name=asked.session_name,
            ignores_unfinished=is_imported,
            may_overlap=is_imported and not is_delegated,
        )

    def _resumed(self, asked: m.SessionRestart) -> Restart:
        if not (instance := self.instance_of(asked.session_id)):
            raise RefusedError(f"session {asked.session_id} is a step of a load plan. Restart the plan.")
        if not asked.keep_variables:
            raise InvalidError("a restart keeps its variables' values. For others, start the scenario anew.")
        with self._workspace() as workspace:
            names = _names(workspace)
        values = {names.variable(each.name.strip()): each.value for each in asked.variables}
        return Restart(instance=instance, variables=values, failed_only=True, key=self._key)

    def _session_of(self, report: RunReport, until_its_end: bool) -> Iterator[Answer]:
        while True:
            with self._workspace() as workspace:
                run = workspace.run(workspace.instance(report.instance), report.run)
                sessions = workspace.repository.sessions(report.instance, report.run)
            has_ended = run.status not in LIVE
            if sessions and (has_ended or not until_its_end):
                yield m.SessionStarted(session=sessions[0].id)
                return
            if has_ended:
                raise LoadplanError(
                    f"instance {report.instance} ended before it had a session: {run.error or run.status}"
                )
            yield f"session {sessions[0].id}" if sessions else f"instance {report.instance}"

    def instance_of(self, session: int) -> int | None:
        """None unless its scenario was started by itself."""
        with self._workspace() as workspace:
            return _session(workspace, session)[0]


def _plan_run(workspace: Workspace, instance: int, number: int) -> m.PlanStatus:
    if not (found := _outlines(workspace).run(instance, number)):
        workspace.run(workspace.instance(instance), number or None)  # which says what is missing
        raise MissingError(f"instance {instance} is not a load plan's.")
    return m.PlanStatus(load_plan_instance_id=instance, load_plan_run_number=found[0], **asdict(found[1]))


def _session(workspace: Workspace, number: int) -> tuple[int | None, Result]:
    if not (found := _outlines(workspace).session(number)):
        raise MissingError(f"there is no session {number}.")
    return found


def _session_status(workspace: Workspace, number: int) -> m.SessionStatus:
    return m.SessionStatus(session_id=number, **asdict(_session(workspace, number)[1]))


def _names(workspace: Workspace) -> Names:
    """Of the code that a new run would take."""
    workspace.need_project()
    workspace.choose_code(None)
    return Names.of(workspace.files.folder)


def _outlines(workspace: Workspace) -> Outlines:
    return Outlines(workspace.repository.store, workspace.project)


def _level(level: int | None) -> int | None:
    if level is not None and not 0 <= level <= 6:
        raise InvalidError("a log level is from 0 to 6.")
    return None if level is None else min(max(level, 1), 5)


def _plan_started(report: RunReport) -> m.PlanStarted:
    run = m.RunInformation(odi_load_plan_instance_id=report.instance, run_count=report.run)
    return m.PlanStarted(info=m.StartedRun(run=run))


def pauses(longest: float) -> Iterator[float]:
    """Between looks at a load: short at first, so that a short load is answered soon."""
    pause = 0.01
    while True:
        yield min(pause, longest)
        pause = min(pause * 1.3, longest)
