"""A pattern can match both a script and one that includes it. Running both would run it twice."""

from collections.abc import Iterator

from loadplan.compiler.lineage.tracing import Placed
from loadplan.compiler.programs import ProgramReader
from loadplan.compiler.selectors import Member
from loadplan.model.errors import some
from loadplan.model.tree import Settings
from loadplan.sql.script import Script
from loadplan.sql.statements import is_session_setting


class Includes:
    """A script that only includes others is left out, and hands its settings on to them. `named` ones stay."""

    def __init__(self, programs: ProgramReader, placed: dict[Member, list[Placed]], named: set[Member]) -> None:
        self._placed, self._named = placed, named
        self._files = {
            programs.catalog.files.get(steps[0][0].scenario or ""): member for member, steps in placed.items()
        }
        self.run_by: dict[Member, list[Member]] = {}  # for each that is left out, those that run its code
        self.sequences: dict[Member, list[Member]] = {}  # for each that only includes others, those in its order
        self._including: dict[Member, list[Script]] = {}
        for member, steps in placed.items():
            found = (programs.peek(step, scope) for step, scope in steps if step.is_leaf)
            if scripts := [
                program.script for program in found if program and program.script and program.script.included
            ]:
                self._including[member] = scripts
        for member, (script, *_) in self._including.items():
            # Were it left out, a file that is no step of the graph would never run.
            working = _working_files(script)
            if (
                _is_a_list(script, member.place.file, working)
                and member not in named
                and {*working} <= self._files.keys()
            ):
                self.sequences[member] = [self._files[file] for file in working]
                for file, settings in _settings_before(script):
                    if (other := self._files.get(file)) and len(settings) > len(placed[other][0][0].settings):
                        placed[other][0][0].settings = settings

    def remaining(self) -> dict[Member, list[Placed]]:
        return {member: [] if member in self.sequences else steps for member, steps in self._placed.items()}

    def without_repeats(self, members: list[Member], notes: list[str]) -> list[Member]:
        """Leaves a note for each that it drops."""
        listed = set(members)
        for member in (member for member in members if member in self._including):
            files = dict.fromkeys(file for script in self._including[member] for file in script.included)
            if member in self.sequences:
                self.run_by[member] = [self._files[file] for file in files if file in self._files]
                notes.append(f"{member.place.file} only includes other scripts, so it is left out.")
            elif inner := [
                other for file in files if (other := self._files.get(file)) in listed and other not in self._named
            ]:
                self.run_by |= {other: [member] for other in inner}
                notes.append(f"Left out, as {member.name} includes and runs them: {some(each.name for each in inner)}.")
        return [member for member in members if member not in self.run_by]


def _working_files(script: Script) -> dict[str, None]:
    """In the order in which they first do work."""
    work = (each for each in script.statements if each.action != "echo" and not is_session_setting(each))
    return dict.fromkeys(each.place.file for each in work)


def _is_a_list(script: Script, file: str, working: dict[str, None]) -> bool:
    """Whether to run once each file that it includes does all that it would do."""
    return bool(working) and working.keys().isdisjoint({file, *script.repeated}) and not script.sets_constants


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
