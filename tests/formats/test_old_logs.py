"""Rows that format 1 stored in logs and alerts."""

from formats.test_released import load, old
from starlette.testclient import TestClient
from support.server import add_users, bearer

from loadplan.model.redaction import WITHHELD
from loadplan.operations.schedules import alerting
from loadplan.operations.workspace import Workspace
from loadplan.web.app import create_app

__all__ = ["old"]
ROWS = """
    update lp_sessions set error = 'Key (name)=(Lovelace)';
    insert into lp_output (session_id, text) select id, 'Lovelace' from lp_sessions;
    insert into lp_alerts (id, project, topic, kind, plan, instance_id, run_number, title, body, raised_at)
    select 99, project, 'old', 'error', plan, id, 1, 'failed', 'Lovelace', 0 from lp_instances where id = 3;
    insert into lp_deliveries (alert_id, target, tries, due_at) values (99, 'team', 0, 0);
"""


def test_they_are_kept_for_operators_only(old, monkeypatch):
    load(old.connect(), ROWS)
    tokens, url = add_users(old.project), "http://localhost"
    with TestClient(create_app(old.project, url), url) as http:
        for path in ("/api/logs?instance=3", "/api/sessions", "/api/alerts"):
            assert "Lovelace" in http.get(path, headers=bearer(tokens["operator"])).text
            shown = http.get(path, headers=bearer(tokens["viewer"])).text
            assert (WITHHELD in shown, "Lovelace" in shown) == (True, False)
    sent, team = [], alerting.Recipient("team", "unused", frozenset(), None)
    monkeypatch.setattr(alerting, "send", lambda url, kind, title, body: sent.append(body))
    with Workspace(old.folder) as workspace:
        alerter = alerting.Alerter(workspace.repository, workspace.project, lambda plan: [team], None)
        alerter.claim(*alerter.alerts.due(1, "old")[0])()
    assert sent == [WITHHELD]
