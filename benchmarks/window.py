"""How near a load's length comes to the least possible, on random graphs of sleeping steps. Arguments: [GRAPHS]"""

import sys
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory

from harness import print_table, write

from loadplan import Project


def random_load(chance):
    """Each step's seconds and needs. A few steps take far longer than the rest, as in real loads."""
    steps = chance.randint(40, 120)
    seconds = [min(chance.lognormvariate(-2, 1), 3) for _ in range(steps)]
    return [(seconds[n], chance.sample(range(n), min(n, chance.choice([0, 1, 1, 2, 3])))) for n in range(steps)]


def lower_bound(load, slots):
    ends = []
    for seconds, needs in load:
        ends.append(seconds + max((ends[need] for need in needs), default=0))
    return max(*ends, sum(seconds for seconds, _ in load) / slots)


def main(graphs=15):
    ratios = []
    for seed in range(graphs):
        load, slots = random_load(chance := Random(seed)), chance.choice([2, 4, 8])
        steps = [
            f"{{name: s{n}, shell: sleep {s:.3f}, needs: {[f's{x}' for x in needs]}}}"
            for n, (s, needs) in enumerate(load)
        ]
        with TemporaryDirectory() as scratch:
            project = Project(write(Path(scratch), {"plans/load.yaml": f"steps: [{{graph: [{', '.join(steps)}]}}]"}))
            ratios.append([project.run("load", jobs=slots).seconds / lower_bound(load, slots) for _ in range(2)])
    runs = zip(("First run, in plan order", "Second run, with a history"), zip(*ratios, strict=True), strict=True)
    lines = [(name, f"{median(each):.3f}x", f"{max(each):.3f}x") for name, each in runs]
    print_table([("Length over the lower bound", "Median", "Worst"), *lines])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
