"""No-op Luigi tasks, resumable by marker files, with no scheduler daemon. Arguments: chain|fan STEPS"""

import sys
from pathlib import Path
from tempfile import mkdtemp

import luigi

SHAPE, STEPS = sys.argv[1], int(sys.argv[2])
DONE = Path(mkdtemp(dir="."))


class Nothing(luigi.Task):
    number = luigi.IntParameter()

    def requires(self):
        return Nothing(self.number - 1) if SHAPE == "chain" and self.number > 1 else []

    def output(self):
        return luigi.LocalTarget(DONE / str(self.number))

    def run(self):
        with self.output().open("w"):
            pass


# One worker is its fastest setting for the fan too: with more, it forks a process for every task.
goals = [Nothing(number) for number in ([STEPS] if SHAPE == "chain" else range(1, STEPS + 1))]
luigi.build(goals, local_scheduler=True, workers=1, log_level="WARNING")
sys.exit(len(list(DONE.iterdir())) != STEPS)
