"""How near a load's length comes to the least possible, on random graphs of sleeping steps."""

from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory

from harness import Result, print_table, table_of, write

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


def measure(url=None, graphs=9):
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
    work = "Random graphs of sleeping steps, with a history: median length"
    ratio = median(second for _, second in ratios)
    yield Result(work, "", "their lower bound", f"{ratio:.2f}x as long", "at most 1.05x", 1.05 / ratio)


if __name__ == "__main__":
    print_table(table_of(measure()))
