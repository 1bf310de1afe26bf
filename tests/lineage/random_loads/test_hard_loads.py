"""Generated loads that each need one particular rule to end with the serial run's rows."""

import pytest
from lineage.random_loads.generator import generate
from lineage.random_loads.trial import Trial

SEEDS = {
    "two needs that each break a cycle": 123,
    "a declared write that only updates": 372,
    "a watermark that moved before its hidden reader": 401,
    "a readers line about a hidden write": 427,
}


@pytest.mark.parametrize("dialect", ["duckdb"], indirect=True)
@pytest.mark.parametrize("seed", SEEDS.values(), ids=SEEDS)
def test_it_ends_with_the_serial_rows(tmp_path, dialect, server_url, seed):
    outcome = Trial(generate(seed, dialect), tmp_path, server_url).run()
    assert not outcome.fault, outcome.story
