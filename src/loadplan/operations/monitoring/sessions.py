"""One session, in pieces small enough to ask for again and again."""

from loadplan.model.states import Task
from loadplan.operations.arguments import within
from loadplan.operations.history.logs import task_report
from loadplan.operations.monitoring.lists import MAX_PAGE, summary_of
from loadplan.operations.monitoring.reports import SessionDetail, SessionOutput, SessionText, TaskPage
from loadplan.operations.workspace import MissingError, Workspace
from loadplan.repository.monitoring import Monitor
from loadplan.repository.repository import Repository
from loadplan.repository.searching import PlanSession, Search

CODE_CHARACTERS = 1_000_000  # in one answer
LAST_LINES, LAST_CHARACTERS = 30, 4000  # of a failed session's output


def detail(workspace: Workspace, number: int) -> SessionDetail:
    found, repository = _find(workspace, number), workspace.repository
    task = None if found.session.error is None else failed_task(repository, number)
    count = Monitor(repository.store).count_tasks(number)
    printed = repository.output(number) if found.session.error is not None and not task else ""
    last = "\n".join(printed[-LAST_CHARACTERS:].rstrip().split("\n")[-LAST_LINES:]) or None
    return SessionDetail(summary_of(found), found.session.logged, count, task_report(task) if task else None, last)


def failed_task(repository: Repository, session: int) -> Task | None:
    number = Monitor(repository.store).last_failed_task(session)
    return None if number is None else next(iter(repository.tasks(session, number - 1, 1)), None)


def tasks(workspace: Workspace, number: int, after: int, limit: int) -> TaskPage:
    _find(workspace, number)
    found = workspace.repository.tasks(number, within("after", after, 0), within("limit", limit, 1, MAX_PAGE) + 1)
    return TaskPage(list(map(task_report, found[:limit])), found[limit - 1].number if len(found) > limit else None)


def code(workspace: Workspace, number: int, offset: int) -> SessionText:
    whole = workspace.repository.text(_find(workspace, number).session.code)
    end = min(within("offset", offset, 0) + CODE_CHARACTERS, len(whole))
    return SessionText(whole[offset:end], end, end == len(whole))


def output(workspace: Workspace, number: int, offset: int) -> SessionOutput:
    has_ended = _find(workspace, number).session.end is not None  # first, so that no last words are missed
    whole = workspace.repository.output(number)
    return SessionOutput(whole[within("offset", offset, 0) :], len(whole), has_ended)


def _find(workspace: Workspace, number: int) -> PlanSession:
    found = 0 < number < 2**63 and Search(workspace.repository.store).session(workspace.project, number)
    if not found or workspace.context not in (None, found.context):
        raise MissingError(f"there is no session {number} here. It may have been purged.")
    return found
