"""Has loadplan run one load, night by night, and judges the outcome by the serial run."""

import re
import shlex
from dataclasses import dataclass, field
from random import Random

from lineage.random_loads import rules
from lineage.random_loads.author import Author
from lineage.random_loads.database import Database
from lineage.random_loads.serial import run_serially

from loadplan import InvalidError, Project, RefusedError

MOST_ATTEMPTS = 25
_ASKS_FOR_REPAIR = re.compile("Put them back first|look at the data before a restart|To load each row once, delete")

# What happened first, before the author changed anything
GREEN = "green with the serial rows"
REFUSED = "refused before work"
STOPPED = "stopped by the witness"
FAILED = "failed in the database, by a wrong declaration"

# Faults
OTHER_ROWS = "green with other rows"
UNORDERED = "green with a conflict left unordered"
STUCK = "no suggested line or command leads on"


class FaultError(Exception):
    def __init__(self, kind, detail):
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


@dataclass
class Outcome:
    has_one_order: bool
    stops: list = field(default_factory=list)  # REFUSED, STOPPED or FAILED, each time
    was_restored: bool = False  # a message asked for rows to be put back or deleted by hand
    fault: str | None = None
    story: str = ""  # of a fault: the files, and all that loadplan said

    @property
    def verdict(self):
        return self.stops[0] if self.stops else self.fault or GREEN


class Trial:
    def __init__(self, load, project, server_url=None):
        """Trials can share the `project` folder, and the database at `server_url`, which they wipe."""
        self.load, self.said, self.plan = load, [], f"load{load.seed}"
        self.folder = folder = project / self.plan
        with Database(load, server_url or f"{load.dialect}:///:memory:").connected() as database:
            self.serial = run_serially(load, database)
        self.conflicts = {(a.name, b.name) for a, b in rules.conflicts(load, self.serial.touches)}
        self.outcome = Outcome(rules.has_one_sensible_order(load, self.serial.touches))
        self.jobs, priorities = _adverse_schedule(load)
        self.author = Author(load, folder, rules.closure(self.conflicts), priorities)
        self.database = Database(load, server_url or f"{load.dialect}:///{folder}/warehouse.db")
        (project / "loadplan.yaml").write_text(_settings(load, self.database.url))
        self.project, self._unfinished = Project(project), None

    def run(self):
        try:
            for night, expected in enumerate(self.serial.nights):
                self._night(night, expected)
            self._check_order()
        except FaultError as fault:
            self.outcome.fault = fault.kind
            title = f"{self.load.dialect}, seed {self.load.seed}, {self.jobs} jobs: {fault}"
            self.outcome.story = "\n\n".join([title, *self.load.definitions, self.author.listing(), *self.said])
            if self._unfinished:  # it would hold back other trials
                self.project.abandon(self._unfinished, force=True)
        return self.outcome

    def _night(self, night, expected):
        with self.database.connected() as database:
            if not night:
                database.create()
            database.replace(self.load.deliveries[night])
            self.backup = database.contents()
        # The repository remembers other trials' loads of the same database, which has been wiped since.
        self._finish({} if night else {"fresh": True})
        with self.database.connected() as database:
            found = database.contents()
        if wrong := [name for name in expected if found[name] != expected[name]]:
            raise FaultError(OTHER_ROWS, f"{', '.join(wrong)} in night {night + 1}")

    def _finish(self, options):
        """Run, and do what the messages say until a run is green."""
        for _ in range(MOST_ATTEMPTS):
            self.said.append(f"$ {'restart' if self._unfinished else 'run'} {options}")
            try:
                if self._unfinished:
                    report = self.project.restart(self._unfinished, jobs=self.jobs, **options)
                else:
                    report = self.project.run(self.plan, jobs=self.jobs, **options)
            except InvalidError as error:
                self._answer_refusal(error)
                continue
            except RefusedError as error:
                messages = [str(error)]
                self.said += messages
                if self.author.answer(messages):
                    options = _with_suggested_command(options, str(error))
            else:
                self._unfinished = None if report.status == "done" else report.instance
                if not self._unfinished:
                    return
                options, messages = {}, self._answer_failure(report)
            if options.get("force") or any(map(_ASKS_FOR_REPAIR.search, messages)):
                self._unfinished, options = None, self._restore()
        raise FaultError(STUCK, f"not green after {MOST_ATTEMPTS} attempts")

    def _answer_refusal(self, error):
        self.outcome.stops.append(REFUSED)
        messages = [str(each) for each in error.mistakes] or [str(error)]
        self.said += messages
        if unanswered := self.author.answer(messages):
            raise FaultError(STUCK, unanswered[0]) from None

    def _answer_failure(self, report):
        failed = [step for step in report.steps if step.is_leaf and step.status == "error"]
        self.said += [f"{step.name}: {step.return_code}: {step.error}" for step in failed] or [str(report.error)]
        if messages := [step.error for step in failed if _is_from_the_witness(step)]:
            self.outcome.stops.append(STOPPED)
            if self.author.answer(messages) == messages:
                raise FaultError(STUCK, messages[0])
            return messages
        if messages := [step.error for step in failed if _ASKS_FOR_REPAIR.search(step.error)]:
            self.outcome.stops.append(STOPPED)
            return messages
        self.outcome.stops.append(FAILED)
        if not (wrong := [name for name, kind in self.author.declarations.items() if kind not in (None, "right")]):
            raise FaultError(STUCK, "a step fails although every declaration is right")
        for name in wrong:
            self.author.declare(name)
        return []

    def _restore(self):
        """The author repairs rows by going back to the evening's backup, and then starts afresh."""
        self.outcome.was_restored = True
        with self.database.connected() as database:
            database.restore(self.backup)
        if self._unfinished:  # the backup has the rows that it had staged
            self.project.abandon(self._unfinished, force=True)
        return {"fresh": True}

    def _check_order(self):
        """One schedule can give the right rows by luck. An edge for each conflict holds for all schedules."""
        steps = self._shown_steps()
        edges = {(need, step.name) for step in steps for need in step.needs if need not in step.after}
        if lacking := self.conflicts - rules.closure(edges):
            raise FaultError(UNORDERED, ", ".join(f"{first} before {then}" for first, then in sorted(lacking)))

    def _shown_steps(self):
        """A restart asks nothing about finished steps, so what the author changed for it may still need a line."""
        for _ in range(MOST_ATTEMPTS):
            try:
                return self.project.show(self.plan).steps
            except InvalidError as error:
                self.said.append("$ show")
                self._answer_refusal(error)
        raise FaultError(STUCK, f"not shown after {MOST_ATTEMPTS} attempts")


