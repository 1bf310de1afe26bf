import pytest
from support.increments import PLAN, arrive, at, is_exact, prepared


def test_marks_cover_the_work_of_agents(fleet):
    bench = prepared(fleet.bench)
    fleet.start("a")
    broken = bench.write("broken", "")
    plan = "agent: etl\n" + PLAN.replace("broken", str(broken))
    assert fleet.launch(plan).wait() == 1
    broken.unlink()
    assert bench.project.restart(1).status == "done"
    bench.query("create table backup as select * from _loadplan.receipts")
    arrive(bench)
    assert bench.run().status == "done"
    bench.query("delete from target where n = 2", "delete from _loadplan.receipts")
    bench.query("insert into _loadplan.receipts select * from backup")
    assert (bench.run().status, is_exact(bench)) == ("done", True)


@pytest.mark.parametrize("receipts", ["true", "false"])
def test_an_agent_with_another_database_loads_nothing(fleet, postgresql, monkeypatch, receipts):
    bench, other = prepared(fleet.bench), postgresql.new_database()
    with at(bench, other):
        prepared(bench)
    connections = f"connections: {{dw: {{url: '${{env.DW}}', receipts: {receipts}}}}}"
    bench.write("loadplan.yaml", f"name: sales\nagents: {{etl: [a], two: [b]}}\n{connections}")
    monkeypatch.setenv("DW", bench.url)
    fleet.start("a", env={"DW": other})
    # A mark proves a database under any address.
    fleet.start("b", env={"DW": f"{bench.url}?keepalives=1" if receipts == "true" else bench.url})
    report = fleet.run("agent: etl\n" + PLAN)
    assert (report.status, "on agent a" in report.error, "'dw' is" in report.error) == ("error", True, True)
    with at(bench, other):
        assert bench.column("select n from target") == []
    assert (bench.project.restart(1, agent="two").status, is_exact(bench)) == ("done", True)
    if receipts == "true":
        assert bench.column("select token from _loadplan.receipts where token like 'live-%'") == []
