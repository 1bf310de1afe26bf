"""105 small SQL loaders in four layers on DuckDB, beside no orchestrator, dbt and SQLMesh.

Arguments: [ROUNDS [ROWS]]. A negative ROUNDS leaves out dbt and SQLMesh.
"""

import sys
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from harness import HERE, LOADPLAN, Contender, print_table, program_of, race, write

LAYERS = {"stg": 20, "hub": 25, "lnk": 25, "sat": 35}


def queries(rows, table):
    """By loader. `table` spells a reference to another."""
    for layer, count in LAYERS.items():
        for n in range(count):
            stage, hub, other, link = map(table, (f"stg_{n % 20}", f"hub_{n}", f"hub_{(n + 1) % 25}", f"lnk_{n % 25}"))
            yield (
                f"{layer}_{n}",
                {
                    "stg": f"select id, md5(id::text) as hk, id * {n + 1} as val from range({rows}) as ids(id)",
                    "hub": f"select distinct hk, id from {stage}",
                    "lnk": f"select md5(l.hk || r.hk) as lk, l.hk from {hub} l join {other} r on l.id = r.id",
                    "sat": f"select lk, val, md5(val::text) as diff from {link} l join {stage} s on l.hk = s.hk",
                }[layer],
            )


def with_scripts(folder, rows):
    loaders = queries(rows, "dv.{}".format)
    write(
        folder, {f"sql/{name[:3]}/{name}.sql": f"create or replace table dv.{name} as {sql}" for name, sql in loaders}
    )
    duckdb.connect(folder / "vault.duckdb").execute("create schema dv").close()
    return folder


def loadplan(folder, rows, cold):
    forget = (lambda: (folder / ".loadplan/lineage.cache").unlink(missing_ok=True)) if cold else None
    return Contender([LOADPLAN, "run", "sql", "--db", "duckdb:///vault.duckdb"], with_scripts(folder, rows), forget)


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


def main(rounds=7, rows=1000):
    with TemporaryDirectory() as scratch:
        home, floor = Path(scratch), [sys.executable, HERE / "peers/with_nothing.py", *(f"sql/{x}" for x in LAYERS)]
        contenders = {
            "No orchestrator": Contender(floor, with_scripts(home / "floor", rows)),
            "loadplan": loadplan(home / "warm", rows, cold=False),
            "loadplan, with no lineage cache": loadplan(home / "cold", rows, cold=True),
        }
        if rounds > 0:
            contenders |= {"dbt": dbt(home / "dbt", rows), "SQLMesh": sqlmesh(home / "sqlmesh", rows)}
        seconds = race(contenders, abs(rounds))
        for contender in contenders.values():
            with duckdb.connect(contender.folder / "vault.duckdb") as database:
                assert database.execute("select count(*) from dv.sat_34").fetchone() == (rows,)
    ratios = [(f"{s / seconds['No orchestrator']:.2f}x", f"{s / seconds['loadplan']:.2f}x") for s in seconds.values()]
    lines = [(name, f"{s:.2f} s", *ratio) for (name, s), ratio in zip(seconds.items(), ratios, strict=True)]
    print_table([("Tool", "Whole process", "Of no orchestrator's", "Of loadplan's"), *lines])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
