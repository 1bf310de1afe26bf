"""Which rows must be deleted before an instance repeats an append that later instances have run too."""

import re

from loadplan.engine.engine import Engine
from loadplan.model.errors import some
from loadplan.model.variables import mentioned
from loadplan.operations.runs.dated_steps import DatedSteps
from loadplan.operations.runs.row_filters import applied_filters, differing
from loadplan.operations.runs.value_bounds import NO_LOWER_BOUND, has_lower_bound
from loadplan.operations.runs.workloads import Loader, Workload

_RANGE = re.compile(r"(?i)(?:>=?|\bbetween\b)[^;$]{0,30}\$\{|\}'?\s*<(?!>)")
_BETWEEN_END = re.compile(r"(?is)\bbetween\b.*?\band\b([^}]*\})")


def later_appends_note(own: Workload, engine: Engine, later: list[Workload], appenders: set[Loader]) -> str:
    """A sentence or two for a refusal. Empty if the repeat reads no rows but the instance's own."""
    steps, applied = DatedSteps(own), applied_filters(own, later)
    twins = [(other, own.twins_in(other)) for other in later]
    refreshed = {name for node in engine.nodes for name in node.state.values or ()}
    notes = []
    for loader, chain, _ in (each for each in steps.walk() if each[0] in appenders):
        runs = {
            twin: other.instance.id
            for other, found in twins
            for twin in found.get(loader, ())
            if twin.name in other.work
        }
        repeated = [each for each in chain if each.name in own.open_steps]
        if not runs or loader not in applied:
            continue
        code = "\n".join(each.text for each in repeated)
        names = {name for each in repeated for name in each.selects_by}
        # Container steps keep their refreshed values, unless they are redone too.
        kept = refreshed.union(own.instance.values, *(each.values for each in repeated), ["load_timestamp"])
        has_watermark = any((each.limits & each.effect.sources & steps.filled) - steps.staging for each in repeated)
        upper = names.intersection(mentioned(" ".join([*NO_LOWER_BOUND.findall(code), *_BETWEEN_END.findall(code)])))
        is_exact = bool(applied[loader]) and all(each.is_exact for each in applied[loader]) and not _RANGE.search(code)
        if (upper or is_exact) and names <= kept and not has_watermark:
            runs = {twin: number for twin, number in runs.items() if not differing(applied[loader], applied[twin])}
        else:
            has_watermark |= has_lower_bound(code, names) and bool(_RANGE.search(code))
        if not runs:
            continue
        others = some([f"instance {number}" for number in sorted({*runs.values()})])
        if has_watermark:
            notes.append(
                f"{loader.name} would also read the rows that it has since added in {others}. Delete those too, "
                "provided that the source still has them."
            )
        else:
            notes.append(
                f"{loader.name} has since run in {others}, and would read its input as it is now. Make sure that the "
                f"input has the rows of instance {own.instance.id}, and no later ones."
            )
    return " ".join(notes)
