"""The JSON Schema and the reader, on files that use every feature."""

import random
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

import loadplan
from loadplan import InvalidError
from loadplan.model.schema import json_schema

EXAMPLES = Path(loadplan.__file__).parent / "examples"
PROJECT = """
name: sales
repository: ${env.REPO_URL}
scenarios: [scenarios]
max_sessions: 8
connections:
  warehouse: duckdb:///warehouse.duckdb
  crm: {url: "postgresql://etl@localhost/crm", max_sessions: 4, on_connect: set search_path = crm}
schemas: {stage: stage}
agents: {etl: [etl1, etl2]}
contexts:
  dev:
  prod:
    connections:
      warehouse: {url: "postgresql://etl@db/dw", password: "${env.DW_PASSWORD}"}
      crm: inherit
    schemas: {stage: stg}
    variables: {region: US, last_day: {default: 2000-01-01}}
variables:
  region: {default: EU}
  last_day: {type: date, default: 1900-01-01, refresh: select max(day) from fact_sales}
"""
PLAN = """
description: Incremental load
concurrency: wait
exception: alert
variables:
steps:
  - name: staging
    max_errors: all
    parallel:
      - run: stage/customers
      - {run: stage/orders, priority: 10, retry: {attempts: 3, delay: 30s}, timeout: 90}
  - name: vault
    graph: ["hub/*", "link/*", {run: sat/a, needs: hub/a}]
  - name: mart
    restart: all_children
    refresh: [last_day]
    serial:
      - {name: clear, sql: "delete from ${schema.stage}.recent where day > ${last_day}"}
      - {run: mart/sales, for_each: {region: [EU, US, 1]}, set: {x: null}}
  - case: region
    when:
      - equals: NO
        steps: [{name: export, shell: ./export.sh "$region"}]
    else:
      - {name: audit, python: "jobs.audit:main"}
  - plan: publish
    only_if: clean
exceptions:
  alert:
    - {name: page, shell: ./page.sh "$error_step" "$error_message"}
"""


class EditorLoader(yaml.SafeLoader):
    """Editors have no type for dates."""


EditorLoader.add_constructor("tag:yaml.org,2002:timestamp", EditorLoader.construct_scalar)


def errors(kind, text):
    schema = json_schema(kind)
    Draft202012Validator.check_schema(schema)
    return [error.message for error in Draft202012Validator(schema).iter_errors(yaml.load(text, EditorLoader))]


def test_it_accepts_every_feature():
    assert errors("project", PROJECT) + errors("plan", PLAN) == []


def test_it_accepts_the_examples():
    files = {"project": [*EXAMPLES.glob("*/loadplan.yaml")], "plan": [*EXAMPLES.glob("*/plans/**/*.yaml")]}
    assert all(files.values())
    assert [error for kind in files for path in files[kind] for error in errors(kind, path.read_text())] == []


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("plan", "step: []"),
        ("plan", "steps: [{run: a, retyr: {attempts: 2}}]"),
        ("plan", "steps: [{run: a, retry: 3}]"),
        ("plan", "steps: [{run: a, on_error: skip}]"),
        ("plan", "steps: [{run: a, timeout: soon}]"),
        ("plan", "steps: [{run: a, origin: x}]"),
        ("plan", "steps: [a]"),
        ("project", "variables: {v: {type: string}}"),
        ("project", "connections: {db: {ulr: x}}"),
    ],
)
def test_it_rejects_typos(kind, text):
    assert errors(kind, text)


def test_garbled_files_give_only_mistakes(bench):
    chance = random.Random(1)
    pieces = [*"{}[]:,-#&*!|>'\"?%@\t\n \\\0\u2028\u00e9", "", "null", "${", "<<: ", "&a ", "*a ", "---\n", ": ", "[]"]
    bench.plan("steps: []", "publish")
    for name in ("stage/customers", "stage/orders", "hub/a", "link/a", "sat/a", "mart/sales"):
        bench.write(f"scenarios/{name}.sh", "# loadplan: {needs: []}\ntrue")
    files = {"plans/p.yaml": PLAN, "loadplan.yaml": PROJECT.replace("repository:", "#")}
    for _ in range(400):
        garbled = chance.choice(list(files))
        for file, text in files.items():
            for _ in range(chance.randint(1, 2) if file == garbled else 0):
                at = chance.randrange(len(text))
                text = text[:at] + chance.choice(pieces) + text[at + chance.choice([0, 1, 1, 8]) :]
            bench.write(file, text.encode())
        with suppress(InvalidError):
            bench.project.check("p")
