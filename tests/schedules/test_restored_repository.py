"""A restored repository has forgotten fire times, which the database remembers."""

import shutil

import pytest

LOAD = "steps: [{name: load, sql: 'insert into facts select n from source where day = ${load_date}'}]\n"


@pytest.fixture
def shop(on):
    bench = on("sqlite")
    bench.query("create table source (n int, day text)", "create table facts (n int)")
    bench.query("insert into source values (2, '2040-03-02'), (3, '2040-03-03'), (4, '2040-03-04')")
    return bench


def replace_folder(bench, driver, source, target):
    driver.stop()
    shutil.rmtree(bench.folder / target, ignore_errors=True)
    shutil.copytree(bench.folder / source, bench.folder / target)


@pytest.mark.parametrize(
    ("missed", "states"), [("latest", ["missed", "refused", "done"]), ("all", ["refused", "refused", "done"])]
)
def test_fire_times_that_have_run_are_not_made_up(shop, driver, missed, states):
    shop.plan(f"{LOAD}schedules: [{{daily: '02:30', timezone: UTC, missed: {missed}}}]")
    driver.start("2040-03-01 12:00")
    replace_folder(shop, driver, ".loadplan", "backup")
    driver.start()
    for day in ("02", "03"):
        driver.go_to(f"2040-03-{day} 02:30")
        driver.settle()
    replace_folder(shop, driver, "backup", ".loadplan")
    driver.start("2040-03-03 12:00")
    driver.settle()
    driver.go_to("2040-03-04 02:30")
    fires = driver.settle()
    assert shop.column("select n from facts order by n") == [2, 3, 4]
    assert [state for _, state in fires] == states


def test_an_instance_that_was_finished_after_the_backup_is_not_resumed(shop, driver):
    shop.query("create trigger fault before insert on facts begin select raise(abort, 'full'); end")
    shop.plan(f"{LOAD}schedules: [{{daily: '02:30', timezone: UTC}}]")
    driver.start("2040-03-01 12:00")
    driver.go_to("2040-03-02 02:30")
    assert driver.settle() == [("2040-03-02", "failed")]
    replace_folder(shop, driver, ".loadplan", "backup")
    shop.query("drop trigger fault")
    shop.project.restart(1)
    replace_folder(shop, driver, "backup", ".loadplan")
    driver.start("2040-03-03 12:00")
    assert driver.settle()[-1] == ("2040-03-03", "refused")
    assert "loadplan abandon 1" in shop.project.fires()[0].reason
    shop.project.abandon(1)
    driver.go_to("2040-03-04 02:30")
    driver.settle()
    assert shop.column("select n from facts order by n") == [2, 4]


def test_a_mark_that_a_wrong_clock_has_left_does_not_stop_the_schedule(shop, driver):
    shop.query("insert into source values (1, '2020-03-02')")
    shop.plan(f"{LOAD}schedules: [{{daily: '02:30', timezone: UTC}}]")
    driver.start("2020-03-01 12:00")
    replace_folder(shop, driver, ".loadplan", "backup")
    driver.start("2040-03-02 12:00")
    driver.settle()
    replace_folder(shop, driver, "backup", ".loadplan")
    driver.start("2020-03-02 12:00")
    assert driver.settle() == [("2020-03-02", "done")]
    assert shop.column("select n from facts order by n") == [1, 2]
