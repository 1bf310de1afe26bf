"""A database's marks of the dates for which each step has loaded each table, whatever plan or context ran it.

They are series of dates, as in `load_marks`. A date counts as whole there if the step wrote rows.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import date

from loadplan.compiler.lineage.names import Key, database_of
from loadplan.model.errors import RefusedError
from loadplan.model.topology import Connection
from loadplan.operations.runs.commands import choices, restart_again, run_command
from loadplan.operations.runs.dated_steps import DatedStep, DatedSteps, date_variables
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.load_marks import STEP_DATES, LoadedDates
from loadplan.operations.runs.targets import TargetDatabase
from loadplan.operations.runs.watermarks import reads
from loadplan.operations.workspace import Workspace


def dated_steps_of(workspace: Workspace, launch: Launch) -> list[DatedStep]:
    names = date_variables(launch.engine.tree)
    if not launch.after and all(names.isdisjoint(reads(program)) for program in launch.programs.steps.values()):
        return []
    from loadplan.operations.runs.workload_reader import WorkloadReader

    return list(DatedSteps(WorkloadReader(workspace, launch.options.db).of_launch(launch)).dated())


class StepMarks:
    """Of one database."""

    def __init__(self, connection: Connection, marks: Mapping[str, str]) -> None:
        self._database = database_of(connection)
        self._rows: dict[str, dict[str, str]] = defaultdict(dict)
        for token in (token for token in marks if token.startswith(STEP_DATES)):
            self._rows[token.removeprefix(STEP_DATES).partition("-")[0]][token] = marks[token]

    def has_run(self, step: DatedStep, day: date) -> bool:
        return any(dates.has(day) for table in step.tables for dates in self._series(step, table))

    def doubled_table(self, step: DatedStep, day: date) -> Key | None:
        """One to which the step has appended rows for that date, and would append them again."""
        return next((each for each in step.doubled if any(d.has_whole(day) for d in self._series(step, each))), None)

    def adding(self, steps: Iterable[tuple[DatedStep, bool]], day: date, owner: str) -> tuple[dict[str, str], set[str]]:
        """The rows to write, and the tokens that they replace. Each step comes with whether it wrote rows."""
        marks: dict[str, str] = {}
        replaced: set[str] = set()
        for step, has_rows in sorted(steps, key=lambda each: each[1]):  # of two with one digest, the last counts
            for dates in (dates for table in step.tables for dates in self._series(step, table)):
                _, added, merged = dates.adding(day, owner, is_whole=has_rows)
                marks |= added
                replaced.update(merged)
        return marks, replaced

    def _series(self, step: DatedStep, table: Key) -> Iterator[LoadedDates]:
        for digest in step.tables[table] if table.database == self._database else ():
            yield LoadedDates(f"{STEP_DATES}{digest}-", self._rows.get(digest, {}))


def refuse_loaded_date(launch: Launch, target: TargetDatabase, found: Mapping[str, str]) -> None:
    instance, marks = launch.instance, StepMarks(target.connection, found)
    finished = {node.name for node in launch.engine.nodes if node.state.status == "done_previously"}
    for step in (each for each in target.dated_steps if each.loader.name not in finished):
        if instance.day and (table := marks.doubled_table(step, date.fromisoformat(instance.day))):
            problem = (
                f"{target} already has the rows that {step.loader.name} appends to {table} for {instance.day}, "
                f"so this run would double them. If {table} is only a log, list it under ignore_tables."
            )
            command = restart_again(instance, launch.options) if launch.after else run_command(instance)
            lines = [(command, "only after you have deleted that date's rows")]
            raise RefusedError(choices(problem, lines, "To load the date again, type"))