def _is_from_the_witness(step):
    """The code is UNKNOWN_OUTCOME if some of the step's work has escaped its transaction."""
    return step.return_code == "WRONG_ORDER" or "the database reports that" in step.error.lower()


def _adverse_schedule(load):
    """The number of jobs, and priorities that reverse the order of the names, or the author's order."""
    random, names = Random(f"schedule {load.dialect} {load.seed}"), [script.name for script in load.scripts]
    order = random.choice([names, sorted(names)])
    return random.choice([1, 4]), {name: rank for rank, name in enumerate(order)}


def _settings(load, url):
    on_connect = ", on_connect: pragma foreign_keys = on" if load.dialect == "sqlite" else ""
    hidden = sorted({name for script in load.scripts for name in script.variables})
    variables = ", ".join(f"{name}: {{default: {name}}}" for name in hidden)
    return f"connections:\n  db: {{url: '{url}'{on_connect}}}\nvariables: {{{variables}}}\n"


def _with_suggested_command(options, refusal):
    """The options of the first restart that the refusal offers."""
    if not (command := re.search(r"loadplan restart \d+((?: --\S+(?: \w+)?)*)", refusal)):
        raise FaultError(STUCK, refusal)
    words = shlex.split(command[1])
    suggested = {word[2:].replace("-", "_"): True for word in words if word.startswith("--") and word != "--jobs"}
    if "redo" in suggested:
        suggested["redo"] = re.findall(r"--redo (\w+)", command[1])
    if suggested == options:
        raise FaultError(STUCK, refusal)
    return suggested
