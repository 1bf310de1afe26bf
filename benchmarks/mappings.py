"""Mappings beside psql and dlt, as whole processes. Arguments: POSTGRESQL_URL [ROWS ...]

The tables s and t of that database are dropped.
In the environment, ROUNDS repeats each run, SHAPES picks narrow or wide, and DLT_BACKEND may be connectorx.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from harness import HERE, LOADPLAN, QUIET, print_table, program_of, write

KINDS = {
    "bigint": "n * 7 % 100003",
    "decimal(12,2)": "(n % 99991 / 100.0)::decimal(12,2)",
    "date": "date '2020-01-01' + (n % 1500)::integer",
    "text": "'name ' || n % 50021",
}
SHAPES = {"narrow": 1, "wide": 6}  # columns of each kind, besides the key
ENVIRONMENT = os.environ | QUIET | {"RUNTIME__DLTHUB_TELEMETRY": "false"}


def psql(url, *commands):
    return ["psql", url, "-qX", "-v", "ON_ERROR_STOP=1", *(f"--command={each}" for each in commands)]


def measured(command, folder):
    """Seconds, and peak megabytes. A child's peak starts at its parent's size, so this process loads no data."""
    with (folder / "output.log").open("w") as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, env=ENVIRONMENT)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed:\n{(folder / 'output.log').read_text()[-2000:]}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def compare(url, rows, shape, folder):
    columns = [(f"c{n}", kind, sql) for n, (kind, sql) in enumerate([*KINDS.items()] * SHAPES[shape])]
    table = f"create table t (id bigint, {', '.join(f'{name} {kind}' for name, kind, _ in columns)})"
    values = ", ".join(f"{sql} as {name}" for name, _, sql in columns)
    whole, changes = folder / "whole.csv", folder / "changes.csv"
    changed = f"select id + {rows // 20} as id, {', '.join(c[0] for c in columns)} from s where id > {rows * 9 // 10}"
    setup = psql(
        url,
        "drop table if exists s, t",
        f"create table s as select n as id, {values} from generate_series(1, {rows}::bigint) n",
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
        yield "Merge of a tenth", "dlt", ours("merge"), measured([*dlt, changes, "merge"], peer)
        empty()
        backend = os.environ.get("DLT_BACKEND", "pyarrow")  # or connectorx, which holds all rows in memory
        yield "PostgreSQL into DuckDB", f"dlt, {backend}", ours("query"), measured([*dlt, url, "append", backend], peer)

    for laps in zip(*[list(lap()) for _ in range(int(os.environ.get("ROUNDS", "1")))], strict=True):
        (seconds, peak), (theirs, their_peak) = (
            [median(each) for each in zip(*(lap[side] for lap in laps), strict=True)] for side in (2, 3)
        )
        work, name = laps[0][:2]
        yield (
            *(work, f"{rows:,} {shape}", f"{seconds:.2f} s, {peak:.0f} MB"),
            *(f"{name}: {theirs:.2f} s, {their_peak:.0f} MB", f"{theirs / seconds:.2f}x"),
        )


def main(url, *sizes):
    rows = [("Work", "Rows", "loadplan", "Peer", "The peer takes")]
    for size in map(int, sizes or (10_000, 5_000_000)):
        for shape in os.environ.get("SHAPES", "narrow wide").split():
            with TemporaryDirectory() as scratch:
                rows += compare(url, size, shape, Path(scratch))
    print_table(rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
