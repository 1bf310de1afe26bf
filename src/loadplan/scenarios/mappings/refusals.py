"""Finds the values that a database refuses, where only its own conversion can tell: uuids, enums, domains and so on.

The database tries all values at once. If it refuses, it tries each half, until each refused value is alone.
"""

from collections.abc import Callable, Iterator
from itertools import islice

import pyarrow as pa

from loadplan.databases.bulk.base import Column
from loadplan.scenarios.files import FILE, LINE, PROBLEM
from loadplan.scenarios.mappings.staging import Stage
from loadplan.scenarios.session import CancelledError, Session

_RANK, _VALUE = "_loadplan_rank", "_loadplan_value"


def _refused(accepts: Callable[[int, int], bool], first: int, last: int) -> Iterator[int]:
    if accepts(first, last):
        return
    if first == last:
        yield first
        return
    middle = (first + last) // 2
    yield from _refused(accepts, first, middle)
    yield from _refused(accepts, middle + 1, last)


def refused_rows(stage: Stage, name: str, target: Column, session: Session, only_first: bool) -> str | None:
    """A condition for the staged rows whose value the target refuses. None if there is no such row.

    With `only_first`, it holds just for the first such row.
    """
    port, source, value = stage.port, stage.columns[name], stage.port.quote(name)
    if not port.needs_trial(source, target):
        return None
    rows = f"from {stage.table} where {PROBLEM} is null"
    if port.accepts(f"select {value} as {_VALUE} {rows}", _VALUE, source, target):
        return None
    # Equal values share a rank, so that a value which fills a column is tried once.
    order = f"{FILE}, {LINE}" if only_first else port.exact_text(value)
    place = f"coalesce({FILE}, '') as {FILE}, {LINE}"
    ranked = port.indexed_copy(
        f"select dense_rank() over (order by {order}) as {_RANK}, {value} as {_VALUE}, {place} {rows}", _RANK
    )

    def accepts(first: int, last: int) -> bool:
        if session.cancelled:
            raise CancelledError
        query = f"select {_VALUE} from {ranked} where {_RANK} between {first} and {last}"
        return port.accepts(query, _VALUE, source, target)

    [(count,)] = port.run(f"select max({_RANK}) from {ranked}")
    found = _refused(accepts, 1, count or 1)
    ranks = pa.array(list(islice(found, 1 if only_first else None)), pa.int64())
    port.create(refused := f"{ranked}_2", [(_RANK, "bigint")], temporary=True)
    port.write(refused, [_RANK], [pa.record_batch([ranks], [_RANK])])
    port.analyze(refused)
    own = [f"coalesce({stage.table}.{FILE}, '')", f"{stage.table}.{LINE}"]
    stage.helpers += [ranked, refused]
    return port.among(own, f"select {FILE}, {LINE} from {ranked} join {refused} using ({_RANK})")
