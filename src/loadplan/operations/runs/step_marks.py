"""A database's marks of the dates for which each step has loaded each table, whatever plan or context ran it.

They are series of dates, as in `load_marks`. A date counts as whole there if the step wrote rows. Once a table is found
empty, its series are renamed, so that they still say which dates it has lost when it has rows again.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from datetime import date, timedelta
from functools import cache, partial
from typing import TYPE_CHECKING

from loadplan.compiler.compiler import Target
from loadplan.compiler.lineage.names import Key, database_of
from loadplan.databases.base import Database, DatabaseError, Impatient, Watcher
from loadplan.databases.inquiry import Inquiry
from loadplan.databases.marks import read_marks, write_marks
from loadplan.databases.receipts import NoReceiptError
from loadplan.engine.restart import open_nodes
from loadplan.model.errors import RefusedError
from loadplan.model.topology import Connection
from loadplan.operations.runs.append_history import may_belong_to_a_plan
from loadplan.operations.runs.commands import added_rows, choices, listed, restart_again, run_command
from loadplan.operations.runs.dated_steps import DatedStep, DatedSteps, date_variables
from loadplan.operations.runs.launch import Launch, inquire
from loadplan.operations.runs.load_marks import STEP_DATES, LoadedDates
from loadplan.operations.runs.targets import TargetDatabase
from loadplan.operations.runs.watermarks import reads
from loadplan.operations.workspace import Workspace

if TYPE_CHECKING:
    from loadplan.operations.runs.workloads import Loader


def dated_steps_of(workspace: Workspace, launch: Launch) -> tuple[list[DatedStep], dict[str, set[str]]]:
    """With the order digests of all steps, if any step uses the date."""
    names = date_variables(launch.engine.tree)
    is_staged = may_belong_to_a_plan(workspace, launch.instance)
    if not (launch.after or is_staged) and all(
        names.isdisjoint(reads(program)) for program in launch.programs.steps.values()
    ):
        return [], {}
    from loadplan.operations.runs.workload_reader import WorkloadReader

    reader = WorkloadReader.of(workspace, launch)
    own, digests = reader.of_launch(launch), defaultdict[str, set[str]](set)
    dated = DatedSteps(own)
    for loader, _, found in dated.order_digests() if any(each.reads & names for each in own.loaders) else ():
        digests[loader.name] |= found
    steps = list(dated.dated())
    if is_staged:
        from loadplan.operations.runs.staged_dates import staged_steps

        steps += staged_steps(reader, launch, own)
    return steps, digests


def day_of(launch: Launch) -> str:
    return launch.instance.day or str(date.today())


def read_step_marks(
    workspace: Workspace,
    launch: Launch,
    steps: list[DatedStep],
    database: Database,
    watcher: Watcher,
    *,
    stores: bool,
    day: str | None = None,
    found: dict[str, str] | None = None,
) -> "StepMarks":
    """Those of a table that has been emptied no longer count. A run `stores` that before it fills the table again."""
    found = read_marks(database, watcher, [STEP_DATES]) if found is None else found
    marks, renamed = StepMarks(database.connection, found), dict[str, str]()
    filled = [(table, marks.tokens_with_rows(step, table)) for step in steps for table in step.tables]
    with closing(Inquiry(workspace.folder, {database.connection: database}, watcher)) as inquiry:
        emptied = [(table, tokens) for table, tokens in filled if tokens and _is_empty(inquiry, database, table)]
        # Without a `day`, a table is searched only if its marks would have the launch refused.
        empty = {}
        for step, when in ((each, date.fromisoformat(day or each.day or day_of(launch))) for each in steps):
            for table in step.doubled if day else marks.doubled_tables(step, when):
                columns = step.risks()[step.loader].columns if step.loader in step.risks() else {}
                if table.database == database_of(database.connection) and table in columns:
                    where = _of_day(columns[table][0], when + timedelta(columns[table][1]))
                    empty[step.loader, table] = _is_empty(inquiry, database, table, where)
    for table, tokens in emptied:
        if not _is_consumed(workspace, launch, table):
            renamed |= {token: STEP_DATES + _emptied(token.removeprefix(STEP_DATES)) for token in tokens}
    if renamed and stores:
        with suppress(NoReceiptError):
            write_marks(database, watcher, {new: found[old] for old, new in renamed.items()}, renamed.__contains__)
    marks = StepMarks(database.connection, {renamed.get(token, token): text for token, text in found.items()})
    marks.empty, marks.is_moved_on = empty, cache(partial(_is_consumed, workspace, launch, or_purged=True))
    return marks


def _of_day(column: str, day: date) -> str:
    return f"where t.{column} >= '{day}' and t.{column} < '{day + timedelta(1)}'"


def is_emptied(workspace: Workspace, launch: Launch, table: Key) -> bool:
    """False if that cannot be told."""
    own = [each.connection for each in launch.targets if database_of(each.connection) == table.database]
    with inquire(workspace, launch, Impatient()) as inquiry:
        return any(_is_empty(inquiry, workspace.pool[each], table) for each in own[:1])


def _emptied(digest: str) -> str:
    return f"_{digest[1:]}"


def _is_empty(inquiry: Inquiry, database: Database, table: Key, where: str = "") -> bool | None:
    """None if that cannot be told."""
    name = ".".join(filter(None, (table.schema, table.name)))
    if re.fullmatch(r"[\w.]+", name):
        with suppress(DatabaseError):
            return not inquiry.rows(database.connection, f"select 1 from {name} t {where} limit 1")
    return None


def _is_consumed(workspace: Workspace, launch: Launch, table: Key, *, or_purged: bool = False) -> bool:
    """Whether a plan empties it after it has passed its rows on."""
    from loadplan.operations.runs.workload_reader import WorkloadReader

    reader = WorkloadReader.of(workspace, launch)
    plans = [reader.of_whole_plan(launch, Target("plan", name, None)) for name in workspace.files.plan_files]
    for plan in filter(None, [reader.of_launch(launch), *plans]):
        is_read = False
        for effect in (each.effect for each in plan.loaders):
            is_read |= table in effect.sources and bool(effect.writes - {table})
            if is_read and table in effect.deletes and (or_purged or table not in effect.purges):
                return True
    return False


class StepMarks:
    """Of one database."""

    def __init__(self, connection: Connection, marks: Mapping[str, str]) -> None:
        self._database = database_of(connection)
        self.empty: dict[tuple[Loader, Key], bool | None] = {}  # whether a table has no rows of the date asked for
        self.is_moved_on: Callable[[Key], bool] = lambda _: False
        self._rows: dict[str, dict[str, str]] = defaultdict(dict)
        for token in (token for token in marks if token.startswith(STEP_DATES)):
            self._rows[token.removeprefix(STEP_DATES).partition("-")[0]][token] = marks[token]

    def has_run(self, step: DatedStep, day: date) -> bool:
        return any(dates.has(day) for table in step.tables for dates in self._series(step, table))

    def was_emptied(self, step: DatedStep, day: date) -> bool:
        """Whether a table has lost the rows that the step wrote for that date, and the step has not run since."""
        return any(
            any(dates.has_whole(day) for dates in self._series(step, table, emptied=True))
            and not any(dates.has(day) for dates in self._series(step, table))
            for table in step.tables
        )

    def tokens_with_rows(self, step: DatedStep, table: Key) -> list[str]:
        digests = step.tables[table] if table.database == self._database else ()
        rows = {token: text for digest in digests for token, text in self._rows.get(digest, {}).items()}
        return list(rows) if any(not text.endswith(" 0") for text in rows.values()) else []

    def doubled_tables(self, step: DatedStep, day: date) -> list[Key]:
        """Those to which the step has appended rows for that date, and would append them again."""
        return [each for each in step.doubled if self.has_rows(step, each, day) and not self.lacks(step, each)]

    def lacks(self, step: DatedStep, table: Key) -> bool:
        """Whether the table itself shows that the date is not loaded."""
        return bool(self.empty.get((step.loader, table))) and not self.is_moved_on(table)

    def has_rows(self, step: DatedStep, table: Key, day: date) -> bool:
        return any(dates.has_whole(day) for dates in self._series(step, table))

    def adding(self, steps: Iterable[tuple[DatedStep, bool]], day: date, owner: str) -> tuple[dict[str, str], set[str]]:
        """The rows to write, and the tokens that they replace. Each step comes with whether it wrote rows."""
        marks: dict[str, str] = {}
        replaced: set[str] = set()
        for step, has_rows in sorted(steps, key=lambda each: each[1]):  # of two with one digest, the last counts
            when = date.fromisoformat(step.day) if step.day else day
            # A rename counts no rows, but may bring the date's.
            for dates in (dates for table in step.tables for dates in self._series(step, table)):
                _, added, merged = dates.adding(when, owner, is_whole=has_rows or bool(step.loader.effect.carries))
                marks |= added
                replaced.update(merged)
        return marks, replaced

    def _series(self, step: DatedStep, table: Key, *, emptied: bool = False) -> Iterator[LoadedDates]:
        for digest in step.tables[table] if table.database == self._database else ():
            name = _emptied(digest) if emptied else digest
            yield LoadedDates(f"{STEP_DATES}{name}-", self._rows.get(name, {}))


def refuse_consumed_date(
    workspace: Workspace, launch: Launch, target: TargetDatabase, marks: StepMarks, watcher: Watcher
) -> None:
    """A step must not replace a date's rows once the plan has taken them out of its source."""
    database, remaining = workspace.pool[target.connection], _remaining(launch)
    for step, source, column in ((each, *pair) for each in target.dated_steps for pair in each.consumed.items()):
        day = date.fromisoformat(day_of(launch))
        tables = [each for each in step.tables if marks.has_rows(step, each, day)]
        if not tables or step.loader.name not in remaining:
            continue
        with closing(Inquiry(workspace.folder, {database.connection: database}, watcher)) as inquiry:
            is_gone = _is_empty(inquiry, database, source, _of_day(column, day)) if column else None
        if is_gone or (is_gone is None and not launch.passes_over):
            option = "" if is_gone else f", and add {'--force' if launch.after else '--fresh'}"
            raise RefusedError(
                f"{step.loader.step.place}: {step.loader.name} would delete the rows of {day} from {listed(tables)}, "
                f"and cannot read them again: the plan has removed or marked them in {source}. To load that date "
                f"again, first put all its rows back in {source}{option}."
            )


def _remaining(launch: Launch) -> set[str]:
    """The steps that are switched on and have not finished."""
    nodes = open_nodes(launch.engine.root, launch.engine.setup.switches)
    return {node.name for node in nodes if node.state.status != "done_previously"}


def refuse_loaded_date(launch: Launch, target: TargetDatabase, steps: list[DatedStep], marks: StepMarks) -> None:
    instance, remaining = launch.instance, _remaining(launch)
    found = [
        (step.loader, table, day)
        for step in steps
        if step.loader.name in remaining and (day := step.day or day_of(launch))
        for table in marks.doubled_tables(step, date.fromisoformat(day))
    ]
    if found:
        loader, table, day = found[0]
        problem = (
            f"{loader.step.place}: {target} already has the rows that {loader.name} appends to {table} for {day}, "
            "so this run would append them again."
        )
        again = (
            f"{restart_again(instance, launch.options)} --force" if launch.after else f"{run_command(instance)} --fresh"
        )
        rows = added_rows((each.name, [table]) for each, table, _ in found)
        raise RefusedError(choices(problem, [(again, f"only after you have deleted {rows} for that date")], "Type"))
