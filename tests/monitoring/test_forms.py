from pathlib import Path

import msgspec
import pytest
from conftest import free_port

from loadplan import InvalidError
from loadplan.model.secrets import Secrets
from loadplan.model.specs import ConnectionSpec
from loadplan.model.topology import parse_connection


def test_the_form_has_each_context_s_defaults(bench):
    bench.use(
        "sqlite:///target.db",
        """
        agents: {etl: [local]}
        variables: {region: {default: NO}, token: {secret: true, default: hunter2hunter2}}
        contexts: {prod: {variables: {region: US}, agents: {big: [big1]}}}
        """,
    )
    bench.plan("variables: {size: {type: number, default: 5}}\nsteps: []", "inner")
    bench.run("""
        variables: {mark: {type: number, default: 0, keep: latest, refresh: select 7}}
        steps: [{serial: [{plan: inner}]}, {name: a, sql: select 1, refresh: mark}]
    """)
    plain, prod = bench.project.start_form("p").contexts
    assert {each.name: each.value for each in plain.variables} == {
        "region": "NO",
        "token": "***",
        "mark": "7",
        "size": "5",
    }
    assert {each.name: each.value for each in prod.variables} == {
        "region": "US",
        "token": "***",
        "mark": "0",
        "size": "5",
    }
    assert (plain.agents, prod.agents) == (["etl"], ["etl", "big"])
    with pytest.raises(InvalidError, match="Did you mean 'inner'"):
        bench.project.start_form("iner")


def test_the_topology_shows_no_password(bench):
    url = f"postgresql://etl:hunter2@127.0.0.1:{free_port()}/dw"
    bench.configure(f"""
        connections: {{dw: 'sqlite:///dw.db', cloud: 'duckdb:///x.db?motherduck_token=hunter2'}}
        schemas: {{stage: stage}}
        contexts: {{prod: {{connections: {{dw: '{url}'}}, schemas: {{stage: '${{env.NOT_SET}}'}}}}}}
    """)
    project = bench.project
    plain, prod = project.topology()
    assert (plain.schemas[0].value, prod.connections[0].value) == ("stage", url.replace(":hunter2", ""))
    assert "never falls back" in prod.connections[1].problem
    assert "NOT_SET" in prod.schemas[0].problem
    checks = [project.test_connection(name, context) for context in (None, "prod") for name in ("dw", "cloud")]
    assert [check.ok for check in checks] == [True, True, False, False]
    assert b"hunter2" not in msgspec.json.encode([plain, prod, checks])
    assert not (bench.folder / "dw.db").exists()


@pytest.mark.parametrize(
    "options",
    [
        "?host=NAME&private_key=hunter2",
        "?PWD=hunter2;x&host=NAME",
        ";pwd={a;b=hunter2};host=NAME",
        "?odbc_connect=Server%3DNAME%3BPWD%3Dhunter2%3BUID%3Detl",
    ],
)
def test_a_secret_option_is_hidden_and_databases_are_still_told_apart(options):
    url = f"mssql+pyodbc:///dw{options}"
    one, other = (parse_connection("c", ConnectionSpec(url=url.replace("NAME", host)), Path()) for host in "ab")
    assert "hunter2" not in f"{one.shown_url} {one.identity} {Secrets(one.secrets).mask(url)}"
    assert one.identity != other.identity


def test_the_overview_names_a_mistake_in_a_plans_file(bench):
    bench.plan("steps:\n  - {name: a, shel: x}", "bad")
    bench.plan("steps: []", "good")
    bad, good = bench.project.overview().plans
    assert (bad.mistake.file, bad.mistake.line, good.mistake) == ("plans/bad.yaml", 2, None)
