"""Where a part stands in its procedure or package, so that its outcome can be read as the whole's."""

from collections.abc import Iterable

from msgspec.structs import replace

from loadplan.model.errors import plural
from loadplan.model.states import END, LOST, NO_ROWS, OK, Frame, Outcome, Progress

LONGEST_MESSAGE = 4000  # it is stored with the progress


def finished(progress: Progress | None) -> Outcome:
    """The outcome of a script or a mapping that has come to its end with this progress."""
    if not progress:
        return Outcome(OK, None, NO_ROWS)
    warning = f"{plural(rejected, 'row')} rejected." if (rejected := progress.counts.errors) else None
    return Outcome(OK, warning, progress.counts, changed_rows=progress.changed_rows)


def advanced(after: Progress, outcome: Outcome) -> Progress:
    """Once a part has ended with this outcome, and the whole goes on. Changes are known of SQL, and where counted."""
    return replace(
        after,
        statements=after.statements + 1,
        counts=after.counts.plus_known(outcome.counts),
        changed_rows=after.changed_rows or outcome.changed_rows or bool(outcome.counts.rows),
        warning="\n".join(filter(None, (after.warning, outcome.error)))[:LONGEST_MESSAGE] or None,
        has_gap=after.has_gap or outcome.has_gap,
        values=after.values | outcome.values,
    )


def completed(progress: Progress) -> Outcome:
    return Outcome(
        OK,
        progress.warning,
        progress.counts,
        values=progress.values,
        changed_rows=progress.changed_rows,
        has_gap=progress.has_gap or bool(progress.failed),
    )


def stopped(before: Progress, outcome: Outcome) -> Outcome:
    """The whole's outcome if it ends with this failure of a part."""
    inner = outcome.progress
    progress = replace(before, inner=inner, changed_rows=before.changed_rows or bool(inner and inner.changed_rows))
    counts = before.counts.plus_known(inner.counts) if inner else before.counts
    return replace(outcome, counts=counts, progress=progress if before.statements or inner else None)


def enclosed(frames: Iterable[Frame], outcome: Outcome) -> Outcome:
    """For recovery: the session's outcome, if the runner died when its innermost part had this one."""
    for frame in reversed(list(frames)):
        if outcome.return_code != OK:
            outcome = stopped(frame.before, outcome)
        elif (after := advanced(frame.after, outcome)).at == END:
            outcome = completed(after)
        else:
            outcome = Outcome(LOST, f"it was cut off before {after.at}.", after.counts, after)
    return outcome
