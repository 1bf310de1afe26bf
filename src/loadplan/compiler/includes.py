"""A pattern can match both a script and one that includes it. Running both would run it twice."""

from collections.abc import Collection, Iterator
from shlex import quote

from loadplan.compiler.lineage.tracing import Placed
from loadplan.compiler.programs import ProgramReader
from loadplan.compiler.selectors import Edges, Member
from loadplan.compiler.session_state import shared_state
from loadplan.model.errors import some
from loadplan.model.tree import Settings
from loadplan.sql.script import Script
from loadplan.sql.statements import Statement, is_session_setting


class Includes:
    """A script that only includes others is left out, and hands its settings on to them. `named` ones stay."""

    def __init__(
        self,
        programs: ProgramReader,
        placed: dict[Member, list[Placed]],
        declared: Edges,
        named: set[Member],
        selected: set[Member],
        excluded: Collection[Member],
    ) -> None:
        """`named` are asked for by name in the graph, and `selected` on the command line."""
        self._placed, self._named, self._programs = placed, named, programs
        self.files = {programs.catalog.files.get(steps[0][0].scenario or ""): each for each, steps in placed.items()}
        self.run_by: dict[Member, list[Member]] = {}  # for each that is left out, those that run its code
        self.sequences: dict[Member, list[Member]] = {}  # for each that only includes others, those in its order
        self.scripts: dict[Member, list[Member]] = {}  # for each that includes any file, the members among them
        self.texts: dict[Member, dict[str, str]] = {}  # its own and those of the included files
        self._settings: dict[Member, dict[str, Settings]] = {}
        self._states: dict[Member, Statement] = {}  # why a list of includes has to be one step
        first: dict[Member, Script] = {}
        for member, steps in placed.items():
            for program in (programs.peek(step, scope) for step, scope in steps if step.is_leaf):
                if program and program.script and program.script.included:
                    first.setdefault(member, program.script)
                    texts = {program.place.file: program.text, **program.script.included}
                    self.texts.setdefault(member, {}).update(texts)
                    inner = [self.files[file] for file in program.script.included if file in self.files]
                    self.scripts.setdefault(member, []).extend(inner)
        self._working = {member: _working_files(script) for member, script in first.items()}
        # Drivers that wait for each other run in full, one after the other.
        pairs = ((member, other) for member in first for other in declared[member] if other in first)
        whole = named.union(selected, *(pair for pair in pairs if all(map(self.is_driver, pair))))
        for member, script in first.items():
            working = self._working[member]
            # Were it left out, a file that is no step of the graph would never run.
            if member in whole or not _is_a_list(script, member.place.file, working) or working.keys() - self.files:
                continue
            if member not in excluded and (state := shared_state(script, working)):
                self._states[member] = state
                continue
            self.sequences[member] = [self.files[file] for file in working]
            self._settings[member] = dict(_settings_before(script))
            for file, settings in self._settings[member].items():
                step = placed[self.files[file]][0][0]
                step.settings = max(step.settings, settings, key=len)

    def is_driver(self, member: Member) -> bool:
        """A script that includes one helper beside its own work is no list of what to run."""
        working = self._working[member]
        return len(working.keys() & self.files.keys()) > (2 if member.place.file in working else 0)

    def other_settings(self, driver: Member) -> Iterator[tuple[Member, Member]]:
        """Each driver that hands one of the same scripts other settings, and that script."""
        for file, own in self._settings.get(driver, {}).items():
            for other, settings in self._settings.items():
                if file in settings and [text for _, text in settings[file]] != [text for _, text in own]:
                    yield other, self.files[file]

    def only_run_by(self, drivers: Collection[Member]) -> list[Member]:
        """Their scripts, less those that a driver lists which neither includes one of them nor is included by one."""
        inner = {script for driver in drivers for script in self.scripts[driver]}
        others = (
            each for each in self.sequences if each not in inner and {each, *self.scripts[each]}.isdisjoint(drivers)
        )
        return list(inner.difference(*(self.scripts[each] for each in others)))

    def remaining(self) -> dict[Member, list[Placed]]:
        return {member: [] if member in self.sequences else steps for member, steps in self._placed.items()}

    def without_repeats(self, members: list[Member], notes: list[str]) -> list[Member]:
        """Leaves a note for each that it drops."""
        listed = set(members)
        for member in (member for member in members if member in self.scripts):
            scripts = list(dict.fromkeys(self.scripts[member]))
            if member in self.sequences:
                self.run_by.setdefault(member, scripts)
                notes.append(f"{member.place.file} only includes other scripts, so it is left out.")
            elif inner := [other for other in scripts if other in listed and other not in self._named]:
                self.run_by |= {other: [member] for other in inner}
                notes.append(f"Left out, as {member.name} includes and runs them: {some(each.name for each in inner)}.")
            if state := self._states.get(member):
                notes.append(f"{member.name} is one step, as its scripts share a session: see {state.place}.")
                self._check_one_step(member, state, listed)
        return [member for member in members if member not in self.run_by]

    def _check_one_step(self, driver: Member, state: Statement, listed: Collection[Member]) -> None:
        """Inside its driver a script would lose its header, run although it is excluded, or run a second time."""
        for script in self.scripts[driver]:
            if script in self._named or script not in listed or self._programs.catalog[script.name].header.origin:
                problem = f"this statement needs the scripts of {driver.place.file} to share one session"
                cause = f"but {script.name} has a header, or the graph names or excludes it"
                fix = f"Make each script set up what it uses, or run them as one step: --select {quote(driver.name)}"
                self._programs.mistakes.add(state.place, f"{problem}, {cause}.\n  {fix}")
                return


def _working_files(script: Script) -> dict[str, None]:
    """In the order in which they first do work."""
    work = (each for each in script.statements if each.action != "echo" and not is_session_setting(each))
    return dict.fromkeys(each.place.file for each in work)


def _is_a_list(script: Script, file: str, working: dict[str, None]) -> bool:
    """Whether to run once each file that it includes does all that it would do."""
    if script.sets_constants or script.with_commands - working.keys():  # a file that runs reports its own errors
        return False
    return bool(working) and working.keys().isdisjoint({file, *script.repeated})


def _settings_before(script: Script) -> Iterator[tuple[str, Settings]]:
    """For each included file that does work, the settings made before it by those that do none."""
    working = _working_files(script)
    settings: Settings = ()
    seen = set()
    for statement in script.statements:
        if (file := statement.place.file) not in working and is_session_setting(statement):
            settings += ((statement.place, statement.text),)
        elif file in working and file not in seen:
            seen.add(file)
            yield file, settings
