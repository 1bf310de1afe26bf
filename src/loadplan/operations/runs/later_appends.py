"""What later instances, of any plan, have done to the tables that a restart appends to or sets."""

import re
from collections.abc import Iterator
from itertools import product

from loadplan.engine.engine import Engine
from loadplan.model.errors import some
from loadplan.model.variables import mentioned
from loadplan.operations.runs.dated_steps import DatedSteps
from loadplan.operations.runs.input_consumers import consumers_of, own_inputs_consumed
from loadplan.operations.runs.row_filters import applied_filters, differing
from loadplan.operations.runs.value_bounds import NO_LOWER_BOUND, has_lower_bound
from loadplan.operations.runs.watermark_tables import row_keys_of
from loadplan.operations.runs.workloads import Loader, Workload

_RANGE = re.compile(r"(?i)(?:>=?|\bbetween\b)[^;$]{0,30}\$\{|\}'?\s*<(?!>)")
_BETWEEN_END = re.compile(r"(?is)\bbetween\b.*?\band\b([^}]*\})")


def later_writes(own: Workload, later: list[Workload], engine: Engine) -> Iterator[tuple[Loader, Loader, bool, str]]:
    """Each remaining step that would undo or repeat a later one, whether its table is a watermark, and the harm."""
    theirs = [(other, e, chain) for other in later for e, chain, _ in DatedSteps(other).walk() if e.name in other.work]
    moves = consumers_of(own.tree.root, own.loaders, {e.name for e in own.loaders}, in_graphs=True)
    readers = {(each.step, each.table): each.readers for each in moves if each.verb == "move"}
    read_at = {name: work.session for name, work in own.work.items() if name not in own.open_steps}
    frozen = {name for node in engine.nodes for name in node.state.values or ()}
    deleted = {table for each in own.remaining for table in each.effect.deletes - each.effect.purges}
    staged = deleted & {table for each in own.remaining for table in each.effect.inputs}
    for (loader, chain, _), (other, last, feeders) in product(DatedSteps(own).walk(), theirs):
        effect, by = loader.effect, f"Instance {other.instance.id} of {other.instance.plan} has since"
        shared = (effect.writes & last.effect.writes) - effect.clears - last.effect.clears
        for table in sorted(shared) if loader.name in own.open_steps else ():
            names, now = [*(e.name for e in chain), *readers.get((loader, table), ())], other.work[last.name].session
            is_stale = any(read_at.get(name, now) < now for name in names) or any(e.reads & frozen for e in chain)
            # Loads that share a table tell their rows apart by constants.
            ours, others = ({key for each in side for key in row_keys_of(each)} for side in (chain, feeders))
            is_alike, inputs = ours <= others or others <= ours, {key for each in chain for key in each.effect.inputs}
            if is_move := (loader, table) in readers or table in own_inputs_consumed(loader) & loader.limits:
                is_harmful = is_stale and (is_alike or row_keys_of(loader) <= others)
                harm = f"{by} moved {table}. If {loader.name} sets it back, the next run loads rows twice."
            else:
                is_reloaded = is_alike and any(inputs & each.effect.sources for each in feeders)
                is_reloaded |= bool(inputs) and any(table in each.effect.replaces for each in other.finished)
                has_bound = any(step.limits & each.effect.writes for step in chain for each in other.finished)
                doubles = table in effect.repeats - deleted and (is_stale or not has_bound)
                is_harmful = is_reloaded and (doubles or (is_stale and table in (effect.updates | deleted) - staged))
                harm = f"{by} loaded {table}, and {loader.name} may repeat or overwrite those rows."
            if is_harmful:
                yield loader, last, is_move, harm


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
