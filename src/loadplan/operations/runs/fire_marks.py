"""A database's mark of the last fire time that a schedule has loaded into it. A restored repository has forgotten it.

The token is fired-SCHEDULE-OWNER, and the text has the fire time and the number of its repeat.
"""

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from loadplan.model.errors import RefusedError
from loadplan.operations.runs.commands import choices, restart_again, run_command
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.signatures import short_digest
from loadplan.operations.runs.targets import TargetDatabase
from loadplan.repository.databases import RunDatabases
from loadplan.repository.repository import Repository

if TYPE_CHECKING:
    from loadplan.repository.fires import Fire


class FireMarks:
    def __init__(self, fire: "Fire") -> None:
        self.fire, self._position = fire, (fire.at, fire.cycle)
        self.prefix = f"fired-{short_digest(fire.project, fire.plan, fire.schedule, fire.context)}-"

    @classmethod
    def of(cls, repository: Repository, launch: Launch) -> "FireMarks | None":
        """None unless a schedule has started the instance."""
        if not (launch.options.fire or launch.after):
            return None
        from loadplan.repository.fires import Fires

        fires = Fires(repository.store, launch.instance.project)
        if launch.instance.id:
            fire = fires.of_instance(launch.instance.id)
        else:
            fire = next((each for each in fires.open() if each.key == launch.options.key), None)
        return cls(fire) if fire else None

    def adding(self, found: Mapping[str, str], owner: str) -> tuple[dict[str, str], list[str]]:
        """The row to write, and the tokens that it replaces. One from the future was left by a wrong clock."""
        marks = self._positions(found)
        replaced = [token for token, position in marks.items() if not self._position < position < (time.time(), 0)]
        return {self.prefix + owner: f"{self.fire.at!r} {self.fire.cycle}"}, replaced

    def refuse_if_loaded(
        self, repository: Repository, launch: Launch, target: TargetDatabase, found: Mapping[str, str]
    ) -> None:
        """If a run that the repository does not know has loaded this fire time, or a later one."""
        now = time.time()
        later = (
            token
            for token, position in self._positions(found).items()
            # A mark from the future would refuse every fire time until then.
            if position >= self._position and not self.fire.at <= now < position[0]
        )
        if all(RunDatabases(repository.store).instance_of(token.removeprefix(self.prefix)) for token in later):
            return
        problem = (
            f"{target} has been loaded for this fire time of {self.fire.plan}, or a later one, by a run of which "
            "the repository has no record. It may have been restored from a backup. This run could double those rows."
        )
        command = f"{restart_again(launch.instance, launch.options)} --force" if launch.after else None
        lines = [(command or run_command(launch.instance), f"only if the rows of {self.fire.load_date} are missing")]
        if launch.after:
            lines.append((f"loadplan abandon {launch.instance.id}", "if they are there"))
        raise RefusedError(choices(problem, lines, "Look at the data, and choose"))

    def _positions(self, found: Mapping[str, str]) -> dict[str, tuple[float, int]]:
        marks = {token: text.split() for token, text in found.items() if token.startswith(self.prefix)}
        return {token: (float(at), int(cycle)) for token, (at, cycle) in marks.items()}
