from support.increments import PLAN, arrive, is_exact, prepared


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
