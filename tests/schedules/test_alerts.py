"""Alerts and deadlines, against a listener on loopback."""

import logging
import sqlite3
import time
from contextlib import closing

from support.workbench import gate, until

from loadplan.model.redaction import WITHHELD

NOTIFY = "notify: ['${env.ALERT_URL}']\n"


def test_a_run_by_hand_alerts_with_no_server(bench, listener):
    bench.configure("url: https://loads.example/\n" + NOTIFY)
    bench.plan("""
        notify: [{to: "${env.ALERT_URL}", when: error}]
        steps: [{name: load, shell: 'echo $ALERT_URL; echo "no such customer: Ada" >&2; exit 4'}]
    """)
    output = bench.cli("run", "p", code=1)
    [alert] = listener.received
    assert (alert["title"], alert["type"]) == ("project: p failed at load", "failure")
    assert f"load: plans/p.yaml:2: the script exited with code 4 {WITHHELD}" in alert["message"]
    assert "Ada" not in alert["message"]
    assert "Ada" in bench.cli(*alert["message"].split("errors: loadplan ")[1].split("\n")[0].split()).stdout
    assert alert["message"].endswith("To go on: loadplan restart 1\nhttps://loads.example/instances/1/runs/1")
    stored = b"".join(path.read_bytes() for path in bench.folder.glob(".loadplan/repository.db*") if path.is_file())
    assert "s3cr3t" not in output.stdout + output.stderr + alert["message"] + stored.decode("latin-1")


def test_text_is_escaped_for_services_that_take_html(bench, listener, monkeypatch):
    monkeypatch.setenv("ALERT_URL", f"{listener.url}?format=html")
    bench.run(NOTIFY + "steps: [{name: <i>load@everyone, shell: 'false'}]")
    assert "&lt;i&gt;load@\u200beveryone" in listener.received[0]["message"]
    assert "<i>" not in listener.received[0]["message"] + listener.received[0]["title"]


def test_each_kind_goes_only_where_it_is_wanted(bench, listener):
    notify = "notify: [{to: '${env.ALERT_URL}', when: [warning]}]\n"
    for step in ("shell: 'true'", "shell: 'false', on_error: ignore", "shell: 'false'"):
        bench.run(notify + f"steps: [{{name: load, {step}}}]")
    assert listener.titles() == ["project: p ended with a warning"]
    assert "load: plans/p.yaml:2: the script exited with code 1" in listener.received[0]["message"]


def test_a_failed_delivery_is_made_again_and_once(shared, bench, driver, listener, caplog):
    caplog.set_level(logging.DEBUG)
    listener.answers = [500, 503]
    bench.plan(NOTIFY + "steps: [{name: load, shell: 'false'}]")
    assert "was not sent: the service answered with status 500" in bench.cli("run", "p", code=1).stdout
    for _ in range(3):
        driver.start(url="http://console.example")

    def delivery():
        return bench.project.alerts()[0].deliveries[0]

    driver.go_to(time.time() + 10)
    driver.until(lambda: "503" in delivery().error)
    driver.go_to(driver.now + 10)
    driver.until(lambda: delivery().state == "sent")
    driver.go_to(driver.now + 1000)
    driver.stop()
    assert (len(listener.received), delivery().tries, delivery().to) == (1, 3, "${env.ALERT_URL}")
    assert listener.received[0]["message"].endswith("http://console.example/instances/1/runs/1")
    assert "s3cr3t" not in caplog.text


def test_a_lost_run_is_noticed_and_older_failures_are_not_reported(bench, driver, listener):
    bench.run("steps: [{name: load, shell: 'false'}]")
    bench.plan(NOTIFY + f"steps: [{{name: load, shell: '{gate('g')}'}}]")
    driver.start()
    driver.start()
    runner = bench.start("run", "p")
    bench.reach("g")
    runner.kill()
    driver.until(listener.titles)
    driver.stop()
    assert listener.titles() == ["project: p was lost at load"]


