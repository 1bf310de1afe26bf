"""Imports a synthetic ODI export of 100 MB, against one of 10 MB."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import LOADPLAN, Contender, in_megabytes, print_table, table_of, under, within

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


def measure(url=None):
    seconds = {}
    for megabytes in (10, 100):
        with TemporaryDirectory() as folder:
            write(export := Path(folder, "export.xml"), megabytes)
            importing = Contender([LOADPLAN, "odi", "import", export, "--project", folder], Path(folder))
            seconds[megabytes] = importing.seconds()
    yield within("`odi import` of 100 MB", seconds[100], "10 MB", seconds[10], 10)
    yield under("Its memory", importing.megabytes, 500, in_megabytes)


if __name__ == "__main__":
    print_table(table_of(measure()))
