import pytest

from loadplan import RefusedError


def scenario(bench, text, **options):
    bench.write("scenarios/s.yaml", text)
    return bench.project.run("s", fresh=True, **options)


def test_a_todo_keeps_its_plans_from_starting(bench):
    bench.write("scenarios/s.yaml", "procedure:\n  - {name: a, shell: date}\n  - {name: b, todo: write it}")
    assert bench.mistakes("steps: [run: s]") == ["scenarios/s.yaml:3: still to do: write it"]
    assert bench.run("steps: [{run: s, enabled: false}]").status == "done"


def test_a_call_shares_only_kept_values_and_resumes_inside(bench):
    bench.configure("variables: {a: {default: a}, b: {default: b}, mark: {default: m, keep: latest}}")
    child = """
        package:
          - {name: say, shell: echo $a $b $mark >> trace}
          - {name: set, set: {b: inner, mark: inner}}
          - {name: gate, shell: test -e open}
    """
    bench.write("scenarios/child.yaml", child)
    parent = """
        restart: failed_task
        package:
          - {name: set, set: {b: outer, mark: outer}}
          - {run: child, with: {a: "${b}!"}}
          - {name: say, shell: echo $a $b $mark >> trace}
    """
    assert scenario(bench, parent).status == "error"
    bench.write("open", "")
    assert bench.project.restart(1).status == "done"
    assert bench.lines() == ["outer! b outer", "a outer inner"]


def test_a_crash_among_calls_for_rows_has_an_unknown_outcome(on):
    bench = on("sqlite", "variables: {n: {type: number}}")
    bench.query("create table t (n int)")
    child = "procedure:\n  - {name: add, sql: 'insert into t values (${n})'}\n  - {name: die, shell: kill -9 $PPID}"
    bench.write("scenarios/child.yaml", child)
    bench.write("scenarios/s.yaml", "procedure: [{run: child, source: {sql: select 1 n}, with: {n: '${row.n}'}}]")
    bench.cli("run", "s", code=-9)
    assert bench.project.status(1).step("s").return_code == "UNKNOWN_OUTCOME"


@pytest.mark.parametrize(
    ("content", "error"),
    [
        ("1,a\nx,b", "in.csv:2: n: 'x' is not a number"),
        ("1,a\n2", "in.csv:2: t is field 2"),
        ('1,"a', "in.csv:1"),
        (b"1,\xe9", "encoding"),
    ],
)
def test_a_bad_row_of_a_file_loads_nothing(on, content, error):
    bench = on("sqlite")
    bench.query("create table t (n, t)")
    bench.write("in.csv", content)
    text = """
        procedure:
          - name: load
            source:
              {file: in.csv, delimiter: ",", quote: '"', fields: {n: {position: 1, type: number}, t: {position: 2}}}
            sql: insert into t values (${row.n}, ${row.t})
    """
    assert error in scenario(bench, text).error
    assert bench.query("select * from t") == []


def test_a_file_is_read_by_position_with_nothing_inferred(on):
    bench = on("sqlite")
    bench.query("create table t (n, t)")
    bench.write("in.csv", 'title\n1§ a\\§b§more\n\n§\n2§"x\n3§\\N\n6§Total\n'.encode("latin-1"))
    text = """
        procedure:
          - name: load
            source:
              file: in.csv
              delimiter: §
              escape: backslash
              encoding: latin-1
              skip: 1
              fields: {n: {position: 1, type: number}, t: {position: 2}}
            sql: insert into t values (${row.n}, ${row.t})
    """
    assert scenario(bench, text).status == "done"
    assert bench.query("select * from t") == [(1, " a§b"), (None, None), (2, '"x'), (3, None), (6, "Total")]


def test_names_and_numbers_from_text(warehouse):
    warehouse.configure("variables: {part: {default: Eu}, n: {default: '-2'}}")
    script = "create table a_${part:name}_${part:name} as select 10-${n:number} as ${part:name}"
    assert warehouse.script(script).status == "done"
    assert warehouse.column("select eu from a_eu_eu") == [12]
    for name, value in (("part", 'x" as select 1; --'), ("part", ""), ("n", "1 or 1")):
        assert f"'{name}'" in warehouse.script(script, variables={name: value}).error
    assert warehouse.script("create table ${part:name} (n int)", variables={"part": "select"}).status == "done"


def test_a_graph_does_not_guess_a_built_name(on):
    bench = on("duckdb", "variables: {part: {default: eu}}")
    bench.write("scenarios/s.sql", "insert into a_${part:name} values (${part:number})")
    assert "a variable is part of a name" in bench.mistakes("steps: [graph: [s]]")[0]


@pytest.mark.parametrize("retry", ["", "retry: {attempts: 2}, "])
def test_rows_that_a_scenario_has_done_are_not_done_again(on, retry):
    bench = on("sqlite", "variables: {n: {type: number}}")
    bench.query("create table t (n int)", "create table todo as select 1 n union select 2 union select 3")
    child = """
        procedure:
          - {name: add, sql: 'insert into t values (${n})'}
          - {name: shuffle, sql: 'update todo set rowid = rowid + 10 where n = ${n}'}
          - {name: flaky, shell: 'test $n != 2 -o -e tried || { touch tried; false; }'}
    """
    bench.write("scenarios/child.yaml", child)
    text = f"procedure: [{{{retry}run: child, source: {{sql: select n from todo}}, with: {{n: '${{row.n}}'}}}}]"
    if not retry:
        assert scenario(bench, text).status == "error"
        with pytest.raises(RefusedError, match="--failed-only"):
            bench.project.restart(1)
    assert (scenario(bench, text) if retry else bench.project.restart(1, failed_only=True)).status == "done"
    assert bench.column("select n from t order by n") == [1, 2, 3]


def test_a_copy_of_a_null_is_null(bench):
    bench.configure("variables: {a: {type: number, nullable: true}, b: {type: number, nullable: true, default: 1}}")
    bench.write(
        "scenarios/s.yaml", "package: [{name: copy, set: {a: '${b}'}}, {name: say, shell: 'echo :$a >> trace'}]"
    )
    assert bench.run("steps: [{run: s, set: {b: '${a}'}}]").status == "done"
    assert bench.lines() == [":"]


def test_a_checked_placeholder_inside_quotes_is_refused(on):
    bench = on("sqlite", "variables: {a: {default: x}}")
    [mistake] = bench.mistakes("""steps: [{name: s, sql: "select '${a:name}'"}]""")
    assert "works only outside quotes" in mistake
