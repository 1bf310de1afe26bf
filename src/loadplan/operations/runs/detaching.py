"""Runs in a process of its own, which outlives the caller."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO

from loadplan.model.errors import LoadplanError
from loadplan.model.parent_runs import PARENT_RUNS
from loadplan.operations.backfills.hooks import continue_backfills
from loadplan.operations.reports import Event, Notice, RunReport
from loadplan.operations.runs.events import Listener
from loadplan.operations.runs.requests import NewRun, Restart
from loadplan.operations.runs.running import start
from loadplan.operations.workspace import Whereabouts, Workspace
from loadplan.scenarios.processes import MARK, python_command


def start_detached(
    where: Whereabouts,
    request: NewRun | Restart | Callable[[Listener], None],
    listener: Listener | None,
    *,
    is_child: bool = False,
) -> RunReport:
    """Returns once the run is registered. The request goes through a pipe, where no `ps` shows its secrets.

    A function is called there with a listener, and the first run that it announces is the one returned.
    If a step calls this, the new run is part of that step's run only with `is_child`.
    """
    dropped = {MARK} if is_child else {MARK, PARENT_RUNS}
    environment = {name: value for name, value in os.environ.items() if name not in dropped}
    pipe = subprocess.PIPE
    with subprocess.Popen(
        python_command(__name__), stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment
    ) as child:
        replies = BytesIO(child.communicate(pickle.dumps((where, request)))[0])
    try:
        while isinstance(reply := pickle.load(replies), Notice):
            if listener:
                listener(reply)
    except EOFError:
        raise LoadplanError("the background process ended before the run began. Try it without --detach.") from None
    if not isinstance(reply, RunReport):
        raise reply
    return reply


def serve() -> None:
    where, request = pickle.load(sys.stdin.buffer)
    if os.fork():  # so that the caller has no child to wait for
        return
    os.setsid()
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def reply(event: Event | LoadplanError) -> None:
        if not replies.closed:
            with suppress(BrokenPipeError):  # the caller's death must not stop the run
                try:
                    pickle.dump(event, replies)
                finally:
                    if not isinstance(event, Notice):
                        replies.close()

    try:
        if callable(request):
            request(reply)
        else:
            with Workspace(*where) as workspace:
                reply(ended := start(workspace, request, reply))
                continue_backfills(workspace, ended, request.variables, None)
    except LoadplanError as error:
        reply(error)
