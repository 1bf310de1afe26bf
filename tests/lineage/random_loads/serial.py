"""Runs a load in its author's order with the plain driver, and measures what each script touches.

A script writes the tables whose rows differ afterwards. It reads a table if it writes other rows once that table is
changed. The author's own account only picks the experiments, and is checked by them.
"""

from collections import Counter
from typing import NamedTuple


class Touches(NamedTuple):
    reads: set  # of tables that other scripts write
    writes: set
    inserts: set  # those of its writes from which no row went missing


class SerialRun(NamedTuple):
    touches: dict  # of each script, in the first night
    nights: list  # the contents after each


def run_serially(load, database):
    touches, nights = {}, []
    database.create()
    for delivery in load.deliveries:
        database.replace(delivery)
        contents = database.contents()
        for script in load.scripts:
            if nights or not script.writes:
                database.execute(*script.statements)
            else:
                touches[script], contents = _measure(script, load, database, contents)
        nights.append(database.contents())
    return SerialRun(touches, nights)


def _measure(script, load, database, before):
    shared = {name for other in load.scripts if other is not script for name in other.writes}
    groups = [(name,) for name in sorted(shared & (script.reads | script.writes))]
    if unrelated := tuple(sorted(shared - script.reads - script.writes)):
        groups.append(unrelated)
    outcomes = {group: _outcome(script, group, load, database, before) for group in groups}
    database.execute(*script.statements)
    after = database.contents()
    writes = {name for name in after if after[name] != before[name]}
    inserts = {name for name in writes if before[name] <= after[name]}
    reads = set()
    for group, outcome in outcomes.items():
        if group[0] not in script.writes:
            differs = any(outcome[name] != after[name] for name in outcome)
        else:
            differs = group[0] in inserts and outcome[group[0]] != after[group[0]] - before[group[0]]
        if differs:
            reads.update(group)
    assert writes <= script.writes, f"the author is wrong about what {script.name} writes"
    assert reads.isdisjoint(unrelated), f"the author is wrong about what {script.name} reads"
    return Touches(reads, writes, inserts), after


def _outcome(script, changed, load, database, before):
    """What the script leaves in its tables if it finds these ones changed. Nothing of that lasts."""
    parents = {table.name for table in load.tables if table.is_parent}  # to empty one would change its child too
    database.execute("begin")
    database.execute(
        *(f"update {name} set v = v + 1" if name in parents else f"delete from {name}" for name in changed)
    )
    database.execute(*script.statements)
    outcome = database.contents(sorted(script.writes))
    database.execute("rollback")
    if load.dialect == "mariadb" and database.contents() != before:  # DDL has committed
        database.restore(before)
    for name in parents.intersection(changed, outcome):
        outcome[name] -= Counter((key, value + 1) for key, value in before[name])
    return outcome
