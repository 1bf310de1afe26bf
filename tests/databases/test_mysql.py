"""What is particular to MySQL and MariaDB."""

import random
import subprocess
from contextlib import closing
from urllib.parse import quote

import pytest
from support.workbench import until

from loadplan import LoadplanError, RefusedError


@pytest.fixture
def db(on):
    bench = on("mariadb")
    bench.query("create table t (n int primary key, v text)")
    return bench


def rows(bench, table="t"):
    return bench.column(f"select n from {table} order by n")


def test_ddl_stands_alone_and_a_restart_goes_on_after_it(db):
    report = db.script("create table u as select 1 as n; insert into t (n) values (1); insert into gate values (1)")
    assert (report.return_code, report.step("s").inserts, rows(db)) == ("FAILED", 2, [1])
    db.query("create table gate (n int)")
    assert db.project.restart(1, failed_only=True).error is None
    assert (rows(db), rows(db, "gate"), db.column("select left(token, 5) from _loadplan_receipts")) == (
        [1],
        [1],
        ["dates"],
    )


def test_text_is_cut_as_the_client_cuts_it(db):
    db.write("more.sql", "insert into t values (9, 'sourced')")
    report = db.script(r"""
        # it's; a comment
        create table `a;``b` (n int); -- it's
        insert into t values (5--1, 'a\';'), (2, "b\";'"), (3, \N) # ;'
        ;/*!40101 insert into t values (4, '/*') */; /*!999999 nonsense */;
        create procedure plain() begin
          if 1 then insert into t select 5, case when 1 then 'c' end; end if;
          case when 0 then begin end; else do 1; end case;
        end;
        DELIMITER //
        create procedure p() begin declare end int default 7; insert into t values (end, '//'); end//
        call plain(); call p() //
        if 1 then insert into t values (8, 'block'); end if //
        delimiter ;
        source more.sql
    """)
    assert report.error is None
    assert db.column("select v from t order by n") == ["b\";'", None, "/*", "c", "a';", "//", "block", "sourced"]


def test_a_dump_loads(db, mariadb):
    db.query(
        r"insert into t values (1, 'a\\''; \n\"é')",
        "create table log (n int)",
        "create view w as select n from t",
        "create trigger g after insert on t for each row begin insert into log values (new.n); do 1; end",
        "create procedure p() begin insert into t (n) values (2); do 1; end",
    )
    address = ["--no-defaults", "-h127.0.0.1", f"-P{mariadb.port}", "-uroot", db.url.rpartition("/")[2]]
    dump = subprocess.run(["mariadb-dump", *address, "--routines", "--no-autocommit"], capture_output=True, check=True)
    db.use(mariadb.new_database())
    assert db.script(dump.stdout + b"call p();").error is None
    assert (db.column("select v from t order by n"), rows(db, "w"), rows(db, "log")) == (
        ["a\\'; \n\"é", None],
        [1, 2],
        [2],
    )


@pytest.mark.parametrize("mode", ["", "NO_BACKSLASH_ESCAPES", "ANSI_QUOTES", "ANSI_QUOTES,NO_BACKSLASH_ESCAPES"])
def test_values_stay_data_in_every_mode(db, mode):
    chance = random.Random(3)
    texts = ["".join(chance.choices([*"'\"`\\\\;\n#%é😀", "*/", "-- ", "n"], k=5)) for _ in range(60)]
    values = {f"v{n}": text for n, text in enumerate(texts)}
    db.configure(f"variables: {{{', '.join(f'{name}: {{}}' for name in values)}}}")
    inserts = [f"insert into t values ({n}, concat(${{v{n}}}, '|${{v{n}}}''')) # ${{v{n}}}\n" for n in range(60)]
    assert db.script(";".join([f"set sql_mode = '{mode}'", *inserts]), variables=values).error is None
    assert db.column("select v from t order by n") == [f"{text}|{text}'" for text in texts]


@pytest.mark.parametrize(
    ("text", "value", "reason"),
    [
        (r"set sql_mode = 'NO_BACKSLASH_ESCAPES'; select 'a\', ${v}, \''", "x", "could turn a value into code"),
        (r"""set sql_mode = 'ANSI_QUOTES'; select 1 "a\"", ${v}""", "x", "could turn a value into code"),
        ("set names gbk; select ${v}", "中\\", "character set gbk"),
        ('select "${v}"', "a\\", "Use single quotes"),
    ],
)
def test_a_value_is_refused_where_the_mode_decides(db, text, value, reason):
    db.configure("variables: {v: {}}")
    assert reason in db.script(text, variables={"v": value}).error


