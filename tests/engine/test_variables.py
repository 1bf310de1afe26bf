import pytest
from support.engines import Run, case, leaf, plan, serial, when

from loadplan.engine.simulation import Simulation


def regions(run):
    return {name: values["region"] for name, values in run.values.items()}


@pytest.mark.parametrize("how", [{"set": {"region": "US"}}, {"refresh": ("region",)}])
def test_set_and_refresh_reach_only_the_subtree(how):
    run = Run(plan("before", serial("s", serial("t", "inside"), **how), "after")).finish(fetched="US")
    assert regions(run) == {"before": "EU", "inside": "US", "after": "EU"}


def test_set_beats_var_and_var_beats_refresh():
    tree = plan("plain", leaf("set", set={"region": "US"}), leaf("refreshed", refresh=("region",)))
    run = Run(tree, var={"region": "JP"}).finish(fetched="BR")
    assert regions(run) == {"plain": "JP", "set": "US", "refreshed": "JP"}


@pytest.mark.parametrize("name", ["region", "token"])
def test_set_beats_a_refresh_on_the_same_step(name):
    assert Run(plan(leaf("a", set={name: "set"}, refresh=(name,)))).finish().values["a"][name] == "set"


def test_set_sees_the_values_around_it():
    tree = plan(leaf("a", set={"label": "${region}/${load_date:%Y}/${step_name}"}), refresh=("region",))
    assert Run(tree).finish(fetched="US").values["a"]["label"] == "US/2027/a"


def test_var_can_set_the_load_date():
    assert Run(plan("a"), var={"load_date": "2020-02-02"}).finish().values["a"]["load_date"] == "2020-02-02"


def test_a_failed_refresh_fails_its_step():
    run = Run(plan(serial("s", "a", refresh=("region",)))).finish(failing="s")
    assert (run.statuses("s a"), run["s"].error) == ("error not_run", "s broke")


def test_a_step_that_uses_a_variable_with_no_value_fails():
    run = Run(plan(leaf("a", set={"label": "${token}"}))).finish()
    assert run["a"].error.startswith("plan.yaml:1: variable 'token' has no value.")


def test_a_secret_is_not_kept_and_so_is_refreshed_again():
    first = Run(plan(serial("s", "a", refresh=("token",)))).finish(failing="a", fetched="old")
    assert first["s"].values is None
    assert first.restart().finish(fetched="new").values["a"]["token"] == "new"


def test_a_preview_knows_which_cases_hang_on_a_refresh():
    def choice(name, variable, **properties):
        return case(name, variable, when(f"{name}.w", "equals", "EU"), **properties)

    cases = [
        choice("direct", "region"),
        choice("derived", "label", set={"label": "${region}"}),
        choice("fixed", "region", set={"region": "EU"}),
    ]
    simulation = Simulation(Run(plan(*cases, refresh=("region",))).engine)
    assert [node.name for node in simulation.open_cases()] == ["direct", "derived"]
