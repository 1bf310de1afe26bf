"""105 small SQL loaders in four layers, beside no orchestrator, dbt and SQLMesh. Arguments: [POSTGRESQL_URL]"""

import sys
from contextlib import ExitStack, closing
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import psycopg
from harness import (
    HERE,
    LOADPLAN,
    Contender,
    faster,
    print_table,
    program_of,
    race,
    scratch_database,
    table_of,
    within,
    write,
)

DUCKDB = "duckdb:///vault.duckdb"
LAYERS = {"stg": 20, "hub": 25, "lnk": 25, "sat": 35}


def queries(rows, table):
    """By loader. `table` spells a reference to another."""
    for layer, count in LAYERS.items():
        for n in range(count):
            stage, hub, other, link = map(table, (f"stg_{n % 20}", f"hub_{n}", f"hub_{(n + 1) % 25}", f"lnk_{n % 25}"))
            yield (
                f"{layer}_{n}",
                {
                    "stg": f"select id, md5(id::text) as hk, id * {n + 1} val from generate_series(1, {rows}) t(id)",
                    "hub": f"select distinct hk, id from {stage}",
                    "lnk": f"select md5(l.hk || r.hk) as lk, l.hk from {hub} l join {other} r on l.id = r.id",
                    "sat": f"select lk, val, md5(val::text) as diff from {link} l join {stage} s on l.hk = s.hk",
                }[layer],
            )


def connect(folder, url):
    return closing(duckdb.connect(folder / "vault.duckdb") if url == DUCKDB else psycopg.connect(url, autocommit=True))


def with_scripts(folder, rows, url):
    start = "create or replace table {0}" if url == DUCKDB else "drop table if exists {0};\ncreate table {0}"
    loaders = queries(rows, "dv.{}".format)
    write(folder, {f"sql/{name[:3]}/{name}.sql": f"{start.format(f'dv.{name}')} as {sql}" for name, sql in loaders})
    with connect(folder, url) as database:
        database.execute("create schema dv")
    return folder


def floor(folder, rows, url):
    command = [sys.executable, HERE / "peers/with_nothing.py", url, *(f"sql/{layer}" for layer in LAYERS)]
    return Contender(command, with_scripts(folder, rows, url))


def loadplan(folder, rows, url):
    return Contender([LOADPLAN, "run", "sql", "--db", url], with_scripts(folder, rows, url))


def dbt(folder, rows):
    models = {f"models/{name}.sql": sql for name, sql in queries(rows, lambda name: f"{{{{ ref('{name}') }}}}")}
    project = "name: vault\nprofile: vault\nmodels: {+materialized: table}\nflags: {send_anonymous_usage_stats: false}"
    profile = "vault: {target: t, outputs: {t: {type: duckdb, path: vault.duckdb, schema: dv, threads: 4}}}"
    write(folder, models | {"dbt_project.yml": project, "profiles.yml": profile})
    return Contender([program_of("dbt", "dbt"), "run", "--quiet", "--log-level-file", "none"], folder)


def sqlmesh(folder, rows):
    """It runs a model once a day, so each round is the next day. The untimed first round applies the plan."""
    loaders = queries(rows, "dv.{}".format)
    config = """
gateways: {only: {connection: {type: duckdb, database: vault.duckdb, concurrent_tasks: 4}}}
model_defaults: {dialect: duckdb, start: 2025-01-01}
disable_anonymized_analytics: true
"""
    write(
        folder,
        {"config.yaml": config} | {f"models/{n}.sql": f"model (name dv.{n}, kind full);\n{q}" for n, q in loaders},
    )
    program, first = program_of("sqlmesh", "sqlmesh"), date(2025, 1, 2)

    def commands():
        yield [program, "plan", "--auto-apply", "--no-prompts", "--skip-tests", "--execution-time", str(first)]
        for day in range(1000):
            yield [program, "run", "--skip-janitor", "--end", str(first + timedelta(day))]

    contender, each = Contender([], folder), commands()
    contender.before = lambda: setattr(contender, "command", next(each))
    return contender


def compare(rows, rounds, server=None, peers=()):
    with TemporaryDirectory() as scratch, ExitStack() as stack:
        urls = {tool: stack.enter_context(scratch_database(server)) if server else DUCKDB for tool in (floor, loadplan)}
        contenders = {tool: tool(Path(scratch, tool.__name__), rows, url) for tool, url in urls.items()}
        contenders |= {peer: peer(Path(scratch, peer.__name__), rows) for peer in peers}
        seconds = race(contenders, rounds)
        for tool, url in urls.items():
            with connect(contenders[tool].folder, url) as database:
                assert database.execute("select count(*) from dv.sat_34").fetchone() == (rows,)
    work = f"105 loaders of {rows:,} rows on {'PostgreSQL' if server else 'DuckDB'}"
    yield within(work, seconds[loadplan], "no orchestrator", seconds[floor], 1.25)
    for peer in peers:
        yield faster(work, seconds[loadplan], {dbt: "dbt", sqlmesh: "SQLMesh"}[peer], seconds[peer], 5)


def measure(url=None):
    yield from compare(1000, 7, peers=(dbt, sqlmesh))
    yield from compare(100_000, 3)
    for rows, rounds in ((1000, 7), (20_000, 3)) if url else ():
        yield from compare(rows, rounds, url)


if __name__ == "__main__":
    print_table(table_of(measure(*sys.argv[1:])))
