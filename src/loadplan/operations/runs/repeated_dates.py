"""An append of one date's rows that another plan, a selection or a lone scenario has made for that date."""

from loadplan.operations.runs.append_history import is_part
from loadplan.operations.runs.clean_ups import doubling_steps
from loadplan.operations.runs.consumed_input import Execution
from loadplan.operations.runs.row_filters import Filters, planned_filters
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.repository.records import Instance


def dated_appends(own: Workload) -> list[Loader]:
    """Those whose rows are chosen by the load date, and by nothing that may change. A header's `writes` may merge."""
    filters, doubling = planned_filters(own), doubling_steps(own.remaining, set(own.open_steps))
    return [
        loader
        for loader in own.remaining
        if loader.name in doubling and loader.step.writes is None and _is_dated(filters[loader])
    ]


def same_date_append(own: Workload, appender: Loader, earlier: list[Execution]) -> Execution | None:
    """Unless a step has changed its input or deleted from its target since."""
    filters = planned_filters(own)
    staged = {table for loader in own.remaining if _is_dated(filters[loader]) for table in loader.effect.writes}
    inputs = {table for loader in own.remaining if _is_dated(filters[loader]) for table in loader.effect.sources}
    inputs -= staged
    if any(not inputs.isdisjoint(each.effect.writes) for each in own.remaining[: own.remaining.index(appender)]):
        return None
    for first in reversed(earlier):
        effect, instance = first.loader.effect, first.workload.instance
        if appender.effect.appends <= effect.deletes - effect.purges or not inputs.isdisjoint(effect.writes):
            return None
        if first.step is appender and planned_filters(first.workload).get(first.loader) == filters[appender]:
            if is_same_run(instance, own.instance):
                return None
            if first.takes_rows:
                return first
    return None


def is_same_run(earlier: Instance, own: Instance) -> bool:
    """A plan may repeat its own date. Whoever runs more of it after a selection does not ask for a repeat."""
    selections = {(each.arguments.select, each.arguments.exclude) for each in (earlier, own)}
    return earlier.plan == own.plan and (len(selections) == 1 or not is_part(earlier))


def _is_dated(filters: Filters) -> bool:
    return any(each.name == "load_date" for each in filters) and all(each.is_exact for each in filters)
