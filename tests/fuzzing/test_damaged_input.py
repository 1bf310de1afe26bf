"""Damaged input ends in one of our own errors. FUZZ_ROUNDS=100 looks for longer."""

import os
from contextlib import suppress
from random import Random

import pytest
from fuzzing.readers import KINDS

from loadplan import LoadplanError
from loadplan.compiler.lineage.survey import Survey


@pytest.mark.parametrize("seed", range(int(os.environ.get("FUZZ_ROUNDS", 1))))
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_it_is_read_or_refused(kind, seed, tmp_path, monkeypatch):
    # A damaged URL could name any database, so none is opened.
    monkeypatch.setattr(Survey, "_ask", lambda self, connection, topic, question, nothing: nothing)
    chance, accepted = Random(seed), 0
    for _ in range(KINDS[kind]):
        read, *given = kind(chance)
        try:
            with suppress(LoadplanError):
                read(tmp_path, *given)
                accepted += 1
        except BaseException as error:
            error.add_note(f"The input: {given!r}")
            raise
    assert accepted, "no input got past the first checks"
