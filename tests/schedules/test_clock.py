"""A system clock that is wrong for a while."""

import time

import pytest

from loadplan.scheduler.clock import HOLD_SECONDS


def plan(schedule="daily: '02:30'"):
    return f"steps: [{{name: load, shell: 'echo $load_date >> trace'}}]\nschedules: [{{{schedule}, timezone: UTC}}]"


def test_nothing_fires_while_the_clock_is_briefly_far_ahead(bench, driver, caplog):
    bench.plan(plan())
    driver.start("2040-03-01 12:00")
    driver.set_clock("2041-03-02 12:00")
    assert driver.settle() == []
    assert "The clock has jumped ahead to 2041-03-02" in caplog.text
    driver.set_clock("2040-03-01 12:00:30")
    driver.go_to("2040-03-02 02:30")
    assert driver.settle() == [("2040-03-02", "done")]


def test_a_clock_that_stays_ahead_is_believed(bench, driver):
    bench.plan(plan())
    driver.start("2040-03-01 12:00")
    driver.set_clock("2040-03-04 12:00")
    driver.schedulers[0].guard.elapsed = lambda: time.monotonic() + HOLD_SECONDS
    driver.tick()
    assert [state for _, state in driver.settle()] == ["missed", "missed", "done"]


@pytest.mark.parametrize("corrected", ["while it runs", "between two starts"])
def test_schedules_go_on_after_a_correction_and_an_early_load_is_not_repeated(shared, bench, driver, corrected):
    bench.plan(plan())
    driver.start("2040-03-01 12:00")
    driver.stop()
    driver.start("2040-03-03 12:00")
    assert driver.settle() == [("2040-03-02", "missed"), ("2040-03-03", "done")]
    if corrected == "while it runs":
        driver.set_clock("2040-03-01 12:05")
    else:
        driver.stop()
        driver.start("2040-03-01 12:05")
    assert "started too early, and do not start again by themselves: 2040-03-03" in bench.project.alerts()[0].body
    for day in "234":
        driver.go_to(f"2040-03-0{day} 02:30")
        fires = driver.settle()
        assert bench.project.schedules().schedules[0].last.load_date == f"2040-03-0{day}"
    assert fires == [("2040-03-02", "done"), ("2040-03-03", "refused"), ("2040-03-04", "done")]
    assert bench.lines() == ["2040-03-03", "2040-03-02", "2040-03-04"]
    assert driver.alerts() == ["missed", "warning", "refused"]


def test_another_schedulers_wrong_clock_does_not_silence_this_one(bench, driver):
    bench.plan(plan("daily: '02:30', missed: skip"))
    driver.start("2040-03-01 12:00")
    right = driver.schedulers.pop()
    driver.start("2040-03-09 12:00")
    driver.stop()
    driver.schedulers.append(right)
    driver.go_to("2040-03-02 02:30")
    assert driver.settle() == [("2040-03-02", "done")]


def test_a_clock_that_was_behind_makes_up_nothing(bench, driver):
    bench.plan(plan("daily: '02:30', missed: all"))
    driver.start("2040-03-01 12:00")
    driver.go_to("2040-03-02 02:30")
    driver.settle()
    for at in ("2040-02-20 12:00", "2040-03-02 03:00"):
        driver.stop()
        driver.start(at)
        driver.settle()
    driver.go_to("2040-03-03 02:30")
    assert driver.settle()[-2:] == [("2040-03-02", "done"), ("2040-03-03", "done")]
    assert bench.lines() == ["2040-03-02", "2040-03-03"]


def test_after_follows_again_once_the_clock_is_corrected(bench, driver):
    bench.plan("steps: []", "first")
    bench.plan(plan("after: first"))
    driver.now = time.time() + 86400
    driver.start()
    driver.now = None
    driver.tick()
    bench.project.run("first", variables={"load_date": "2020-01-01"})
    assert driver.settle() == [("2020-01-01", "done")]
