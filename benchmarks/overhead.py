"""What a step and a start cost, beside Luigi, DBOS and make. Arguments: [POSTGRESQL_URL]"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import (
    HERE,
    LOADPLAN,
    Contender,
    faster,
    print_table,
    program_of,
    race,
    scratch_database,
    table_of,
    within,
    write,
)

STEPS, ROUNDS = 1000, 9
PEERS = {"luigi": "Luigi", "dbos": "DBOS"}
COMMAND = "touch out"


def contender(tool, shape, steps, folder, url=None):
    if tool in PEERS:
        return Contender(
            [program_of(tool), HERE / f"peers/with_{tool}.py", shape, str(steps), *[url] * bool(url)], folder
        )
    if tool == "make":  # with the shell and the options that our steps have; the ; keeps make from skipping it
        rules = "".join(f"s{n + 1}: s{n}\n\t@{COMMAND};\n" for n in range(steps))
        write(folder, {"Makefile": f"SHELL = bash\n.SHELLFLAGS = -e -o pipefail -c\ns0:\n{rules}"})
        return Contender(["make", "--no-builtin-rules", f"s{steps}"], folder)
    code = f"shell: {COMMAND}" if shape == "shell" else 'python: "jobs:nothing"'
    leaves = "".join(f"      - {{name: step{number}, {code}}}\n" for number in range(steps))
    plan = f"steps:\n  - {'parallel' if shape == 'fan' else 'serial'}:\n{leaves}"
    write(folder, {"loadplan.yaml": "name: bench", "jobs.py": "def nothing():\n    pass\n", "plans/bench.yaml": plan})
    return Contender([LOADPLAN, "run", "bench"], folder, env={"LOADPLAN_REPOSITORY": url} if url else {})


def per_step(shape, tools, urls=None):
    """The process's time less that of one step, over the remaining steps."""
    with TemporaryDirectory() as scratch:
        keys = [(tool, steps) for steps in (1, STEPS) for tool in tools]
        made = {
            (tool, n): contender(tool, shape, n, Path(scratch, f"{tool}{n}"), urls and urls[tool]) for tool, n in keys
        }
        seconds = race(made, ROUNDS)
    return {tool: (seconds[tool, STEPS] - seconds[tool, 1]) / (STEPS - 1) for tool in tools}


def steps():
    for shape, work, times in (("chain", "in a chain", 3), ("fan", "in a fan on 8 slots", 5)):
        each = per_step(shape, ("loadplan", *PEERS))
        best = min(PEERS, key=each.get)
        yield faster(f"A no-op Python step {work}", each["loadplan"], PEERS[best], each[best], times)
    each = per_step("shell", ("loadplan", "make"))
    yield within("A shell step", each["loadplan"], "make", each["make"], 1.5)


def starts():
    with TemporaryDirectory() as scratch:
        made = {tool: contender(tool, "chain", 1, Path(scratch, tool)) for tool in ("loadplan", "luigi")}
        made |= {word: Contender([LOADPLAN, word], made["loadplan"].folder) for word in ("status", "--help")}
        seconds = race(made, 3 * ROUNDS)
    yield faster("A one-step plan, whole process", seconds["loadplan"], "Luigi", seconds["luigi"], 1.2)
    for word in ("status", "--help"):
        yield within(f"`loadplan {word}`", seconds[word], "that plan", seconds["loadplan"], 1)


def on_postgresql(url):
    with scratch_database(url) as ours, scratch_database(url) as theirs:
        each = per_step("chain", ("loadplan", "dbos"), {"loadplan": ours, "dbos": theirs})
    yield faster("A step in a chain, PostgreSQL repository", each["loadplan"], "DBOS", each["dbos"], 2)


def measure(url=None):
    return [*steps(), *starts(), *(on_postgresql(url) if url else ())]


if __name__ == "__main__":
    print_table(table_of(measure(*sys.argv[1:])))
