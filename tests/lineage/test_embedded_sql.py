"""A shell or Python step whose own text shows that it only clears a table that it declares."""

import sys

import pytest

HEADER = "# loadplan: {reads: [], writes: [landing]}\n"
LOAD = "insert into fact select * from landing"


def python(*lines):
    return "py", "def main():\n" + "".join(f"    {line}\n" for line in lines)


CLEAN_UPS = [
    ("sh", 'psql -c "truncate landing"'),
    ("sh", "# it's over\necho clearing landing\npsql --command='TRUNCATE TABLE main.landing;' \\\n -q"),
    ("sh", "psql <<'SQL'\n\\set ON_ERROR_STOP on\nbegin;\ndelete from landing;\ncommit;\nSQL\nrm -f landing/*.csv"),
    ("sh", 'echo "drop table if exists landing" | psql'),
    ("sh", "mysql -e \"delete from landing where day < '$DAY'\""),
    ("sh", 'psql -c "insert into other select * from landing; truncate landing"'),
    ("sh", 'pg_dump -t landing > backup.sql && psql -c "truncate landing"'),
    ("sh", 'for table in landing; do psql -c "truncate $table"; done'),
    ("sh", "docker exec db sh -c \"psql -c 'truncate landing'\""),
    ("sh", "n=${#files[@]}; shift $((1<<2))\nout=\"$(psql -c 'delete from landing')\""),
    python('con.execute("delete from landing")'),
    python('con.execute(f"truncate {table}")'),
    python('con.execute(f"insert into {archive} select * from landing")', 'con.execute("delete from landing")'),
    python('frame.to_sql("other", con)', 'con.execute("delete from landing")'),
    python('"""Insert into landing is done elsewhere."""', 'con.execute(f"delete from landing where i < {limit}")'),
    python('con.execute("delete from landing where i < %s", [1])', 'print("cleared landing")'),
    python('con.execute("update landing set i = ?", [0])'),
    python('subprocess.run(["psql", "-c", "truncate landing"])'),
    ("py", 'SQL = "truncate landing"\ndef fill(): run("insert into landing values (1)")\ndef main(): run(SQL)'),
]
FILLERS = [
    ("sh", "./fetch.sh"),
    ("sh", 'psql -c "truncate other" -f fill.sql'),
    ("sh", '# psql -c "truncate landing"\n./fetch.sh'),
    ("sh", 'psql -c "truncate landing; insert into landing values (1)"'),
    ("sh", 'psql -c "truncate landing" -c "\\copy landing from rows.csv with csv"'),
    ("sh", "psql <<SQL\ntruncate landing;\n\\copy landing from 'rows.csv' csv\nSQL"),
    ("sh", 'psql -c "truncate landing"\npg_restore --table=landing dump'),
    ("sh", 'sqlite3 dw.db "delete from landing" ".import rows.csv landing"'),
    ("sh", 'echo "unclosed'),
    python('con.execute("delete from landing")', 'con.executemany("insert into landing values (?)", rows)'),
    python('con.execute("delete from landing")', 'frame.to_sql("landing", con)'),
    python('con.execute("truncate landing")', 'cursor.copy("copy landing (i) from stdin")'),
    python('con.execute(f"delete from {table}")', 'con.execute(f"insert into {table} values (1)")'),
    python('con.execute(f"delete from {table}")', "frame.to_sql(table, con)"),
    ("sh", 'psql -c "truncate $table" -c "\\copy $table from rows.csv"'),
    python('con.execute("drop table landing")', 'con.execute("create table landing as select 1 as i")'),
    ("py", 'def fill(): run("insert into landing values (1)")\ndef main(): run("truncate landing"); fill()'),
]


@pytest.fixture
def landed(on, graph):
    on("sqlite").query(*(f"create table {name} (i int)" for name in ("landing", "fact", "other")))
    return graph.write(load=LOAD)


@pytest.mark.parametrize(("extension", "code"), CLEAN_UPS)
def test_a_clean_up_is_asked_for_readers(landed, extension, code):
    landed.bench.write(f"scenarios/step.{extension}", f"{HEADER}{code}\n")
    assert "readers: before" in landed.obey()
    assert landed.edges() == {"load>step"}


@pytest.mark.parametrize(("extension", "code"), FILLERS)
def test_a_filler_goes_before_its_readers(landed, extension, code):
    landed.bench.write(f"scenarios/step.{extension}", f"{HEADER}{code}\n")
    assert landed.edges() == {"step>load"}


@pytest.mark.parametrize("step", ["shell: psql -c 'truncate landing'", "python: 'jobs:clear'"])
@pytest.mark.parametrize("table", ["landing", "land*"])
def test_so_is_a_step_of_the_plan(landed, step, table):
    landed.bench.write("jobs.py", 'def fill(): frame.to_sql("landing")\ndef clear(): run("truncate landing")\n')
    landed.plan(f"[load, {{name: step, {step}, reads: [], writes: ['{table}']}}]")
    assert "step empties landing, and load reads it" in landed.refusal()


@pytest.mark.parametrize(
    "code",
    [
        "reads: []\nwrites: [landing]\nprocedure:\n  - {name: a, shell: psql -c 'truncate landing'}\n",
        "package:\n  - run: inner\n",
    ],
)
def test_so_is_a_procedure_or_package_that_runs_one(landed, code):
    landed.bench.write("scenarios/inner.sh", f"{HEADER}psql -c 'truncate landing'\n")
    landed.bench.write("scenarios/step.yaml", code)
    landed.plan("[load, step]")
    assert "step empties landing, and load reads it" in landed.refusal()


def test_a_procedure_that_fills_the_table_in_sql_goes_before_its_readers(landed):
    tasks = "  - {name: a, shell: psql -c 'truncate landing'}\n  - {name: b, sql: insert into landing values (1)}\n"
    landed.bench.write("scenarios/step.yaml", f"reads: []\nwrites: [landing]\nprocedure:\n{tasks}")
    assert landed.edges() == {"step>load"}


def test_readers_after_says_that_it_fills_the_table_out_of_sight(landed):
    landed.bench.write("scenarios/step.sh", f"{HEADER}psql -c 'truncate landing' -f fill.sql\n")
    assert "readers: after" in landed.refusal()
    landed.bench.write(
        "scenarios/step.sh", f"# loadplan: {{readers: after}}\n{HEADER}psql -c 'truncate landing' -f f\n"
    )
    assert landed.edges() == {"step>load"}


def test_the_rows_are_loaded_before_they_are_cleared(landed):
    bench = landed.bench
    bench.query("insert into landing values (1), (2)")
    [(_, _, path), *_] = bench.query("pragma database_list")
    bench.write("scenarios/clear.sh", f"{HEADER}{sys.executable} sql.py {path} 'delete from landing'\n")
    bench.write("sql.py", "import sqlite3, sys\nsqlite3.connect(sys.argv[1]).executescript(sys.argv[2])\n")
    landed.obey()
    landed.run()
    assert (bench.column("select i from fact"), bench.column("select i from landing")) == ([1, 2], [])
