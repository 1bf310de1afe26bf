"""Mappings beside psql and dlt, as whole processes. Arguments: POSTGRESQL_URL [pipe]

With `pipe`, it runs only the comparison with a binary COPY from one psql into another.
"""

import resource
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from harness import (
    HERE,
    LOADPLAN,
    Contender,
    faster,
    in_megabytes,
    print_table,
    program_of,
    scratch_database,
    shown,
    table_of,
    under,
    within,
    write,
)

KINDS = {
    "bigint": "n * 7 % 100003",
    "decimal(12,2)": "(n % 99991 / 100.0)::decimal(12,2)",
    "date": "date '2020-01-01' + (n % 1500)::integer",
    "text": "'name ' || n % 50021",
}
SHAPES = {"narrow": 1, "wide": 6}  # columns of each kind, besides the key
ROUNDS = 3
PIPED_ROWS, PIPED_ROUNDS = 2_000_000, 7


def psql(url, *commands):
    return ["psql", url, "-qX", "-v", "ON_ERROR_STOP=1", *(f"--command={each}" for each in commands)]


def measured(command, folder):
    """Seconds, and peak megabytes. A child's peak starts at its parent's size, so this process loads no data."""
    contender = Contender(command, folder)
    return contender.seconds(), contender.megabytes


def tables(rows, shape):
    """The names of the columns besides the key, and SQL that creates the filled source s and the empty target t."""
    columns = [(f"c{n}", kind, sql) for n, (kind, sql) in enumerate([*KINDS.items()] * SHAPES[shape])]
    values = ", ".join(f"{sql} as {name}" for name, _, sql in columns)
    return (
        [name for name, _, _ in columns],
        f"create table s as select n as id, {values} from generate_series(1, {rows}::bigint) n",
        f"create table t (id bigint, {', '.join(f'{name} {kind}' for name, kind, _ in columns)})",
    )


def children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def compare_with_pipe(source, target, shape, folder):
    """Shows the round with the median ratio, so that a machine whose load changes treats both alike."""
    _, filled, empty = tables(PIPED_ROWS, shape)
    measured(psql(source, filled, "vacuum analyze s"), folder)
    measured(psql(target, empty), folder)
    write(
        folder,
        {
            "loadplan.yaml": f"connections: {{db: '{target}', source: '{source}'}}",
            "scenarios/m.yaml": "mapping: {from: {connection: source, sql: select * from s}, into: t}",
        },
    )
    ends = psql(source, "copy s to stdout (format binary)"), psql(target, "copy t from stdin (format binary)")
    pipe = ["bash", "-o", "pipefail", "-c", " | ".join(map(shlex.join, ends))]
    all_arrived = f"do $$ begin assert (select count(*) from t) = {PIPED_ROWS}; end $$"

    def lap(command):
        before = children_cpu_seconds()
        seconds, megabytes = measured(command, folder)
        cpu_seconds = children_cpu_seconds() - before
        measured(psql(target, all_arrived, "truncate t", "checkpoint"), folder)
        return seconds, cpu_seconds, megabytes

    _, *laps = [(lap([LOADPLAN, "run", "m"]), lap(pipe)) for _ in range(PIPED_ROUNDS + 1)]  # the first warms caches
    work = f"PostgreSQL into PostgreSQL, {PIPED_ROWS:,} {shape} rows"
    ours, theirs = sorted(laps, key=lambda pair: pair[0][0] / pair[1][0])[len(laps) // 2]
    result = within(work, ours[0], "piped binary COPY", theirs[0], 1.5)
    yield replace(result, found=f"{result.found}; client CPU {shown(ours[1])} against {shown(theirs[1])}")
    yield under("Its memory", max(ours[2] for ours, _ in laps), 500, in_megabytes)


def compare(url, rows, shape, folder):
    names, filled, table = tables(rows, shape)
    whole, changes = folder / "whole.csv", folder / "changes.csv"
    changed = f"select id + {rows // 20} as id, {', '.join(names)} from s where id > {rows * 9 // 10}"
    setup = psql(
        url,
        "drop table if exists s, t",
        filled,
        rf"\copy s to '{whole}' csv header",
        rf"\copy ({changed}) to '{changes}' csv header",
    )
    measured(setup, folder)
    project = write(
        folder / "loadplan",
        {
            "loadplan.yaml": f"connections: {{db: 'duckdb:///db.duckdb', pg: '{url}'}}",
            "scenarios/table.sql": table,
            "scenarios/copy.yaml": f"mapping: {{from: {{file: {whole}}}, into: {{connection: pg, table: t}}}}",
            "scenarios/csv.yaml": f"mapping: {{from: {{file: {whole}}}, into: t}}",
            "scenarios/merge.yaml": f"mapping: {{from: {{file: {changes}}}, into: t, mode: merge, key: id}}",
            "scenarios/query.yaml": "mapping: {from: {connection: pg, sql: select * from s}, into: t}",
        },
    )
    dlt, peer = [program_of("dlt"), HERE / "peers/with_dlt.py"], folder / "dlt"

    def ours(name):
        return measured([LOADPLAN, "run", name], project)

    def empty():
        measured(psql(url, "drop table if exists t", table), folder)
        (project / "db.duckdb").unlink(missing_ok=True)
        ours("table")
        shutil.rmtree(peer, ignore_errors=True)
        peer.mkdir()

    def lap():
        empty()
        copy = measured(psql(url, rf"\copy t from '{whole}' csv header"), folder)
        empty()
        yield "CSV into PostgreSQL", r"\copy", ours("copy"), copy
        yield "CSV into DuckDB", "dlt", ours("csv"), measured([*dlt, whole, "append"], peer)
        yield "Merge of a tenth in DuckDB", "dlt", ours("merge"), measured([*dlt, changes, "merge"], peer)
        empty()
        yield "PostgreSQL into DuckDB", "dlt", ours("query"), measured([*dlt, url, "append", "connectorx"], peer)

    peaks = []
    for laps in zip(*[list(lap()) for _ in range(ROUNDS)], strict=True):
        seconds, theirs = (median(lap[side][0] for lap in laps) for side in (2, 3))
        work, name = f"{laps[0][0]}, {rows:,} {shape} rows", laps[0][1]
        yield faster(work, seconds, name, theirs, 2) if name == "dlt" else within(work, seconds, name, theirs, 1.5)
        peaks += [lap[2][1] for lap in laps]
    yield under("The most memory of those four", max(peaks), 500, in_megabytes)


def measure(url, only=None):
    for shape in SHAPES:
        with TemporaryDirectory() as scratch, scratch_database(url) as source, scratch_database(url) as target:
            yield from compare_with_pipe(source, target, shape, Path(scratch))
    if only == "pipe":
        return
    for rows, shape in ((10_000, "narrow"), (5_000_000, "narrow"), (5_000_000, "wide")):
        with TemporaryDirectory() as scratch, scratch_database(url) as database:
            yield from compare(database, rows, shape, Path(scratch))


if __name__ == "__main__":
    print_table(table_of(measure(*sys.argv[1:])))
