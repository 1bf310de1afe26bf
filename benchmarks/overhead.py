"""No-op Python steps in a chain and in a fan, beside Luigi and DBOS. Arguments: [STEPS [ROUNDS]]"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import HERE, LOADPLAN, Contender, print_table, program_of, race, write

TOOLS = ("loadplan", "luigi", "dbos")


def contender(tool, shape, steps, folder):
    if tool != "loadplan":
        return Contender([program_of(tool), HERE / f"peers/with_{tool}.py", shape, str(steps)], folder)
    leaves = "".join(f'      - {{name: step{number}, python: "jobs:nothing"}}\n' for number in range(steps))
    plan = f"steps:\n  - {'serial' if shape == 'chain' else 'parallel'}:\n{leaves}"
    write(folder, {"loadplan.yaml": "", "jobs.py": "def nothing():\n    pass\n", "plans/bench.yaml": plan})
    return Contender([LOADPLAN, "run", "bench"], folder)


def main(steps=1000, rounds=7):
    sizes = {"one": ("chain", 1), "chain": ("chain", steps), "fan": ("fan", steps)}
    with TemporaryDirectory() as scratch:
        keys = [(work, tool) for work in sizes for tool in TOOLS]
        seconds = race({key: contender(key[1], *sizes[key[0]], Path(scratch, *key)) for key in keys}, rounds)
    rows = [("Work", "loadplan", "Luigi", "DBOS", "The faster peer takes")]
    for work, label in (("one", "One step, whole process"), ("chain", "Chain, per step"), ("fan", "Fan, per step")):
        start = {tool: 0 if work == "one" else seconds["one", tool] for tool in TOOLS}
        each = [1000 * (seconds[work, tool] - start[tool]) / max(sizes[work][1] - 1, 1) for tool in TOOLS]
        rows.append((label, *(f"{ms:.3g} ms" for ms in each), f"{min(each[1:]) / each[0]:.2f}x"))
    print_table(rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
