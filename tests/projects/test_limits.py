"""Plans that are huge or deep end in a clear message."""

import pytest

from loadplan.compiler.limits import MAX_DEPTH
from loadplan.model import documents, errors
from loadplan.model.composing import parse_yaml

LEAF = "{name: a, shell: echo deep >> trace; test -f mended, needs: []}"


def nested(kind, depth):
    leaf = LEAF if kind == "graph" else LEAF.replace(", needs: []", "")
    return f"steps: [{f'{{{kind}: [' * (depth - 1)}{leaf}{']}' * (depth - 1)}]"


@pytest.mark.parametrize("kind", ["serial", "parallel", "graph"])
def test_the_deepest_plan_runs_and_restarts(bench, kind):
    assert bench.run(nested(kind, MAX_DEPTH)).status == "error"
    bench.write("mended", "")
    assert bench.project.restart("p").status == "done"
    assert len(bench.project.status("p").steps) == MAX_DEPTH + 1
    assert bench.lines() == ["deep", "deep"]


def test_the_deepest_includes_run_from_the_command_line(bench):
    for n in range(MAX_DEPTH - 1):
        bench.plan(f"steps: [{{name: s, plan: q{n + 1}}}]", f"q{n}")
    bench.plan("steps: [{name: a, shell: echo deep >> trace}]", f"q{MAX_DEPTH - 1}")
    for command in ("show", "run", "status"):
        bench.cli(command, "q0")
    assert bench.lines() == ["deep"]


@pytest.mark.parametrize("depth", [MAX_DEPTH + 1, 127, 5000])
def test_deeper_is_refused(bench, depth):
    [mistake] = bench.mistakes(nested("graph", depth))
    assert "nested over" in mistake


@pytest.mark.parametrize(("depth", "is_read"), [(256, True), (257, False)])
def test_the_deepest_yaml(depth, is_read):
    assert bool(parse_yaml("[" * depth + "]" * depth, errors.Place("p.yaml"), errors.Mistakes())) == is_read


def test_aliases_cannot_nest_deeper(bench):
    links = [f"  - &a{n + 1} {'{serial: [' * 50}*a{n}{']}' * 50}" for n in range(20)]
    [mistake] = bench.mistakes("\n".join(["steps:", "  - &a0 {serial: []}", *links]))
    assert "nested over 256" in mistake


def test_aliases_that_multiply(bench):
    links = [f"  - &a{n + 1} {{serial: [*a{n}, *a{n}]}}" for n in range(60)]
    [mistake] = bench.mistakes("\n".join(["steps:", "  - &a0 {serial: []}", *links]))
    assert "aliases expand" in mistake


@pytest.mark.parametrize(("times", "plans", "words"), [(2, 60, "over 1,000,000 steps"), (1, 400, "nested over 100")])
def test_includes_that_multiply_or_go_on(bench, times, plans, words):
    for n in range(plans):
        bench.plan("steps:\n" + f"- plan: q{n + 1}\n" * times, f"q{n}")
    bench.plan("steps: []", f"q{plans}")
    [mistake] = bench.mistakes("steps: [{plan: q0}]")
    assert words in mistake


def test_for_each_that_multiplies(bench):
    values = list(range(200))
    inner = f"{{name: a, shell: ls, for_each: {{x: {values}, y: {values}}}}}"
    [mistake] = bench.mistakes(f"steps: [{{for_each: {{z: {values}}}, serial: [{inner}]}}]")
    assert "over 1,000,000 steps" in mistake


def test_a_file_over_the_limit(bench, monkeypatch):
    monkeypatch.setattr(documents, "MAX_FILE_BYTES", 2**20)
    assert bench.mistakes("steps: []" + " " * 2**20) == [
        "plans/p.yaml:1: the file is over the limit of 1 MB. Split it."
    ]


def test_every_mistake_is_listed_but_only_the_first_get_suggestions(bench, monkeypatch):
    monkeypatch.setattr(errors, "SUGGESTION_BUDGET", 500)
    bench.write("scenarios/orders.sh", "true")
    mistakes = bench.mistakes("steps:\n" + "- run: order\n" * 1000)
    assert len(mistakes) == 1000
    assert ["Did you mean" in mistakes[at] for at in (0, -1)] == [True, False]
