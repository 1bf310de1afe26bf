"""Which steps a graph has, and the order that `needs` gives them."""

import pytest

from loadplan import InvalidError

A, B, C, D = "stage/a", "hub/b", "mart/deep/c", "mart/d"


@pytest.fixture
def chain(bench):
    headers = {A: "needs: [], keywords: [daily]", B: f"needs: [{A}]", C: f"needs: [{B}]", D: "needs: [], layer: extra"}
    for name, header in headers.items():
        bench.write(f"scenarios/{name}.sh", f"# loadplan: {{{header}}}\necho $step_name >> trace")
    return bench


def needs(bench, graph, **options):
    bench.plan(f"steps: [{{name: g, graph: {graph}}}]")
    return {step.name: step.needs for step in bench.project.show("p", **options).steps if step.parent == "g"}


@pytest.mark.parametrize(
    ("selector", "selected"),
    [
        ("mart/*", {C, D}),
        ("layer:mart", {C}),
        ("layer:extra", {D}),
        ("keyword:daily", {A}),
        (f"+{B}", {A, B}),
        (f"{B}+", {B, C}),
        (f"+{B}+", {A, B, C}),
    ],
)
def test_selectors_mean_the_same_everywhere(chain, selector, selected):
    assert set(needs(chain, f"['{selector}']")) == selected
    assert set(needs(chain, "['*']", select=selector)) == selected
    assert set(needs(chain, f"['*'], exclude: ['{selector}']")) == {A, B, C, D} - selected


def test_order_holds_across_a_step_that_is_left_out(chain):
    assert needs(chain, f"[{C}, {A}]") == {C: [A], A: []}
    assert needs(chain, "['*']", exclude=[B, D]) == {C: [A], A: []}
    chain.run(exclude=[B, D])
    assert chain.lines() == [A, C]


def test_a_step_amends_a_selected_scenario(chain):
    assert needs(chain, f"['mart/*', {{run: {C}, needs: [{D}]}}]") == {D: [], C: [D]}


def test_for_each_in_a_graph_is_one_member(chain):
    assert needs(chain, f"[{A}, {{run: {B}, for_each: {{r: [x, y]}}}}, {C}]") == {A: [], B: [A], C: [B]}


def test_a_container_waits_for_what_its_scripts_need(chain):
    assert needs(chain, f"[{{name: s, serial: [{{run: {B}}}, {{run: {C}}}]}}, {A}]") == {"s": [A], A: []}


def test_a_second_run_of_a_scenario_can_need_the_first(chain):
    assert needs(chain, f"[{{run: {A}}}, {{name: again, run: {A}, needs: [{A}]}}]") == {A: [], "again": [A]}


def test_a_circle_shows_each_link(chain):
    [mistake] = chain.mistakes(f"steps: [{{graph: ['*', {{run: {A}, needs: [{C}]}}]}}]")
    assert f"{B} is after {A}, named in needs at scenarios/hub/b.sh:1" in mistake
    assert f"{A} is after {C}, named in needs at plans/p.yaml:1" in mistake


def test_a_selector_that_matches_nothing(chain):
    with pytest.raises(InvalidError, match=r"--select: 'stage/b' matches nothing.*Did you mean 'stage/a'"):
        needs(chain, "['*']", select="stage/b")
