"""Imports synthetic ODI exports of several sizes, and prints time and peak memory.

python benchmarks/odi_import.py [MEGABYTES...]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from odi.exports import Export, run, step, task

COLUMNS = ",\n".join(f"  COLUMN_{number}" for number in range(40))
TABLE = '<?= odiRef.getObjectName("L", "{}", "DW", "D") ?>'
UNUSED = {f"Field{number}": None for number in range(25)}  # real tasks have about that many null fields


def write(path, megabytes):
    """A scenario at a time: a child process starts with its parent's peak memory."""
    export, names = Export().schema("DW", "jdbc:sqlite:dw.db"), []
    with path.open("w", encoding="latin-1") as file:
        file.write('<?xml version="1.0" encoding="ISO-8859-1"?>\n<SunopsisExport>\n')
        while file.tell() < megabytes * 1_000_000:
            names.append(name := f"LOAD_{len(names)}")
            sql = f"insert into {TABLE.format(name)} (\n{COLUMNS})\nselect\n{COLUMNS}\nfrom {TABLE.format('SOURCE')}"
            export.scenario(name, *(step(f"step {n}", *[task(sql, **UNUSED)] * 10) for n in range(3)))
            file.write(export.body())
            export.objects.clear()
        file.write(export.plan("ALL", *map(run, names)).body() + "</SunopsisExport>\n")


def main():
    print(f"{'MB':>5} {'scenarios':>10} {'tasks ready':>12} {'seconds':>8} {'CPU':>6} {'peak MB':>8}")
    for megabytes in map(int, sys.argv[1:] or (10, 100)):
        with tempfile.TemporaryDirectory() as folder:
            write(export := Path(folder, "export.xml"), megabytes)
            command = [sys.executable, "-m", "loadplan", "odi", "import", export, "--project", folder, "--json"]
            start = time.perf_counter()
            with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
                report = json.load(process.stdout)
                usage = os.wait4(process.pid, 0)[2]
            seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
            counts = f"{len(report['scenarios']):10,} {report['tasks_ready']:12,}"
            print(f"{megabytes:5} {counts} {seconds:8.1f} {cpu:6.1f} {usage.ru_maxrss / 1024:8.0f}")


if __name__ == "__main__":
    main()
