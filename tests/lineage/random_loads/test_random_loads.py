"""Random loads on four databases, judged by a serial run with the plain driver.

RANDOM_LOADS=2200 runs that many in all, and prints the counts. RANDOM_LOADS_FROM is the first seed.
"""

import os
import shutil

import pytest
from lineage.random_loads.dialects import DIALECTS
from lineage.random_loads.generator import generate
from lineage.random_loads.load import WRONG_DECLARATIONS
from lineage.random_loads.summary import table_of_counts
from lineage.random_loads.trial import Trial

LONG_FORM = int(os.environ.get("RANDOM_LOADS", 0))
FIRST_SEED = int(os.environ.get("RANDOM_LOADS_FROM", 0))
SEEDS = range(FIRST_SEED, FIRST_SEED + (-(-LONG_FORM // len(DIALECTS)) or 6))


@pytest.fixture(scope="module")
def outcomes(request):
    found = {}
    yield found
    if LONG_FORM:
        with request.config.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
            print(f"\n\n{table_of_counts(found)}")


@pytest.mark.timeout(180 + 10 * len(SEEDS))
def test_a_green_run_has_the_rows_of_the_serial_run(tmp_path, outcomes, dialect, server_url):
    found = outcomes.setdefault(dialect, [])
    for seed in SEEDS:
        trial = Trial(generate(seed, dialect), tmp_path, server_url)
        found.append(trial.run())
        shutil.rmtree(trial.folder)
    if stories := [outcome.story for outcome in found if outcome.fault]:
        pytest.fail(f"\n\n{'=' * 80}\n".join(stories), pytrace=False)


def test_the_generator_makes_every_kind_of_load():
    kinds = {"rebuild", "reload", "refill", "append", "merge", "hub", "total", "watermark", "skip_list", "comparison"}
    kinds |= {"trigger", "cascade", "clean", "clean_up", "view", "routine", "numbered", "plain"}
    kinds |= {f"declared: {each}" for each in ("right", "missing", *WRONG_DECLARATIONS)}
    assert {feature for seed in range(200) for feature in generate(seed, "postgresql").features} == kinds
