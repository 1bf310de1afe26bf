"""One night of a mapping into the table t."""

from datetime import date, timedelta
from itertools import count

_DAYS = count(1)


def next_date():
    """Variables for a new load date, since append takes a repeated row on the same date for a correction."""
    return {"load_date": str(date(2024, 1, 1) + timedelta(next(_DAYS)))}


def night(bench, keys, content=None, status="done", file="in.csv", name="m"):
    """Loads the file into t, and returns the step's error."""
    if content is not None:
        bench.write(file, content)
    source = "" if "from:" in keys else f"from: {{file: {file}}}, "
    bench.write(f"scenarios/{name}.yaml", f"mapping: {{{source}into: t, {keys}}}\n")
    variables = {} if "mode:" in keys and "mode: append" not in keys else next_date()
    step = bench.project.run(name, variables=variables, fresh=True).step(name)
    assert step.status == status, step.error
    return step.error
