"""Work that must not grow with the square of a project. It is counted, not timed."""

import pytest

from loadplan.compiler.lineage import scans
from loadplan.compiler.lineage.footprints import Footprint
from loadplan.model import project
from loadplan.model.errors import Mistakes, Place
from loadplan.model.tree import Step
from loadplan.operations.history.window import _needs
from loadplan.sql.lineage.commands import find_uses
from loadplan.sql.script import read_script


@pytest.mark.parametrize("call", ["check", "deploy"])
def test_more_plans_do_not_read_the_scripts_more_often(bench, monkeypatch, call):
    bench.use("sqlite:///a.db")
    for n in range(30):
        bench.write(f"scenarios/s{n}.sql", f"create view v{n} as select 1")
        bench.plan(f"steps: [{{graph: [s{n}]}}]", f"p{n}")
    read, files = project.read_text, []
    monkeypatch.setattr(project, "read_text", lambda path, *rest: files.append(path.name) or read(path, *rest))
    getattr(bench.project, call)()
    assert 0 < files.count("s0.sql") < 10


def test_a_report_orders_two_waves_of_unseen_steps_with_few_edges():
    spans = {f"s{n}": (n // 100, n // 100 + 1) for n in range(200)}
    leaves = [Step(name, "shell", Place("p.yaml")) for name in spans]
    needs = _needs(leaves, {name: Footprint() for name in spans}, spans)
    [barrier] = needs["s100"]
    assert needs[barrier] == {f"s{n}" for n in range(100)}
    assert needs["s199"] == {barrier}
    assert sum(map(len, needs.values())) == 200


@pytest.mark.parametrize(
    "text",
    [
        "insert into s.t (a, \"B\") values (1, 'from x'), (null, -2.5)",
        'insert into "my values" values (1)',
        "insert into t values ((select max(a) from s))",
        "insert into t values (1, f(2))",
        "insert into t values (nextval('s'))",
        "insert into t values (1) on conflict (a) do update set a = 2",
        "insert into t select a from s union values (1)",
        "insert into t /* values */ (values_a) values (1)",
    ],
)
def test_the_short_way_through_a_dump_finds_what_the_long_one_does(tmp_path, text):
    [statement] = read_script(text, Place("s.sql"), "postgresql", tmp_path, Mistakes()).statements
    assert scans._scan([statement], {}, "postgresql") == [find_uses(text, "postgresql")]
