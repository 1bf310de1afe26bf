"""Mappings beside psql and dlt, as whole processes. Arguments: POSTGRESQL_URL"""

import shutil
import sys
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


def psql(url, *commands):
    return ["psql", url, "-qX", "-v", "ON_ERROR_STOP=1", *(f"--command={each}" for each in commands)]


def measured(command, folder):
    """Seconds, and peak megabytes. A child's peak starts at its parent's size, so this process loads no data."""
    contender = Contender(command, folder)
    return contender.seconds(), contender.megabytes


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


def measure(url):
    for rows, shape in ((10_000, "narrow"), (5_000_000, "narrow"), (5_000_000, "wide")):
        with TemporaryDirectory() as scratch, scratch_database(url) as database:
            yield from compare(database, rows, shape, Path(scratch))


if __name__ == "__main__":
    print_table(table_of(measure(*sys.argv[1:])))
