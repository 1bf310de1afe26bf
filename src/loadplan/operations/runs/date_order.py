"""A run or a restart keeps to the order of load dates wherever a backfill has to."""

import re
from datetime import UTC, datetime, timedelta

from loadplan.model.errors import RefusedError
from loadplan.operations.runs.append_history import is_part
from loadplan.operations.runs.commands import backfill_command, choices, restart_again, run_command
from loadplan.operations.runs.dated_steps import DatedSteps, selects_one
from loadplan.operations.runs.launch import Launch
from loadplan.operations.workspace import Workspace
from loadplan.sql.conditions import without_comments

# With a lower limit and no upper one, it is sure to remove the later dates. So --force is not offered.
_OPEN_DELETE = re.compile(r"\bdelete\b(?:(?!\bselect\b)[^;<])*>[^;<]*(?:;|$)", re.IGNORECASE)


def refuse_date_out_of_order(workspace: Workspace, launch: Launch) -> None:
    """A loader goes by its last run, so once one older date is forced, those after it follow unasked."""
    own = launch.instance
    if not (day := own.day) or launch.passes_over or launch.options.backfill:  # which has looked at its whole range
        return
    later_dates = {
        digest: last
        for target in launch.targets
        for digests in target.order_digests.values()
        for digest in digests
        if (last := target.last_dates.get(digest, "")) > day
    }
    tomorrow = str(datetime.now(UTC).date() + timedelta(1))  # it may have begun in another zone
    is_future = day > tomorrow and not (launch.after or launch.options.fire)
    if not (is_future or later_dates):
        return
    from loadplan.operations.runs.last_runs import LastRuns
    from loadplan.operations.runs.repetition import Repetition
    from loadplan.operations.runs.step_marks import is_emptied
    from loadplan.operations.runs.workload_reader import WorkloadReader

    reader = WorkloadReader.of(workspace, launch)
    repetition = Repetition(plan := reader.of_launch(launch))
    again = f"{restart_again(own, launch.options)} --force" if launch.after else f"{run_command(own)} --fresh"
    watermarks = list(repetition.date_watermarks())
    if is_future and watermarks:
        problem = f"{day} is in the future, and {own.plan} would keep it as a watermark, so later runs would skip rows."
        raise RefusedError(choices(problem, [(again, "only if all rows up to it exist")], "Correct the date, or type"))
    # A load of all rows up to its date has taken those of older dates, and its watermark is kept from going back.
    ranges = [each for each in watermarks if not any(selects_one(step, "load_date") for step in each[0])]
    digests = {(loader, table): found for loader, table, found in DatedSteps(plan).order_digests()}
    for overwrite in repetition.overwrites():
        if any(overwrite.loader in steps or overwrite.table in tables for steps, tables in ranges):
            continue
        loader = overwrite.loader
        later = max((later_dates.get(each, "") for each in digests.get((loader, overwrite.table), ())), default="")
        if later and not is_emptied(workspace, launch, overwrite.table):
            if is_part(own) and any(
                Repetition(whole).is_stage(overwrite.table, {name for name, each in steps.items() if each is loader})
                for whole, steps in LastRuns(reader, launch, plan).plans()
            ):
                continue
            repair = f"only if you then load each date up to {later} again, in order, without doubling its rows"
            is_lost = launch.after and not overwrite.is_read and _OPEN_DELETE.search(without_comments(loader.text))
            if is_lost and not repetition.unsafe() and (command := backfill_command(own, later)):
                effect = "load them in order" + (f", once instance {own.id} is abandoned" if own.is_open else "")
                raise RefusedError(choices(overwrite.problem(day, later), [(command, effect)], "Type"))
            lead = f"Backfill the dates from {day} to {later}, or type"
            raise RefusedError(choices(overwrite.problem(day, later), [(again, repair)], lead))
