"""--force and --fresh pass over all refusals at once, so one that offers them has to show the others too."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from copy import copy

from msgspec.structs import replace

from loadplan.model.errors import InvalidError, RefusedError, collecting
from loadplan.operations.runs.admission import Admission, UnfinishedError
from loadplan.operations.runs.commands import ALSO, choices, parts_of, restart_again, run_command
from loadplan.operations.runs.keeping import run_values
from loadplan.operations.runs.requests import NewRun, Restart
from loadplan.operations.runs.run_marks import check_open_work
from loadplan.operations.runs.starting import prepare_new
from loadplan.operations.workspace import Workspace


@contextmanager
def showing_all_reasons(workspace: Workspace, request: NewRun | Restart) -> Iterator[None]:
    try:
        yield
    except RefusedError as first:
        is_new = isinstance(request, NewRun)
        flag = "--fresh" if is_new else "--force"
        if flag in str(first) and not (isinstance(first, UnfinishedError) and first.resumable):
            found, command = all_reasons(workspace, replace(request, fire=False, backfill=None))
            # A refusal of a new run that does not offer --fresh stops it with that option too.
            texts = [str(each) for each in (first, *found) if flag in str(each) or not is_new]
            if len(set(texts)) > 1:
                first.args = (merged(texts, f"{command} {flag}"),)
        raise


def all_reasons(workspace: Workspace, request: NewRun | Restart) -> tuple[list[RefusedError], str]:
    """Runs every check, and changes nothing. Returns the refusals, and the command that asks for the request."""
    from loadplan.operations.runs.restarting import prepare_restart

    workspace, reasons, command = copy(workspace), list[RefusedError](), ""  # a restart chooses its own code
    try:
        if isinstance(request, Restart):
            command = restart_again(workspace.instance(request.instance), request)
            launch = prepare_restart(workspace, request, reasons)
        else:
            launch = prepare_new(workspace, request)
            command, launch.reasons = run_command(launch.instance), reasons
        with collecting(reasons):
            check_open_work(workspace, launch, starts=True)
        Admission(workspace, launch).check_earlier_work()
        if values := run_values(workspace, launch):
            values.look_ahead()
    except (RefusedError, InvalidError) as error:
        reasons.append(error if isinstance(error, RefusedError) else RefusedError(str(error)))
    return reasons, command


def merged(refusals: list[str], forced: str) -> str:
    """All causes, then all commands. The `forced` one comes last, and only if each refusal offers it."""
    flag = forced.rpartition(" ")[2]
    is_offered = all(f"{forced} " in text or f"add {flag}" in text.partition(ALSO)[0] for text in refusals)
    causes, effects = dict[str, None](), dict[str, dict[str, None]]()
    for cause, lines in map(parts_of, refusals):
        cause = cause if is_offered else re.sub(rf"(?<=\.)\s[^.]*add {flag}\.", "", cause)
        causes |= dict.fromkeys(cause.split(ALSO))
        for command, effect in lines:
            effects.setdefault(command, {})[effect] = None
    conditions = effects.pop(forced, {})
    effects |= {forced: conditions} if is_offered and conditions else {}
    caution = f" ({flag} passes over all of the above)" if len(causes) > 1 else ""
    lines = [(each, _joined(texts) + (caution if each == forced else "")) for each, texts in effects.items()]
    problem = ALSO.join(_without_repeats(causes))
    return choices(problem, lines) if lines else problem


def _without_repeats(causes: Iterable[str]) -> Iterator[str]:
    """Leaves out what an earlier cause has said."""
    said = ""
    for cause in causes:
        if rest := " ".join(each for each in re.split(r"(?<=\.) ", cause) if each not in said):
            yield rest
        said += f" {cause}"


def _joined(effects: Collection[str]) -> str:
    return "; ".join(each for each in effects if not any(other.startswith(f"{each},") for other in effects))
