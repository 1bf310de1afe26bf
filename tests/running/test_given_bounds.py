"""A --var for a kept lower bound neither skips rows nor loads them again, unless the run has --fresh."""

import pytest
from support.increments import choose, edit, is_exact, night, prepared, refusal

from loadplan import RefusedError


@pytest.fixture
def dw(on):
    bench = prepared(on("sqlite"))
    night(bench)
    bench.query("insert into source values (3), (4)")
    return bench


@pytest.mark.parametrize(("value", "harm"), [(3, "no run would load"), (1, "load would append")])
def test_another_value_is_refused(dw, value, harm):
    with pytest.raises(RefusedError, match=harm):
        dw.run(variables={"loaded_to": value})
    dw.run(variables={"loaded_to": 2})
    assert is_exact(dw)


def test_rows_can_be_skipped_on_purpose(dw):
    dw.run(variables={"loaded_to": 3}, fresh=True)
    dw.run()
    assert dw.column("select n from target order by n") == [1, 2, 4]


def test_a_loader_that_leaves_out_known_rows_may_go_back(dw):
    edit(dw, "plans/p.yaml", "n <= ${newest}", "n <= ${newest} and n not in (select n from target)")
    dw.run(variables={"loaded_to": 0})
    assert is_exact(dw)


def test_an_upper_limit_above_the_source_does_not_skip_later_rows(dw):
    dw.run(variables={"newest": 100})
    dw.run()
    dw.query("insert into source values (5)")
    choose(dw, refusal(dw), "to load each row once")
    dw.run()
    assert is_exact(dw)


def test_an_upper_limit_within_the_source_stops_no_run(dw):
    dw.run(variables={"newest": 3})
    night(dw)
    assert is_exact(dw)
