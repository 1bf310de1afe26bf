import os
from datetime import date, timedelta

import pytest
from support.workbench import gate

from loadplan import InvalidError, Project
from loadplan.repository.owners import this_machine

FAILING = """
description: Loads <b>orders</b>
steps:
  - {name: passed_over, on_error: ignore, serial: [{name: early, shell: exit 3}]}
  - name: load
    parallel:
      - {name: good, sql: select 1, keywords: [Daily, crm]}
      - {name: bad, sql: "select 1;\\nselect * from missing"}
"""


@pytest.fixture
def history(shop):
    """Instances 1 and 3 of sales/eu/ok in prod and dev, and 2 of bad, which fails."""
    shop.plan("steps: [{name: a, sql: select 1, keywords: daily}, {name: b, sql: select 2}]", "sales/eu/ok")
    shop.plan(FAILING, "bad")
    shop.plan("steps: []", "salesmen/idle")
    for plan, context in (("sales/eu/ok", "prod"), ("bad", "prod"), ("sales/eu/ok", "dev")):
        shop.project.run(plan, context=context)
    return shop.project


def test_the_overview_leads_to_the_failed_statement_until_it_is_mended(shop, history):
    history.disable("sales/eu/ok")
    overview = history.overview()
    [failed] = overview.failed
    assert (failed.run.instance, failed.failure.step, failed.failure.task) == (2, "bad", 2)
    assert "missing" in failed.failure.error
    assert history.session(failed.failure.session_id).failed_task.code == "select * from missing"
    assert [(c.plan, c.folder, c.description, c.enabled, [r.instance for r in c.recent]) for c in overview.plans] == [
        ("bad", "", "Loads <b>orders</b>", True, [2]),
        ("sales/eu/ok", "sales/eu", None, False, [3, 1]),
        ("salesmen/idle", "salesmen", None, True, []),
    ]
    assert [r.instance for r in history.overview(recent=1).plans[1].recent] == [3]
    assert not Project(shop.folder, "dev").overview().failed

    shop.query("create table missing (a int)")
    history.run("bad", context="dev")
    assert [each.run.instance for each in history.overview().failed] == [2]  # dev does not mend prod
    history.restart(2)
    assert not history.overview().failed


def test_a_fresh_instance_takes_the_place_of_the_one_it_passes_over(history):
    history.run("bad", context="prod", fresh=True)
    assert [each.run.instance for each in history.overview().failed] == [4]


def test_the_overview_shows_progress_and_a_forecast(shop):
    shop.write("go", "")
    shop.run(f"steps: [{{name: a, sql: select 1}}, {{name: b, shell: '{gate('go')}'}}, {{name: c, sql: select 1}}]")
    for file in ("go", "go.reached"):
        (shop.folder / file).unlink()
    shop.start("run", "p")
    shop.reach("go")
    [live] = shop.project.overview().running
    assert live.loaders == {"done": 1, "running": 1, "waiting": 1}
    assert live.expected_end > live.run.start
    assert [span.step for span in shop.project.timeline().expected] == [2, 3]
    assert [each.step for each in shop.project.sessions(status="running").sessions] == ["b"]


def test_filters(history):
    today = date.today()
    for filters, instances, steps in [
        ({"plan": "bad"}, [2], "bad early good"),
        ({"folder": "sales/"}, [3, 1], "a a b b"),
        ({"folder": "sales/eu", "context": "dev"}, [3], "a b"),
        ({"folder": "s%"}, [], ""),
        ({"status": "Error"}, [2], "bad early"),
        ({"keyword": "DAILY"}, [3, 2, 1], "a a good"),
        ({"keyword": "crm", "agent": this_machine()}, [2], "good"),
        ({"keyword": "dail"}, [], ""),
        ({"agent": "elsewhere"}, [], ""),
        ({"since": today - timedelta(1), "until": str(today), "context": "dev"}, [3], "a b"),
        ({"until": today - timedelta(2)}, [], ""),
        ({"since": f"{today + timedelta(2)} 02:30+01:00"}, [], ""),
    ]:
        assert [run.instance for run in history.executions(**filters).runs] == instances, filters
        assert sorted(each.step for each in history.sessions(**filters).sessions) == steps.split(), filters
    values = history.filter_values()
    assert (values.folders, values.contexts) == (["sales", "sales/eu", "salesmen"], ["dev", "prod"])
    assert (values.keywords, values.agents) == (["crm", "daily"], [this_machine()])


def test_pages_neither_repeat_nor_miss_while_runs_are_added(history):
    for read, field in ((history.executions, "runs"), (history.sessions, "sessions")):
        everything, seen, after = getattr(read(), field), [], None
        while after or not seen:
            page = read(after=after, limit=2)
            seen, after = seen + getattr(page, field), page.next
            history.run("sales/eu/ok")
        assert seen == everything


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"status": "eror"}, "Did you mean 'error'"),
        ({"since": "soon"}, "is not a time"),
        ({"after": "1 or 1"}, "an earlier page"),
        ({"limit": 0}, "limit must be"),
        ({"plan": "a\0"}, "not text"),
    ],
)
def test_bad_filters(bench, filters, message):
    for read in (bench.project.executions, bench.project.sessions):
        with pytest.raises(InvalidError, match=message):
            read(**filters)


def test_a_dev_run_does_not_hide_the_last_load_of_prod(history):
    history.run("sales/eu/ok", context="dev")
    table = history.last_load(folder="sales")
    assert [(row.context, row.instance_id) for row in table.loaders] == [("dev", 4)] * 2 + [("prod", 1)] * 2
    assert abs(table.loaders[0].start_time - history.status(4).step("a").start) < timedelta(seconds=0.01)
    failures = history.last_load(result="failure", context="prod")
    assert [row.load_object for row in failures.loaders] == ["bad", "early"]
    assert (failures.totals["Success"], failures.totals["Failure"]) == (3, 2)
    assert [row.load_object for row in history.last_load(search="OO").loaders] == ["good"]
    assert (history.last_load(limit=6).next, history.last_load(offset=6).next) == (6, None)


def test_projects_that_share_a_repository_see_only_their_own(shop, history, monkeypatch):
    # In a project's private repository, a new name means that the project was renamed.
    monkeypatch.setenv(
        "LOADPLAN_REPOSITORY", os.environ.get("LOADPLAN_REPOSITORY", "sqlite:///.loadplan/repository.db")
    )
    shop.configure("name: other")
    assert not history.executions().runs + history.sessions().sessions + history.last_load().loaders
    assert not history.overview().failed + history.filter_values().keywords
    with pytest.raises(InvalidError, match="no session 1"):
        history.session_code(1)


def test_an_operator_s_switch_beats_the_file(bench):
    bench.plan("enabled: false\nsteps: []")
    assert not bench.project.overview().plans[0].enabled
    bench.project.enable("p")
    assert bench.project.overview().plans[0].enabled
