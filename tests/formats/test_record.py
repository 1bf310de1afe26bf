"""The migration corrects what format 1 recorded of marks, selections and killed transactions."""

from formats.test_released import old

__all__ = ["old"]


def test_a_marked_step_has_its_mark(old):
    found = old.project.sql("select run_number, error_message, marked_done_by from v_steps where step = 'by_hand'")
    shown = sorted((row["run_number"], bool(row["error_message"]), row["marked_done_by"]) for row in found)
    assert shown == [(1, True, "root"), (2, False, "root")]


def test_a_loader_that_the_last_selection_left_out_is_shown(old):
    old.query(
        """update lp_instances set arguments = '{"select":["x"]}' where id = 2""",
        "delete from lp_steps where name = 'spare' and run_id in (select id from lp_runs where instance_id = 2)",
    )
    found = old.project.sql("select load_object, instance_id from v_lastload where plan = 'nightly'")
    assert {(row["load_object"] == "spare", row["instance_id"]) for row in found} == {(True, 1), (False, 2)}


def test_a_task_of_a_killed_session_that_committed_no_row_is_rolled_back(old):
    ((session,),) = old.query("select min(session_id) from lp_tasks where row_count > 0")
    old.query(f"update lp_sessions set return_code = 'LOST', row_count = 0 where id = {session}")
    found = old.project.sql(f"select status, row_count from v_tasks where session_id = {session}")
    assert ("rolled_back" in {row["status"] for row in found}, sum(row["row_count"] for row in found)) == (True, 0)


def test_a_run_with_the_same_db_takes_over_the_last_load(old):
    url = f"sqlite:///{old.folder}/given.db"
    old.query(f"""update lp_instances set arguments = '{{"db":"{url}"}}' where plan = 'nightly'""")
    (old.folder / "plans/nightly.yaml").write_text("steps: [{name: only, sql: select 1}]")
    assert old.project.run("nightly", db=url).status == "done"
    found = old.project.sql("select load_object from v_lastload where plan = 'nightly'")
    assert [row["load_object"] for row in found] == ["only"]
