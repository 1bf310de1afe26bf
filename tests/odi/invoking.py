"""An imported project for the scripts, the web service and the views."""

import os
import subprocess
import sys

from odi.exports import run, step, task, variable
from support.workbench import gate, until


def shell(command):
    return task(command, None, ExeChannel="O", DefTechIntName="OPERATING_SYSTEM")


def import_loads(export, bench):
    """`Night Load` runs NOTE, which logs DW.WORD, and then HOLD, which waits for `go` and fails if `broken`."""
    export.schema("DW", "jdbc:sqlite:dw.db", context="PROD")
    word = [variable("DW.WORD", "default")]
    for version in ("001", "002"):
        note = step("note", f"insert into log values ('{version} ' || :DW.WORD)")
        export.scenario("NOTE", note, version=version, folder="EDW", variables=word)
    export.scenario("HOLD", step("note", "insert into log values ('held')"), step("hold", shell("sh hold.sh")))
    export.plan("Night Load", run("NOTE"), run("HOLD", RestartType="RS"), folder="EDW", variables=word).into(bench)
    bench.write("hold.sh", f"{gate('go')}; test ! -e broken")
    return bench


def command_of(name):
    return [sys.executable, "-c", f"from loadplan.cli.odi_scripts import {name}; {name}()"]


def start_script(bench, name, *words, env=None, cwd=None):
    command, pipe = [*command_of(name), *map(str, words)], subprocess.PIPE
    return subprocess.Popen(
        command, cwd=cwd or bench.folder, env=os.environ | (env or {}), stdout=pipe, stderr=pipe, text=True
    )


def script(bench, name, *words, code=0, **options):
    """What it printed: on standard error if it failed."""
    process = start_script(bench, name, *words, **options)
    out, err = process.communicate()
    assert (process.returncode, "unexpectedly" in err) == (code, False), out + err
    return err if code else out


def ended(bench, instance):
    return until(lambda: (report := bench.project.status(instance)).end and report)


def rows(bench, query):
    return [tuple(row.values()) for row in bench.project.sql(query)]


def wind_down(bench):
    """Runs are processes of their own, which a failed test would leave behind."""
    bench.write("go", "")
    until(lambda: all(each.end for each in bench.project.runs()))
