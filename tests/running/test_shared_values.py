"""One kept value cannot say how far each of several regions has been loaded."""

import pytest
from support.increments import choose, edit, is_exact, refusal

VARIABLES = """
variables:
  region: {default: EU, independent: true}
  lo: {type: number, default: 0, keep: latest}
  hi: {type: number, refresh: "select max(n) from source where region = ${region}"}
  top: {type: number, refresh: select max(n) from source}
"""
LOAD = '{name: load, sql: "insert into target select n from source where region = ${region} and n > ${lo}"}'
ADVANCE = '{name: advance, refresh: [hi], serial: [{name: store, set: {lo: "${hi}"}, serial: []}]}'
TO_TOP = '{name: advance, set: {lo: "${top}"}, serial: []}'
REGIONS = "name: each, for_each: {region: [EU, US]}"


@pytest.fixture
def dw(on):
    bench = on("sqlite", "contexts: {us: {variables: {region: US}}}" + VARIABLES)
    bench.query("create table source (n int, region text)", "create table target (n int)")
    bench.query("insert into source values (1, 'US'), (2, 'EU')")
    bench.plan(f"steps: [{LOAD}, {ADVANCE}]")
    return bench


def test_another_region_needs_a_value_of_its_own(dw):
    dw.run()
    assert "--context" in refusal(dw, variables={"region": "US"})
    assert dw.run(context="us").status == dw.run().status == "done"
    assert is_exact(dw)


def test_a_plan_that_sets_another_region_is_refused(dw):
    dw.run()
    dw.write("plans/us.yaml", "steps: [{plan: p, set: {region: US}}]")
    assert "region=US" in refusal(dw, "us")


def test_a_region_that_was_renamed_goes_on_once_that_is_confirmed(dw):
    dw.query("update source set region = 'EU'")
    dw.run()
    dw.query("insert into source values (3, 'EU')", "update source set region = 'EMEA'")
    choose(dw, refusal(dw, variables={"region": "EMEA"}), "loaded up to 2")
    dw.run(variables={"region": "EMEA"})
    assert is_exact(dw)


def test_a_variable_that_chooses_no_rows_may_differ(dw):
    load = LOAD.replace("region = ${region} and ", "")
    dw.run(f"refresh: [top]\nsteps: [{load}, {{name: tell, shell: echo $region}}, {TO_TOP}]")
    dw.query("insert into source values (3, 'US')")
    dw.run(variables={"region": "US"})
    assert is_exact(dw)


@pytest.mark.parametrize(
    "steps",
    [
        f"{{{REGIONS}, serial: [{LOAD}, {ADVANCE}]}}",
        f"{{{REGIONS}, max_errors: 1, serial: [{LOAD}, {TO_TOP}]}}",
        "{name: eu, plan: one, set: {region: EU}}, {name: us, plan: one, set: {region: US}}",
    ],
)
def test_copies_do_not_store_one_value(dw, steps):
    dw.write("plans/one.yaml", f"steps: [{LOAD}, {ADVANCE}]")
    dw.plan(f"refresh: [top]\nsteps: [{steps}]")
    assert "both store 'lo'" in refusal(dw)


@pytest.mark.parametrize(
    "steps", [f"{{{REGIONS}, serial: [{LOAD}]}}, {TO_TOP}", f"{{{REGIONS}, serial: [{LOAD}, {TO_TOP}]}}"]
)
def test_copies_share_a_value_that_is_the_same_for_all(dw, steps):
    dw.run(f"refresh: [top]\nsteps: [{steps}]")
    dw.query("insert into source values (3, 'EU'), (4, 'US')")
    dw.run()
    assert is_exact(dw)


def test_the_region_need_not_be_independent(dw):
    edit(dw, "loadplan.yaml", ", independent: true", "")
    test_another_region_needs_a_value_of_its_own(dw)


@pytest.mark.parametrize("clause", ["and n <= ${most}", "order by n limit ${most}"])
def test_a_limit_may_differ(dw, clause):
    dw.query("update source set region = 'EU'")
    load = LOAD.replace("${lo}", f"${{lo}} {clause}")
    dw.run(f"variables: {{most: {{type: number, default: 5}}}}\nsteps: [{load}, {ADVANCE}]")
    dw.query("insert into source values (3, 'EU')")
    dw.run(variables={"most": "9"})
    assert is_exact(dw)
