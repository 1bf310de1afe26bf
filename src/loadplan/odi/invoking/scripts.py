"""startloadplan.sh, restartloadplan.sh, stoploadplan.sh and startscen.sh."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from loadplan.model.errors import InvalidError, LoadplanError, RefusedError
from loadplan.model.project import PROJECT_FILE, find_project
from loadplan.model.states import StopKind
from loadplan.odi.invoking import messages as m
from loadplan.odi.invoking.arguments import Arguments, Syntax
from loadplan.odi.invoking.loads import Loads, pauses
from loadplan.operations.runs.signals import collecting_stops
from loadplan.operations.workspace import Workspace

if TYPE_CHECKING:
    from loadplan.odi.invoking.client import Remote

P = TypeVar("P", bound=m.Part)
_WAITING = {"SYNC": "no|yes", "POLLINT": "MILLISECONDS"}
_SYNTAX = {
    "startloadplan": Syntax(("PLAN", "CONTEXT"), "LOG_LEVEL", {"KEYWORDS": "A,B"} | _WAITING, True),
    "restartloadplan": Syntax(("INSTANCE_ID",), "LOG_LEVEL", _WAITING),
    "stoploadplan": Syntax(("INSTANCE_ID",), "RUN_COUNT", {"STOP_LEVEL": "normal|immediate"}),
    "startscen": Syntax(
        ("SCENARIO", "VERSION", "CONTEXT"),
        "LOG_LEVEL",
        {"ASYNC": "no|yes", "SESSION_NAME": "NAME", "KEYWORDS": "A,B"},
        True,
    ),
}


def run_script(name: str, words: Sequence[str], say: Callable[[str], None]) -> None:
    """Raises LoadplanError, also if a load that it waited for has failed."""
    if {"-h", "-help", "--help"} & {word.lower() for word in words}:
        say(_SYNTAX[name].usage(f"{name}.sh"))
    else:
        getattr(_Script(Arguments(f"{name}.sh", _SYNTAX[name], words), say), name)()


class _Script:
    def __init__(self, given: Arguments, say: Callable[[str], None]) -> None:
        self.given, self.say, self.loads = given, say, _loads(given.get("AGENT_URL"))
        self.waits, self.longest_pause = given.is_yes("SYNC"), max(given.number("POLLINT", 1000), 10) / 1000
        self._stops: list[StopKind] = []

    def startloadplan(self) -> None:
        start = m.PlanStart(
            load_plan_name=self.given["PLAN"],
            context=self.given["CONTEXT"],
            keywords=self.given.get("KEYWORDS"),
            load_plan_startup_parameters=self.given.variables,
            log_level=self.given.log_level(),
        )
        self._run_plan(m.StartPlan(request=start))

    def restartloadplan(self) -> None:
        restart = m.PlanRestart(
            load_plan_instance_id=self.given.number("INSTANCE_ID"), log_level=self.given.log_level()
        )
        self._run_plan(m.RestartPlan(request=restart))

    def stoploadplan(self) -> None:
        stop = m.PlanStop(
            load_plan_instance_id=self.given.number("INSTANCE_ID"),
            load_plan_instance_run_count=self.given.number("RUN_COUNT"),
            stop_level=self.given.get("STOP_LEVEL") or "normal",
        )
        self.say(f"{_title(self._ask(m.StopPlan(request=stop), m.PlanStopped).info.run)} is stopping")

    def startscen(self) -> None:
        self.waits = not self.given.is_yes("ASYNC")
        start = m.ScenarioStart(
            scenario_name=self.given["SCENARIO"],
            scenario_version=self.given["VERSION"],
            context=self.given["CONTEXT"],
            synchronous=False,  # polls outlive a restart of the server, which one long request would not
            session_name=self.given.get("SESSION_NAME") or None,
            keywords=self.given.get("KEYWORDS"),
            variables=self.given.variables,
            log_level=self.given.log_level(),
        )
        with self._minding_signals():
            session = self._ask(m.StartScenario(request=start), m.SessionStarted).session
            instance = self.loads.instance_of(session) if isinstance(self.loads, Loads) else None
            self._follow(f"Session : {session}", instance, m.AskSessions(session_ids=[session]), m.SessionStatuses)

    def _run_plan(self, asked: m.Part) -> None:
        with self._minding_signals():
            run = self._ask(asked, m.PlanStarted).info.run
            own = m.PlanRun(load_plan_instance_id=run.odi_load_plan_instance_id, load_plan_run_number=run.run_count)
            self._follow(_title(run), own.load_plan_instance_id, m.AskPlans(load_plans=[own]), m.PlanStatuses)

    def _minding_signals(self) -> AbstractContextManager[None]:
        """As in ODI, a load on this machine ends with the script that waits for it, and one on a server does not."""
        return collecting_stops(self._stops) if self.waits and isinstance(self.loads, Loads) else nullcontext()

    def _follow(
        self, title: str, instance: int | None, asked: m.Part, kind: type[m.PlanStatuses] | type[m.SessionStatuses]
    ) -> None:
        self.say(f"{title} is running")
        if not self.waits:
            return
        waits = pauses(self.longest_pause)
        while (found := self._ask(asked, kind).statuses[0]).status not in ("D", "M", "E"):
            pause = time.monotonic() + next(waits)
            while not self._stops and (left := pause - time.monotonic()) > 0:
                time.sleep(min(left, 0.1))
            while self._stops and instance and isinstance(self.loads, Loads):
                with suppress(RefusedError):  # it has just ended
                    self.loads.stop(instance, self._stops.pop(0))
        self.say(f"{title} finished with return code : {found.return_code}")
        if found.status == "E":
            raise LoadplanError(found.message or "it failed.")

    def _ask(self, asked: m.Part, kind: type[P]) -> P:
        answers, waits = self.loads.answers(asked), pauses(1)
        while not isinstance(answer := next(answers), kind):
            time.sleep(next(waits))
        return answer


def _title(run: m.RunInformation) -> str:
    return f"Load plan instance : {run.odi_load_plan_instance_id} run : {run.run_count}"


def _loads(url: str | None) -> "Loads | Remote":
    if url is not None:
        from loadplan.odi.invoking.client import Remote

        return Remote(url)
    named, here = os.environ.get("LOADPLAN_PROJECT"), Path.cwd()
    if named and "/" not in named and not Path(named).is_dir():  # a deployed project, as with --project
        return Loads(lambda: Workspace(here, name=named))
    folder = Path(named).resolve() if named else find_project(here) or find_project(Path(sys.argv[0]).absolute().parent)
    if not folder or not folder.is_dir():
        cause = f"there is no folder {named}" if named else f"there is no {PROJECT_FILE} here, by this script, or above"
        raise InvalidError(f"{cause}. Set LOADPLAN_PROJECT to the project's folder, or give -AGENT_URL.")
    return Loads(lambda: Workspace(folder))