def test_values_keep_their_types_and_schemas_their_case(db):
    db.configure("""
        schemas: {stage: Stage_Case}
        variables: {n: {type: number, default: -5}, day: {type: date, default: 2027-03-01}, name: {default: a`b}}
    """)
    report = db.script("""
        create or replace database ${schema.stage};
        create table ${schema.stage}.`x${name}` select 10-${n}, cast(${day} + interval 1 day as char), "${name}"
    """)
    assert (report.error, db.query("select * from Stage_Case.`xa``b`")) == (None, [(15, "2027-03-02", "a`b")])


def test_counts(db):
    db.write("in.csv", "8\n9\n")
    db.write("loadplan.yaml", f"connections: {{db: '{db.url}?local_infile=true'}}")
    upsert = "on duplicate key update v = 'b'"
    expected = {
        "insert into t values (1, 'a'), (2, 'a')": (2, 2, 0, 0),
        "update t set v = 'a'": (2, 0, 2, 0),
        f"insert into t values (1, '') {upsert}": (1, None, None, None),
        f"insert into t values (1, ''), (2, ''), (3, '') {upsert}": (3, None, None, None),
        "replace into t select n, 'c' from t": (3, None, None, None),
        "insert ignore into t values (1, ''), (4, '')": (1, 1, 0, 0),
        "set statement max_statement_time = 60 for delete from t where n = 4 returning n": (1, 0, 0, 1),
        f"load data local infile '{db.folder}/in.csv' into table t (n)": (2, 2, 0, 0),
        "create table u select * from t": (5, 5, 0, 0),
    }
    assert db.script(";\n".join(expected), log_level=5).error is None
    [session] = db.project.logs()
    assert [(task.rows, task.inserts, task.updates, task.deletes) for task in session.tasks] == list(expected.values())
    assert "Duplicate entry '1'" in session.output


PUT = "insert into t (n) values"
FAIL = "insert into gate values (1)"


@pytest.mark.parametrize(
    ("text", "code", "kept"),
    [
        (f"{PUT} (1); create temporary table w select 1; drop temporary table w; {FAIL}", "FAILED", []),
        (f"set autocommit = 0; {PUT} (1); commit; {PUT} (2); rollback; {PUT} (3)", "0", [1, 3]),
        (f"-- loadplan: {{transaction: false}}\nset autocommit = 0; {PUT} (1); rollback; {PUT} (2)", "0", [2]),
        (f"{PUT} (1); set @@autocommit = 1; {FAIL}", "FAILED", [1]),
        ("set transaction read only; " + f"{PUT} (1)", "FAILED", []),
        ("start transaction read only; select rand(); commit", "0", []),
        (f"lock tables t write; {PUT} (1); insert into plain values (1); unlock tables", "FAILED", [1]),
        (f"call selects(); {PUT} (2)", "FAILED", []),
        (f"{PUT} (2); call commits()", "UNKNOWN_OUTCOME", [1, 2]),
        ("-- loadplan: {transaction: false}\ncall selects()", "UNKNOWN_OUTCOME", [1]),
        ("-- loadplan: {transaction: false}\ncall missing()", "FAILED", []),
        ("-- loadplan: {transaction: false}\ncall opens()", "0", [1]),
        (f"begin not atomic {PUT} (1); create table u (n int); end; {FAIL}", "UNKNOWN_OUTCOME", [1]),
        (f"{PUT} (1); insert into plain values (1), (1)", "UNKNOWN_OUTCOME", []),
        (f"insert into aria values (1); {FAIL}", "UNKNOWN_OUTCOME", []),
        (f"insert into triggered values (1); {FAIL}", "UNKNOWN_OUTCOME", []),
        (f"insert into `viewed` values (1); {FAIL}", "UNKNOWN_OUTCOME", []),
        (f"{PUT} (1); {FAIL}; insert into plain values (1)", "FAILED", []),
    ],
)
def test_what_a_failure_keeps_and_whether_that_is_known(db, text, code, kept):
    db.query(
        "create table plain (n int primary key) engine = MyISAM",
        "create table aria (n int) engine = Aria",
        "create table triggered (n int)",
        "create trigger g after insert on triggered for each row insert into plain values (new.n)",
        "create view viewed as select n from plain",
        f"create procedure selects() begin {PUT} (1); select 1; select 2; {FAIL}; end",
        f"create procedure commits() begin {PUT} (1); commit; {FAIL}; end",
        f"create procedure opens() begin start transaction; {PUT} (1); end",
    )
    assert (db.script(text).step("s").return_code, rows(db)) == (code, kept)


def test_a_statement_that_waits_for_a_lock_is_cancelled(db):
    db.write("scenarios/s.sql", f"{PUT} (1); {PUT} (2)")
    db.write("scenarios/d.sql", "alter table t add w int")
    with closing(db.connect()) as rival:
        rival.begin()
        rival.cursor().execute(f"{PUT} (2)")
        for name in "sd":
            assert db.run(f"steps: [{{run: {name}, timeout: 500ms}}]").step(name).return_code == "TIMEOUT"
    assert (rows(db), len(db.query("describe t"))) == ([], 2)