def test_late_when_it_runs_too_long_and_no_longer_once_it_is_done(shared, bench, driver, listener):
    schedule = "schedules: [{daily: '2:30', deadline: '6:00', timezone: UTC}]\n"
    bench.plan(NOTIFY + schedule + f"steps: [{{name: load, shell: '{gate('g')}'}}]")
    driver.start("2020-03-01 00:00")
    driver.start()
    driver.go_to("2020-03-01 02:30")
    bench.reach("g")
    driver.go_to("2020-03-01 05:59")
    assert driver.alerts() == []
    driver.go_to("2020-03-01 06:00")
    driver.until(listener.titles)
    assert "is due by 2020-03-01 06:00:00 UTC.\nInstance 1 is at load." in listener.received[0]["message"]
    assert [fire.instance for fire in bench.project.late()] == [1]
    bench.write("g", "")
    assert driver.settle() == [("2020-03-01", "done")]
    assert (bench.project.late(), listener.titles()) == ([], ["shop: p is late"])


def test_a_load_that_is_in_time_is_not_late(bench, driver):
    bench.plan("steps: []\nschedules: [{on_startup: true, deadline: 1h}]")
    driver.start()
    driver.settle()
    driver.go_to(time.time() + 7200)
    assert driver.alerts() == []


def test_late_by_forecast(bench, driver):
    bench.write("g", "")
    bench.run(f"steps: [{{name: load, shell: '{gate('g')}'}}]\nschedules: [{{on_startup: true, deadline: 1h}}]")
    (bench.folder / "g").unlink()
    with closing(sqlite3.connect(bench.folder / ".loadplan/repository.db")) as repository, repository:
        repository.execute("update lp_sessions set started_at = started_at - 7200")
    driver.start()
    driver.until(driver.alerts)
    [fire] = bench.project.late()
    assert (bench.project.alerts()[0].title, fire.late_since < fire.deadline) == ("project: p will be late", True)
    bench.write("g", "")
    driver.settle()
    driver.go_to(time.time() + 7200)
    assert driver.alerts() == ["late"]


def test_an_after_is_late_when_nothing_came_to_follow(bench, driver):
    bench.plan("steps: []", "first")
    bench.plan("steps: []\nschedules: [{after: first, deadline: '6:00', timezone: UTC, except_monthdays: 2}]")
    driver.start("2040-03-01 00:00")
    for day in "123":
        driver.go_to(f"2040-03-0{day} 06:00")
    assert [alert.body for alert in bench.project.alerts()] == [
        f"The load for {day} is due by {day} 06:00:00 UTC.\nIt has not started: first had not succeeded."
        for day in ("2040-03-03", "2040-03-01")
    ]


def test_an_alert_whose_sender_is_killed_is_sent_again_once_its_claim_is_over(bench, driver, listener):
    bench.plan(NOTIFY + "steps: [{name: load, shell: 'false'}]")
    listener.answering.clear()
    runner = bench.start("run", "p")
    until(listener.titles)
    runner.kill()
    listener.answering.set()
    driver.start()
    driver.start()
    assert bench.project.alerts()[0].deliveries[0].tries == 1
    driver.go_to(time.time() + 60)
    driver.until(lambda: bench.project.alerts()[0].deliveries[0].state == "sent")
    driver.go_to(driver.now + 1000)
    driver.stop()
    assert listener.titles() == ["project: p failed at load"] * 2


def test_a_scheduler_that_lacks_the_url_leaves_the_alert_to_one_that_has_it(bench, driver, listener, monkeypatch):
    monkeypatch.delenv("ALERT_URL")
    bench.run(NOTIFY + "steps: [{name: load, shell: 'false'}]")
    driver.now = time.time() + 3
    driver.start()
    monkeypatch.setenv("ALERT_URL", listener.url)
    driver.until(listener.titles)
    assert bench.project.alerts()[0].deliveries[0].tries == 2
