"""Plans of 100,000 no-op Python steps against plans of 1,000, in four shapes. Arguments: [SHAPE...]"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import LOADPLAN, Contender, in_megabytes, print_table, race, table_of, under, within, write

SMALL, LARGE = 1000, 100_000
JOBS = "import os\n\ndef nothing():\n    pass\n\ndef last():\n    assert not os.environ.get('FAIL')\n"


def leaf(number, more=""):
    return f'{{name: s{number}, python: "jobs:nothing"{more}}}'


def flat(kind, leaves):
    return f"  - {kind}:\n" + "".join(f"    - {each}\n" for each in leaves)


def tree(start, stop, depth=0):
    """Serial and parallel steps in turn, of two children each."""
    if stop - start == 1:
        return leaf(start)
    middle, kind = (start + stop) // 2, ("serial", "parallel")[depth % 2]
    return f"{{{kind}: [{tree(start, middle, depth + 1)},\n    {tree(middle, stop, depth + 1)}]}}"


def needs(number):
    """Layers of 100, in which each step needs five of the layer before."""
    above = (number // 100 - 1) * 100
    return f", needs: [{', '.join(f's{above + (number + 7 * n) % 100}' for n in range(5) if above >= 0)}]"


SHAPES = {
    "chain": lambda steps: flat("serial", map(leaf, range(steps))),
    "fan": lambda steps: flat("parallel", map(leaf, range(steps))),
    "deep tree": lambda steps: f"  - {tree(0, steps)}\n",
    "dense graph": lambda steps: flat("graph", (leaf(number, needs(number)) for number in range(steps))),
}


def project(folder, shape, steps):
    plan = f'steps:\n{SHAPES[shape](steps)}  - {{name: last, python: "jobs:last"}}\n'
    return write(folder, {"loadplan.yaml": "", "jobs.py": JOBS, "plans/bench.yaml": plan})


def measure(url=None, *shapes):
    for shape in shapes or SHAPES:
        with TemporaryDirectory() as scratch:
            made = {
                n: Contender([LOADPLAN, "run", "bench"], project(Path(scratch, str(n)), shape, n)) for n in (1, SMALL)
            }
            seconds = race(made, 5)
            folder = project(Path(scratch, "large"), shape, LARGE)
            # Its last step fails, which leaves all 100,000 for a restart to plan over.
            large = Contender(["sh", "-c", f"! {LOADPLAN} run bench"], folder, env={"FAIL": "1"})
            each = (large.seconds() - seconds[1]) / LARGE
            restart = Contender([LOADPLAN, "restart", "bench", "--detach"], folder, env={"FAIL": "1"})
            planning = restart.seconds()
            Contender([LOADPLAN, "logs", "bench", "last", "--follow"], folder).seconds()
        yield within(f"A step among 100,000: {shape}", each, "among 1,000", (seconds[SMALL] - seconds[1]) / SMALL, 1.5)
        yield under("Its memory", large.megabytes, 500, in_megabytes)
        yield under("Its restart, until it is under way", planning, 3)


if __name__ == "__main__":
    print_table(table_of(measure(None, *sys.argv[1:])))