@pytest.mark.parametrize("source", ["", "from plain"])
def test_a_restart_ends_the_statement_of_a_killed_run(db, source):
    db.query("create table plain engine = MyISAM select 1 as n")
    db.write("scenarios/s.sql", f"insert into t (n) select 1 {source}; {PUT} (2)")
    waiting = f"select 1 from information_schema.processlist where db = database() and info like '{PUT} (2)'"
    with closing(db.connect()) as rival:
        rival.begin()
        rival.cursor().execute(f"{PUT} (2)")
        process = db.start("run", "s")
        until(lambda: db.query(waiting))
        process.kill()
        process.wait()
        assert db.json("status")["steps"][-1]["return_code"] == "LOST"
        assert db.query(waiting) == []
    assert (db.project.restart(1).error, rows(db)) == (None, [1, 2])


def test_nothing_reaches_the_next_session(db):
    db.write("scenarios/a.sql", "set @v = 'left'; create temporary table t (n int); use mysql")
    db.write("scenarios/b.sql", "insert into t values (1, @v)")
    assert db.run("steps: [{run: a}, {run: b}]").error is None
    assert db.query("select * from t") == [(1, None)]


def test_order_comes_from_scripts_and_the_catalog(db):
    db.query(
        *(f"create table {name} (n int primary key)" for name in "abcdef"),
        "create view seen as select n from a",
        "create procedure fill() begin declare k int; select max(n) into k from seen; insert b values (k + 1); end",
        "create trigger g after insert on c for each row begin do 1; insert into d values (new.n + 1); end",
    )
    scripts = [
        "insert ignore into `a` values (1)",
        "call fill()",
        "insert into c select n + 1 from b on duplicate key update n = 0",
        "create table fresh select n + 1 as n from d; rename table fresh to swapped",
        "replace e select n + 1 from swapped",
    ]
    for name, text in zip("zyxwv", scripts, strict=True):
        db.write(f"scenarios/{name}.sql", text)
    report = db.run("steps: [{graph: ['*']}]")
    assert (report.error, rows(db, "e")) == (None, [6])
    assert [report.step(name).needs for name in "yxwv"] == [["z"], ["y"], ["x"], ["w"]]
    db.write("scenarios/v.sql", f"-- loadplan: {{readers: after}}\n{scripts[-1]}")
    db.write("scenarios/u.sql", "update e x join d on 1 set d.n = 0")
    assert next(step.needs for step in db.project.show("p").steps if step.name == "u") == ["v", "x"]


def test_a_password_and_a_wrong_option(db, mariadb):
    name = db.url.rpartition("/")[2]
    db.query(f"grant all on {name}.* to {name}@localhost identified by 'pä@ss/w0rd'")
    url = mariadb.url(name, f"{name}:{quote('pä@ss/w0rd', safe='')}").replace("mariadb", "mysql+pymysql")
    db.write("scenarios/s.sql", f"{PUT} (1)")
    db.cli("run", "s", "--db", url)
    assert rows(db) == [1]
    assert "Did you mean 'charset'" in db.json("run", "s", "--db", f"{url}?charsett=utf8", code=1)["error"]


@pytest.mark.parametrize("setting", ["set @most = (select max(n) from t)", "select max(n) into @most from t"])
def test_a_computed_user_variable_is_not_computed_anew_on_resuming(on, setting):
    bench = on("mariadb")
    bench.query("create table t (n int)")
    bench.write("scenarios/s.sql", f"{setting}; insert into t values (1); commit; insert into late values (@most)")
    bench.project.run("s")
    with pytest.raises(RefusedError, match="was computed"):
        bench.project.restart(1, failed_only=True)


def test_a_local_file_needs_leave_and_is_found_from_the_project(db):
    db.write("in.csv", "1\n2\n")
    db.write("sql/in.csv", "3\n")
    db.write("sql/load.sql", "load data local infile 'in.csv' into table t (n)")
    assert "end the URL in ?local_infile=true" in db.json("run", "sql", "--db", db.url, code=1)["error"]
    db.cli("restart", 1, "--db", f"{db.url}?local_infile=true", cwd=db.folder / "sql")
    assert rows(db) == [1, 2]


def test_tls_is_used_where_offered_and_verified_where_asked(bench, mysql):
    cipher = "select variable_value from performance_schema.session_status where variable_name = 'Ssl_cipher'"
    bench.use(url := mysql.new_database())
    assert bench.script(f"create table t as {cipher}").error is None
    assert bench.column("select * from t") != [""]
    with pytest.raises(LoadplanError, match="CERTIFICATE_VERIFY_FAILED"):
        bench.project.sql("select 1", db=f"{url}?ssl_verify_cert=true")
