"""Random histories of an incremental load. LOADPLAN_HISTORIES=300 plays that many, and prints what they had."""

import os
from collections import Counter
from itertools import count

import pytest
from running.random_histories.history import generate, play, shrink

from loadplan.operations.runs import unfinished

LONG = int(os.environ.get("LOADPLAN_HISTORIES", 0))
FIRST = int(os.environ.get("LOADPLAN_FIRST_HISTORY", 0))
SEEDS = range(FIRST, FIRST + (LONG or 15))


def databases_of(seed):
    """The target and the repository. Its period has no factor in common with the number of shapes."""
    on_server = {3: ("postgresql", "postgresql"), 10: ("postgresql", None)}
    return on_server.get(seed % 16, ("duckdb" if seed % 16 in (1, 7, 13) else "sqlite", None))


@pytest.fixture(scope="module")
def totals(request):
    counts = Counter()
    yield counts
    if LONG:
        with request.config.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
            print("", *(f"{number:6} {name}" for name, number in sorted(counts.items())), sep="\n")


@pytest.fixture
def new_place(request, tmp_path):
    numbers = count()

    def make(dialect="sqlite", repository=None):
        folder = tmp_path / str(next(numbers))
        folder.mkdir()
        server = request.getfixturevalue("postgresql") if "postgresql" in (dialect, repository) else None
        url = server.new_database() if dialect == "postgresql" else f"{dialect}:///{folder}/warehouse"
        return folder, url, repository and server.new_database()

    return make


@pytest.mark.parametrize("seed", SEEDS)
def test_each_row_is_loaded_exactly_once(seed, new_place, totals):
    history, (dialect, repository) = generate(seed), databases_of(seed)
    site, violation = play(history, *new_place(dialect, repository))
    totals.update(site.counts)
    totals.update(["histories", f"shape {history.shape.name}", f"on {dialect}, repository {repository or 'sqlite'}"])
    if violation:
        totals[f"violations: {violation.kind}"] += 1
        history = shrink(history, violation.kind, lambda: new_place(dialect, repository))
        site, shorter = play(history, *new_place(dialect, repository))
        pytest.fail("\n".join([str(history), *site.transcript, str(shorter or violation)]), pytrace=False)
    assert site.rows
    assert all(dict(ids) == dict.fromkeys(site.rows, 1) for ids in site.own.rows()[1].values())


@pytest.mark.parametrize(
    ("owner", "name", "stand_in", "kind"),
    [
        (unfinished, "hold_on_new_run", lambda *arguments: None, "doubled"),
        (unfinished, "finish_command", lambda repository, instance: "loadplan status", "dead end"),
    ],
    ids=["no guard against repeats", "a useless suggestion"],
)
def test_a_planted_fault_is_caught(monkeypatch, new_place, owner, name, stand_in, kind):
    monkeypatch.setattr(owner, name, stand_in)
    violations = (play(generate(seed), *new_place())[1] for seed in range(20))
    assert any(violation and violation.kind == kind for violation in violations)
