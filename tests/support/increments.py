"""An incremental load with a watermark, judged by the rows of its target."""

import re
import shlex
from contextlib import contextmanager

import pytest

from loadplan import RefusedError

VARIABLE = "loaded_to: {type: number, default: 0, keep: latest}"
PLAN = f"""
variables:
  {VARIABLE}
  newest: {{type: number, refresh: select max(n) from source}}
refresh: [newest]
steps:
  - {{name: load, sql: "insert into target select n from source where n > ${{loaded_to}} and n <= ${{newest}}"}}
  - {{name: mart, shell: "test ! -e broken"}}
  - {{name: advance, set: {{loaded_to: "${{newest}}"}}, serial: []}}
"""


def prepared(bench, plan=PLAN):
    bench.query("create table source (n int)", "create table target (n int)", "insert into source values (1)")
    bench.plan(plan)
    return bench


def arrive(bench):
    """One more row in the source."""
    bench.query("insert into source select max(n) + 1 from source")


def night(bench, plan="p", **options):
    arrive(bench)
    assert bench.project.run(plan, **options).status == "done"


def is_exact(bench):
    return bench.column("select n from target order by n") == bench.column("select n from source order by n")


@contextmanager
def at(bench, url):
    """Lets `bench.query` reach another database."""
    own, bench.url = bench.url, url
    yield
    bench.url = own


def edit(bench, file, old, new):
    text = (bench.folder / file).read_text()
    assert old in text
    bench.write(file, text.replace(old, new))


def refusal(bench, plan="p", **options):
    """Of a new run, which must leave no trace."""
    before = len(bench.project.runs())
    with pytest.raises(RefusedError) as caught:
        bench.project.run(plan, **options)
    assert len(bench.project.runs()) == before
    return str(caught.value)


def choose(bench, message, condition):
    """Type the command that the message gives under that condition."""
    command = re.search(rf"  loadplan (.*)   # .*{condition}", message)
    assert command, message
    bench.cli(*shlex.split(command[1]))
