"""With an edge taken out of loadplan's order, the random loads must show it."""

from itertools import islice

import pytest
from lineage.random_loads.generator import generate
from lineage.random_loads.trial import OTHER_ROWS, STOPPED, UNORDERED, Trial

from loadplan.compiler.lineage.tracing import Lineage
from loadplan.compiler.observed.check import ObservedOrder


@pytest.fixture
def overlooked_reads(monkeypatch):
    """The compiler overlooks each read of a table whose name starts with 'stage'."""
    footprints = Lineage.footprints

    def forgetful(*arguments, **options):
        found = footprints(*arguments, **options)
        for footprint in found.values():
            for key, verbs in list(footprint.verbs.items()):
                if key.name.startswith("stage") and set(verbs) == {"read"}:
                    del footprint.verbs[key]
        return found

    monkeypatch.setattr(Lineage, "footprints", forgetful)


@pytest.fixture
def no_witness(monkeypatch):
    monkeypatch.setattr(ObservedOrder, "expected", lambda *arguments: None)


def loads_that_read_a_stage(dialect, count):
    """Short ones with static SQL and plain names, in which only that read puts the reader after the stage's loader."""
    loads = (generate(seed, dialect) for seed in range(10_000))
    return list(islice(filter(_is_a_stage_and_its_reader, loads), count))


def _is_a_stage_and_its_reader(load):
    if load.is_numbered or len(load.scripts) != 2 or any(script.declaration for script in load.scripts):
        return False
    loader, reader = load.scripts
    return loader.kind == "reload" and reader.kind == "append" and loader.writes <= reader.reads


@pytest.mark.usefixtures("overlooked_reads", "no_witness")
def test_without_the_witness_a_missing_edge_is_found_by_the_rows_or_by_the_order(tmp_path):
    trials = (Trial(load, tmp_path) for load in loads_that_read_a_stage("sqlite", 12))
    faults = [trial.run().fault for trial in trials if trial.jobs == 1]  # with more, a race would decide which
    assert set(faults) == {OTHER_ROWS, UNORDERED}


@pytest.mark.usefixtures("overlooked_reads")
def test_the_witness_catches_a_missing_edge_and_its_line_gives_the_serial_rows(tmp_path, dialect, server_url):
    [load] = loads_that_read_a_stage(dialect, 1)
    outcome = Trial(load, tmp_path, server_url).run()
    assert (outcome.verdict, outcome.fault) == (STOPPED, None), outcome.story
