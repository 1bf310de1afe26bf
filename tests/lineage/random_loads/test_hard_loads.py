"""Generated loads that each need one particular rule to end with the serial run's rows."""

import pytest
from lineage.random_loads.generator import generate
from lineage.random_loads.trial import Trial

LOADS = {
    "two needs that each break a cycle": ("duckdb", 123),
    "a declared write that only updates": ("duckdb", 372),
    "a watermark that moved before its hidden reader": ("duckdb", 401),
    "a readers line about a hidden write": ("duckdb", 427),
    "a table that is filled after its last reader": ("duckdb", 1326),
    "a failed step that committed too early": ("mariadb", 971),
    "a watermark that moved before a loader that declares no writes": ("mariadb", 1041),
    "two steps whose lines must be pasted together": ("sqlite", 718),
    "a declaration that is corrected for a restart": ("duckdb", 2048),
    "a declared write that sets off no insert trigger": ("sqlite", 2070),
    "a hidden reader that goes before a declared write": ("sqlite", 2262),
    "a redo that the witness demands after a watermark has moved": ("sqlite", 2076),
    "a demanded redo whose input is gone": ("sqlite", 2158),
    "another demanded redo whose input is gone": ("sqlite", 1505),
    "a readers question beside a step that has yet to declare its reads": ("mariadb", 2155),
    "an undeclared append between a reader and a step that empties its table": ("postgresql", 4147),
    "an undeclared append between a reader and a delete": ("mariadb", 4430),
}


@pytest.mark.parametrize(("dialect", "seed"), LOADS.values(), ids=LOADS, indirect=["dialect"])
def test_it_ends_with_the_serial_rows(tmp_path, dialect, server_url, seed):
    outcome = Trial(generate(seed, dialect), tmp_path, server_url).run()
    assert not outcome.fault, outcome.story
