"""Graphs with only one sensible order run with no line added. Their nearest doubtful neighbours still stop."""


def test_check_takes_the_exclusion_that_it_advises(on, graph):
    bench = on("duckdb")
    graph.write(a="create table t (i int)", b="select * from t", odd="frobnicate t")
    assert "--exclude odd" in bench.cli("check", "p", code=2).stderr
    assert "No mistakes" in bench.cli("check", "p", "--exclude", "odd").stdout
    assert "No mistakes" in bench.cli("check", "p", "--select", "a").stdout
    assert "one plan or folder" in bench.cli("check", "--exclude", "odd", code=2).stderr
