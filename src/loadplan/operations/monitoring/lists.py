"""Lists of runs, sessions and loaders."""

from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import get_args

from msgspec.structs import replace

from loadplan.model.states import RunStatus
from loadplan.operations.arguments import Moment, numbers_in, one_of, seconds_of, within
from loadplan.operations.history.logs import session_summary
from loadplan.operations.history.status import run_summary
from loadplan.operations.monitoring.reports import FilterValues, LastLoad, Loader, RunPage, SessionPage
from loadplan.operations.reports import SessionSummary
from loadplan.operations.workspace import Workspace
from loadplan.repository.monitoring import Monitor
from loadplan.repository.searching import Filter, PlanSession, Search

MAX_PAGE, MAX_LOADERS = 1000, 100_000
RUN_STATUSES = get_args(RunStatus)
SESSION_STATUSES = ("running", "done", "error")
RESULTS = ("Success", "Failure", "Disabled", "Running", "Not run")


def filter_of(
    workspace: Workspace,
    plan: str | None,
    folder: str | None,
    context: str | None,
    status: str | None,
    agent: str | None = None,
    keyword: str | None = None,
    since: Moment = None,
    until: Moment = None,
) -> Filter:
    times = seconds_of("since", since), seconds_of("until", until, whole_day=True)
    folder, keyword = folder and folder.strip("/"), keyword and keyword.strip()
    return Filter(workspace.project, plan, folder, context or workspace.context, status, agent, keyword, *times)


def executions(workspace: Workspace, wanted: Filter, after: str | None, limit: int) -> RunPage:
    wanted = replace(wanted, status=one_of("status", wanted.status, RUN_STATUSES))
    before = numbers_in(after, 1)[0] if after else None
    found = Search(workspace.repository.store).runs(wanted, before, within("limit", limit, 1, MAX_PAGE) + 1)
    following = str(found[limit - 1].run.id) if len(found) > limit else None
    return RunPage([run_summary(*each) for each in found[:limit]], following)


def sessions(workspace: Workspace, wanted: Filter, after: str | None, limit: int) -> SessionPage:
    wanted = replace(wanted, status=one_of("status", wanted.status, SESSION_STATUSES))
    before = numbers_in(after, 2) if after else None
    with workspace.repository.transaction("read"):
        found = Search(workspace.repository.store).sessions(
            wanted, (before[0], before[1]) if before else None, within("limit", limit, 1, MAX_PAGE) + 1
        )
    following = f"{found[limit - 1].run_id}.{found[limit - 1].session.id}" if len(found) > limit else None
    return SessionPage(list(map(summary_of, found[:limit])), following)


def summary_of(found: PlanSession) -> SessionSummary:
    return session_summary(found.instance, found.plan, found.context, found.session)


def filter_values(workspace: Workspace) -> FilterValues:
    project, store = workspace.project, workspace.repository.store
    monitor, search = Monitor(store), Search(store)
    loaded = monitor.loaded(project)
    plans = {*workspace.files.plan_files, *(plan for plan, _ in loaded)}
    keywords = {word.lower() for each in search.values(project, "keywords") for word in each.split(",")}
    return FilterValues(
        sorted(plans),
        sorted({str(folder) for plan in plans for folder in PurePosixPath(plan).parents} - {"."}),
        sorted({*workspace.files.spec.contexts, *(context for _, context in loaded if context)}),
        sorted({*monitor.agents(project), *search.values(project, "agent")}),
        sorted(keywords),
        list(RUN_STATUSES),
        list(SESSION_STATUSES),
        list(RESULTS),
    )


def last_load(workspace: Workspace, wanted: Filter, search: str | None, offset: int, limit: int) -> LastLoad:
    wanted = replace(wanted, status=one_of("result", wanted.status, RESULTS))
    page = within("offset", offset, 0), within("limit", limit, 1, MAX_LOADERS) + 1
    with workspace.repository.transaction("read"):
        totals, rows = Search(workspace.repository.store).last_load(wanted, search and search.strip(), *page)
    loaders = [Loader(*row) for row in rows[:limit]]
    for loader in loaders:
        loader.start_time, loader.end_time = _in_utc(loader.start_time), _in_utc(loader.end_time)
    following = offset + limit if len(rows) > limit else None
    return LastLoad({result: totals.get(result, 0) for result in RESULTS}, loaders, following)


def _in_utc(time: datetime | str | None) -> datetime | None:
    """SQLite's views give text."""
    return datetime.fromisoformat(f"{time}Z") if isinstance(time, str) else time and time.astimezone(UTC)
