"""When an input of a computed key gets a fraction, the message leads to a table whose old keys still match."""

import re

import pytest
from support.nights import night


def entries(error):
    return ", ".join(re.findall(r"^(?:columns|types): .*", error, re.MULTILINE))


def test_both_inputs_of_a_key_get_fractions(warehouse):
    joined = "a || '-' || b || c" if warehouse.url.startswith("sqlite") else "md5(concat(a, '-', b, c))"
    rest, columns = "mode: merge, key: hk, ignore: [a, b, c]", f'columns: {{hk: "{joined}"}}'
    warehouse.query("create table t (hk varchar(40), v varchar(9))")
    night(warehouse, f"{rest}, {columns}, types: {{a: bigint, b: bigint, c: bigint}}", "a,b,c,v\n1,2,3,old\n")
    rows = "a,b,c,v\n1.0,2.0,3,same\n1.5,2,3,x\n1,2.5,3,y\n"
    assert "State another under types" in night(warehouse, f"{rest}, {columns}", rows, "error")
    error = night(warehouse, f"{rest}, {columns}, types: {{a: 'decimal(9,2)'}}", status="error")
    for _ in range(2):
        night(warehouse, f"{rest}, {entries(error)}")
        assert warehouse.column("select v from t order by v") == ["same", "x", "y"]


@pytest.mark.parametrize("tried", ["text", "double"])
@pytest.mark.parametrize("key", ["hash(n)", "md5(cast(n as text))"])
def test_an_input_that_is_loaded_too(on, key, tried):
    bench, rest = on("duckdb"), "mode: merge, key: hk"
    night(bench, f"{rest}, columns: {{hk: {key}}}", "n,v\n1,old\n")
    error = night(bench, f"{rest}, columns: {{hk: {key}}}, types: {{n: {tried}}}", "n,v\n1,same\n1.5,x\n", "error")
    bench.query("alter table t alter n type " + re.search(r"change t\.n to (.*)\.", error)[1])
    night(bench, f"{rest}, {entries(error)}")
    assert bench.query("select n, v from t order by n") == [(1, "same"), (1.5, "x")]


def test_an_input_from_a_query_on_the_same_connection(on):
    bench, rest = on("duckdb"), "mode: merge, key: hk, from: {sql: select * from s}, ignore: [n]"
    bench.query("create table s as select 1 as n, 'old' as v")
    night(bench, f"{rest}, columns: {{hk: md5(n::text)}}")
    bench.query("create or replace table s as from (values (1.0, 'same'), (1.4, 'x')) as rows (n, v)")
    night(bench, f"{rest}, {entries(night(bench, f'{rest}, columns: {{hk: md5(n::text)}}', status='error'))}")
    assert bench.column("select v from t order by v") == ["same", "x"]
