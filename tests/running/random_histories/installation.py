"""A project with its databases. It keeps a transcript, and judges the rows after each command."""

import os
import re
import shlex
import shutil
from collections import Counter
from dataclasses import dataclass
from datetime import date

from psutil import process_iter
from running.random_histories.database import Database
from running.random_histories.terminal import DONE, REFUSED, ViolationError, call
from support.workbench import until

from loadplan import Project

# It overflows, and so fails, while the table of faults names the script.
TRIPWIRE = "select abs(cast(-9223372036854775807 as bigint) - count(*)) from faults where script = '{}'"
TYPO = "select no_such_column from faults"


@dataclass
class Instance:
    database: Database
    batch: str | None
    is_whole: bool
    status: str = ""


def option(words, name):
    return words[words.index(name) + 1] if name in words else None


class Installation:
    def __init__(self, folder, setup, url, repository):
        self.folder, self.setup, self.shape, self.repository = folder, setup, setup.shape, repository
        self.own, self.copies, self.backup = Database(url), [], None
        self.rows = {}  # every id that the source system has sent, with its date
        self.names = {}  # the present name of each thing that has been renamed
        self.faults, self.typos = set(), set()  # scripts
        self.instances, self.transcript, self.counts = {}, [], Counter()
        self._runs_seen = set()
        self.own.create_tables()
        self.write_files()

    @property
    def databases(self):
        return [self.own, *self.copies]

    def name(self, original):
        return self.names.get(original, original)

    def rename(self, name):
        """Every name of a thing is its first one, with or without a version."""
        original = re.sub(r"_v\d$", "", name)
        self.note(f"{self.name(original)} is renamed to {name}")
        self.names[original] = name
        self.write_files()

    def note(self, text):
        self.transcript.append(f"# {text}")

    def write_files(self):
        files = self.shape.files(declares_in_plan=self.setup.declares_in_plan)
        files["loadplan.yaml"] += f"name: shop\nconnections: {{db: '{self.own.url}'}}\n"
        files["loadplan.yaml"] += f"repository: {self.repository}\n" if self.repository else ""
        for script, code in self.shape.all_scripts.items():
            is_autocommit = script == "load_b" and self.setup.has_partial_commits
            header = "-- loadplan: {transaction: false}\n" if is_autocommit else ""
            statements = [code, TRIPWIRE.format(script.upper()), *([TYPO] if script in self.typos else [])]
            files[f"scenarios/{script}.sql"] = header + ";\n".join(statements) + ";\n"
        for folder in (self.folder / "plans", self.folder / "scenarios"):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        for file, text in files.items():
            (self.folder / self._renamed(file)).write_text(self._renamed(text))

    def _renamed(self, text):
        return re.sub(r"\w+", lambda word: self.name(word[0]), text)

    def apply_faults(self):
        for database in self.databases:
            database.set_faults(script.upper() for script in self.faults)

    def is_in_mid_load(self):
        """Whether an instance is unfinished in the project's own database, also one of a part of the plan."""
        failed = Project(self.folder).overview().failed if self.instances else []
        return bool(self.own.unfinished) or any(
            self.instances[each.run.instance].database is self.own for each in failed
        )

    def db_option(self, database):
        return [] if database is self.own else ["--db", database.url]

    def database_of(self, words):
        return next((each for each in self.copies if each.url == option(words, "--db")), self.own)

    def batch_of(self, words):
        given = (option(words, "--var") or "").removeprefix("load_date=")
        return (given or str(date.today())) if self.shape.is_by_date else None

    def is_whole_run(self, words):
        is_plan = words[0] == "run" and words[1] in (self.name("nightly"), "outer")
        return is_plan and not {"--select", "--exclude"} & {*words}

    def type(self, words):
        self.transcript.append(f"$ loadplan {shlex.join(words)}")
        reply = call(words)
        self.transcript += [f"    {line}" for line in reply.text.splitlines()] + [f"    (exit {reply.code})"]
        self.counts.update(["commands", *(["refusals"] if reply.code == REFUSED else [])])
        project = Project(self.folder)
        if self.counts["event backfill"]:  # any command may let it continue in the background
            until(self._is_idle)
        self._observe(project, words)
        self._check_doubles()
        if reply.code == DONE and self.is_whole_run(words):
            self.check_complete(self.database_of(words), self.batch_of(words))
        return reply

    def _is_idle(self):
        return all(each.pid == os.getpid() or each.info["cwd"] != str(self.folder) for each in process_iter(["cwd"]))

    def _observe(self, project, words):
        """Instances that the command did not ask for are a backfill's."""
        is_asked = words[0] == "run"
        for run in reversed(project.runs(limit=1000)):
            if (run.instance, run.run, run.start) in self._runs_seen:
                continue
            self._runs_seen.add((run.instance, run.run, run.start))
            if run.run == 1:
                batch = project.status(run.instance).load_date if self.shape.is_by_date else None
                is_whole = self.is_whole_run(words) or not is_asked
                database = self.database_of(words) if is_asked else self.own
                self.instances[run.instance], is_asked = Instance(database, batch, is_whole), False
            instance = self.instances[run.instance]
            instance.status = run.status
            self.counts[f"runs that ended {run.status}"] += 1
            if instance.is_whole and run.status == "done":
                instance.database.loaded.add(instance.batch)
                instance.database.unfinished.discard(instance.batch)
            elif instance.is_whole and run.run == 1:
                instance.database.unfinished.add(instance.batch)

    def _check_doubles(self):
        for database in self.databases:
            for target, counts in database.rows()[1].items():
                if doubled := sorted(key for key, count in counts.items() if count > 1):
                    raise ViolationError("doubled", f"{target} of {database.url} has {doubled} twice")

    def missing(self, database, batch=None):
        source, targets = database.rows()
        wanted = [key for key, day in source.items() if batch in (None, day)]
        return [(target, key) for target, counts in targets.items() for key in wanted if key not in counts]

    def check_complete(self, database, batch=None):
        if missing := self.missing(database, batch):
            raise ViolationError("lost", f"the load is green, and {database.url} lacks {missing}")
