def test_an_agent_raises_checks_and_lets_accepted_ones_pass(fleet):
    bench = fleet.bench
    bench.query(
        "create table t as select 1 as id",
        "create table h (id int, v int, valid_from timestamp, valid_to timestamp, is_current boolean)",
        "insert into h values (1, 1, '2024-03-05', null, true)",
    )
    bench.write("scenarios/empty.sql", "-- loadplan: {into: t, mode: replace}\nselect 2 as id where false")
    bench.write("scenarios/early.sql", "-- loadplan: {into: h, mode: scd2, key: id}\nselect 1 as id, 2 as v")
    fleet.start("a")
    plan = "agent: one\nsteps: [{name: both, parallel: [{run: empty}, {run: early}]}]"
    report = fleet.run(plan, variables={"load_date": "2024-03-01"})
    assert report.step("empty").error.endswith("loadplan restart 1 --accept not_empty")
    assert report.step("early").error.endswith("loadplan restart 1 --accept date_order")
    assert bench.project.restart(1, accept="not_empty").status == "error"
    assert (bench.column("select id from t"), bench.column("select v from h where is_current")) == ([], [1])
    assert {agent for _, agent, _ in fleet.sessions()} == {"a"}
