"""The schedules that count now. It notices edits, deployments and operators' switches."""

import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from loadplan.model.agents import LOCAL
from loadplan.model.errors import Mistake
from loadplan.model.project import LANGUAGES, PLAN_ENDINGS, ProjectFiles
from loadplan.model.schedules import Schedule
from loadplan.operations.runs.requests import SCHEDULER
from loadplan.operations.schedules.alerting import Alerter, Recipient, recipients_of
from loadplan.operations.schedules.timetable import (
    Entry,
    goes_by_checkout,
    is_active,
    match_switches,
    read_entry,
    scheduled_files,
    targets,
)
from loadplan.operations.workspace import Whereabouts, Workspace
from loadplan.repository.fires import Fire, Fires, ScheduleSwitch

log = logging.getLogger("loadplan.scheduler")
LOOK_SECONDS = (1, 30)  # between looks at a checkout's files: at least, and at most
LOOK_SHARE = 0.002  # of a core, that those looks may take
Stamp = tuple[int, int, int]


class Board:
    def __init__(
        self, workspace: Workspace, agent: str | None, clock: Callable[[], float], earlier: "Board | None"
    ) -> None:
        """What an `earlier` one knew of recipients stands in for what a broken file no longer tells."""
        self.workspace, self.agent, self.clock = workspace, agent, clock
        self.repository, self.project = workspace.writable_repository(), workspace.project
        self.fires = Fires(self.repository.store, self.project)
        self.entries: dict[str, Entry] = earlier.entries if earlier else {}
        self.active: dict[str, list[Schedule]] = {}
        self.changed_at = 0.0  # the earliest that the last change can have been made
        self._recipients: list[Recipient] = earlier._recipients if earlier else []
        self._seen: set[tuple[str, str]] = earlier._seen if earlier else set()
        self._stamps: dict[str, Stamp | None] = {}
        self._switches: tuple[dict[str, list[ScheduleSwitch]], dict[str, str]] | None = None
        self._looked = self._next_look = 0.0
        self.files = workspace.checkout
        self._source: tuple[bool, int | None] | None = None
        self.alerter = self._alerter()

    def _alerter(self) -> Alerter:
        def recipients(plan: str) -> list[Recipient]:
            return self._recipients + ((plan in self.entries and self.entries[plan].recipients) or [])

        return Alerter(self.repository, self.project, recipients, self.files.spec.url, self.clock)

    def is_current(self) -> bool:
        """False once the repository's file is deleted, or a first deployment has given the project its name."""
        store = self.repository.store
        return (not store.owners or Path(store.location).exists()) and self.workspace.project == self.project

    @property
    def where(self) -> Whereabouts:
        """Of the runs to start. They take the code that their schedules come from."""
        return self.workspace.folder, None, self.project if self.files.version else None, SCHEDULER

    def refresh(self, version: int | None, now: float, audited: bool, firing: bool) -> bool:
        """Whether anything has changed. Before a fire time it looks at the files however recently it has."""
        edited = False
        if audited or not self._source:
            from_checkout = goes_by_checkout(self.workspace)
            if (source := (from_checkout, None if from_checkout else version)) != self._source:
                self._stamps = {}
                if from_checkout:
                    self._look(now)
                elif version:
                    self._read(scheduled_files(self.workspace), {})
                    if self.workspace.is_checkout:
                        log.warning("Schedules run version %s. An edit here counts only once it is deployed.", version)
                else:
                    self.entries = {}
                self._source, self.changed_at, edited = source, now, True
        if self._source[0] and not self._looked <= now < (self._looked + 0.2 if firing else self._next_look):
            edited |= self._look(now)
        if edited or audited:
            switches = self.fires.switches(), self.fires.plans_switched_off()
            if edited or switches != self._switches:
                self._switch(*switches)
                self._switches, self.changed_at = switches, self.changed_at if edited else now
                return True
        return False

    def _look(self, now: float) -> bool:
        began, files = time.thread_time(), self.workspace.checkout
        scenarios = files.list_files([files.folder / folder for folder in files.spec.scenarios], tuple(LANGUAGES))
        names = [*files.list_files([files.folder / "plans"], PLAN_ENDINGS).values(), *scenarios.values()]
        stamps = {file: stamp(f"{files.folder}/{file}") for file in names}
        pause = min(max((time.thread_time() - began) / LOOK_SHARE, LOOK_SECONDS[0]), LOOK_SECONDS[1])
        if edited := stamps != self._stamps or not self._looked:
            newest = max((each[0] / 1e9 for each in stamps.values() if each), default=now)
            self._read(scheduled_files(self.workspace), stamps)
            self.changed_at = min(max(self._looked, newest), now)
        self._stamps, self._looked, self._next_look = stamps, now, now + pause
        return edited

    def _read(self, files: ProjectFiles, stamps: dict[str, Stamp | None]) -> None:
        entries, reader = {}, files.again()
        for file, target in targets(reader).items():
            known = self.entries.get(target.name)
            if known and file in self._stamps and self._stamps[file] == stamps.get(file):
                entries[target.name] = known
                continue
            entry = entries[target.name] = read_entry(reader, file, target)
            if known and entry.mistakes:
                entry.recipients = entry.recipients or known.recipients
                entry.is_broken |= known.is_broken or bool(known.schedules)
            if entry.is_broken:
                log.error("%s has mistakes, and does not run as scheduled: %s", entry.name, _listed(entry.mistakes))
        if files.mistakes.found:
            log.error("No run can start: %s", _listed(sorted(files.mistakes.found)))
        if (recipients := recipients_of(files.spec)) is not None:
            self._recipients = recipients
        self.entries, self.files = entries, files
        self.alerter = self._alerter()

    def _switch(self, switches: dict[str, list[ScheduleSwitch]], off: dict[str, str]) -> None:
        active = {}
        for name, entry in self.entries.items():
            matched = match_switches(entry.schedules, switches.get(name, []))
            active[name] = [each for each in entry.schedules if name not in off and is_active(each, matched)]
            if not entry.mistakes and list(matched.values()) != switches.get(name, []):
                self._update_switches(entry)
        self.active = active
        self._seen |= {(name, each.identity) for name, entry in self.entries.items() for each in entry.schedules}

    def _update_switches(self, entry: Entry) -> None:
        """A switch for a schedule that was never here stays: another scheduler may have other files."""
        with self.repository.transaction():  # read again, since an operator may have been faster
            stored = self.fires.switches().get(entry.name, [])
            foreign = [
                each
                for each in stored
                if (entry.name, each.schedule) not in self._seen and not match_switches(entry.schedules, [each])
            ]
            self.fires.replace_switches(entry.name, [*match_switches(entry.schedules, stored).values(), *foreign])

    def is_mine(self, schedule: Schedule, context: str | None) -> bool:
        """Whether this scheduler starts its runs."""
        if not self.agent or not schedule.agent:
            return True
        return self.agent in self._agents(context).get(schedule.agent, [schedule.agent])

    def stands_in(self, schedule: Schedule, context: str | None) -> bool:
        """Whether another should start its runs if it can: a server, or an agent that the project names."""
        if not self.agent:
            return False
        named = {name for members in self._agents(context).values() for name in members} - {LOCAL}
        is_stranger = not schedule.agent and named and self.agent not in named
        return bool(is_stranger or ((watch := self.alerter.alerts.watch()) and watch.url))

    def _agents(self, context: str | None) -> dict[str, list[str]]:
        project = self.files.spec
        return project.agents | (project.contexts[context].agents if context in project.contexts else {})

    def schedule_of(self, fire: Fire) -> Schedule | None:
        """If its times were edited meanwhile, the fire goes on under the new rules."""
        work = fire.schedule.split("-")[1]
        same = [each for each in self.active.get(fire.plan, ()) if each.identity.split("-")[1] == work]
        return next((each for each in same if each.identity == fire.schedule), next(iter(same), None))

    def is_broken(self, plan: str) -> bool:
        return plan in self.entries and bool(self.entries[plan].mistakes)


def stamp(path: str) -> Stamp | None:
    with suppress(OSError):
        found = os.stat(path)  # noqa: PTH116 - thousands of Path objects would cost more than the calls
        return found.st_ctime_ns, found.st_size, found.st_ino
    return None


def _listed(mistakes: list[Mistake]) -> str:
    return " ".join(map(str, mistakes[:5]))
